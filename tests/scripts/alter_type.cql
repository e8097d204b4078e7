CREATE TYPE point (x int, y int);
CREATE TYPE path (name text, points list<frozen<point>>);
CREATE TABLE t (k int, c frozen<point>, p point, route frozen<path>, seen set<frozen<point>>, PRIMARY KEY (k, c));
INSERT INTO t (k, c, p, route, seen) VALUES (1, {x: 1, y: 2}, {x: 3}, {name: 'a', points: [{x: 4, y: 5}]}, {{x: 6, y: 7}});
ADMIN FLUSH alter_type;

-- A change reaches every table and type that has the type, and old values are the same as new ones with a null.
ALTER TYPE point ADD z int;
ALTER TYPE point RENAME x TO east;
UPDATE t SET p.z = 9, seen = seen + {{east: 6, y: 7, z: null}, {east: 0, z: 1}} WHERE k = 1 AND c = {east: 1, y: 2, z: null};
SELECT toJson(c), toJson(p), toJson(route), toJson(seen) FROM t;

-- DESCRIBE gives a type after those that it needs.
DESCRIBE TYPE path;
SELECT type_name, field_names, field_types FROM system_schema.types WHERE keyspace_name = 'alter_type';

ALTER TYPE point ADD back frozen<path>;
ALTER TYPE point ADD tags set<text>;
ALTER TYPE point RENAME y TO z;
DROP TYPE point;
CREATE TABLE unfrozen (k int PRIMARY KEY, route path);
CREATE TABLE keyed (k frozen<path> PRIMARY KEY);
ALTER TYPE point ADD w int;

-- A dropped column does not hold on to its types.
DROP TABLE keyed;
ALTER TABLE t DROP route;
DROP TYPE path;
SELECT column_name, type FROM system_schema.dropped_columns WHERE keyspace_name = 'alter_type';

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
--> system.tojson(c) | system.tojson(p) | system.tojson(route) | system.tojson(seen)
--> {"east": 1, "y": 2, "z": null} | {"east": 3, "y": null, "z": 9} | {"name": "a", "points": [{"east": 4, "y": 5, "z": null}]} | [{"east": 0, "y": null, "z": 1}, {"east": 6, "y": 7, "z": null}]

-- DESCRIBE gives a type after those that it needs.
DESCRIBE TYPE path;
--> keyspace_name | type | name | create_statement
--> alter_type | type | path | CREATE TYPE alter_type.path (
-->     name text,
-->     points list<frozen<point>>
--> );
SELECT type_name, field_names, field_types FROM system_schema.types WHERE keyspace_name = 'alter_type';
--> type_name | field_names | field_types
--> path | ['name', 'points'] | ['text', 'list<frozen<point>>']
--> point | ['east', 'y', 'z'] | ['int', 'int', 'int']

ALTER TYPE point ADD back frozen<path>;
--> Invalid: Type point cannot contain itself, as it would through frozen<path>
ALTER TYPE point ADD tags set<text>;
--> Invalid: Column p of alter_type.t has this type and is not frozen, so the field needs frozen<set<text>>
ALTER TYPE point RENAME y TO z;
--> Invalid: Type point would have two fields named z
DROP TYPE point;
--> Invalid: Type point is still used by type path, table alter_type.t: drop what uses it first
CREATE TABLE unfrozen (k int PRIMARY KEY, route path);
--> Invalid: Type path has a collection that is not frozen, so a column needs frozen<path>
CREATE TABLE keyed (k frozen<path> PRIMARY KEY);
ALTER TYPE point ADD IF NOT EXISTS z counter;
--> Invalid: A user type cannot contain a counter: use bigint
ALTER TYPE point ADD IF NOT EXISTS z path;
--> Invalid: Inside a user type, write frozen<path>
ALTER TYPE point ADD w int;
--> Invalid: Type point is in the partition key of alter_type.keyed, so a new field would change the tokens of its rows

-- A dropped column does not hold on to its types.
DROP TABLE keyed;
ALTER TABLE t DROP route;
DROP TYPE path;
SELECT column_name, type FROM system_schema.dropped_columns WHERE keyspace_name = 'alter_type';
--> column_name | type
--> route | frozen<tuple<text, frozen<list<frozen<tuple<int, int, int>>>>>>

CREATE TABLE t (k int, c int, v text, l list<int>, PRIMARY KEY (k, c)) WITH CLUSTERING ORDER BY (c DESC);
INSERT INTO t (k, c, v, l) VALUES (1, 1, 'one', [1]);
ADMIN FLUSH alter_table.t;
INSERT INTO t (k, c, v, l) VALUES (1, 2, 'two', [2]);

-- A new column is null in the rows that exist.
ALTER TABLE t ADD (s int STATIC, w int);
UPDATE t SET s = 7, w = 8 WHERE k = 1 AND c = 1;
SELECT * FROM t;

-- A column that is dropped and added again does not bring its values back, from a memtable or an SSTable.
ALTER TABLE t DROP (v, l);
SELECT * FROM t;
ALTER TABLE t ADD (v text, l list<int>);
UPDATE t SET l = l + [3] WHERE k = 1 AND c = 1;
SELECT c, v, l FROM t;
ADMIN COMPACT alter_table.t;
SELECT c, v, l FROM t;

-- A row that lived only by a dropped column goes with it.
UPDATE t SET w = 9 WHERE k = 2 AND c = 1;
ALTER TABLE t DROP w;
SELECT k, c FROM t;
ALTER TABLE t ADD w text;

-- Key columns can be renamed, and keep their values.
ALTER TABLE t RENAME k TO id AND c TO "Seq";
SELECT id, "Seq" FROM t WHERE id = 1 AND "Seq" < 2;
ALTER TABLE t RENAME v TO u;
ALTER TABLE t DROP id;
ALTER TABLE t ALTER v TYPE blob;

-- A default time to live is for writes from then on.
ALTER TABLE t WITH default_time_to_live = 100000;
INSERT INTO t (id, "Seq", v) VALUES (1, 3, 'three');
SELECT "Seq", (ttl(v) + 500) / 1000 AS thousands FROM t;

-- IF EXISTS and IF NOT EXISTS.
ALTER TABLE t ADD IF NOT EXISTS (v int, z int);
ALTER TABLE t DROP IF EXISTS (nope, l);
ALTER TABLE IF EXISTS nope ADD z int;
ALTER TABLE nope ADD z int;
SELECT column_name, kind, position, clustering_order, type FROM system_schema.columns WHERE keyspace_name = 'alter_table';

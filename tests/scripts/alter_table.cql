CREATE TABLE t (k int, c int, v text, l list<int>, PRIMARY KEY (k, c)) WITH CLUSTERING ORDER BY (c DESC);
INSERT INTO t (k, c, v, l) VALUES (1, 1, 'one', [1]);
ADMIN FLUSH alter_table.t;
INSERT INTO t (k, c, v, l) VALUES (1, 2, 'two', [2]);

-- A new column is null in the rows that exist.
ALTER TABLE t ADD (s int STATIC, w int);
UPDATE t SET s = 7, w = 8 WHERE k = 1 AND c = 1;
SELECT * FROM t;
--> k | c | s | l | v | w
--> 1 | 2 | 7 | [2] | two | null
--> 1 | 1 | 7 | [1] | one | 8

-- A column that is dropped and added again does not bring its values back, from a memtable or an SSTable.
ALTER TABLE t DROP (v, l);
SELECT * FROM t;
--> k | c | s | w
--> 1 | 2 | 7 | null
--> 1 | 1 | 7 | 8
ALTER TABLE t ADD (v text, l list<int>);
UPDATE t SET l = l + [3] WHERE k = 1 AND c = 1;
SELECT c, v, l FROM t;
--> c | v | l
--> 2 | null | null
--> 1 | null | [3]
ADMIN COMPACT alter_table.t;
SELECT c, v, l FROM t;
--> c | v | l
--> 2 | null | null
--> 1 | null | [3]

-- A row that lived only by a dropped column goes with it.
UPDATE t SET w = 9 WHERE k = 2 AND c = 1;
ALTER TABLE t DROP w;
SELECT k, c FROM t;
--> k | c
--> 1 | 2
--> 1 | 1
ALTER TABLE t ADD w text;
--> Invalid: Column w was int when it was dropped: add it as that, or choose another name

-- Key columns can be renamed, and keep their values.
ALTER TABLE t RENAME k TO id AND c TO "Seq";
SELECT id, "Seq" FROM t WHERE id = 1 AND "Seq" < 2;
--> id | Seq
--> 1 | 1
ALTER TABLE t RENAME v TO u;
--> Invalid: Only columns of the primary key can be renamed, and v is not one
ALTER TABLE t DROP id;
--> Invalid: Column id is in the primary key, so it cannot be dropped
ALTER TABLE t ALTER v TYPE blob;
--> Invalid: A column's type cannot be changed: add a new column, and copy the values to it

-- A default time to live is for writes from then on.
ALTER TABLE t WITH default_time_to_live = 100000;
INSERT INTO t (id, "Seq", v) VALUES (1, 3, 'three');
SELECT "Seq", (ttl(v) + 500) / 1000 AS thousands FROM t;
--> Seq | thousands
--> 3 | 100
--> 2 | null
--> 1 | null

-- IF EXISTS and IF NOT EXISTS.
ALTER TABLE t ADD IF NOT EXISTS (v int, z int);
ALTER TABLE t DROP IF EXISTS (nope, l);
ALTER TABLE IF EXISTS nope ADD z int;
ALTER TABLE nope ADD z int;
--> Invalid: Table alter_table.nope does not exist
SELECT column_name, kind, position, clustering_order, type FROM system_schema.columns WHERE keyspace_name = 'alter_table';
--> column_name | kind | position | clustering_order | type
--> Seq | clustering | 0 | desc | int
--> id | partition_key | 0 | none | int
--> s | static | -1 | none | int
--> v | regular | -1 | none | text
--> z | regular | -1 | none | int

-- Counters and other columns do not mix, but a name that is taken is reported first.
CREATE TABLE plain (k int PRIMARY KEY, v int);
ALTER TABLE plain ADD (n counter, v int);
--> Invalid: Table alter_table.plain already has a column v: choose another name, or write ADD IF NOT EXISTS
ALTER TABLE plain ADD n counter;
--> ConfigError: Table alter_table.plain can hold no counters: put n in another table

-- The type of a column that is not added must exist, but need not suit a column.
CREATE TYPE bag (items set<int>);
ALTER TABLE plain ADD IF NOT EXISTS v bag;
ALTER TABLE plain ADD IF NOT EXISTS w bag;
--> Invalid: Type bag has a collection that is not frozen, so a column needs frozen<bag>

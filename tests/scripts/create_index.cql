CREATE TABLE t (a int, b int, c int, s int STATIC, v text, "Tags" set<text>, m map<text, int>, f frozen<list<int>>,
                d duration, PRIMARY KEY ((a, b), c));

-- Any column can be indexed, and one column in several ways. A default name that is taken gets a number.
CREATE INDEX ON t (b);
CREATE INDEX ON t (s) USING 'sai';
CREATE INDEX ON t (v);
CREATE INDEX ON t (v) USING 'StorageAttachedIndex' WITH OPTIONS = {'case_sensitive': false};
CREATE CUSTOM INDEX ON t (v) USING 'org.apache.cassandra.index.sasi.SASIIndex' WITH OPTIONS = {'mode': 'CONTAINS'};
CREATE INDEX ON t ("Tags");
CREATE INDEX by_key ON t (keys(m));
CREATE INDEX ON t (full(f)) USING 'sai';
SELECT index_name, kind, options FROM system_schema.indexes WHERE keyspace_name = 'create_index';
--> index_name | kind | options
--> by_key | COMPOSITES | {'target': 'keys(m)'}
--> t_Tags_idx | COMPOSITES | {'target': 'values("Tags")'}
--> t_b_idx | COMPOSITES | {'target': 'b'}
--> t_f_idx | CUSTOM | {'class_name': 'sai', 'target': 'full(f)'}
--> t_s_idx | CUSTOM | {'class_name': 'sai', 'target': 's'}
--> t_v_idx | COMPOSITES | {'target': 'v'}
--> t_v_idx_1 | CUSTOM | {'case_sensitive': 'false', 'class_name': 'StorageAttachedIndex', 'target': 'v'}
--> t_v_idx_2 | CUSTOM | {'class_name': 'org.apache.cassandra.index.sasi.SASIIndex', 'mode': 'CONTAINS', 'target': 'v'}

CREATE INDEX ON t (values("Tags"));
--> Invalid: values("Tags") already has an index of this kind, "t_Tags_idx": use that, or drop it first
CREATE INDEX by_key ON t (c);
--> Invalid: Index by_key already exists: choose another name, or add IF NOT EXISTS
CREATE INDEX ON t (f);
--> Invalid: Cannot index column f of type frozen<list<int>>: a frozen collection is indexed as a whole, with full()
CREATE INDEX ON t (entries("Tags"));
--> Invalid: Cannot index column Tags of type set<text>: only a map has keys and entries
CREATE INDEX ON t (d);
--> Invalid: Cannot index column d of type duration: durations have no order
CREATE INDEX ON t (c, v);
--> Invalid: An index has exactly one column: create one for each, and a query can use them together
CREATE INDEX ON t (c) USING 'lucene';
--> ConfigError: Unknown index class 'lucene': use 'sai', 'sasi' or 'legacy_local_table'
ALTER TABLE t DROP v;
--> Invalid: Column v is indexed: DROP INDEX t_v_idx first

-- IF NOT EXISTS is silent only if the index that exists is the one asked for.
CREATE INDEX IF NOT EXISTS by_key ON t (keys(m));
CREATE INDEX IF NOT EXISTS ON t (keys(m));
CREATE INDEX IF NOT EXISTS by_key ON t (c);
--> Warning: No index was created on c: index by_key already exists on create_index.t (keys(m)), with a different definition
CREATE INDEX IF NOT EXISTS ON t (v) USING 'sai';
--> Warning: No index was created on v: index t_v_idx_1 already exists on create_index.t (v), with a different definition

CREATE TABLE u (k int PRIMARY KEY, v int, w int, x int);
CREATE INDEX ON u (k);
--> Invalid: Column k is the whole partition key, so it needs no index and cannot have one
CREATE TABLE hits (k int PRIMARY KEY, n counter);
CREATE INDEX ON hits (n);
--> Invalid: Table create_index.hits holds counters, so it cannot have an index

-- A keyspace can make partition scope the default. Indexes that exist keep theirs, and DESCRIBE says so.
CREATE INDEX ON u (v);
ALTER KEYSPACE create_index WITH default_index_scope = 'partition';
CREATE INDEX ON u (w);
CREATE INDEX ON u (x) USING 'sai' WITH OPTIONS = {'scope': 'cluster'};
SELECT k FROM u WHERE v = 1;
--> k
SELECT k FROM u WHERE w = 1;
--> Invalid: Index u_w_idx has 'scope': 'partition', so a query on w must give the partition key: restrict k by = or IN. To let such queries ask every node, create the index with 'scope': 'cluster'
SELECT k FROM u WHERE k = 1 AND w = 1;
--> k
SELECT k FROM u WHERE x = 1;
--> k
DESCRIBE ONLY KEYSPACE;
--> keyspace_name | type | name | create_statement
--> create_index | keyspace | create_index | CREATE KEYSPACE create_index WITH replication = {'class': 'SimpleStrategy', 'replication_factor': '2'}  AND durable_writes = true AND default_index_scope = 'partition';
DESCRIBE INDEX u_v_idx;
--> keyspace_name | type | name | create_statement
--> create_index | index | u_v_idx | CREATE INDEX u_v_idx ON create_index.u (v) WITH OPTIONS = {'scope': 'cluster'};
DESCRIBE u_w_idx;
--> keyspace_name | type | name | create_statement
--> create_index | index | u_w_idx | CREATE INDEX u_w_idx ON create_index.u (w) WITH OPTIONS = {'scope': 'partition'};

-- SAI on a vector would be for vector search.
CREATE TABLE point (k int PRIMARY KEY, at vector<int, 2>);
CREATE INDEX ON point (at) USING 'sai';
--> Invalid: Cannot index column at of type vector<int, 2>: vector search is not supported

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

CREATE INDEX ON t (values("Tags"));
CREATE INDEX by_key ON t (c);
CREATE INDEX ON t (f);
CREATE INDEX ON t (entries("Tags"));
CREATE INDEX ON t (d);
CREATE INDEX ON t (c, v);
CREATE INDEX ON t (c) USING 'lucene';
ALTER TABLE t DROP v;

-- IF NOT EXISTS is silent only if the index that exists is the one asked for.
CREATE INDEX IF NOT EXISTS by_key ON t (keys(m));
CREATE INDEX IF NOT EXISTS ON t (keys(m));
CREATE INDEX IF NOT EXISTS by_key ON t (c);
CREATE INDEX IF NOT EXISTS ON t (v) USING 'sai';

CREATE TABLE u (k int PRIMARY KEY, v int, w int, x int);
CREATE INDEX ON u (k);
CREATE TABLE hits (k int PRIMARY KEY, n counter);
CREATE INDEX ON hits (n);

-- A keyspace can make partition scope the default. Indexes that exist keep theirs, and DESCRIBE says so.
CREATE INDEX ON u (v);
ALTER KEYSPACE create_index WITH default_index_scope = 'partition';
CREATE INDEX ON u (w);
CREATE INDEX ON u (x) USING 'sai' WITH OPTIONS = {'scope': 'cluster'};
SELECT k FROM u WHERE v = 1;
SELECT k FROM u WHERE w = 1;
SELECT k FROM u WHERE k = 1 AND w = 1;
SELECT k FROM u WHERE x = 1;
DESCRIBE ONLY KEYSPACE;
DESCRIBE INDEX u_v_idx;
DESCRIBE u_w_idx;

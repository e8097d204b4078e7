-- What the options of one kind of index mean, before and after a flush.

-- A range of text compares whole values.
CREATE TABLE word (id int PRIMARY KEY, w text);
CREATE INDEX ON word (w) USING 'sasi' WITH OPTIONS = {'is_literal': 'false'};
INSERT INTO word (id, w) VALUES (1, 'te');
INSERT INTO word (id, w) VALUES (2, 'tent');
INSERT INTO word (id, w) VALUES (3, 'to');
SELECT w FROM word WHERE w > 'ten';
--> w
--> tent
--> to
ADMIN FLUSH index_options.word;
SELECT w FROM word WHERE w > 'ten';
--> w
--> tent
--> to

-- SPARSE takes a value any number of times.
CREATE TABLE ping (id int PRIMARY KEY, seen bigint);
CREATE INDEX ON ping (seen) USING 'sasi' WITH OPTIONS = {'mode': 'SPARSE'};
UPDATE ping SET seen = 500 WHERE id IN (1, 2, 3, 4, 5, 6, 7, 8);
SELECT count(*) FROM ping WHERE seen = 500;
--> count
--> 8
ADMIN FLUSH index_options.ping;
SELECT count(*) FROM ping WHERE seen = 500;
--> count
--> 8

-- Text may be all stop words.
CREATE TABLE memo (id int PRIMARY KEY, body text);
CREATE INDEX ON memo (body) USING 'sasi' WITH OPTIONS = {'analyzer_class': 'org.apache.cassandra.index.sasi.analyzer.StandardAnalyzer', 'tokenization_skip_stop_words': 'true'};
INSERT INTO memo (id, body) VALUES (1, 'of the');
INSERT INTO memo (id, body) VALUES (2, 'the walrus');
SELECT id FROM memo WHERE body LIKE 'walrus';
--> id
--> 2
ADMIN FLUSH index_options.memo;
SELECT id FROM memo WHERE body LIKE 'walrus';
--> id
--> 2

-- An index that folds case decides what = means.
CREATE TABLE parcel (id int PRIMARY KEY, stage text);
INSERT INTO parcel (id, stage) VALUES (1, 'Held');
INSERT INTO parcel (id, stage) VALUES (2, 'held');
SELECT id FROM parcel WHERE stage = 'held' ALLOW FILTERING;
--> id
--> 2
CREATE INDEX folding ON parcel (stage) USING 'sai' WITH OPTIONS = {'case_sensitive': 'false'};
SELECT id FROM parcel WHERE stage = 'held';
--> id
--> 1
--> 2
ADMIN FLUSH index_options.parcel;
SELECT id FROM parcel WHERE stage = 'held';
--> id
--> 1
--> 2

-- Beside an exact index it no longer does.
CREATE INDEX exact ON parcel (stage);
SELECT id FROM parcel WHERE stage = 'held';
--> id
--> 2

-- The options of another of SASI's analyzers do nothing, and with no class 'analyzed' picks the standard one.
CREATE TABLE cat (id int PRIMARY KEY, name text, story text, lives int);
INSERT INTO cat (id, name, story) VALUES (1, 'Red Cat', 'Red Cat');
CREATE INDEX ON cat (name) USING 'sasi' WITH OPTIONS = {'analyzer_class': 'NonTokenizingAnalyzer', 'tokenization_normalize_lowercase': 'true'};
--> Warning: Option 'tokenization_normalize_lowercase' does nothing, as it is for another analyzer_class
CREATE INDEX ON cat (story) USING 'sasi' WITH OPTIONS = {'analyzed': 'true', 'tokenization_normalize_lowercase': 'true'};
CREATE INDEX ON cat (lives) USING 'sasi' WITH OPTIONS = {'analyzed': 'true', 'case_sensitive': 'false'};
--> Warning: Option 'case_sensitive' does nothing, as it is for another analyzer_class
SELECT id FROM cat WHERE name LIKE 'red%';
--> id
SELECT id FROM cat WHERE name LIKE 'Red%' AND story LIKE 'cat';
--> id
--> 1
CREATE INDEX ON cat (name) USING 'sasi' WITH OPTIONS = {'case_sensitiv': 'false'};
--> ConfigError: Unknown option 'case_sensitiv' for this SASI index, which takes: scope, column, mode, is_literal, max_compaction_flush_memory_in_mb, analyzed, analyzer_class, case_sensitive

-- kinds: legacy_local_table sasi sai
CREATE TABLE parcel (id int PRIMARY KEY, stage text);
CREATE INDEX ON parcel (stage) USING '$kind';
INSERT INTO parcel (id, stage) VALUES (1, 'new');
ADMIN FLUSH truncate_table;
INSERT INTO parcel (id, stage) VALUES (2, 'new');

-- TRUNCATE empties the table and its index, and a later write counts whatever its timestamp.
TRUNCATE parcel;
INSERT INTO parcel (id, stage) VALUES (3, 'new') USING TIMESTAMP 1;
SELECT * FROM parcel;
--> id | stage
--> 3 | new
SELECT id FROM parcel WHERE stage = 'new';
--> id
--> 3

-- A table that is dropped and created again starts empty, and an index made on data finds it at once.
DROP TABLE parcel;
CREATE TABLE parcel (id int PRIMARY KEY, stage text);
INSERT INTO parcel (id, stage) VALUES (4, 'new');
CREATE INDEX ON parcel (stage) USING '$kind';
SELECT id FROM parcel WHERE stage = 'new';
--> id
--> 4
SELECT index_name FROM system."IndexInfo" WHERE table_name = 'truncate_table';
--> index_name
--> parcel_stage_idx
DROP INDEX parcel_stage_idx;
SELECT id FROM parcel WHERE stage = 'new' ALLOW FILTERING;
--> id
--> 4

TRUNCATE nope;
--> Invalid: Table truncate_table.nope does not exist
TRUNCATE system.local;
--> Invalid: Only users' tables can be truncated, and system.local is in one of Gyre's own keyspaces

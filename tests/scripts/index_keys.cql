-- kinds: legacy_local_table sasi sai
-- Indexes on static and key columns, before and after a flush.

-- A static value stands for every row of its partition.
CREATE TABLE berth (pier int, slot int, harbour text STATIC, boat text, PRIMARY KEY (pier, slot));
CREATE INDEX ON berth (harbour) USING '$kind';
CREATE INDEX ON berth (boat) USING '$kind';
INSERT INTO berth (pier, slot, harbour, boat) VALUES (1, 1, 'east', 'yawl');
INSERT INTO berth (pier, slot, harbour, boat) VALUES (1, 2, 'east', 'ketch');
INSERT INTO berth (pier, slot, harbour, boat) VALUES (1, 3, 'east', 'yawl');
INSERT INTO berth (pier, slot, harbour, boat) VALUES (2, 1, 'west', 'yawl');
SELECT pier, slot FROM berth WHERE harbour = 'east' AND boat = 'yawl';
--> pier | slot
--> 1 | 1
--> 1 | 3
ADMIN FLUSH index_keys.berth;
SELECT pier, slot FROM berth WHERE harbour = 'east' AND boat = 'yawl';
--> pier | slot
--> 1 | 1
--> 1 | 3

-- Part of a partition key finds its rows, and a partition that has only static data, however often it is asked.
CREATE TABLE hive (farm int, yard int, frame int, queen text STATIC, PRIMARY KEY ((farm, yard), frame));
CREATE INDEX ON hive (yard) USING '$kind';
INSERT INTO hive (farm, yard, frame, queen) VALUES (1, 6, 1, 'Ada');
INSERT INTO hive (farm, yard, frame, queen) VALUES (2, 6, 1, null);
INSERT INTO hive (farm, yard, frame, queen) VALUES (2, 7, 1, null);
DELETE FROM hive WHERE farm = 1 AND yard = 6 AND frame = 1;
SELECT * FROM hive WHERE yard = 6;
--> farm | yard | frame | queen
--> 2 | 6 | 1 | null
--> 1 | 6 | null | Ada
ADMIN FLUSH index_keys.hive;
SELECT * FROM hive WHERE yard = 6;
--> farm | yard | frame | queen
--> 2 | 6 | 1 | null
--> 1 | 6 | null | Ada

-- Choosing an index drops no other restriction.
CREATE TABLE seat (hall int, tier int, num int, colour text, PRIMARY KEY (hall, tier, num));
CREATE INDEX ON seat (colour) USING '$kind';
CREATE INDEX ON seat (num) USING '$kind';
INSERT INTO seat (hall, tier, num, colour) VALUES (1, 1, 1, 'red');
INSERT INTO seat (hall, tier, num, colour) VALUES (1, 2, 5, 'red');
INSERT INTO seat (hall, tier, num, colour) VALUES (2, 1, 1, 'red');
SELECT * FROM seat WHERE hall = 1 AND (tier, num) < (2, 0) AND colour = 'red';
--> hall | tier | num | colour
--> 1 | 1 | 1 | red
ADMIN FLUSH index_keys.seat;
SELECT * FROM seat WHERE hall = 1 AND (tier, num) < (2, 0) AND colour = 'red';
--> hall | tier | num | colour
--> 1 | 1 | 1 | red

-- An index does not make an incomplete key do for a DELETE.
DELETE FROM seat WHERE hall = 1 AND num = 5;
--> Invalid: A write cannot pick rows by this restriction on num: give the primary key's columns in order, each once and by = or IN, with a range only on the last that a DELETE names
SELECT count(*) FROM seat;
--> count
--> 3

-- kinds: legacy_local_table sasi sai
-- Paging, limits and order, before and after a flush. Every read is repeated in pages of one and two rows.

-- Rows come once each, in the order of a scan, and an aggregate comes once.
CREATE TABLE parcel (id int PRIMARY KEY, stage text);
CREATE INDEX ON parcel (stage) USING '$kind';
UPDATE parcel SET stage = 'sent' WHERE id IN (1, 2, 3, 4, 5, 6, 7);
SELECT id FROM parcel;
--> id
--> 5
--> 1
--> 2
--> 4
--> 7
--> 6
--> 3
SELECT id FROM parcel WHERE stage = 'sent';
--> id
--> 5
--> 1
--> 2
--> 4
--> 7
--> 6
--> 3
SELECT id FROM parcel WHERE id = 7 AND stage = 'sent';
--> id
--> 7
SELECT count(*) FROM parcel WHERE stage = 'sent';
--> count
--> 7
ADMIN FLUSH index_paging.parcel;
SELECT id FROM parcel WHERE stage = 'sent';
--> id
--> 5
--> 1
--> 2
--> 4
--> 7
--> 6
--> 3
SELECT id FROM parcel WHERE id = 7 AND stage = 'sent';
--> id
--> 7
SELECT count(*) FROM parcel WHERE stage = 'sent';
--> count
--> 7

-- Limits hold for each partition.
CREATE TABLE seat (hall int, num int, colour text, PRIMARY KEY (hall, num));
CREATE INDEX ON seat (colour) USING '$kind';
UPDATE seat SET colour = 'red' WHERE hall IN (1, 2) AND num IN (1, 2, 3);
SELECT hall, num FROM seat WHERE colour = 'red' PER PARTITION LIMIT 1;
--> hall | num
--> 1 | 1
--> 2 | 1
SELECT hall, count(*) FROM seat WHERE colour = 'red' GROUP BY hall;
--> hall | count
--> 1 | 3
--> 2 | 3
ADMIN FLUSH index_paging.seat;
SELECT hall, num FROM seat WHERE colour = 'red' PER PARTITION LIMIT 1;
--> hall | num
--> 1 | 1
--> 2 | 1
SELECT hall, count(*) FROM seat WHERE colour = 'red' GROUP BY hall;
--> hall | count
--> 1 | 3
--> 2 | 3

CREATE TYPE pair (a int, b int);
CREATE TABLE t (k int PRIMARY KEY, at timestamp, n int, p pair);

-- An empty value is not null, in JSON too.
INSERT INTO t (k, at, n) VALUES (1, blob_as_timestamp(0x), blob_as_int(0x));
SELECT JSON at, n, p FROM t WHERE k = 1;
--> [json]
--> {"at": "", "n": "", "p": null}
SELECT to_json(n) AS json FROM t WHERE k = 1;
--> json
--> null

-- A null field of a whole value does not hide what another write gave it at the same timestamp.
UPDATE t USING TIMESTAMP 5 SET p = {a: 1} WHERE k = 2;
UPDATE t USING TIMESTAMP 5 SET p = {a: null, b: 2} WHERE k = 2;
SELECT p FROM t WHERE k = 2;
--> p
--> {a: 1, b: 2}

-- A partition with only static data is found on whichever page it falls.
CREATE TABLE s (k int, c int, m map<int, int> STATIC, PRIMARY KEY (k, c));
INSERT INTO s (k, c) VALUES (1, 1);
INSERT INTO s (k, m) VALUES (2, {1: 1});
SELECT k, c FROM s WHERE m CONTAINS KEY 1 ALLOW FILTERING;
--> k | c
--> 2 | null

-- In JSON, a value of a user type has all of its fields.
CREATE TABLE f (k int PRIMARY KEY, p frozen<pair>);
INSERT INTO f (k, p) VALUES (1, {a: null});
SELECT to_json(p) AS json FROM f;
--> json
--> {"a": null, "b": null}

-- Deleting an item does not hit a whole list that is written at the same timestamp.
CREATE TABLE lists (k int PRIMARY KEY, l list<int>);
UPDATE lists USING TIMESTAMP 1 SET l = [1, 2] WHERE k IN (1, 2);
DELETE l[0] FROM lists USING TIMESTAMP 5 WHERE k IN (1, 2);
UPDATE lists USING TIMESTAMP 5 SET l = [3, 4] WHERE k = 1;
UPDATE lists USING TIMESTAMP 5 SET l = [1, 2] WHERE k = 2;
SELECT l FROM lists WHERE k IN (1, 2);
--> l
--> [3, 4]
--> [1, 2]

-- A retry of a whole list changes nothing, and another list at that timestamp is kept too.
UPDATE lists USING TIMESTAMP 5 SET l = [3, 4] WHERE k = 1;
UPDATE lists USING TIMESTAMP 5 SET l = [10, 20] WHERE k = 1;
SELECT collection_count(l) AS items, collection_sum(l) AS total FROM lists WHERE k = 1;
--> items | total
--> 4 | 37

-- The type of an indexed clustering column can gain a field.
CREATE TYPE tag (a int);
CREATE TABLE tagged (k int, c frozen<tag>, PRIMARY KEY (k, c));
CREATE INDEX ON tagged (c);
INSERT INTO tagged (k, c) VALUES (1, {a: 1});
ALTER TYPE tag ADD b int;
INSERT INTO tagged (k, c) VALUES (2, {a: 1, b: 2});
SELECT k FROM tagged WHERE c = {a: 1, b: 2};
--> k
--> 2
SELECT k FROM tagged WHERE c = {a: 1};
--> k
--> 1

-- In JSON the empty string is the empty value, but false as a boolean, and no varint.
CREATE TABLE blank (k int, c boolean, n int, big varint, PRIMARY KEY (k, c));
INSERT INTO blank JSON '{"k": 1, "c": "", "n": ""}';
INSERT INTO blank (k, c) VALUES (1, false) IF NOT EXISTS;
--> [applied] | k | c | big | n
--> false | 1 | false | null |
SELECT JSON c, n FROM blank;
--> [json]
--> {"c": false, "n": ""}
INSERT INTO blank JSON '{"k": 1, "c": true, "big": ""}';
--> Invalid: Invalid JSON for column big: '' is not a valid varint: write a whole number

-- Every NaN is the same, and comes last.
CREATE TABLE floats (k int, c float, PRIMARY KEY (k, c));
INSERT INTO floats (k, c) VALUES (1, blob_as_float(0xffc00000));
INSERT INTO floats (k, c) VALUES (1, NaN);
INSERT INTO floats (k, c) VALUES (1, Infinity);
INSERT INTO floats (k, c) VALUES (1, 2147483648);
SELECT c FROM floats;
--> c
--> 2.1474836E9
--> Infinity
--> NaN

-- A float is printed with the fewest digits that tell it apart.
SELECT JSON c FROM floats WHERE k = 1 LIMIT 1;
--> [json]
--> {"c": 2.1474836E9}

-- An index finds a list for as long as any of its items matches.
CREATE TABLE repeats (k int, c int, l list<int>, PRIMARY KEY (k, c));
CREATE INDEX ON repeats (l);
INSERT INTO repeats (k, c, l) VALUES (1, 1, [7, 7]);
INSERT INTO repeats (k, c, l) VALUES (1, 2, [7]);
SELECT c FROM repeats WHERE l CONTAINS 7;
--> c
--> 1
--> 2
UPDATE repeats SET l[0] = 8 WHERE k = 1 AND c = 1;
SELECT c FROM repeats WHERE l CONTAINS 7;
--> c
--> 1
--> 2

-- A limit on groups may end inside a deleted range.
CREATE TABLE gaps (k int, c int, PRIMARY KEY (k, c));
DELETE FROM gaps USING TIMESTAMP 1 WHERE k = 1 AND c > 0;
INSERT INTO gaps (k, c) VALUES (1, 1);
INSERT INTO gaps (k, c) VALUES (1, 2);
SELECT c, count(*) FROM gaps GROUP BY k, c LIMIT 1;
--> c | count
--> 1 | 1

-- A duration has no order, but a set that holds one somewhere has.
CREATE TYPE wait (d duration);
CREATE TABLE waits (k int, c frozen<list<frozen<wait>>>, PRIMARY KEY (k, c));
--> Invalid: Column c is in the PRIMARY KEY, which cannot hold a counter or a duration
CREATE TABLE waits (k int, c frozen<set<frozen<wait>>>, PRIMARY KEY (k, c));
INSERT INTO waits (k, c) VALUES (1, {{d: 1h}});
INSERT INTO waits (k, c) VALUES (1, {{d: 2h}});
SELECT c FROM waits WHERE k = 1 AND c > {{d: 1h}};
--> c
--> {{d: 2h}}

-- A descending map may be empty, and a timestamp in JSON a small number.
CREATE TABLE turned (k int, c frozen<map<int, int>>, at timestamp, PRIMARY KEY (k, c)) WITH CLUSTERING ORDER BY (c DESC);
INSERT INTO turned (k, c) VALUES (1, {});
INSERT INTO turned JSON '{"k": 1, "c": {"1": 2}, "at": -1}';
SELECT c, at, to_date(at) FROM turned;
--> c | at | system.to_date(at)
--> {1: 2} | 1969-12-31 23:59:59.999Z | 1969-12-31
--> {} | null | null

-- An empty value is no index.
UPDATE repeats SET l[blob_as_int(0x)] = 1 WHERE k = 1 AND c = 1;
--> Invalid: Cannot change column l: an index cannot be null or empty

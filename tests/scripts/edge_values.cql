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

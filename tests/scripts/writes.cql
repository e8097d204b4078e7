CREATE TYPE spot (x int, y int);
CREATE TABLE c (k int PRIMARY KEY, l list<int>, m map<text, int>, s set<int>, u spot);
INSERT INTO c (k, l, m, s, u) VALUES (1, [1, 2, 1], {'a': 1, 'b': 2}, {1, 2}, {x: 1});
UPDATE c SET l = l + [3, 4], m['c'] = 3, s = s + {0}, u.y = 2 WHERE k = 1;
UPDATE c SET l = [8, 9] + l, m = m - {'a'}, s = s - {2} WHERE k = 1;
SELECT * FROM c;
--> k | l | m | s | u
--> 1 | [8, 9, 1, 2, 1, 3, 4] | {'b': 2, 'c': 3} | {0, 1} | {x: 1, y: 2}
UPDATE c SET l = l - [1] WHERE k = 1;
UPDATE c SET l[1] = 7, m['b'] = null WHERE k = 1;
DELETE l[0], s[0], u.x FROM c WHERE k = 1;
SELECT * FROM c;
--> k | l | m | s | u
--> 1 | [7, 2, 3, 4] | {'c': 3} | {1} | {x: null, y: 2}

-- A change to a list sees those before it in the statement.
UPDATE c SET l = [5] + l, l = l + [6], l = l - [6], l[1] = 9 WHERE k = 1;
DELETE l[2], l[2] FROM c WHERE k = 1;
SELECT l FROM c;
--> l
--> [5, 9, 4]
UPDATE c SET l[9] = 1 WHERE k = 1;
--> Invalid: Cannot change column l: a list of 3 has no index 9
UPDATE c SET l = [1], l = l + [2] WHERE k = 1;
--> SyntaxError: Column l is given a new value and changed again: keep one
UPDATE c SET u.x = 1, u.x = 2 WHERE k = 1;
--> SyntaxError: Column u is given a new value and changed again: keep one
UPDATE c SET k = 2 WHERE k = 1;
--> Invalid: Cannot change column k of type int this way: it is part of the primary key; delete the row and insert another

-- A row that only an UPDATE made goes with its last value, and one that an INSERT made stays.
UPDATE c SET s = {1} WHERE k = 2;
DELETE l, m, s, u FROM c WHERE k IN (1, 2);
SELECT * FROM c;
--> k | l | m | s | u
--> 1 | null | null | null | null

CREATE TABLE r (k int, a int, b int, s list<int> STATIC, v int, PRIMARY KEY (k, a, b)) WITH CLUSTERING ORDER BY (a ASC, b DESC);
UPDATE r SET v = 0 WHERE k IN (1, 2) AND a IN (1, 2, 3) AND b IN (1, 2);
INSERT INTO r (k, s) VALUES (2, [1, 2]);
UPDATE r SET s[1] = 5, v = 1 WHERE k = 2 AND a = 9 AND b = 9;
UPDATE r SET s = [0], v = 1 WHERE k = 2 AND a IN () AND b = 9;
DELETE FROM r WHERE k = 1 AND (a, b) > (1, 1) AND (a, b) <= (3, 1);
DELETE FROM r WHERE k = 2 AND a < 3;
DELETE FROM r WHERE k = 2 AND a = 3 AND b = 2;
SELECT * FROM r;
--> k | a | b | s | v
--> 1 | 1 | 1 | null | 0
--> 1 | 3 | 2 | null | 0
--> 2 | 3 | 1 | [1, 5] | 0
--> 2 | 9 | 9 | [1, 5] | 1
DELETE FROM r WHERE k = 2;
SELECT count(*) FROM r WHERE k = 2;
--> count
--> 0
INSERT INTO r (k, a, v) VALUES (1, 1, 1);
--> Invalid: Some clustering keys are missing: b. A write needs a value for each, by = or IN
UPDATE r SET v = 1 WHERE a = 1 AND b = 1;
--> Invalid: Some partition key parts are missing: k. A write needs a value for each, by = or IN
UPDATE r SET v = 1 WHERE k = 1 AND a = 1 AND b = 1 AND v = 0;
--> Invalid: A write cannot pick rows by this restriction on v: give the primary key's columns in order, each once and by = or IN, with a range only on the last that a DELETE names
UPDATE r SET s = [1] WHERE k = 1 AND a = 1 AND b = 1;
--> Invalid: The statement changes only static columns: name only the partition key in WHERE
DELETE v FROM r WHERE k = 1 AND a = 1;
--> Invalid: Some clustering keys are missing: b. A write needs a value for each, by = or IN

-- The greater timestamp wins whenever it comes, and at equal ones a deletion does.
CREATE TABLE e (k int PRIMARY KEY, v int) WITH default_time_to_live = 5000;
INSERT INTO e (k, v) VALUES (1, 1) USING TIMESTAMP 20;
INSERT INTO e (k, v) VALUES (1, 2) USING TIMESTAMP 10;
INSERT INTO e (k, v) VALUES (2, 2) USING TTL 0 AND TIMESTAMP 10;
INSERT INTO e (k, v) VALUES (3, 3) USING TTL 90000 AND TIMESTAMP 10;
BEGIN BATCH USING TIMESTAMP 30 DELETE FROM e WHERE k = 4; INSERT INTO e (k, v) VALUES (4, 4); INSERT INTO e (k, v) VALUES (5, 5); APPLY BATCH;
SELECT k, v, writetime(v), (ttl(v) + 500) / 1000 AS ttl_thousands FROM e;
--> k | v | writetime(v) | ttl_thousands
--> 5 | 5 | 30 | 5
--> 1 | 1 | 20 | 5
--> 2 | 2 | 10 | null
--> 3 | 3 | 10 | 90
INSERT INTO e (k) VALUES (1) USING TTL -1;
--> Invalid: A TTL is from 0 (none) to 630720000 seconds, not -1
BEGIN BATCH APPLY BATCH;

CREATE TABLE n (k int PRIMARY KEY, c counter, d counter);
UPDATE n SET c = c + 5, d = d - 1 WHERE k IN (1, 1, 2);
BEGIN COUNTER BATCH UPDATE n SET c = c + 1 WHERE k = 1; UPDATE n SET c += 1 WHERE k = 1; APPLY BATCH;
DELETE d FROM n WHERE k = 2;
SELECT * FROM n;
--> k | c | d
--> 1 | 7 | -1
--> 2 | 5 | null
UPDATE n SET c = 1 WHERE k = 1;
--> Invalid: Cannot change column c of type counter this way: a counter cannot be set, only added to
UPDATE n USING TTL 1 SET c = c + 1 WHERE k = 1;
--> Invalid: Counters have no timestamp or TTL of the client's choosing: remove USING
INSERT INTO n (k) VALUES (1);
--> Invalid: writes.n holds counters, which cannot be inserted: use UPDATE
BEGIN BATCH UPDATE n SET c = c + 1 WHERE k = 1; APPLY BATCH;
--> Invalid: A logged batch cannot change counters: use a COUNTER batch
BEGIN UNLOGGED BATCH UPDATE n SET c = c + 1 WHERE k = 1; DELETE FROM e WHERE k = 1; APPLY BATCH;
--> Invalid: A batch cannot mix counter tables with others: make it two batches

-- A mistake within a statement is reported before one in the batch.
BEGIN BATCH USING TIMESTAMP 1 UPDATE c USING TIMESTAMP 2 SET l = [1] WHERE k = 1; UPDATE c SET l = [1], l = [2] WHERE k = 1; APPLY BATCH;
--> SyntaxError: Column l is given a new value and changed again: keep one

CREATE TYPE spot (x int, y int);
CREATE TABLE t (k int PRIMARY KEY, d date, de decimal, f float, m map<int, text>, s set<int>, ti tinyint, ts timestamp, tx text, u spot, ve vector<float, 2>, vi varint);
INSERT INTO t (k, d, de, f, m, s, ti, ts, tx, u, ve, vi) VALUES (1, '2020-01-31', 7.50, 2.5, {1: 'a', 2: 'b', 3: 'c'}, {1, 2, 4}, 100, '2020-01-31 03:04:05', 'secret', {x: 5}, [1, 0], -7) USING TIMESTAMP 10;
UPDATE t USING TIMESTAMP 20 SET m[2] = 'B' WHERE k = 1;

-- Mixed types widen, integers wrap round, and decimals keep their places.
SELECT ti + ti, ti + 100, k * f, -k, (1 + 2) * k, vi / 2, vi % 2, tx + '!' FROM t;
--> ti + ti | ti + 100 | k * f | -k | (1 + 2) * k | vi / 2 | vi % 2 | tx + '!'
--> -56 | 200 | 2.5 | -1 | 3 | -3 | -1 | secret!
SELECT de * 2.0, de / 3, de / 7, de % 2, de - de, f + vi FROM t;
--> de * 2.0 | de / 3 | de / 7 | de % 2 | de - de | f + vi
--> 15.000 | 2.5 | 1.07142857142857142857142857142857 | 1.50 | 0.00 | -4.5
SELECT de + k, de % k, cast(k AS decimal) + 1 FROM t;
--> de + k | de % k | cast(k as decimal) + 1
--> 8.50 | 0.50 | 2.0
SELECT k + 0.1, k + 123456789012345678901234567890.123, de + 0.10000000000000000001 FROM t;
--> k + 0.1 | k + 123456789012345678901234567890.123 | de + 0.10000000000000000001
--> 1.1 | 123456789012345678901234567891.123 | 7.60000000000000000001
SELECT k / 0 FROM t;
--> FunctionFailure: An operation on (int, int) failed: division by zero
SELECT tx * 2 FROM t;
--> Invalid: There is no operation text * int
SELECT abs(vi), round(f), round(de), exp(k), exp(de), log(de), log10(de), log10((decimal) 1000) FROM t;
--> system.abs(vi) | system.round(f) | system.round(de) | system.exp(k) | system.exp(de) | system.log(de) | system.log10(de) | system.log10((decimal)1000)
--> 7 | 3.0 | 8 | 2 | 1808.0424144560632069038014827788 | 2.0149030205422647565787724486905 | 0.87506126339170004686755011380613 | 3

SELECT ts + 1mo, d - 31d, to_date(ts), toTimestamp(d), to_unix_timestamp(ts) FROM t;
--> ts + 1mo | d - 31d | system.to_date(ts) | system.totimestamp(d) | system.to_unix_timestamp(ts)
--> 2020-02-29 03:04:05.000Z | 2019-12-31 | 2020-01-31 | 2020-01-31 00:00:00.000Z | 1580439845000
SELECT floor(ts, 2h), floor(d, 3mo), floor(ts, 1mo, '2019-12-15'), min_timeuuid(ts), to_timestamp(max_timeuuid(ts)) FROM t;
--> system.floor(ts, 2h) | system.floor(d, 3mo) | system.floor(ts, 1mo, '2019-12-15') | system.min_timeuuid(ts) | system.to_timestamp(system.max_timeuuid(ts))
--> 2020-01-31 02:00:00.000Z | 2020-01-01 | 2020-01-15 00:00:00.000Z | 57018080-43d6-11ea-8080-808080808080 | 2020-01-31 03:04:05.000Z
SELECT cast(d AS bigint) FROM t;
--> Invalid: A value of type date cannot be cast to bigint
SELECT d + 1h FROM t;
--> FunctionFailure: An operation on (date, duration) failed: a date moves by whole days, not 1h
SELECT dateOf(min_timeuuid(ts)) AS day FROM t;
--> Warning: The function dateof was dropped in Cassandra 5.0: use to_timestamp
--> day
--> 2020-01-31 03:04:05.000Z

SELECT m[2], m[2..], m[9], s[..2], u.x, u.y, [k, 2], (k, tx) FROM t;
--> m[2] | m[2..] | m[9] | s[..2] | u.x | u.y | [k, 2] | (k, tx)
--> B | {2: 'B', 3: 'c'} | null | {1, 2} | 5 | null | [1, 2] | (1, 'secret')
SELECT writetime(tx), writetime(m), writetime(m[2]), maxwritetime(m), writetime(u.y), ttl(tx) FROM t;
--> writetime(tx) | writetime(m) | writetime(m[2]) | maxwritetime(m) | writetime(u.y) | ttl(tx)
--> 10 | [10, 20, 10] | 20 | 20 | null | null
SELECT [u.x, u.y] AS both FROM t;
--> both
--> [5, null]
SELECT m[1..null] FROM t;
--> Invalid: The key of an element cannot be null or unset, nor the end of a slice null: leave an open end out
SELECT writetime(k) FROM t;
--> Invalid: k is part of the primary key, which has no writetime: choose another column
SELECT map_keys(m), map_values(m), collection_count(m), collection_max(s), collection_sum(s), collection_avg(s) FROM t;
--> system.map_keys(m) | system.map_values(m) | system.collection_count(m) | system.collection_max(s) | system.collection_sum(s) | system.collection_avg(s)
--> {1, 2, 3} | ['a', 'B', 'c'] | 3 | 4 | 7 | 2
SELECT token(k), int_as_blob(k), blobAsText(textAsBlob(tx)), similarity_cosine(ve, [1, 1]), similarity_euclidean(ve, [1, 1]) FROM t;
--> system.token(k) | system.int_as_blob(k) | system.blobastext(system.textasblob(tx)) | system.similarity_cosine(ve, [1, 1]) | system.similarity_euclidean(ve, [1, 1])
--> -4069959284402364209 | 0x00000001 | secret | 0.8535534 | 0.5
SELECT mask_inner(tx, 1, 2), mask_outer(tx, 1, null, '#'), mask_default(tx), mask_replace(k, 9), mask_null(k) FROM t;
--> system.mask_inner(tx, 1, 2) | system.mask_outer(tx, 1, NULL, '#') | system.mask_default(tx) | system.mask_replace(k, 9) | system.mask_null(k)
--> s***et | #ecret | **** | 9 | null
SELECT blob_as_int(0x01) FROM t;
--> Invalid: blob_as_int on (blob) failed: a value of type int has 4 bytes, not 1
SELECT abs(tx) FROM t;
--> Invalid: abs() takes a number, and was given a value of type text
SELECT nope(k) FROM t;
--> Invalid: Unknown function nope: it is not built in, and keyspace functions has none of that name

-- Over no rows there is still one result. A column beside an aggregate has the first row's value.
INSERT INTO t (k, de, ti) VALUES (2, 1, 100);
INSERT INTO t (k) VALUES (3);
SELECT count(*), count(ti), sum(ti), avg(ti), avg(de), min(de), max(tx) FROM t;
--> count | system.count(ti) | system.sum(ti) | system.avg(ti) | system.avg(de) | system.min(de) | system.max(tx)
--> 3 | 2 | -56 | 100 | 4.25 | 1 | secret
SELECT k, max(k) + 1, sum(cast(ti AS int)) FROM t;
--> k | system.max(k) + 1 | system.sum(cast(ti as int))
--> 1 | 4 | 200
SELECT k, count(*), sum(ti), min(ti) FROM t WHERE k = 9;
--> k | count | system.sum(ti) | system.min(ti)
--> null | 0 | 0 | null
SELECT max(count(k)) FROM t;
--> Invalid: The aggregate max() cannot take another aggregate

-- Each call of now() and uuid() gives a new value.
CREATE TABLE event (k int, at timeuuid, id uuid, PRIMARY KEY (k, at, id));
BEGIN BATCH INSERT INTO event (k, at, id) VALUES (1, now(), 00000000-0000-4000-8000-000000000000); INSERT INTO event (k, at, id) VALUES (1, now(), 00000000-0000-4000-8000-000000000000); INSERT INTO event (k, at, id) VALUES (2, min_timeuuid(0), uuid()); INSERT INTO event (k, at, id) VALUES (2, min_timeuuid(0), uuid()); APPLY BATCH;
SELECT k, count(*) FROM event GROUP BY k;
--> k | count
--> 1 | 2
--> 2 | 2
SELECT count(*) FROM event WHERE k = 1 AND at > min_timeuuid(current_timestamp() - 1h);
--> count
--> 2

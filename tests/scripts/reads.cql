CREATE TABLE r (k int, a int, b int, s int STATIC, v int, PRIMARY KEY (k, a, b)) WITH CLUSTERING ORDER BY (a ASC, b DESC);
UPDATE r SET v = 1 WHERE k = 1 AND a IN (1, 2) AND b IN (1, 2);
UPDATE r SET v = 2, s = 20 WHERE k = 2 AND a IN (1, 3) AND b = 1;
UPDATE r SET s = 50 WHERE k = 5;

-- A scan goes by token and an IN by value. A partition with only static data is one row, unless rows are asked for.
SELECT k, s FROM r PER PARTITION LIMIT 1;
--> k | s
--> 5 | 50
--> 1 | null
--> 2 | 20
SELECT k, a, b FROM r WHERE k IN (5, 2, 2);
--> k | a | b
--> 2 | 1 | 1
--> 2 | 3 | 1
--> 5 | null | null
SELECT k, a FROM r WHERE k IN (5, 2) AND a > 1;
--> k | a
--> 2 | 3
SELECT DISTINCT k, s FROM r WHERE token(k) > token(5) AND token(k) <= -9223372036854775808;
--> k | s
--> 1 | null
--> 2 | 20

-- Tuples compare by value, whatever the direction of each column.
SELECT a, b FROM r WHERE k = 1 AND (a, b) > (1, 1) AND (a, b) < (2, 2);
--> a | b
--> 1 | 2
--> 2 | 1
SELECT a, b FROM r WHERE k = 1 AND (a, b) IN ((2, 1), (1, 2), (7, 7));
--> a | b
--> 1 | 2
--> 2 | 1
SELECT a, b FROM r WHERE k = 1 ORDER BY a DESC LIMIT 3;
--> a | b
--> 2 | 1
--> 2 | 2
--> 1 | 1
SELECT b FROM r WHERE k = 1 AND a = 2 ORDER BY b;
--> b
--> 1
--> 2
SELECT k, a, b FROM r WHERE k IN (1, 2, 5) ORDER BY a DESC;
--> k | a | b
--> 2 | 3 | 1
--> 1 | 2 | 1
--> 1 | 2 | 2
--> 1 | 1 | 1
--> 1 | 1 | 2
--> 2 | 1 | 1
--> 5 | null | null

SELECT k, a, count(*), sum(v) FROM r GROUP BY k, a;
--> k | a | count | system.sum(v)
--> 5 | null | 1 | 0
--> 1 | 1 | 2 | 2
--> 1 | 2 | 2 | 2
--> 2 | 1 | 1 | 2
--> 2 | 3 | 1 | 2
SELECT k, a, b FROM r GROUP BY k, a PER PARTITION LIMIT 1 LIMIT 2;
--> k | a | b
--> 5 | null | null
--> 1 | 1 | 2
SELECT a, count(*) FROM r WHERE k = 9 GROUP BY a;
--> a | count
CREATE TABLE reading (k int, at timestamp, v int, PRIMARY KEY (k, at));
UPDATE reading SET v = 1 WHERE k = 1 AND at IN ('2020-01-01 10:00', '2020-01-01 10:59', '2020-01-01 11:00');
SELECT floor(at, 1h) AS hour, sum(v) FROM reading GROUP BY k, floor(at, 1h);
--> hour | system.sum(v)
--> 2020-01-01 10:00:00.000Z | 2
--> 2020-01-01 11:00:00.000Z | 1

SELECT k, a FROM r WHERE b = 2 AND v = 1 ALLOW FILTERING;
--> k | a
--> 1 | 1
--> 1 | 2
SELECT * FROM r WHERE v = 1;
--> Invalid: Cannot execute this query as it might involve data filtering and thus may have unpredictable performance: no index serves the restriction on v. Run CREATE INDEX ON reads.r (v) USING 'sai', or add ALLOW FILTERING
SELECT * FROM r WHERE k = 1 AND b = 1;
--> Invalid: Cannot execute this query as it might involve data filtering and thus may have unpredictable performance: b can be looked up only outside OR, and only if WHERE has = or IN for the whole partition key (k) and for each clustering column before it. Give those, or add ALLOW FILTERING
SELECT * FROM r WHERE k = 1 ORDER BY a, b;
--> Invalid: ORDER BY several columns needs the partition key in WHERE, and must follow the clustering columns (a, b), all in their own direction or all against it
SELECT * FROM r ORDER BY a;
--> Invalid: Cannot execute this query as it might involve data filtering and thus may have unpredictable performance: ORDER BY a is not the order of one partition's rows. Run CREATE INDEX ON reads.r (a) USING 'sai', or add ALLOW FILTERING
SELECT * FROM r WHERE k = null;
--> Invalid: Invalid null value for column k: the primary key is never null
SELECT * FROM r LIMIT 0;
--> Invalid: LIMIT must be a number above zero
SELECT s FROM r WHERE k = 1 AND a = 1;
--> Invalid: Clustering columns cannot be restricted when only static columns are selected: select one of them too
SELECT DISTINCT k, v FROM r;
--> Invalid: SELECT DISTINCT can select and restrict only the partition key and static columns, and not v
SELECT count(*) FROM r GROUP BY a;
--> Invalid: GROUP BY must follow the primary key (k, a, b) past its partition key, leaving out only columns that WHERE fixes by =. The last may be a clustering column inside floor()
SELECT "V" FROM r;
--> Invalid: Undefined column name "V" in table reads.r: did you mean v?
SELECT * FROM readings;
--> Invalid: Table reads.readings does not exist: did you mean reading?

-- Restrictions that need neither an index nor ALLOW FILTERING, beside one that an index serves.
CREATE TABLE t (k int, a int, b int, v int, m map<int, int>, PRIMARY KEY (k, a, b));
CREATE INDEX ON t (v);
CREATE INDEX ON t (keys(m)) USING 'sai';
INSERT INTO t (k, a, b, v, m) VALUES (1, 1, 1, 7, {1: 10, 2: 20});
INSERT INTO t (k, a, b, v, m) VALUES (1, 1, 2, 8, {1: 11, 2: 20});
INSERT INTO t (k, a, b, v, m) VALUES (1, 2, 3, 7, {1: 10});

-- Clustering columns, in a range of tokens.
SELECT b FROM t WHERE token(k) <= token(1) AND a <= 1 AND v = 7;
--> b
--> 1
SELECT b FROM t WHERE token(k) <= token(1) AND (a, b) > (1, 1) AND v = 7;
--> b
--> 3
SELECT b FROM t WHERE a <= 1 AND v = 7;
--> Invalid: Cannot execute this query as it might involve data filtering and thus may have unpredictable performance: a can be looked up only outside OR, and only if WHERE has = or IN for the whole partition key (k) and for each clustering column before it. Give those, or add ALLOW FILTERING
SELECT b FROM t WHERE token(k) <= token(1) AND a <= 1;
--> Invalid: Cannot execute this query as it might involve data filtering and thus may have unpredictable performance: a can be looked up only outside OR, and only if WHERE has = or IN for the whole partition key (k) and for each clustering column before it. Give those, or add ALLOW FILTERING
SELECT b FROM t WHERE token(k) <= token(1) AND (a <= 1 OR v = 7);
--> Invalid: Cannot execute this query as it might involve data filtering and thus may have unpredictable performance: a can be looked up only outside OR, and only if WHERE has = or IN for the whole partition key (k) and for each clustering column before it. Give those, or add ALLOW FILTERING

-- Other parts of the same map.
SELECT b FROM t WHERE m[1] = 10 AND m CONTAINS KEY 2;
--> b
--> 1
SELECT b FROM t WHERE m CONTAINS KEY 2 AND m CONTAINS 11;
--> b
--> 2
SELECT b FROM t WHERE m[1] = 10 AND v = 7;
--> Invalid: Cannot execute this query as it might involve data filtering and thus may have unpredictable performance: no index serves the restriction on m. Run CREATE INDEX ON beside_index.t (entries(m)) USING 'sai', or add ALLOW FILTERING
SELECT b FROM t WHERE m[1] = 10 OR m CONTAINS KEY 2;
--> Invalid: Cannot execute this query as it might involve data filtering and thus may have unpredictable performance: no index serves the restriction on m. Run CREATE INDEX ON beside_index.t (entries(m)) USING 'sai', or add ALLOW FILTERING

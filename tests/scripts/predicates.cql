-- What Gyre adds to WHERE and ORDER BY gives the same with an index as with none.
CREATE TABLE pet (home int, id int, age int, name text, tricks set<text>, tags map<text, int>, PRIMARY KEY (home, id));
INSERT INTO pet (home, id, age, name, tricks, tags) VALUES (1, 1, 3, 'Rex', {'sit'}, {'a': 1});
INSERT INTO pet (home, id, age, name, tricks, tags) VALUES (1, 2, 9, '', {'beg', 'roll'}, {'a': 2, 'b': 1});
INSERT INTO pet (home, id) VALUES (2, 3);
INSERT INTO pet (home, id, age, name) VALUES (2, 4, 5, 'Remy');
SELECT id FROM pet WHERE age != 3 AND age NOT IN (5, 6) ALLOW FILTERING;
--> id
--> 2
SELECT id FROM pet WHERE age BETWEEN 3 AND 5 AND age > 3 ALLOW FILTERING;
--> id
--> 4
SELECT id FROM pet WHERE name IS NULL OR (name LIKE 'Re%' AND age < 4) ALLOW FILTERING;
--> id
--> 1
--> 3
SELECT id FROM pet WHERE tricks NOT CONTAINS 'sit' OR tags['a'] = 1 ALLOW FILTERING;
--> id
--> 1
--> 2
SELECT id, age FROM pet ORDER BY age DESC ALLOW FILTERING;
--> id | age
--> 2 | 9
--> 4 | 5
--> 1 | 3
--> 3 | null
SELECT id, age FROM pet ORDER BY age PER PARTITION LIMIT 1 ALLOW FILTERING;
--> id | age
--> 1 | 3
--> 4 | 5
SELECT id FROM pet WHERE home IN (1, 2) AND age > 0 ORDER BY id DESC ALLOW FILTERING;
--> id
--> 4
--> 2
--> 1
SELECT id FROM pet WHERE (id) > (3) OR age = 3 ALLOW FILTERING;
--> id
--> 1
--> 4

CREATE INDEX ON pet (age) USING 'sai';
CREATE INDEX ON pet (name) USING 'sai';
CREATE INDEX ON pet (tricks) USING 'sai';
SELECT id FROM pet WHERE age = 3 OR tags['a'] = 1;
--> Invalid: Cannot execute this query as it might involve data filtering and thus may have unpredictable performance: no index serves the restriction on tags. Run CREATE INDEX ON predicates.pet (entries(tags)) USING 'sai', or add ALLOW FILTERING
CREATE INDEX ON pet (entries(tags));
SELECT id FROM pet WHERE age != 3 AND age NOT IN (5, 6);
--> id
--> 2
SELECT id FROM pet WHERE age BETWEEN 3 AND 5 AND age > 3;
--> id
--> 4
SELECT id FROM pet WHERE name IS NULL OR (name LIKE 'Re%' AND age < 4);
--> id
--> 1
--> 3
SELECT id FROM pet WHERE tricks NOT CONTAINS 'sit' OR tags['a'] = 1;
--> id
--> 1
--> 2
SELECT id, age FROM pet ORDER BY age DESC;
--> id | age
--> 2 | 9
--> 4 | 5
--> 1 | 3
--> 3 | null
SELECT id, age FROM pet ORDER BY age PER PARTITION LIMIT 1;
--> id | age
--> 1 | 3
--> 4 | 5
SELECT id FROM pet WHERE home IN (1, 2) AND age > 0 ORDER BY id DESC;
--> id
--> 4
--> 2
--> 1
SELECT id FROM pet WHERE name LIKE '%x';
--> Invalid: Cannot execute this query as it might involve data filtering and thus may have unpredictable performance: no index on name serves a pattern that starts with %. Create one USING 'sasi' WITH OPTIONS = {'mode': 'CONTAINS'}, or add ALLOW FILTERING

-- A group is ordered by the value that it shows, which is its first row's.
INSERT INTO pet (home, id, age) VALUES (3, 5, 4);
SELECT home, age, count(*) FROM pet GROUP BY home ORDER BY age DESC;
--> home | age | count
--> 3 | 4 | 1
--> 1 | 3 | 2
--> 2 | null | 2
SELECT home FROM pet WHERE age > 3 GROUP BY home ORDER BY age LIMIT 2;
--> home
--> 3
--> 2

-- An index scoped to the partition refuses a broadcast, even with ALLOW FILTERING.
DROP INDEX pet_age_idx;
CREATE INDEX by_age ON pet (age) USING 'sai' WITH OPTIONS = {'scope': 'partition'};
SELECT id FROM pet WHERE home = 1 AND age = 3;
--> id
--> 1
SELECT id FROM pet WHERE age = 3 ALLOW FILTERING;
--> Invalid: Index by_age has 'scope': 'partition', so a query on age must give the partition key: restrict home by = or IN. To let such queries ask every node, create the index with 'scope': 'cluster'
SELECT id FROM pet ORDER BY age;
--> Invalid: Index by_age has 'scope': 'partition', so a query on age must give the partition key: restrict home by = or IN. To let such queries ask every node, create the index with 'scope': 'cluster'

-- It guards its column against what it does not serve, too. An index that allows broadcasts allows what it serves.
DROP INDEX by_age;
CREATE INDEX by_age ON pet (age) WITH OPTIONS = {'scope': 'partition'};
SELECT id FROM pet WHERE age BETWEEN 3 AND 3 ALLOW FILTERING;
--> Invalid: Index by_age has 'scope': 'partition', so a query on age must give the partition key: restrict home by = or IN. To let such queries ask every node, create the index with 'scope': 'cluster'
CREATE INDEX ON pet (age) USING 'sai';
SELECT id FROM pet WHERE age BETWEEN 3 AND 3;
--> id
--> 1

-- A refusal proposes only an index that can be created and would serve.
CREATE TABLE dish (name text PRIMARY KEY, cook text, herbs frozen<set<text>>, takes duration);
CREATE INDEX ON dish (cook) USING 'sai' WITH OPTIONS = {'case_sensitive': 'false'};
SELECT name FROM dish WHERE herbs IS NULL;
--> Invalid: Cannot execute this query as it might involve data filtering and thus may have unpredictable performance: no index serves the restriction on herbs. Run CREATE INDEX ON predicates.dish (full(herbs)) USING 'sai', or add ALLOW FILTERING
SELECT name FROM dish WHERE herbs CONTAINS 'dill';
--> Invalid: Cannot execute this query as it might involve data filtering and thus may have unpredictable performance: no index serves the restriction on herbs, and no new index would help. Add ALLOW FILTERING
SELECT name FROM dish WHERE name LIKE 'a%';
--> Invalid: Cannot execute this query as it might involve data filtering and thus may have unpredictable performance: no index serves the restriction on name, and no new index would help. Add ALLOW FILTERING
SELECT name FROM dish WHERE takes = 1h;
--> Invalid: Cannot execute this query as it might involve data filtering and thus may have unpredictable performance: no index serves the restriction on takes, and no new index would help. Add ALLOW FILTERING
SELECT name FROM dish ORDER BY cook;
--> Invalid: Cannot execute this query as it might involve data filtering and thus may have unpredictable performance: ORDER BY cook is not the order of one partition's rows, and no new index would help. Add ALLOW FILTERING

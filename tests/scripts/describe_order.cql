-- Tables are described in the order of their names, whatever their letter case.
CREATE TABLE c (k int PRIMARY KEY);
CREATE TABLE "B" (k int PRIMARY KEY);
CREATE TABLE a (k int PRIMARY KEY);
DESCRIBE TABLES;
--> keyspace_name | type | name
--> describe_order | table | a
--> describe_order | table | "B"
--> describe_order | table | c

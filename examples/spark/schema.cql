CREATE KEYSPACE IF NOT EXISTS spark_example
  WITH replication = {'class': 'NetworkTopologyStrategy', 'replication_factor': 1};

USE spark_example;

CREATE TABLE IF NOT EXISTS orders (customer bigint, number bigint, status text, cents bigint, PRIMARY KEY (customer, number));
CREATE INDEX IF NOT EXISTS by_status ON orders (status) USING 'sai';

CREATE TABLE IF NOT EXISTS revenue (customer bigint PRIMARY KEY, cents bigint);

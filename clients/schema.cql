-- What every suite finds in the ring. With one replica, a query that is routed by token involves one node.
CREATE KEYSPACE shop WITH replication = {'class': 'NetworkTopologyStrategy', 'replication_factor': 1};

CREATE TYPE shop.address (street text, zip int);

CREATE TABLE shop.orders (
  customer text,
  number int,
  status text,
  tags set<text>,
  ship_to frozen<address>,
  PRIMARY KEY (customer, number)
) WITH CLUSTERING ORDER BY (number DESC);

CREATE INDEX by_status ON shop.orders (status) USING 'sai';

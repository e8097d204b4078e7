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

-- Drivers parse these as they read the schema.
CREATE FUNCTION shop.plus(a int, b int) CALLED ON NULL INPUT RETURNS int LANGUAGE lua AS $$ return a + b $$;
CREATE AGGREGATE shop.total(int) SFUNC plus STYPE int MERGEFUNC plus INITCOND 0;
CREATE OBSERVER numbered ON shop.orders LANGUAGE lua AS $$
  function before_put(row) assert(row.number ~= -1, 'an order needs a number'); end
$$;

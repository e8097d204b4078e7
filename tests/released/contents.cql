-- Something of each kind that a node stores. What follows the flush stays in the commit log.
CREATE KEYSPACE kept WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1};
USE kept;
CREATE TYPE place (city text, zip int);
CREATE TABLE orders (
    customer text, id int, region text STATIC, status text, note text, cents decimal, tags set<text>, home place,
    PRIMARY KEY (customer, id)
) WITH CLUSTERING ORDER BY (id DESC);
CREATE INDEX by_status ON orders (status);
CREATE INDEX by_note ON orders (note) USING 'sasi' WITH OPTIONS = {'mode': 'CONTAINS'};
CREATE INDEX by_tag ON orders (tags) USING 'sai';
CREATE TABLE visits (page text PRIMARY KEY, total counter);
CREATE TABLE pages (
    row blob, family text, qualifier blob, version bigint, value blob, PRIMARY KEY (row, family, qualifier, version)
) WITH CLUSTERING ORDER BY (family ASC, qualifier ASC, version DESC) AND families = {'f': 'max_versions = 1'};
CREATE FUNCTION plus(a int, b int) CALLED ON NULL INPUT RETURNS int LANGUAGE lua AS $$ return a + b $$;
CREATE AGGREGATE total(int) SFUNC plus STYPE int MERGEFUNC plus INITCOND 0;
CREATE OBSERVER fresh ON orders LANGUAGE lua AS $$ function before_put(row) row.status = row.status or 'NEW' end $$;
CREATE ROLE reader WITH LOGIN = true AND PASSWORD = 'kept for tests';
GRANT SELECT ON TABLE orders TO reader;

INSERT INTO orders (customer, id, region, status, note, cents, tags, home)
    VALUES ('ada', 1, 'north', 'PAID', 'leave at the door', 1.50, {'gift', 'rush'}, {city: 'Oslo', zip: 150});
INSERT INTO orders (customer, id, status) VALUES ('ada', 2, 'PAID');
INSERT INTO orders (customer, id, status) VALUES ('ada', 3, 'LOST');
INSERT INTO orders (customer, id, status) VALUES ('ada', 4, 'LOST');
DELETE FROM orders WHERE customer = 'ada' AND id > 3;
UPDATE visits SET total = total + 5 WHERE page = 'home';
INSERT INTO pages (row, family, qualifier, version, value) VALUES (0x01, 'f', 0x71, 1, 0xaa);
ADMIN FLUSH kept;

DELETE FROM orders WHERE customer = 'ada' AND id > 2;
INSERT INTO orders (customer, id, tags) VALUES ('grace', 7, {'gift'}) IF NOT EXISTS;
UPDATE visits SET total = total + 2 WHERE page = 'home';
INSERT INTO pages (row, family, qualifier, version, value) VALUES (0x01, 'f', 0x71, 2, 0xbb);

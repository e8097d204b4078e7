-- For the ring with logins and TLS. The role `app` may read the table, and not change it.
CREATE KEYSPACE vault WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 2};
CREATE TABLE vault.notes (note text PRIMARY KEY);
CONSISTENCY ALL
INSERT INTO vault.notes (note) VALUES ('hello');
CREATE KEYSPACE hbase WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 2};
CREATE ROLE app WITH LOGIN = true;
GRANT SELECT ON vault.notes TO app;
GRANT CREATE ON KEYSPACE hbase TO app;

-- As cqlsh of Cassandra 3.11 writes a table. What 5.0 dropped loads with a warning.
CREATE TABLE events (
    source text,
    at timestamp,
    took 'org.apache.cassandra.db.marshal.DurationType',
    PRIMARY KEY (source, at)
) WITH CLUSTERING ORDER BY (at DESC)
    AND bloom_filter_fp_chance = 0.01
    AND caching = {'keys': 'ALL', 'rows_per_partition': 'NONE'}
    AND comment = 'it''s old'
    AND compaction = {'base_time_seconds': '3600', 'class': 'org.apache.cassandra.db.compaction.DateTieredCompactionStrategy', 'max_threshold': '32', 'min_threshold': '4'}
    AND compression = {'chunk_length_in_kb': '64', 'class': 'org.apache.cassandra.io.compress.LZ4Compressor'}
    AND crc_check_chance = 1.0
    AND dclocal_read_repair_chance = 0.1
    AND default_time_to_live = 0
    AND gc_grace_seconds = 864000
    AND max_index_interval = 2048
    AND memtable_flush_period_in_ms = 0
    AND min_index_interval = 128
    AND read_repair_chance = 0.0
    AND speculative_retry = '99PERCENTILE';
--> Warning: DateTieredCompactionStrategy no longer exists in Cassandra 5.0: TimeWindowCompactionStrategy takes its place
--> Warning: Option dclocal_read_repair_chance no longer exists in Cassandra 5.0, and is ignored
--> Warning: Option read_repair_chance no longer exists in Cassandra 5.0, and is ignored
DESCRIBE TABLE events;
--> keyspace_name | type | name | create_statement
--> table_options | table | events | CREATE TABLE table_options.events (
-->     source text,
-->     at timestamp,
-->     took duration,
-->     PRIMARY KEY (source, at)
--> ) WITH CLUSTERING ORDER BY (at DESC)
-->     AND additional_write_policy = '99p'
-->     AND allow_auto_snapshot = true
-->     AND bloom_filter_fp_chance = 0.01
-->     AND caching = {'keys': 'ALL', 'rows_per_partition': 'NONE'}
-->     AND cdc = false
-->     AND comment = 'it''s old'
-->     AND compaction = {'class': 'org.apache.cassandra.db.compaction.TimeWindowCompactionStrategy', 'max_threshold': '32', 'min_threshold': '4'}
-->     AND compression = {'chunk_length_in_kb': '64', 'class': 'org.apache.cassandra.io.compress.LZ4Compressor'}
-->     AND memtable = 'default'
-->     AND crc_check_chance = 1.0
-->     AND default_time_to_live = 0
-->     AND extensions = {}
-->     AND gc_grace_seconds = 864000
-->     AND incremental_backups = true
-->     AND max_index_interval = 2048
-->     AND memtable_flush_period_in_ms = 0
-->     AND min_index_interval = 128
-->     AND read_repair = 'BLOCKING'
-->     AND speculative_retry = '99p';

-- ALTER replaces the options that it names, and keeps the others.
ALTER TABLE events WITH compression = {'sstable_compression': 'SnappyCompressor', 'chunk_length_kb': 8} AND cdc = true;
--> Warning: Gyre keeps no change-data-capture log, so cdc = true has no effect
--> Warning: The compression option 'sstable_compression' no longer exists in Cassandra 5.0, and is read as 'class'
--> Warning: The compression option 'chunk_length_kb' no longer exists in Cassandra 5.0, and is read as 'chunk_length_in_kb'
SELECT comment, compression FROM system_schema.tables WHERE keyspace_name = 'table_options';
--> comment | compression
--> it's old | {'chunk_length_in_kb': '8', 'class': 'org.apache.cassandra.io.compress.SnappyCompressor'}

ALTER TABLE events WITH gc_grace_second = 1;
--> SyntaxError: Unknown table option 'gc_grace_second': the nearest is 'gc_grace_seconds'
ALTER TABLE events WITH gc_grace_seconds = -1;
--> ConfigError: Option gc_grace_seconds is a whole number from 0 to 2147483647, not -1
ALTER TABLE events WITH compaction = {'class': 'LevelledCompactionStrategy'};
--> ConfigError: Unknown compaction class 'LevelledCompactionStrategy': the nearest is 'LeveledCompactionStrategy'
ALTER TABLE events WITH compression = {'class': 'LZ4Compressor', 'chunk_length_in_kb': 3};
--> ConfigError: 'chunk_length_in_kb' is a power of two from 1 to 4096, not '3'
CREATE TABLE old (k int PRIMARY KEY, v int) WITH COMPACT STORAGE;
--> Invalid: COMPACT STORAGE is not supported: leave it out, and an ordinary table holds the same columns

ALTER KEYSPACE table_options WITH replication = {'class': 'NetworkTopologyStrategy', 'dc1': 3};
--> ConfigError: No node is in datacenter 'dc1': the ring has 'datacenter1'
ALTER KEYSPACE table_options WITH replication = {'class': 'NetworkTopologyStrategy', 'replication_factor': 4};
--> Warning: The replication factor 4 is higher than the number of nodes in datacenter1, 3: consistency levels that need more replicas than that will fail
DESCRIBE ONLY KEYSPACE table_options;
--> keyspace_name | type | name | create_statement
--> table_options | keyspace | table_options | CREATE KEYSPACE table_options WITH replication = {'class': 'NetworkTopologyStrategy', 'datacenter1': '4'}  AND durable_writes = true;
DROP KEYSPACE system;
--> Unauthorized: Keyspace system is Gyre's own, and cannot be changed

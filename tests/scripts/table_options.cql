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
DESCRIBE TABLE events;

-- ALTER replaces the options that it names, and keeps the others.
ALTER TABLE events WITH compression = {'sstable_compression': 'SnappyCompressor', 'chunk_length_kb': 8} AND cdc = true;
SELECT comment, compression FROM system_schema.tables WHERE keyspace_name = 'table_options';

ALTER TABLE events WITH gc_grace_second = 1;
ALTER TABLE events WITH gc_grace_seconds = -1;
ALTER TABLE events WITH compaction = {'class': 'LevelledCompactionStrategy'};
ALTER TABLE events WITH compression = {'class': 'LZ4Compressor', 'chunk_length_in_kb': 3};
CREATE TABLE old (k int PRIMARY KEY, v int) WITH COMPACT STORAGE;

ALTER KEYSPACE table_options WITH replication = {'class': 'NetworkTopologyStrategy', 'dc1': 3};
ALTER KEYSPACE table_options WITH replication = {'class': 'NetworkTopologyStrategy', 'replication_factor': 4};
DESCRIBE ONLY KEYSPACE table_options;
DROP KEYSPACE system;

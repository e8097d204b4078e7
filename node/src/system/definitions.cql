-- The virtual tables. Those that Cassandra has too have its columns, because drivers name them.

CREATE TABLE system.local (
    key text PRIMARY KEY, bootstrapped text, broadcast_address inet, broadcast_port int, cluster_name text,
    cql_version text, data_center text, gossip_generation int, host_id uuid, listen_address inet, listen_port int,
    native_protocol_version text, partitioner text, rack text, release_version text, rpc_address inet, rpc_port int,
    schema_version uuid, tokens set<text>, truncated_at map<uuid, blob>
) WITH comment = 'this node';

CREATE TABLE system.peers (
    peer inet PRIMARY KEY, data_center text, host_id uuid, preferred_ip inet, rack text, release_version text,
    rpc_address inet, schema_version uuid, tokens set<text>
) WITH comment = 'the other nodes, without their ports';

CREATE TABLE system.peers_v2 (
    peer inet, peer_port int, data_center text, host_id uuid, native_address inet, native_port int, preferred_ip inet,
    preferred_port int, rack text, release_version text, schema_version uuid, tokens set<text>,
    PRIMARY KEY (peer, peer_port)
) WITH comment = 'the other nodes';

CREATE TABLE system."IndexInfo" (
    table_name text, index_name text, value blob, PRIMARY KEY (table_name, index_name)
) WITH comment = 'the indexes that are built on this node; table_name holds the keyspace';

CREATE TABLE system.size_estimates (
    keyspace_name text, table_name text, range_start text, range_end text, mean_partition_size bigint,
    partitions_count bigint, PRIMARY KEY (keyspace_name, table_name, range_start, range_end)
) WITH comment = 'how much of each table is in the ranges that this node owns';

CREATE TABLE system.table_estimates (
    keyspace_name text, table_name text, range_type text, range_start text, range_end text, mean_partition_size bigint,
    partitions_count bigint, PRIMARY KEY (keyspace_name, table_name, range_type, range_start, range_end)
) WITH comment = 'how much of each table is in the ranges that this node owns in the ring and in its datacenter';

CREATE TABLE system_auth.roles (
    role text PRIMARY KEY, can_login boolean, is_superuser boolean, member_of set<text>, salted_hash text
) WITH comment = 'roles';

CREATE TABLE system_auth.role_members (
    role text, member text, PRIMARY KEY (role, member)
) WITH comment = 'to whom each role has been granted';

CREATE TABLE system_auth.role_permissions (
    role text, resource text, permissions set<text>, PRIMARY KEY (role, resource)
) WITH comment = 'the permissions that each role has been granted';

CREATE TABLE system_auth.resource_role_permissons_index (
    resource text, role text, PRIMARY KEY (resource, role)
) WITH comment = 'the roles that have a permission on each resource';

CREATE TABLE system_auth.network_permissions (
    role text PRIMARY KEY, dcs frozen<set<text>>
) WITH comment = 'always empty';

CREATE TABLE system_schema.keyspaces (
    keyspace_name text PRIMARY KEY, durable_writes boolean, replication frozen<map<text, text>>
) WITH comment = 'keyspaces';

CREATE TABLE system_schema.tables (
    keyspace_name text, table_name text, additional_write_policy text, allow_auto_snapshot boolean,
    bloom_filter_fp_chance double, caching frozen<map<text, text>>, cdc boolean, comment text,
    compaction frozen<map<text, text>>, compression frozen<map<text, text>>, crc_check_chance double,
    dclocal_read_repair_chance double, default_time_to_live int, extensions frozen<map<text, blob>>,
    flags frozen<set<text>>, gc_grace_seconds int, id uuid, incremental_backups boolean, max_index_interval int,
    memtable text, memtable_flush_period_in_ms int, min_index_interval int, read_repair text,
    read_repair_chance double, speculative_retry text, PRIMARY KEY (keyspace_name, table_name)
) WITH comment = 'tables';

CREATE TABLE system_schema.columns (
    keyspace_name text, table_name text, column_name text, clustering_order text, column_name_bytes blob, kind text,
    position int, type text, PRIMARY KEY (keyspace_name, table_name, column_name)
) WITH comment = 'columns';

CREATE TABLE system_schema.dropped_columns (
    keyspace_name text, table_name text, column_name text, dropped_time timestamp, kind text, type text,
    PRIMARY KEY (keyspace_name, table_name, column_name)
) WITH comment = 'columns that were dropped';

CREATE TABLE system_schema.types (
    keyspace_name text, type_name text, field_names frozen<list<text>>, field_types frozen<list<text>>,
    PRIMARY KEY (keyspace_name, type_name)
) WITH comment = 'user types';

CREATE TABLE system_schema.indexes (
    keyspace_name text, table_name text, index_name text, kind text, options frozen<map<text, text>>,
    PRIMARY KEY (keyspace_name, table_name, index_name)
) WITH comment = 'secondary indexes';

CREATE TABLE system_schema.aggregates (
    keyspace_name text, aggregate_name text, argument_types frozen<list<text>>, final_func text, initcond text,
    return_type text, state_func text, state_type text, merge_func text,
    PRIMARY KEY (keyspace_name, aggregate_name, argument_types)
) WITH comment = 'users'' aggregates';

CREATE TABLE system_schema.column_masks (
    keyspace_name text, table_name text, column_name text, function_argument_nulls frozen<list<boolean>>,
    function_argument_types frozen<list<text>>, function_argument_values frozen<list<text>>, function_keyspace text,
    function_name text, PRIMARY KEY (keyspace_name, table_name, column_name)
) WITH comment = 'always empty';

CREATE TABLE system_schema.functions (
    keyspace_name text, function_name text, argument_types frozen<list<text>>, argument_names frozen<list<text>>,
    body text, called_on_null_input boolean, language text, return_type text,
    PRIMARY KEY (keyspace_name, function_name, argument_types)
) WITH comment = 'users'' functions';

CREATE TABLE system_schema.observers (
    keyspace_name text, observer_name text, table_name text, hooks frozen<set<text>>, body text, language text,
    PRIMARY KEY (keyspace_name, observer_name)
) WITH comment = 'observers of tables, of the schema and of nodes';

CREATE TABLE system_schema.triggers (
    keyspace_name text, table_name text, trigger_name text, options frozen<map<text, text>>,
    PRIMARY KEY (keyspace_name, table_name, trigger_name)
) WITH comment = 'always empty';

CREATE TABLE system_schema.views (
    keyspace_name text, view_name text, additional_write_policy text, allow_auto_snapshot boolean, base_table_id uuid,
    base_table_name text, bloom_filter_fp_chance double, caching frozen<map<text, text>>, cdc boolean, comment text,
    compaction frozen<map<text, text>>, compression frozen<map<text, text>>, crc_check_chance double,
    dclocal_read_repair_chance double, default_time_to_live int, extensions frozen<map<text, blob>>,
    gc_grace_seconds int, id uuid, include_all_columns boolean, incremental_backups boolean, max_index_interval int,
    memtable text, memtable_flush_period_in_ms int, min_index_interval int, read_repair text,
    read_repair_chance double, speculative_retry text, where_clause text, PRIMARY KEY (keyspace_name, view_name)
) WITH comment = 'always empty';

CREATE TABLE system_virtual_schema.keyspaces (keyspace_name text PRIMARY KEY) WITH comment = 'virtual keyspaces';

CREATE TABLE system_virtual_schema.tables (
    keyspace_name text, table_name text, comment text, PRIMARY KEY (keyspace_name, table_name)
) WITH comment = 'tables of virtual keyspaces';

CREATE TABLE system_virtual_schema.columns (
    keyspace_name text, table_name text, column_name text, clustering_order text, column_name_bytes blob, kind text,
    position int, type text, PRIMARY KEY (keyspace_name, table_name, column_name)
) WITH comment = 'columns of virtual keyspaces';

CREATE TABLE system_views.nodes (
    name text PRIMARY KEY, address inet, port int, datacenter text, rack text, up boolean, ownership double,
    state text, tokens int, disk_bytes bigint, memtable_bytes bigint, host_id uuid, damaged_files int
) WITH comment = 'the nodes of the ring';

CREATE TABLE system_views.moves (
    position int PRIMARY KEY, subject text, change text, stage text, progress int, down text
) WITH comment = 'the change of the ring that is under way, and those that wait';

CREATE TABLE system_views.tables (
    keyspace_name text, table_name text, node text, memtable_bytes bigint, sstables int, disk_bytes bigint,
    index_bytes bigint, partitions bigint, rows bigint, pending_tasks int, PRIMARY KEY (keyspace_name, table_name, node)
) WITH comment = 'what each node holds of each table';

CREATE TABLE system_views.coprocessors (
    keyspace_name text, name text, kind text, node text, calls bigint, errors bigint, micros bigint,
    dropped_lines bigint,
    PRIMARY KEY (keyspace_name, name, kind, node)
) WITH comment = 'what each function and observer has done on each node since that started';

CREATE TABLE system_views.coprocessor_log (
    keyspace_name text, name text, logged_at timestamp, node text, number bigint, level text, message text,
    PRIMARY KEY (keyspace_name, name, logged_at, node, number)
) WITH comment = 'the latest lines that functions and observers have logged on each node';

CREATE TABLE system_views.damage (
    node text, keyspace_name text, table_name text, cause text, PRIMARY KEY (node, keyspace_name, table_name, cause)
) WITH comment = 'the damaged files whose rows are not all back';

CREATE TABLE system_views.snapshots (
    name text, keyspace_name text, table_name text, taken_at timestamp, expires_at timestamp, parts int,
    disk_bytes bigint, complete boolean, PRIMARY KEY (name, keyspace_name, table_name)
) WITH comment = 'each table of each snapshot';

CREATE TABLE system_views.restores (
    keyspace_name text, table_name text, snapshot text, progress int, PRIMARY KEY (keyspace_name, table_name)
) WITH comment = 'the tables that this node is restoring';

CREATE TABLE system_views.indexes (
    keyspace_name text, table_name text, index_name text, kind text, target text, state text, progress int,
    disk_bytes bigint, distinct_values bigint, stale_share double, keyed_queries bigint, broadcast_queries bigint,
    candidates_per_row double, advice text, PRIMARY KEY (keyspace_name, table_name, index_name)
) WITH comment = 'the state, size and use of each index over the whole ring';

CREATE TABLE system_views.repairs (
    keyspace_name text, table_name text, node text, requested boolean, state text, progress int, mended_rows bigint,
    updated_at timestamp, problem text, PRIMARY KEY (keyspace_name, table_name, node, requested)
) WITH comment = 'the latest repair of each table that each node has led';

CREATE TABLE system_views.hints (
    node text, target text, hints bigint, bytes bigint, PRIMARY KEY (node, target)
) WITH comment = 'the writes that each node holds for another';

CREATE TABLE system_views.queries (
    node text, number bigint, started_at timestamp, duration_micros bigint, client inet, keyspace_name text,
    table_name text, statement text, consistency text, nodes_read int, broadcast boolean, slow boolean, error text,
    PRIMARY KEY (node, number)
) WITH CLUSTERING ORDER BY (number DESC) AND comment = 'the latest slow and broadcast queries of each coordinator';

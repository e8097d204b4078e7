# What every node of the benchmark has. `run` adds its addresses and how it syncs.
cluster_name: bench
partitioner: org.apache.cassandra.dht.Murmur3Partitioner
num_tokens: 16
sasi_indexes_enabled: true
auto_snapshot: false

# The faster choices of Cassandra 5.0.
storage_compatibility_mode: NONE
memtable:
  configurations:
    default:
      class_name: TrieMemtable
memtable_allocation_type: offheap_objects
commitlog_disk_access_mode: auto
sstable:
  selected_format: bti
column_index_size: 4KiB
key_cache_size: 0MiB
default_compaction:
  class_name: UnifiedCompactionStrategy
  parameters:
    scaling_parameters: T4
paxos_variant: v2

# A coordinator that is a replica reads its own copy, and only repair mends one that missed writes.
endpoint_snitch: RackInferringSnitch
dynamic_snitch: false
hinted_handoff_enabled: false

# Several cold JVMs on few cores are slow, which is not to be taken for failure.
phi_convict_threshold: 16
request_timeout: 120s
read_request_timeout: 120s
range_request_timeout: 120s
write_request_timeout: 120s
counter_write_request_timeout: 120s
cas_contention_timeout: 120s
native_transport_timeout: 120s
slow_query_log_timeout: 0ms

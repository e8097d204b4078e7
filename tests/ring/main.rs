//! Tests on rings of real processes, a module for each subject.

#[path = "../harness/mod.rs"]
mod harness;

mod commands;
mod convergence;
mod coprocessors;
mod copy;
mod crash;
mod disks;
mod draining;
mod fan_out;
mod liveness;
mod manual;
mod membership;
mod monitoring;
mod moves;
mod protocol;
mod released;
mod replication;
mod scale;
mod schema;
mod scripts;
mod security;
mod shell;

/// What follows `USING` for each kind of index.
const INDEX_CLASSES: [&str; 3] = ["legacy_local_table", "sasi", "sai"];

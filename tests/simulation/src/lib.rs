//! Whole rings in one thread: the real coordinator, replica, storage and indexes over a simulated network, metadata
//! log, disk and clock. Time is tokio's paused clock, and one seed decides every choice, so a run replays exactly.
//!
//! `GYRE_SEEDS=from..to` runs other seeds than the few that each test has by default.

#![cfg(test)]

mod access;
mod code;
mod conditional;
mod convergence;
mod counters;
mod disagreement;
mod disks;
mod faults;
mod hbase;
mod index_life;
mod levels;
mod model;
mod moves;
mod statements;
#[path = "../../workload/mod.rs"]
mod workload;
mod world;

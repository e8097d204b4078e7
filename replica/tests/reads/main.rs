//! Reads and indexes, through a replica's messages, on a simulated disk.

mod fixture;
mod history;
mod life_cycle;
mod planner;
mod values;

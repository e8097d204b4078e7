//! The engine as a whole, mostly on a disk in memory with all jobs on one thread.

mod damage;
mod durability;
mod fixture;
mod history;
mod indexes;
mod model;
mod threads;
mod upkeep;

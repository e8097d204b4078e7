//! Tests on rings of real processes, a module for each subject.

#[allow(dead_code, unused_imports)]
#[path = "../harness/mod.rs"]
mod harness;
mod protocol;
mod schema;
mod scripts;

//! Rows and writes as hooks see them, and what becomes of them when a hook changes what it was shown.
//!
//! An ordinary row is a table of its columns. A row of a table with families is shown as HBase has it: its `key`, and
//! the newest value of each `family:qualifier`.

mod columns;
mod families;
mod read;
mod write;

pub use read::{Held, show_key, show_read, with_changes};
pub use write::{Change, Kind, amend, changes, puts_anything};

use crate::Value;

/// A table in which each of `names` is true.
fn set_of<'a>(names: impl IntoIterator<Item = impl Into<Value<'a>>>) -> Value<'a> {
    Value::table(names.into_iter().map(|name| (name, Value::Boolean(true))))
}

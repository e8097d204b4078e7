//! Users' Lua code: the sandbox that runs it, the values that it sees, and its logs and counters.
//!
//! A node has one [`Runtime`], which its coordinator and its replica share. A call is a pure function from [`Value`]s
//! to an outcome: it leaves nothing behind, and what it logs or asks of the database is only handed back. So a call can
//! be given up and made again, which is how it moves off a busy thread, and how it waits for a read.
//!
//! [`event`] shows rows and writes to hooks, and applies what they change. This crate parses no CQL, and reaches no
//! file or node.

mod aggregate;
pub mod event;
mod journal;
mod runtime;
mod sandbox;
#[cfg(test)]
mod tests;
mod value;

pub use aggregate::{Accumulator, Reduction};
pub use runtime::{Call, Progress, Runtime, Verdict, check_function, hooks_of};
pub use value::Value;

/// Why a call has no result.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    /// The text names the code, and the line if one is to blame.
    #[error("{0}")]
    Code(String),
    #[error("This node is busy with Lua code that runs long: try again, and see system_views.coprocessors")]
    Busy,
}

/// CQL that a hook sends, with the values for its markers.
#[derive(Clone, Debug, PartialEq)]
pub struct Statement {
    pub text: String,
    pub values: Vec<Value<'static>>,
}

/// Queries with their rows.
pub type Answers = Vec<std::sync::Arc<(Statement, Value<'static>)>>;

/// Takes the lines for a query's trace, if it has one.
pub type Tracer<'a> = Option<&'a dyn Fn(String)>;

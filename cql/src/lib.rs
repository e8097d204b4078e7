//! CQL as clients speak it: the grammar, and the frames of the native protocol.
//!
//! [`parse`] turns a statement's text into an [`ast`], and [`script`] finds the statements in a file. [`message`]
//! holds what clients and the server say to each other, and [`frame`] how that is sent. This crate does no I/O, and
//! knows nothing of which tables exist or of how a statement is run.

pub mod ast;
mod error;
pub mod frame;
#[cfg(test)]
mod fuzz;
pub mod lexer;
pub mod message;
mod parser;
pub mod script;
mod secret;

pub use error::{Acknowledged, Error, FailureReason, FunctionFailure, WriteKind};
pub use parser::{MAX_MARKERS, MAX_STATEMENT_BYTES, MAX_TOKENS, parse};
pub use secret::conceal;

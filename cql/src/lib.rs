//! CQL as clients speak it: the grammar, and the frames of the native protocol.
//!
//! [`parse`] turns a statement's text into an [`ast`]. [`message`] holds what clients and the server say to each
//! other. This crate does no I/O, and knows nothing of which tables exist or of how a statement is run.

pub mod ast;
mod error;
pub mod message;

pub use error::{Acknowledged, Error, FailureReason, FunctionFailure, WriteKind};

pub fn parse(_text: &str) -> Result<ast::Parsed, Error> {
    Err(Error::Server("Statements cannot be parsed yet".into()))
}

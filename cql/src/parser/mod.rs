//! The grammar, by recursive descent with a few tokens of lookahead and no backtracking.
//!
//! It is Cassandra 5.0's, with more ways to compare, `OR`, `EXPLAIN` and `ADMIN`. What Cassandra has and Gyre lacks
//! is recognized and refused by name.

mod access;
mod code;
mod condition;
mod cursor;
mod definition;
mod expression;
mod manipulation;
#[cfg(test)]
mod tests;

use cursor::Parser;

use crate::Error;
use crate::ast::{Admin, Describe, Parsed, QualifiedName, Statement, Subject};
use crate::lexer::Kind;

pub const MAX_STATEMENT_BYTES: usize = 16 << 20;
/// Words, literals and symbols in a statement. It bounds the memory that the tree takes.
pub const MAX_TOKENS: usize = 1_000_000;
/// The protocol counts bound values in 16 bits.
pub const MAX_MARKERS: usize = u16::MAX as usize;

type Result<T> = std::result::Result<T, Error>;

/// Parses one statement, with or without a closing `;`.
pub fn parse(text: &str) -> Result<Parsed> {
    let mut parser = Parser::new(text)?;
    let statement = parser.statement()?;
    while parser.eat(";") {}
    Ok(Parsed { statement, markers: parser.finish()? })
}

fn unsupported<T>(feature: &str, instead: &str) -> Result<T> {
    Err(Error::Invalid(format!("Gyre does not support {feature}: {instead}")))
}

impl Parser<'_> {
    fn statement(&mut self) -> Result<Statement> {
        Ok(if self.eat("SELECT") {
            Statement::Select(self.select()?)
        } else if let Some(modification) = self.modification()? {
            Statement::Modify(modification)
        } else if self.eat("BEGIN") {
            Statement::Batch(self.batch()?)
        } else if self.eat("USE") {
            Statement::Use(self.name()?)
        } else if let Some(change) = self.role_change()? {
            Statement::ChangeRoles(change)
        } else if let Some(definition) = self.definition()? {
            Statement::Define(definition)
        } else if self.eat("DESCRIBE") || self.eat_quietly("DESC") {
            let subject = self.subject()?;
            Statement::Describe(Describe { subject, with_internals: self.eat_phrase(&["WITH", "INTERNALS"])? })
        } else if self.eat_phrase(&["EXPLAIN", "SELECT"])? {
            Statement::Explain(self.select()?)
        } else if self.eat("ADMIN") {
            Statement::Admin(self.admin()?)
        } else if self.eat("LIST") {
            Statement::List(self.listing()?)
        } else {
            return Err(self.unexpected());
        })
    }

    fn subject(&mut self) -> Result<Subject> {
        // A keyspace or table may be named like a subject: `DESCRIBE cluster.nodes`, `DESCRIBE type`.
        let lacks_name = self.at_any(&["TYPE", "FUNCTION", "AGGREGATE", "OBSERVER", "ONLY"])
            && matches!(self.peek(1).text, "" | ";");
        Ok(if lacks_name || self.peek(1).text == "." {
            Subject::Any(self.qualified_name()?)
        } else if self.eat("CLUSTER") {
            Subject::Cluster
        } else if self.eat("SCHEMA") {
            Subject::Schema { full: false }
        } else if self.eat_phrase(&["FULL", "SCHEMA"])? {
            Subject::Schema { full: true }
        } else if self.eat("KEYSPACES") {
            Subject::Keyspaces
        } else if self.eat("KEYSPACE") {
            Subject::Keyspace { name: self.optional_name(), only: false }
        } else if self.eat_phrase(&["ONLY", "KEYSPACE"])? {
            Subject::Keyspace { name: self.optional_name(), only: true }
        } else if self.eat("TABLES") || self.eat_quietly("COLUMNFAMILIES") {
            Subject::Tables
        } else if self.eat_table() {
            Subject::Table(self.qualified_name()?)
        } else if self.eat("INDEX") {
            Subject::Index(self.qualified_name()?)
        } else if self.eat_phrase(&["MATERIALIZED", "VIEW"])? {
            Subject::MaterializedView(self.qualified_name()?)
        } else if self.eat("TYPES") {
            Subject::Types
        } else if self.eat("TYPE") {
            Subject::Type(self.qualified_name()?)
        } else if self.eat("FUNCTIONS") {
            Subject::Functions
        } else if self.eat("FUNCTION") {
            Subject::Function(self.qualified_name()?)
        } else if self.eat("AGGREGATES") {
            Subject::Aggregates
        } else if self.eat("AGGREGATE") {
            Subject::Aggregate(self.qualified_name()?)
        } else if self.eat("OBSERVERS") {
            Subject::Observers
        } else if self.eat("OBSERVER") {
            Subject::Observer(self.qualified_name()?)
        } else {
            Subject::Any(self.qualified_name()?)
        })
    }

    fn admin(&mut self) -> Result<Admin> {
        let local = self.eat("LOCAL");
        let mut words = vec![self.qualified(Self::admin_word)?];
        while self.peek(0).kind != Kind::End && !self.at(";") {
            words.push(self.qualified(Self::admin_word)?);
        }
        Ok(Admin { local, words })
    }

    fn admin_word(&mut self) -> Result<String> {
        match self.peek(0).kind {
            Kind::Word | Kind::Integer => Ok(self.advance().text.to_ascii_lowercase()),
            Kind::String => self.string(),
            _ => self.name(),
        }
    }

    fn qualified_name(&mut self) -> Result<QualifiedName> {
        self.qualified(Self::name)
    }

    fn qualified(&mut self, part: impl Fn(&mut Self) -> Result<String>) -> Result<QualifiedName> {
        let name = part(self)?;
        Ok(if self.eat_quietly(".") {
            QualifiedName { keyspace: Some(name), name: part(self)? }
        } else {
            QualifiedName { keyspace: None, name }
        })
    }

    fn eat_table(&mut self) -> bool {
        self.eat("TABLE") || self.eat_quietly("COLUMNFAMILY")
    }

    fn if_exists(&mut self) -> Result<bool> {
        self.eat_phrase(&["IF", "EXISTS"])
    }

    fn if_not_exists(&mut self) -> Result<bool> {
        self.eat_phrase(&["IF", "NOT", "EXISTS"])
    }
}

//! Statements that are expected to succeed, or to fail, with results as text.

use gyre::client::{Client, Error};
use scylla::errors::DbError;

use super::patiently;

pub trait Cql {
    /// The rows of all pages, each as its values with `|` between them: `aaa|8|null`.
    async fn run(&self, statement: &str) -> Vec<String>;

    /// The error with which the node refuses a statement, and its message.
    async fn refusal(&self, statement: &str) -> (DbError, String);

    /// Creates a keyspace and uses it.
    async fn keyspace(&self, name: &str, replicas: usize) {
        let replication = format!("{{'class': 'SimpleStrategy', 'replication_factor': {replicas}}}");
        self.run(&format!("CREATE KEYSPACE {name} WITH replication = {replication}")).await;
        self.run(&format!("USE {name}")).await;
    }
}

impl Cql for Client {
    async fn run(&self, statement: &str) -> Vec<String> {
        match patiently(statement, self.query(statement)).await {
            Ok(answer) => answer.text_rows().map(|row| row.join("|")).collect(),
            Err(error) => panic!("{statement}\nfailed: {error}"),
        }
    }

    async fn refusal(&self, statement: &str) -> (DbError, String) {
        match patiently(statement, self.query(statement)).await {
            Err(Error::Refused(kind, message)) => (kind, message),
            Err(error) => panic!("{statement}\nfailed: {error}"),
            Ok(answer) => panic!("{statement}\nwas accepted, with {} rows", answer.rows.len()),
        }
    }
}

//! Statements that are expected to succeed, or to fail, with results as text.

use gyre::client::{Client, Error, Trace};
use scylla::errors::DbError;

use super::{eventually, patiently};

pub trait Cql {
    /// The rows of all pages, each as its values with `|` between them: `aaa|8|null`.
    async fn run(&self, statement: &str) -> Vec<String>;

    /// The error with which the node refuses a statement, and its message.
    async fn refusal(&self, statement: &str) -> (DbError, String);

    /// The rows of a query that fits in one page, and its trace.
    async fn traced(&mut self, query: &str) -> (Vec<String>, Trace);

    /// Waits until this client's node has noticed that exactly `count` nodes are up.
    async fn sees_up(&self, count: usize) {
        let up = async || self.run("SELECT up FROM system_views.nodes").await.iter().filter(|up| *up == "true").count();
        eventually(&format!("{count} nodes to be up"), async || (up().await == count).then_some(())).await;
    }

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

    async fn traced(&mut self, query: &str) -> (Vec<String>, Trace) {
        self.tracing = true;
        let answer =
            patiently(query, self.query(query)).await.unwrap_or_else(|error| panic!("{query}\nfailed: {error}"));
        self.tracing = false;
        (answer.text_rows().map(|row| row.join("|")).collect(), self.trace(answer.trace_ids[0]).await.unwrap())
    }

    async fn refusal(&self, statement: &str) -> (DbError, String) {
        match patiently(statement, self.query(statement)).await {
            Err(Error::Refused(kind, message)) => (kind, message),
            Err(error) => panic!("{statement}\nfailed: {error}"),
            Ok(answer) => panic!("{statement}\nwas accepted, with {} rows", answer.rows.len()),
        }
    }
}

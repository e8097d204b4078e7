//! `ADMIN DECOMMISSION` and `ADMIN REMOVE`, and the wait of an `ALTER KEYSPACE` that moves data.

use std::time::Duration;

use gyre_cql::Error;
use gyre_cql::ast::{self, QualifiedName};
use gyre_ring::{Change, Member, Metadata, NoMajority, ProposeError, Step};
use tokio::time::timeout;

use crate::{Context, Coordinator};

/// How long `ALTER KEYSPACE` waits for its move if the keyspace has data, and if it has none.
const BRIEF_WAIT: Duration = Duration::from_secs(1);
const EMPTY_KEYSPACE_WAIT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
enum Order {
    Decommission,
    Remove { force: bool },
}

impl Coordinator {
    /// Returns once the order is in the log. `None` if the statement is about something else.
    pub(crate) async fn order_move(&self, statement: &ast::Admin) -> Option<Result<(), Error>> {
        let plain = |word: &QualifiedName| word.keyspace.is_none();
        let words: Vec<&str> = statement.words.iter().map(|word| word.name.as_str()).collect();
        let (order, name) = match words[..] {
            _ if statement.local || !statement.words.iter().all(plain) => return None,
            ["decommission", name] => (Order::Decommission, name),
            ["remove", name] => (Order::Remove { force: false }, name),
            ["remove", name, "force"] => (Order::Remove { force: true }, name),
            _ => return None,
        };
        Some(self.record(order, name).await)
    }

    async fn record(&self, order: Order, name: &str) -> Result<(), Error> {
        let no_majority =
            |cause: NoMajority, outcome| Error::Server(format!("Cannot change the ring: {cause}. {outcome}"));
        loop {
            self.services.log.catch_up().await.map_err(|cause| no_majority(cause, "Nothing was changed"))?;
            let Some(step) = self.step_for(order, name, &self.services.log.current())? else { return Ok(()) };
            match self.services.log.propose(Change::Ring(step)).await {
                Ok(_) => return Ok(()),
                Err(ProposeError::Conflict(_)) => {}
                Err(ProposeError::NoMajority(cause)) => {
                    return Err(no_majority(cause, "The change may still take effect when they are back"));
                }
            }
        }
    }

    /// `None` if it has been ordered already.
    fn step_for(&self, order: Order, name: &str, metadata: &Metadata) -> Result<Option<Step>, Error> {
        let Some(&Member { id: node, .. }) = metadata.named(name) else {
            let names = metadata.members.iter().map(|member| &*member.name).collect::<Vec<_>>().join(", ");
            let unknown = Error::Invalid(format!("The ring has no node {name}: it has {names}"));
            return if metadata.lost.iter().any(|lost| lost.name == name) { Ok(None) } else { Err(unknown) };
        };
        let refuse = |cause: String| Error::Invalid(format!("Cannot take {name} out of the ring: {cause}"));
        let (is_owner, is_up) = (metadata.is_owner(node), self.services.transport.is_up(node));
        let step = match order {
            Order::Decommission if metadata.goals().any(|goal| goal.leaver() == Some(node)) => return Ok(None),
            Order::Decommission if is_owner && !is_up => {
                return Err(refuse(format!("it is down. Start it or, if it is dead, run `gyre admin remove {name}`")));
            }
            Order::Remove { .. } if is_owner && is_up => {
                return Err(refuse(format!(
                    "it is running, or was until a moment ago. `gyre admin decommission {name}` hands over its data"
                )));
            }
            Order::Decommission => Step::Decommission(node),
            Order::Remove { force } => Step::Remove { node, force },
        };
        metadata.check(&step).map_err(|objection| refuse(objection.to_string()))?;
        Ok(Some(step))
    }

    /// Gives a keyspace's move a moment to end, and warns if it goes on.
    pub(crate) async fn await_replication(&self, keyspace: &str, context: &Context) {
        let is_done = |metadata: &Metadata| metadata.goals().all(|goal| goal.replication_of(keyspace).is_none());
        let metadata = self.services.log.current();
        if is_done(&metadata) {
            return;
        }
        let owners: Vec<_> = metadata.owners().map(|owner| owner.id).collect();
        let outcomes = self.reports(&owners, &metadata).await;
        let in_keyspace = |table| metadata.table(table).is_some_and(|placed| placed.table.keyspace == keyspace);
        let is_empty = outcomes.iter().all(|(_, tables)| {
            tables.as_ref().is_ok_and(|tables| tables.iter().all(|it| it.rows == 0 || !in_keyspace(it.table)))
        });
        if timeout(if is_empty { EMPTY_KEYSPACE_WAIT } else { BRIEF_WAIT }, self.services.log.until(is_done))
            .await
            .is_err()
        {
            let warning = format!(
                "Keyspace {keyspace} keeps its replication until its data has moved, which needs every node: \
                 `gyre admin status --wait` follows that. {}",
                context.setbacks(&outcomes)
            );
            context.warn(warning.trim_end().to_owned());
        }
    }
}

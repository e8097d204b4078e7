//! Linearizable operations on one partition, by Paxos among its replicas.
//!
//! The [`proposer`] takes three [`exchange`]s with them, each with one sync: *prepare*, which also reads the rows,
//! *accept* and *commit*. An operation that writes nothing still has an empty proposal accepted, so that no earlier one
//! can be chosen after it has answered. A read of a partition where nothing is under way needs no proposal and no sync.
//!
//! Operations on one partition wait for their [`turns`] on a coordinator, so only coordinators contend. Acceptors
//! [`forget`] a partition soon after its last operation.

mod exchange;
mod forget;
mod proposer;
mod turns;

use std::time::Duration;

pub(crate) use forget::Finished;
use gyre_cql::Error;
use gyre_model::{Consistency, Mutation, Table, Timestamp};
use proposer::Proposer;
use tokio::time::timeout;
pub(crate) use turns::Turns;

use crate::{Context, Coordinator};

/// For a whole operation, with its wait for a turn and all its attempts.
const TIMEOUT: Duration = Duration::from_secs(5);

pub struct Transaction<'a> {
    pub table: &'a Table,
    pub partition: &'a [u8],
    /// The rows that the decision looks at or writes to, ascending.
    pub suffixes: &'a [Vec<u8>],
    /// SERIAL or LOCAL_SERIAL.
    pub serial: Consistency,
}

/// What a decision is based on.
pub struct Seen {
    /// For all that it writes.
    pub timestamp: Timestamp,
    /// The merged record of each of the transaction's rows.
    pub records: Vec<Vec<u8>>,
}

pub struct Decision<T> {
    /// To the transaction's partition.
    pub mutations: Vec<Mutation>,
    pub outcome: T,
}

impl Coordinator {
    /// Reads, decides and writes as one step in the partition's order, and commits at the level of `context`.
    ///
    /// `decide` may be called several times, and one of its decisions takes effect. What it reads of the partition by
    /// itself, at [`Consistency::majority`], is as much part of that step as what it is given.
    ///
    /// After `CasWriteUnknown`, `WriteTimeout` or `WriteFailure` a decision may or may not have taken effect, and after
    /// any other error none has.
    pub async fn transact<T, F: Future<Output = Result<Decision<T>, Error>>>(
        &self,
        transaction: &Transaction<'_>,
        decide: impl Fn(Seen) -> F,
        context: &Context,
    ) -> Result<T, Error> {
        let (serial, commit) = (transaction.serial, context.consistency);
        if !serial.is_serial() {
            return Err(Error::Invalid(format!("{serial} is not a serial level: use SERIAL or LOCAL_SERIAL")));
        }
        if commit.is_serial() {
            return Err(Error::Invalid(format!(
                "{commit} is not a level to write at: give it as the serial level, and write at QUORUM or LOCAL_QUORUM"
            )));
        }
        Proposer::new(self, transaction, context)?.run(decide).await
    }

    /// Runs `read`, which reads `partition` at [`Consistency::majority`], as one step in that partition's order. It may
    /// be called several times. The level of `context` is the serial one.
    pub async fn read_serially<T, F: Future<Output = Result<T, Error>>>(
        &self,
        table: &Table,
        partition: &[u8],
        read: impl Fn() -> F,
        context: &Context,
    ) -> Result<T, Error> {
        let transaction = Transaction { table, partition, suffixes: &[], serial: context.consistency };
        let mut proposer = Proposer::new(self, &transaction, context)?;
        let inspect = async |proposer: &mut Proposer<'_, T>| timeout(TIMEOUT / 5, proposer.inspect()).await.ok()?;
        if let Some((before, true)) = inspect(&mut proposer).await {
            let outcome = read().await?;
            if inspect(&mut proposer).await.is_some_and(|(after, _)| after == before) {
                return Ok(outcome);
            }
        }
        let decide = |_| async { Ok(Decision { mutations: Vec::new(), outcome: read().await? }) };
        proposer.run(decide).await.map_err(|error| match error {
            Error::WriteTimeout { acknowledged, .. } => Error::ReadTimeout { acknowledged, data_present: false },
            Error::WriteFailure { acknowledged, reasons, .. } => {
                Error::ReadFailure { acknowledged, data_present: false, reasons }
            }
            other => other,
        })
    }
}

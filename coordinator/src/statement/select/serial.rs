//! SELECT at SERIAL and LOCAL_SERIAL: an ordinary read of a majority, in step with conditional writes.

use futures::future::try_join_all;
use gyre_cql::Error;
use gyre_cql::message::{Parameters, Rows};
use gyre_model::TableId;

use super::Select;
use crate::Context;
use crate::expression::Inputs;

/// Every page of an `IN` takes rounds for all its partitions.
const MAX_PARTITIONS: usize = 1024;

impl Select {
    pub async fn run_serially(
        &self,
        inputs: &Inputs<'_>,
        parameters: &Parameters,
        context: &Context,
    ) -> Result<Rows, Error> {
        let (coordinator, table, level) = (inputs.coordinator, &*self.table, context.consistency);
        let mut majority = context.at(level.majority());
        let read = || self.run(inputs, parameters, &majority);
        let rows = if table.id < TableId::FIRST_FOR_USERS {
            read().await
        } else if !self.restrictions.is_keyed() {
            context.warn(format!("{level} needs a partition key: this query was run at {}", level.majority()));
            read().await
        } else {
            match &self.restrictions.partitions(table, inputs)?[..] {
                [only] => coordinator.read_serially(table, only, read, context).await,
                several if several.len() > MAX_PARTITIONS => Err(Error::Invalid(format!(
                    "A read at {level} may name {MAX_PARTITIONS} partitions, and this has {}: split it",
                    several.len()
                ))),
                several => {
                    let nothing = || std::future::ready(Ok(()));
                    try_join_all(several.iter().map(|one| coordinator.read_serially(table, one, nothing, context)))
                        .await?;
                    read().await
                }
            }
        };
        majority.take_warnings().into_iter().for_each(|warning| context.warn(warning));
        rows
    }
}

//! The statements that hooks send. No permission is checked, since only a superuser can make an observer.

use gyre_coprocessor::{Statement as Sent, Value};
use gyre_cql::Error;
use gyre_cql::message::{self, Parameters};
use gyre_model::{Invalid, Mutation, Timestamp};

use super::batch::Writes;
use super::{Plan, Statement};
use crate::expression::Inputs;
use crate::{Context, Coordinator};

/// Of the result of one query.
const MAX_ROWS: usize = 1000;
const MAX_BYTES: usize = 4 << 20;

impl Coordinator {
    /// A sequence of rows, each a table of its columns.
    pub(crate) async fn run_hooks_query(
        &self,
        sent: &Sent,
        keyspace: &str,
        context: &Context,
    ) -> Result<Value<'static>, Error> {
        let prepared = self.prepare_for_hook(&sent.text, keyspace, context)?;
        let Statement::Select(select) = &prepared.plan.statement else {
            return Err(Error::invalid("db.query takes a SELECT: write with db.execute"));
        };
        let values = prepared.plan.convert(sent)?;
        let values = borrowed(&values);
        let inputs = Inputs::new(self, context, &prepared.plan.markers, &values);
        select.announce(&inputs).await?;

        let mut parameters = Parameters { page_size: Some(MAX_ROWS as u32 + 1), ..Parameters::at(context.consistency) };
        let (mut rows, mut bytes) = (Vec::new(), 0);
        loop {
            let page = select.run(&inputs, &parameters, context).await?;
            bytes += page.values.len();
            if rows.len() + page.count > MAX_ROWS || bytes > MAX_BYTES {
                return Err(Error::Invalid(format!(
                    "a hook's query may give {MAX_ROWS} rows and {MAX_BYTES} bytes: add a LIMIT"
                )));
            }
            rows.extend(page.iter().map(|row| {
                Value::table(page.columns.specs().iter().zip(row).map(|(column, value)| {
                    (column.name.clone(), Value::from_wire(&column.cql_type, value.map(|it| it.to_vec().into())))
                }))
            }));
            let Some(state) = page.paging_state else { return Ok(Value::sequence(rows)) };
            parameters.paging_state = Some(state.into());
        }
    }

    pub(crate) async fn build_hooks_write(
        &self,
        sent: &Sent,
        keyspace: &str,
        timestamp: Timestamp,
        context: &Context,
    ) -> Result<Vec<Mutation>, Error> {
        let prepared = self.prepare_for_hook(&sent.text, keyspace, context)?;
        let Statement::Modify(modification) = &prepared.plan.statement else {
            return Err(Error::invalid("db.execute takes an INSERT, UPDATE or DELETE"));
        };
        if modification.guard.is_some() || modification.table.is_counter() {
            return Err(Error::invalid("a hook's writes are a logged batch, which takes no conditions or counters"));
        }
        let (values, mut writes) = (prepared.plan.convert(sent)?, Writes::at(self, timestamp));
        writes
            .add(modification, &Inputs::new(self, context, &prepared.plan.markers, &borrowed(&values)), context)
            .await?;
        Ok(writes.into_mutations())
    }
}

impl Plan {
    /// Gives each value the type of its marker.
    fn convert(&self, sent: &Sent) -> Result<Vec<Option<Vec<u8>>>, Error> {
        let (markers, given) = (self.markers.specs(), sent.values.len());
        if markers.len() != given {
            return Err(Error::Invalid(format!("it has {} markers, and was given {given} values", markers.len())));
        }
        let typed = markers.iter().zip(&sent.values).map(|(marker, value)| {
            value
                .to_wire(&marker.cql_type)
                .map_err(|Invalid(cause)| Error::Invalid(format!("{}: {cause}", marker.name)))
        });
        typed.collect()
    }
}

fn borrowed(values: &[Option<Vec<u8>>]) -> Vec<message::Value<'_>> {
    values.iter().map(|value| value.as_deref().map_or(message::Value::Null, message::Value::Set)).collect()
}

//! `EXPLAIN SELECT`: how a query would run, from the replicas' own plans and without reading a row.

use std::collections::BTreeSet;
use std::sync::Arc;

use gyre_cql::Error;
use gyre_cql::message::{Columns, Parameters, Rows};
use gyre_model::CqlType;
use gyre_model::schema::{Index, quoted};
use gyre_ring::message::ReadPlan;

use super::{Grouping, Select, bind_limit};
use crate::Context;
use crate::expression::Inputs;
use crate::read::Order;

impl Select {
    pub async fn explain(
        &self,
        inputs: &Inputs<'_>,
        parameters: &Parameters,
        context: &Context,
    ) -> Result<Rows, Error> {
        let mut query = self.query(inputs, self.bind_per_partition(inputs)?)?;
        let limit = bind_limit(self.limit.as_ref(), "LIMIT", inputs)?;
        let wanted = match self.grouping {
            Grouping::None => limit.into_iter().chain(parameters.page_size).min(),
            Grouping::All | Grouping::By { .. } => None,
        };
        // Groups are ranked only after they are gathered.
        if let (Order::Ranked(_), Grouping::By { .. }) = (self.order, &self.grouping) {
            query.order = Order::Forward;
        }
        let explanation = inputs.coordinator.explain(&query, wanted.unwrap_or(u32::MAX) as usize, context).await?;
        let plans = || explanation.plans.iter().map(|(_, plan)| plan);
        let total =
            |figure: fn(&ReadPlan) -> u64| plans().map(figure).sum::<u64>() / explanation.replicas.max(1) as u64;
        let is_used = |index: &&Index| plans().any(|plan| plan.indexes.contains(&index.id));
        let used: Vec<_> = self.table.indexes.iter().filter(is_used).collect();
        let filtered = self.demands().into_iter().filter_map(|(column, operator)| {
            let operator = operator?;
            (!used.iter().any(|index| index.serves(column, operator))).then(|| quoted(&column.name).into_owned())
        });
        let order = match self.order {
            Order::Ranked(ranking) => {
                let name = self.table.column(ranking.column).map(|column| quoted(&column.name)).unwrap_or_default();
                format!("{name} {}", if ranking.descending { "DESC" } else { "ASC" })
            }
            Order::Reverse => "reversed clustering".into(),
            Order::Forward if self.restrictions.is_keyed() => "clustering".into(),
            Order::Forward if !self.table.is_versioned() => "token".into(),
            Order::Forward | Order::Descending => "partition key".into(),
        };
        let properties = [
            ("routing", if self.restrictions.is_keyed() { "keyed" } else { "broadcast" }.to_owned()),
            ("nodes", list(explanation.plans.iter().map(|(node, _)| context.name_of(*node)))),
            ("indexes", list(used.iter().map(|index| format!("{} ({})", quoted(&index.name), index.kind)))),
            ("filtering", list(filtered)),
            ("order", order),
            ("estimated_rows_examined", total(|plan| plan.candidates).to_string()),
            ("estimated_rows", total(|plan| plan.rows).to_string()),
        ];
        let columns = [("property", CqlType::Text), ("value", CqlType::Text)];
        let mut rows = Rows::new(Arc::new(Columns::of(&self.table.keyspace, &self.table.name, columns)));
        properties.iter().for_each(|(property, value)| rows.push([Some(*property), Some(value.as_str())]));
        Ok(rows)
    }
}

fn list(items: impl Iterator<Item = String>) -> String {
    let items: BTreeSet<_> = items.collect();
    if items.is_empty() { "none".into() } else { Vec::from_iter(items).join(", ") }
}

//! A write or batch with conditions: one transaction on one partition, and the `[applied]` result.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gyre_cql::Error;
use gyre_cql::message::{Columns, Parameters, Response, Rows};
use gyre_model::{ColumnKind, CqlType, Mutation, Row, Span, Table, key, record};

use super::Writes;
use super::modify::{Address, Guard, Modification, Test};
use crate::expression::Inputs;
use crate::paxos::{Decision, Seen, Transaction};
use crate::read::{Flow, Query, Sink, Target};
use crate::{Context, Observation, Reading};

pub(super) struct Conditional<'a> {
    statements: &'a [(&'a Modification, Inputs<'a>)],
    is_batch: bool,
    table: &'a Table,
    partition: Vec<u8>,
    /// What must hold, by the suffix of the row.
    demands: BTreeMap<Vec<u8>, Demand<'a>>,
    /// Those rows and the ones that are written, ascending.
    suffixes: Vec<Vec<u8>>,
    /// Whether a statement with a guard does.
    writes_statics: bool,
    writes_rows: bool,
}

enum Demand<'a> {
    Exists(bool),
    All(Vec<Test<'a>>),
}

/// A value or null for each column that is shown.
type Values = Vec<Option<Vec<u8>>>;

impl<'a> Conditional<'a> {
    /// At least one of the statements has a guard.
    pub fn bind(statements: &'a [(&'a Modification, Inputs<'a>)], is_batch: bool) -> Result<Self, Error> {
        if statements[0].0.table.is_versioned() {
            return Err(Error::invalid("A table with families takes no conditions in CQL: use HBase's checkAndPut"));
        }
        let mut bound = Self {
            statements,
            is_batch,
            table: &statements[0].0.table,
            partition: Vec::new(),
            demands: BTreeMap::new(),
            suffixes: Vec::new(),
            writes_statics: false,
            writes_rows: false,
        };
        for (statement, inputs) in statements {
            let Address { partition, row, writes_statics, writes_rows } = statement.address(inputs)?;
            if statement.table.id != bound.table.id || !bound.partition.is_empty() && bound.partition != partition {
                return Err(Error::invalid(
                    "A batch with conditions must stay in one partition of one table: split it",
                ));
            }
            bound.partition = partition;
            bound.writes_statics |= writes_statics && statement.guard.is_some();
            bound.writes_rows |= writes_rows;
            let own = row.as_deref().unwrap_or(key::STATIC);
            match &statement.guard {
                None => {}
                Some(Guard::Exists(exists)) => bound.demand(own, Demand::Exists(*exists))?,
                Some(Guard::All(conditions)) => {
                    for condition in conditions {
                        let suffix = if condition.is_static { key::STATIC } else { own };
                        bound.demand(suffix, Demand::All(vec![condition.bind(inputs)?]))?;
                    }
                }
            }
            bound.suffixes.extend(row.into_iter().chain(writes_statics.then(|| key::STATIC.to_vec())));
        }
        bound.suffixes.extend(bound.demands.keys().cloned());
        if bound.table.has_statics() && Reading::Get.is_reviewed_in(bound.table) {
            bound.suffixes.push(key::STATIC.to_vec());
        }
        bound.suffixes.sort_unstable();
        bound.suffixes.dedup();
        Ok(bound)
    }

    pub async fn run(&self, parameters: &Parameters, context: &Context) -> Result<Response, Error> {
        let serial = parameters.serial_consistency;
        let transaction =
            Transaction { table: self.table, partition: &self.partition, suffixes: &self.suffixes, serial };
        let (coordinator, reading) = (self.statements[0].1.coordinator, context.at(serial.majority()));
        let observation = Observation::of_conditional(coordinator, &reading);
        observation.before_get(self.table, std::slice::from_ref(&self.partition)).await?;
        let decide = |seen| self.decide(seen, &transaction, &observation, &reading);
        let (rows, written) = coordinator.transact(&transaction, decide, context).await?;
        coordinator.after_write(&written, context).await;
        Ok(Response::Rows(rows))
    }

    fn demand(&mut self, suffix: &[u8], demand: Demand<'a>) -> Result<(), Error> {
        match (self.demands.get_mut(suffix), demand) {
            (None, demand) => drop(self.demands.insert(suffix.to_vec(), demand)),
            (Some(Demand::All(tests)), Demand::All(more)) => tests.extend(more),
            (Some(Demand::Exists(earlier)), Demand::Exists(exists)) if *earlier == exists => {}
            _ => {
                return Err(Error::invalid(
                    "One row cannot have more than one of IF EXISTS, IF NOT EXISTS and conditions on columns: keep one",
                ));
            }
        }
        Ok(())
    }

    /// Its outcome is the result, and what was written.
    async fn decide(
        &self,
        mut seen: Seen,
        transaction: &Transaction<'_>,
        observation: &Observation<'_>,
        context: &Context,
    ) -> Result<Decision<(Rows, Vec<Mutation>)>, Error> {
        if Reading::Get.is_reviewed_in(self.table) {
            Box::pin(observation.review_seen(transaction, &mut seen, self.demands.contains_key(key::STATIC))).await?;
        }
        let holds = |(suffix, demand): (&Vec<u8>, &Demand<'_>)| {
            self.with_row(suffix, &seen, context, |row| match demand {
                Demand::Exists(exists) => row.is_live() == *exists,
                Demand::All(tests) => tests.iter().all(|test| test.holds(row)),
            })
        };
        if !self.demands.iter().all(holds) {
            let rows = Box::pin(self.explain(&seen, observation, context)).await?;
            return Ok(Decision { mutations: Vec::new(), outcome: (rows, Vec::new()) });
        }
        let mut writes = Writes::at(self.statements[0].1.coordinator, seen.timestamp);
        for (statement, inputs) in self.statements {
            writes.add(statement, &Inputs { ballot: Some(seen.timestamp), ..*inputs }, context).await?;
        }
        let mutations = Box::pin(observation.before_write(writes.into_mutations())).await?;
        Ok(Decision { outcome: (self.result(true, &[], Vec::new()), mutations.clone()), mutations })
    }

    /// The result when a condition fails: the rows that the conditions are about, as far as they exist.
    async fn explain(&self, seen: &Seen, observation: &Observation<'_>, context: &Context) -> Result<Rows, Error> {
        let guards = || self.statements.iter().filter_map(|(statement, _)| statement.guard.as_ref());
        let compared = || guards().flat_map(Guard::conditions).map(|condition| condition.column);
        let (table, mut listed) = (self.table, BTreeSet::new());
        let columns: Vec<_> = if guards().any(|guard| matches!(guard, Guard::Exists(_))) {
            (0..table.columns().len()).collect()
        } else {
            let key = if self.is_batch { table.partition_key().len() + table.clustering().len() } else { 0 };
            (0..key).chain(compared()).filter(|&column| listed.insert(column)).collect()
        };
        // As in Cassandra, a kind of column that is neither written nor compared shows as null.
        let compared: BTreeSet<_> = compared().collect();
        let is_read = |column: usize| match table.columns()[column].kind {
            ColumnKind::Static => self.writes_statics || compared.contains(&column),
            ColumnKind::Regular => self.writes_rows,
            _ => true,
        };
        let show = |row: &Row<'_>| -> Values {
            columns.iter().map(|&column| Some(row.value(column).filter(|_| is_read(column))?.into_owned())).collect()
        };

        let demanded = || self.demands.keys().filter(|suffix| *suffix != key::STATIC);
        let show_if_live =
            |suffix: &Vec<u8>| self.with_row(suffix, seen, context, |row| row.is_live().then(|| show(row)));
        let mut rows: Vec<_> = demanded().filter_map(show_if_live).collect();
        if demanded().next().is_none() {
            // Conditions on static columns alone show the partition's first row that exists by what is read of it.
            let show = |row: &Row<'_>| (self.writes_rows || row.is_marked()).then(|| show(row));
            let (partitions, slices) = (vec![self.partition.clone()], vec![Span::under(key::ROWS.to_vec())]);
            let (query, mut first) = (Query::new(table, Target::Partitions { partitions, slices }), First(&show, None));
            observation.read(&query, Reading::Get, &mut first).await?;
            rows.extend(first.1);
        }
        if rows.is_empty() {
            let has_value = |row: &Row<'_>| {
                let mut statics =
                    (0..table.columns().len()).filter(|&at| table.columns()[at].kind == ColumnKind::Static);
                statics.any(|column| is_read(column) && row.cells(column).next().is_some())
            };
            rows.extend(self.with_row(key::STATIC, seen, context, |row| has_value(row).then(|| show(row))));
        }
        Ok(self.result(false, if rows.is_empty() { &[] } else { &columns }, rows))
    }

    fn result(&self, applied: bool, columns: &[usize], mut values: Vec<Values>) -> Rows {
        let shown = columns.iter().map(|&at| &self.table.columns()[at]);
        let specs = shown.map(|column| (column.name.as_str(), column.cql_type.clone()));
        let specs = [("[applied]", CqlType::Boolean)].into_iter().chain(specs);
        let mut rows = Rows::new(Arc::new(Columns::of(&self.table.keyspace, &self.table.name, specs)));
        values.resize(values.len().max(1), Values::new());
        values.into_iter().for_each(|row| rows.push([Some(vec![applied.into()])].into_iter().chain(row)));
        rows
    }

    fn with_row<T>(&self, suffix: &[u8], seen: &Seen, context: &Context, look: impl FnOnce(&Row<'_>) -> T) -> T {
        let record = |suffix: &[u8]| {
            self.suffixes.binary_search_by(|other| other[..].cmp(suffix)).map_or(record::EMPTY, |at| &seen.records[at])
        };
        let key = [&self.partition, suffix].concat();
        look(&Row::new(self.table, &key, record(suffix), record(key::STATIC), context.now))
    }
}

struct First<'a>(&'a (dyn Fn(&Row<'_>) -> Option<Values> + Sync), Option<Values>);

impl Sink for First<'_> {
    fn wanted(&self) -> usize {
        usize::from(self.1.is_none())
    }

    fn accept(&mut self, row: &Row<'_>) -> Flow {
        self.1 = self.0(row);
        Flow::Next
    }
}

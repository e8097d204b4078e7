//! INSERT, UPDATE and DELETE. Each comes down to the keys it names and the [`Change`]s it makes at each.

mod change;
mod guard;
mod lists;

use std::sync::Arc;

use change::{Change, Edit};
pub use guard::{Guard, Test};
use gyre_cql::Error;
use gyre_cql::ast::{self, Action};
use gyre_model::mutation::RowBuilder;
use gyre_model::schema::quoted;
use gyre_model::types::{json, number};
use gyre_model::{
    Column, ColumnKind, CqlType, Deletion, Invalid, MAX_TTL_SECONDS, Seconds, Table, TableId, Timestamp, key,
};
use lists::Lists;

use super::Writes;
use super::comparison::{Comparison, names};
use super::restrictions::{Restrictions, check_product, combine};
use crate::Context;
use crate::expression::{Expression, Inputs, Scope, advice};

pub struct Modification {
    pub table: Arc<Table>,
    pub restrictions: Restrictions,
    pub guard: Option<Guard>,
    reach: Reach,
    /// Those to static columns, and the rest.
    static_changes: Vec<Change>,
    changes: Vec<Change>,
    /// The whole row of an `INSERT JSON`, and whether it leaves alone the columns that it does not name.
    json: Option<(Expression, bool)>,
    timestamp: Option<Expression>,
    ttl: Option<Expression>,
}

/// What a statement does in each partition, apart from changing static columns.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reach {
    Nothing,
    InsertRows,
    ChangeRows,
    DeleteRows,
    /// The whole partition, if no clustering column is restricted.
    DeleteSlices,
}

/// Where a statement that names one partition writes.
pub struct Address {
    pub partition: Vec<u8>,
    /// The suffix of its row, if it names a whole primary key.
    pub row: Option<Vec<u8>>,
    pub writes_statics: bool,
    pub writes_rows: bool,
}

/// What the rows of one execution are stamped with.
#[derive(Clone, Copy)]
struct Times {
    timestamp: Timestamp,
    now: Seconds,
    ttl_seconds: u32,
}

impl Modification {
    pub fn plan(statement: &ast::Modification, mut scope: Scope<'_>) -> Result<Self, Error> {
        let table = scope.table;
        if table.id < TableId::FIRST_FOR_USERS {
            return Err(Error::Unauthorized(format!("{table} is kept by the server, and cannot be written to")));
        }
        if statement.guard.is_some() && statement.using.timestamp.is_some() {
            return Err(timestamp_with_conditions());
        }
        let plan_guard = |scope: &mut Scope<'_>| statement.guard.as_ref().map(|it| Guard::plan(it, scope)).transpose();
        let inserts = matches!(statement.action, Action::Insert(_) | Action::InsertJson { .. });
        if inserts && table.is_counter() {
            return Err(Error::Invalid(format!("{table} holds counters, which cannot be inserted: use UPDATE")));
        }
        let (timestamp, ttl) = plan_using(&statement.using, &mut scope)?;
        let (mut restrictions, mut changes, mut json) = (Restrictions::default(), Vec::new(), None);
        match &statement.action {
            Action::Insert(values) => {
                let mut by_position: Vec<_> = table.columns().iter().map(|_| None).collect();
                for (name, value) in values {
                    let position = scope.column(name)?;
                    let value = scope.term(value, name, &table.columns()[position].cql_type)?;
                    if by_position[position].replace(value).is_some() {
                        return Err(Error::Invalid(format!("Column {} is listed twice: remove one", quoted(name))));
                    }
                }
                let guard = plan_guard(&mut scope)?;
                return Self::insert(table, by_position).map(|insert| Self { guard, timestamp, ttl, ..insert });
            }
            Action::InsertJson { json: text, default_unset } => {
                json = Some((scope.term(text, "[json]", &CqlType::Text)?, *default_unset));
            }
            Action::Update(assignments) => {
                changes = Change::plan_update(assignments, statement.guard.is_some(), &mut scope)?
            }
            Action::Delete(targets) => {
                changes =
                    targets.iter().map(|target| Change::plan_delete(target, &mut scope)).collect::<Result<_, _>>()?;
            }
        }
        let mut planned = Self { guard: plan_guard(&mut scope)?, ..Self::new(table, Restrictions::default(), changes) };
        if json.is_none() {
            restrictions = Restrictions::plan(&statement.conditions, &mut scope)?;
            planned.reach = planned.reach_of(&restrictions)?;
        }
        Ok(Self { restrictions, json, timestamp, ttl, ..planned })
    }

    /// Adds its mutations to `writes`.
    pub async fn write(
        &self,
        inputs: &Inputs<'_>,
        default_timestamp: Timestamp,
        writes: &mut Writes<'_>,
        context: &Context,
    ) -> Result<(), Error> {
        let timestamp = bind_timestamp(self.timestamp.as_ref(), inputs)?.unwrap_or(default_timestamp);
        check_not_far_ahead(timestamp, context.started_at)?;
        // As in Cassandra, a conditional batch deletes ranges and partitions just before its other statements write.
        let is_early = inputs.ballot.is_some() && self.reach == Reach::DeleteSlices;
        let timestamp = Timestamp(timestamp.0 - i64::from(is_early));
        let times = Times { timestamp, now: context.now, ttl_seconds: self.bind_ttl(inputs)? };
        if let Some((text, default_unset)) = &self.json {
            return self.insert_of_json(text, *default_unset, inputs)?.build(inputs, times, Lists::default(), writes);
        }
        let reads_first = self.static_changes.iter().chain(&self.changes).any(Change::reads_first);
        let lists = if reads_first { Box::pin(Lists::read(self, inputs, context)).await? } else { Lists::default() };
        self.build(inputs, times, lists, writes)
    }

    /// For a conditional write, or a part of a batch that has one.
    pub fn address(&self, inputs: &Inputs<'_>) -> Result<Address, Error> {
        if self.timestamp.is_some() {
            return Err(timestamp_with_conditions());
        }
        let (table, restrictions) = (&*self.table, &self.restrictions);
        if let Some((text, default_unset)) = &self.json {
            let address = self.insert_of_json(text, *default_unset, inputs)?.address(inputs)?;
            return Ok(Address { writes_statics: table.has_statics(), ..address });
        }
        if !restrictions.partition.iter().chain(&restrictions.prefix).all(Comparison::is_equality) {
            return Err(Error::invalid("A conditional write or batch cannot pick keys by IN: name each row by ="));
        }
        let mut row = None;
        if restrictions.depth() == table.clustering().len() {
            combine(&restrictions.prefix, table, inputs, |clustering| {
                row = Some(key::suffix(table, clustering)?);
                Ok(())
            })?;
        }
        Ok(Address {
            partition: restrictions.partitions(table, inputs)?.remove(0),
            writes_statics: !self.static_changes.is_empty(),
            writes_rows: row.is_some() || restrictions.depth() > 0 || !restrictions.bounds.is_empty(),
            row,
        })
    }

    fn new(table: &Arc<Table>, restrictions: Restrictions, changes: Vec<Change>) -> Self {
        let (static_changes, changes) =
            changes.into_iter().partition(|change| table.columns()[change.column].kind == ColumnKind::Static);
        let (table, reach) = (table.clone(), Reach::Nothing);
        Self {
            table,
            restrictions,
            reach,
            static_changes,
            changes,
            guard: None,
            json: None,
            timestamp: None,
            ttl: None,
        }
    }

    /// An INSERT of a value for each column, unless it is left out.
    fn insert(table: &Arc<Table>, values: Vec<Option<Expression>>) -> Result<Self, Error> {
        let (mut key, mut changes) = (Vec::new(), Vec::new());
        for (column, value) in values.into_iter().enumerate().filter_map(|(column, value)| Some((column, value?))) {
            if table.columns()[column].is_primary_key() {
                key.push(Comparison::equal(column, value));
            } else {
                changes.push(Change { column, edit: Edit::Assign, value });
            }
        }
        // A record then needs no sorting.
        changes.sort_by_key(|change| table.columns()[change.column].id);
        let mut insert = Self::new(table, Restrictions::sort(key, table), changes);
        let is_static = insert.changes.is_empty()
            && !insert.static_changes.is_empty()
            && insert.restrictions.all().count() == table.partition_key().len();
        insert.require_key(&insert.restrictions, !is_static)?;
        insert.reach = if is_static { Reach::Nothing } else { Reach::InsertRows };
        Ok(insert)
    }

    fn insert_of_json(&self, text: &Expression, default_unset: bool, inputs: &Inputs<'_>) -> Result<Self, Error> {
        let text = text.evaluate(inputs)?.ok_or_else(|| Error::invalid("INSERT JSON needs an object, and not null"))?;
        let text = String::from_utf8_lossy(&text);
        let (mut members, mut values) = (json::parse_object(&text)?, Vec::new());
        for Column { name, cql_type, kind, .. } in self.table.columns() {
            let member = members.remove(name).or((!default_unset || *kind <= ColumnKind::Clustering).then_some("null"));
            let value = member.map(|member| json::parse(cql_type, member)).transpose();
            let value = value.map_err(|cause| Invalid(format!("Invalid JSON for column {}: {cause}", quoted(name))))?;
            values.push(value.map(|value| Expression::constant(cql_type.clone(), value)));
        }
        if let Some(name) = members.keys().next() {
            let advice = advice(name, self.table.columns().iter().map(|column| column.name.as_str()));
            return Err(Error::Invalid(format!(
                "The JSON names {}, which is no column of {}{advice}",
                quoted(name),
                self.table
            )));
        }
        Self::insert(&self.table, values)
    }

    /// Checks the WHERE clause of an UPDATE or DELETE.
    fn reach_of(&self, restrictions: &Restrictions) -> Result<Reach, Error> {
        if !restrictions.tokens.is_empty() {
            return Err(Error::invalid("A write cannot pick rows by token(): name their partition keys"));
        }
        let deletes_rows = self.static_changes.is_empty() && self.changes.is_empty();
        // A guard is about the row, unless the statement has only to do with static columns.
        let guards_row = (self.guard.as_ref())
            .is_some_and(|guard| deletes_rows || guard.conditions().iter().any(|condition| !condition.is_static));
        self.require_key(restrictions, !self.changes.is_empty() || guards_row)?;
        if let Some(stray) = restrictions.filtered().next() {
            return Err(Error::Invalid(format!(
                "A write cannot pick rows by this restriction on {}: give the primary key's columns in order, each once \
                 and by = or IN, with a range only on the last that a DELETE names",
                names(&self.table.columns()[stray.columns.clone()])
            )));
        }
        match restrictions.depth() {
            depth if deletes_rows && depth > 0 && depth == self.table.clustering().len() => Ok(Reach::DeleteRows),
            _ if deletes_rows => Ok(Reach::DeleteSlices),
            _ if !self.changes.is_empty() => Ok(Reach::ChangeRows),
            _ if guards_row => Ok(Reach::Nothing),
            0 if restrictions.bounds.is_empty() => Ok(Reach::Nothing),
            _ => Err(Error::invalid("The statement changes only static columns: name only the partition key in WHERE")),
        }
    }

    fn require_key(&self, restrictions: &Restrictions, with_clustering: bool) -> Result<(), Error> {
        let (part, columns, first) = match self.table.partition_key() {
            key if !restrictions.is_keyed() => ("partition key parts", key, 0),
            key if with_clustering && restrictions.depth() < self.table.clustering().len() => {
                ("clustering keys", self.table.clustering(), key.len())
            }
            _ => return Ok(()),
        };
        let is_given = |at| restrictions.all().any(|c| c.is_choice() && c.columns.contains(&at));
        let missing: Vec<_> = columns.iter().zip(first..).filter(|(_, at)| !is_given(*at)).map(|(c, _)| c).collect();
        let missing = if missing.is_empty() { names(columns) } else { names(missing) };
        Err(Error::Invalid(format!("Some {part} are missing: {missing}. A write needs a value for each, by = or IN")))
    }

    fn build(&self, inputs: &Inputs<'_>, times: Times, mut lists: Lists, writes: &mut Writes<'_>) -> Result<(), Error> {
        let (table, restrictions) = (&*self.table, &self.restrictions);
        let new_row = || RowBuilder::new(times.timestamp, times.now, times.ttl_seconds);
        let mut keys = 0;
        for partition in &restrictions.partitions(table, inputs)? {
            let mut mutation = writes.open(table, partition);
            match self.reach {
                Reach::Nothing => keys += 1,
                Reach::DeleteSlices => {
                    for slice in restrictions.slices(table, inputs)? {
                        mutation.erase(&slice, Deletion { timestamp: times.timestamp, deleted_at: times.now });
                        keys += 1;
                    }
                }
                _ => combine(&restrictions.prefix, table, inputs, |clustering| {
                    let (suffix, mut row) = (key::suffix(table, clustering)?, new_row());
                    for change in &self.changes {
                        change.apply(table, inputs, lists.at(partition, &suffix, change.column), &mut row)?;
                    }
                    keys += 1;
                    match self.reach {
                        Reach::InsertRows => row.mark(),
                        Reach::DeleteRows => row.delete_row(),
                        _ if row.is_empty() => return Ok(()),
                        _ => {}
                    }
                    table.clustering().iter().zip(clustering).for_each(|(column, value)| row.spell(column, value));
                    mutation.put(&suffix, &row);
                    writes.check_room(mutation.bytes())
                })?,
            }
            check_product(keys, 0)?;
            // With an empty IN on a clustering column, static columns are left alone too.
            if !self.static_changes.is_empty() && keys > 0 {
                let mut row = new_row();
                for change in &self.static_changes {
                    change.apply(table, inputs, lists.at(partition, key::STATIC, change.column), &mut row)?;
                }
                if !row.is_empty() {
                    mutation.put(key::STATIC, &row);
                }
            }
            writes.close(mutation)?;
        }
        Ok(())
    }

    fn bind_ttl(&self, inputs: &Inputs<'_>) -> Result<u32, Error> {
        let Some(ttl) = self.ttl.as_ref().filter(|ttl| !ttl.is_unset(inputs)) else {
            return Ok(self.table.options.default_ttl_seconds);
        };
        match number::integer(&ttl.evaluate(inputs)?.unwrap_or_default()) {
            seconds if (0..=MAX_TTL_SECONDS.into()).contains(&seconds) => Ok(seconds as u32),
            other => Err(Error::Invalid(format!("A TTL is from 0 (none) to {MAX_TTL_SECONDS} seconds, not {other}"))),
        }
    }
}

pub fn timestamp_with_conditions() -> Error {
    Error::invalid("A conditional write or batch is given its timestamp when it is agreed: remove USING TIMESTAMP")
}

/// The timestamp and the time to live.
pub fn plan_using(
    using: &ast::Using,
    scope: &mut Scope<'_>,
) -> Result<(Option<Expression>, Option<Expression>), Error> {
    if scope.table.is_counter() && (using.timestamp.is_some() || using.ttl.is_some()) {
        return Err(Error::invalid("Counters have no timestamp or TTL of the client's choosing: remove USING"));
    }
    let timestamp = using.timestamp.as_ref().map(|term| scope.term(term, "[timestamp]", &CqlType::BigInt));
    let ttl = using.ttl.as_ref().map(|term| scope.term(term, "[ttl]", &CqlType::Int));
    Ok((timestamp.transpose()?, ttl.transpose()?))
}

#[inline]
pub fn bind_timestamp(timestamp: Option<&Expression>, inputs: &Inputs<'_>) -> Result<Option<Timestamp>, Error> {
    let Some(timestamp) = timestamp.filter(|timestamp| !timestamp.is_unset(inputs)) else { return Ok(None) };
    match timestamp.evaluate(inputs)?.filter(|value| !value.is_empty()).map(|value| Timestamp(number::integer(&value)))
    {
        None | Some(Timestamp::MIN) => {
            Err(Error::Invalid(format!("A timestamp must be a number above {}", Timestamp::MIN.0)))
        }
        timestamp => Ok(timestamp),
    }
}

/// No later write or deletion could replace what is written with a timestamp far in the future.
#[inline]
fn check_not_far_ahead(timestamp: Timestamp, now: Timestamp) -> Result<(), Error> {
    const MAX_DAYS_AHEAD: i64 = 30;
    const DAY_MICROS: i64 = 86_400_000_000;
    if timestamp.0.saturating_sub(now.0) <= MAX_DAYS_AHEAD * DAY_MICROS {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "Timestamp {} is more than {MAX_DAYS_AHEAD} days in the future, so no later write or deletion could replace this \
         one. Give microseconds since 1970 (now {}), not nanoseconds, and check the client's clock",
        timestamp.0, now.0
    )))
}

//! ADMIN statements: upkeep that an operator asks of every node or, with LOCAL, of this one.

use gyre_cql::Error;
use gyre_cql::ast::{self, QualifiedName};
use gyre_cql::message::Response;
use gyre_model::schema::{Keyspace, quoted};
use gyre_model::{Schema, Table, TableId};
use gyre_ring::message::{Admin, DiskTask};

use crate::ddl::keyspace_of;
use crate::snapshot::Restore;
use crate::{Context, Coordinator, internal_tables};

const USAGE: &str = "ADMIN [LOCAL] is followed by FLUSH, COMPACT or REPAIR [keyspace[.table]], \
                     SNAPSHOT name [keyspace[.table]], DELETE SNAPSHOT name, ACCEPT LOSS keyspace.table or \
                     REBUILD INDEX keyspace.table index. ADMIN alone also takes \
                     RESTORE [PARTIAL] SNAPSHOT name [keyspace[.table]] [AS keyspace[.table]], \
                     DECOMMISSION node and REMOVE node [FORCE]";

impl Coordinator {
    /// The nodes that can do the work do it, and the error names the others.
    pub async fn admin(
        &self,
        statement: &ast::Admin,
        keyspace_in_use: Option<&str>,
        context: &Context,
    ) -> Result<Response, Error> {
        if let Some(outcome) = self.order_move(statement).await {
            return outcome.map(|()| Response::Void);
        }
        let metadata = &context.metadata;
        let nodes = if statement.local { vec![self.services.node] } else { metadata.in_service() };
        let admin = match &statement.words[..] {
            [verb, rest @ ..] if is(verb, "restore") && !statement.local => {
                return self.restore(interpret_restore(rest)?, context).await.map(|()| Response::Void);
            }
            [verb, subject @ ..] if is(verb, "repair") && subject.len() <= 1 => {
                return self.repair_now(tables(subject.first(), &metadata.schema)?, statement.local, context).await;
            }
            [verb, name, subject @ ..] if is(verb, "snapshot") && subject.len() <= 1 => {
                let tables = tables(subject.first(), &metadata.schema)?;
                Admin::Disk(self.plan_snapshot(snapshot_name(name)?, tables, &nodes, context).await?)
            }
            [verb, noun, name] if is(verb, "delete") && is(noun, "snapshot") => {
                Admin::Disk(self.plan_deletion(snapshot_name(name)?, &nodes, context).await?)
            }
            words => interpret(words, keyspace_in_use, &metadata.schema)?,
        };
        let outcomes = self.ask_all(&nodes, admin.clone(), metadata.epoch).await;
        match outcomes.iter().filter(|(_, outcome)| outcome.is_ok()).count() {
            done if done == nodes.len() => match admin {
                Admin::Disk(DiskTask::TakeSnapshot { name, .. }) if !statement.local => {
                    self.check_taken(&name, context).await.map(|()| Response::Void)
                }
                _ => Ok(Response::Void),
            },
            // Invalid, because drivers send other errors on to the next node, which would do all the work again.
            done => {
                Err(Error::Invalid(format!("Done on {done} of {} nodes. {}", nodes.len(), context.setbacks(&outcomes))))
            }
        }
    }
}

fn interpret(words: &[QualifiedName], keyspace_in_use: Option<&str>, schema: &Schema) -> Result<Admin, Error> {
    match words {
        [verb, subject @ ..] if is(verb, "flush") && subject.len() <= 1 => {
            Ok(Admin::Flush(tables(subject.first(), schema)?))
        }
        [verb, subject @ ..] if is(verb, "compact") && subject.len() <= 1 => {
            Ok(Admin::Compact(tables(subject.first(), schema)?))
        }
        [verb, noun, table_name, index_name] if is(verb, "rebuild") && is(noun, "index") => {
            let table = table(schema, keyspace_of(table_name, keyspace_in_use)?, &table_name.name)?;
            let index = table.indexes.iter().find(|index| is(index_name, &index.name));
            let index = index.ok_or_else(|| Error::Invalid(format!("Table {table} has no index {index_name}")))?;
            Ok(Admin::RebuildIndex(table.id, index.id))
        }
        [verb, noun, name] if is(verb, "accept") && is(noun, "loss") => {
            let (keyspace, internal) = (keyspace_of(name, keyspace_in_use)?, internal_tables());
            let own = internal.iter().find(|table| table.keyspace == keyspace && table.name == name.name);
            let table = own.map_or_else(|| table(schema, keyspace, &name.name), |own| Ok(own))?;
            Ok(Admin::Disk(DiskTask::AcceptLoss(table.id)))
        }
        _ => Err(Error::Syntax(USAGE.into())),
    }
}

fn interpret_restore(words: &[QualifiedName]) -> Result<Restore<'_>, Error> {
    let partial = words.first().is_some_and(|word| is(word, "partial"));
    let (snapshot, subject, target) = match &words[usize::from(partial)..] {
        [noun, name, subject @ ..] if is(noun, "snapshot") && subject.len() <= 1 => (name, subject, None),
        [noun, name, subject @ .., word, target] if is(noun, "snapshot") && subject.len() <= 1 && is(word, "as") => {
            (name, subject, Some(target))
        }
        _ => return Err(Error::Syntax(USAGE.into())),
    };
    Ok(Restore { snapshot: snapshot_name(snapshot)?, subject: subject.first(), target, partial })
}

fn is(word: &QualifiedName, verb: &str) -> bool {
    word.keyspace.is_none() && word.name == verb
}

fn snapshot_name(word: &QualifiedName) -> Result<&str, Error> {
    let has_dot = || Error::Invalid(format!("{word} is not the name of a snapshot, which has no dot and comes first"));
    word.keyspace.is_none().then_some(word.name.as_str()).ok_or_else(has_dot)
}

/// One table, those of one keyspace, or all.
fn tables(subject: Option<&QualifiedName>, schema: &Schema) -> Result<Vec<TableId>, Error> {
    Ok(match subject {
        None => schema.tables().map(|table| table.id).collect(),
        Some(QualifiedName { keyspace: None, name }) => {
            keyspace(schema, name)?.tables.values().map(|table| table.id).collect()
        }
        Some(QualifiedName { keyspace: Some(keyspace), name }) => vec![table(schema, keyspace, name)?.id],
    })
}

fn keyspace<'a>(schema: &'a Schema, name: &str) -> Result<&'a Keyspace, Error> {
    let missing = || Error::Invalid(format!("Keyspace {} does not exist, or is one of Gyre's own", quoted(name)));
    schema.keyspaces.get(name).ok_or_else(missing)
}

fn table<'a>(schema: &'a Schema, keyspace_name: &str, name: &str) -> Result<&'a Table, Error> {
    let missing = || Error::Invalid(format!("Table {}.{} does not exist", quoted(keyspace_name), quoted(name)));
    Ok(keyspace(schema, keyspace_name)?.tables.get(name).ok_or_else(missing)?)
}

//! Restoring a snapshot: everything is checked, then its tables are created in one change of schema, and then filled.

use std::collections::{BTreeMap, BTreeSet};

use gyre_cql::Error;
use gyre_cql::ast::QualifiedName;
use gyre_model::{Table, TableId, Token, TokenRange};
use parking_lot::Mutex;

use super::inventory::{Inventory, Saved};
use crate::ddl::Revival;
use crate::{Context, Coordinator};

pub(crate) struct Restore<'a> {
    pub snapshot: &'a str,
    /// A keyspace or a table. With none, all that the snapshot has.
    pub subject: Option<&'a QualifiedName>,
    /// Another keyspace, or another keyspace and name.
    pub target: Option<&'a QualifiedName>,
    /// Whether to go on although some tokens are missing.
    pub partial: bool,
}

/// The tables that this node is filling, by their new ids.
#[derive(Default)]
pub(crate) struct Restores(Mutex<BTreeMap<TableId, RestoreProgress>>);

#[derive(Clone, Debug)]
pub struct RestoreProgress {
    pub snapshot: String,
    pub keyspace: String,
    pub table: String,
    pub percent: u8,
}

/// Shows a table's progress until it is dropped.
pub(super) struct Shown<'a>(&'a Restores, &'a Table);

impl Coordinator {
    pub fn restores(&self) -> Vec<RestoreProgress> {
        self.restores.0.lock().values().cloned().collect()
    }

    pub(crate) async fn restore(&self, restore: Restore<'_>, context: &Context) -> Result<(), Error> {
        let inventory = self.find_snapshot(restore.snapshot, &context.metadata.in_service(), context).await?;
        let chosen = restore.choose(&inventory)?;
        for saved in &chosen {
            restore.check(saved, &inventory.absences_and_damage(), context)?;
        }
        let revivals: Vec<_> = chosen.iter().map(|saved| restore.revival(saved)).collect();
        let tables = self.revive(&revivals, context).await?;
        let shown: Vec<_> = tables.iter().map(|table| Shown::new(&self.restores, restore.snapshot, table)).collect();
        for ((saved, table), shown) in chosen.into_iter().zip(&tables).zip(&shown) {
            self.replay(&restore, saved, table, shown, context).await.map_err(|error| {
                Error::Invalid(format!(
                    "{table} is only partly restored, and any tables after it are empty: TRUNCATE it before you \
                     restore it again. {error}"
                ))
            })?;
        }
        Ok(())
    }
}

impl Inventory<'_> {
    fn absences_and_damage(&self) -> String {
        self.unusable().chain([self.absences.clone()]).collect::<Vec<_>>().join(" ")
    }
}

impl Restore<'_> {
    fn choose<'a>(&self, inventory: &'a Inventory<'_>) -> Result<Vec<Saved<'a>>, Error> {
        let mut chosen = inventory.tables();
        chosen.retain(|saved| {
            let table = &saved.description().table;
            self.subject.is_none_or(|subject| match &subject.keyspace {
                Some(keyspace) => *keyspace == table.keyspace && subject.name == table.name,
                None => subject.name == table.keyspace,
            })
        });
        let keyspaces: BTreeSet<_> = chosen.iter().map(|saved| &saved.description().table.keyspace).collect();
        let name = self.snapshot;
        // A part that cannot be read may be the only one of its table.
        let readable: BTreeSet<_> = inventory.tables().iter().map(|saved| saved.description().table.id.0).collect();
        let is_unknown = |part: &str| {
            part.rsplit('-').next().and_then(|id| id.parse().ok()).is_some_and(|id| !readable.contains(&id))
        };
        let lacks_table = self.subject.is_none_or(|subject| subject.keyspace.is_none())
            && inventory.parts.iter().any(|(_, part)| part.description.is_err() && is_unknown(&part.name));
        let refusal = match self.target {
            _ if chosen.is_empty() => {
                let subject = self.subject.map_or("any table".into(), ToString::to_string);
                format!("Snapshot {name} has nothing of {subject}. {}", inventory.absences_and_damage())
            }
            _ if lacks_table && !self.partial => format!(
                "Snapshot {name} is incomplete: one of its tables cannot be read. Restore the others with PARTIAL. {}",
                inventory.absences_and_damage()
            ),
            Some(target) if target.keyspace.is_some() && chosen.len() > 1 => {
                format!("Snapshot {name} has several tables: name the one that is to become {target}")
            }
            Some(target) if keyspaces.len() > 1 => {
                format!("Snapshot {name} has several keyspaces: name the one that is to become {target}")
            }
            _ => return Ok(chosen),
        };
        Err(Error::Invalid(refusal.trim_end().into()))
    }

    /// Refuses a table whose parts do not make a whole. `causes` may say why.
    pub(super) fn check(&self, saved: &Saved<'_>, causes: &str, context: &Context) -> Result<(), Error> {
        let (name, table) = (self.snapshot, &saved.description().table);
        if saved.is_mixed() {
            return Err(Error::Invalid(format!(
                "Snapshot {name} has parts of {table} that were taken at different times: move those of one time to \
                 a folder of another name"
            )));
        }
        let missing = saved.missing();
        if let Some(TokenRange { start, end }) = missing.first() {
            let share = missing.iter().map(|range| range.width()).sum::<f64>();
            let lack = format!(
                "Snapshot {name} is incomplete: it lacks {:.1}% of the tokens of {table}, such as ({}, {}]",
                share * 100.0,
                start.0,
                end.0
            );
            if !self.partial {
                let cure = "Copy in the folders of the other nodes, or restore what there is with PARTIAL";
                return Err(Error::Invalid(format!("{lack}. {cure}. {causes}").trim_end().into()));
            }
            context.warn(lack);
        }
        if saved.is_thin() {
            context.warn(format!(
                "Snapshot {name} has too few replicas of {table} to be sure of every write that a quorum had. {causes}"
            ));
        }
        Ok(())
    }

    fn revival<'a>(&'a self, saved: &Saved<'a>) -> Revival<'a> {
        let description = saved.description();
        let (keyspace, name) = match self.target {
            None => (&description.table.keyspace, &description.table.name),
            Some(QualifiedName { keyspace: None, name }) => (name, &description.table.name),
            Some(QualifiedName { keyspace: Some(keyspace), name }) => (keyspace, name),
        };
        Revival { description, keyspace, name }
    }
}

impl<'a> Shown<'a> {
    fn new(restores: &'a Restores, snapshot: &str, table: &'a Table) -> Self {
        let (snapshot, keyspace) = (snapshot.to_owned(), table.keyspace.clone());
        restores
            .0
            .lock()
            .insert(table.id, RestoreProgress { snapshot, keyspace, table: table.name.clone(), percent: 0 });
        Self(restores, table)
    }

    pub fn reach(&self, token: Token) {
        let percent = (TokenRange { end: token, ..TokenRange::ALL }.width() * 100.0) as u8;
        self.0.0.lock().entry(self.1.id).and_modify(|progress| progress.percent = percent);
    }
}

impl Drop for Shown<'_> {
    fn drop(&mut self) {
        self.0.0.lock().remove(&self.1.id);
    }
}

//! Puts and deletes.
//!
//! A call's deletes share one write timestamp and its puts the next, and a put that a later edit of the call undoes is
//! left out. So edits apply in the order given, and a call of any size takes only two ticks of the clock.

use gyre_coordinator::WRITE_HOOKS;
use gyre_cql::WriteKind;
use gyre_model::access::Permission::Modify;
use gyre_model::mutation::MutationBuilder;
use gyre_model::record::{self, Cell, CellKind, Header};
use gyre_model::{ColumnId, Deletion, Mutation, Span, Stamp, Timestamp, versions};

use crate::table::{Column, Opened};
use crate::{Error, Hbase, Result, shown};

pub(crate) const MAX_VALUE_BYTES: usize = 10 << 20;
/// Of all that one call changes in one row.
const MAX_ROW_BYTES: usize = 16 << 20;
/// A larger call goes to the replicas in parts of about this size.
const PARCEL_BYTES: usize = 1 << 20;

/// What a call does to one row, as a whole or not at all.
#[derive(Clone, Debug)]
pub struct Change<'a> {
    pub row: &'a [u8],
    pub edits: Vec<Edit<'a>>,
}

#[derive(Clone, Copy, Debug)]
pub enum Edit<'a> {
    /// A column and its value.
    Put(&'a [u8], &'a [u8]),
    /// A column or a family, up to and including the call's version.
    Delete(&'a [u8]),
    /// The same for every family.
    DeleteRow,
}

/// Makes the mutations of one call.
pub(crate) struct Writer<'a> {
    opened: &'a Opened<'a>,
    value: ColumnId,
    pub version: i64,
    deleted_at: Timestamp,
    put_at: Timestamp,
    suffix: Vec<u8>,
    /// Each edit's column, its turn, and the value that it puts. The whole row is the family with no name.
    sorted: Vec<(Column<'a>, usize, Option<&'a [u8]>)>,
}

impl Hbase {
    /// `version` is in milliseconds, and defaults to now. Nothing is written unless every edit is valid.
    pub async fn mutate(&self, table: &[u8], mut changes: Vec<Change<'_>>, version: Option<i64>) -> Result<()> {
        let opened = self.open(table, &[Modify])?;
        let (deleted_at, put_at) = (self.coordinator.unique_timestamp(), self.coordinator.unique_timestamp());
        let mut writer = Writer::new(&opened, deleted_at, put_at);
        writer.version = match version {
            Some(..0) => return Err(Error::IllegalArgument("A timestamp may not be negative".into())),
            // HBase's LATEST_TIMESTAMP.
            None | Some(i64::MAX) => writer.version,
            Some(version) => version,
        };
        changes.retain(|change| !change.edits.is_empty());
        changes.sort_by_key(|change| change.row);
        let (mut parcels, mut bytes) = (Vec::<Vec<Mutation>>::new(), PARCEL_BYTES);
        for same_row in changes.chunk_by(|a, b| a.row == b.row) {
            let mutation = writer.mutation(same_row[0].row, same_row.iter().flat_map(|it| it.edits.iter().copied()))?;
            if bytes >= PARCEL_BYTES {
                parcels.push(Vec::new());
                bytes = 0;
            }
            bytes += mutation.as_bytes().len();
            parcels.last_mut().expect("one was added").push(mutation);
        }
        if opened.table.has_hook(WRITE_HOOKS) {
            // In one piece, so that a hook which refuses one row leaves all as they were.
            let write = self.coordinator.write_observed(parcels.concat(), WriteKind::UnloggedBatch, &opened.context);
            return Ok(Box::pin(write).await?);
        }
        for parcel in parcels {
            self.coordinator.write(parcel, WriteKind::UnloggedBatch, &opened.context).await?;
        }
        Ok(())
    }
}

impl<'a> Writer<'a> {
    pub fn new(opened: &'a Opened<'a>, deleted_at: Timestamp, put_at: Timestamp) -> Self {
        let (value, version) = (versions::value_column(&opened.table).1, put_at.0 / 1000);
        Self { opened, value, version, deleted_at, put_at, suffix: Vec::new(), sorted: Vec::new() }
    }

    pub fn mutation(&mut self, row: &[u8], edits: impl IntoIterator<Item = Edit<'a>>) -> Result<Mutation> {
        let mut sorted = std::mem::take(&mut self.sorted);
        for (turn, edit) in edits.into_iter().enumerate() {
            sorted.push(match edit {
                Edit::Put(name, value) if value.len() > MAX_VALUE_BYTES => {
                    return Err(too_large(name, MAX_VALUE_BYTES));
                }
                Edit::Put(name, value) => (self.opened.column(name)?, turn, Some(value)),
                Edit::Delete(name) => (self.opened.column(name)?, turn, None),
                Edit::DeleteRow => (Column { family: &[], qualifier: None }, turn, None),
            });
        }
        sorted.sort_unstable_by_key(|&(column, turn, _)| (column, turn));

        let mut mutation = MutationBuilder::new(self.opened.table.id, &self.opened.partition(row)?);
        // The last turns at which the row, and a family, were deleted. Both sort before what they cover.
        let (mut row_deleted, mut family_deleted) = (None, None);
        for same_column in sorted.chunk_by(|a, b| a.0 == b.0) {
            let (column, turn, value) = same_column[same_column.len() - 1];
            if same_column.iter().any(|(.., value)| value.is_some()) {
                column.single()?;
            }
            let Some(qualifier) = column.qualifier else {
                self.mark(column.family, &mut mutation);
                match column.family {
                    [] => row_deleted = Some(turn),
                    family => family_deleted = Some((family, turn)),
                }
                continue;
            };
            self.address(column.family, qualifier);
            if same_column.iter().any(|(.., value)| value.is_none()) {
                let older = Span { start: self.suffix.clone(), ..Span::under(column.prefix()) };
                mutation.erase(&older, Deletion { timestamp: self.deleted_at, deleted_at: self.opened.context.now });
            }
            let deleted = family_deleted.filter(|(family, _)| *family == column.family).map(|(_, turn)| turn);
            if let Some(value) = value.filter(|_| Some(turn) > deleted.max(row_deleted)) {
                let stamp =
                    Stamp::new(self.put_at, self.opened.context.now, self.opened.table.options.default_ttl_seconds);
                let cell = Cell { column: self.value, path: &[], kind: CellKind::Value, stamp, value };
                mutation.put_with(&self.suffix, |out| record::write(&Header::NONE, [cell], out));
            }
        }
        sorted.clear();
        self.sorted = sorted;
        if mutation.bytes() > MAX_ROW_BYTES { Err(too_large(row, MAX_ROW_BYTES)) } else { Ok(mutation.finish()) }
    }

    fn mark(&mut self, family: &[u8], mutation: &mut MutationBuilder) {
        self.address(&[], family);
        let header = Header { marker: Some(Stamp::forever(self.deleted_at)), ..Header::NONE };
        mutation.put_with(&self.suffix, |out| record::write(&header, [], out));
    }

    fn address(&mut self, family: &[u8], qualifier: &[u8]) {
        self.suffix.clear();
        versions::push_column(&mut self.suffix, family, qualifier);
        versions::push_version(&mut self.suffix, self.version);
    }
}

fn too_large(name: &[u8], limit: usize) -> Error {
    Error::IllegalArgument(format!("What is written to {} is larger than {} MiB: split it", shown(name), limit >> 20))
}

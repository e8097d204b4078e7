//! Finding a table for one call, and naming its rows and columns.

use std::sync::Arc;

use gyre_coordinator::read::{Query, Screening, Sink, Target};
use gyre_coordinator::{Context, Reading};
use gyre_model::access::Permission;
use gyre_model::{Filter, Span, Table, key, versions};

use crate::{Error, Hbase, KEYSPACE, Result, shown};

/// A table as it stands for one call.
pub(crate) struct Opened<'a> {
    pub hbase: &'a Hbase,
    pub table: Arc<Table>,
    pub context: Context,
}

/// A column's name, split at its first colon. With none it is a whole family.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Column<'a> {
    pub family: &'a [u8],
    pub qualifier: Option<&'a [u8]>,
}

impl Hbase {
    /// A table that may be disabled, for its definition, which every role may read.
    pub(crate) fn find(&self, name: &[u8]) -> Result<Opened<'_>> {
        let context = self.begin();
        let table =
            std::str::from_utf8(unqualified(name)).ok().and_then(|name| context.metadata.schema.table(KEYSPACE, name));
        match table.filter(|table| table.is_versioned()).cloned() {
            Some(table) => Ok(Opened { hbase: self, table, context }),
            None => Err(Error::Io(format!("TableNotFoundException: there is no table {}", shown(name)))),
        }
    }

    /// A table whose rows may be used in these ways.
    pub(crate) fn open(&self, name: &[u8], needed: &[Permission]) -> Result<Opened<'_>> {
        let opened = self.find(name)?;
        needed.iter().try_for_each(|&permission| opened.context.require_on(permission, &opened.table))?;
        if !opened.table.options.enabled {
            return Err(Error::Io(format!("TableNotEnabledException: table {} is disabled: enable it", shown(name))));
        }
        Ok(opened)
    }
}

/// Other namespaces are simply part of a table's name.
pub(crate) fn unqualified(name: &[u8]) -> &[u8] {
    name.strip_prefix(b"default:").unwrap_or(name)
}

impl Opened<'_> {
    pub fn partition(&self, row: &[u8]) -> Result<Vec<u8>> {
        if row.is_empty() {
            return Err(Error::IllegalArgument("A row key may not be empty".into()));
        }
        Ok(key::partition_in(&self.table, &[row])?)
    }

    /// Checks that the table has the family.
    pub fn column<'c>(&self, name: &'c [u8]) -> Result<Column<'c>> {
        let colon = name.iter().position(|&byte| byte == b':');
        let (family, qualifier) = (&name[..colon.unwrap_or(name.len())], colon.map(|colon| &name[colon + 1..]));
        let families = &self.table.options.families;
        if !std::str::from_utf8(family).is_ok_and(|family| families.contains_key(family)) {
            let (table, known) = (&self.table.name, families.keys().cloned().collect::<Vec<_>>().join(", "));
            return Err(Error::Io(format!(
                "NoSuchColumnFamilyException: table '{table}' has no family {}, only {known}",
                shown(family)
            )));
        }
        if qualifier.is_some_and(|qualifier| qualifier.len() > key::MAX_KEY_BYTES) {
            let limit = key::MAX_KEY_BYTES;
            return Err(Error::IllegalArgument(format!("Qualifier {} is longer than {limit} bytes", shown(name))));
        }
        Ok(Column { family, qualifier })
    }

    /// The suffixes of these columns and families or, given none, of every family.
    pub fn slices(&self, columns: &[Vec<u8>]) -> Result<Vec<Span>> {
        let slice = |name: &[u8]| Ok(Span::under(self.column(name)?.prefix()));
        let mut slices: Vec<_> = match columns {
            [] => self.table.options.families.keys().map(|name| slice(name.as_bytes())).collect::<Result<_>>()?,
            _ => columns.iter().map(|name| slice(name)).collect::<Result<_>>()?,
        };
        Span::normalize(&mut slices);
        Ok(slices)
    }

    /// Gives `sink` the `slices` of `partitions`, which are distinct, with at least the `newest` versions of each column.
    pub async fn read_rows(
        &self,
        partitions: Vec<Vec<u8>>,
        slices: Vec<Span>,
        newest: u32,
        reading: Reading,
        sink: &mut dyn Sink,
    ) -> Result<()> {
        let (coordinator, screening) = (&self.hbase.coordinator, up_to(newest));
        let query = self.query(partitions, slices, &screening);
        if reading == Reading::Get {
            coordinator.before_read(&self.table, &query.target, &self.context).await?;
        }
        coordinator.read_observed(&query, reading, sink, &self.context).await?;
        Ok(())
    }

    pub fn query<'q>(&'q self, partitions: Vec<Vec<u8>>, slices: Vec<Span>, screening: &'q Screening) -> Query<'q> {
        Query { screening: Some(screening), ..Query::new(&self.table, Target::Partitions { partitions, slices }) }
    }
}

/// Leaves out nothing but the versions of a column beyond its `newest`.
pub(crate) fn up_to(newest: u32) -> Screening {
    Screening { program: None, evidence: Filter::ALL, newest }
}

impl<'a> Column<'a> {
    /// What the suffixes of its versions begin with.
    pub fn prefix(self) -> Vec<u8> {
        self.qualifier.map_or_else(|| versions::family(self.family), |it| versions::column(self.family, it))
    }

    /// The qualifier, where a whole family makes no sense.
    pub fn single(self) -> Result<&'a [u8]> {
        self.qualifier.ok_or_else(|| {
            let family = shown(self.family);
            Error::IllegalArgument(format!("{family} is a family, and this needs one column: write family:qualifier"))
        })
    }
}

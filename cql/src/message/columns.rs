//! The names and types of a result's columns, or of a statement's markers.

use std::sync::{Arc, OnceLock};

use gyre_model::CqlType;
use md5::{Digest as _, Md5};

use super::{Digest, Version};
use crate::frame::metadata;

#[derive(Clone, Debug, PartialEq)]
pub struct ColumnSpec {
    /// Its keyspace and table.
    pub table: Arc<(String, String)>,
    pub name: String,
    pub cql_type: CqlType,
}

/// A prepared statement shares one among all its results, so it is encoded once.
#[derive(Clone, Debug, Default)]
pub struct Columns {
    specs: Vec<ColumnSpec>,
    encoded: [OnceLock<metadata::Encoded>; Version::ALL.len()],
    id: OnceLock<Digest>,
}

impl Columns {
    pub fn new(specs: Vec<ColumnSpec>) -> Self {
        Self { specs, ..Self::default() }
    }

    /// Columns that all belong to one table.
    pub fn of<N: Into<String>>(keyspace: &str, table: &str, columns: impl IntoIterator<Item = (N, CqlType)>) -> Self {
        let table = Arc::new((keyspace.to_owned(), table.to_owned()));
        let spec = |(name, cql_type): (N, _)| ColumnSpec { table: table.clone(), name: name.into(), cql_type };
        Self::new(columns.into_iter().map(spec).collect())
    }

    pub fn specs(&self) -> &[ColumnSpec] {
        &self.specs
    }

    /// Changes whenever a client would have to decode rows differently.
    pub fn id(&self) -> Digest {
        *self.id.get_or_init(|| Md5::digest(&self.encoded(Version::LATEST).bytes).into())
    }

    pub(crate) fn encoded(&self, version: Version) -> &metadata::Encoded {
        self.encoded[version as usize - Version::ALL[0] as usize].get_or_init(|| metadata::encode(&self.specs, version))
    }
}

impl PartialEq for Columns {
    fn eq(&self, other: &Self) -> bool {
        self.specs == other.specs
    }
}

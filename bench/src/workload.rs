//! What is measured. To add a workload, add a line to [`WORKLOADS`].

use scylla::value::CqlValue;

use crate::data::{self, Data};
use IndexKind::{Classic, Sai, Sasi};

pub const WORKLOADS: &[Workload] = &[
    Workload { name: "insert", table: "plain", indexes: &[], operation: &INSERT },
    Workload { name: "insert-classic", table: "classic", indexes: &[(Classic, "parcel")], operation: &INSERT },
    Workload { name: "insert-sasi", table: "sasi", indexes: &[(Sasi, "parcel")], operation: &INSERT },
    Workload { name: "insert-sai", table: "sai", indexes: &[(Sai, "parcel")], operation: &INSERT },
    Workload { name: "point-read", table: "plain", indexes: &[], operation: &POINT_READ },
    Workload { name: "keyed-classic", table: "classic", indexes: &[(Classic, "status")], operation: &KEYED },
    Workload { name: "keyed-sasi", table: "sasi", indexes: &[(Sasi, "status")], operation: &KEYED },
    Workload { name: "keyed-sai", table: "sai", indexes: &[(Sai, "status")], operation: &KEYED },
    Workload { name: "unkeyed-classic", table: "classic", indexes: &[(Classic, "parcel")], operation: &UNKEYED },
    Workload { name: "unkeyed-sasi", table: "sasi", indexes: &[(Sasi, "parcel")], operation: &UNKEYED },
    Workload { name: "unkeyed-sai", table: "sai", indexes: &[(Sai, "parcel")], operation: &UNKEYED },
];

pub struct Workload {
    pub name: &'static str,
    /// A write fills this table from empty. A query reuses it, or fills it first.
    pub table: &'static str,
    /// Each with its column. They are added to the table if it lacks them.
    pub indexes: &'static [(IndexKind, &'static str)],
    pub operation: &'static Operation,
}

pub struct Operation {
    /// With `{table}` for the table.
    pub statement: &'static str,
    /// The values to bind for the request with this number.
    pub values: fn(&Data, u64) -> Vec<CqlValue>,
    /// How many rows every request must return, or `None` for a write.
    pub rows: Option<usize>,
}

#[derive(Clone, Copy)]
pub enum IndexKind {
    Classic,
    Sasi,
    Sai,
}

impl IndexKind {
    pub fn class(self) -> &'static str {
        match self {
            Classic => "legacy_local_table",
            Sasi => "org.apache.cassandra.index.sasi.SASIIndex",
            Sai => "sai",
        }
    }
}

pub const INSERT: Operation = Operation {
    statement: "INSERT INTO {table} (customer, id, status, parcel, cents, placed, email, note) VALUES (?,?,?,?,?,?,?,?)",
    values: |data, request| data.row(request),
    rows: None,
};

pub const POINT_READ: Operation = Operation {
    statement: "SELECT * FROM {table} WHERE customer = ? AND id = ?",
    values: |data, request| data.of_any_row(request, [Data::customer, Data::id]),
    rows: Some(1),
};

pub const KEYED: Operation = Operation {
    statement: "SELECT * FROM {table} WHERE customer = ? AND status = ?",
    values: |data, request| data.of_any_row(request, [Data::customer, Data::status]),
    rows: Some(data::ROWS_PER_CUSTOMER as usize / data::STATUSES.len()),
};

const UNKEYED: Operation = Operation {
    statement: "SELECT * FROM {table} WHERE parcel = ?",
    values: |data, request| data.of_any_row(request, [Data::parcel]),
    rows: Some(data::ROWS_PER_PARCEL as usize),
};

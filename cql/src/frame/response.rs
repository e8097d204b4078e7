//! Writes the bodies of results, errors and events.

use bytes::BufMut;
use gyre_model::types::wire;

use super::notation::Writer;
use super::{Compression, KnownColumns, Topics};
use crate::message::{
    CQL_VERSION, ChangeKind, ChangeTarget, Columns, Digest, Event, Prepared, Response, Rows, SchemaChange, Version,
};
use crate::{Acknowledged, Error, FailureReason, WriteKind};

const ONE_TABLE: i32 = 0x01;
const MORE_PAGES: i32 = 0x02;
const NO_METADATA: i32 = 0x04;
const METADATA_CHANGED: i32 = 0x08;

/// The result id of a statement whose columns were not known when it was prepared. Its client is told them each time.
const UNKNOWN_COLUMNS: Digest = [0xff; 16];

pub(super) fn put_result(out: &mut Vec<u8>, response: &Response, known: KnownColumns, version: Version) {
    out.put_i32(match response {
        Response::Void => 1,
        Response::Rows(_) => 2,
        Response::SetKeyspace(_) => 3,
        Response::Prepared(_) => 4,
        Response::SchemaChange(_) => 5,
    });
    match response {
        Response::Void => {}
        Response::Rows(rows) => put_rows(out, rows, known, version),
        Response::SetKeyspace(keyspace) => out.put_string(keyspace),
        Response::Prepared(prepared) => put_prepared(out, prepared, version),
        Response::SchemaChange(change) => put_schema_change(out, change),
    }
}

fn put_rows(out: &mut Vec<u8>, rows: &Rows, known: KnownColumns, version: Version) {
    let flags = match known.id {
        None | Some(UNKNOWN_COLUMNS) => 0,
        Some(id) if id != rows.columns.id() => METADATA_CHANGED,
        Some(_) if known.skip => NO_METADATA,
        Some(_) => 0,
    };
    let more_pages = if rows.paging_state.is_some() { MORE_PAGES } else { 0 };
    put_columns(out, &rows.columns, flags | more_pages, version, |out| {
        if let Some(state) = &rows.paging_state {
            wire::put(out, Some(state));
        }
        if flags == METADATA_CHANGED {
            out.put_short_bytes(&rows.columns.id());
        }
    });
    out.put_i32(rows.count as i32);
    out.put_slice(&rows.values);
}

fn put_prepared(out: &mut Vec<u8>, prepared: &Prepared, version: Version) {
    out.put_short_bytes(&prepared.id);
    if version >= Version::V5 {
        out.put_short_bytes(&prepared.columns.as_ref().map_or(UNKNOWN_COLUMNS, |columns| columns.id()));
    }
    put_columns(out, &prepared.markers, 0, version, |out| {
        if version >= Version::V4 {
            out.put_i32(prepared.partition_key_markers.len() as i32);
            prepared.partition_key_markers.iter().for_each(|marker| out.put_u16(*marker));
        }
    });
    match &prepared.columns {
        Some(columns) => put_columns(out, columns, 0, version, |_| {}),
        None => put_columns(out, &Columns::default(), NO_METADATA, version, |_| {}),
    }
}

/// `put_middle` writes what lies between the number of columns and their descriptions.
fn put_columns(out: &mut Vec<u8>, columns: &Columns, flags: i32, version: Version, put_middle: impl Fn(&mut Vec<u8>)) {
    let described = (flags & NO_METADATA == 0).then(|| columns.encoded(version));
    out.put_i32(if described.is_some_and(|described| described.one_table) { flags | ONE_TABLE } else { flags });
    out.put_i32(columns.specs().len() as i32);
    put_middle(out);
    if let Some(described) = described {
        out.put_slice(&described.bytes);
    }
}

fn put_schema_change(out: &mut Vec<u8>, change: &SchemaChange) {
    let kind = match change.kind {
        ChangeKind::Created => "CREATED",
        ChangeKind::Updated => "UPDATED",
        ChangeKind::Dropped => "DROPPED",
    };
    let (target, name) = match &change.target {
        ChangeTarget::Keyspace => ("KEYSPACE", None),
        ChangeTarget::Table(name) => ("TABLE", Some(name.as_str())),
        ChangeTarget::Type(name) => ("TYPE", Some(name.as_str())),
        ChangeTarget::Function(name, _) => ("FUNCTION", Some(name.as_str())),
        ChangeTarget::Aggregate(name, _) => ("AGGREGATE", Some(name.as_str())),
    };
    [kind, target, &change.keyspace].into_iter().chain(name).for_each(|text| out.put_string(text));
    if let ChangeTarget::Function(_, arguments) | ChangeTarget::Aggregate(_, arguments) = &change.target {
        out.put_strings(arguments);
    }
}

pub(super) fn put_event(out: &mut Vec<u8>, event: &Event) {
    out.put_string(Topics::NAMES[Topics::position(event)]);
    let (change, node) = match event {
        Event::NewNode(node) => ("NEW_NODE", node),
        Event::RemovedNode(node) => ("REMOVED_NODE", node),
        Event::Up(node) => ("UP", node),
        Event::Down(node) => ("DOWN", node),
        Event::Schema(change) => return put_schema_change(out, change),
    };
    out.put_string(change);
    out.put_address(node.ip());
    out.put_i32(node.port().into());
}

pub(super) fn put_supported(out: &mut Vec<u8>) {
    let options: [(_, &[String]); 3] = [
        ("CQL_VERSION", &[CQL_VERSION.to_owned()]),
        ("COMPRESSION", &Compression::NAMED.map(|(name, _)| name.to_owned())),
        ("PROTOCOL_VERSIONS", &Version::ALL.map(|version| version.to_string())),
    ];
    out.put_u16(options.len() as u16);
    for (name, values) in options {
        out.put_string(name);
        out.put_strings(values);
    }
}

pub(super) fn put_error(out: &mut Vec<u8>, error: &Error, version: Version) {
    let sent = &known_in(version, error);
    out.put_i32(sent.code());
    out.put_string(&error.to_string());
    match sent {
        Error::Unavailable { consistency, required, alive } => {
            out.put_u16(*consistency as u16);
            out.put_u32(*required);
            out.put_u32(*alive);
        }
        Error::WriteTimeout { acknowledged, kind } => {
            put_acknowledged(out, acknowledged);
            out.put_string(write_kind(*kind));
            if *kind == WriteKind::Cas && version >= Version::V5 {
                // How often it met contention, which nobody counts.
                out.put_u16(0);
            }
        }
        Error::ReadTimeout { acknowledged, data_present } => {
            put_acknowledged(out, acknowledged);
            out.put_u8((*data_present).into());
        }
        Error::ReadFailure { acknowledged, data_present, reasons } => {
            put_acknowledged(out, acknowledged);
            put_reasons(out, reasons, version);
            out.put_u8((*data_present).into());
        }
        Error::WriteFailure { acknowledged, kind, reasons } => {
            put_acknowledged(out, acknowledged);
            put_reasons(out, reasons, version);
            out.put_string(write_kind(*kind));
        }
        Error::CasWriteUnknown(acknowledged) => put_acknowledged(out, acknowledged),
        Error::FunctionFailure(failure) => {
            out.put_string(&failure.keyspace);
            out.put_string(&failure.function);
            out.put_strings(&failure.argument_types);
        }
        Error::AlreadyExists { keyspace, table } => [keyspace, table].into_iter().for_each(|name| out.put_string(name)),
        Error::Unprepared { id } => out.put_short_bytes(id),
        _ => {}
    }
}

/// The nearest error that `version` has.
fn known_in(version: Version, error: &Error) -> Error {
    match (version, error.clone()) {
        (Version::V3, Error::ReadFailure { acknowledged, data_present, .. }) => {
            Error::ReadTimeout { acknowledged, data_present }
        }
        (Version::V3, Error::WriteFailure { acknowledged, kind, .. }) => Error::WriteTimeout { acknowledged, kind },
        (Version::V3, Error::FunctionFailure(failure)) => Error::Invalid(failure.message),
        (Version::V3 | Version::V4, Error::CasWriteUnknown(acknowledged)) => {
            Error::WriteTimeout { acknowledged, kind: WriteKind::Cas }
        }
        (_, same) => same,
    }
}

fn put_acknowledged(out: &mut Vec<u8>, acknowledged: &Acknowledged) {
    out.put_u16(acknowledged.consistency as u16);
    out.put_u32(acknowledged.received);
    out.put_u32(acknowledged.required);
}

fn put_reasons(out: &mut Vec<u8>, reasons: &[FailureReason], version: Version) {
    out.put_u32(reasons.len() as u32);
    if version >= Version::V5 {
        for reason in reasons {
            out.put_address(reason.replica);
            out.put_u16(reason.code);
        }
    }
}

fn write_kind(kind: WriteKind) -> &'static str {
    match kind {
        WriteKind::Simple => "SIMPLE",
        WriteKind::Batch => "BATCH",
        WriteKind::UnloggedBatch => "UNLOGGED_BATCH",
        WriteKind::Counter => "COUNTER",
        WriteKind::BatchLog => "BATCH_LOG",
        WriteKind::Cas => "CAS",
    }
}

//! The calls of HBase's Thrift1 service, with the field numbers of its interface.

use std::net::SocketAddr;

use gyre_model::schema::Family;
use thrift::protocol::TType;

use super::reply::Reply;
use super::value::{Fields, Value};
use crate::filter::ranges;
use crate::{Change, Edit, Error, Get, Hbase, Result, Scan};

/// The fields of a `ColumnDescriptor` that are kept as a family's hints.
const TEXT_HINTS: [(i16, &str, &[&str]); 2] = [
    (3, "compression", &["NONE", "BROTLI", "BZIP2", "GZ", "LZ4", "LZMA", "LZO", "SNAPPY", "ZSTD"]),
    (5, "bloom_filter_type", &["NONE", "ROW", "ROWCOL", "ROWPREFIX_FIXED_LENGTH"]),
];
const FLAG_HINTS: [(i16, &str); 2] = [(4, "in_memory"), (8, "block_cache_enabled")];

impl Hbase {
    /// `address` is where the client reached this node.
    pub(super) async fn call(&self, method: &str, arguments: &Fields, address: SocketAddr) -> Result<Reply> {
        self.begin().require_login()?;
        let field = |id| arguments.get(id);
        let (table, row) = (field(1).bytes(), field(2).bytes());
        let value = |value| Ok(Reply::Value(value));
        let done = |()| Reply::Void;
        let scanner = || field(1).int().unwrap_or(-1);
        if let Some(get) = as_get(method, arguments) {
            let rows = self.get(table, &get).await?;
            return match method.starts_with("getRow") {
                true => Ok(Reply::Rows(rows)),
                false => value(cells(rows.iter().flat_map(|row| row.cells()).map(|(_, bytes, at)| (bytes, at)))),
            };
        } else if let Some((changes, version)) = as_changes(method, arguments) {
            return self.mutate(table, changes, version).await.map(done);
        } else if let Some(scan) = as_scan(method, arguments) {
            return value(Value::I32(self.open_scanner(table, &scan)?));
        }
        match method {
            "scannerGet" => self.next_rows(scanner(), 1).await.map(Reply::Rows),
            "scannerGetList" => self.next_rows(scanner(), field(2).int().unwrap_or(0)).await.map(Reply::Rows),
            "scannerClose" => self.close_scanner(scanner()).map(done),

            "atomicIncrement" => {
                value(Value::I64(self.increment(table, row, field(3).bytes(), field(4).long().unwrap_or(0)).await?))
            }
            "increment" | "incrementRows" => {
                for each in if method == "increment" { std::slice::from_ref(field(1)) } else { field(1).list() } {
                    let [table, row, column] = [1, 2, 3].map(|id| each.get(id).bytes());
                    self.increment(table, row, column, each.get(4).long().unwrap_or(0)).await?;
                }
                Ok(Reply::Void)
            }
            "append" => {
                let [table, row, columns, values] = [1, 2, 3, 4].map(|id| field(1).get(id));
                if columns.list().len() != values.list().len() {
                    return Err(Error::Io("An append needs one value for each column".into()));
                }
                let tails: Vec<_> =
                    columns.list().iter().zip(values.list()).map(|(a, b)| (a.bytes(), b.bytes())).collect();
                let (values, version) = self.append(table.bytes(), row.bytes(), &tails).await?;
                value(cells(values.iter().map(|bytes| (&bytes[..], version))))
            }
            "checkAndPut" => {
                let (check, put) = ((field(3).bytes(), field(5).bytes()), field(6));
                let put = (put.get(2).bytes(), (!put.get(1).flag()).then(|| put.get(3).bytes()));
                value(Value::Bool(self.check_and_put(table, row, check, put).await?))
            }

            "getTableNames" => {
                value(Value::List(TType::String, self.table_names().into_iter().map(Value::of).collect()))
            }
            "getColumnDescriptors" => value(Value::Map(self.families(table)?.iter().map(descriptor).collect())),
            "getTableRegions" => self.find(table).and(value(Value::List(TType::Struct, vec![region(table, address)]))),
            "createTable" => {
                let families = field(2).list().iter().map(family).collect::<Result<Vec<_>>>()?;
                self.create_table(table, &families).await.map(done)
            }
            "deleteTable" => self.delete_table(table).await.map(done),
            "enableTable" | "disableTable" => self.set_enabled(table, method == "enableTable").await.map(done),
            "isTableEnabled" => value(Value::Bool(self.is_enabled(table)?)),
            "compact" | "majorCompact" => self.compact(table, method == "majorCompact").await.map(done),
            _ => Ok(Reply::UnknownMethod),
        }
    }
}

fn as_get(method: &str, arguments: &Fields) -> Option<Get> {
    // The fields that hold the columns, the timestamp and the number of versions.
    let (columns, before, versions) = match method {
        "getRow" | "getRows" => (None, None, None),
        "getRowTs" | "getRowsTs" => (None, Some(3), None),
        "get" | "getRowWithColumns" | "getRowsWithColumns" => (Some(3), None, None),
        "getRowWithColumnsTs" | "getRowsWithColumnsTs" => (Some(3), Some(4), None),
        "getVer" => (Some(3), None, Some(4)),
        "getVerTs" => (Some(3), Some(4), Some(5)),
        _ => return None,
    };
    Some(Get {
        rows: strings(arguments.get(2)),
        columns: columns.map_or(Vec::new(), |id| strings(arguments.get(id))),
        before: before.and_then(|id| arguments.get(id).long()),
        versions: versions.and_then(|id| arguments.get(id).int()).unwrap_or(1),
    })
}

fn as_changes<'a>(method: &str, arguments: &'a Fields) -> Option<(Vec<Change<'a>>, Option<i64>)> {
    let edit = |mutation: &'a Value| match mutation.get(1).flag() {
        true => Edit::Delete(mutation.get(2).bytes()),
        false => Edit::Put(mutation.get(2).bytes(), mutation.get(3).bytes()),
    };
    let change =
        |row: &'a Value, edits: &'a Value| Change { row: row.bytes(), edits: edits.list().iter().map(edit).collect() };
    let (second, third) = (arguments.get(2), arguments.get(3));
    let (changes, version) = match method.strip_suffix("Ts").unwrap_or(method) {
        "mutateRow" => (vec![change(second, third)], 4),
        "mutateRows" => (second.list().iter().map(|batch| change(batch.get(1), batch.get(2))).collect(), 3),
        "deleteAll" => (vec![Change { row: second.bytes(), edits: vec![Edit::Delete(third.bytes())] }], 4),
        "deleteAllRow" => (vec![Change { row: second.bytes(), edits: vec![Edit::DeleteRow] }], 3),
        _ => return None,
    };
    Some((changes, arguments.get(version).long().filter(|_| method.ends_with("Ts"))))
}

fn as_scan(method: &str, arguments: &Fields) -> Option<Scan> {
    let (start, bytes) = (arguments.get(2).bytes().to_vec(), |value: &Value| value.bytes().to_vec());
    let (stop, columns, before) = match method {
        "scannerOpen" => (Vec::new(), 3, None),
        "scannerOpenTs" => (Vec::new(), 3, Some(4)),
        "scannerOpenWithStop" => (bytes(arguments.get(3)), 4, None),
        "scannerOpenWithStopTs" => (bytes(arguments.get(3)), 4, Some(5)),
        "scannerOpenWithPrefix" => (ranges::successor(&start).unwrap_or_default(), 3, None),
        "scannerOpenWithScan" => {
            let field = |id| arguments.get(2).get(id);
            return Some(Scan {
                start: bytes(field(1)),
                stop: bytes(field(2)),
                before: field(3).long(),
                columns: strings(field(4)),
                filter: bytes(field(6)),
                batch: field(7).int().unwrap_or(0).max(0) as usize,
                sorts_columns: field(8).flag(),
                is_reversed: field(9).flag(),
            });
        }
        _ => return None,
    };
    let (columns, before) = (strings(arguments.get(columns)), before.and_then(|id| arguments.get(id).long()));
    Some(Scan { start, stop, columns, before, ..Scan::default() })
}

/// A list of strings, or one.
fn strings(value: &Value) -> Vec<Vec<u8>> {
    let all = if matches!(value, Value::Bytes(_)) { std::slice::from_ref(value) } else { value.list() };
    all.iter().map(|string| string.bytes().to_vec()).collect()
}

fn cells<'a>(cells: impl Iterator<Item = (&'a [u8], i64)>) -> Value {
    let cell = |(bytes, version)| Value::Struct([(1, Value::of(bytes)), (2, Value::I64(version))].into());
    Value::List(TType::Struct, cells.map(cell).collect())
}

fn family(descriptor: &Value) -> Result<(String, Family)> {
    let text = |id| {
        let text = std::str::from_utf8(descriptor.get(id).bytes());
        text.map_err(|_| Error::IllegalArgument("A family's name and settings must be UTF-8".into()))
    };
    let mut family = Family::default();
    if let Some(versions) = descriptor.get(2).int() {
        family.alter(&format!("max_versions = {versions}"))?;
    }
    family.ttl_seconds = descriptor.get(9).int().filter(|ttl| (1..i32::MAX).contains(ttl)).unwrap_or(0) as u32;
    for (id, name, known) in TEXT_HINTS {
        let hint = text(id)?.to_ascii_uppercase();
        if !hint.is_empty() && !known.contains(&&*hint) {
            return Err(Error::IllegalArgument(format!("A family's {name} is one of {}", known.join(", "))));
        }
        family.hints.extend((!matches!(&*hint, "" | "NONE")).then(|| (name.into(), hint)));
    }
    let set = FLAG_HINTS.into_iter().filter(|&(id, _)| descriptor.get(id).flag());
    family.hints.extend(set.map(|(_, name)| (name.into(), "true".into())));
    let name = text(1)?;
    Ok((name.strip_suffix(':').unwrap_or(name).to_owned(), family))
}

fn descriptor((name, family): (&String, &Family)) -> (Vec<u8>, Fields) {
    let (name, hint) = (format!("{name}:").into_bytes(), |name: &str| family.hints.get(name).map(String::as_str));
    let ttl = if family.ttl_seconds == 0 { i32::MAX } else { family.ttl_seconds as i32 };
    let mut fields = vec![(1, Value::of(&name[..])), (2, Value::I32(family.max_versions as i32)), (9, Value::I32(ttl))];
    fields.extend(TEXT_HINTS.map(|(id, name, _)| (id, Value::of(hint(name).unwrap_or("NONE")))));
    fields.extend(FLAG_HINTS.map(|(id, name)| (id, Value::Bool(hint(name) == Some("true")))));
    (name, Fields(fields))
}

/// Any node serves any key, so a table is one region, on the node that was asked.
fn region(table: &[u8], address: SocketAddr) -> Value {
    let (open, host) = (Value::of(""), Value::of(address.ip().to_string()));
    let (id, name, version, port) = (Value::I64(1), Value::of(table), Value::I8(1), Value::I32(address.port().into()));
    Value::Struct([(1, open.clone()), (2, open), (3, id), (4, name), (5, version), (6, host), (7, port)].into())
}

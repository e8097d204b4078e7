//! The table, with five small cells in each row, and the requests that are measured on it.

use anyhow::{Result, ensure};
use gyre_hbase::thrift::{Fields, Value};
use thrift::protocol::TType;

use super::client::Client;

pub const ROWS_PER_PUT: u64 = 100;
const ROWS_PER_SCAN: usize = 20;
/// The filtered scan keeps one row in this many.
const KINDS: u64 = 1000;
pub const COLUMNS: [&str; 5] = ["d:city", "d:email", "d:kind", "d:name", "d:score"];

pub struct Table {
    pub name: String,
    pub rows: u64,
}

/// Makes the request with a number, and returns the rows that it read.
pub type Request = fn(&Table, &mut Client, u64) -> Result<Vec<Value>>;

impl Table {
    pub fn create(&self, client: &mut Client) -> Result<()> {
        // With the block cache and Bloom filter that HBase's shell would give it.
        let family = [(1, Value::of("d:")), (2, Value::I32(3)), (3, Value::of("NONE")), (5, Value::of("ROW"))];
        let family = Fields([&family[..], &[(8, Value::Bool(true)), (9, Value::I32(i32::MAX))]].concat());
        client.call("createTable", [self.named(), structs([family])]).map(drop)
    }

    /// Brings all of it to files. HBase does that when a table is disabled, and Gyre when it is compacted.
    pub fn flush(&self, client: &mut Client) -> Result<()> {
        self.administer(client, &["disableTable", "enableTable", "compact"])
    }

    pub fn delete(&self, client: &mut Client) -> Result<()> {
        self.administer(client, &["disableTable", "deleteTable"])
    }

    pub fn put(&self, client: &mut Client, number: u64) -> Result<Vec<Value>> {
        let row = |row: u64| {
            let (hash, kind) = (scatter(!row), format!("kind{:03}", row % KINDS));
            let (city, email) = (format!("city{}", hash % 500), format!("{hash:x}@example.com"));
            let values = [city, email, kind, format!("name{:x}", hash >> 16), (hash % 100_000).to_string()];
            let cell = |(column, value)| Fields::from([(2, Value::of(column)), (3, Value::of(value))]);
            Fields::from([(1, key(row)), (2, structs(COLUMNS.into_iter().zip(values).map(cell)))])
        };
        let rows = (number * ROWS_PER_PUT..(number + 1) * ROWS_PER_PUT).map(row);
        client.call("mutateRows", [self.named(), structs(rows)]).map(|_| Vec::new())
    }

    pub fn get(&self, client: &mut Client, number: u64) -> Result<Vec<Value>> {
        let rows = client.call("getRowWithColumns", [self.named(), key(scatter(number) % self.rows)])?;
        ensure!(rows.list().len() == 1, "a get gave {} rows", rows.list().len());
        Ok(rows.list().to_vec())
    }

    pub fn short_scan(&self, client: &mut Client, number: u64) -> Result<Vec<Value>> {
        let rows = self.scan(client, (1, key(scatter(number) % self.rows)), ROWS_PER_SCAN)?;
        ensure!(!rows.is_empty(), "a scan from a row's key gave nothing");
        Ok(rows)
    }

    pub fn filtered_scan(&self, client: &mut Client, number: u64) -> Result<Vec<Value>> {
        let (kind, expected) = (number % KINDS, (self.rows + KINDS - 1 - number % KINDS) / KINDS);
        let filter = format!("SingleColumnValueFilter('d', 'kind', =, 'binary:kind{kind:03}', true, true)");
        let rows = self.scan(client, (6, Value::of(filter)), expected as usize + 1)?;
        ensure!(rows.len() as u64 == expected, "a filtered scan gave {} rows, not {expected}", rows.len());
        Ok(rows)
    }

    /// One page of a scan that has this field.
    fn scan(&self, client: &mut Client, field: (i16, Value), rows: usize) -> Result<Vec<Value>> {
        let count = Value::I32(rows as i32);
        let id =
            client.call("scannerOpenWithScan", [self.named(), Value::Struct([field, (5, count.clone())].into())])?;
        let page = client.call("scannerGetList", [id.clone(), count])?;
        client.call("scannerClose", [id])?;
        Ok(if let Value::List(_, rows) = page { rows } else { Vec::new() })
    }

    fn administer(&self, client: &mut Client, methods: &[&str]) -> Result<()> {
        methods.iter().try_for_each(|method| client.call(method, [self.named()]).map(drop))
    }

    fn named(&self) -> Value {
        Value::of(&*self.name)
    }
}

fn key(row: u64) -> Value {
    Value::of(format!("user{:010x}", scatter(row)))
}

/// Over 40 bits. The factor is odd, so no two numbers below that get the same.
fn scatter(number: u64) -> u64 {
    number.wrapping_mul(0x9e37_79b9_7f4a_7c15) % (1 << 40)
}

fn structs(all: impl IntoIterator<Item = Fields>) -> Value {
    Value::List(TType::Struct, all.into_iter().map(Value::Struct).collect())
}

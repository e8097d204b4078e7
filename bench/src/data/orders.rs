//! Customers' orders: about 200 bytes, mostly text, 100 to a partition.

use std::sync::LazyLock;

use rand::{RngExt, SeedableRng};
use scylla::value::{CqlTimestamp, CqlValue};

use super::{Random, Schema, word};

const STATUSES: [&str; 5] = ["PLACED", "PAID", "PACKED", "SHIPPED", "DELIVERED"];
const FIRST_ORDER_MS: i64 = 1_700_000_000_000;

/// Notes are cut from this, which costs the client less than drawing their words.
static PROSE: LazyLock<String> = LazyLock::new(|| {
    let mut random = Random::seed_from_u64(1);
    (0..200_000).flat_map(|_| [word(&mut random), " "]).collect()
});

pub const ORDERS: Schema = Schema {
    name: "orders",
    phrases: &[
        ("{keys}", "customer text, id bigint, PRIMARY KEY (customer, id)"),
        ("{columns}", "status text, parcel text, cents bigint, buyer text, placed timestamp, note text"),
        ("{insert}", "(customer, id, status, parcel, cents, buyer, placed, note) VALUES (?,?,?,?,?,?,?,?)"),
        ("{direction}", "ASC"),
        ("{backwards}", "id <= ? ORDER BY id DESC"),
        ("{ttl}", "0"),
        ("{partition}", "customer"),
        ("{key}", "customer = ?"),
        ("{order}", "id"),
        ("{common}", "status"),
        ("{rare}", "parcel"),
        ("{number}", "cents"),
        ("{number_type}", "bigint"),
        ("{name}", "buyer"),
    ],
    rows_per_partition: 100,
    key: |label| vec![CqlValue::Text(format!("C{label:010x}"))],
    order: |position| CqlValue::BigInt(position as i64),
    common: |which| CqlValue::Text(STATUSES[which].to_owned()),
    rare: |label| CqlValue::Text(format!("P{label:010x}")),
    number: |rank| CqlValue::BigInt(100 + rank as i64),
    rest: |random, values| {
        let placed = CqlTimestamp(FIRST_ORDER_MS + random.random_range(0..50_000_000));
        let length = random.random_range(85..185);
        let note = &PROSE[random.random_range(0..PROSE.len() - length)..][..length];
        values.extend([CqlValue::Timestamp(placed), CqlValue::Text(note.to_owned())]);
    },
};

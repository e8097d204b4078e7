//! Sensors' readings, as unlike the orders as the roles allow: a composite key, 500 rows to a partition with the newest
//! first, a TTL, numbers and UUIDs for text, a set, and bytes that do not compress.

use rand::RngExt;
use scylla::value::{CqlTimestamp, CqlValue};
use uuid::Uuid;

use super::{Schema, word};

const FIRST_READING_MS: i64 = 1_750_000_000_000;

pub const READINGS: Schema = Schema {
    name: "readings",
    phrases: &[
        ("{keys}", "site int, sensor bigint, taken timestamp, PRIMARY KEY ((site, sensor), taken)"),
        ("{columns}", "band int, upload uuid, level double, probe text, valid boolean, flags set<text>, raw blob"),
        (
            "{insert}",
            "(site, sensor, taken, band, upload, level, probe, valid, flags, raw) VALUES (?,?,?,?,?,?,?,?,?,?)",
        ),
        ("{direction}", "DESC"),
        ("{backwards}", "taken >= ? ORDER BY taken ASC"),
        ("{ttl}", "31536000"),
        ("{partition}", "site, sensor"),
        ("{key}", "site = ? AND sensor = ?"),
        ("{order}", "taken"),
        ("{common}", "band"),
        ("{rare}", "upload"),
        ("{number}", "level"),
        ("{number_type}", "double"),
        ("{name}", "probe"),
    ],
    rows_per_partition: 500,
    key: |label| vec![CqlValue::Int((label % 64) as i32), CqlValue::BigInt((label / 64) as i64)],
    order: |position| CqlValue::Timestamp(CqlTimestamp(FIRST_READING_MS + position as i64 * 10_000)),
    common: |which| CqlValue::Int(which as i32),
    rare: |label| {
        let scattered = u128::from(label).wrapping_mul(0x2360_ed05_1fc6_5da4_4385_df64_9fcc_f645);
        CqlValue::Uuid(uuid::Builder::from_random_bytes(*Uuid::from_u128(scattered).as_bytes()).into_uuid())
    },
    number: |rank| CqlValue::Double(rank as f64 / 4.0),
    rest: |random, values| {
        let flags = (0..random.random_range(1..4)).map(|_| CqlValue::Text(word(random).to_owned())).collect();
        let mut raw = vec![0; random.random_range(8..40)];
        random.fill(&mut raw[..]);
        values.extend([CqlValue::Boolean(random.random_bool(0.9)), CqlValue::Set(flags), CqlValue::Blob(raw)]);
    },
};

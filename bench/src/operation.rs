//! The requests: each statement, its values, and how many rows it must return.

use std::ops::RangeInclusive;

use scylla::value::CqlValue;

use crate::data::{Data, ROWS_PER_COMMON, ROWS_PER_RARE, ROWS_PER_TAG, Row};

pub const BATCH_ROWS: u64 = 10;
/// A full scan reads the ring in this many parts, one for each request.
pub const SCAN_PARTS: u64 = 256;
pub const FIRST_PAGE_ROWS: usize = 100;
pub const TOP_ROWS: usize = 10;
const SLICE_ROWS: u64 = 20;

pub struct Operation {
    /// With `{keyspace}`, `{table}`, the [roles of columns](crate::data), and `{batch}` for [`BATCH_ROWS`] inserts.
    pub statement: &'static str,
    /// The values to bind for the request with this number.
    pub values: fn(&Data, u64) -> Vec<CqlValue>,
    pub rows: RangeInclusive<usize>,
    pub form: Form,
}

#[derive(Clone, Copy)]
pub enum Form {
    Prepared,
    /// The values are written into the text.
    Unprepared,
    /// The client stops after a page of [`FIRST_PAGE_ROWS`].
    FirstPage,
    /// Every other request is this operation.
    AlternatingWith(&'static Operation),
    /// Cassandra refuses the statement. It is sent these at once, and each takes its share of the values.
    Union(&'static [&'static str]),
    /// Cassandra refuses the statement. It is sent this, and the client keeps the [`TOP_ROWS`] highest by `{number}`.
    Top(&'static str),
}

pub const INSERT: Operation =
    write("INSERT INTO {table} {insert}", |data, request| data.columns(data.inserted(request)));

pub const CONDITIONAL_INSERT: Operation = query("INSERT INTO {table} {insert} IF NOT EXISTS", 1, INSERT.values);

pub const PARTITION_BATCH: Operation = write("BEGIN UNLOGGED BATCH {batch} APPLY BATCH", |data, request| {
    let Row { partition, position, .. } = data.row(request);
    (0..BATCH_ROWS).flat_map(|at| data.columns(data.row_at(partition, position * BATCH_ROWS + at))).collect()
});

pub const LOGGED_BATCH: Operation = write("BEGIN BATCH {batch} APPLY BATCH", |data, request| {
    (0..BATCH_ROWS).flat_map(|at| data.columns(data.row(request * BATCH_ROWS + at))).collect()
});

pub const INCREMENT: Operation =
    write("UPDATE {table} SET total = total + 1 WHERE {key} AND {order} = ?", POINT.values);

/// Gives each row in turn a new rare value.
pub const OVERWRITE: Operation = write("UPDATE {table} SET {rare} = ? WHERE {key} AND {order} = ?", |data, request| {
    change(data, data.row(request % data.rows))
});

/// The same, a partition at a time.
pub const OVERWRITE_PARTITIONS: Operation = write(OVERWRITE.statement, |data, request| {
    change(data, data.row_at(request / data.rows_per_partition(), request % data.rows_per_partition()))
});

/// Finds a row only where [`OVERWRITE_PARTITIONS`] has reached a hundredth of the table.
pub const READ_OVERWRITTEN: Operation =
    query("SELECT * FROM {table} WHERE {rare} = ? AND {key} AND {order} = ? ALLOW FILTERING", 1, |data, request| {
        (OVERWRITE_PARTITIONS.values)(data, data.drawn(request).number % (data.rows / 100))
    });

/// Writes a row again as it is, so that the table can still be shared.
pub const REWRITE: Operation = write(INSERT.statement, |data, request| data.columns(data.drawn(request)));

pub const MIXED: Operation = Operation { form: Form::AlternatingWith(&REWRITE), ..POINT };

pub const POINT: Operation = query("SELECT * FROM {table} WHERE {key} AND {order} = ?", 1, |data, request| {
    primary_key(data, data.drawn(request))
});

pub const READ_INSERTED: Operation =
    query(POINT.statement, 1, |data, request| primary_key(data, data.inserted(data.drawn(request).number)));

pub const UNPREPARED: Operation = Operation { form: Form::Unprepared, ..POINT };

pub const SLICE: Operation = query(
    "SELECT * FROM {table} WHERE {key} AND {order} >= ? AND {order} < ?",
    SLICE_ROWS as usize,
    |data, request| {
        let row = data.drawn(request);
        let first = row.position.min(data.rows_per_partition() - SLICE_ROWS);
        keyed(data, row, [data.order(first), data.order(first + SLICE_ROWS)])
    },
);

pub const REVERSED_SLICE: Operation =
    query("SELECT * FROM {table} WHERE {key} AND {backwards} LIMIT 20", SLICE_ROWS as usize, |data, request| {
        let row = data.drawn(request);
        keyed(data, row, [data.order(row.position.clamp(SLICE_ROWS, data.rows_per_partition() - SLICE_ROWS))])
    });

pub const SCAN: Operation = Operation {
    rows: 0..=usize::MAX,
    ..query("SELECT * FROM {table} WHERE token({partition}) >= ? AND token({partition}) <= ?", 0, |_, request| {
        let width = u64::MAX / SCAN_PARTS;
        let first = i64::MIN.wrapping_add_unsigned(request % SCAN_PARTS * (width + 1));
        vec![CqlValue::BigInt(first), CqlValue::BigInt(first + width as i64)]
    })
};

pub const SUM: Operation = query(
    "SELECT sum({number}) FROM {table} WHERE token({partition}) >= ? AND token({partition}) <= ?",
    1,
    SCAN.values,
);

pub const LUA_SUM: Operation = query(
    "SELECT {keyspace}.total({number}) FROM {table} WHERE token({partition}) >= ? AND token({partition}) <= ?",
    1,
    SCAN.values,
);

pub const KEYED_COMMON: Operation =
    query("SELECT * FROM {table} WHERE {key} AND {common} = ?", ROWS_PER_COMMON, |data, request| {
        let row = data.drawn(request);
        keyed(data, row, [data.common(row)])
    });

pub const KEYED_RARE: Operation = query("SELECT * FROM {table} WHERE {key} AND {rare} = ?", 1, |data, request| {
    let row = data.drawn(request);
    keyed(data, row, [data.rare(row)])
});

pub const RARE: Operation = query("SELECT * FROM {table} WHERE {rare} = ?", ROWS_PER_RARE, |data, request| {
    vec![data.rare(data.drawn(request))]
});

pub const RANGE: Operation =
    query("SELECT * FROM {table} WHERE {number} >= ? AND {number} < ?", 20, |data, request| {
        numbers_around(data, data.drawn(request), 20)
    });

pub const IN: Operation = Operation {
    form: Form::Union(&[RARE.statement; 3]),
    ..query("SELECT * FROM {table} WHERE {rare} IN (?, ?, ?)", 3 * ROWS_PER_RARE, |data, request| {
        far_apart::<3>(data, request).map(|row| data.rare(row)).into()
    })
};

pub const OR: Operation = Operation {
    form: Form::Union(&[RARE.statement, "SELECT * FROM {table} WHERE {number} = ?"]),
    ..query("SELECT * FROM {table} WHERE {rare} = ? OR {number} = ?", ROWS_PER_RARE + 1, |data, request| {
        let [one, other] = far_apart(data, request);
        vec![data.rare(one), data.number(data.rank(other))]
    })
};

pub const ORDER_BY: Operation = Operation {
    form: Form::Top(RANGE.statement),
    ..query(
        "SELECT * FROM {table} WHERE {number} >= ? AND {number} < ? ORDER BY {number} DESC LIMIT 10",
        TOP_ROWS,
        |data, request| numbers_around(data, data.drawn(request), 100),
    )
};

pub const AND: Operation = Operation {
    rows: 1..=100,
    ..query("SELECT * FROM {table} WHERE {number} >= ? AND {number} < ? AND {common} = ?", 0, |data, request| {
        let row = data.drawn(request);
        [numbers_around(data, row, 100), vec![data.common(row)]].concat()
    })
};

pub const FIRST_PAGE: Operation = Operation {
    form: Form::FirstPage,
    ..query("SELECT * FROM {table} WHERE {common} = ?", FIRST_PAGE_ROWS, |data, request| {
        vec![data.common(data.drawn(request))]
    })
};

pub const PREFIX: Operation = query("SELECT * FROM {table} WHERE {name} LIKE ?", ROWS_PER_TAG, |data, request| {
    vec![CqlValue::Text(data.tag(data.drawn(request)) + "%")]
});

pub const SUBSTRING: Operation = Operation {
    // Other names may happen to hold the same six letters.
    rows: ROWS_PER_TAG..=usize::MAX,
    ..query(PREFIX.statement, 0, |data, request| {
        vec![CqlValue::Text(format!("%{}%", &data.tag(data.drawn(request))[1..]))]
    })
};

pub const COUNT: Operation =
    query("SELECT count(*) FROM {table} WHERE {number} >= ? AND {number} < ?", 1, |data, request| {
        numbers_around(data, data.drawn(request), 1000)
    });

const fn write(statement: &'static str, values: fn(&Data, u64) -> Vec<CqlValue>) -> Operation {
    query(statement, 0, values)
}

const fn query(statement: &'static str, rows: usize, values: fn(&Data, u64) -> Vec<CqlValue>) -> Operation {
    Operation { statement, values, rows: rows..=rows, form: Form::Prepared }
}

fn keyed<const N: usize>(data: &Data, row: Row, more: [CqlValue; N]) -> Vec<CqlValue> {
    let mut values = data.key(row);
    values.extend(more);
    values
}

fn primary_key(data: &Data, row: Row) -> Vec<CqlValue> {
    keyed(data, row, [data.order(row.position)])
}

fn change(data: &Data, row: Row) -> Vec<CqlValue> {
    let mut values = vec![data.rare(data.row(row.number + data.rows))];
    values.extend(primary_key(data, row));
    values
}

/// The bounds of a range that holds `count` rows, this one among them.
fn numbers_around(data: &Data, row: Row, count: u64) -> Vec<CqlValue> {
    let first = data.rank(row).min(data.rows - count);
    vec![data.number(first), data.number(first + count)]
}

/// Rows that share no rare value.
fn far_apart<const N: usize>(data: &Data, request: u64) -> [Row; N] {
    let first = data.drawn(request).number;
    std::array::from_fn(|at| data.row((first + at as u64 * data.rows / N as u64) % data.rows))
}

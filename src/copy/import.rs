//! `COPY FROM`. One thread parses the file, a chunk ahead of the writes.
//!
//! Rows are written concurrently, but their timestamps rise with their lines, so the last row for a key wins.
//! When a bad row stops the import, exactly the rows before it have been written.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};

use anyhow::{Context, Result, anyhow, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use gyre_model::CqlType;
use gyre_model::schema::quoted;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use scylla::serialize::SerializationError;
use scylla::serialize::row::{RowSerializationContext, SerializeRow};
use scylla::serialize::writers::RowWriter;
use scylla::statement::prepared::PreparedStatement;
use tokio::sync::{mpsc, oneshot};

use super::rows::{Row, Rows};
use super::{Copy, Field, Kind, Target, list};
use crate::client::Client;
use crate::table::counted;

const WRITES_IN_FLIGHT: usize = 128;
/// A chunk ends at whichever of these comes first.
const CHUNK_ROWS: usize = 4096;
const CHUNK_BYTES: usize = 2 << 20;

pub(super) async fn run(copy: &Copy, target: Target, client: &Client) -> Result<usize> {
    let source = copy.file.as_ref().map_or("standard input".into(), |path| path.display().to_string());
    let (input, progress) = open(copy).with_context(|| format!("cannot read {source}"))?;
    let table = target.name.clone();
    let (layout_sender, layout) = oneshot::channel();
    let (chunk_sender, mut chunks) = mpsc::channel(1);
    let (columns, options, bar) = (copy.columns.clone(), copy.options.clone(), progress.clone());
    std::thread::spawn(move || {
        let rows = Rows::new(BufReader::new(bar.wrap_read(input)), &target, &columns, options);
        let (fields, rows) = match rows {
            Ok(rows) => (Ok(rows.fields().cloned().collect::<Vec<_>>()), Some(rows)),
            Err(error) => (Err(error), None),
        };
        if let (Ok(()), Some(rows)) = (layout_sender.send(fields), rows) {
            send_chunks(rows, &chunk_sender, &bar);
        }
    });

    let fields = layout.await?.context(source.clone())?;
    let whole = Write::prepare(client, &table, &fields, copy, |_| true).await?;
    let mut statics = None;
    let (mut written, mut timestamp) = (0, 0);
    while let Some(chunk) = chunks.recv().await {
        let rows =
            chunk.map_err(|error| anyhow!("{source}: {error:#}\nImported {} before that.", counted(written, "row")))?;
        if statics.is_none() && rows.iter().any(|row| row.only_static) {
            let is_static = |kind| matches!(kind, Kind::Partition | Kind::Static);
            statics = Some(Write::prepare(client, &table, &fields, copy, is_static).await?);
        }
        timestamp = jiff::Timestamp::now().as_microsecond().max(timestamp);
        let writes = stream::iter(rows.iter().zip(timestamp..))
            .map(Ok)
            .try_for_each_concurrent(WRITES_IN_FLIGHT, |(row, time)| {
                statics.as_ref().filter(|_| row.only_static).unwrap_or(&whole).send(client, row, time)
            });
        writes.await.map_err(|error| {
            anyhow!("{source}: {error:#}\nImported the first {}, and perhaps some more.", counted(written, "row"))
        })?;
        (written, timestamp) = (written + rows.len(), timestamp + rows.len() as i64);
        progress.set_message(counted(written, "row"));
    }
    Ok(written)
}

fn open(copy: &Copy) -> Result<(Box<dyn Read + Send>, ProgressBar)> {
    let (input, length): (Box<dyn Read + Send>, u64) = match &copy.file {
        Some(path) => (Box::new(File::open(path)?), path.metadata()?.len()),
        None => (Box::new(std::io::stdin()), 0),
    };
    let template = if length > 0 { "{wide_bar} {percent}%, {msg}, {eta} left" } else { "{spinner} {msg}" };
    let progress = ProgressBar::new(length).with_style(ProgressStyle::with_template(template)?);
    Ok((input, progress.with_message(counted(0, "row")).with_finish(ProgressFinish::AndClear)))
}

/// Ends with the file, at an error, or when nobody takes the chunks any more.
fn send_chunks(mut rows: Rows<impl BufRead>, chunks: &mpsc::Sender<Result<Vec<Row>>>, progress: &ProgressBar) {
    let (mut chunk, mut bytes) = (Vec::new(), 0);
    let failure = loop {
        match rows.next(|error| progress.suspend(|| eprintln!("warning: left out {error:#}"))) {
            Ok(Some(row)) => {
                bytes += row.values.iter().flatten().map(Vec::len).sum::<usize>();
                chunk.push(row);
            }
            end => break end.err(),
        }
        if chunk.len() == CHUNK_ROWS || bytes >= CHUNK_BYTES {
            bytes = 0;
            if chunks.blocking_send(Ok(std::mem::take(&mut chunk))).is_err() {
                return;
            }
        }
    };
    if rows.left_out > 0 {
        progress.suspend(|| eprintln!("warning: left out {} in all", counted(rows.left_out, "bad row")));
    }
    let _ = std::iter::once(Ok(chunk)).chain(failure.map(Err)).try_for_each(|last| chunks.blocking_send(last));
}

/// The statement that writes a row: an INSERT, or an UPDATE that adds to counters.
struct Write {
    statement: PreparedStatement,
    /// For each marker, where its value is in a row.
    positions: Vec<usize>,
    adds: bool,
}

impl Write {
    async fn prepare(
        client: &Client,
        table: &str,
        fields: &[Field],
        copy: &Copy,
        uses: impl Fn(Kind) -> bool,
    ) -> Result<Self> {
        let (values, keys): (Vec<usize>, Vec<usize>) =
            (0..fields.len()).filter(|&at| uses(fields[at].kind)).partition(|&at| fields[at].kind >= Kind::Static);
        let adds = values.iter().any(|&at| fields[at].column.cql_type == CqlType::Counter);
        let positions = [&values[..], &keys[..]].concat();
        let ttl = copy.options.ttl_seconds.map(|seconds| format!(" USING TTL {seconds}")).unwrap_or_default();
        let text = if adds {
            ensure!(ttl.is_empty(), "counters cannot expire: leave TTL out");
            let name = |&at: &usize| quoted(&fields[at].column.name);
            let additions: Vec<_> = values.iter().map(name).map(|name| format!("{name} = {name} + ?")).collect();
            let key: Vec<_> = keys.iter().map(name).map(|name| format!("{name} = ?")).collect();
            format!("UPDATE {table} SET {} WHERE {}", additions.join(", "), key.join(" AND "))
        } else {
            let (names, markers) =
                (list(positions.iter().map(|&at| &fields[at])), vec!["?"; positions.len()].join(", "));
            format!("INSERT INTO {table} ({names}) VALUES ({markers}){ttl}")
        };
        Ok(Self { statement: client.prepare(&text).await?, positions, adds })
    }

    async fn send(&self, client: &Client, row: &Row, timestamp: i64) -> Result<()> {
        let mut statement = self.statement.clone();
        statement.set_timestamp(Some(timestamp));
        client.execute(&statement, Bound(self, row)).await.with_context(|| format!("line {}", row.line))?;
        Ok(())
    }
}

/// Hands the driver values that are already in wire form.
struct Bound<'a>(&'a Write, &'a Row);

impl SerializeRow for Bound<'_> {
    fn serialize(&self, _: &RowSerializationContext<'_>, out: &mut RowWriter) -> Result<(), SerializationError> {
        let Self(write, row) = self;
        for &position in &write.positions {
            match &row.values[position] {
                Some(value) => out.make_cell_writer().set_value(value).map_err(SerializationError::new)?,
                None if write.adds => out.make_cell_writer().set_unset(),
                None => out.make_cell_writer().set_null(),
            };
        }
        Ok(())
    }

    fn is_empty(&self) -> bool {
        false
    }
}

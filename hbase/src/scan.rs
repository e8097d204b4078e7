//! One scan: from the coordinator's stream of versions, through the filter, to results of the batch size.
//!
//! Cells stream through. Only if the filter must see a whole row before it keeps any cell is the row held back, and a
//! row too wide for that is read again for each pass that the filter needs.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::Arc;

use gyre_coordinator::Reading;
use gyre_coordinator::read::{Flow, Order, Query, Screening, Sink, Target};
use gyre_model::access::Permission::Select;
use gyre_model::schema::Signature;
use gyre_model::versions::{self, Address};
use gyre_model::{Row, Span, Table, key, varint};

use crate::filter::{Cell, Custom, Filter, Form, Host, Pushdown, Run, ranges};
use crate::result::{MAX_RESULT_BYTES, too_big};
use crate::table::Opened;
use crate::{Error, Hbase, Result, RowResult};

/// Of a row that is held back.
const MAX_HELD_BYTES: usize = 1 << 20;
/// Within a row, results are made this far ahead of the client.
const READ_AHEAD_BYTES: usize = 1 << 20;
/// A page ends with the result that takes it past this.
const MAX_PAGE_BYTES: usize = 16 << 20;

#[derive(Clone, Debug, Default)]
pub struct Scan {
    /// Inclusive, in the scan's direction. Empty for the table's end.
    pub start: Vec<u8>,
    /// Exclusive, unless it is the start. Empty for the table's end.
    pub stop: Vec<u8>,
    pub is_reversed: bool,
    /// Columns and families. With none, all.
    pub columns: Vec<Vec<u8>>,
    /// Only versions below this.
    pub before: Option<i64>,
    /// In the filter language. Empty for none.
    pub filter: Vec<u8>,
    /// The most columns in one result. Zero for whole rows.
    pub batch: usize,
    /// Whether the client wants columns in a list rather than a map.
    pub sorts_columns: bool,
}

pub(crate) struct Scanner {
    table: Arc<Table>,
    spans: Vec<Span>,
    slices: Vec<Span>,
    order: Order,
    screening: Screening,
    /// Where the next read starts.
    from: Option<Vec<u8>>,
    /// Whether the table's observers have let it begin.
    is_admitted: bool,
    is_exhausted: bool,
    /// Each `CustomFilter` holds it too.
    host: Arc<Host>,
    /// The functions of those filters.
    calls: Vec<Signature>,
    rows: Rows,
}

impl Scanner {
    /// `seed` is for a random filter that has none.
    pub fn new(opened: &Opened<'_>, scan: &Scan, seed: i64) -> Result<Self> {
        let host = Host::new(&opened.hbase.coordinator.services().lua);
        let calls = RefCell::new(Vec::new());
        let note = |custom: &Custom| calls.borrow_mut().push(custom.signature().clone());
        let customs = |name: &[u8], given| Custom::new(name, given, &opened.context, &host).inspect(note);
        let filter = Filter::parse(&scan.filter, scan.is_reversed, seed, &customs);
        let filter = filter.map_err(|error| Error::Io(error.to_string()))?;
        let asked = match (&scan.start[..], &scan.stop[..]) {
            (start, stop) if start == stop => ranges::between(start, true, stop, true),
            (start, stop) if scan.is_reversed => ranges::between(stop, false, start, true),
            (start, stop) => ranges::between(start, true, stop, false),
        };
        let Pushdown { rows, slices, screening } =
            Pushdown::new(&filter, &opened.table, opened.slices(&scan.columns)?, scan);
        Ok(Self {
            table: opened.table.clone(),
            spans: Span::intersect_all(&[asked], &rows).iter().map(key::ordered_span).collect(),
            slices,
            order: if scan.is_reversed { Order::Descending } else { Order::Forward },
            screening,
            from: None,
            is_admitted: false,
            is_exhausted: false,
            host,
            calls: calls.take(),
            rows: Rows::new(Run::new(filter), versions::value_column(&opened.table).0, scan),
        })
    }

    pub async fn next(&mut self, hbase: &Hbase, count: usize) -> Result<Vec<RowResult>> {
        // Also for the rows that were read ahead.
        let context = hbase.begin();
        context.require_on(Select, &self.table)?;
        context.authorize_calls(&self.calls)?;
        self.rows.wanted = count;
        while !self.is_exhausted && !self.rows.has_page() {
            let opened = hbase.open(self.table.name.as_bytes(), &[Select])?;
            if opened.table.uuid != self.table.uuid {
                return Err(Error::Io(format!("Table '{}' was deleted during the scan", self.table.name)));
            }
            self.read(&opened).await?;
            if let Some(failure) = self.host.failure.get() {
                return Err(Error::Io(failure.clone()));
            }
        }
        let Rows { ready, ready_bytes, .. } = &mut self.rows;
        let page: Vec<_> = ready.drain(..count.min(ready.len())).collect();
        *ready_bytes -= page.iter().map(RowResult::bytes).sum::<usize>();
        Ok(page)
    }

    async fn read(&mut self, opened: &Opened<'_>) -> Result<()> {
        let target = Target::Keys { spans: self.spans.clone(), slices: self.slices.clone() };
        let query = Query {
            order: self.order,
            screening: Some(&self.screening),
            from: self.from.take(),
            may_end_early: true,
            runs_code: !self.calls.is_empty(),
            ..Query::new(&opened.table, target)
        };
        self.rows.value = versions::value_column(&opened.table).0;
        let (coordinator, context) = (&opened.hbase.coordinator, &opened.context);
        if !std::mem::replace(&mut self.is_admitted, true) {
            coordinator.before_read(&opened.table, &query.target, context).await?;
        }
        self.from = coordinator.read_observed(&query, Reading::Scan, &mut self.rows, context).await?;
        match self.rows.halt.take() {
            // From its start, so that the row is read at one instant.
            Some(Halt::Before(partition)) => self.from = Some(self.order.position_of(&partition)),
            Some(Halt::TooWide) => self.survey(opened).await?,
            Some(Halt::TooBig) => return Err(too_big(&self.rows.result.row)),
            Some(Halt::Paused) => {}
            None if self.from.is_none() => {
                self.rows.finish_row();
                self.is_exhausted = true;
            }
            None => {}
        }
        self.is_exhausted |= self.rows.filter.is_over();
        Ok(())
    }

    /// Lets the filter see the current row as often as it needs, without holding it.
    async fn survey(&mut self, opened: &Opened<'_>) -> Result<()> {
        while self.rows.filter.needs_survey() {
            let partitions = vec![self.rows.partition.clone()];
            opened
                .read_rows(
                    partitions,
                    self.slices.clone(),
                    self.screening.newest,
                    Reading::Scan,
                    &mut Survey(&mut self.rows),
                )
                .await?;
            self.rows.filter.end_survey();
        }
        self.rows.release();
        Ok(())
    }
}

/// Turns versions into results.
struct Rows {
    filter: Run,
    /// The position of the table's value column.
    value: usize,
    before: Option<i64>,
    batch: usize,
    sorts_columns: bool,
    wanted: usize,
    /// The current row's. Empty between rows.
    partition: Vec<u8>,
    /// The suffix and value of each cell that waits for the filter's survey.
    held: Vec<u8>,
    /// The last column that the result has a version of.
    column: Vec<u8>,
    result: RowResult,
    ready: VecDeque<RowResult>,
    ready_bytes: usize,
    halt: Option<Halt>,
}

/// Why a cell was refused.
enum Halt {
    /// There are enough results, and it begins this partition.
    Before(Vec<u8>),
    /// There are enough results, in the middle of a row.
    Paused,
    /// The row cannot be held back.
    TooWide,
    /// The row cannot be one result.
    TooBig,
}

impl Rows {
    fn new(filter: Run, value: usize, scan: &Scan) -> Self {
        Self {
            filter,
            value,
            before: scan.before,
            batch: scan.batch,
            sorts_columns: scan.sorts_columns,
            wanted: 0,
            partition: Vec::new(),
            held: Vec::new(),
            column: Vec::new(),
            result: RowResult::default(),
            ready: VecDeque::new(),
            ready_bytes: 0,
            halt: None,
        }
    }

    fn has_page(&self) -> bool {
        self.ready.len() >= self.wanted || self.ready_bytes >= MAX_PAGE_BYTES
    }

    #[inline]
    fn address<'k>(&self, suffix: &'k [u8]) -> Option<Address<'k>> {
        Address::parse(suffix).filter(|address| self.before.is_none_or(|before| address.version < before))
    }

    /// Adds the newest version of each column that the filter keeps.
    #[inline]
    fn offer(&mut self, cell: &Cell<'_>) {
        let Some(form) = self.filter.keep(cell).filter(|_| cell.address.column != self.column) else { return };
        cell.address.column.clone_into(&mut self.column);
        if self.result.len() == 0 {
            self.result = RowResult::new(key::wire(&self.partition).into_owned());
            self.result.sorts_columns = self.sorts_columns;
        }
        match form {
            Form::Whole => self.result.push(&cell.address, cell.value),
            Form::Length => self.result.push(&cell.address, &(cell.value.len() as u32).to_be_bytes()),
            Form::Key => self.result.push(&cell.address, &[]),
        }
        if self.result.len() == self.batch {
            self.finish_result();
        }
    }

    /// Offers the cells that were held back.
    fn release(&mut self) {
        if self.held.is_empty() {
            return;
        }
        let (mut held, partition) = (std::mem::take(&mut self.held), self.partition.clone());
        cells_in(&partition, &held).for_each(|cell| self.offer(&cell));
        held.clear();
        self.held = held;
    }

    fn finish_result(&mut self) {
        if self.result.len() > 0 {
            self.ready_bytes += self.result.bytes();
            self.ready.push_back(std::mem::take(&mut self.result));
        }
    }

    fn finish_row(&mut self) {
        if self.partition.is_empty() {
            return;
        }
        while self.filter.needs_survey() {
            cells_in(&self.partition, &self.held).for_each(|cell| self.filter.survey(&cell));
            self.filter.end_survey();
        }
        self.release();
        self.finish_result();
        self.filter.end_row();
        self.partition.clear();
        self.column.clear();
    }

    fn refuse(&mut self, halt: Halt) -> Flow {
        self.halt = Some(halt);
        Flow::Refused
    }
}

impl Sink for Rows {
    /// A row is known to be whole when the next begins.
    fn wanted(&self) -> usize {
        self.wanted.saturating_sub(self.ready.len()).min(self.filter.rows_left()) + 1
    }

    fn accept(&mut self, row: &Row<'_>) -> Flow {
        let key = row.key();
        if self.partition.is_empty() || !key.starts_with(&self.partition) {
            self.finish_row();
            let partition = key::split(key).0;
            if self.has_page() || self.filter.is_over() {
                return self.refuse(Halt::Before(partition.to_vec()));
            }
            partition.clone_into(&mut self.partition);
            self.filter.begin_row(partition);
        } else if self.held.len() > MAX_HELD_BYTES {
            return self.refuse(Halt::TooWide);
        } else if self.result.bytes() > MAX_RESULT_BYTES {
            return self.refuse(Halt::TooBig);
        } else if self.ready_bytes >= READ_AHEAD_BYTES && self.has_page() {
            return self.refuse(Halt::Paused);
        }
        let suffix = &key[self.partition.len()..];
        let Some(address) = self.address(suffix) else { return Flow::Next };
        let value = row.value(self.value).unwrap_or_default();
        if self.filter.needs_survey() {
            [suffix, &value].into_iter().for_each(|part| varint::put_bytes(&mut self.held, part));
        } else {
            self.offer(&Cell { partition: &key[..key.len() - suffix.len()], address, value: &value });
        }
        Flow::Next
    }
}

struct Survey<'a>(&'a mut Rows);

impl Sink for Survey<'_> {
    fn wanted(&self) -> usize {
        1
    }

    fn accept(&mut self, row: &Row<'_>) -> Flow {
        let (partition, suffix) = key::split(row.key());
        if let Some(address) = self.0.address(suffix) {
            self.0.filter.survey(&Cell { partition, address, value: &row.value(self.0.value).unwrap_or_default() });
        }
        Flow::Next
    }
}

fn cells_in<'a>(partition: &'a [u8], mut held: &'a [u8]) -> impl Iterator<Item = Cell<'a>> {
    std::iter::from_fn(move || {
        let address = (!held.is_empty()).then(|| Address::parse(varint::take_bytes(&mut held)))??;
        Some(Cell { partition, address, value: varint::take_bytes(&mut held) })
    })
}

//! The part of a filter that runs on replicas.

use std::sync::Arc;

use gyre_coprocessor::Runtime;
use gyre_model::versions::{Address, Admission, MARKERS, Screen, ScreenMaker, Selection};
use gyre_model::{Invalid, Span, codec, key};
use serde::{Deserialize, Serialize};

use super::{Cell, CellTest, ColumnTest, Host, RowTest, ranges};

/// What a replica is sent.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Program {
    pub need: Need,
    /// A column is sent only if it passes them all.
    pub columns: Vec<ColumnTest>,
    /// Of those, how many can matter in a row. One counts if it has a version below `before`.
    pub max_columns: Option<u64>,
    pub before: Option<i64>,
    pub is_reversed: bool,
}

/// A condition on what a row stores, with the state of its test.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Need {
    Key(RowTest),
    /// Some version passes or, with `or_missing`, the column may have none.
    Cell {
        test: CellTest,
        or_missing: bool,
        /// Whether a version has passed, once the column has been seen.
        #[serde(skip)]
        has_passed: Option<bool>,
    },
    All(Vec<Need>),
    Any(Vec<Need>),
}

/// Replicas need this to serve scans with filters.
pub fn screen_maker(lua: Arc<Runtime>) -> ScreenMaker {
    Arc::new(move |program, is_compared| make_screen(program, is_compared, &|| Host::new(&lua)))
}

pub(super) fn make_screen(
    program: &[u8],
    is_compared: bool,
    host: &dyn Fn() -> Arc<Host>,
) -> Result<Box<dyn Screen>, Invalid> {
    let mut program: Program = codec::decode(program).map_err(|cause| Invalid(format!("unknown filter: {cause}")))?;
    program.need.connect(host);
    if is_compared {
        program.need.relax();
    }
    Ok(Box::new(Running { program, partition: Vec::new(), column: Vec::new(), columns: 0 }))
}

struct Running {
    program: Program,
    partition: Vec<u8>,
    /// The last column that counted, and how many have.
    column: Vec<u8>,
    columns: u64,
}

impl Screen for Running {
    fn enter(&mut self, partition: &[u8]) -> Admission {
        self.column.clear();
        self.columns = 0;
        partition.clone_into(&mut self.partition);
        if self.program.need.begin(partition) {
            return Admission::Admit;
        }
        match self.program.need.gap(&key::wire(partition)).map(|gap| key::ordered_span(&gap)) {
            Some(gap) => Admission::RejectUntil(if self.program.is_reversed { gap.start } else { gap.end }),
            None => Admission::Reject,
        }
    }

    fn evidence(&self) -> Option<Vec<Span>> {
        let mut slices = Vec::new();
        self.program.need.evidence(&mut slices);
        (!slices.is_empty()).then(|| ranges::union(slices))
    }

    fn needs_witness(&self) -> bool {
        self.program.need.needs_witness()
    }

    fn is_witness(&self, partition: &[u8], address: &Address<'_>, value: &[u8]) -> bool {
        self.program.need.is_witness(&Cell { partition, address: *address, value })
    }

    fn witness(&mut self, address: &Address<'_>, value: &[u8]) -> bool {
        self.program.need.note(&Cell { partition: &self.partition, address: *address, value })
            && self.program.need.holds(&self.partition, None)
    }

    fn proposes(&self, has_deletions: bool) -> bool {
        self.program.need.holds(&self.partition, Some(has_deletions))
    }

    fn select(&mut self, address: &Address<'_>) -> Selection {
        let Program { columns, max_columns, before, .. } = &self.program;
        if address.column == self.column {
            return Selection::Send;
        } else if Some(self.columns) == *max_columns {
            return Selection::SkipPartition;
        } else if !columns.iter().all(|test| test.passes(address)) {
            return Selection::SkipColumn;
        } else if before.is_none_or(|before| address.version < before) {
            address.column.clone_into(&mut self.column);
            self.columns += 1;
        }
        Selection::Send
    }
}

impl Need {
    pub const ALWAYS: Self = Self::All(Vec::new());

    pub fn cell(test: &CellTest, or_missing: bool) -> Self {
        Self::Cell { test: test.clone(), or_missing, has_passed: None }
    }

    pub fn is_always(&self) -> bool {
        matches!(self, Self::All(needs) if needs.is_empty())
    }

    /// Two cells may lie on different replicas, so each `All` keeps one test of cells, with its tests of the key.
    fn relax(&mut self) {
        if let Self::All(needs) = self {
            let mut has_cells = false;
            needs.retain(|need| !need.tests_cells() || !std::mem::replace(&mut has_cells, true));
        }
        if let Self::All(needs) | Self::Any(needs) = self {
            needs.iter_mut().for_each(Self::relax);
        }
    }

    fn connect(&mut self, host: &dyn Fn() -> Arc<Host>) {
        match self {
            Self::Cell { test: CellTest { custom: Some(custom), .. }, .. } => custom.host = Some(host()),
            Self::All(needs) | Self::Any(needs) => needs.iter_mut().for_each(|need| need.connect(host)),
            _ => {}
        }
    }

    fn tests_cells(&self) -> bool {
        match self {
            Self::Key(_) => false,
            Self::Cell { .. } => true,
            Self::All(needs) | Self::Any(needs) => needs.iter().any(Self::tests_cells),
        }
    }

    fn needs_witness(&self) -> bool {
        match self {
            Self::Key(_) => false,
            Self::Cell { or_missing, .. } => !or_missing,
            Self::All(needs) => needs.iter().any(Self::needs_witness),
            Self::Any(needs) => needs.iter().all(Self::needs_witness),
        }
    }

    fn is_witness(&self, cell: &Cell<'_>) -> bool {
        match self {
            Self::Key(_) => false,
            Self::Cell { test, or_missing, .. } => !or_missing && test.passes(cell),
            Self::All(needs) => needs.iter().find(|need| need.needs_witness()).is_some_and(|it| it.is_witness(cell)),
            Self::Any(needs) => needs.iter().any(|need| need.is_witness(cell)),
        }
    }

    fn evidence(&self, slices: &mut Vec<Span>) {
        match self {
            Self::Key(_) => {}
            Self::Cell { test, or_missing, .. } => {
                slices.push(Span::under(test.column.clone().unwrap_or_else(|| key::ROWS.to_vec())));
                slices.extend(or_missing.then(|| Span::under(MARKERS.to_vec())));
            }
            Self::All(needs) | Self::Any(needs) => needs.iter().for_each(|need| need.evidence(slices)),
        }
    }

    /// Forgets the last row, and returns whether this one's key lets it hold.
    fn begin(&mut self, partition: &[u8]) -> bool {
        match self {
            Self::Key(test) => test.passes(partition),
            Self::Cell { has_passed, .. } => {
                *has_passed = None;
                true
            }
            Self::All(needs) => needs.iter_mut().fold(true, |all, need| need.begin(partition) & all),
            Self::Any(needs) => needs.iter_mut().fold(false, |any, need| need.begin(partition) | any),
        }
    }

    /// A range of keys around `row` that cannot meet it.
    fn gap(&self, row: &[u8]) -> Option<Span> {
        let common = |gaps: &mut dyn Iterator<Item = Option<Span>>| gaps.reduce(|a, b| a?.intersection(&b?))?;
        match self {
            Self::Key(RowTest::Fuzzy(patterns)) => common(&mut patterns.iter().map(|pattern| pattern.gap(row))),
            Self::All(needs) => needs.iter().find_map(|need| need.gap(row)),
            Self::Any(needs) => common(&mut needs.iter().map(|need| need.gap(row))),
            _ => None,
        }
    }

    /// Returns whether some test has passed for the first time.
    fn note(&mut self, cell: &Cell<'_>) -> bool {
        match self {
            Self::Cell { test, has_passed, .. } if *has_passed != Some(true) && test.is_about(cell) => {
                *has_passed.insert(test.passes(cell))
            }
            Self::All(needs) | Self::Any(needs) => needs.iter_mut().fold(false, |any, need| need.note(cell) | any),
            _ => false,
        }
    }

    /// `has_deletions` is given once all the evidence has been seen.
    fn holds(&self, partition: &[u8], has_deletions: Option<bool>) -> bool {
        match self {
            Self::Key(test) => test.passes(partition),
            Self::Cell { or_missing, has_passed, .. } => {
                *has_passed == Some(true) || *or_missing && has_deletions.is_some_and(|any| any || has_passed.is_none())
            }
            Self::All(needs) => needs.iter().all(|need| need.holds(partition, has_deletions)),
            Self::Any(needs) => needs.iter().any(|need| need.holds(partition, has_deletions)),
        }
    }
}

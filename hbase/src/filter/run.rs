//! Running a filter over a stream of cells, in memory that does not grow with the row.
//!
//! Some terms must see a row before they can keep its first cell. So a row is first *surveyed*, once for each such
//! term that feeds another, and then each cell is offered for keeping.

use super::{Cell, Filter};

/// How much of a cell is returned. Of two, the greater applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Form {
    Whole,
    Length,
    Key,
}

pub(crate) struct Run {
    /// Without its operands, which are `terms`.
    filter: Filter,
    terms: Vec<Run>,
    /// Of the scan so far: the rows that a page has taken, or those in which a `WHILE` has stopped.
    counted: u64,
    /// Of this row.
    needs_survey: bool,
    /// Of this row: whether its key or its survey has passed, once that is known.
    verdict: Option<bool>,
    /// Of this row: the versions of a reference column that pass, descending.
    versions: Vec<i64>,
    /// Of this pass over the row: the last column, how many there were, and whether it is done with.
    column: Vec<u8>,
    columns: u64,
    is_done: bool,
}

impl Run {
    pub fn new(mut filter: Filter) -> Self {
        let terms = match &mut filter {
            Filter::And(terms) | Filter::Or(terms) => std::mem::take(terms),
            Filter::Skip(term) | Filter::While(term) => vec![std::mem::replace(&mut **term, Filter::First)],
            _ => Vec::new(),
        };
        Self {
            filter,
            terms: terms.into_iter().map(Self::new).collect(),
            counted: 0,
            needs_survey: false,
            verdict: None,
            versions: Vec::new(),
            column: Vec::new(),
            columns: 0,
            is_done: false,
        }
    }

    pub fn begin_row(&mut self, partition: &[u8]) {
        self.terms.iter_mut().for_each(|term| term.begin_row(partition));
        self.verdict = if let Filter::Row(test) = &self.filter { Some(test.passes(partition)) } else { None };
        self.versions.clear();
        self.needs_survey = self.terms.iter().any(Self::needs_survey)
            || matches!(self.filter, Filter::Skip(_) | Filter::Dependent { .. } | Filter::SingleColumn { .. });
        self.rewind_own();
    }

    #[inline]
    pub fn needs_survey(&self) -> bool {
        self.needs_survey
    }

    /// Shows a cell to the first terms that need a survey.
    pub fn survey(&mut self, cell: &Cell<'_>) {
        match &self.filter {
            Filter::And(_) => {
                for term in &mut self.terms {
                    if term.needs_survey {
                        return term.survey(cell);
                    } else if term.keep(cell).is_none() {
                        return;
                    }
                }
            }
            Filter::Skip(_) if !self.terms[0].needs_survey => {
                if self.terms[0].keep(cell).is_none() {
                    self.verdict = Some(false);
                }
            }
            Filter::Dependent { reference, .. } if reference.passes(cell) => self.versions.push(cell.address.version),
            Filter::SingleColumn { test, latest_only, .. } if test.is_about(cell) => {
                if self.verdict.is_none_or(|has_passed| !has_passed && !latest_only) {
                    self.verdict = Some(test.passes(cell));
                }
            }
            _ => self.terms.iter_mut().filter(|term| term.needs_survey).for_each(|term| term.survey(cell)),
        }
    }

    pub fn end_survey(&mut self) {
        self.conclude();
        self.rewind();
    }

    /// The form in which the cell is kept, if it is.
    pub fn keep(&mut self, cell: &Cell<'_>) -> Option<Form> {
        let is_kept = match &self.filter {
            Filter::And(_) => {
                return self.terms.iter_mut().try_fold(Form::Whole, |form, term| Some(form.max(term.keep(cell)?)));
            }
            Filter::Or(_) => return self.terms.iter_mut().filter_map(|term| term.keep(cell)).max(),
            Filter::Skip(_) => return self.terms[0].keep(cell).filter(|_| self.verdict != Some(false)),
            Filter::While(_) => {
                let form = (self.counted == 0 && !self.is_done).then(|| self.terms[0].keep(cell)).flatten();
                self.is_done = form.is_none();
                return form;
            }
            Filter::KeyOnly(form) => return Some(*form),
            Filter::Row(_) => self.verdict == Some(true),
            Filter::Column(test) => test.passes(&cell.address),
            Filter::Cell(test) => test.passes(cell),
            Filter::First => !std::mem::replace(&mut self.is_done, true),
            Filter::Through(last) => {
                let is_last = gyre_model::Span::any_contains(last, cell.address.ordered_qualifier());
                let was_done = self.is_done;
                self.is_done |= is_last;
                !was_done
            }
            Filter::Columns { offset, limit, newest_only } => {
                let is_newest = enters(&mut self.column, cell);
                self.columns += u64::from(is_newest);
                (is_newest || !newest_only) && self.columns > *offset && self.columns - offset <= *limit
            }
            Filter::Dependent { reference, drops } => {
                let (is_newest, version) = (enters(&mut self.column, cell), cell.address.version);
                match reference.is_about(cell) {
                    true => !drops && self.versions.first() == Some(&version),
                    false => is_newest && self.versions.binary_search_by(|other| version.cmp(other)).is_ok(),
                }
            }
            Filter::SingleColumn { if_missing, .. } => self.verdict.unwrap_or(!if_missing),
            Filter::Without(column) => column != cell.address.column,
            Filter::Page(rows) => {
                self.is_done = true;
                self.counted < *rows
            }
        };
        is_kept.then_some(Form::Whole)
    }

    pub fn end_row(&mut self) {
        self.terms.iter_mut().for_each(Self::end_row);
        self.counted += u64::from(self.is_done && matches!(self.filter, Filter::Page(_) | Filter::While(_)));
    }

    /// The most rows that it may still keep.
    pub fn rows_left(&self) -> usize {
        let of_terms = self.terms.iter().map(Self::rows_left);
        match self.filter {
            Filter::Page(rows) => rows.saturating_sub(self.counted) as usize,
            Filter::While(_) if self.counted > 0 => 0,
            Filter::Or(_) => of_terms.fold(0, usize::saturating_add),
            _ => of_terms.min().unwrap_or(usize::MAX),
        }
    }

    pub fn is_over(&self) -> bool {
        self.rows_left() == 0
    }

    /// Ends the survey for the terms that [`Self::survey`] has shown the row to.
    fn conclude(&mut self) {
        let is_own = self.terms.iter().all(|term| !term.needs_survey);
        let at_once = if matches!(self.filter, Filter::And(_)) { 1 } else { usize::MAX };
        self.terms.iter_mut().filter(|term| term.needs_survey).take(at_once).for_each(Self::conclude);
        self.needs_survey =
            self.terms.iter().any(Self::needs_survey) || matches!(self.filter, Filter::Skip(_)) && !is_own;
    }

    fn rewind(&mut self) {
        self.terms.iter_mut().for_each(Self::rewind);
        self.rewind_own();
    }

    fn rewind_own(&mut self) {
        self.column.clear();
        (self.columns, self.is_done) = (0, false);
    }
}

/// Whether `cell` is the first of its column, which it makes the `current` one.
fn enters(current: &mut Vec<u8>, cell: &Cell<'_>) -> bool {
    let is_new = current != cell.address.column;
    if is_new {
        cell.address.column.clone_into(current);
    }
    is_new
}

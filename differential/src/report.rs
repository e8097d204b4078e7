//! What a run has seen.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;

use crate::case::{Case, Kind};
use crate::server::Outcome;
use crate::verdict::Verdict;

/// Differences of one kind may have several causes.
const MAX_REPRODUCTIONS_PER_KIND: usize = 3;

#[derive(Default)]
pub struct Report {
    tallies: RefCell<BTreeMap<Kind, Tally>>,
    deliberate: RefCell<BTreeMap<&'static str, usize>>,
    /// By kind, how many there were and how to reproduce the first few.
    different: RefCell<BTreeMap<String, (usize, String)>>,
}

/// By Cassandra's answers.
#[derive(Default)]
struct Tally {
    sent: usize,
    prepared: usize,
    refused: usize,
    with_rows: usize,
    rows: usize,
}

impl Report {
    /// Returns whether it is a difference that needs a reproduction.
    pub fn count(&self, case: &Case, cassandra: &Outcome, verdict: &Verdict) -> bool {
        let mut tallies = self.tallies.borrow_mut();
        let (tally, rows) =
            (tallies.entry(case.kind).or_default(), cassandra.as_ref().map_or(0, |answer| answer.rows.len()));
        tally.sent += 1;
        tally.prepared += usize::from(case.prepared);
        tally.refused += usize::from(cassandra.is_err());
        tally.with_rows += usize::from(rows > 0);
        tally.rows += rows;
        match verdict {
            Verdict::Same => {}
            Verdict::Deliberate(reason) => *self.deliberate.borrow_mut().entry(reason).or_default() += 1,
            Verdict::Different(difference) => {
                let mut different = self.different.borrow_mut();
                let (count, _) = different.entry(difference.kind.clone()).or_default();
                *count += 1;
                return *count <= MAX_REPRODUCTIONS_PER_KIND;
            }
        }
        false
    }

    pub fn add_reproduction(&self, kind: &str, text: &str) {
        self.different.borrow_mut().entry(kind.to_owned()).or_default().1 += text;
    }

    pub fn statements(&self) -> usize {
        self.tallies.borrow().values().map(|tally| tally.sent).sum()
    }

    pub fn unexplained(&self) -> usize {
        self.different.borrow().values().map(|(count, _)| count).sum()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (kind, (count, reproduction)) in self.different.borrow().iter() {
            writeln!(f, "== {count} x {kind}\n{reproduction}")?;
        }
        writeln!(f, "Statement       sent  prepared succeeded   refused gave rows      rows")?;
        for (kind, Tally { sent, prepared, refused, with_rows, rows }) in self.tallies.borrow().iter() {
            let (kind, succeeded) = (format!("{kind:?}"), sent - refused);
            writeln!(f, "{kind:10}{sent:10}{prepared:10}{succeeded:10}{refused:10}{with_rows:10}{rows:10}")?;
        }
        writeln!(f, "\nDeliberate differences:")?;
        for (reason, count) in self.deliberate.borrow().iter() {
            writeln!(f, "{count:7}  {reason}")?;
        }
        let kinds = self.different.borrow().len();
        writeln!(
            f,
            "\n{} statements, {} unexplained differences of {kinds} kinds",
            self.statements(),
            self.unexplained()
        )
    }
}

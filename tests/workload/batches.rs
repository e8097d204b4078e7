//! Logged batches over several partitions. In the end each is there whole or, unless it was acknowledged, not at all.

use gyre_model::Consistency::Quorum;

use super::{Database, Failure, Row, Workload, numbers};

pub const TABLE: &str = "part (k int PRIMARY KEY, padding text)";
pub const SELECT: &str = "SELECT k FROM ks.part";

const PARTS: usize = 2;
/// More than a sector, so that a power cut can tear the write.
const PADDING_BYTES: usize = 600;

/// The outcome of each, once it has one.
#[derive(Default)]
pub struct Batches(Vec<Option<Result<(), Failure>>>);

impl<D: Database> Workload<'_, D> {
    pub(super) async fn write_batch(&self) {
        let number = self.batches.borrow().0.len();
        self.batches.borrow_mut().0.push(None);
        let insert = |k| format!("INSERT INTO ks.part (k, padding) VALUES ({k}, '{k:PADDING_BYTES$}'); ");
        let inserts = (number * PARTS..).take(PARTS).map(insert);
        let statement = format!("BEGIN BATCH {}APPLY BATCH", inserts.collect::<String>());
        let outcome = self.send("logged batch", Quorum, &statement).await;
        self.batches.borrow_mut().0[number] = Some(outcome.map(drop));
    }
}

impl Batches {
    pub fn keys(&self) -> usize {
        self.0.len() * PARTS
    }

    /// A batch that is there in part may yet be completed.
    pub fn check_all(&self, rows: &[Row]) -> Result<(), String> {
        let mut found = vec![0; self.0.len()];
        rows.iter().map(numbers).for_each(|[k]| found[k as usize / PARTS] += 1);
        for (number, (outcome, parts)) in self.0.iter().zip(found).enumerate() {
            match outcome {
                Some(Ok(())) => assert_eq!(parts, PARTS, "a write was lost: batch {number} lacks parts"),
                Some(Err(Failure::Unavailable)) => assert_eq!(parts, 0, "batch {number} was refused, and shows"),
                _ if parts % PARTS != 0 => return Err(format!("batch {number} has {parts} of its {PARTS} parts")),
                _ => {}
            }
        }
        Ok(())
    }
}

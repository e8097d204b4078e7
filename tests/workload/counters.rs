//! Counters at QUORUM. One reads at least what was acknowledged before the read, and at most what may have been added.

use gyre_model::Consistency::Quorum;

use super::{Database, Failure, Row, Workload, numbers};

pub const TABLE: &str = "tally (k int PRIMARY KEY, n counter)";
pub const SELECT: &str = "SELECT k, n FROM ks.tally";

/// Each counter is used this often. Few of its increments then have an unknown outcome, so its bounds are tight.
const USES: usize = 8;

#[derive(Default)]
pub struct Counters {
    bounds: Vec<Bounds>,
    uses: usize,
}

#[derive(Clone, Copy, Default)]
struct Bounds {
    acknowledged: i64,
    possible: i64,
}

impl<D: Database> Workload<'_, D> {
    pub(super) async fn use_counters(&self) {
        let k = self.counters.borrow_mut().next_key();
        if self.draw(4) == 0 {
            let acknowledged = self.counters.borrow().bounds[k].acknowledged;
            if let Ok(rows) = self.send("counter read", Quorum, &format!("{SELECT} WHERE k = {k}")).await {
                Bounds { acknowledged, ..self.counters.borrow().bounds[k] }.check(k, &rows);
            }
            return;
        }
        let amount = 1 + self.draw(100) as i64;
        self.counters.borrow_mut().bounds[k].possible += amount;
        let outcome =
            self.send("increment", Quorum, &format!("UPDATE ks.tally SET n = n + {amount} WHERE k = {k}")).await;
        let bounds = &mut self.counters.borrow_mut().bounds[k];
        match outcome {
            Ok(_) => bounds.acknowledged += amount,
            Err(Failure::Unavailable) => bounds.possible -= amount,
            Err(Failure::Unknown(_)) => {}
        }
    }
}

impl Counters {
    pub fn keys(&self) -> usize {
        self.bounds.len()
    }

    pub fn check_all(&self, rows: &[Row]) {
        self.bounds.iter().enumerate().for_each(|(k, bounds)| bounds.check(k, rows));
    }

    fn next_key(&mut self) -> usize {
        self.uses += 1;
        self.bounds.resize(self.uses.div_ceil(USES), Bounds::default());
        self.bounds.len() - 1
    }
}

impl Bounds {
    fn check(self, k: usize, rows: &[Row]) {
        let total = rows.iter().map(numbers).find(|&[key, _]| key == k as i64).map_or(0, |[_, total]| total);
        let bounds = self.acknowledged..=self.possible;
        assert!(bounds.contains(&total), "counter {k} is {total}, outside its bounds {bounds:?}");
    }
}

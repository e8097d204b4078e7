//! Compare-and-set and SERIAL reads on a few contended rows.
//!
//! No value is written twice, so the writes that took effect on a row form one chain, each naming the one before. That
//! makes linearizability cheap to check here. `tests/linearizable` checks the same history with Porcupine.

use std::collections::BTreeMap;

use gyre_model::Consistency::{Quorum, Serial};

use super::{Database, Failure, Row, Workload};

pub const TABLE: &str = "register (k int PRIMARY KEY, v bigint)";
pub const SELECT: &str = "SELECT k, v FROM ks.register";

/// How many calls go to one row. A general checker's time grows steeply with it.
const CALLS: usize = 40;
/// The value of a row that does not exist.
const ABSENT: i64 = 0;

#[derive(Default)]
pub struct Registers {
    rows: Vec<Register>,
    calls: usize,
}

#[derive(Default)]
struct Register {
    last_seen: i64,
    history: Vec<Call>,
}

/// Times are ticks.
#[derive(Clone, Copy, Debug)]
struct Call {
    start: i64,
    end: i64,
    /// The value expected and the value to write. A read has none.
    swap: Option<(i64, i64)>,
    /// The value that it found, unless the outcome is unknown. A swap is applied if that is the one expected.
    found: Option<i64>,
}

impl<D: Database> Workload<'_, D> {
    pub(super) async fn use_registers(&self) {
        let k = self.registers.borrow_mut().next_key();
        if self.draw(4) == 0 {
            _ = self.read_register(k).await;
            return;
        }
        let (old, start) = (self.registers.borrow().rows[k].last_seen, self.tick());
        let new = start;
        let statement = match old {
            ABSENT => format!("INSERT INTO ks.register (k, v) VALUES ({k}, {new}) IF NOT EXISTS"),
            _ => format!("UPDATE ks.register SET v = {new} WHERE k = {k} IF v = {old}"),
        };
        let found = match self.send("compare-and-set", Quorum, &statement).await {
            Ok(rows) if rows[0][0] == "true" => Some(old),
            Ok(rows) => {
                assert_ne!(value(&rows), old, "{statement} was not applied, though its condition held");
                Some(value(&rows))
            }
            Err(Failure::Unknown(_)) => None,
            Err(Failure::Unavailable) => return,
        };
        self.record(k, start, Some((old, new)), found);
    }

    pub(super) async fn read_all_registers(&self) -> Result<(), Failure> {
        let keys = self.registers.borrow().keys();
        for k in 0..keys {
            self.read_register(k).await?;
        }
        Ok(())
    }

    async fn read_register(&self, k: usize) -> Result<(), Failure> {
        let start = self.tick();
        let rows = self.send("SERIAL read", Serial, &format!("{SELECT} WHERE k = {k}")).await?;
        self.record(k, start, None, Some(value(&rows)));
        Ok(())
    }

    fn record(&self, k: usize, start: i64, swap: Option<(i64, i64)>, found: Option<i64>) {
        let call = Call { start, end: found.map_or(i64::MAX, |_| self.tick()), swap, found };
        let register = &mut self.registers.borrow_mut().rows[k];
        register.last_seen = call.left().unwrap_or(register.last_seen);
        register.history.push(call);
    }
}

/// `v` is the last column, after `k` or `[applied]`, if the row exists.
fn value(rows: &[Row]) -> i64 {
    rows.first().and_then(|row| row[1..].last()).map_or(ABSENT, |value| value.parse().unwrap())
}

impl Registers {
    pub fn keys(&self) -> usize {
        self.rows.len()
    }

    pub fn check(&self) {
        for (k, Register { history, .. }) in self.rows.iter().enumerate() {
            check_chain(history)
                .unwrap_or_else(|wrong| panic!("register {k} is not linearizable: {wrong}: {history:?}"));
        }
    }

    /// A line of JSON for each call.
    pub fn history(&self) -> String {
        let line = |k, &Call { start, end, swap, found }: &Call| {
            let swap = swap.map_or("null".into(), |(old, new)| format!(r#"{{"old":{old},"new":{new}}}"#));
            let found = found.map_or("null".into(), |found| found.to_string());
            format!(r#"{{"key":{k},"start":{start},"end":{end},"swap":{swap},"found":{found}}}"#) + "\n"
        };
        self.rows.iter().enumerate().flat_map(|(k, row)| row.history.iter().map(move |call| line(k, call))).collect()
    }

    fn next_key(&mut self) -> usize {
        self.calls += 1;
        self.rows.resize_with(self.calls.div_ceil(CALLS), Register::default);
        self.rows.len() - 1
    }
}

impl Call {
    /// The value that it left, if that is known.
    fn left(&self) -> Option<i64> {
        self.found.map(|found| self.swap.filter(|&(old, _)| old == found).map_or(found, |(_, new)| new))
    }
}

fn check_chain(history: &[Call]) -> Result<(), String> {
    // A swap of unknown outcome took effect if its value was found. Only such values are ever expected.
    let was_found = |value| history.iter().any(|call| call.found == Some(value));
    let settle = |call: &Call| match (call.found, call.swap) {
        (None, Some((old, new))) => was_found(new).then_some(Call { found: Some(old), ..*call }),
        _ => Some(*call),
    };
    let calls: Vec<Call> = history.iter().filter_map(settle).collect();

    let mut successors = BTreeMap::new();
    for (old, new) in calls.iter().filter_map(|call| call.swap.filter(|&(old, _)| call.found == Some(old))) {
        if let Some(other) = successors.insert(old, new) {
            return Err(format!("both {other} and {new} replaced {old}"));
        }
    }
    let chain: Vec<i64> = std::iter::successors(Some(ABSENT), |value| successors.get(value).copied()).collect();
    let place = |value: Option<i64>| {
        chain.iter().position(|&link| Some(link) == value).ok_or(format!("{value:?} was found, and never applied"))
    };
    for later in &calls {
        let found = place(later.found)?;
        for earlier in calls.iter().filter(|earlier| earlier.end < later.start) {
            if place(earlier.left())? > found {
                return Err(format!("{later:?} comes after {earlier:?}, and found an older value"));
            }
        }
    }
    Ok(())
}

#[test]
fn the_chain_check_tells_linearizable_histories_from_others() {
    let call = |start, end, swap, found| Call { start, end, swap, found };
    let (first, unknown) = (call(1, 2, Some((0, 1)), Some(0)), call(3, i64::MAX, Some((1, 3)), None));
    for (rest, is_linearizable) in [
        ([call(4, 5, None, Some(1)), call(6, 7, None, Some(3))], true),
        ([call(4, 7, None, Some(3)), call(5, 6, None, Some(1))], true),
        ([call(4, 5, Some((1, 4)), Some(1)), call(6, 7, None, Some(4))], true),
        ([call(4, 5, None, Some(3)), call(6, 7, None, Some(1))], false),
        ([call(4, 5, Some((1, 4)), Some(1)), call(4, 7, None, Some(3))], false),
        ([call(4, 5, Some((0, 4)), Some(1)), call(6, 7, None, Some(4))], false),
        ([call(4, 5, None, Some(6)), call(6, 7, Some((1, 6)), Some(1))], false),
    ] {
        assert_eq!(check_chain(&[&[first, unknown][..], &rest].concat()).is_ok(), is_linearizable, "{rest:?}");
    }
}

//! What the call that runs on this thread has used and asked for.
//!
//! A *step* is a call, a return, a turn of a loop or an attempt to match a pattern, so the same code always takes as
//! many. The clock is for code whose steps are few but heavy, such as copying long strings.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use cpu_time::ThreadTime;
use gyre_ring::message::Level;

use super::{Halt, Run};
use crate::{Answers, Statement, Value};

const STEPS_PER_LOOK_AT_CLOCK: u64 = 8;
const MAX_LINES: usize = 64;

#[derive(Clone, Copy)]
pub(super) struct Allowance {
    pub steps: u64,
    pub time: Duration,
    /// Whether only the time in which the thread runs counts. That takes a system call to learn.
    counts_cpu: bool,
    /// For Lua's heap, and as much again for the values that are taken out of it.
    pub bytes: usize,
    /// The most for a string's length times that of a pattern, which bounds what one step of a search can cost.
    search_size: f64,
}

impl Allowance {
    pub const SHORT: Self =
        Self { steps: 20_000, time: Duration::from_millis(1), counts_cpu: false, bytes: 1 << 20, search_size: 0.0 };
    pub const FULL: Self = Self {
        steps: 2_000_000,
        time: Duration::from_millis(500),
        counts_cpu: true,
        bytes: 64 << 20,
        search_size: (1 << 28) as f64,
    };
}

pub(super) struct Meter {
    allowance: Allowance,
    steps: u64,
    bytes: usize,
    started: Instant,
    cpu_at_start: Option<ThreadTime>,
    deadline: Instant,
    /// Once it is set every step fails, so that no `pcall` can go on.
    halt: Option<Halt>,
    lines: Vec<(Level, String)>,
    dropped_lines: u64,
    pub answers: Option<Answers>,
    pub writes: Vec<Statement>,
}

thread_local!(static METER: RefCell<Option<Meter>> = const { RefCell::new(None) });

/// Runs `call` under a new meter.
pub(super) fn measure(
    allowance: Allowance,
    answers: Option<Answers>,
    call: impl FnOnce() -> Result<Value<'static>, Halt>,
) -> Run {
    let started = Instant::now();
    METER.set(Some(Meter {
        allowance,
        steps: 0,
        bytes: 0,
        started,
        cpu_at_start: allowance.counts_cpu.then(ThreadTime::now),
        deadline: started + allowance.time,
        halt: None,
        lines: Vec::new(),
        dropped_lines: 0,
        answers,
        writes: Vec::new(),
    }));
    let outcome = call();
    let Meter { halt, lines, dropped_lines, writes, started, .. } = METER.take().expect("it was set");
    Run {
        outcome: halt.map_or(outcome, Err),
        lines,
        dropped_lines,
        writes,
        elapsed: started.elapsed(),
        was_long: false,
    }
}

/// Fails if the call is halted by then. `use_meter` may not run Lua.
#[inline]
pub(super) fn with_meter<T>(use_meter: impl FnOnce(&mut Meter) -> T) -> mlua::Result<T> {
    METER.with_borrow_mut(|meter| {
        let meter = meter.as_mut().expect("Lua runs only under a meter");
        let outcome = use_meter(meter);
        if meter.halt.is_none() { Ok(outcome) } else { Err(mlua::Error::runtime("the call is halted")) }
    })
}

#[inline]
pub(crate) fn spend_steps(steps: u64) -> mlua::Result<()> {
    with_meter(|meter| {
        let look = meter.steps / STEPS_PER_LOOK_AT_CLOCK;
        meter.steps += steps;
        if meter.steps > meter.allowance.steps || meter.steps / STEPS_PER_LOOK_AT_CLOCK > look && meter.is_late() {
            meter.halt(Halt::Time);
        }
    })
}

/// For memory outside Lua's heap.
#[inline]
pub(crate) fn hold_bytes(bytes: usize) -> mlua::Result<()> {
    with_meter(|meter| {
        meter.bytes += bytes;
        if meter.bytes > meter.allowance.bytes {
            meter.halt(Halt::Memory);
        }
    })
}

impl Meter {
    pub fn halt(&mut self, halt: Halt) {
        self.halt.get_or_insert(halt);
    }

    pub fn begin_large_search(&mut self, size: f64) {
        if size > self.allowance.search_size || self.is_late() {
            self.halt(Halt::Time);
        }
    }

    pub fn log(&mut self, level: Level, message: String) {
        if self.lines.len() < MAX_LINES {
            self.lines.push((level, message));
        } else {
            self.dropped_lines += 1;
        }
    }

    fn is_late(&mut self) -> bool {
        let now = Instant::now();
        if now > self.deadline
            && let Some(left) = self.cpu_at_start.and_then(|start| self.allowance.time.checked_sub(start.elapsed()))
        {
            self.deadline = now + left;
        }
        now > self.deadline
    }
}

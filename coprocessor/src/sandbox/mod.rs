//! Runs code within its limits, and where it cannot hold up other requests.
//!
//! A call is first tried on the caller's thread, in that thread's [`Machine`], with a small allowance. If that is not
//! enough it starts over with the full one, in a new machine, after the thread has handed its other tasks on. Only
//! half of the cores run such long calls at a time.

mod machine;
mod meter;

use std::cell::RefCell;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use gyre_ring::message::Level;
use machine::Machine;
use meter::Allowance;
pub(crate) use meter::{hold_bytes, spend_steps};
use parking_lot::{Condvar, Mutex};
use tokio::runtime::{Handle, RuntimeFlavor};

use crate::{Call, Statement, Value};

const MAX_SOURCE_BYTES: usize = 64 << 10;
/// Each holds a thread. More are refused.
const MAX_LONG_CALLS: usize = 256;

pub(crate) struct Program {
    /// Unique in the process, whose threads keep programs loaded.
    number: u64,
    bytecode: Vec<u8>,
}

#[derive(Clone, Copy)]
pub(crate) enum Entry<'a> {
    Function(&'a [Value<'a>]),
    /// It gives `false` if the hook returned that or nil, and otherwise the row, if the hook may change it.
    Hook(Call<'a>),
    /// It gives a table with the names of the global functions as its keys.
    Globals,
}

pub(crate) struct Run {
    pub outcome: Result<Value<'static>, Halt>,
    pub lines: Vec<(Level, String)>,
    pub dropped_lines: u64,
    pub writes: Vec<Statement>,
    pub elapsed: Duration,
    pub was_long: bool,
}

/// Why code did not run to its end.
#[derive(Clone, Debug)]
pub(crate) enum Halt {
    Error { line: Option<u32>, message: String },
    Time,
    Memory,
    Needs(Statement),
    Busy,
}

pub(crate) fn run(program: &Program, entry: Entry<'_>) -> Run {
    thread_local!(static MACHINE: RefCell<Option<Machine>> = const { RefCell::new(None) });
    let short = MACHINE.with_borrow_mut(|machine| {
        let run = machine.get_or_insert_with(Machine::new).run(program, entry, Allowance::SHORT);
        machine.take_if(|machine| machine.is_bloated());
        run
    });
    if !matches!(short.outcome, Err(Halt::Time | Halt::Memory)) {
        return short;
    }
    let in_turn = || LongCalls::in_turn(|| Machine::new().run(program, entry, Allowance::FULL));
    let long = match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(in_turn),
        _ => in_turn(),
    };
    match long {
        // The first try may only have lost its processor for a while.
        Some(long) => {
            Run { elapsed: short.elapsed + long.elapsed, was_long: long.elapsed > Allowance::SHORT.time, ..long }
        }
        None => Run { outcome: Err(Halt::Busy), was_long: true, ..short },
    }
}

impl Program {
    pub fn compile(source: &str) -> Result<Self, Halt> {
        static COMPILED: AtomicU64 = AtomicU64::new(0);
        if source.len() > MAX_SOURCE_BYTES {
            return Err(Halt::error(format!("it may be {} KiB long", MAX_SOURCE_BYTES >> 10)));
        }
        let bytecode = mlua::chunk::Compiler::new().compile(source).map_err(|error| {
            let message =
                if let mlua::Error::SyntaxError { message, .. } = error { message } else { error.to_string() };
            match message.split_once(": ").and_then(|(line, rest)| Some((line.parse().ok()?, rest))) {
                Some((line, rest)) => Halt::Error { line: Some(line), message: rest.into() },
                None => Halt::error(message),
            }
        })?;
        Ok(Self { number: COMPILED.fetch_add(1, Relaxed), bytecode })
    }
}

impl Halt {
    pub fn error(message: String) -> Self {
        Self::Error { line: None, message }
    }

    /// A sentence about the code that `who` names.
    pub fn describe(&self, who: &str) -> String {
        let Allowance { steps, time, bytes, .. } = Allowance::FULL;
        match self {
            Self::Error { line: Some(line), message } => format!("{who}, line {line}: {message}"),
            Self::Error { line: None, message } => format!("{who}: {message}"),
            Self::Time => {
                format!("{who} ran too long: a call may take {steps} steps and {} ms of CPU", time.as_millis())
            }
            Self::Memory => format!("{who} ran out of memory: a call may use {} MiB", bytes >> 20),
            Self::Needs(_) | Self::Busy => format!("{who} cannot run now: try again"),
        }
    }
}

/// A queue, first come first served.
#[derive(Default)]
struct LongCalls {
    arrived: usize,
    finished: usize,
}

impl LongCalls {
    /// `None` if too many are waiting.
    fn in_turn<T>(call: impl FnOnce() -> T) -> Option<T> {
        static QUEUE: LazyLock<(Mutex<LongCalls>, Condvar)> = LazyLock::new(Default::default);
        static AT_ONCE: LazyLock<usize> =
            LazyLock::new(|| std::thread::available_parallelism().map_or(1, |cores| (cores.get() / 2).max(1)));
        struct Turn;
        impl Drop for Turn {
            fn drop(&mut self) {
                QUEUE.0.lock().finished += 1;
                QUEUE.1.notify_all();
            }
        }

        let mut queue = QUEUE.0.lock();
        let ticket = queue.arrived;
        if ticket - queue.finished >= MAX_LONG_CALLS {
            return None;
        }
        queue.arrived += 1;
        QUEUE.1.wait_while(&mut queue, |queue| ticket >= queue.finished + *AT_ONCE);
        drop(queue);
        let _turn = Turn;
        Some(call())
    }
}

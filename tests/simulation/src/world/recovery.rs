//! Counts how often each recovery path runs. Such a path emits a `tracing` event with the target `recovery`.
//!
//! `RUST_LOG` prints the events that it selects, as on a real node, each with the simulated time.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt::{self, Debug};
use std::sync::Once;

use tokio::time::Instant;
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::layer::Context;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, Layer};

thread_local! {
    static COUNTS: RefCell<BTreeMap<String, u64>> = RefCell::default();
    static STARTED: Cell<Option<Instant>> = Cell::default();
}

/// How often each path has run in this simulation, by the text of its event.
pub fn recoveries() -> BTreeMap<String, u64> {
    COUNTS.with_borrow(Clone::clone)
}

pub fn recovered(path: &str) -> u64 {
    COUNTS.with_borrow(|counts| counts.get(path).copied().unwrap_or(0))
}

/// Call it within the runtime of a new simulation.
pub(super) fn start_counting() {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        let counter = Counter.with_filter(Targets::new().with_target("recovery", Level::DEBUG));
        let time: fn(&mut Writer<'_>) -> fmt::Result =
            |out| write!(out, "{:.3?}", STARTED.get().map(|started| started.elapsed()).unwrap_or_default());
        let log = tracing_subscriber::fmt::layer().with_test_writer().with_ansi(false).with_timer(time);
        let log = EnvFilter::try_from_env("RUST_LOG").ok().map(|filter| log.with_filter(filter));
        tracing_subscriber::registry().with(counter).with(log).init();
    });
    COUNTS.take();
    STARTED.set(Some(Instant::now()));
}

struct Counter;

impl<S: Subscriber> Layer<S> for Counter {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        event.record(&mut |field: &Field, text: &dyn Debug| {
            if field.name() == "message" {
                COUNTS.with_borrow_mut(|counts| *counts.entry(format!("{text:?}")).or_default() += 1);
            }
        });
    }
}

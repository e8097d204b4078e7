//! What a node counts and logs of each coprocessor. It is kept in memory, and outlives a replacement of the code.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use gyre_model::{Schema, Timestamp};
use gyre_ring::message::{CodeKind, CodeUsage, Level, LogLine};
use parking_lot::Mutex;

use crate::Tracer;

/// For each coprocessor. Its failures have as many again, so that a talkative one cannot crowd them out.
const LINES_PER_SECOND: u64 = 20;
/// Of all coprocessors together.
const KEPT_LINES: usize = 1000;

type Identity = (String, String, CodeKind);

#[derive(Default)]
pub(crate) struct Journal {
    accounts: Mutex<BTreeMap<Identity, Arc<Account>>>,
    lines: Mutex<VecDeque<LogLine>>,
}

#[derive(Default)]
pub(crate) struct Account {
    keyspace: String,
    name: String,
    calls: AtomicU64,
    errors: AtomicU64,
    nanos: AtomicU64,
    dropped_lines: AtomicU64,
    own_lines: Rate,
    failure_lines: Rate,
}

/// A second in the upper half, and how many lines it has had in the lower.
#[derive(Default)]
struct Rate(AtomicU64);

impl Journal {
    pub fn account(&self, keyspace: &str, name: &str, kind: CodeKind) -> Arc<Account> {
        let new = || Arc::new(Account { keyspace: keyspace.into(), name: name.into(), ..Account::default() });
        self.accounts.lock().entry((keyspace.into(), name.into(), kind)).or_insert_with(new).clone()
    }

    pub fn log(&self, account: &Account, level: Level, message: &str, now: Timestamp, trace: Tracer<'_>) {
        self.write(account, &account.own_lines, level, message, now, trace);
    }

    pub fn log_error(&self, account: &Account, message: &str, now: Timestamp, trace: Tracer<'_>) {
        account.errors.fetch_add(1, Relaxed);
        self.write(account, &account.failure_lines, Level::Error, message, now, trace);
    }

    pub fn lines(&self) -> Vec<LogLine> {
        self.lines.lock().iter().cloned().collect()
    }

    pub fn usage(&self, schema: &Schema) -> Vec<CodeUsage> {
        let mut present = BTreeSet::new();
        for (keyspace, held) in &schema.keyspaces {
            present.extend(held.functions.iter().map(|it| (keyspace, &it.signature.name, CodeKind::Function)));
            present.extend(held.all_observers().map(|(_, it)| (keyspace, &it.name, CodeKind::Observer)));
        }
        let usage = |(keyspace, name, kind): (&String, &String, _)| {
            let account = self.account(keyspace, name, kind);
            CodeUsage {
                keyspace: keyspace.clone(),
                name: name.clone(),
                kind,
                calls: account.calls.load(Relaxed),
                errors: account.errors.load(Relaxed),
                micros: account.nanos.load(Relaxed) / 1000,
                dropped_lines: account.dropped_lines.load(Relaxed),
            }
        };
        present.into_iter().map(usage).collect()
    }

    /// A trace has a limit of its own, so it gets every line.
    fn write(&self, account: &Account, rate: &Rate, level: Level, message: &str, now: Timestamp, trace: Tracer<'_>) {
        let Account { keyspace, name, .. } = account;
        if let Some(trace) = trace {
            trace(format!("{keyspace}.{name} logs {}: {message}", level.name()));
        }
        if !rate.admits(now) {
            account.dropped_lines.fetch_add(1, Relaxed);
            return;
        }
        // With its line breaks escaped, a message cannot pass for a line of the node's own.
        let escape = |it: char| if it.is_control() { it.escape_default().collect() } else { String::from(it) };
        let (line, coprocessor) = (message.chars().map(escape).collect::<String>(), format!("{keyspace}.{name}"));
        match level {
            Level::Debug => tracing::debug!(coprocessor, "{line}"),
            Level::Info => tracing::info!(coprocessor, "{line}"),
            Level::Warn => tracing::warn!(coprocessor, "{line}"),
            Level::Error => tracing::error!(coprocessor, "{line}"),
        }
        let mut lines = self.lines.lock();
        let number = lines.back().map_or(1, |last| last.number + 1);
        if lines.len() == KEPT_LINES {
            lines.pop_front();
        }
        let (keyspace, name, message) = (keyspace.clone(), name.clone(), message.into());
        lines.push_back(LogLine { keyspace, name, number, logged_at: now, level, message });
    }
}

impl Account {
    pub fn count_call(&self, elapsed: Duration, dropped_lines: u64) {
        self.calls.fetch_add(1, Relaxed);
        self.dropped_lines.fetch_add(dropped_lines, Relaxed);
        self.spend(elapsed);
    }

    pub fn spend(&self, elapsed: Duration) {
        self.nanos.fetch_add(elapsed.as_nanos() as u64, Relaxed);
    }
}

impl Rate {
    fn admits(&self, now: Timestamp) -> bool {
        let start = u64::from(now.seconds().0) << 32;
        let next = |last: u64| match last.wrapping_sub(start) {
            ..LINES_PER_SECOND => Some(last + 1),
            LINES_PER_SECOND => None,
            _ => Some(start + 1),
        };
        self.0.fetch_update(Relaxed, Relaxed, next).is_ok()
    }
}

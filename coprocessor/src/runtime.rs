//! Calling functions and hooks.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use gyre_model::schema::{Code, Function, Hook, Observer, quoted};
use gyre_model::{Clock, Invalid, Schema, Timestamp};
use gyre_ring::message::{CodeKind, CodeReport, CodeUsage};
use quick_cache::sync::Cache;
use uuid::Uuid;

use crate::journal::{Account, Journal};
use crate::sandbox::{self, Entry, Halt, Program, Run};
use crate::{Answers, Failure, Statement, Tracer, Value};

const MAX_COMPILED: usize = 1024;
/// For how long after a long call [`Runtime::has_long_calls`] holds.
const WARY_SECONDS: u32 = 10;
const KEYWORDS: [&str; 21] = [
    "and", "break", "do", "else", "elseif", "end", "false", "for", "function", "if", "in", "local", "nil", "not", "or",
    "repeat", "return", "then", "true", "until", "while",
];

pub struct Runtime {
    clock: Arc<dyn Clock>,
    compiled: Cache<Uuid, Arc<Compiled>>,
    journal: Journal,
    wary_until: AtomicU32,
}

struct Compiled {
    program: Program,
    account: Arc<Account>,
}

/// One call of a hook.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub observer: &'a Observer,
    pub hook: Hook,
    pub arguments: [&'a Value<'a>; 2],
    /// Of the client.
    pub role: Option<&'a str>,
    /// The observer whose statement led to the call.
    pub sender: Option<&'a str>,
    pub now: Timestamp,
    /// Those that the hook may ask for. With `None` it may not use the database.
    pub answers: Option<&'a Answers>,
}

pub enum Progress {
    Done(Verdict),
    /// Nothing has happened. Make the call again with the answer to this.
    Needs(Statement),
}

pub struct Verdict {
    /// The first argument as the hook left it, if the hook is one that may change it. `None` if it hid the row.
    pub row: Option<Value<'static>>,
    pub writes: Vec<Statement>,
}

impl Runtime {
    pub fn new(clock: Arc<dyn Clock>) -> Self {
        Self { clock, compiled: Cache::new(MAX_COMPILED), journal: Journal::default(), wary_until: 0.into() }
    }

    /// The arguments are valid values of the function's types, in wire form, and so is the result.
    pub fn call(
        &self,
        function: &Function,
        arguments: &[Option<&[u8]>],
        trace: Tracer<'_>,
    ) -> Result<Option<Vec<u8>>, Failure> {
        if !function.is_called_on_null && arguments.contains(&None) {
            return Ok(None);
        }
        let signature = &function.signature;
        let identity = (&*signature.keyspace, &*signature.name, CodeKind::Function);
        let compiled = self.compiled(&function.code, identity, || source_of(function))?;
        let typed = signature.arguments.iter().zip(arguments);
        let values: Vec<_> = typed.map(|(cql_type, value)| Value::from_wire(cql_type, value.map(Cow::from))).collect();
        let run = sandbox::run(&compiled.program, Entry::Function(&values));
        self.account_for(&run, &compiled.account, trace);
        let result = run.outcome.and_then(|value| {
            value.to_wire(&function.returns).map_err(|cause| Halt::error(format!("its result is wrong: {cause}")))
        });
        result.map_err(|halt| self.fail(&compiled.account, &format!("Function {signature}"), halt, trace))
    }

    pub fn observe(&self, call: Call<'_>, trace: Tracer<'_>) -> Result<Progress, Failure> {
        let Call { observer, hook, .. } = call;
        let identity = (&*observer.keyspace, &*observer.name, CodeKind::Observer);
        let compiled = self.compiled(&observer.code, identity, || observer.code.text.clone())?;
        let mut run = sandbox::run(&compiled.program, Entry::Hook(call));
        if let Err(Halt::Needs(statement)) = run.outcome {
            compiled.account.spend(run.elapsed);
            return Ok(Progress::Needs(statement));
        }
        self.account_for(&run, &compiled.account, trace);
        let writes = std::mem::take(&mut run.writes);
        let halt = match run.outcome {
            Ok(Value::Boolean(false)) if matches!(hook, Hook::AfterGet | Hook::AfterScan) => {
                return Ok(Progress::Done(Verdict { row: None, writes }));
            }
            Ok(Value::Boolean(false)) if hook.name().starts_with("before") => {
                Halt::error(format!("{} refused the request", hook.name()))
            }
            Ok(row) => return Ok(Progress::Done(Verdict { row: Some(row), writes })),
            Err(halt) => halt,
        };
        Err(self.fail(&compiled.account, &format!("Observer {observer}"), halt, trace))
    }

    /// Calls a hook that can only log. Its failure is logged too.
    pub fn notify(&self, observer: &Observer, hook: Hook, arguments: [&Value<'_>; 2], trace: Tracer<'_>) {
        let now = self.clock.now();
        _ = self.observe(Call { observer, hook, arguments, role: None, sender: None, now, answers: None }, trace);
    }

    /// Counts and logs that what a hook asked for could not be done, and returns the message for the client.
    pub fn blame(&self, observer: &Observer, cause: &str, trace: Tracer<'_>) -> String {
        let account = self.journal.account(&observer.keyspace, &observer.name, CodeKind::Observer);
        self.fail(&account, &format!("Observer {observer}"), Halt::error(cause.into()), trace).to_string()
    }

    /// Whether some call has lately held up its task for long, so that requests had better not share tasks.
    #[inline]
    pub fn has_long_calls(&self) -> bool {
        let until = self.wary_until.load(Relaxed);
        until > 0 && self.clock.now().seconds().0 < until
    }

    /// For each function and observer of `schema`.
    pub fn usage(&self, schema: &Schema) -> Vec<CodeUsage> {
        self.journal.usage(schema)
    }

    pub fn report(&self, schema: &Schema) -> CodeReport {
        CodeReport { usage: self.usage(schema), lines: self.journal.lines() }
    }

    fn compiled(
        &self,
        code: &Code,
        (keyspace, name, kind): (&str, &str, CodeKind),
        source: impl FnOnce() -> String,
    ) -> Result<Arc<Compiled>, Failure> {
        if let Some(compiled) = self.compiled.get(&code.id) {
            return Ok(compiled);
        }
        let program = Program::compile(&source()).map_err(|halt| Failure::Code(halt.describe(name)))?;
        let compiled = Arc::new(Compiled { program, account: self.journal.account(keyspace, name, kind) });
        self.compiled.insert(code.id, compiled.clone());
        Ok(compiled)
    }

    fn account_for(&self, run: &Run, account: &Account, trace: Tracer<'_>) {
        account.count_call(run.elapsed, run.dropped_lines);
        for (level, message) in &run.lines {
            self.journal.log(account, *level, message, self.clock.now(), trace);
        }
        if run.was_long {
            self.wary_until.store(self.clock.now().seconds().0.saturating_add(WARY_SECONDS), Relaxed);
        }
    }

    #[cold]
    fn fail(&self, account: &Account, who: &str, halt: Halt, trace: Tracer<'_>) -> Failure {
        let failure = if matches!(halt, Halt::Busy) { Failure::Busy } else { Failure::Code(halt.describe(who)) };
        self.journal.log_error(account, &failure.to_string(), self.clock.now(), trace);
        failure
    }
}

/// Checks that a new function compiles.
pub fn check_function(function: &Function) -> Result<(), Invalid> {
    let is_name = |name: &str| {
        name.starts_with(|first: char| !first.is_ascii_digit())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
            && !KEYWORDS.contains(&name)
    };
    if let Some(name) = function.argument_names.iter().find(|name| !is_name(name)) {
        return Err(Invalid(format!("Argument {} is no name in Lua: choose another", quoted(name))));
    }
    Program::compile(&source_of(function)).map(drop).map_err(|halt| Invalid(halt.describe("The Lua code")))
}

/// The hooks that a new observer's code defines.
pub fn hooks_of(text: &str) -> Result<Vec<Hook>, Invalid> {
    let run = Program::compile(text).and_then(|program| sandbox::run(&program, Entry::Globals).outcome);
    let globals = run.map_err(|halt| Invalid(halt.describe("The Lua code")))?;
    let is_like_hook = |name: &str| ["before", "after", "on_"].iter().any(|start| name.starts_with(start));
    let mut names = globals.fields().filter_map(|(name, _)| name);
    if let Some(name) = names.find(|name| is_like_hook(name) && Hook::ALL.iter().all(|(_, known)| known != name)) {
        let known = Hook::ALL.map(|(_, name)| name).join(", ");
        return Err(Invalid(format!("There is no hook {name}: use one of {known}, or make the function local")));
    }
    Ok(Hook::ALL.into_iter().filter(|(_, name)| *globals.get(name) != Value::Nil).map(|(hook, _)| hook).collect())
}

/// The arguments are named on the first line, so that lines keep their numbers.
fn source_of(Function { argument_names, code, .. }: &Function) -> String {
    match &argument_names[..] {
        [] => code.text.clone(),
        names => format!("local {} = ...; {}", names.join(", "), code.text),
    }
}

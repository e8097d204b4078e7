//! A Luau interpreter with the libraries of `prelude.luau`, and the Rust functions behind those.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry::{Occupied, Vacant};
use std::sync::LazyLock;

use gyre_model::schema::Hook;
use gyre_ring::message::Level;
use mlua::chunk::ChunkMode;
use mlua::{Function, Lua, LuaOptions, LuaString, MultiValue, StdLib, Table, Variadic, VmState};

use super::meter::{Allowance, Meter, measure, spend_steps, with_meter};
use super::{Entry, Halt, Program, Run};
use crate::value::Exact;
use crate::{Call, Statement, Value};

/// A machine whose garbage and programs have grown beyond this is thrown away.
const MAX_IDLE_BYTES: usize = 8 << 20;
const MAX_MESSAGE_BYTES: usize = 1024;
const MAX_STATEMENT_BYTES: usize = 16 << 10;
const MAX_WRITES: usize = 1024;
/// How Lua names the user's code and our own, in errors and tracebacks.
const CODE: &str = "code";
const PRELUDE: &str = "prelude";

pub(super) struct Machine {
    lua: Lua,
    call_function: Function,
    call_hook: Function,
    list_globals: Function,
    loaded: BTreeMap<u64, Function>,
}

impl Machine {
    pub fn new() -> Self {
        Self::build().expect("the prelude is sound")
    }

    pub fn run(&mut self, program: &Program, entry: Entry<'_>, allowance: Allowance) -> Run {
        let answers = if let Entry::Hook(call) = entry { call.answers.cloned() } else { None };
        measure(allowance, answers, || self.enter(program, entry, allowance).map_err(|error| halt_of(&error)))
    }

    pub fn is_bloated(&self) -> bool {
        self.lua.used_memory() > MAX_IDLE_BYTES
    }

    fn enter(&mut self, program: &Program, entry: Entry<'_>, allowance: Allowance) -> mlua::Result<Value<'static>> {
        // Under a limit each string and field that is handed in costs a protected call. Requests have limits of their own.
        self.lua.set_memory_limit(0)?;
        let chunk = match self.loaded.entry(program.number) {
            Occupied(loaded) => &*loaded.into_mut(),
            Vacant(place) => &*place.insert(load(&self.lua, CODE, program)?),
        };
        let (way_in, arguments) = match entry {
            Entry::Function(arguments) => {
                (&self.call_function, self.lua.pack_multi((chunk, Variadic::from_iter(arguments)))?)
            }
            Entry::Globals => (&self.list_globals, self.lua.pack_multi(chunk)?),
            Entry::Hook(Call { hook, arguments: [row, detail], role, sender, now, .. }) => {
                let may_change = matches!(hook, Hook::BeforePut | Hook::AfterGet | Hook::AfterScan);
                let arguments = (chunk, hook.name(), may_change, role, sender, now.0 / 1000, row, detail);
                (&self.call_hook, self.lua.pack_multi(arguments)?)
            }
        };
        self.lua.set_memory_limit(self.lua.used_memory() + allowance.bytes)?;
        let result = way_in.call(arguments)?;
        self.lua.set_memory_limit(0)?;
        self.lua.unpack(result)
    }

    fn build() -> mlua::Result<Self> {
        static PROGRAM: LazyLock<Program> =
            LazyLock::new(|| Program::compile(include_str!("prelude.luau")).expect("the prelude compiles"));
        let libraries = StdLib::STRING | StdLib::TABLE | StdLib::MATH | StdLib::UTF8 | StdLib::BIT;
        let lua = Lua::new_with(libraries, LuaOptions::default())?;
        Exact::install(&lua)?;
        let (call_function, call_hook, list_globals) = load(&lua, PRELUDE, &PROGRAM)?.call(native_functions(&lua)?)?;
        // It lets the prelude call built-in functions directly. Users' code has other globals.
        lua.globals().set_safeenv(true);
        lua.set_interrupt(|_| spend_steps(1).map(|()| VmState::Continue));
        Ok(Self { lua, call_function, call_hook, list_globals, loaded: BTreeMap::new() })
    }
}

fn load(lua: &Lua, name: &str, program: &Program) -> mlua::Result<Function> {
    lua.load(&program.bytecode[..]).set_name(format!("={name}")).set_mode(ChunkMode::Binary).into_function()
}

fn native_functions(lua: &Lua) -> mlua::Result<Table> {
    let log = |_: &Lua, (level, message): (usize, LuaString)| {
        let message = shortened(&message.as_bytes());
        with_meter(|meter| meter.log(Level::ALL[level - 1], message))
    };
    let query = |lua: &Lua, arguments: MultiValue| {
        let statement = statement(lua, arguments)?;
        let find = |meter: &mut Meter| {
            let answer = meter.answers.iter().flatten().find(|answer| answer.0 == statement).cloned();
            if answer.is_none() {
                meter.halt(Halt::Needs(statement));
            }
            answer
        };
        lua.pack(&with_meter(find)?.expect("the call is not halted").1)
    };
    let execute = |lua: &Lua, arguments: MultiValue| {
        let statement = statement(lua, arguments)?;
        with_meter(|meter| match meter.writes.len() {
            MAX_WRITES => meter.halt(Halt::error(format!("a call may make {MAX_WRITES} writes"))),
            _ => meter.writes.push(statement),
        })
    };
    // What `pcall` shows of an error. Running out of memory is no more to be caught than running out of time.
    let caught = |lua: &Lua, error: mlua::Value| match &error {
        mlua::Value::String(text) if *text == "not enough memory" => {
            with_meter(|meter| meter.halt(Halt::Memory)).map(|()| mlua::Nil)
        }
        mlua::Value::Error(error) => match halt_of(error) {
            Halt::Error { message, .. } => lua.pack(message),
            halt => with_meter(|meter| meter.halt(halt)).map(|()| mlua::Nil),
        },
        _ => Ok(error),
    };
    lua.create_table_from([
        ("log", lua.create_function(log)?),
        ("query", lua.create_function(query)?),
        ("execute", lua.create_function(execute)?),
        ("caught", lua.create_function(caught)?),
        ("exact", lua.create_function(|lua, number: Exact| number.boxed()?.interned(lua))?),
        ("large_search", lua.create_function(|_, size| with_meter(|meter| meter.begin_large_search(size)))?),
    ])
}

fn statement(lua: &Lua, arguments: MultiValue) -> mlua::Result<Statement> {
    if with_meter(|meter| meter.answers.is_none())? {
        return Err(mlua::Error::runtime("this hook cannot use the database: it can only log"));
    }
    let mut values = arguments.into_iter().map(|argument| lua.unpack(argument));
    match values.next().transpose()? {
        Some(Value::Bytes(text)) if text.len() <= MAX_STATEMENT_BYTES => Ok(Statement {
            text: String::from_utf8(text.into_owned()).map_err(|_| mlua::Error::runtime("CQL must be UTF-8"))?,
            values: values.collect::<Result<_, _>>()?,
        }),
        _ => Err(mlua::Error::runtime(format!("db takes up to {MAX_STATEMENT_BYTES} bytes of CQL, and then values"))),
    }
}

/// The line is the one that the message starts with, or else the user's innermost in the traceback.
fn halt_of(error: &mlua::Error) -> Halt {
    let line_in = |text: &str| text.split(|it: char| !it.is_ascii_digit()).next()?.parse().ok();
    let innermost = |traceback: &str| line_in(traceback.split_once(&format!("\t{CODE}:"))?.1);
    match error {
        mlua::Error::MemoryError(_) => Halt::Memory,
        mlua::Error::BadArgument { cause, .. } => halt_of(cause),
        mlua::Error::CallbackError { traceback, cause } => match halt_of(cause) {
            Halt::Error { line, message } => Halt::Error { line: line.or(innermost(traceback)), message },
            halt => halt,
        },
        mlua::Error::RuntimeError(text) => {
            let (text, traceback) = text.rsplit_once("\nstack traceback:").unwrap_or((text, ""));
            let placed = |name: &str| text.strip_prefix(name)?.strip_prefix(':')?.split_once(": ");
            let line = placed(CODE).and_then(|(line, _)| line_in(line)).or(innermost(traceback));
            let message = placed(CODE).or(placed(PRELUDE)).map_or(text, |(_, message)| message);
            Halt::Error { line, message: shortened(message.as_bytes()) + cure_for(message) }
        }
        other => Halt::error(shortened(other.to_string().as_bytes())),
    }
}

/// For Luau's own errors about an exact number where a plain one is wanted.
fn cure_for(message: &str) -> &'static str {
    if message.starts_with("attempt to compare") && message.contains("Exact") {
        ": a decimal or large integer compares only with its like, so write exact(a) < exact(b)"
    } else if message.ends_with("got Exact)") {
        ": pass a decimal or large integer through tostring, or through tonumber, which may round it"
    } else {
        ""
    }
}

fn shortened(message: &[u8]) -> String {
    match message.split_at_checked(MAX_MESSAGE_BYTES) {
        Some((start, [_, ..])) => format!("{}...", String::from_utf8_lossy(start)),
        _ => String::from_utf8_lossy(message).into_owned(),
    }
}

//! The sandbox and its values, through functions. The simulation tests observers and aggregates.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use gyre_model::CqlType::{self, *};
use gyre_model::schema::{Code, Function, Hook, Signature};
use gyre_model::types::{UserType, json};
use gyre_model::{Clock, Timestamp};

use crate::{Runtime, check_function, hooks_of};

struct Stopped;

impl Clock for Stopped {
    fn now(&self) -> Timestamp {
        Timestamp(1_800_000_000_000_000)
    }
}

/// Of the arguments `a` and `b`, or as many as there are types for.
fn function(arguments: &[CqlType], returns: &CqlType, text: &str) -> Function {
    static MADE: AtomicU64 = AtomicU64::new(0);
    Function {
        signature: Signature { keyspace: "ks".into(), name: "f".into(), arguments: arguments.into() },
        argument_names: ["a", "b"][..arguments.len()].iter().map(|&name| name.into()).collect(),
        returns: returns.clone(),
        is_called_on_null: true,
        code: Code { id: uuid::Uuid::from_u64_pair(0, MADE.fetch_add(1, Relaxed)), text: text.into() },
    }
}

/// Arguments and the result are JSON. A failure is its message.
fn call(function: &Function, arguments: &[&str]) -> String {
    let typed = function.signature.arguments.iter().zip(arguments);
    let values: Vec<_> = typed.map(|(cql_type, text)| json::parse(cql_type, text).unwrap()).collect();
    let values: Vec<_> = values.iter().map(Option::as_deref).collect();
    match Runtime::new(Arc::new(Stopped)).call(function, &values, None) {
        Ok(value) => {
            let mut text = String::new();
            json::write(&function.returns, value.as_deref(), &mut text);
            text
        }
        Err(failure) => failure.to_string(),
    }
}

fn run(returns: &CqlType, text: &str) -> String {
    call(&function(&[], returns, text), &[])
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}

fn address() -> CqlType {
    let fields = vec![("city".into(), Text), ("zips".into(), CqlType::set(BigInt).frozen())];
    User { definition: Arc::new(UserType { keyspace: "ks".into(), name: "address".into(), fields }), frozen: true }
}

#[test]
fn every_type_reaches_lua_in_its_documented_form_and_comes_back_the_same() {
    let vector = Vector { element: Arc::new(Float), dimension: 2 };
    for (cql_type, value, expression, seen) in [
        (Ascii, r#""a""#, "a", "string a"),
        (Text, r#""서울""#, "utf8.len(a)", "number 2"),
        (Blob, r#""0x00ff""#, "a:byte(2)", "number 255"),
        (Boolean, "false", "a", "boolean false"),
        (TinyInt, "-128", "a", "number -128"),
        (SmallInt, "32767", "a", "number 32767"),
        (Int, "-2147483648", "a", "number -2147483648"),
        (Int, "null", "a", "nil nil"),
        (BigInt, "4503599627370495", "a", "number 4503599627370495"),
        (BigInt, "-9223372036854775808", "a", "userdata -9223372036854775808"),
        (Counter, "9007199254740993", "a", "userdata 9007199254740993"),
        (VarInt, "7", "a", "number 7"),
        (VarInt, "123456789012345678901234567890", "a", "userdata 123456789012345678901234567890"),
        (Decimal, "1.50", "a", "userdata 1.50"),
        (Float, "0.5", "a", "number 0.5"),
        (Double, "-0.0", "1 / a", "number -inf"),
        (Double, "1.0E300", "a", "number 1e+300"),
        (CqlType::Timestamp, r#""2024-02-29 00:00:00.001Z""#, "a", "number 1709164800001"),
        (Date, r#""2024-02-29""#, "a", "string 2024-02-29"),
        (Time, r#""00:00:01.000000001""#, "a", "number 1000000001"),
        (Duration, r#""1mo2d3h""#, "a", "string 1mo2d3h"),
        (Inet, r#""10.0.0.1""#, "a", "string 10.0.0.1"),
        (Uuid, r#""00000000-0000-4000-8000-00000000000a""#, "#a", "number 36"),
        (TimeUuid, r#""00000000-0000-1000-8000-00000000000a""#, "a:sub(-2)", "string 0a"),
        (CqlType::list(Int), "[3, 1, 3]", "table.concat(a)", "string 313"),
        (CqlType::list(Int), "[]", "#a", "number 0"),
        (CqlType::set(Text), r#"["a", "b"]"#, "a[2]", "string b"),
        (CqlType::map(Text, CqlType::list(Int)), r#"{"x": [1], "y": [2, 3]}"#, "a.y[2]", "number 3"),
        (CqlType::map(BigInt, Int), r#"{"1": 2, "9223372036854775807": 3}"#, "a[1]", "number 2"),
        (Tuple([Int, Text, Int].into()), "[1, null, 3]", "a[3]", "number 3"),
        (vector, "[1.5, 2.0]", "a[1]", "number 1.5"),
        (address(), r#"{"city": null, "zips": [9007199254740993]}"#, "a.zips[1]", "userdata 9007199254740993"),
    ] {
        let arguments = [cql_type.clone()];
        let look = format!("local seen = {expression} return type(seen) .. ' ' .. tostring(seen)");
        assert_eq!(call(&function(&arguments, &Text, &look), &[value]), format!("\"{seen}\""), "{cql_type}");
        assert_eq!(call(&function(&arguments, &cql_type, "return a"), &[value]), value, "{cql_type}");
    }
}

#[test]
fn arithmetic_keeps_every_bit_or_fails() {
    let compute = |cql_type: CqlType, text: &str, a, b| {
        call(&function(&[cql_type.clone(), cql_type.clone()], &cql_type, &format!("return {text}")), &[a, b])
    };
    for (text, a, b, result) in [
        ("a + b", "9007199254740993", "1", "9007199254740994"),
        ("a + b", "4503599627370495", "4503599627370494", "9007199254740989"),
        ("a - b", "-9223372036854775807", "1", "-9223372036854775808"),
        ("exact(a) * b", "3000000001", "3000000001", "9000000006000000001"),
        ("a // b", "-9007199254740993", "2", "-4503599627370497"),
        ("a % b", "-9007199254740993", "10", "7"),
        ("-a", "9223372036854775807", "0", "-9223372036854775807"),
        ("if a % 2 == 1 and exact(b) < a then #('x' .. a) else 0", "9007199254740993", "5", "17"),
        ("if a == b then 1 else 0", "9007199254740993", "9007199254740993", "1"),
        ("exact('9007199254740993') + tonumber(exact(b))", "0", "2", "9007199254740995"),
    ] {
        assert_eq!(compute(BigInt, text, a, b), result, "{text}");
    }
    assert_eq!(compute(Decimal, "a + b + 0.1", "0.10", "0.2"), "0.40");
    assert_eq!(compute(Decimal, "a / b", "1", "8"), "0.125");
    assert_has(&compute(BigInt, "a * b", "3000000001", "3000000001"), "compute with exact(x)");
    assert_has(&compute(BigInt, "a + b", "9223372036854775807", "1"), "9223372036854775808 is no bigint");
    assert_has(&compute(BigInt, "a // b", "9223372036854775807", "0"), "line 1: division by zero");
    assert_has(&compute(Int, "a + b", "2147483647", "1"), "2147483648 is no int");
    assert_has(&compute(Int, "a / b", "1", "2"), "0.5 is no int");
}

#[test]
fn an_exact_number_finds_its_entry_in_a_table() {
    for (key_type, key) in [(BigInt, "9007199254740993"), (Decimal, "1.50")] {
        let counts = CqlType::map(key_type.clone(), Int);
        let tally = function(&[counts.clone(), key_type], &counts, "a[b] += 1 a[exact(tostring(b + 0))] += 1 return a");
        assert_eq!(call(&tally, &[&format!(r#"{{"{key}": 1}}"#), key]), format!(r#"{{"{key}": 3}}"#));
    }
    assert_has(&run(&CqlType::map(Decimal, Int), "return {[exact('1.0')] = 1, [1] = 2}"), "are one key");
}

#[test]
fn mixing_exact_and_plain_numbers_names_the_cure() {
    assert_has(&run(&Boolean, "return exact('1.5') > 1"), "write exact(a) < exact(b)");
    assert_has(&run(&Int, "return math.floor(exact('1.5'))"), "through tonumber");
}

#[test]
fn a_result_that_does_not_fit_its_type_is_refused() {
    for (cql_type, text, cause) in [
        (Int, "return '1'", "'1' is no int"),
        (Int, "return 0 / 0", "NaN"),
        (Text, "return '\\255'", "not valid UTF-8"),
        (Text, "return {}", "a table is no text"),
        (Text, "return print", "a function is no value"),
        (Uuid, "return 'x'", "not a valid uuid"),
        (CqlType::list(Int), "return {1, nil, 3}", "its positions, and not 3"),
        (CqlType::set(Text), "return {x = true}", "its positions, and not 'x'"),
        (Tuple([Int].into()), "return {1, 2}", "its positions, and not 2"),
        (address(), "return {town = 'x'}", "its fields, and not 'town'"),
        (Blob, "return ('x'):rep(17 * 2^20)", "the limit is 16777216"),
        (CqlType::list(Int), "local t = {} t[1] = t return t", "contains itself"),
        (CqlType::list(Int), "local t = {} for _ = 1, 1e4 do t = {t} end return t", "nested 80 deep"),
        (CqlType::list(Int), "local t = ('x'):rep(1e5) for _ = 1, 60 do t = {t, t} end return t", "out of memory"),
    ] {
        assert_has(&run(&cql_type, text), cause);
    }
}

#[test]
fn errors_name_their_line() {
    assert_eq!(run(&Int, "\n\nerror('no')"), "Function ks.f(), line 3: no");
    assert_eq!(run(&Int, "\r\nerror('no', 0)"), "Function ks.f(), line 2: no");
    assert_has(&run(&Int, "\nreturn ('x'):match('(')"), "line 2: unfinished capture");
    assert_has(&run(&Int, "\nreturn exact('x')"), "line 2: 'x' is not a valid decimal");
    assert!(run(&Int, "error(('x'):rep(1e6))").len() < 1100);
    assert_has(&run(&Text, "return select(2, pcall(exact, {}))"), "\"a table is no number\"");

    let check = |text: &str| check_function(&function(&[Int], &Int, text)).unwrap_err().0;
    assert_has(&check("\n\nreturn a +"), "The Lua code, line 3: ");
    assert_has(&check(&format!("return {}1{}", "(".repeat(20_000), ")".repeat(20_000))), "recursion depth");
    assert_has(&check(&format!("return a{}", "+a".repeat(30_000))), "recursion depth");
    assert_has(&check(&" ".repeat(70_000)), "64 KiB");
}

#[test]
fn code_reaches_nothing_outside() {
    let names = "io os debug require loadstring load dofile getfenv setfenv _G coroutine collectgarbage gcinfo newproxy \
        buffer db request math.random";
    for name in names.split(' ') {
        assert_eq!(run(&Boolean, &format!("return {name} == nil")), "true", "{name}");
    }
}

#[test]
fn no_state_passes_from_one_call_to_the_next() {
    let counting = function(&[], &Int, "function up() n = (n or 0) + 1 end up() return n");
    let runtime = Runtime::new(Arc::new(Stopped));
    for _ in 0..3 {
        assert_eq!(runtime.call(&counting, &[], None), Ok(Some(vec![0, 0, 0, 1])));
    }
    assert_eq!(run(&Int, "return n"), "null");
    for text in [
        "string.leak = 1",
        "rawset(math, 'pi', 3)",
        "log.info = nil",
        "getmetatable('').__index = {}",
        "setmetatable(table, {})",
        "table.clear(utf8)",
    ] {
        assert_has(&run(&Int, text), "readonly table");
    }
    assert_has(&run(&Int, "getmetatable(exact(1)).__add = nil"), "attempt to index boolean");
}

#[test]
fn endless_code_is_stopped() {
    for text in [
        "while true do pcall(function() while true do end end) end",
        "xpcall(function() while true do end end, function() return 1 end) return 1",
        "return #('a'):rep(40):match(('a*'):rep(40) .. 'b')",
        "return ('a'):rep(4e6):find(('a'):rep(2e6) .. 'b', 1, true)",
        "return ('a'):rep(1e6):find('[' .. ('b'):rep(1e6) .. 'a]*$')",
        "local s = ('a'):rep(1e6) while true do s:upper() end",
    ] {
        assert_has(&run(&Int, text), "ran too long");
    }
    // More than the short allowance is not too much.
    assert_eq!(run(&Int, "local n = 0 for _ = 1, 50000 do n += 1 end return n"), "50000");
}

#[test]
fn greedy_code_is_stopped() {
    for (text, cause) in [
        ("return ('x'):rep(1e9)", "ran out of memory"),
        ("pcall(string.rep, 'x', 1e9) return 1", "ran out of memory"),
        ("local s = 'x' while true do s ..= s end", "ran out of memory"),
        ("local t = {} while true do t[#t + 1] = table.create(1e5) end", "ran out of memory"),
        ("local n = exact('1e20') while true do n *= n end", "may have 10000 digits"),
        ("local function f() return 1 + f() end return f()", "stack overflow"),
        ("local function f() return (('x'):gsub('x', f)) end return f()", "stack overflow"),
    ] {
        assert_has(&run(&Int, text), cause);
    }
    assert_eq!(run(&Int, "return select(2, pcall(function() return #('x'):rep(4e6) end))"), "4000000");
}

#[test]
fn an_observers_hooks_are_the_global_functions_it_defines() {
    let text = "function after_get() end after_scan = after_get function helper() end local function on_x() end";
    assert_eq!(hooks_of(text), Ok(vec![Hook::AfterGet, Hook::AfterScan]));
    assert_has(&hooks_of("function before_insert() end").unwrap_err().0, "There is no hook before_insert");
    assert_has(&hooks_of("\nerror('early')").unwrap_err().0, "line 2: early");
    assert!(Hook::ALL.iter().all(|(hook, name)| hook.name() == *name));
}

use super::*;
use crate::ast::*;

fn select(text: &str) -> Select {
    let Statement::Select(select) = parse(text).unwrap().statement else { panic!("{text} is no SELECT") };
    *select
}

fn modification(text: &str) -> Modification {
    let Statement::Modify(modification) = parse(text).unwrap().statement else { panic!("{text} is no write") };
    modification
}

/// An expression with its structure spelled out.
fn shape(expression: &Expression) -> String {
    let all = |items: &[Expression]| items.iter().map(shape).collect::<Vec<_>>().join(" ");
    let optional = |bound: &Option<Box<Expression>>| bound.as_deref().map(shape).unwrap_or_default();
    match expression {
        Expression::Literal(Literal { kind: LiteralKind::Integer, text }) | Expression::Column(text) => text.clone(),
        Expression::Literal(Literal { kind, text }) => format!("{kind:?}:{text}"),
        Expression::Arithmetic(left, operator, right) => {
            format!("<{} {} {}>", shape(left), operator.symbol(), shape(right))
        }
        Expression::Negate(inner) => format!("negate({})", shape(inner)),
        Expression::Tuple(items) => format!("tuple({})", all(items)),
        Expression::List(items) => format!("list({})", all(items)),
        Expression::Set(items) => format!("set({})", all(items)),
        Expression::Map(entries) => {
            entries.iter().map(|(key, value)| format!("{{{} {}}}", shape(key), shape(value))).collect()
        }
        Expression::Call(function, arguments) => format!("{function}({})", all(arguments)),
        Expression::Hint(_, inner) => format!("hint({})", shape(inner)),
        Expression::Field(whole, field) => format!("field({} {field})", shape(whole)),
        Expression::Element(whole, key) => format!("element({} {})", shape(whole), shape(key)),
        Expression::Slice(whole, from, to) => format!("slice({} {}..{})", shape(whole), optional(from), optional(to)),
        other => format!("{other:?}"),
    }
}

#[test]
fn expressions_take_their_shape() {
    for (text, expected) in [
        ("a - b - c * d % 2 + -1", "<<<a - b> - <<c * d> % 2>> + -1>"),
        ("-a * (b+1)", "<negate(a) * tuple(<b + 1>)>"),
        ("a-1", "<a - 1>"),
        ("(a) - 1", "<tuple(a) - 1>"),
        ("(int) -1 + 2", "<hint(-1) + 2>"),
        ("(ks.u) {f: 1, \"G\": :g}", "hint({f 1}{G Marker(0)})"),
        ("(set<int>) {}", "hint(set())"),
        ("{1:2}", "{1 2}"),
        ("u.f[1].g", "field(element(field(u f) 1) g)"),
        ("s[1..2]", "slice(s 1..2)"),
        ("s[1.5..]", "slice(s Float:1.5..)"),
        ("ks.f(A, \"B\")", "ks.f(a B)"),
        ("COUNT(1)", "CountRows"),
        ("[1., 1e3, -nan, INFINITY]", "list(Float:1. Float:1e3 Float:-NaN Float:Infinity)"),
        ("['a''b', $$'$ $$, '', 0Xab, False]", "list(String:a'b String:'$  String: Hex:ab Boolean:false)"),
        ("[-1h30m, 1mo, 1d, P1Y, P1]", "list(Duration:-1h30m Duration:1mo Duration:1d Duration:P1Y p1)"),
        ("1e345678-2345-6789-abcd-ef0123456789", "Uuid:1e345678-2345-6789-abcd-ef0123456789"),
        ("deadbeef-1", "<deadbeef - 1>"),
        ("12345678-1234-1", "<<12345678 - 1234> - 1>"),
    ] {
        assert_eq!(shape(&select(&format!("SELECT {text} FROM t")).selectors[0].expression), expected, "{text}");
    }
}

#[test]
fn and_binds_before_or_and_both_are_flat() {
    fn shape(condition: &Condition) -> String {
        let all = |parts: &[Condition], joint| parts.iter().map(shape).collect::<Vec<_>>().join(joint);
        match condition {
            Condition::Relation(Relation { left: Operand::Column(name), .. }) => name.clone(),
            Condition::Relation(other) => format!("{:?}", other.left),
            Condition::And(parts) => format!("({})", all(parts, "&")),
            Condition::Or(parts) => format!("({})", all(parts, "|")),
        }
    }
    for (text, expected) in [
        ("a=1 AND b=1 OR c=1", "((a&b)|c)"),
        ("a=1 AND (b=1 OR c=1)", "a (b|c)"),
        ("((a=1 AND (b=1))) AND c BETWEEN 1 AND 2 AND d=1", "a b c d"),
        ("(a=1 OR b=1) OR (c=1 OR d=1 AND e=1)", "(a|b|c|(d&e))"),
        ("((a) > (1))", "Columns([\"a\"])"),
    ] {
        let conditions = select(&format!("SELECT * FROM t WHERE {text}")).conditions;
        assert_eq!(conditions.iter().map(shape).collect::<Vec<_>>().join(" "), expected, "{text}");
    }
}

#[test]
fn an_assigned_column_is_an_operand_of_the_topmost_operator() {
    let update =
        modification("UPDATE t SET a = a + 1 - 2, b -= 1, c = [1] + [2] + c, d = d -1, e = f(1) + 1 WHERE k = 1");
    let Action::Update(assignments) = update.action else { panic!("it is an UPDATE") };
    let shapes: Vec<_> = assignments.iter().map(|assignment| shape(&assignment.value)).collect();
    assert_eq!(shapes, ["<a + <1 - 2>>", "<b - 1>", "<<list(1) + list(2)> + c>", "<d - 1>", "<f(1) + 1>"]);
}

#[test]
fn markers_are_numbered_in_the_order_of_the_text() {
    let text = "UPDATE t USING TIMESTAMP :At AND TTL ? SET a = :\"A\" WHERE k IN ?";
    assert_eq!(parse(text).unwrap().markers, [Some("at".into()), None, Some("A".into()), None]);
    let Modification { using, conditions, .. } = modification(text);
    assert_eq!(using, Using { timestamp: Some(Expression::Marker(0)), ttl: Some(Expression::Marker(1)) });
    assert!(matches!(conditions[..], [Condition::Relation(Relation { right: Right::ListMarker(3), .. })]));
}

#[test]
fn json_and_distinct_are_also_names() {
    for (text, expected) in
        [("json", (false, false)), ("json distinct", (true, false)), ("distinct json", (false, true))]
    {
        let select = select(&format!("SELECT {text} FROM t"));
        assert_eq!((select.json, select.distinct), expected, "{text}");
    }
}

#[test]
fn a_syntax_error_says_where_and_what_was_expected() {
    for (text, expected) in [
        ("SELECT *\r\n  FORM t", "line 2, column 3: expected FROM, but found 'FORM'"),
        ("\u{feff}USE 1", "line 1, column 5: expected a name, but found '1'"),
        ("SELECT '서울' FROM -- t", "line 1, column 17: expected a name, but found the end of the statement"),
        ("USE a b", "line 1, column 7: expected the end of the statement, but found 'b'"),
        ("USE a; USE b", "line 1, column 8: expected the end of the statement, but found 'USE'"),
        ("USE “a”", "line 1, column 5: expected a name, but found the character '“'"),
        ("INSERT INTO t (a) VALUES ('x)", "line 1, column 27: this is never closed: 'x)"),
        ("INSERT INTO t (a b)", "line 1, column 18: expected ',' or ')', but found 'b'"),
        ("INSERT INTO t (a) VALUES ({1: 2, 3})", "line 1, column 35: expected ':', but found '}'"),
        (
            "DELETE FROM t WHERE a = \"x\"",
            "line 1, column 25: expected a value, but found \"x\": a string goes in single quotes",
        ),
        (
            "SELECT order FROM t",
            "line 1, column 8: expected '*' or a name, but found 'order', which is reserved: write \"order\" to use it as a name",
        ),
        ("ALTER TABLE t WITH a = 1 AND A = 2", "line 1, column 30: the option a is given twice: keep one"),
        (
            "UPDATE t SET a = b + 1",
            "line 1, column 18: an assignment to a can add to or subtract from only that column",
        ),
    ] {
        assert_eq!(parse(text), Err(Error::Syntax(expected.into())), "{text}");
    }
}

#[test]
fn missing_features_are_refused_by_name() {
    for (text, feature) in [
        ("CREATE MATERIALIZED VIEW v AS SELECT * FROM t", "materialized views"),
        ("SELECT * FROM t ORDER BY v ANN OF [1.0] LIMIT 1", "vector search"),
        ("CREATE ROLE r WITH ACCESS TO DATACENTERS {'a'}", "datacenters"),
        ("GRANT EXECUTE ON ALL MBEANS TO u", "JMX"),
        ("ADD IDENTITY 'x' TO ROLE r", "identities"),
        ("CREATE FUNCTION f() CALLED ON NULL INPUT RETURNS int LANGUAGE java AS 'return 1;'", "language java"),
        ("CREATE TRIGGER x ON t USING 'c'", "triggers"),
        ("CREATE TABLE t (a int MASKED WITH DEFAULT)", "masking"),
        ("ALTER TABLE t ALTER a DROP MASKED", "masking"),
        ("SELECT * FROM t WHERE expr(ix, 'q')", "custom index expressions"),
    ] {
        assert!(matches!(parse(text), Err(Error::Invalid(message)) if message.contains(feature)), "{text}");
    }
}

#[test]
fn nesting_is_limited_before_the_stack_is() {
    for (start, opening, middle, closing, end) in [
        ("SELECT ", "(", "a", ")", " FROM t"),
        ("SELECT ", "{1:", "a", "}", " FROM t"),
        ("SELECT ", "f(", "a", ")", " FROM t"),
        ("SELECT ", "- ", "a", "", " FROM t"),
        ("SELECT ", "(int)", "a", "", " FROM t"),
        ("SELECT ", "", "a", "+a", " FROM t"),
        ("SELECT ", "", "a", ".f", " FROM t"),
        ("SELECT * FROM t WHERE ", "(a=1 OR a=1 AND ", "a=1", ")", ""),
        ("ALTER TABLE t ADD a ", "list<", "int", ">", ""),
    ] {
        let nested = |levels| parse(&[start, &opening.repeat(levels), middle, &closing.repeat(levels), end].concat());
        assert!(nested(MAX_DEPTH - 5).is_ok(), "{opening}{closing}");
        for levels in [MAX_DEPTH + 1, 10_000] {
            assert!(matches!(nested(levels), Err(Error::Invalid(message)) if message.contains("nesting")), "{opening}");
        }
    }
    // No part is deep, but each chain hangs from the far end of the next.
    let chains = format!("SELECT {}a{} FROM t", "(".repeat(20), format!("{})", "+a".repeat(20)).repeat(20));
    assert!(matches!(parse(&chains), Err(Error::Invalid(_))));
}

#[test]
fn long_flat_input_takes_no_stack() {
    for (start, repeated, end) in [
        ("SELECT * FROM t WHERE a=1", " AND a=1", ""),
        ("SELECT * FROM t WHERE a=1", " OR a=1", ""),
        ("SELECT '", "서''", "' FROM t"),
        ("SELECT ", "1µs", " FROM t"),
        ("SELECT ", "1", " FROM t"),
        ("USE a", " /**/ --\n\u{feff}", ""),
    ] {
        assert!(parse(&[start, &repeated.repeat(30_000), end].concat()).is_ok(), "{repeated}");
    }
}

#[test]
fn size_is_limited() {
    for (text, unit) in [
        (" ".repeat(MAX_STATEMENT_BYTES + 1), "bytes"),
        (";".repeat(MAX_TOKENS + 1), "words and symbols"),
        (format!("SELECT ?{} FROM t", ",?".repeat(MAX_MARKERS)), "bind markers"),
    ] {
        assert!(matches!(parse(&text), Err(Error::Invalid(message)) if message.contains(unit)), "{unit}");
    }
}

#[test]
fn every_form_of_the_grammar_parses() {
    let pieces: Vec<_> = crate::script::split(include_str!("../../tests/statements.cql")).collect();
    assert!(pieces.len() > 60);
    for piece in pieces {
        assert_eq!(parse(piece.text).err(), None, "line {}", piece.line);
    }
}

#[test]
fn fuzzed_text_is_parsed_or_refused_with_a_place() {
    let pieces = crate::script::split(include_str!("../../tests/statements.cql"));
    let samples: Vec<_> = pieces.map(|piece| piece.text.into()).collect();
    let (mut parsed, mut refused) = (0, 0);
    crate::fuzz::run(&samples, |input, _| {
        let text = String::from_utf8_lossy(input);
        let statements = crate::script::split(&text).count();
        match parse(&text) {
            Ok(_) => parsed += 1,
            Err(Error::Syntax(message)) if message.starts_with("line ") => return refused += 1,
            Err(Error::Invalid(_)) => return,
            Err(other) => panic!("{other:?}"),
        }
        assert_eq!(statements, 1);
    });
    assert!(parsed * 50 > refused && refused > 0, "{parsed} parsed and {refused} refused");
}

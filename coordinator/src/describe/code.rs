//! The statements that create users' code.

use gyre_model::Table;
use gyre_model::schema::{Code, Function, Observer, Signature, UserAggregate, Watched, quoted};
use gyre_model::types::text;

pub(super) fn create_function(function: &Function) -> String {
    let Signature { keyspace, name, arguments } = &function.signature;
    let declared = function.argument_names.iter().zip(arguments).map(|(name, it)| format!("{} {it}", quoted(name)));
    format!(
        "CREATE FUNCTION {}.{}({})\n    {} ON NULL INPUT\n    RETURNS {}\n    {};",
        quoted(keyspace),
        quoted(name),
        declared.collect::<Vec<_>>().join(", "),
        if function.is_called_on_null { "CALLED" } else { "RETURNS NULL" },
        function.returns,
        body(&function.code)
    )
}

pub(super) fn create_aggregate(aggregate: &UserAggregate) -> String {
    let name = |function: &Function| quoted(&function.signature.name).into_owned();
    let clauses = [
        ("SFUNC", Some(name(&aggregate.state_function))),
        ("STYPE", Some(aggregate.state_type().to_string())),
        ("MERGEFUNC", aggregate.merge_function.as_deref().map(name)),
        ("FINALFUNC", aggregate.final_function.as_deref().map(name)),
        ("INITCOND", aggregate.initial_state.as_deref().map(|it| text::literal(aggregate.state_type(), Some(it)))),
    ];
    let clauses = clauses.into_iter().filter_map(|(word, value)| Some(format!("\n    {word} {}", value?)));
    format!("CREATE AGGREGATE {}{};", aggregate.signature, clauses.collect::<String>())
}

pub(super) fn create_observer(table: Option<&Table>, observer: &Observer) -> String {
    let on = match table {
        Some(table) => table.to_string(),
        None if observer.watches() == Watched::Schema => "SCHEMA".into(),
        None => "NODE".into(),
    };
    format!("CREATE OBSERVER {observer} ON {on}\n    {};", body(&observer.code))
}

fn body(Code { text, .. }: &Code) -> String {
    if text.contains("$$") || text.ends_with('$') {
        format!("LANGUAGE lua\n    AS {}", text::string_literal(text))
    } else {
        format!("LANGUAGE lua\n    AS $${text}$$")
    }
}

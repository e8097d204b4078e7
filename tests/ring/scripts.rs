//! Runs `tests/scripts/*.cql`: statements, each followed by what it gives in lines that begin with `-->`.
//!
//! ```text
//! SELECT a, b FROM t;
//! --> a | b
//! --> 1 | null
//! DROP TABLE nope;
//! --> Invalid: Table example.nope does not exist
//! ```
//!
//! A script starts in an empty keyspace named after its file, with two replicas on a ring of three nodes. Each read
//! is repeated at small page sizes and at ONE and ALL, and must give the same. A script with a line such as
//! `-- kinds: sai sasi` runs once for each, with that in place of `$kind`.
//!
//! | Variable | Effect |
//! |---|---|
//! | `SCRIPT=word` | runs only the scripts with that in their names |
//! | `REWRITE=1` | writes what Gyre gave into the scripts; read the diff before you commit it |

use std::path::{Path, PathBuf};

use futures::future::join_all;
use gyre::client::{Client, Error};
use scylla::statement::Consistency;

use crate::harness::{Cql, Ring, patiently};

const OUTPUT: &str = "-->";
const REREADS: [(Consistency, i32); 3] = [(Consistency::One, 5000), (Consistency::One, 1), (Consistency::All, 2)];

#[tokio::test]
async fn scripts_give_their_expected_output() {
    let wanted = std::env::var("SCRIPT").unwrap_or_default();
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/scripts");
    let mut paths: Vec<PathBuf> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "cql") && name(path).contains(&wanted));
    assert!(!paths.is_empty(), "no script has '{wanted}' in its name");

    let ring = Ring::start(3).await;
    let checks = paths.iter().map(async |path| check(path, ring.client(name(path).len() % 3).await).await);
    let failures: Vec<String> = join_all(checks).await.into_iter().flatten().collect();
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

/// Returns a message for each statement that gave something else than the script says.
async fn check(path: &Path, mut client: Client) -> Vec<String> {
    let script = std::fs::read_to_string(path).unwrap();
    let mut steps = steps(&script);
    let kinds = script.lines().find_map(|line| line.strip_prefix("-- kinds:")).unwrap_or("-");
    let mut failures = Vec::new();
    for (round, kind) in kinds.split_whitespace().enumerate() {
        let rewrites = round == 0 && std::env::var_os("REWRITE").is_some();
        client.keyspace(name(path), 2).await;
        for step in &mut steps {
            let Some(statement) = step.statement.map(|text| text.replace("$kind", kind)) else { continue };
            for (attempt, (how, output)) in outputs(&mut client, &statement).await.into_iter().enumerate() {
                if rewrites && attempt == 0 {
                    step.expected = output;
                } else if output != step.expected {
                    let (place, expected) = (format!("{}:{}", path.display(), step.line), &step.expected);
                    failures.push(format!(
                        "{place} ({kind}, {how})\n{statement}\nshould give\n{expected}but gave\n{output}"
                    ));
                    break;
                }
            }
        }
        client.run(&format!("DROP KEYSPACE IF EXISTS {}", name(path))).await;
        if rewrites {
            std::fs::write(path, steps.iter().flat_map(|step| [step.text, &step.expected]).collect::<String>())
                .unwrap();
        }
    }
    failures
}

/// A statement with the comments before it, and the output after it.
struct Step<'a> {
    text: &'a str,
    /// None for what follows the last statement.
    statement: Option<&'a str>,
    line: usize,
    expected: String,
}

fn steps(script: &str) -> Vec<Step<'_>> {
    let (mut steps, mut rest) = (Vec::new(), script);
    for piece in gyre_cql::script::split(script) {
        let end = piece.text.as_ptr().addr() - rest.as_ptr().addr() + piece.text.len();
        let line_end = rest[end..].find('\n').map_or(rest.len(), |at| end + at + 1);
        let (text, after) = rest.split_at(line_end);
        let expected: String = after.split_inclusive('\n').take_while(|line| line.starts_with(OUTPUT)).collect();
        rest = &after[expected.len()..];
        steps.push(Step {
            text,
            statement: Some(piece.text),
            line: piece.line,
            expected: expected.replace("\r\n", "\n"),
        });
    }
    steps.push(Step { text: rest, statement: None, line: 0, expected: String::new() });
    steps
}

/// What a statement gives, each time that it is run, with how it was run.
async fn outputs(client: &mut Client, statement: &str) -> Vec<(String, String)> {
    let is_read = ["SELECT", "DESC"].iter().any(|verb| statement.starts_with(verb));
    let mut outputs = Vec::new();
    for &(consistency, page_rows) in [(Consistency::All, 5000)].iter().chain(if is_read { &REREADS[..] } else { &[] }) {
        (client.consistency, client.page_rows) = (consistency, page_rows);
        let lines = match patiently(statement, client.query(statement)).await {
            Ok(mut answer) => {
                answer.warnings.dedup();
                let warnings = answer.warnings.iter().map(|warning| format!("Warning: {warning}"));
                let names: Vec<_> = answer.columns.iter().map(|column| column.name.clone()).collect();
                let table = [names].into_iter().filter(|names| !names.is_empty()).chain(answer.text_rows());
                warnings.chain(table.map(|row| row.join(" | "))).collect()
            }
            Err(refusal @ Error::Refused(..)) => vec![refusal.to_string()],
            Err(error) => panic!("{statement}\nfailed: {error}"),
        };
        let output = lines
            .iter()
            .flat_map(|text| text.split('\n'))
            .map(|line| format!("{OUTPUT} {line}").trim_end().to_owned() + "\n");
        outputs.push((format!("{consistency:?}, pages of {page_rows}"), output.collect()));
    }
    outputs
}

fn name(path: &Path) -> &str {
    path.file_stem().and_then(|stem| stem.to_str()).unwrap()
}

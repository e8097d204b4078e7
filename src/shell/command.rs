//! Tells the shell's own commands from the statements that go to the node.

use std::path::PathBuf;

use anyhow::{Context, Result};
use gyre_cql::lexer::tokens;
use gyre_cql::script::{Piece, split};
use scylla::statement::Consistency;

use crate::copy::Copy;
use crate::words::Words;

pub const HELP: &str = "\
CQL statements end with a semicolon. The shell adds:

  TRACING ON|OFF             show what each node did for a statement
  CONSISTENCY ONE|QUORUM|..  set the consistency level
  EXPAND ON|OFF              show each column on its own line
  PAGING ON|OFF|rows         pause between pages, or set their size
  SOURCE 'file'              run a script
  COPY table [(columns)] FROM|TO 'file.csv' [WITH HEADER = true AND ..];
  DESCRIBE KEYSPACES|name    show the schema
  EXIT";

/// As in cqlsh, these need no semicolon: they end with their line.
const LINE_COMMANDS: [&str; 10] =
    ["CONSISTENCY", "DESC", "DESCRIBE", "EXIT", "EXPAND", "HELP", "PAGING", "QUIT", "SOURCE", "TRACING"];

const LEVELS: [(&str, Consistency); 11] = [
    ("ANY", Consistency::Any),
    ("ONE", Consistency::One),
    ("TWO", Consistency::Two),
    ("THREE", Consistency::Three),
    ("QUORUM", Consistency::Quorum),
    ("ALL", Consistency::All),
    ("LOCAL_ONE", Consistency::LocalOne),
    ("LOCAL_QUORUM", Consistency::LocalQuorum),
    ("EACH_QUORUM", Consistency::EachQuorum),
    ("SERIAL", Consistency::Serial),
    ("LOCAL_SERIAL", Consistency::LocalSerial),
];

/// A setting that is `None` is shown and not changed.
pub enum Command<'a> {
    Cql(&'a str),
    Consistency(Option<Consistency>),
    Copy(Box<Copy>),
    Exit,
    Expand(Option<bool>),
    Help,
    Paging { pauses: Option<bool>, rows: Option<i32> },
    Source(PathBuf),
    Tracing(Option<bool>),
}

impl<'a> Command<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        let Some(first) = tokens(text).next() else { return Ok(Self::Cql(text)) };
        let name = first.text.to_ascii_uppercase();
        let parse: fn(&mut Words) -> Result<Self> = match name.as_str() {
            "CONSISTENCY" => |words| level(words).map(Self::Consistency),
            "COPY" => |words| Ok(Self::Copy(Box::new(Copy::parse(words)?))),
            "EXIT" | "QUIT" => |_| Ok(Self::Exit),
            "EXPAND" => |words| switch(words).map(Self::Expand),
            "HELP" => return Ok(Self::Help),
            "PAGING" => paging,
            "SOURCE" => |words| Ok(Self::Source(words.path()?)),
            "TRACING" => |words| switch(words).map(Self::Tracing),
            _ => return Ok(Self::Cql(text)),
        };
        let mut words = Words::new(&text[first.end()..]);
        parse(&mut words).and_then(|command| words.end().map(|()| command)).context(name)
    }
}

pub fn level_name(level: Consistency) -> &'static str {
    LEVELS.iter().find(|(_, known)| *known == level).expect("every level is listed").0
}

fn level(words: &mut Words) -> Result<Option<Consistency>> {
    choice(words, &LEVELS)
}

fn switch(words: &mut Words) -> Result<Option<bool>> {
    choice(words, &[("ON", true), ("OFF", false)])
}

fn paging<'a>(words: &mut Words) -> Result<Command<'a>> {
    if let Ok(pauses) = switch(words) {
        return Ok(Command::Paging { pauses, rows: None });
    }
    let rows = words.scalar()?.parse().ok().filter(|&rows| rows > 0).context("expected ON, OFF or a number of rows")?;
    Ok(Command::Paging { pauses: None, rows: Some(rows) })
}

fn choice<T: Clone>(words: &mut Words, choices: &[(&str, T)]) -> Result<Option<T>> {
    match choices.iter().find(|(name, _)| words.accept(name)) {
        None if !words.is_empty() => {
            Err(words.unexpected(&choices.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(" or ")))
        }
        chosen => Ok(chosen.map(|(_, value)| value.clone())),
    }
}

/// The commands and statements of a script.
pub struct Commands<'a> {
    rest: &'a str,
    /// Where `rest` starts, counting from one.
    line: usize,
}

impl<'a> Commands<'a> {
    pub fn new(script: &'a str) -> Self {
        Self { rest: script, line: 1 }
    }

    fn skip_bytes(&mut self, count: usize) {
        self.line += self.rest[..count].matches('\n').count();
        self.rest = &self.rest[count..];
    }
}

impl<'a> Iterator for Commands<'a> {
    type Item = Piece<'a>;

    fn next(&mut self) -> Option<Piece<'a>> {
        let first = tokens(self.rest).find(|token| token.text != ";")?;
        self.skip_bytes(first.offset);
        let is_line = LINE_COMMANDS.iter().any(|name| first.is(name));
        let piece = split(if is_line { self.rest.lines().next()? } else { self.rest }).next()?;
        let piece = Piece { line: self.line, complete: piece.complete || is_line, ..piece };
        self.skip_bytes(piece.text.len());
        Some(piece)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shells_commands_end_with_their_line() {
        let script = "-- a\ntracing on\nSELECT\n';'; EXPAND ON; USE a;\n\nDESC b -- c;\nUSE";
        let found: Vec<_> = Commands::new(script).map(|piece| (piece.line, piece.text, piece.complete)).collect();
        let expected = [
            (2, "tracing on", true),
            (3, "SELECT\n';'", true),
            (4, "EXPAND ON", true),
            (4, "USE a", true),
            (6, "DESC b", true),
            (7, "USE", false),
        ];
        assert_eq!(found, expected);
    }
}

//! A cursor over CQL tokens, for the few things that the client reads itself: shell commands, and values in CSV.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use gyre_cql::lexer::{Kind, Token, tokens};
use gyre_model::types::text::excerpt;

pub struct Words<'a> {
    /// In reverse, so that the next one is popped.
    rest: Vec<Token<'a>>,
}

impl<'a> Words<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut rest: Vec<_> = tokens(text).collect();
        rest.reverse();
        Self { rest }
    }

    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    /// Takes this keyword or symbol if it comes next.
    pub fn accept(&mut self, word: &str) -> bool {
        self.rest.pop_if(|token| token.text.eq_ignore_ascii_case(word)).is_some()
    }

    pub fn expect(&mut self, word: &str) -> Result<()> {
        if self.accept(word) { Ok(()) } else { Err(self.unexpected(&format!("`{word}`"))) }
    }

    pub fn end(&self) -> Result<()> {
        if self.is_empty() { Ok(()) } else { Err(self.unexpected("nothing more")) }
    }

    /// A name as CQL reads it: in lower case, unless it is quoted.
    pub fn name(&mut self) -> Result<String> {
        match self.rest.pop_if(|token| token.kind == Kind::Word) {
            Some(word) => Ok(word.text.to_ascii_lowercase()),
            None => self.take(|kind| kind == Kind::QuotedName, "a name"),
        }
    }

    /// A file's name in single quotes, where a leading `~` is the home folder.
    pub fn path(&mut self) -> Result<PathBuf> {
        let name = self.take(|kind| kind == Kind::String, "a file's name in single quotes")?;
        Ok(name.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest))).unwrap_or(name.into()))
    }

    /// A string, number, word or the like, with its sign and without its quotes.
    pub fn scalar(&mut self) -> Result<String> {
        let sign = if self.accept("-") { "-" } else { "" };
        let is_scalar = |kind| !matches!(kind, Kind::Symbol | Kind::Unclosed | Kind::Unknown);
        Ok(format!("{sign}{}", self.take(is_scalar, "a value")?))
    }

    pub fn unexpected(&self, wanted: &str) -> anyhow::Error {
        match self.rest.last() {
            Some(token) => anyhow!("expected {wanted} at `{}`", excerpt(token.text)),
            None => anyhow!("expected {wanted} at the end"),
        }
    }

    fn take(&mut self, fits: impl Fn(Kind) -> bool, wanted: &str) -> Result<String> {
        let Token { kind, text, .. } =
            self.rest.pop_if(|token| fits(token.kind)).ok_or_else(|| self.unexpected(wanted))?;
        Ok(match kind {
            Kind::String if text.starts_with("$$") => text[2..text.len() - 2].to_owned(),
            Kind::String | Kind::QuotedName => text[1..text.len() - 1].replace(&text[..1].repeat(2), &text[..1]),
            _ => text.to_owned(),
        })
    }
}

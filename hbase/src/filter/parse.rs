//! The grammar.
//!
//! ```text
//! or   = and ("OR" and)*             term     = ("SKIP" | "WHILE") term | "(" or ")" | Name "(" arguments ")"
//! and  = term ("AND" term)*          argument = 'a string, in which a quote is doubled' | word
//! ```

use super::Filter;
use super::terms::{Argument, Arguments, Customs};

const MAX_FILTER_BYTES: usize = 1 << 20;
const MAX_NESTING: usize = 64;
const MAX_TERMS: usize = 4096;
/// Each is compiled on every node that reads.
const MAX_REGEXES: usize = 128;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("The filter is not valid at position {position}: {reason}")]
pub(crate) struct BadFilter {
    /// In bytes, from zero.
    pub position: usize,
    pub reason: String,
}

type Parsed<T> = Result<T, BadFilter>;

struct Parser<'a> {
    text: &'a [u8],
    at: usize,
    terms: usize,
    regexes: usize,
    is_reversed: bool,
    seed: i64,
    customs: &'a Customs<'a>,
}

impl Filter {
    /// An empty text keeps everything. `seed` is for a random filter that has none.
    pub fn parse(text: &[u8], is_reversed: bool, seed: i64, customs: &Customs<'_>) -> Parsed<Self> {
        let mut parser = Parser { text, at: 0, terms: 0, regexes: 0, is_reversed, seed, customs };
        if text.len() > MAX_FILTER_BYTES {
            parser.at = MAX_FILTER_BYTES;
            return Err(parser.fault(format!("a filter may be {MAX_FILTER_BYTES} bytes long")));
        } else if parser.peek().is_none() {
            return Ok(Self::And(Vec::new()));
        }
        let filter = parser.or(0)?;
        if parser.peek().is_some() { Err(parser.fault("expected AND, OR or the end")) } else { Ok(filter) }
    }
}

impl<'a> Parser<'a> {
    fn or(&mut self, depth: usize) -> Parsed<Filter> {
        let mut branches = vec![self.and(depth)?];
        while self.keyword("OR") {
            branches.push(self.and(depth)?);
        }
        Ok(if branches.len() == 1 { branches.remove(0) } else { Filter::Or(branches) })
    }

    fn and(&mut self, depth: usize) -> Parsed<Filter> {
        let mut terms = Vec::new();
        while terms.is_empty() || self.keyword("AND") {
            match self.term(depth)? {
                Filter::And(inner) => terms.extend(inner),
                term => terms.push(term),
            }
        }
        Ok(Filter::all(terms))
    }

    fn term(&mut self, depth: usize) -> Parsed<Filter> {
        if depth > MAX_NESTING {
            return Err(self.fault(format!("a filter may be nested {MAX_NESTING} deep")));
        } else if self.keyword("SKIP") {
            return Ok(Filter::Skip(Box::new(self.term(depth + 1)?)));
        } else if self.keyword("WHILE") {
            return Ok(Filter::While(Box::new(self.term(depth + 1)?)));
        } else if self.symbol(b'(') {
            let inner = self.or(depth + 1)?;
            return if self.symbol(b')') { Ok(inner) } else { Err(self.fault("expected AND, OR or )")) };
        }
        let (position, name) = (self.at, self.take_while(|byte| byte.is_ascii_alphanumeric()));
        if name.is_empty() {
            return Err(self.fault("expected the name of a filter"));
        } else if !self.symbol(b'(') {
            return Err(self.fault("expected ( after the name of a filter"));
        }
        self.terms += 1;
        let list = self.arguments()?;
        let mut arguments =
            Arguments::new(list, self.at - 1, self.is_reversed, self.seed.wrapping_add(position as i64));
        let filter = arguments.filter(name, position, self.customs)?;
        self.regexes += arguments.regexes;
        if self.terms > MAX_TERMS || self.regexes > MAX_REGEXES {
            let reason = format!("a filter may have {MAX_TERMS} terms and {MAX_REGEXES} regular expressions");
            return Err(BadFilter { position, reason });
        }
        Ok(filter)
    }

    /// Up to and including the closing parenthesis.
    fn arguments(&mut self) -> Parsed<Vec<Argument>> {
        let mut arguments = Vec::new();
        while !self.symbol(b')') {
            if !arguments.is_empty() && !self.symbol(b',') {
                return Err(self.fault("expected , or ) here. A quote inside a string is written twice"));
            }
            let (is_string, position) = (self.peek() == Some(b'\''), self.at);
            let bytes = match is_string {
                true => self.string()?,
                false => self.take_while(|byte| !byte.is_ascii_whitespace() && !b",()'".contains(&byte)).to_vec(),
            };
            if !is_string && bytes.is_empty() {
                return Err(self.fault("expected an argument"));
            }
            arguments.push(Argument { position, is_string, bytes });
        }
        Ok(arguments)
    }

    fn string(&mut self) -> Parsed<Vec<u8>> {
        let (position, mut bytes) = (self.at, Vec::new());
        loop {
            self.at += 1;
            bytes.extend_from_slice(self.take_while(|byte| byte != b'\''));
            if self.at == self.text.len() {
                let reason = "this string is not closed. A quote inside a string is written twice".into();
                return Err(BadFilter { position, reason });
            }
            self.at += 1;
            if self.text.get(self.at) != Some(&b'\'') {
                return Ok(bytes);
            }
            bytes.push(b'\'');
        }
    }

    /// Skips spaces.
    fn peek(&mut self) -> Option<u8> {
        self.take_while(|byte| byte.is_ascii_whitespace());
        self.text.get(self.at).copied()
    }

    fn symbol(&mut self, symbol: u8) -> bool {
        let is_next = self.peek() == Some(symbol);
        self.at += usize::from(is_next);
        is_next
    }

    fn keyword(&mut self, keyword: &str) -> bool {
        self.peek();
        let start = self.at;
        let is_next = self.take_while(|byte| byte.is_ascii_alphanumeric()) == keyword.as_bytes();
        self.at = if is_next { self.at } else { start };
        is_next
    }

    fn take_while(&mut self, test: impl Fn(u8) -> bool) -> &'a [u8] {
        let rest = &self.text[self.at..];
        let taken = &rest[..rest.iter().take_while(|&&byte| test(byte)).count()];
        self.at += taken.len();
        taken
    }

    fn fault(&self, reason: impl Into<String>) -> BadFilter {
        BadFilter { position: self.at, reason: reason.into() }
    }
}

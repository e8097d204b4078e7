//! The parser's place in the text: taking tokens, keeping to the limits, and saying what went wrong.

use gyre_model::schema::is_reserved;
use smallvec::SmallVec;

use super::{MAX_MARKERS, MAX_STATEMENT_BYTES, MAX_TOKENS, Result};
use crate::Error;
use crate::ast::MAX_DEPTH;
use crate::lexer::{Kind, Token, tokens};
use crate::secret::secret_start;

/// How much of a token an error shows.
const SHOWN_CHARS: usize = 40;

pub(super) struct Parser<'a> {
    source: &'a str,
    /// The last is [`Kind::End`].
    tokens: Vec<Token<'a>>,
    position: usize,
    /// What has been looked for at this position.
    expected: SmallVec<[&'static str; 16]>,
    markers: Vec<Option<String>>,
    /// How many levels enclose this position.
    depth: usize,
    /// The level of the deepest node of the chain that is being read.
    deepest: usize,
}

impl<'a> Parser<'a> {
    pub fn new(source: &'a str) -> Result<Self> {
        let too_long = |limit, unit| {
            Error::Invalid(format!("The statement has more than {limit} {unit}: split it, or bind its values"))
        };
        if source.len() > MAX_STATEMENT_BYTES {
            return Err(too_long(MAX_STATEMENT_BYTES, "bytes"));
        }
        let mut all = Vec::with_capacity(64);
        all.extend(tokens(source).take(MAX_TOKENS + 1));
        if all.len() > MAX_TOKENS {
            return Err(too_long(MAX_TOKENS, "words and symbols"));
        }
        all.push(Token { kind: Kind::End, text: "", offset: all.last().map_or(0, Token::end) });
        Ok(Self { source, tokens: all, position: 0, expected: SmallVec::new(), markers: vec![], depth: 0, deepest: 0 })
    }

    /// Insists that nothing is left, and gives the markers.
    pub fn finish(mut self) -> Result<Vec<Option<String>>> {
        if self.peek(0).kind != Kind::End {
            self.expected.retain(|expected| *expected != ";");
            return Err(self.expected("the end of the statement"));
        }
        Ok(self.markers)
    }

    #[inline]
    pub fn peek(&self, ahead: usize) -> Token<'a> {
        self.tokens[(self.position + ahead).min(self.tokens.len() - 1)]
    }

    #[inline]
    pub fn advance(&mut self) -> Token<'a> {
        let token = self.peek(0);
        self.position += 1;
        self.expected.clear();
        token
    }

    /// Whether the next token is this keyword or symbol. No other kind of token has the same text as one.
    #[inline]
    pub fn at(&self, text: &str) -> bool {
        self.peek(0).text.eq_ignore_ascii_case(text)
    }

    pub fn at_any(&self, texts: &[&str]) -> bool {
        texts.iter().any(|text| self.at(text))
    }

    /// Takes a keyword or symbol if it is next. If not, an error at this position will offer it.
    #[inline]
    pub fn eat(&mut self, text: &'static str) -> bool {
        let found = self.eat_quietly(text);
        if !found {
            self.expected.push(text);
        }
        found
    }

    /// Like [`Self::eat`], for what would only clutter an error.
    #[inline]
    pub fn eat_quietly(&mut self, text: &str) -> bool {
        let found = self.at(text);
        if found {
            self.advance();
        }
        found
    }

    /// Takes the first word if it is next, and then insists on the rest.
    pub fn eat_phrase(&mut self, words: &[&'static str]) -> Result<bool> {
        if !self.eat(words[0]) {
            return Ok(false);
        }
        words[1..].iter().try_for_each(|word| self.expect(word)).map(|()| true)
    }

    #[inline]
    pub fn expect(&mut self, text: &'static str) -> Result<()> {
        if self.eat(text) { Ok(()) } else { Err(self.unexpected()) }
    }

    pub fn name(&mut self) -> Result<String> {
        self.optional_name().ok_or_else(|| {
            let (token, error) = (self.peek(0), self.expected("a name"));
            if token.kind != Kind::Word {
                return error;
            }
            let word = token.text.to_ascii_lowercase();
            Error::Syntax(format!("{error}, which is reserved: write \"{word}\" to use it as a name"))
        })
    }

    pub fn optional_name(&mut self) -> Option<String> {
        let name = name_of(self.peek(0))?;
        self.advance();
        Some(name)
    }

    pub fn is_name(&self, ahead: usize) -> bool {
        name_of(self.peek(ahead)).is_some()
    }

    pub fn string(&mut self) -> Result<String> {
        if self.peek(0).kind != Kind::String {
            return Err(self.expected("a string"));
        }
        let text = self.advance().text;
        Ok(if text.starts_with('$') { text[2..text.len() - 2].to_owned() } else { unquote(text, "''") })
    }

    /// Takes `?` or `:name` if it is next, and gives its number.
    pub fn marker(&mut self) -> Result<Option<usize>> {
        let name = if self.eat_quietly("?") {
            None
        } else if self.eat_quietly(":") {
            Some(self.name()?)
        } else {
            return Ok(None);
        };
        if self.markers.len() == MAX_MARKERS {
            return Err(Error::Invalid(format!("The statement has more than {MAX_MARKERS} bind markers: split it")));
        }
        self.markers.push(name);
        Ok(Some(self.markers.len() - 1))
    }

    /// One item or more.
    pub fn separated<T>(
        &mut self,
        separator: &'static str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        loop {
            items.push(item(self)?);
            if !self.eat(separator) {
                return Ok(items);
            }
        }
    }

    /// `(a, b)`, with one item or more.
    pub fn parenthesized<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect("(")?;
        let items = self.separated(",", item)?;
        self.expect(")")?;
        Ok(items)
    }

    /// Any number of items with commas between, and then `closing`.
    pub fn list_until<T>(&mut self, closing: &'static str, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let items = if self.at(closing) { Vec::new() } else { self.separated(",", item)? };
        self.expect(closing)?;
        Ok(items)
    }

    /// Reads what lies one level down in the tree. Every cycle in the grammar passes through here.
    pub fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.depth += 1;
        self.reach(self.depth)?;
        let inner = read(self);
        self.depth -= 1;
        inner
    }

    /// Reads a tree that grows at its root, as `a + b + c` does. `read` calls [`Self::grow`] for each new root.
    pub fn chain<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outside = std::mem::replace(&mut self.deepest, self.depth);
        let tree = read(self);
        self.deepest = self.deepest.max(outside);
        tree
    }

    pub fn grow(&mut self) -> Result<()> {
        self.reach(self.deepest + 1)
    }

    fn reach(&mut self, level: usize) -> Result<()> {
        self.deepest = self.deepest.max(level);
        if level > MAX_DEPTH {
            let place = self.place(self.peek(0));
            return Err(Error::Invalid(format!("{place}: more than {MAX_DEPTH} levels of nesting: simplify it")));
        }
        Ok(())
    }

    #[cold]
    pub fn expected(&mut self, what: &'static str) -> Error {
        self.expected.push(what);
        self.unexpected()
    }

    /// Says that the next token is none of those that were looked for.
    #[cold]
    pub fn unexpected(&self) -> Error {
        let token = self.peek(0);
        let shown: String = token.text.chars().take(SHOWN_CHARS).collect();
        let found = match token.kind {
            Kind::End => "the end of the statement".to_owned(),
            _ if secret_start(self.source).is_some_and(|start| start <= token.offset) => {
                "something else, which is not shown since it may be a password".to_owned()
            }
            Kind::Unclosed => return self.error_at(token, &format!("this is never closed: {shown}")),
            Kind::Unknown => format!("the character {:?}", shown.chars().next().unwrap_or_default()),
            _ if shown.len() < token.text.len() => format!("{shown}..."),
            Kind::String | Kind::QuotedName => shown,
            _ => format!("'{shown}'"),
        };
        let show =
            |text: &&str| if text.starts_with(char::is_alphabetic) { text.to_string() } else { format!("'{text}'") };
        let mut choices: Vec<_> = self.expected.iter().map(show).collect();
        let last = choices.pop().unwrap_or_default();
        let choices = if choices.is_empty() { last } else { format!("{} or {last}", choices.join(", ")) };
        self.error_at(token, &format!("expected {choices}, but found {found}"))
    }

    #[cold]
    pub fn error_at(&self, token: Token, message: &str) -> Error {
        Error::Syntax(format!("{}: {message}", self.place(token)))
    }

    fn place(&self, token: Token) -> String {
        let before = self.source[..token.offset].trim_start_matches('\u{feff}');
        let column = before.chars().rev().take_while(|&earlier| earlier != '\n').count() + 1;
        format!("line {}, column {column}", before.matches('\n').count() + 1)
    }
}

fn name_of(token: Token) -> Option<String> {
    match token.kind {
        Kind::Word => Some(token.text.to_ascii_lowercase())
            .filter(|word| !is_reserved(word) && !matches!(word.as_str(), "true" | "false")),
        Kind::QuotedName if token.text != "\"\"" => Some(unquote(token.text, "\"\"")),
        _ => None,
    }
}

fn unquote(text: &str, doubled: &str) -> String {
    let content = &text[1..text.len() - 1];
    if content.as_bytes().contains(&text.as_bytes()[0]) { content.replace(doubled, &text[..1]) } else { content.into() }
}

//! Cuts CQL text into tokens. It never fails: what is not CQL becomes a token that no rule of the grammar takes.
//!
//! Whatever may be long and is more than a run of one class of bytes is scanned by a callback, because the generated
//! automaton makes a call for each change of state, which takes stack in an unoptimized build.

use logos::{Lexer, Logos};

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    /// In bytes from the start of the source.
    pub offset: usize,
}

impl Token<'_> {
    #[inline]
    pub fn is(&self, keyword: &str) -> bool {
        self.kind == Kind::Word && self.text.eq_ignore_ascii_case(keyword)
    }

    pub fn end(&self) -> usize {
        self.offset + self.text.len()
    }
}

/// The tokens of `source`, without white space and comments.
pub fn tokens(source: &str) -> impl Iterator<Item = Token<'_>> {
    let mut lexer = Kind::lexer(source);
    std::iter::from_fn(move || {
        let kind = lexer.next()?.unwrap_or(Kind::Unknown);
        Some(Token { kind, text: lexer.slice(), offset: lexer.span().start })
    })
    .filter(|token| token.kind != Kind::Ignored)
}

#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(skip r"[ \t\r\n]+")]
pub enum Kind {
    /// A keyword, or a name with no quotes.
    #[regex("[a-zA-Z][a-zA-Z0-9_]*")]
    Word,
    #[token("\"", |lexer| quoted(lexer, '"', Kind::QuotedName))]
    QuotedName,
    #[token("'", |lexer| quoted(lexer, '\'', Kind::String))]
    #[token("$$", |lexer| until(lexer, "$$", Kind::String))]
    String,
    /// A sign is a token of its own.
    #[regex("[0-9]+", integer)]
    Integer,
    #[regex(r"[0-9]+\.[0-9]+|[0-9]+(\.[0-9]*)?[eE][+-]?[0-9]+")]
    Float,
    #[regex("0[xX][0-9a-fA-F]*")]
    Hex,
    #[regex("[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")]
    Uuid,
    /// Forms such as `P1Y2M` are also names, so they are words.
    #[regex("[0-9]+([yYwWdDhHmMsS]|[mM][oO]|([mMuUnN]|µ)[sS])", duration)]
    #[regex("P[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}")]
    Duration,
    #[regex(r"[-+*/%=<>(){}\[\],;.:?]|<=|>=|!=|\+=|-=|\.\.")]
    Symbol,
    /// A comment or a byte order mark.
    #[token("--", rest_of_line)]
    #[token("//", rest_of_line)]
    #[token("/*", |lexer| until(lexer, "*/", Kind::Ignored))]
    #[token("\u{feff}")]
    Ignored,
    /// A string, quoted name or comment that runs to the end of the source.
    Unclosed,
    Unknown,
    End,
}

/// A quote inside is written twice.
fn quoted(lexer: &mut Lexer<Kind>, quote: char, kind: Kind) -> Kind {
    while let Some(position) = lexer.remainder().find(quote) {
        lexer.bump(position + 1);
        if !lexer.remainder().starts_with(quote) {
            return kind;
        }
        lexer.bump(1);
    }
    unclosed(lexer)
}

fn until(lexer: &mut Lexer<Kind>, closing: &str, kind: Kind) -> Kind {
    let Some(position) = lexer.remainder().find(closing) else { return unclosed(lexer) };
    lexer.bump(position + closing.len());
    kind
}

fn unclosed(lexer: &mut Lexer<Kind>) -> Kind {
    lexer.bump(lexer.remainder().len());
    Kind::Unclosed
}

fn rest_of_line(lexer: &mut Lexer<Kind>) {
    bump_while(lexer, |next| !matches!(next, '\n' | '\r'));
}

/// `1.` is a float, but `1..` starts a slice.
fn integer(lexer: &mut Lexer<Kind>) -> Kind {
    if lexer.remainder().starts_with('.') && !lexer.remainder().starts_with("..") {
        lexer.bump(1);
        return Kind::Float;
    }
    Kind::Integer
}

/// Takes the quantities after the first. Their units are checked when the literal is given its type.
fn duration(lexer: &mut Lexer<Kind>) {
    if lexer.remainder().starts_with(|next: char| next.is_ascii_digit()) {
        bump_while(lexer, |next| next.is_ascii_alphanumeric() || next == 'µ');
    }
}

fn bump_while(lexer: &mut Lexer<Kind>, keep: impl Fn(char) -> bool) {
    let rest = lexer.remainder();
    lexer.bump(rest.len() - rest.trim_start_matches(keep).len());
}

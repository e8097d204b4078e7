//! Terms as an index stores them, and what a predicate wants of those.
//!
//! ```text
//! 01                        the column may be null in this row (SAI)
//! 02 | three bytes          they occur in one of the row's terms (SASI's CONTAINS mode)
//! term                      of at most 96 bytes; its first byte is above 10
//! 96 bytes | hash (8)       a longer term, so that no value is too large to index
//! ```
//!
//! No stored term is a prefix of another, so entries that begin with one sort by it first.

use std::borrow::Cow;

use gyre_model::filter::{Pattern, Test};
use gyre_model::{Span, Token};

pub(crate) const NULL: &[u8] = &[0x01];
const GRAM: u8 = 0x02;
const GRAM_BYTES: usize = 3;
/// Before the term of every value, and after all other terms.
pub(crate) const VALUES: &[u8] = &[0x10];
pub(crate) const KEPT_BYTES: usize = 96;

/// What is stored for a term.
#[inline]
pub(crate) fn stored(term: &[u8]) -> Cow<'_, [u8]> {
    if term.len() <= KEPT_BYTES {
        return term.into();
    }
    [&term[..KEPT_BYTES], &Token::of(term).0.to_be_bytes()].concat().into()
}

/// The grams of some text, escaped as in a term.
pub(crate) fn grams(text: &[u8]) -> impl Iterator<Item = [u8; GRAM_BYTES + 1]> {
    text.windows(GRAM_BYTES).map(|bytes| [GRAM, bytes[0], bytes[1], bytes[2]])
}

/// A bound after every entry of a term, or of the long terms that begin with these bytes.
pub(crate) fn past(term: &[u8]) -> Vec<u8> {
    [term, &[0xff; 24]].concat()
}

/// The one term that `span` holds, if it was made for one.
pub(crate) fn point(span: &Span) -> Option<&[u8]> {
    span.end.strip_suffix(&[0]).filter(|term| *term == span.start)
}

/// The terms of all values.
pub(crate) fn values() -> Span {
    Span { start: VALUES.to_vec(), ..Span::all() }
}

/// The stored terms under which every row that passes a test is found.
#[derive(Clone, Debug)]
pub(crate) enum Wanted {
    /// Any in these normalized spans.
    Terms(Vec<Span>),
    /// Those of text that holds these bytes.
    Containing(Vec<u8>),
}

impl Wanted {
    pub fn new(test: &Test) -> Self {
        match test {
            Test::Any(Pattern::Within(spans)) => Self::within(spans),
            Test::Any(Pattern::Containing(needle)) => Self::Containing(needle.clone()),
            Test::None(Pattern::Within(spans)) => Self::within(&Span::all().without(spans)),
            Test::None(Pattern::Containing(_)) => Self::within(&[Span::all()]),
            Test::Null => Self::Terms(vec![Span::only(NULL.to_vec())]),
        }
    }

    fn within(spans: &[Span]) -> Self {
        let widened = |span: &Span| match point(span) {
            Some(term) => Span::only(stored(term).into_owned()),
            None => Span {
                start: span.start.get(..KEPT_BYTES).unwrap_or(&span.start).max(VALUES).to_vec(),
                end: if span.end.len() > KEPT_BYTES { past(&span.end[..KEPT_BYTES]) } else { span.end.clone() },
            },
        };
        let mut spans = spans.iter().map(widened).collect();
        Span::normalize(&mut spans);
        Self::Terms(spans)
    }

    /// Whether it names each of its terms.
    pub fn is_points(&self) -> bool {
        matches!(self, Self::Terms(spans) if spans.iter().all(|span| point(span).is_some()))
    }
}

/// Spans of grams. Text that holds `needle` has a gram in each.
pub(crate) fn gram_spans(needle: &[u8]) -> Vec<Span> {
    /// More would cost more to look up than they rule out.
    const MAX_GRAMS: usize = 16;
    if needle.len() < GRAM_BYTES {
        let start = [&[GRAM], needle].concat();
        return vec![Span { end: past(&start), start }];
    }
    let grams = grams(needle).step_by(needle.len().div_ceil(MAX_GRAMS));
    let mut spans: Vec<_> = grams.map(|gram| Span::only(gram.to_vec())).collect();
    Span::normalize(&mut spans);
    spans
}

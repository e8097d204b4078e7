//! An operator and a comparator, such as `>=, 'binary:abc'`. The stored data is the left operand.

use std::cmp::Ordering;

use gyre_model::types::ordered;
use gyre_model::{CqlType, Span};
use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

use super::ranges;
use crate::shown;

const MAX_COMPILED_REGEX_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Comparison {
    operator: Operator,
    comparator: Comparator,
}

/// The outcomes that it accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Operator {
    pub less: bool,
    pub equal: bool,
    pub greater: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Comparator {
    Binary(Vec<u8>),
    BinaryPrefix(Vec<u8>),
    Regex(Pattern),
    /// In lower case.
    Substring(String),
    Long(i64),
    Null,
}

/// It travels as its text.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
struct Pattern(Regex);

impl Comparison {
    pub fn new(operator: Operator, comparator: &[u8]) -> Result<Self, String> {
        let colon = comparator.iter().position(|&byte| byte == b':');
        let colon = colon.ok_or("a comparator is its kind, a colon and its operand, as in 'binary:abc'")?;
        let (kind, operand) = (comparator[..colon].to_ascii_lowercase(), &comparator[colon + 1..]);
        let text = || String::from_utf8_lossy(operand);
        let comparator = match &kind[..] {
            b"binary" => Comparator::Binary(operand.to_vec()),
            b"binaryprefix" => Comparator::BinaryPrefix(operand.to_vec()),
            b"regexstring" => Comparator::Regex(Pattern::new("(?s)", &text())?),
            b"regexstringnocase" => Comparator::Regex(Pattern::new("(?si)", &text())?),
            b"substring" => Comparator::Substring(text().to_lowercase()),
            b"long" => Comparator::Long(text().parse().map_err(|_| "'long:' takes a whole number of 64 bits")?),
            b"null" if operand.is_empty() => Comparator::Null,
            b"null" => return Err("'null:' takes no operand".into()),
            _ => {
                return Err(format!(
                    "there is no comparator {}: use binary, binaryprefix, regexstring, regexstringnocase, substring, \
                     long or null",
                    shown(&kind)
                ));
            }
        };
        if matches!(comparator, Comparator::Regex(_) | Comparator::Substring(_)) && operator.less != operator.greater {
            return Err(format!("{} has no order: use = or !=", shown(&kind)));
        }
        Ok(Self { operator, comparator })
    }

    #[inline]
    pub fn passes(&self, data: &[u8]) -> bool {
        let found = |is_found| if is_found { Ordering::Equal } else { Ordering::Less };
        let ordering = match &self.comparator {
            Comparator::Binary(operand) => data.cmp(operand),
            Comparator::BinaryPrefix(operand) => data[..data.len().min(operand.len())].cmp(operand),
            Comparator::Regex(Pattern(regex)) => found(regex.is_match(&String::from_utf8_lossy(data))),
            Comparator::Substring(part) => found(String::from_utf8_lossy(data).to_lowercase().contains(part)),
            Comparator::Long(operand) => match data.try_into() {
                Ok(bytes) => i64::from_be_bytes(bytes).cmp(operand),
                Err(_) => return false,
            },
            Comparator::Null => Ordering::Less,
        };
        match ordering {
            Ordering::Less => self.operator.less,
            Ordering::Equal => self.operator.equal,
            Ordering::Greater => self.operator.greater,
        }
    }

    /// Ranges that hold everything that passes.
    pub fn ranges(&self) -> Vec<Span> {
        let Span { start: bottom, end: top } = ranges::all();
        let span = |start: &[u8], end: &[u8]| Span { start: start.to_vec(), end: end.to_vec() };
        let around =
            |equal: Span| [vec![span(&bottom, &equal.start)], vec![equal.clone()], vec![span(&equal.end, &top)]];
        let [less, equal, greater] = match &self.comparator {
            Comparator::Binary(operand) => around(ranges::only(operand)),
            Comparator::BinaryPrefix(operand) => around(ranges::prefixed(operand)),
            Comparator::Long(operand) => {
                // Negative numbers come last in the order of bytes.
                let (equal, negative) = (ranges::only(&operand.to_be_bytes()), ranges::prefixed(&[0x80]).start);
                let (less, greater) = match operand {
                    ..0 => {
                        (vec![span(&negative, &equal.start)], vec![span(&equal.end, &top), span(&bottom, &negative)])
                    }
                    _ => (vec![span(&negative, &top), span(&bottom, &equal.start)], vec![span(&equal.end, &negative)]),
                };
                [less, vec![equal], greater]
            }
            _ => std::array::from_fn(|_| vec![ranges::all()]),
        };
        let accepted = [(self.operator.less, less), (self.operator.equal, equal), (self.operator.greater, greater)];
        ranges::union(accepted.into_iter().filter(|(accepts, _)| *accepts).flat_map(|(_, ranges)| ranges))
    }

    pub fn is_regex(&self) -> bool {
        matches!(self.comparator, Comparator::Regex(_))
    }

    /// The one term of an index that passes, if there is just one.
    pub fn point(&self) -> Option<Span> {
        let mut term = Vec::new();
        match &self.comparator {
            _ if self.operator != (Operator { less: false, equal: true, greater: false }) => return None,
            Comparator::Binary(operand) => ordered::encode(&CqlType::Blob, operand, &mut term),
            Comparator::Long(operand) => ordered::encode(&CqlType::Blob, &operand.to_be_bytes(), &mut term),
            _ => return None,
        }
        Some(Span::only(term))
    }
}

impl Pattern {
    fn new(flags: &str, pattern: &str) -> Result<Self, String> {
        match java_only(pattern) {
            Some(what) => Err(format!("{what} is Java's syntax, which regular expressions here do not have")),
            None => Self::try_from(format!("{flags}{pattern}")),
        }
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(pattern: String) -> Result<Self, String> {
        let regex = RegexBuilder::new(&pattern).size_limit(MAX_COMPILED_REGEX_BYTES).build();
        // The last line has the cause, and those before it repeat the pattern.
        let cause = |error: regex::Error| error.to_string().lines().last().unwrap_or_default().replace("error: ", "");
        regex.map(Self).map_err(|error| format!("the regular expression is not valid: {}", cause(error)))
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.0.as_str().to_owned()
    }
}

/// The first construct that only Java has. Some would otherwise be accepted with another meaning.
fn java_only(pattern: &str) -> Option<&'static str> {
    let (mut rest, mut classes) = (pattern.as_bytes(), 0usize);
    while let [first, after @ ..] = rest {
        rest = after;
        match (first, after) {
            (b'\\', [b'1'..=b'9' | b'k', ..]) => return Some("a backreference"),
            (b'\\', [b'0' | b'c' | b'e', ..]) => return Some("the escape \\0, \\c or \\e"),
            (b'\\', [b'Q' | b'E', ..]) => return Some("quoting with \\Q and \\E"),
            (b'\\', [b'G' | b'Z', ..]) => return Some("the anchor \\G or \\Z"),
            (b'\\', [b'h' | b'H' | b'R' | b'X' | b'V', ..]) => return Some("the class \\h, \\H, \\R, \\V or \\X"),
            (b'\\', [b'p' | b'P' | b'x', b'{', ..]) => rest = &after[after.iter().position(|&it| it == b'}')? + 1..],
            (b'\\', [_, after @ ..]) => rest = after,
            (b'[', _) => classes += 1,
            (b']', _) => classes = classes.saturating_sub(1),
            _ if classes > 0 => {}
            (b'(', [b'?', b'=' | b'!', ..]) => return Some("look-ahead"),
            (b'(', [b'?', b'<', b'=' | b'!', ..]) => return Some("look-behind"),
            (b'(', [b'?', b'>', ..]) => return Some("an atomic group"),
            (b'*' | b'+' | b'?' | b'}', [b'+', ..]) => return Some("a possessive quantifier"),
            _ => {}
        }
    }
    None
}

//! The options after `WITH`. They have cqlsh's names and defaults.

use anyhow::{Context, Result, bail, ensure};

use super::Direction;
use super::csv::Dialect;
use super::value::Style;
use crate::words::Words;

const FOR_BOTH: &[&str] =
    &["HEADER", "DELIMITER", "QUOTE", "ESCAPE", "NULL", "BOOLSTYLE", "DECIMALSEP", "DATETIMEFORMAT", "ENCODING"];
const FOR_IMPORT: &[&str] = &["SKIPROWS", "MAXROWS", "SKIPCOLS", "TTL", "MAXPARSEERRORS"];
const FOR_EXPORT: &[&str] = &["PAGESIZE"];
/// These pace cqlsh's worker processes, and never change which rows are copied.
#[rustfmt::skip]
const WITHOUT_EFFECT: &[&str] = &[
    "CHUNKSIZE", "INGESTRATE", "MAXATTEMPTS", "MAXBATCHSIZE", "MAXREQUESTS", "MINBATCHSIZE", "NUMPROCESSES",
    "PAGETIMEOUT", "PREPAREDSTATEMENTS", "REPORTFREQUENCY",
];

#[derive(Clone, Default)]
pub struct Options {
    /// `None` if it was not given.
    pub header: Option<bool>,
    pub dialect: Dialect,
    pub style: Style,
    pub skip_rows: usize,
    pub max_rows: Option<usize>,
    pub skip_columns: Vec<String>,
    pub ttl_seconds: Option<usize>,
    /// How many bad rows may be left out.
    pub max_parse_errors: usize,
    pub page_rows: Option<i32>,
    pub without_effect: Vec<String>,
}

impl Options {
    pub(super) fn parse(words: &mut Words, direction: Direction) -> Result<Self> {
        let mut options = Self::default();
        let known = [FOR_BOTH, if direction == Direction::From { FOR_IMPORT } else { FOR_EXPORT }].concat();
        let mut given = Vec::new();
        while words.accept(if given.is_empty() { "WITH" } else { "AND" }) {
            let name = words.name()?.to_ascii_uppercase().replace("NULLVAL", "NULL");
            ensure!(!given.contains(&name), "the option {name} is given twice");
            words.expect("=")?;
            let value = words.scalar()?;
            if WITHOUT_EFFECT.contains(&&*name) {
                options.without_effect.push(name.clone());
            } else if known.contains(&&*name) {
                options.set(&name, &value).with_context(|| format!("{name} = '{value}'"))?;
            } else {
                bail!("there is no option {name} in this direction: use {}", known.join(", "));
            }
            given.push(name);
        }
        let Dialect { delimiter, quote, escape } = options.dialect;
        ensure!(delimiter != quote && delimiter != escape, "DELIMITER must differ from QUOTE and ESCAPE");
        let is_plain = !options.style.null.bytes().any(|byte| options.dialect.is_special(byte));
        ensure!(is_plain, "NULL must not hold the DELIMITER, the QUOTE or a line break");
        Ok(options)
    }

    fn set(&mut self, name: &str, value: &str) -> Result<()> {
        match name {
            "HEADER" => self.header = Some(truth(value)?),
            "DELIMITER" => self.dialect.delimiter = character(value)?,
            "QUOTE" => self.dialect.quote = character(value)?,
            "ESCAPE" => self.dialect.escape = character(value)?,
            "NULL" => self.style.null = value.to_owned(),
            "BOOLSTYLE" => {
                let words = value.split_once(',').map(|(yes, no)| [no, yes].map(|word| word.trim().to_owned()));
                let words = words.filter(|[no, yes]| !no.eq_ignore_ascii_case(yes));
                self.style.booleans = words.context("give the words for true and false, as in 'yes,no'")?;
            }
            "DECIMALSEP" => {
                ensure!(matches!(value, "." | ","), "use '.' or ','");
                self.style.decimal_comma = value == ",";
            }
            // In Python, `%f` always writes six digits.
            "DATETIMEFORMAT" => self.style.timestamp_format = Some(value.replace("%f", "%6f")),
            "ENCODING" => {
                ensure!(
                    value.replace('-', "").eq_ignore_ascii_case("utf8"),
                    "only UTF-8 is supported: convert the file"
                );
            }
            "SKIPROWS" => self.skip_rows = count(value)?,
            "MAXROWS" => self.max_rows = limit(value)?,
            "SKIPCOLS" => self.skip_columns = value.split(',').map(|name| name.trim().to_owned()).collect(),
            "TTL" => self.ttl_seconds = limit(value)?,
            "MAXPARSEERRORS" => self.max_parse_errors = limit(value)?.unwrap_or(usize::MAX),
            "PAGESIZE" => self.page_rows = Some(value.parse().ok().filter(|&rows| rows > 0).context("give 1 or more")?),
            _ => unreachable!("{name} is listed as known"),
        }
        Ok(())
    }
}

fn truth(value: &str) -> Result<bool> {
    value.to_ascii_lowercase().parse().ok().context("use true or false")
}

fn character(value: &str) -> Result<u8> {
    match value.as_bytes() {
        br"\t" => Ok(b'\t'),
        [byte] if !b"\r\n".contains(byte) => Ok(*byte),
        _ => bail!(r"give one ASCII character, or '\t' for a tab"),
    }
}

fn count(value: &str) -> Result<usize> {
    value.parse().ok().context("give a whole number, 0 or more")
}

/// `-1` means none.
fn limit(value: &str) -> Result<Option<usize>> {
    (value != "-1").then(|| count(value)).transpose()
}

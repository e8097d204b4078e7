//! CSV records.
//!
//! General CSV libraries fall short in two ways: cqlsh escapes quotes outside quoted fields too (`a\"b`), and only the
//! quotes tell the empty string (`""`) from null.

use std::io::{BufRead, Write};

use anyhow::{Context, Result, bail, ensure};

/// Beyond this, a quote was surely left open.
const MAX_RECORD_BYTES: usize = 64 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const PLAIN_BACKSLASH_CURE: &str = "If the file's backslashes are plain text, add ESCAPE = '\"'";

#[derive(Clone, Copy)]
pub struct Dialect {
    pub delimiter: u8,
    pub quote: u8,
    /// Makes a following quote or escape plain text. Before anything else, it is plain text itself.
    pub escape: u8,
}

#[derive(Debug, Default, PartialEq)]
pub struct Cell {
    pub text: String,
    pub quoted: bool,
    /// Where it starts, counting from one.
    pub line: usize,
}

pub struct Reader<R> {
    input: R,
    dialect: Dialect,
    line: usize,
    record_bytes: usize,
    /// Whether a space after each delimiter is only for looks.
    pub padded: bool,
    saw_escape: bool,
    saw_doubled_quote: bool,
}

impl<R: BufRead> Reader<R> {
    pub fn new(mut input: R, dialect: Dialect) -> Result<Self> {
        if input.fill_buf()?.starts_with(BYTE_ORDER_MARK) {
            input.consume(BYTE_ORDER_MARK.len());
        }
        Ok(Self {
            input,
            dialect,
            line: 1,
            record_bytes: 0,
            padded: false,
            saw_escape: false,
            saw_doubled_quote: false,
        })
    }

    /// The next record that is not blank.
    pub fn record(&mut self) -> Result<Option<Vec<Cell>>> {
        while self.peek()?.is_some() {
            self.record_bytes = 0;
            let mut record = Vec::new();
            loop {
                let (line, column) = (self.line, record.len() + 1);
                record.push(self.cell().with_context(|| format!("line {line}, column {column}"))?);
                if self.next()? != Some(self.dialect.delimiter) {
                    break;
                }
                if self.padded {
                    self.accept(b' ')?;
                }
            }
            if record.iter().any(|cell| cell.quoted || !cell.text.trim().is_empty()) {
                return Ok(Some(record));
            }
        }
        Ok(None)
    }

    /// Stops before the delimiter or line break that ends the cell.
    fn cell(&mut self) -> Result<Cell> {
        let Dialect { delimiter, quote, escape } = self.dialect;
        let ends_cell = |byte: Option<u8>| byte.is_none_or(|byte| [delimiter, b'\r', b'\n'].contains(&byte));
        let (line, mut text) = (self.line, Vec::new());
        self.record_bytes += size_of::<Cell>();
        ensure!(self.record_bytes <= MAX_RECORD_BYTES, "the row has too many columns");
        let quoted = self.accept(quote)?;
        while quoted || !ends_cell(self.peek()?) {
            let Some(mut byte) = self.next()? else { bail!("a quote is never closed. {PLAIN_BACKSLASH_CURE}") };
            if quoted && byte == quote {
                if ends_cell(self.peek()?) {
                    break;
                }
                ensure!(self.accept(quote)?, "text follows a closing quote: check DELIMITER. {PLAIN_BACKSLASH_CURE}");
                self.saw_doubled_quote = true;
            } else if byte == escape
                && escape != quote
                && self.peek()?.is_some_and(|next| [quote, escape].contains(&next))
            {
                byte = self.next()?.unwrap_or(byte);
                self.saw_escape = true;
            }
            text.push(byte);
            self.record_bytes += 1;
            let mib = MAX_RECORD_BYTES >> 20;
            ensure!(self.record_bytes <= MAX_RECORD_BYTES, "the row is over {mib} MiB: is a quote left open?");
        }
        let is_ambiguous = self.saw_escape && self.saw_doubled_quote;
        ensure!(!is_ambiguous, "the file has both doubled quotes and what look like escapes. {PLAIN_BACKSLASH_CURE}");
        let text = String::from_utf8(text).ok().context("this is not UTF-8: save the file as UTF-8")?;
        Ok(Cell { text, quoted, line })
    }

    fn accept(&mut self, byte: u8) -> Result<bool> {
        Ok(self.peek()? == Some(byte) && self.next()?.is_some())
    }

    fn peek(&mut self) -> Result<Option<u8>> {
        Ok(self.input.fill_buf()?.first().copied())
    }

    fn next(&mut self) -> Result<Option<u8>> {
        let byte = self.peek()?;
        self.input.consume(byte.map_or(0, |_| 1));
        if byte == Some(b'\n') || (byte == Some(b'\r') && self.peek()? != Some(b'\n')) {
            self.line += 1;
        }
        Ok(byte)
    }
}

impl Dialect {
    /// Writes `null` for each `None`, and quotes any text that could be taken for it.
    pub fn write(self, out: &mut impl Write, record: impl Iterator<Item = Option<String>>, null: &str) -> Result<()> {
        let mut line = Vec::new();
        for (position, cell) in record.enumerate() {
            line.extend((position > 0).then_some(self.delimiter));
            let Some(text) = cell else {
                line.extend(null.bytes());
                continue;
            };
            let is_fragile = text == null || text.trim().is_empty() || text.starts_with('\u{feff}');
            let quote = (is_fragile || text.bytes().any(|byte| self.is_special(byte))).then_some(self.quote);
            line.extend(quote);
            for byte in text.bytes() {
                line.extend((byte == self.quote || byte == self.escape).then_some(self.escape));
                line.push(byte);
            }
            line.extend(quote);
        }
        line.push(b'\n');
        Ok(out.write_all(&line)?)
    }

    pub fn is_special(self, byte: u8) -> bool {
        [self.delimiter, self.quote, b'\r', b'\n'].contains(&byte)
    }
}

impl Default for Dialect {
    fn default() -> Self {
        Self { delimiter: b',', quote: b'"', escape: b'\\' }
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn read(file: &[u8], dialect: Dialect) -> Result<Vec<Vec<Cell>>> {
        let mut reader = Reader::new(file, dialect)?;
        std::iter::from_fn(|| reader.record().transpose()).collect()
    }

    fn cells(file: &str) -> Vec<String> {
        let records = read(file.as_bytes(), Dialect::default()).unwrap();
        records.iter().flatten().map(|cell| format!("{}:{}", cell.line, cell.text)).collect()
    }

    #[test]
    fn files_are_read_as_spreadsheets_and_cqlsh_write_them() {
        assert_eq!(
            cells("\u{feff}a,\"b\r\n\"\"c\"\r\n\r\n , \r\nC:\\d,5\" nail\re"),
            ["1:a", "1:b\r\n\"c", "5:C:\\d", "5:5\" nail", "6:e"]
        );
        assert_eq!(cells(r#"a\"b,"\"a\", b",c\\d,"#), ["1:a\"b", "1:\"a\", b", "1:c\\d", "1:"]);
    }

    #[test]
    fn a_broken_file_is_refused_at_its_line_and_column() {
        for (file, expected) in [
            (&b"a\nb,\"c\nd"[..], "line 2, column 2: a quote is never closed"),
            (b"\"a\";\"b\"", "line 1, column 1: text follows a closing quote"),
            (b"\"a\"\"\"\n\\\\server", "line 2, column 1: the file has both"),
            (b"a,caf\xe9", "line 1, column 2: this is not UTF-8"),
        ] {
            let message = format!("{:#}", read(file, Dialect::default()).unwrap_err());
            assert!(message.starts_with(expected), "{message}");
        }
    }

    #[test]
    fn what_is_written_is_read_back() {
        let mut random = SmallRng::seed_from_u64(1);
        let alphabet = ["\"", "\\", ",", "\n", "\r", " ", "N", "서", "\u{feff}"];
        for (escape, null) in [(b'\\', ""), (b'"', ""), (b'\\', "\\N")].repeat(500) {
            let mut text = || (0..random.random_range(0..4)).map(|_| *alphabet.choose(&mut random).unwrap()).collect();
            let record: [Option<String>; 3] = [Some(text()), None, Some(text())];
            let (dialect, mut file) = (Dialect { escape, ..Dialect::default() }, Vec::new());
            dialect.write(&mut file, record.iter().cloned(), null).unwrap();
            let cells = read(&file, dialect).unwrap().into_iter().flatten();
            assert_eq!(
                cells.map(|cell| (cell.quoted || cell.text != null).then_some(cell.text)).collect::<Vec<_>>(),
                record
            );
        }
    }
}

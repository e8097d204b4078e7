//! Text in aligned columns.

use std::fmt::{self, Display, Formatter};

use gyre_model::CqlType;
use unicode_width::UnicodeWidthStr;

use crate::client::Answer;

/// A longer value is shown whole, but does not widen its column for the other rows.
const MAX_PADDED_WIDTH: usize = 200;

pub struct Table {
    alignments: Vec<Align>,
    /// The headings come first.
    lines: Vec<Vec<String>>,
}

#[derive(Clone, Copy)]
pub enum Align {
    Left,
    Right,
}

impl Table {
    pub fn new<'a>(columns: impl IntoIterator<Item = (&'a str, Align)>) -> Self {
        let (headings, alignments) = columns.into_iter().map(|(heading, align)| (visible(heading), align)).unzip();
        Self { alignments, lines: vec![headings] }
    }

    pub fn of(answer: &Answer) -> Self {
        use CqlType::*;
        let mut table = Self::new(answer.columns.iter().map(|column| match column.cql_type {
            TinyInt | SmallInt | Int | BigInt | VarInt | Counter | Float | Double | Decimal => {
                (&*column.name, Align::Right)
            }
            _ => (&*column.name, Align::Left),
        }));
        answer.text_rows().for_each(|row| table.push(row));
        table
    }

    pub fn push(&mut self, row: impl IntoIterator<Item = impl AsRef<str>>) {
        self.lines.push(row.into_iter().map(|cell| visible(cell.as_ref())).collect());
    }
}

impl Display for Table {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let widest = |column: usize| self.lines.iter().map(|line| line[column].width().min(MAX_PADDED_WIDTH)).max();
        let widths: Vec<usize> = (0..self.alignments.len()).filter_map(widest).collect();
        for (position, line) in self.lines.iter().enumerate() {
            let cells = line.iter().zip(&widths).zip(&self.alignments).map(|((cell, width), align)| {
                let padding = " ".repeat(width.saturating_sub(cell.width()));
                match align {
                    Align::Left => format!(" {cell}{padding} "),
                    Align::Right => format!(" {padding}{cell} "),
                }
            });
            writeln!(out, "{}", cells.collect::<Vec<_>>().join("|").trim_end())?;
            if position == 0 {
                writeln!(out, "{}", widths.iter().map(|width| "-".repeat(width + 2)).collect::<Vec<_>>().join("+"))?;
            }
        }
        Ok(())
    }
}

/// Spells out the characters that a terminal would act on.
pub fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        let changes_direction = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if character.is_control() || changes_direction {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// Such as `1 row` or `2 rows`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_and_control_characters_keep_the_columns_aligned() {
        let mut table = Table::new([("city", Align::Left), ("n", Align::Right)]);
        table.push(["서울", "10"]);
        table.push(["e\u{301}", "2"]);
        table.push(["a\n\u{1b}", "3"]);
        let expected =
            [" city      |  n", "-----------+----", " 서울      | 10", " e\u{301}         |  2", r" a\n\u{1b} |  3"];
        assert_eq!(table.to_string().lines().collect::<Vec<_>>(), expected);
    }
}

//! Turns a CSV file's records into a table's rows.

use std::io::BufRead;

use anyhow::{Context, Result, anyhow, ensure};
use gyre_model::types::text::excerpt;

use super::csv::{Cell, Reader};
use super::options::Options;
use super::{Field, Kind, Target, list};

pub(super) struct Rows<R> {
    reader: Reader<R>,
    options: Options,
    /// For each of the file's columns, the table's, or `None` if it is skipped.
    layout: Vec<Option<Field>>,
    /// The first record, if it is no header.
    first: Option<Vec<Cell>>,
    /// Records after the header that have been read.
    position: usize,
    pub left_out: usize,
}

pub(super) struct Row {
    pub line: usize,
    /// For [`Rows::fields`].
    pub values: Vec<Option<Vec<u8>>>,
    /// Whether it stands for a partition that has static values and no rows.
    pub only_static: bool,
}

impl<R: BufRead> Rows<R> {
    /// `listed` has the columns that the command names. If it names none, a header does.
    pub fn new(input: R, target: &Target, listed: &[String], options: Options) -> Result<Self> {
        let mut reader = Reader::new(input, options.dialect)?;
        let mut first = reader.record()?;
        let headings: Vec<String> = first.iter().flatten().map(|cell| column_name(target, &cell.text)).collect();
        let has_header = options.header == Some(true);
        reader.padded = has_header && first.iter().flatten().skip(1).all(|cell| cell.text.starts_with(' '));
        let by_header = has_header && listed.is_empty() && !headings.is_empty();
        let names = match listed {
            _ if by_header => headings.clone(),
            [] => target.columns.iter().map(|field| field.column.name.clone()).collect(),
            _ => listed.to_vec(),
        };
        let skipped: Vec<String> = options.skip_columns.iter().map(|name| column_name(target, name)).collect();
        let is_skipped = |name: &String| skipped.contains(name);
        for name in &skipped {
            ensure!(names.contains(name), "SKIPCOLS names `{name}`, which is not among the file's columns");
        }
        let kept: Vec<String> = names.iter().filter(|name| !is_skipped(name)).cloned().collect();
        ensure!(!kept.is_empty(), "SKIPCOLS leaves no column");
        let mut fields = target.choose(&kept).map_err(|error| match by_header {
            true => anyhow!("in the header: {error}. Check DELIMITER, or use SKIPCOLS, or list the columns after the table's name"),
            false => error,
        })?.into_iter();
        for key in target.columns.iter().filter(|field| field.kind == Kind::Partition) {
            ensure!(
                kept.contains(&key.column.name),
                "the key column `{}` is not among the file's columns",
                key.column.name
            );
        }

        let looks_like_header = !headings.is_empty() && headings.iter().all(|heading| names.contains(heading));
        if has_header {
            let is_reordered = looks_like_header && headings != names;
            ensure!(
                !is_reordered,
                "the header has other columns, or another order, than the command: leave its list out"
            );
            first = None;
        } else if options.header.is_none() && options.skip_rows == 0 {
            ensure!(
                !looks_like_header,
                "the first row looks like a header: add WITH HEADER = true, or false if it is data"
            );
        }
        let layout = names.iter().map(|name| if is_skipped(name) { None } else { fields.next() }).collect();
        Ok(Self { reader, options, layout, first, position: 0, left_out: 0 })
    }

    pub fn fields(&self) -> impl Iterator<Item = &Field> {
        self.layout.iter().flatten()
    }

    /// Gives `report` each bad row that the options allow it to leave out.
    pub fn next(&mut self, report: impl Fn(anyhow::Error)) -> Result<Option<Row>> {
        let Options { skip_rows, max_rows, max_parse_errors, .. } = self.options;
        while max_rows.is_none_or(|max_rows| self.position < skip_rows.saturating_add(max_rows)) {
            let Some(record) = self.first.take().map_or_else(|| self.reader.record(), |first| Ok(Some(first)))? else {
                break;
            };
            self.position += 1;
            if self.position <= skip_rows {
                continue;
            }
            match self.convert(&record) {
                Err(error) if self.left_out < max_parse_errors => report(error),
                row => return row.map(Some),
            }
            self.left_out += 1;
        }
        Ok(None)
    }

    fn convert(&self, record: &[Cell]) -> Result<Row> {
        let line = record[0].line;
        ensure!(
            record.len() == self.layout.len(),
            "line {line}: expected {} columns ({}), but found {}, beginning with '{}'. Check DELIMITER and the list of columns",
            self.layout.len(),
            list(self.fields()),
            record.len(),
            excerpt(&record[0].text),
        );
        let cells = || {
            record.iter().zip(&self.layout).zip(1..).filter_map(|((cell, field), at)| Some((cell, field.as_ref()?, at)))
        };
        let place = |(cell, field, at): (&Cell, &Field, usize)| {
            format!("line {}, column {at} ({})", cell.line, field.column.name)
        };
        let values = cells().map(|at @ (cell, field, _)| {
            self.options.style.parse(&field.column.cql_type, cell).with_context(|| place(at))
        });
        let values = values.collect::<Result<Vec<_>>>()?;

        let has = |kind| self.fields().zip(&values).any(|(field, value)| field.kind == kind && value.is_some());
        let only_static = has(Kind::Static) && !has(Kind::Clustering) && !has(Kind::Regular);
        let is_needed =
            |field: &Field| field.kind == Kind::Partition || (field.kind == Kind::Clustering && !only_static);
        match cells().zip(&values).find(|((_, field, _), value)| value.is_none() && is_needed(field)) {
            Some((at, _)) => {
                Err(anyhow!("{}: a key column needs a value; the empty string is written \"\"", place(at)))
            }
            None => Ok(Row { line, values, only_static }),
        }
    }
}

/// The column that a heading means, whatever its case and the spaces around it. Any other heading is put in lower case.
fn column_name(target: &Target, heading: &str) -> String {
    let names = || target.columns.iter().map(|field| &field.column.name);
    let folded = heading.trim().to_lowercase();
    let known = names().find(|name| *name == heading).or_else(|| names().find(|name| name.to_lowercase() == folded));
    known.cloned().unwrap_or(folded)
}

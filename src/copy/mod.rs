//! `COPY`: a table's rows from or to a CSV file.

mod csv;
mod export;
mod import;
mod options;
mod rows;
mod value;

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use gyre_model::schema::quoted;

use crate::client::{Client, Column};
use crate::table::counted;
use crate::words::Words;
use options::Options;

pub struct Copy {
    keyspace: Option<String>,
    table: String,
    /// Empty for all of them.
    columns: Vec<String>,
    direction: Direction,
    /// `None` for standard input or output.
    file: Option<PathBuf>,
    options: Options,
}

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    From,
    To,
}

/// The table, as the node describes it.
struct Target {
    /// With its keyspace, as a statement writes it.
    name: String,
    /// In cqlsh's order: the primary key, then the rest by name.
    columns: Vec<Field>,
}

#[derive(Clone)]
struct Field {
    column: Column,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Partition,
    Clustering,
    Static,
    Regular,
}

impl Copy {
    /// Reads what follows the word `COPY`.
    pub fn parse(words: &mut Words) -> Result<Self> {
        let first = words.name()?;
        let (keyspace, table) = if words.accept(".") { (Some(first), words.name()?) } else { (None, first) };
        let mut columns = Vec::new();
        if words.accept("(") {
            columns.push(words.name()?);
            while words.accept(",") {
                columns.push(words.name()?);
            }
            words.expect(")")?;
        }
        let (direction, stream) = if words.accept("FROM") {
            (Direction::From, "STDIN")
        } else if words.accept("TO") {
            (Direction::To, "STDOUT")
        } else {
            return Err(words.unexpected("FROM or TO"));
        };
        let file = if words.accept(stream) { None } else { Some(words.path()?) };
        Ok(Self { keyspace, table, columns, direction, file, options: Options::parse(words, direction)? })
    }

    pub fn reads_stdin(&self) -> bool {
        self.direction == Direction::From && self.file.is_none()
    }

    pub async fn run(&self, client: &Client) -> Result<()> {
        for option in &self.options.without_effect {
            eprintln!("note: {option} tunes cqlsh, and has no effect here");
        }
        let (started, target) = (Instant::now(), self.target(client).await?);
        let (verb, rows) = match self.direction {
            Direction::From => ("Imported", import::run(self, target, client).await?),
            Direction::To => ("Exported", export::run(self, &target, client).await?),
        };
        eprintln!("{verb} {} in {:.1} s.", counted(rows, "row"), started.elapsed().as_secs_f64());
        Ok(())
    }

    async fn target(&self, client: &Client) -> Result<Target> {
        let keyspace = self.keyspace.clone().or_else(|| client.current_keyspace().as_deref().cloned());
        let keyspace = keyspace.context("no keyspace is in use: write COPY keyspace.table, or USE one first")?;
        let name = format!("{}.{}", quoted(&keyspace), quoted(&self.table));
        let everything = client.prepare(&format!("SELECT * FROM {name}")).await?;
        let specs = everything.get_current_result_set_col_specs();

        let lookup =
            "SELECT column_name, kind, position FROM system_schema.columns WHERE keyspace_name = ? AND table_name = ?";
        let mut columns = Vec::new();
        for row in client.execute(&client.prepare(lookup).await?, (&keyspace, &self.table)).await?.text_rows() {
            let column = Column::new(specs.get().get_by_name(&row[0]).context("the table has just changed")?.1)?;
            let kind = match row[1].as_str() {
                "partition_key" => Kind::Partition,
                "clustering" => Kind::Clustering,
                "static" => Kind::Static,
                _ => Kind::Regular,
            };
            columns.push(((kind.min(Kind::Static), row[2].parse::<i32>()?), Field { column, kind }));
        }
        ensure!(!columns.is_empty(), "{name} is not a stored table");
        columns.sort_by_key(|(order, _)| *order);
        Ok(Target { name, columns: columns.into_iter().map(|(_, field)| field).collect() })
    }
}

impl Target {
    /// The columns with these names, or all of them if there are no names.
    fn choose(&self, names: &[String]) -> Result<Vec<Field>> {
        let mut chosen: Vec<Field> = Vec::new();
        for name in names {
            let field = self
                .columns
                .iter()
                .find(|field| field.column.name == *name)
                .with_context(|| format!("{} has no column `{name}`; it has {}", self.name, list(&self.columns)))?;
            ensure!(chosen.iter().all(|earlier| earlier.column.name != *name), "the column `{name}` comes twice");
            chosen.push(field.clone());
        }
        Ok(if names.is_empty() { self.columns.clone() } else { chosen })
    }
}

/// The names, as a statement lists them.
fn list<'a>(fields: impl IntoIterator<Item = &'a Field>) -> String {
    fields.into_iter().map(|field| quoted(&field.column.name)).collect::<Vec<_>>().join(", ")
}

//! CREATE and DROP INDEX. What each kind of index accepts is decided by [`Index::define`].

use gyre_cql::Error;
use gyre_cql::ast::{CreateIndex, IndexTarget, QualifiedName, TargetPart};
use gyre_model::filter::Part;
use gyre_model::schema::{Index, IndexId, IndexKind, IndexScope, Keyspace, quoted};
use gyre_model::{Column, ColumnKind, CqlType, Table};

use super::draft::{Draft, Outcome, check_plain_name, is_plain, refuse};
use super::options::{as_map, unknown_option};
use super::table::MAX_NAME_LEN;

impl Draft<'_> {
    pub(super) fn create_index(&mut self, statement: &CreateIndex) -> Outcome {
        let (keyspace, table) = self.find_table(&statement.table, false)?.expect("it is required");
        let wanted = self.new_index(statement, keyspace, table);

        if let Some((owner, existing)) = statement.name.as_ref().and_then(|name| keyspace.index(name)) {
            if !statement.if_not_exists {
                refuse!("Index {} already exists: choose another name, or add IF NOT EXISTS", quoted(&existing.name));
            }
            if owner.id != table.id || !wanted.is_ok_and(|wanted| is_same(existing, &wanted)) {
                self.warn_of_other_definition(statement, owner, existing);
            }
            return Ok(None);
        }
        let wanted = wanted?;
        if let Some(existing) = table.indexes.iter().find(|existing| is_rival(existing, &wanted)) {
            if !statement.if_not_exists {
                let (target, name) = (existing.target(table), quoted(&existing.name));
                refuse!("{target} already has an index of this kind, {name}: use that, or drop it first");
            }
            if !is_same(existing, &wanted) {
                self.warn_of_other_definition(statement, table, existing);
            }
            return Ok(None);
        }
        for name in wanted.idle_options(table) {
            self.warnings.push(format!("Option '{name}' does nothing, as it is for another analyzer_class"));
        }
        let mut indexed = table.clone();
        indexed.indexes.push(wanted);
        self.update_table(table, indexed)
    }

    pub(super) fn drop_index(&mut self, name: &QualifiedName, if_exists: bool) -> Outcome {
        let found = self.find("Index", name, if_exists, |keyspace| keyspace.index(&name.name))?;
        let Some((_, (table, dropped))) = found else { return Ok(None) };
        let mut after = Table::clone(table);
        after.indexes.retain(|index| index.id != dropped.id);
        self.update_table(table, after)
    }

    fn new_index(&self, statement: &CreateIndex, keyspace: &Keyspace, table: &Table) -> Result<Index, Error> {
        if let Some(name) = statement.options.keys().find(|name| *name != "options") {
            return Err(Error::Syntax(unknown_option("index property", name, ["options"])));
        }
        let [target] = &statement.targets[..] else {
            refuse!("An index has exactly one column: create one for each, and a query can use them together");
        };
        let Some(position) = table.position_of(&target.column) else {
            refuse!("Undefined column name {} in table {table}", quoted(&target.column));
        };
        let column = &table.columns()[position];
        check_indexable(table, column)?;
        let part = part(target, column)?;

        let name = statement.name.clone().unwrap_or_else(|| default_name(keyspace, table, column));
        check_plain_name("Index", &name, MAX_NAME_LEN).map_err(Error::Config)?;
        if statement.custom && statement.class_name.is_none() {
            return Err(Error::Config("A CUSTOM index needs USING 'sai' or USING 'sasi'".into()));
        }
        let given = statement.options.get("options").map(|value| as_map("options", value)).transpose()?;
        let mut options = given.cloned().unwrap_or_default();
        if let Some(indexed) = options.get("column") {
            let family = indexed.split(':').next().unwrap_or_default();
            if column.name != "value" || !table.options.families.contains_key(family) {
                refuse!("Option 'column' needs an index on the value column of a table that has the family '{family}'");
            }
        }
        // The default is written into the index, so changing it later leaves existing indexes alone.
        if keyspace.settings.default_index_scope.unwrap_or(self.default_index_scope) == IndexScope::Partition {
            options.entry("scope".into()).or_insert_with(|| IndexScope::Partition.name().into());
        }
        let id = IndexId(self.metadata.schema.unused_id(0));
        // As in Cassandra, a target that no index can have is Invalid, as is a vector for SAI. The rest are Config errors.
        Index::define(id, name.clone(), column, part, None, Default::default())?;
        Index::define(id, name, column, part, statement.class_name.clone(), options).map_err(|cause| {
            match column.cql_type {
                CqlType::Vector { .. } => cause.into(),
                _ => Error::Config(cause.0),
            }
        })
    }

    fn warn_of_other_definition(&mut self, statement: &CreateIndex, owner: &Table, existing: &Index) {
        let columns: Vec<_> = statement.targets.iter().map(|target| quoted(&target.column)).collect();
        self.warnings.push(format!(
            "No index was created on {}: index {} already exists on {owner} ({}), with a different definition",
            columns.join(", "),
            quoted(&existing.name),
            existing.target(owner),
        ));
    }
}

pub fn check_indexable(table: &Table, column: &Column) -> Result<(), Error> {
    let name = quoted(&column.name);
    if table.is_counter() {
        refuse!("Table {table} holds counters, so it cannot have an index");
    }
    if column.kind == ColumnKind::PartitionKey && table.partition_key().len() == 1 {
        refuse!("Column {name} is the whole partition key, so it needs no index and cannot have one");
    }
    Ok(())
}

fn part(target: &IndexTarget, column: &Column) -> Result<Part, Error> {
    Ok(match target.part {
        None if !column.cql_type.is_collection() => Part::Whole,
        Some(TargetPart::Full) if !column.cql_type.is_collection() => {
            refuse!("Column {} is not a collection: write only its name", quoted(&column.name))
        }
        Some(TargetPart::Full) => Part::Whole,
        None | Some(TargetPart::Values) => Part::Values,
        Some(TargetPart::Keys) => Part::Keys,
        Some(TargetPart::Entries) => Part::Entries,
    })
}

fn default_name(keyspace: &Keyspace, table: &Table, column: &Column) -> String {
    let stem = format!("{}_{}_idx", table.name, column.name).replace(|character| !is_plain(character), "");
    let mut names = [stem.clone()].into_iter().chain((1..).map(|nth| format!("{stem}_{nth}")));
    names.find(|name| keyspace.index(name).is_none()).expect("there is no last name")
}

/// Whether two indexes of one table cannot both exist. Only SASI may index a column twice, in different ways.
pub fn is_rival(a: &Index, b: &Index) -> bool {
    (a.kind, a.terms.column, a.terms.part, &a.terms.within) == (b.kind, b.terms.column, b.terms.part, &b.terms.within)
        && (a.kind != IndexKind::Sasi || a.options == b.options)
}

fn is_same(a: &Index, b: &Index) -> bool {
    is_rival(a, b) && a.options == b.options
}

//! Random tables, and changes to them that are sure to be valid.

use std::sync::Arc;

use gyre_model::schema::quoted;
use gyre_model::types::UserType;
use gyre_model::{Column, ColumnId, ColumnKind, CqlType, Table, TableId};

use super::{Dice, TTL_STEP_SECONDS};

/// A table, and the statements that create it with its types and indexes.
pub fn table(dice: &Dice, keyspace: &str) -> (Table, Vec<String>) {
    let mut types = Types { dice, keyspace, statements: Vec::new() };
    let has_counters = dice.percent(8);
    let clustering = dice.pick(&[0, 1, 1, 2, 2, 3]);
    let counts = [
        (ColumnKind::PartitionKey, "p", dice.pick(&[1, 1, 2])),
        (ColumnKind::Clustering, "c", clustering),
        (ColumnKind::Static, "s", if clustering > 0 { dice.pick(&[0, 0, 1, 2]) } else { 0 }),
        (ColumnKind::Regular, dice.word("v|v|v|V"), 2 + dice.below(4)),
    ];
    let mut columns = Vec::new();
    for (kind, letter, nth) in
        counts.into_iter().flat_map(|(kind, letter, count)| (0..count).map(move |nth| (kind, letter, nth)))
    {
        let cql_type = match kind {
            ColumnKind::PartitionKey | ColumnKind::Clustering if dice.percent(15) => types.container(1, true).frozen(),
            ColumnKind::PartitionKey | ColumnKind::Clustering => native(dice, true),
            _ if has_counters => CqlType::Counter,
            _ if dice.percent(55) => native(dice, false),
            _ if dice.percent(25) => types.container(2, false).frozen(),
            _ => types.container(2, false),
        };
        let (id, descending) = (ColumnId(columns.len() as u32), kind == ColumnKind::Clustering && dice.percent(35));
        columns.push(Column { id, name: format!("{letter}{nth}"), cql_type, kind, descending });
    }
    let mut table = Table::new(TableId(0), keyspace, "t", columns);
    if !has_counters && dice.percent(10) {
        table.options.default_ttl_seconds = 5 * TTL_STEP_SECONDS;
    }
    let mut statements = types.statements;
    statements.push(create(&table));
    if !has_counters && dice.percent(30) {
        statements.extend(
            table.columns().iter().filter(|_| dice.percent(50)).filter_map(|column| index(dice, &table, column)),
        );
    }
    (table, statements)
}

/// Adds a column, drops one that it added and adds it again, or adds a field to a type.
pub fn evolve(dice: &Dice, table: &mut Table, has_indexes: bool, timestamp: i64) -> Vec<String> {
    let mut columns = table.columns().to_vec();
    let added =
        dice.one_of(table.columns().iter().filter(|column| column.name.starts_with('x') && !table.is_counter()));
    // The hidden table of Cassandra's classic index keeps the old types of its keys, and fails writes of the new one.
    let may_grow = |column: &&mut Column| {
        column.cql_type.is_multi_cell() || column.kind != ColumnKind::PartitionKey && !has_indexes
    };
    let extensible = columns.iter_mut().filter(may_grow).find_map(|column| {
        if let CqlType::User { definition, .. } = &mut column.cql_type { Some(definition) } else { None }
    });
    let statements = match (added, extensible) {
        (Some(column), _) if dice.percent(60) => vec![
            format!("ALTER TABLE {table} DROP {} USING TIMESTAMP {timestamp}", column.name),
            format!("ALTER TABLE {table} ADD {}", declaration(column)),
        ],
        (_, Some(definition)) if dice.percent(40) => {
            let (name, field) = (format!("f{}", definition.fields.len()), native(dice, true));
            let statement = format!("ALTER TYPE {}.{definition} ADD {name} {field}", table.keyspace);
            Arc::make_mut(definition).fields.push((name, field));
            vec![statement]
        }
        _ => {
            let (id, element) = (table.unused_column_id(), native(dice, false));
            let cql_type = if table.is_counter() {
                CqlType::Counter
            } else {
                dice.pick(&[CqlType::list(element.clone()), element])
            };
            let kind = if !table.clustering().is_empty() && dice.percent(30) {
                ColumnKind::Static
            } else {
                ColumnKind::Regular
            };
            columns.push(Column { id, name: format!("x{}", id.0), cql_type, kind, descending: false });
            vec![format!("ALTER TABLE {table} ADD {}", declaration(&columns[columns.len() - 1]))]
        }
    };
    table.set_columns(columns);
    statements
}

pub fn native(dice: &Dice, ordered: bool) -> CqlType {
    let usable = |native: &CqlType| *native != CqlType::Counter && !(ordered && *native == CqlType::Duration);
    let natives = CqlType::NATIVE.into_iter().map(|(_, native)| native).filter(usable);
    dice.one_of(natives.chain([CqlType::Int, CqlType::Int, CqlType::Int, CqlType::Text])).expect("there are some")
}

struct Types<'a> {
    dice: &'a Dice,
    keyspace: &'a str,
    /// One for each user type so far.
    statements: Vec<String>,
}

impl Types<'_> {
    fn container(&mut self, depth: usize, ordered: bool) -> CqlType {
        let dice = self.dice;
        let mut inner = |ordered| {
            if depth > 1 && dice.percent(25) {
                self.container(depth - 1, ordered).frozen()
            } else {
                native(dice, ordered)
            }
        };
        match dice.below(14) {
            0..3 => CqlType::list(inner(ordered)),
            3..6 => CqlType::set(inner(true)),
            6..9 => CqlType::map(inner(true), inner(ordered)),
            9 | 10 => CqlType::Tuple(dice.several(1..=3, || inner(ordered)).into()),
            11 if !ordered => CqlType::Vector { element: Arc::new(CqlType::Float), dimension: dice.pick(&[1, 3]) },
            _ => {
                let fields = dice.several(1..=3, || inner(ordered)).into_iter().enumerate();
                let fields: Vec<_> = fields.map(|(nth, field)| (format!("f{nth}"), field)).collect();
                let (keyspace, name) = (self.keyspace.to_owned(), format!("u{}", self.statements.len()));
                let declared: Vec<_> = fields.iter().map(|(name, field)| format!("{name} {field}")).collect();
                self.statements.push(format!("CREATE TYPE {keyspace}.{name} ({})", declared.join(", ")));
                CqlType::User { definition: Arc::new(UserType { keyspace, name, fields }), frozen: false }
            }
        }
    }
}

fn create(table: &Table) -> String {
    let each =
        |columns: &[Column], show: fn(&Column) -> String| columns.iter().map(show).collect::<Vec<_>>().join(", ");
    let partition = each(table.partition_key(), |column| column.name.clone());
    let clustering: String = table.clustering().iter().map(|column| format!(", {}", column.name)).collect();
    let order = each(table.clustering(), |column| {
        format!("{} {}", column.name, if column.descending { "DESC" } else { "ASC" })
    });
    let order = if order.is_empty() { order } else { format!("CLUSTERING ORDER BY ({order}) AND ") };
    let (columns, ttl) = (each(table.columns(), declaration), table.options.default_ttl_seconds);
    format!(
        "CREATE TABLE {table} ({columns}, PRIMARY KEY (({partition}){clustering})) WITH {order}default_time_to_live = {ttl}"
    )
}

fn declaration(column: &Column) -> String {
    format!(
        "{} {}{}",
        quoted(&column.name),
        column.cql_type,
        if column.kind == ColumnKind::Static { " STATIC" } else { "" }
    )
}

fn index(dice: &Dice, table: &Table, Column { name, cql_type, kind, .. }: &Column) -> Option<String> {
    let is_whole_key = *kind == ColumnKind::PartitionKey && table.partition_key().len() == 1;
    let is_unordered = cql_type.any(&|inner| matches!(inner, CqlType::Duration | CqlType::Vector { .. }));
    let target = match cql_type {
        _ if is_whole_key || is_unordered => return None,
        CqlType::User { frozen: false, .. } => return None,
        CqlType::Map { frozen: false, .. } => format!("{}({})", dice.word("keys|values|entries"), quoted(name)),
        frozen if frozen.is_collection() && !frozen.is_multi_cell() => format!("full({})", quoted(name)),
        _ => quoted(name).into_owned(),
    };
    // Cassandra's SAI takes no blobs.
    let using = if cql_type.any(&|inner| *inner == CqlType::Blob) { "" } else { dice.maybe(55, " USING 'sai'") };
    Some(format!("CREATE INDEX ON {table} ({target}){using}"))
}

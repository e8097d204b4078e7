//! CREATE, ALTER, DROP and TRUNCATE.

use std::collections::BTreeMap;

use super::{Parser, Result, unsupported};
use crate::ast::{
    ColumnDefinition, CreateIndex, CreateTable, Definition, IndexTarget, LiteralKind, OptionValue, Options, Ordering,
    PrimaryKey, TableChange, TargetPart, TypeChange,
};

impl Parser<'_> {
    pub(super) fn definition(&mut self) -> Result<Option<Definition>> {
        Ok(Some(if self.eat("CREATE") {
            self.create()?
        } else if self.eat("ALTER") {
            self.alter()?
        } else if self.eat("DROP") {
            self.drop()?
        } else if self.eat("TRUNCATE") {
            self.eat_table();
            Definition::Truncate { name: self.qualified_name()? }
        } else {
            return Ok(None);
        }))
    }

    fn create(&mut self) -> Result<Definition> {
        Ok(if self.eat_keyspace() {
            Definition::CreateKeyspace {
                if_not_exists: self.if_not_exists()?,
                name: self.name()?,
                options: self.expect("WITH").and_then(|()| self.options())?,
            }
        } else if self.eat_table() {
            Definition::CreateTable(self.create_table()?)
        } else if self.eat("TYPE") {
            let (if_not_exists, name, mut fields) = (self.if_not_exists()?, self.qualified_name()?, Vec::new());
            self.members(|parser| {
                fields.push((parser.name()?, parser.type_name()?));
                Ok(())
            })?;
            Definition::CreateType { name, if_not_exists, fields }
        } else if self.eat("INDEX") {
            Definition::CreateIndex(self.create_index(false)?)
        } else if self.eat_phrase(&["CUSTOM", "INDEX"])? {
            Definition::CreateIndex(self.create_index(true)?)
        } else if let Some(code) = self.create_code()? {
            Definition::Code(code.into())
        } else {
            return self.other_object();
        })
    }

    fn alter(&mut self) -> Result<Definition> {
        Ok(if self.eat_keyspace() {
            Definition::AlterKeyspace {
                if_exists: self.if_exists()?,
                name: self.name()?,
                options: self.expect("WITH").and_then(|()| self.options())?,
            }
        } else if self.eat_table() {
            let (if_exists, name) = (self.if_exists()?, self.qualified_name()?);
            Definition::AlterTable { if_exists, name, change: self.table_change()? }
        } else if self.eat("TYPE") {
            let (if_exists, name) = (self.if_exists()?, self.qualified_name()?);
            Definition::AlterType { if_exists, name, change: self.type_change()? }
        } else {
            return self.other_object();
        })
    }

    fn drop(&mut self) -> Result<Definition> {
        Ok(if self.eat_keyspace() {
            Definition::DropKeyspace { if_exists: self.if_exists()?, name: self.name()? }
        } else if self.eat_table() {
            Definition::DropTable { if_exists: self.if_exists()?, name: self.qualified_name()? }
        } else if self.eat("TYPE") {
            Definition::DropType { if_exists: self.if_exists()?, name: self.qualified_name()? }
        } else if self.eat("INDEX") {
            Definition::DropIndex { if_exists: self.if_exists()?, name: self.qualified_name()? }
        } else if let Some(code) = self.drop_code()? {
            Definition::Code(code.into())
        } else {
            return self.other_object();
        })
    }

    fn other_object<T>(&self) -> Result<T> {
        if self.at("MATERIALIZED") {
            unsupported("materialized views", "create an index on the base table instead")
        } else if self.at("TRIGGER") {
            unsupported("triggers", "use CREATE OBSERVER")
        } else {
            Err(self.unexpected())
        }
    }

    fn eat_keyspace(&mut self) -> bool {
        self.eat("KEYSPACE") || self.eat_quietly("SCHEMA")
    }

    fn create_table(&mut self) -> Result<CreateTable> {
        let mut table = CreateTable {
            if_not_exists: self.if_not_exists()?,
            name: self.qualified_name()?,
            columns: Vec::new(),
            primary_keys: Vec::new(),
            clustering_order: Vec::new(),
            compact_storage: false,
            options: Options::new(),
        };
        self.members(|parser| parser.table_member(&mut table))?;
        if self.eat("WITH") {
            self.separated("AND", |parser| parser.table_property(&mut table))?;
        }
        Ok(table)
    }

    /// Columns or fields in parentheses. Spare commas may follow any of them.
    fn members(&mut self, mut member: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.expect("(")?;
        member(self)?;
        while self.eat(",") {
            if !self.at_any(&[",", ")"]) {
                member(self)?;
            }
        }
        self.expect(")")
    }

    fn table_member(&mut self, table: &mut CreateTable) -> Result<()> {
        if self.eat_phrase(&["PRIMARY", "KEY", "("])? {
            let partition = if self.at("(") { self.parenthesized(Self::name)? } else { vec![self.name()?] };
            let clustering = self.clause(&[","], |parser| parser.separated(",", Self::name))?;
            table.primary_keys.push(PrimaryKey { partition, clustering });
            return self.expect(")");
        }
        let column = self.column_definition()?;
        if self.eat_phrase(&["PRIMARY", "KEY"])? {
            table.primary_keys.push(PrimaryKey { partition: vec![column.name.clone()], clustering: Vec::new() });
        }
        table.columns.push(column);
        Ok(())
    }

    fn column_definition(&mut self) -> Result<ColumnDefinition> {
        let column =
            ColumnDefinition { name: self.name()?, type_name: self.type_name()?, is_static: self.eat("STATIC") };
        self.refuse_mask()?;
        Ok(column)
    }

    fn refuse_mask(&self) -> Result<()> {
        if self.at("MASKED") || self.at("DROP") && self.peek(1).is("MASKED") {
            return unsupported("dynamic data masking", "mask the values in the application");
        }
        Ok(())
    }

    fn table_property(&mut self, table: &mut CreateTable) -> Result<()> {
        if self.eat_phrase(&["CLUSTERING", "ORDER", "BY"])? {
            table.clustering_order.append(&mut self.parenthesized(|parser| {
                let (column, descending) = (parser.name()?, !parser.eat("ASC"));
                if descending {
                    parser.expect("DESC")?;
                }
                Ok(Ordering { column, descending })
            })?);
        } else if self.eat_phrase(&["COMPACT", "STORAGE"])? {
            table.compact_storage = true;
        } else {
            self.option(&mut table.options)?;
        }
        Ok(())
    }

    fn table_change(&mut self) -> Result<TableChange> {
        Ok(if self.eat("ADD") {
            TableChange::Add {
                if_not_exists: self.if_not_exists()?,
                columns: self.one_or_more(Self::column_definition)?,
            }
        } else if self.eat("DROP") {
            if self.peek(1).is("STORAGE") && self.eat_phrase(&["COMPACT", "STORAGE"])? {
                return Ok(TableChange::DropCompactStorage);
            }
            TableChange::Drop {
                if_exists: self.if_exists()?,
                columns: self.one_or_more(Self::name)?,
                timestamp: self.clause(&["USING", "TIMESTAMP"], |parser| parser.number().map(Some))?,
            }
        } else if self.eat("RENAME") {
            TableChange::Rename { if_exists: self.if_exists()?, names: self.renamings()? }
        } else if self.eat("ALTER") {
            self.if_exists()?;
            let column = self.name()?;
            self.refuse_mask()?;
            self.expect("TYPE")?;
            TableChange::AlterColumnType { column, type_name: self.type_name()? }
        } else {
            self.expect("WITH")?;
            TableChange::Options(self.options()?)
        })
    }

    fn type_change(&mut self) -> Result<TypeChange> {
        Ok(if self.eat("ADD") {
            TypeChange::Add { if_not_exists: self.if_not_exists()?, field: self.name()?, type_name: self.type_name()? }
        } else if self.eat("RENAME") {
            TypeChange::Rename { if_exists: self.if_exists()?, names: self.renamings()? }
        } else {
            self.expect("ALTER")?;
            let field = self.name()?;
            self.expect("TYPE")?;
            TypeChange::AlterFieldType { field, type_name: self.type_name()? }
        })
    }

    /// `a` or `(a, b)`.
    fn one_or_more<T>(&mut self, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        if self.at("(") { self.parenthesized(item) } else { Ok(vec![item(self)?]) }
    }

    fn renamings(&mut self) -> Result<Vec<(String, String)>> {
        self.separated("AND", |parser| {
            let old = parser.name()?;
            parser.expect("TO")?;
            Ok((old, parser.name()?))
        })
    }

    fn create_index(&mut self, custom: bool) -> Result<CreateIndex> {
        let (if_not_exists, name) = (self.if_not_exists()?, self.optional_name());
        self.expect("ON")?;
        let table = self.qualified_name()?;
        self.expect("(")?;
        Ok(CreateIndex {
            name,
            if_not_exists,
            custom,
            table,
            targets: self.list_until(")", Self::index_target)?,
            class_name: self.clause(&["USING"], |parser| parser.string().map(Some))?,
            options: self.clause(&["WITH"], Self::options)?,
        })
    }

    fn index_target(&mut self) -> Result<IndexTarget> {
        use TargetPart::*;
        if self.peek(1).text != "(" {
            return Ok(IndexTarget { column: self.name()?, part: None });
        }
        let parts = [("VALUES", Values), ("KEYS", Keys), ("ENTRIES", Entries), ("FULL", Full)];
        let (_, part) = parts.into_iter().find(|(word, _)| self.eat(word)).ok_or_else(|| self.unexpected())?;
        self.expect("(")?;
        let column = self.name()?;
        self.expect(")")?;
        Ok(IndexTarget { column, part: Some(part) })
    }

    fn options(&mut self) -> Result<Options> {
        let mut options = Options::new();
        self.separated("AND", |parser| parser.option(&mut options))?;
        Ok(options)
    }

    fn option(&mut self, options: &mut Options) -> Result<()> {
        self.entry(options, Self::name, "=", |parser| {
            if parser.eat("{") {
                let mut map = BTreeMap::new();
                parser.list_until("}", |parser| parser.entry(&mut map, Self::constant, ":", Self::constant))?;
                Ok(OptionValue::Map(map))
            } else if parser.is_column(0) {
                parser.name().map(OptionValue::Scalar)
            } else {
                parser.constant().map(OptionValue::Scalar)
            }
        })
    }

    /// Adds a key that `map` does not have yet, with its value.
    fn entry<V>(
        &mut self,
        map: &mut BTreeMap<String, V>,
        key: impl FnOnce(&mut Self) -> Result<String>,
        separator: &'static str,
        value: impl FnOnce(&mut Self) -> Result<V>,
    ) -> Result<()> {
        let (start, key) = (self.peek(0), key(self)?);
        if map.contains_key(&key) {
            return Err(self.error_at(start, &format!("the option {key} is given twice: keep one")));
        }
        self.expect(separator)?;
        map.insert(key, value(self)?);
        Ok(())
    }

    fn constant(&mut self) -> Result<String> {
        let literal = self.literal()?.ok_or_else(|| self.expected("a string, a number or a boolean"))?;
        Ok(if literal.kind == LiteralKind::Hex { format!("0x{}", literal.text) } else { literal.text })
    }
}

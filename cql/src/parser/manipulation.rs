//! SELECT, INSERT, UPDATE, DELETE and batches.

use super::expression::Scope;
use super::{Parser, Result, unsupported};
use crate::Error;
use crate::ast::{
    Action, Arithmetic, Assignment, Batch, BatchKind, Expression, Guard, Literal, LiteralKind, Modification, Operand,
    Ordering, Select, Selector, Using,
};

impl Parser<'_> {
    pub(super) fn select(&mut self) -> Result<Box<Select>> {
        let (json, distinct) = (self.modifier("JSON"), self.modifier("DISTINCT"));
        let selectors = if self.eat("*") { Vec::new() } else { self.separated(",", Self::selector)? };
        self.expect("FROM")?;
        Ok(Box::new(Select {
            json,
            distinct,
            selectors,
            table: self.qualified_name()?,
            conditions: self.clause(&["WHERE"], Self::conditions)?,
            group_by: self.clause(&["GROUP", "BY"], |parser| {
                parser.separated(",", |parser| parser.expression(Scope::Selector))
            })?,
            order_by: self.clause(&["ORDER", "BY"], |parser| parser.separated(",", Self::ordering))?,
            per_partition_limit: self.clause(&["PER", "PARTITION", "LIMIT"], Self::amount)?,
            limit: self.clause(&["LIMIT"], Self::amount)?,
            allow_filtering: self.eat_phrase(&["ALLOW", "FILTERING"])?,
        }))
    }

    /// Takes JSON or DISTINCT, unless it is the name of a column.
    fn modifier(&mut self, keyword: &str) -> bool {
        let next = self.peek(1);
        let is_column = || matches!(next.text, "," | "." | "+" | "/" | "%") || next.is("FROM") || next.is("AS");
        self.at(keyword) && !is_column() && self.eat_quietly(keyword)
    }

    fn selector(&mut self) -> Result<Selector> {
        if self.at("FROM") {
            return Err(self.expected("a column or a value"));
        }
        let expression = self.expression(Scope::Selector)?;
        Ok(Selector { expression, alias: self.clause(&["AS"], |parser| parser.name().map(Some))? })
    }

    fn ordering(&mut self) -> Result<Ordering> {
        let column = self.name()?;
        if self.at("ANN") && self.peek(1).is("OF") {
            return unsupported("vector search (ANN OF)", "it only stores and returns vectors");
        }
        Ok(Ordering { column, descending: !self.eat("ASC") && self.eat("DESC") })
    }

    /// What `read` makes of a clause that starts with these words, or nothing if it is left out.
    pub(super) fn clause<T: Default>(
        &mut self,
        words: &[&'static str],
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        if self.eat_phrase(words)? { read(self) } else { Ok(T::default()) }
    }

    /// An integer or a marker.
    fn amount(&mut self) -> Result<Option<Expression>> {
        Ok(Some(match self.marker()? {
            Some(number) => Expression::Marker(number),
            None => Expression::Literal(self.integer()?),
        }))
    }

    pub(super) fn modification(&mut self) -> Result<Option<Modification>> {
        if self.eat_phrase(&["INSERT", "INTO"])? {
            self.insert().map(Some)
        } else if self.eat("UPDATE") {
            self.update().map(Some)
        } else if self.eat("DELETE") {
            self.delete().map(Some)
        } else {
            Ok(None)
        }
    }

    fn insert(&mut self) -> Result<Modification> {
        let table = self.qualified_name()?;
        let action = if self.eat("JSON") { self.json()? } else { self.columns_and_values()? };
        let guard = self.if_not_exists()?.then_some(Guard::NotExists);
        Ok(Modification { table, action, using: self.using()?, conditions: Vec::new(), guard })
    }

    fn columns_and_values(&mut self) -> Result<Action> {
        let columns = self.parenthesized(Self::name)?;
        self.expect("VALUES")?;
        let values = self.parenthesized(Self::term)?;
        if columns.len() != values.len() {
            let (columns, values) = (columns.len(), values.len());
            return Err(Error::Invalid(format!("The INSERT names {columns} columns, but gives {values} values")));
        }
        Ok(Action::Insert(columns.into_iter().zip(values).collect()))
    }

    fn json(&mut self) -> Result<Action> {
        let json = match self.marker()? {
            Some(number) => Expression::Marker(number),
            None => Expression::Literal(Literal { kind: LiteralKind::String, text: self.string()? }),
        };
        let default_unset = self.eat("DEFAULT") && !self.eat("NULL");
        if default_unset {
            self.expect("UNSET")?;
        }
        Ok(Action::InsertJson { json, default_unset })
    }

    fn update(&mut self) -> Result<Modification> {
        let (table, using) = (self.qualified_name()?, self.using()?);
        self.expect("SET")?;
        let action = Action::Update(self.separated(",", Self::assignment)?);
        self.expect("WHERE")?;
        Ok(Modification { table, action, using, conditions: self.conditions()?, guard: self.guard()? })
    }

    fn assignment(&mut self) -> Result<Assignment> {
        let target = self.target()?;
        let value = match &target {
            Operand::Column(column) => self.new_value(column)?,
            _ => self.expect("=").and_then(|()| self.term())?,
        };
        Ok(Assignment { target, value })
    }

    /// What follows `column` in a SET clause.
    fn new_value(&mut self, column: &str) -> Result<Expression> {
        let own = || Box::new(Expression::Column(column.to_owned()));
        if !self.at_any(&["+=", "-="]) {
            self.expect("=")?;
            if !(matches!(self.peek(1).text, "+" | "-") && self.is_column(0)) {
                let value = self.term()?;
                if !self.eat_quietly("+") {
                    return Ok(value);
                }
                self.same_column(column)?;
                return Ok(Expression::Arithmetic(value.into(), Arithmetic::Add, own()));
            }
            self.same_column(column)?;
        }
        let operator = if self.advance().text.starts_with('+') { Arithmetic::Add } else { Arithmetic::Subtract };
        Ok(Expression::Arithmetic(own(), operator, self.term()?.into()))
    }

    fn same_column(&mut self, column: &str) -> Result<()> {
        let token = self.peek(0);
        if self.name()? == column {
            return Ok(());
        }
        Err(self.error_at(token, &format!("an assignment to {column} can add to or subtract from only that column")))
    }

    fn delete(&mut self) -> Result<Modification> {
        let action = Action::Delete(self.list_until("FROM", Self::target)?);
        let table = self.qualified_name()?;
        let using = Using { ttl: None, timestamp: self.clause(&["USING", "TIMESTAMP"], Self::amount)? };
        self.expect("WHERE")?;
        Ok(Modification { table, action, using, conditions: self.conditions()?, guard: self.guard()? })
    }

    fn using(&mut self) -> Result<Using> {
        let mut using = Using::default();
        if self.eat("USING") {
            self.separated("AND", |parser| {
                let setting = if parser.eat("TTL") {
                    &mut using.ttl
                } else {
                    parser.expect("TIMESTAMP").map(|()| &mut using.timestamp)?
                };
                parser.amount().map(|amount| *setting = amount)
            })?;
        }
        Ok(using)
    }

    /// What follows BEGIN.
    pub(super) fn batch(&mut self) -> Result<Batch> {
        let kind = if self.eat("UNLOGGED") {
            BatchKind::Unlogged
        } else if self.eat("COUNTER") {
            BatchKind::Counter
        } else {
            BatchKind::Logged
        };
        self.expect("BATCH")?;
        let mut batch = Batch { kind, using: self.using()?, modifications: Vec::new() };
        while let Some(modification) = self.modification()? {
            batch.modifications.push(modification);
            self.eat(";");
        }
        self.expect("APPLY")?;
        self.expect("BATCH")?;
        Ok(batch)
    }
}

//! The filters by name, and the arguments that each takes.

use std::str::FromStr;

use gyre_model::{Span, versions};

use super::comparison::{Comparison, Operator};
use super::fuzzy::Fuzzy;
use super::parse::BadFilter;
use super::{CellTest, ColumnTest, Custom, Filter, Form, RowTest, ranges};
use crate::shown;

type Parsed<T> = Result<T, BadFilter>;

/// Finds a `CustomFilter` by its function's name and its other arguments, or says why not.
pub(crate) type Customs<'a> = dyn Fn(&[u8], Vec<Vec<u8>>) -> Result<Custom, String> + 'a;

pub(super) struct Argument {
    pub position: usize,
    pub is_string: bool,
    pub bytes: Vec<u8>,
}

pub(super) struct Arguments {
    rest: std::vec::IntoIter<Argument>,
    /// Of the argument that was taken last.
    position: usize,
    /// The position of the closing parenthesis.
    end: usize,
    is_reversed: bool,
    seed: i64,
    pub regexes: usize,
}

impl Arguments {
    pub fn new(list: Vec<Argument>, end: usize, is_reversed: bool, seed: i64) -> Self {
        Self { rest: list.into_iter(), position: end, end, is_reversed, seed, regexes: 0 }
    }

    /// The filter whose `name` stands at `position`.
    pub fn filter(&mut self, name: &[u8], position: usize, customs: &Customs<'_>) -> Parsed<Filter> {
        let rows = |ranges| Filter::Row(RowTest::Within(ranges::union(ranges)));
        let qualifiers = |ranges| Filter::Column(ColumnTest::Within(ranges::union(ranges)));
        let versions = |versions| Filter::Cell(CellTest { versions: Some(versions), ..CellTest::default() });
        let filter = match name {
            b"RowFilter" => Filter::Row(RowTest::Compare(self.comparison()?)),
            b"PrefixFilter" => rows(vec![self.prefix()?]),
            b"RangeFilter" => rows(vec![self.range()?]),
            b"MultiRowRangeFilter" => rows(self.several(Self::range)?),
            b"InclusiveStopFilter" if self.is_reversed => rows(vec![ranges::between(&self.string()?, true, &[], true)]),
            b"InclusiveStopFilter" => rows(vec![Span { end: ranges::only(&self.string()?).end, ..ranges::all() }]),
            b"FuzzyRowFilter" => Filter::Row(RowTest::Fuzzy(self.several(Self::fuzzy)?)),
            b"RandomRowFilter" => {
                let (chance, seed) = (self.word("a decimal number")?, self.optional(Self::integer)?);
                Filter::Row(RowTest::Random { chance, seed: seed.unwrap_or(self.seed) })
            }
            b"FamilyFilter" => Filter::Column(ColumnTest::Family(self.comparison()?)),
            b"QualifierFilter" => Filter::Column(ColumnTest::Qualifier(self.comparison()?)),
            b"ColumnPrefixFilter" => qualifiers(vec![self.prefix()?]),
            b"MultipleColumnPrefixFilter" => {
                qualifiers(self.optional(|this| this.several(Self::prefix))?.unwrap_or_else(|| vec![ranges::all()]))
            }
            b"ColumnRangeFilter" => qualifiers(vec![self.range()?]),
            b"ValueFilter" => Filter::Cell(CellTest { value: Some(self.comparison()?), ..CellTest::default() }),
            b"ColumnValueFilter" => Filter::Cell(self.column_value()?),
            b"TimestampsFilter" => {
                let mut listed = self.optional(|this| this.several(Self::integer))?.unwrap_or_default();
                listed.sort_unstable();
                listed.dedup();
                versions(listed.into_iter().map(|version| (version, version.saturating_add(1))).collect())
            }
            b"TimeRangeFilter" => versions(vec![(self.integer()?, self.integer()?)]),
            b"FirstKeyOnlyFilter" => Filter::First,
            b"FirstKeyValueMatchingQualifiersFilter" => {
                Filter::Through(ranges::union(self.several(|this| Ok(ranges::only(&this.string()?)))?))
            }
            b"ColumnCountGetFilter" => Filter::Columns { limit: self.count()?, offset: 0, newest_only: false },
            b"ColumnPaginationFilter" => {
                Filter::Columns { limit: self.count()?, offset: self.count()?, newest_only: true }
            }
            b"DependentColumnFilter" => {
                let (column, drops) = (Some(self.column()?), self.optional(Self::flag)?.unwrap_or(false));
                let value = self.optional(Self::comparison)?;
                Filter::Dependent { reference: CellTest { column, value, ..CellTest::default() }, drops }
            }
            b"SingleColumnValueFilter" | b"SingleColumnValueExcludeFilter" => {
                let (test, flags) = (self.column_value()?, self.optional(|this| Ok((this.flag()?, this.flag()?)))?);
                let (if_missing, latest_only) = flags.unwrap_or((false, true));
                let excluded = test.column.clone().filter(|_| name.ends_with(b"ExcludeFilter")).map(Filter::Without);
                Filter::all(
                    [Filter::SingleColumn { test, if_missing, latest_only }].into_iter().chain(excluded).collect(),
                )
            }
            b"KeyOnlyFilter" if self.optional(Self::flag)? == Some(true) => Filter::KeyOnly(Form::Length),
            b"KeyOnlyFilter" => Filter::KeyOnly(Form::Key),
            b"PageFilter" => Filter::Page(self.count()?),
            b"CustomFilter" => {
                let custom = customs(&self.string()?, self.rest.by_ref().map(|argument| argument.bytes).collect());
                let custom = Some(custom.map_err(|reason| BadFilter { position, reason })?);
                Filter::Cell(CellTest { custom, ..CellTest::default() })
            }
            _ => return Err(BadFilter { position, reason: format!("there is no filter {}", shown(name)) }),
        };
        match self.rest.next() {
            Some(extra) => Err(BadFilter { position: extra.position, reason: "this argument is one too many".into() }),
            None => Ok(filter),
        }
    }

    fn optional<T>(&mut self, take: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<Option<T>> {
        (self.rest.len() > 0).then(|| take(self)).transpose()
    }

    /// At least one.
    fn several<T>(&mut self, take: impl Fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut all = vec![take(self)?];
        while self.rest.len() > 0 {
            all.push(take(self)?);
        }
        Ok(all)
    }

    fn column_value(&mut self) -> Parsed<CellTest> {
        Ok(CellTest { column: Some(self.column()?), value: Some(self.comparison()?), ..CellTest::default() })
    }

    fn column(&mut self) -> Parsed<Vec<u8>> {
        Ok(versions::column(&self.string()?, &self.string()?))
    }

    fn comparison(&mut self) -> Parsed<Comparison> {
        const EXPECTED: &str = "one of <, <=, =, !=, >=, > and NO_OP";
        let (less, equal, greater) = match &self.take(false, EXPECTED)?[..] {
            b"<" => (true, false, false),
            b"<=" => (true, true, false),
            b"=" => (false, true, false),
            b"!=" => (true, false, true),
            b">=" => (false, true, true),
            b">" => (false, false, true),
            b"NO_OP" => (false, false, false),
            _ => return Err(self.expected(EXPECTED)),
        };
        let comparison = Comparison::new(Operator { less, equal, greater }, &self.string()?);
        let comparison = comparison.map_err(|reason| BadFilter { position: self.position, reason })?;
        self.regexes += usize::from(comparison.is_regex());
        Ok(comparison)
    }

    fn prefix(&mut self) -> Parsed<Span> {
        Ok(ranges::prefixed(&self.string()?))
    }

    fn range(&mut self) -> Parsed<Span> {
        Ok(ranges::between(&self.string()?, self.flag()?, &self.string()?, self.flag()?))
    }

    fn fuzzy(&mut self) -> Parsed<Fuzzy> {
        let fuzzy = Fuzzy::new(&self.string()?, &self.string()?);
        fuzzy.map_err(|reason| BadFilter { position: self.position, reason: reason.into() })
    }

    fn string(&mut self) -> Parsed<Vec<u8>> {
        self.take(true, "a string in single quotes")
    }

    fn flag(&mut self) -> Parsed<bool> {
        self.word("true or false")
    }

    fn count(&mut self) -> Parsed<u64> {
        self.word("a whole number, 0 or more")
    }

    fn integer(&mut self) -> Parsed<i64> {
        self.word("a whole number")
    }

    fn word<T: FromStr>(&mut self, what: &str) -> Parsed<T> {
        String::from_utf8_lossy(&self.take(false, what)?).to_lowercase().parse().map_err(|_| self.expected(what))
    }

    fn take(&mut self, is_string: bool, what: &str) -> Parsed<Vec<u8>> {
        let next = self.rest.next();
        self.position = next.as_ref().map_or(self.end, |next| next.position);
        next.filter(|next| next.is_string == is_string).map(|next| next.bytes).ok_or_else(|| self.expected(what))
    }

    fn expected(&self, what: &str) -> BadFilter {
        BadFilter { position: self.position, reason: format!("expected {what}") }
    }
}

//! Which queries need ALLOW FILTERING, and which an index forbids.
//!
//! Whatever the primary key cannot look up must be served by an index, or else the query must allow filtering. As in
//! Cassandra, a few restrictions need neither when they only narrow what an index finds.

use std::collections::BTreeSet;

use gyre_cql::Error;
use gyre_cql::ast::Operator;
use gyre_model::filter::Part;
use gyre_model::schema::{Index, IndexId, quoted};
use gyre_model::{Column, ColumnId, ColumnKind};

use super::Select;
use crate::ddl::{check_indexable, is_rival};
use crate::expression::Inputs;
use crate::internal;
use crate::read::Order;
use crate::statement::comparison::{Clause, Comparison, is_range, names};

/// Clients match on these words.
const NEEDS_FILTERING: &str =
    "Cannot execute this query as it might involve data filtering and thus may have unpredictable performance";

impl Select {
    /// Returns whether the query is allowed only thanks to indexes.
    pub(super) fn check_indexes(&self, allow_filtering: bool) -> Result<bool, Error> {
        let must_be_served = !allow_filtering && !internal::is_virtual(self.table.id);
        let (mut needs_index, served) = (false, self.served());
        for (column, operator) in self.demands() {
            let index = self.index_for(column, operator);
            // An index guards its column also against comparisons that it does not serve, which would scan every node.
            let guards = |index: &&Index| index.partition_scoped && index.terms.column == column.id;
            let guard = index.or_else(|| self.table.indexes.iter().find(guards));
            if let Some(index) = guard.filter(|index| index.partition_scoped && !self.restrictions.is_keyed()) {
                return Err(Error::Invalid(format!(
                    "Index {} has 'scope': 'partition', so a query on {} must give the partition key: restrict {} by = \
                     or IN. To let such queries ask every node, create the index with 'scope': 'cluster'",
                    quoted(&index.name),
                    quoted(&column.name),
                    names(self.table.partition_key()),
                )));
            }
            if must_be_served && index.is_none() && !operator.is_some_and(|it| self.narrows(&served, column, it)) {
                return Err(self.unserved(column, operator));
            }
            needs_index = must_be_served;
        }
        Ok(needs_index)
    }

    /// Checks that the indexes serve the patterns of LIKE, which are known only now.
    #[inline]
    pub(super) fn check_patterns(&self, inputs: &Inputs<'_>) -> Result<(), Error> {
        if !self.needs_index {
            return Ok(());
        }
        for like in self.restrictions.filtered().filter(|comparison| comparison.operator == Operator::Like) {
            let (column, pattern) = (&self.table.columns()[like.columns.start], like.values(&self.table, inputs)?);
            if !self.index_for(column, Some(Operator::Like)).is_some_and(|index| index.serves_like(&pattern[0])) {
                return Err(Error::Invalid(format!(
                    "{NEEDS_FILTERING}: no index on {} serves a pattern that starts with %. Create one USING 'sasi' \
                     WITH OPTIONS = {{'mode': 'CONTAINS'}}, or add ALLOW FILTERING",
                    quoted(&column.name)
                )));
            }
        }
        Ok(())
    }

    /// Each column that is filtered on with its operator, and with none the column that rows are ranked by.
    pub(super) fn demands(&self) -> Vec<(&Column, Option<Operator>)> {
        let of = |comparison: &Comparison| {
            let operator = comparison.operator;
            self.table.columns()[comparison.columns.clone()].iter().map(move |column| (column, Some(operator)))
        };
        let ranked = if let Order::Ranked(ranking) = self.order { self.table.column(ranking.column) } else { None };
        self.restrictions.filtered().flat_map(of).chain(ranked.map(|column| (column, None))).collect()
    }

    /// Of indexes that serve equally, one that allows a query without the partition key.
    pub(super) fn index_for(&self, column: &Column, operator: Option<Operator>) -> Option<&Index> {
        let deciding = operator.and_then(|operator| Index::deciding(&self.table, column, operator));
        let serves = |index: &&Index| match operator {
            Some(operator) => {
                index.serves(column, operator)
                    && deciding.is_some_and(|it| it.terms == index.terms && (index.substrings || !it.substrings))
            }
            None => index.orders(column),
        };
        self.table.indexes.iter().filter(serves).min_by_key(|index| index.partition_scoped)
    }

    /// The columns where an index serves a restriction that every row must meet, each with whether that is on elements.
    fn served(&self) -> BTreeSet<(ColumnId, bool)> {
        let served = |clause: &Clause| {
            let Clause::Comparison(Comparison { columns, operator, is_tuple: false, .. }) = clause else { return None };
            let column = &self.table.columns()[columns.start];
            self.index_for(column, Some(*operator)).map(|_| (column.id, seeks_element(*operator)))
        };
        self.restrictions.filter.iter().filter_map(served).collect()
    }

    /// Whether it is one of the restrictions that may stand beside those that are `served` with no index of its own.
    fn narrows(&self, served: &BTreeSet<(ColumnId, bool)>, column: &Column, operator: Operator) -> bool {
        if column.kind == ColumnKind::Clustering && picks_keys(operator) {
            !self.restrictions.tokens.is_empty() && !served.is_empty()
        } else {
            seeks_element(operator) && served.contains(&(column.id, true))
        }
    }

    fn unserved(&self, column: &Column, operator: Option<Operator>) -> Error {
        let name = quoted(&column.name);
        let (cause, own_cure) = match operator {
            None => (format!("ORDER BY {name} is not the order of one partition's rows"), None),
            Some(operator) if column.is_primary_key() && picks_keys(operator) => {
                let cause = format!(
                    "{name} can be looked up only outside OR, and only if WHERE has = or IN for the whole partition \
                     key ({}) and for each clustering column before it",
                    names(self.table.partition_key())
                );
                (cause, Some("Give those".to_owned()))
            }
            Some(_) => (format!("no index serves the restriction on {name}"), None),
        };
        let cure = own_cure.or_else(|| {
            let target = self.possible_index(column, operator)?.target(&self.table);
            Some(format!("Run CREATE INDEX ON {} ({target}) USING 'sai'", self.table))
        });
        Error::Invalid(match cure {
            Some(cure) => format!("{NEEDS_FILTERING}: {cause}. {cure}, or add ALLOW FILTERING"),
            None => format!("{NEEDS_FILTERING}: {cause}, and no new index would help. Add ALLOW FILTERING"),
        })
    }

    /// The SAI index that would serve, if it can be created.
    fn possible_index(&self, column: &Column, operator: Option<Operator>) -> Option<Index> {
        check_indexable(&self.table, column).ok()?;
        let part = match operator {
            None => Part::Whole,
            Some(Operator::IsNull | Operator::IsNotNull) if !column.cql_type.is_multi_cell() => Part::Whole,
            Some(operator) => operator.part(column),
        };
        let class = Some("sai".into());
        let index = Index::define(IndexId(0), String::new(), column, part, class, Default::default()).ok()?;
        (!self.table.indexes.iter().any(|existing| is_rival(existing, &index))).then_some(index)
    }
}

fn picks_keys(operator: Operator) -> bool {
    matches!(operator, Operator::Eq | Operator::In) || is_range(operator)
}

fn seeks_element(operator: Operator) -> bool {
    matches!(operator, Operator::Contains | Operator::ContainsKey | Operator::Entry)
}

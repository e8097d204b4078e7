//! The order in which the terms of an `AND` act.
//!
//! It is left to right, except that a row is tested by its key, then cell by cell, then whole. So `PageFilter(9) AND
//! PrefixFilter('a')` counts the rows with that prefix, but a page that comes before a test of whole rows also counts
//! those which that test rejects.

use super::Filter;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Key,
    Cell,
    Row,
}

impl Filter {
    pub(super) fn all(terms: Vec<Self>) -> Self {
        let (mut ordered, rest): (Vec<_>, Vec<_>) = terms.into_iter().partition(|term| term.stage() == Stage::Key);
        let (mut pages, mut exclusions) = (Vec::new(), Vec::new());
        for term in rest {
            match term {
                Self::Page(_) => pages.push(term),
                Self::Without(_) => exclusions.push(term),
                _ if term.stage() == Stage::Row => ordered.extend(pages.drain(..).chain([term])),
                _ => ordered.push(term),
            }
        }
        ordered.extend(exclusions.into_iter().chain(pages));
        if ordered.len() == 1 { ordered.remove(0) } else { Self::And(ordered) }
    }

    /// The last at which it rejects anything.
    fn stage(&self) -> Stage {
        match self {
            Self::Row(_) => Stage::Key,
            Self::SingleColumn { .. } | Self::Page(_) | Self::Skip(_) => Stage::Row,
            Self::While(term) => term.stage(),
            Self::And(terms) | Self::Or(terms) => terms.iter().map(Self::stage).fold(Stage::Key, Ord::max),
            _ => Stage::Cell,
        }
    }
}

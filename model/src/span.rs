//! Half-open intervals of byte strings: of keys in a table, or of terms in an index.

use serde::{Deserialize, Serialize};

/// The byte strings in `[start, end)`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Span {
    #[serde(with = "serde_bytes")]
    pub start: Vec<u8>,
    #[serde(with = "serde_bytes")]
    pub end: Vec<u8>,
}

impl Span {
    /// Every key and every term.
    pub fn all() -> Self {
        Self { start: Vec::new(), end: crate::key::END.to_vec() }
    }

    /// `bytes` alone.
    pub fn only(bytes: Vec<u8>) -> Self {
        Self { end: [&bytes, &[0][..]].concat(), start: bytes }
    }

    /// Everything that extends `prefix`, which is UTF-8 text or ends between two parts of a key or term: in
    /// those places the next byte is never `0xFF`.
    pub fn under(prefix: Vec<u8>) -> Self {
        Self { end: [&prefix, &[0xff][..]].concat(), start: prefix }
    }

    pub fn is_empty(&self) -> bool {
        self.start >= self.end
    }

    #[inline]
    pub fn contains(&self, bytes: &[u8]) -> bool {
        self.starts_by(bytes) && *bytes < *self.end
    }

    /// An empty vector points nowhere, which makes comparing it a hundred times slower on some processors.
    #[inline]
    fn starts_by(&self, bytes: &[u8]) -> bool {
        self.start.is_empty() || *self.start <= *bytes
    }

    pub fn intersection(&self, other: &Self) -> Option<Self> {
        let (start, end) = (Ord::max(&self.start, &other.start), Ord::min(&self.end, &other.end));
        (start < end).then(|| Self { start: start.clone(), end: end.clone() })
    }

    /// Puts `spans` in the form that reads and predicates need: ascending, disjoint and none empty.
    pub fn normalize(spans: &mut Vec<Self>) {
        spans.retain(|span| !span.is_empty());
        spans.sort_unstable();
        spans.dedup_by(|next, kept| {
            let joins = next.start <= kept.end;
            if joins && next.end > kept.end {
                kept.end = std::mem::take(&mut next.end);
            }
            joins
        });
    }

    /// Whether one of the normalized `spans` holds `bytes`.
    #[inline]
    pub fn any_contains(spans: &[Self], bytes: &[u8]) -> bool {
        spans.get(spans.partition_point(|span| *span.end <= *bytes)).is_some_and(|span| span.starts_by(bytes))
    }

    /// What two normalized lists have in common, normalized.
    pub fn intersect_all(mut left: &[Self], mut right: &[Self]) -> Vec<Self> {
        let mut common = Vec::new();
        while let (Some(a), Some(b)) = (left.first(), right.first()) {
            common.extend(a.intersection(b));
            if a.end <= b.end { left = &left[1..] } else { right = &right[1..] }
        }
        common
    }

    /// What is in `self` and in none of the normalized `holes`, normalized.
    pub fn without(&self, holes: &[Self]) -> Vec<Self> {
        let starts = [&self.start].into_iter().chain(holes.iter().map(|hole| &hole.end));
        let ends = holes.iter().map(|hole| &hole.start).chain([&self.end]);
        let gaps = starts.zip(ends).map(|(start, end)| Self { start: start.clone(), end: end.clone() });
        gaps.filter_map(|gap| gap.intersection(self)).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn spans() -> impl Strategy<Value = Vec<Span>> {
        prop::collection::vec((0..12u8, 0..12u8).prop_map(|(a, b)| Span { start: vec![a], end: vec![b] }), 0..4)
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn set_operations_agree_with_membership(left in spans(), right in spans()) {
            let (mut a, mut b) = (left.clone(), right.clone());
            Span::normalize(&mut a);
            Span::normalize(&mut b);
            for point in (0..13).map(|byte| [byte]) {
                let [in_left, in_right] = [&left, &right].map(|spans| spans.iter().any(|span| span.contains(&point)));
                prop_assert_eq!(Span::any_contains(&a, &point), in_left);
                prop_assert_eq!(Span::any_contains(&Span::intersect_all(&a, &b), &point), in_left && in_right);
                prop_assert_eq!(Span::any_contains(&Span::all().without(&b), &point), !in_right);
            }
        }
    }
}

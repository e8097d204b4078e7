//! What a read should give, worked out from all of the table's live rows.

use std::collections::BTreeMap;

use gyre_model::aggregate::Fold;
use gyre_model::{Ranking, Row, Span, Table, key, record};
use gyre_ring::message::{Entry, Order, Purpose, Read};

use crate::fixture::Found;

/// Panics unless `found` is right, and returns how many rows that is.
pub fn check(table: &Table, everything: &Found, read: &Read, found: &Found, context: impl Fn() -> String) -> usize {
    // Candidates include rows whose deletion other replicas may lack.
    let is_dead = |entry: &Entry<'_>| {
        !key::is_static(entry.key()) && !Row::new(table, entry.key(), entry.record, record::EMPTY, read.now).is_live()
    };
    let records: BTreeMap<_, _> =
        everything.entries().filter(|entry| !is_dead(entry)).map(|entry| (entry.key(), entry.record)).collect();
    let is_candidates = matches!(read.purpose, Purpose::Candidates);
    let mut expected = positions(table, &records, read);
    if let Purpose::Fold(_) = read.purpose {
        let mut counted = Fold::count_rows();
        found.replies.iter().for_each(|reply| counted.merge(&reply.folds[0]));
        assert_eq!(counted.finish(), Ok(Some((expected.len() as i64).to_be_bytes().to_vec())), "{}", context());
        return expected.len();
    }

    let mut actual = Vec::new();
    for reply in &found.replies {
        let (mut entries, mut statics) = (reply.entries.iter().peekable(), None);
        while let Some(entry) = entries.next() {
            let group = &entry.position[..entry.rank_len + key::split(entry.key()).0.len()];
            if key::is_static(entry.key()) {
                statics = Some(group);
                if !is_candidates && entries.peek().is_some_and(|next| next.position.starts_with(group)) {
                    continue;
                }
            }
            assert_eq!(statics, table.has_statics().then_some(group), "{}", context());
            if !(is_candidates && is_dead(&entry)) {
                actual.push((entry.position.to_vec(), key::is_static(entry.key())));
            }
        }
    }
    if is_candidates {
        // Static rows also come unasked, ahead of their rows.
        for wanted in expected.iter().filter(|(_, is_static)| *is_static) {
            assert!(actual.contains(wanted), "{wanted:?} is missing. {}", context());
        }
        [&mut actual, &mut expected].into_iter().for_each(|rows| rows.retain(|(_, is_static)| !is_static));
    }
    assert_eq!(actual, expected, "{}", context());
    expected.len()
}

/// Each with whether it is that of a static row.
fn positions(table: &Table, records: &BTreeMap<&[u8], &[u8]>, read: &Read) -> Vec<(Vec<u8>, bool)> {
    let is_candidates = matches!(read.purpose, Purpose::Candidates);
    let mut positions = Vec::new();
    for (&key, record) in records {
        let (partition, is_static) = (key::split(key).0, key::is_static(key));
        let statics = records.get(&*key::static_of(key)).unwrap_or(&record::EMPTY);
        let row = Row::new(table, key, record, statics, read.now);
        let is_wanted = match is_static {
            true if is_candidates => !Span::intersect_all(&read.spans, &[Span::under(partition.to_vec())]).is_empty(),
            true if records.keys().any(|other| *other != key && other.starts_with(partition)) => false,
            _ => Span::any_contains(&read.spans, key),
        };
        if !(is_wanted && row.is_live() && read.filter.matches(&row, &mut Vec::new())) {
            continue;
        }
        let mut rank = Vec::new();
        if let Order::Ranked { ranking, .. } = &read.order {
            ranking.rank(&row, &mut rank);
            if is_candidates && rank != Ranking::NULL {
                positions.push(([Ranking::NULL, key].concat(), is_static));
            }
        }
        positions.push(([&rank, key].concat(), is_static));
    }
    positions.sort();
    if read.order == Order::Reverse {
        positions.reverse();
    }
    match read.purpose {
        Purpose::Answer { per_partition: limit, .. } if limit < u32::MAX => {
            let partitions = positions.chunk_by(|(a, _), (b, _)| key::split(a).0 == key::split(b).0);
            partitions.flat_map(|rows| rows.iter().take(limit as usize).cloned()).collect()
        }
        _ => positions,
    }
}

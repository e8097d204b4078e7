//! Chooses the tokens of a new ring.
//!
//! Each datacenter cuts the ring into equal ranges and deals them out to its nodes, lap after lap, with racks taking
//! turns. So a node owns an equal share whatever the replication factor, as far as the sizes of the racks allow.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use gyre_model::Token;

use crate::Member;

pub(crate) const TOKENS_PER_NODE: usize = 16;

/// Gives each member its tokens, ascending. They depend only on the members' names, datacenters and racks.
pub fn deal_tokens(members: &mut [Member]) {
    let mut datacenters: BTreeMap<String, BTreeMap<String, Vec<&mut Member>>> = BTreeMap::new();
    for member in members {
        member.tokens.clear();
        datacenters.entry(member.datacenter.clone()).or_default().entry(member.rack.clone()).or_default().push(member);
    }
    let datacenter_count = datacenters.len();
    for (datacenter, racks) in datacenters.into_values().enumerate() {
        let mut racks: Vec<Vec<&mut Member>> = racks.into_values().collect();
        racks.iter_mut().for_each(|rack| rack.sort_by(|a, b| a.name.cmp(&b.name)));
        racks.sort_by_key(|rack| Reverse(rack.len()));
        let seats = seats(&racks.iter().map(Vec::len).collect::<Vec<_>>());
        let ranges = seats.len() * TOKENS_PER_NODE;
        // Racks of different sizes make some seats hold more replicas than others. Then nodes move on each lap.
        let seats_differ = racks.iter().any(|rack| rack.len() != racks[0].len());
        for range in 0..ranges {
            let (lap, (rack, seat)) = (range / seats.len(), seats[range % seats.len()]);
            let node = if seats_differ { (seat + lap) % racks[rack].len() } else { seat };
            racks[rack][node].tokens.push(token(range, ranges, datacenter, datacenter_count));
        }
    }
}

/// The order of one lap, as (rack, seat in the rack), with each rack's seats far apart. Sizes must be descending.
fn seats(rack_sizes: &[usize]) -> Vec<(usize, usize)> {
    let all = rack_sizes.iter().enumerate().flat_map(|(rack, &size)| (0..size).map(move |seat| (rack, seat)));
    let mut numbered: Vec<_> = all.enumerate().collect();
    numbered.sort_by_key(|&(number, _)| number % rack_sizes[0]);
    numbered.into_iter().map(|(_, seat)| seat).collect()
}

/// Datacenters are staggered, and differ in the remainder of their tokens so that no two share one.
fn token(range: usize, ranges: usize, datacenter: usize, datacenters: usize) -> Token {
    let [range, ranges, datacenter, datacenters] = [range, ranges, datacenter, datacenters].map(|n| n as i128);
    let middle = ((2 * (range * datacenters + datacenter) + 1) << 63) / (ranges * datacenters);
    Token((i128::from(i64::MIN) + middle - middle % datacenters + datacenter) as i64)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use gyre_model::schema::Replication;

    use super::*;
    use crate::Placement;

    /// Takes the rack sizes of each datacenter.
    fn ring(datacenters: &[&[usize]]) -> Vec<Member> {
        let mut members = Vec::new();
        for (datacenter, racks) in datacenters.iter().enumerate() {
            for (rack, &size) in racks.iter().enumerate() {
                for _ in 0..size {
                    members.push(Member::example(members.len(), &format!("dc{datacenter}"), &format!("r{rack}"), &[]));
                }
            }
        }
        deal_tokens(&mut members);
        members
    }

    /// Checks that the largest share is within 10% of the smallest in each group of `members`.
    fn assert_even(members: &[Member], factor: u32, group: impl Fn(&Member) -> String) {
        let factors = members.iter().map(|member| (member.datacenter.clone(), factor)).collect();
        let placement = Placement::new(members, &Replication::NetworkTopology(factors));
        let mut groups: BTreeMap<String, Vec<f64>> = BTreeMap::new();
        members.iter().for_each(|member| groups.entry(group(member)).or_default().push(placement.ownership(member.id)));
        for (group, mut shares) in groups {
            shares.sort_by(f64::total_cmp);
            assert!(shares[0] > 0.0 && shares[shares.len() - 1] <= 1.1 * shares[0], "{group} at {factor}: {shares:?}");
        }
    }

    #[test]
    fn ownership_is_even_at_every_size_and_factor() {
        for nodes in (1..=17).chain([40]) {
            let members = ring(&[&[nodes]]);
            [1, 2, 3, 5].into_iter().for_each(|factor| assert_even(&members, factor, |_| String::new()));
        }
    }

    #[test]
    fn ownership_is_even_in_each_datacenter_with_equal_racks() {
        let members = ring(&[&[2, 2], &[3, 3, 3], &[3], &[1], &[5, 5], &[2, 2, 2, 2]]);
        (1..=4).for_each(|factor| assert_even(&members, factor, |member| member.datacenter.clone()));
        let distinct: BTreeSet<_> = members.iter().flat_map(|member| &member.tokens).collect();
        assert_eq!(distinct.len(), members.len() * TOKENS_PER_NODE);
    }

    #[test]
    fn unequal_racks_are_even_as_far_as_they_allow() {
        for racks in [&[1, 2][..], &[3, 2], &[2, 1, 1], &[2, 2, 1], &[3, 2, 2], &[4, 3, 3], &[6, 5, 5]] {
            let members = ring(&[racks]);
            assert_even(&members, 1, |_| String::new());
            (2..=3).for_each(|factor| assert_even(&members, factor, |member| member.rack.clone()));
        }
        assert_even(&ring(&[&[2, 1, 1]]), 2, |_| String::new());
        assert_even(&ring(&[&[3, 2, 2]]), 2, |_| String::new());
    }

    #[test]
    fn the_order_of_the_list_does_not_matter() {
        let members = ring(&[&[3, 2], &[2]]);
        let mut reversed: Vec<_> = members.iter().rev().cloned().collect();
        deal_tokens(&mut reversed);
        reversed.reverse();
        assert_eq!(reversed, members);
    }
}

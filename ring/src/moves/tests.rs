//! Moves from start to end, on metadata alone.

use std::sync::Arc;

use gyre_model::access::Caller;
use gyre_model::schema::{KeyspaceSettings, SchemaEdit};
use gyre_model::{Table, TableId};
use uuid::Uuid;

use super::*;
use crate::{Change, Placement, deal_tokens};

struct Ring(Metadata);

fn id(number: usize) -> NodeId {
    NodeId(Uuid::from_u128(number as u128))
}

fn empty(number: usize) -> Member {
    Member::example(number, "east", "a", &[])
}

impl Ring {
    /// With a keyspace `ks` that has a table.
    fn new(nodes: usize, factor: u32) -> Self {
        let mut members: Vec<_> = (1..=nodes).map(empty).collect();
        deal_tokens(&mut members);
        let found = Change::Found { cluster_name: "test".into(), cluster_id: Uuid::nil(), members };
        let mut ring = Self(Metadata::default().apply(found).unwrap());
        ring.replicate(factor);
        ring.edit(SchemaEdit::PutTable(Arc::new(Table::new(TableId::FIRST_FOR_USERS, "ks", "t", Vec::new()))));
        ring
    }

    fn edit(&mut self, edit: SchemaEdit) {
        let change = Change::Schema {
            based_on: self.0.schema.version,
            version: Uuid::max(),
            edits: vec![edit],
            author: Caller::Unchecked,
        };
        self.0 = self.0.apply(change).unwrap();
    }

    fn replicate(&mut self, factor: u32) {
        let settings = KeyspaceSettings::new(Replication::Simple { factor });
        self.edit(SchemaEdit::PutKeyspace { name: "ks".into(), settings });
    }

    fn step(&mut self, step: Step) {
        self.0 = self.0.apply(Change::Ring(step)).unwrap();
    }

    fn objection(&self, step: Step) -> String {
        assert!(self.0.apply(Change::Ring(step.clone())).is_err());
        self.0.check(&step).unwrap_err().to_string()
    }

    /// Does what the nodes would, until `stage` begins or no goal is left.
    fn run_until(&mut self, stage: Option<Stage>) {
        loop {
            self.step(match (&self.0.moving, self.0.waiting.first()) {
                (Some(moving), _) if Some(moving.stage) == stage => return,
                (Some(moving), _) => {
                    Step::Report { node: moving.awaited().next().unwrap(), since: moving.since, percent: 100 }
                }
                (None, Some(goal)) => {
                    Step::Begin { goal: goal.clone(), based_on: self.0.placed_at, tokens: self.0.tokens_for(goal) }
                }
                (None, None) => return,
            });
        }
    }

    fn placement(&self) -> &Placement {
        self.0.placement("ks").unwrap()
    }

    fn assert_even(&self, datacenter: &str) {
        for factor in 1..=3 {
            let replication = Replication::NetworkTopology([(datacenter.into(), factor)].into());
            let placement = Placement::new(&self.0.members, &replication);
            let nodes = self.0.members.iter().filter(|node| node.datacenter == datacenter);
            let mut shares: Vec<_> = nodes.map(|node| placement.ownership(node.id)).collect();
            shares.sort_by(f64::total_cmp);
            assert!(shares[shares.len() - 1] <= 1.1 * shares[0], "at factor {factor}: {shares:?}");
        }
    }
}

#[test]
fn a_newcomer_is_written_to_before_it_is_read() {
    let mut ring = Ring::new(3, 2);
    ring.step(Step::Admit(empty(4)));
    let shares = |ring: &Ring| {
        [Some(ring.placement()), ring.placement().other()].map(|side| side.map(|side| side.ownership(id(4)) > 0.0))
    };
    for (stage, expected) in [
        (Some(Stage::Preparing), [Some(false), None]),
        (Some(Stage::Copying), [Some(false), Some(true)]),
        (Some(Stage::Switching), [Some(true), Some(false)]),
        (None, [Some(true), None]),
    ] {
        ring.run_until(stage);
        assert_eq!(shares(&ring), expected, "{stage:?}");
    }
}

#[test]
fn shares_stay_even_as_a_ring_grows_and_shrinks() {
    let mut ring = Ring::new(1, 1);
    for number in 2..=9 {
        ring.step(Step::Admit(empty(number)));
        ring.run_until(None);
        ring.assert_even("east");
    }
    for number in [2, 7] {
        ring.step(Step::Decommission(id(number)));
        ring.run_until(None);
        ring.assert_even("east");
    }
}

#[test]
fn shares_stay_even_when_a_founded_ring_changes() {
    for nodes in [3, 4, 6] {
        for step in [Step::Admit(empty(99)), Step::Decommission(id(2))] {
            let mut ring = Ring::new(nodes, 1);
            ring.step(step);
            ring.run_until(None);
            ring.assert_even("east");
        }
    }
}

#[test]
fn racks_that_grow_alike_are_even() {
    let mut ring = Ring::new(1, 1);
    for number in 2..=10 {
        ring.step(Step::Admit(Member::example(number, "west", ["a", "b", "c"][number % 3], &[])));
        ring.run_until(None);
        if number % 3 == 1 {
            ring.assert_even("west");
        }
    }
}

#[test]
fn a_new_datacenter_is_even_too() {
    let mut ring = Ring::new(2, 1);
    (3..=6).for_each(|number| ring.step(Step::Admit(Member::example(number, "west", "a", &[]))));
    ring.run_until(None);
    ring.assert_even("west");
}

#[test]
fn a_change_that_loses_data_or_leaves_too_few_nodes_is_refused() {
    let mut ring = Ring::new(3, 1);
    let wiped = Member { id: id(9), ..empty(2) };
    assert!(ring.objection(Step::Remove { node: id(2), force: false }).contains("only copy of part of keyspace ks"));
    assert!(ring.objection(Step::Admit(wiped.clone())).contains("only copy"));
    assert!(ring.objection(Step::Admit(Member { name: "n9".into(), ..wiped })).contains("n2 has the address"));
    ring.replicate(2);
    ring.step(Step::Decommission(id(3)));
    assert!(ring.objection(Step::Decommission(id(2))).contains("keeps 2 replicas in the ring"));
    ring.run_until(None);
    assert!(ring.objection(Step::Admit(empty(3))).contains("has left the ring"));
    ring.step(Step::Remove { node: id(2), force: true });
    assert!(ring.objection(Step::Remove { node: id(1), force: true }).contains("last node"));
}

#[test]
fn a_dead_node_can_go_once_another_waits_to_join() {
    let mut ring = Ring::new(3, 3);
    let remove = |node| Step::Remove { node: id(node), force: false };
    assert!(ring.objection(remove(3)).contains("keeps 3 replicas"));
    ring.step(Step::Admit(empty(4)));
    ring.step(remove(3));
    ring.run_until(None);
    ring.step(Step::Admit(Member { id: id(9), ..empty(2) }));
    assert!(ring.objection(remove(9)).contains("keeps 3 replicas"), "it stands in for the node that it replaces");
}

#[test]
fn two_dead_nodes_can_go_in_the_middle_of_a_join() {
    let mut ring = Ring::new(5, 3);
    ring.step(Step::Admit(empty(6)));
    ring.run_until(Some(Stage::Copying));
    ring.step(Step::Remove { node: id(1), force: false });
    ring.step(Step::Admit(Member { id: id(9), ..empty(2) }));
    assert!(ring.placement().other().is_none());
    assert_eq!([1, 2].map(|node| ring.placement().ownership(id(node))), [0.0; 2]);
    ring.run_until(None);
    assert_eq!(ring.0.owners().map(|node| &*node.name).collect::<Vec<_>>(), ["n3", "n4", "n5", "n6", "n2"]);
    assert!(ring.0.lost.is_empty() && ring.placement().ranges().all(|(_, replicas)| replicas.len() == 3));
}

#[test]
fn fewer_replicas_fetch_from_all_and_a_change_of_replication_can_be_taken_back() {
    let mut ring = Ring::new(3, 3);
    ring.replicate(1);
    ring.run_until(Some(Stage::Copying));
    let transfers = ring.0.transfers();
    assert_eq!(transfers.len(), ring.placement().ranges().count());
    assert!(transfers.iter().all(|transfer| transfer.from.len() == 2));
    ring.replicate(3);
    assert!(ring.0.goals().next().is_none() && ring.placement().other().is_none());
}

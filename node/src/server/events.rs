//! Turns changes of the ring's metadata, and of which nodes are up, into the events that drivers listen for.
//!
//! Each node works them out for itself, so a driver hears of a change whichever node it is connected to, and by then
//! that node's system tables show it.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt, stream};
use gyre_cql::message::{ChangeKind, ChangeTarget, Event, SchemaChange};
use gyre_model::Schema;
use gyre_model::schema::{Keyspace, Signature};
use gyre_ring::{Epoch, Metadata, MetadataLog, NodeId, Transport};

/// How often to look at which nodes are up.
const STATUS_PERIOD: Duration = Duration::from_millis(250);

pub(super) fn follow(log: Arc<dyn MetadataLog>, transport: Arc<dyn Transport>) -> impl Stream<Item = Event> {
    let first = View::of(&*log, &*transport);
    stream::unfold((first, log, transport), async |(before, log, transport)| {
        _ = tokio::time::timeout(STATUS_PERIOD, log.reach(Epoch(before.metadata.epoch.0 + 1))).await;
        let after = View::of(&*log, &*transport);
        Some((stream::iter(before.events_until(&after)), (after, log, transport)))
    })
    .flatten()
}

struct View {
    metadata: Arc<Metadata>,
    /// Whether each owner is up.
    nodes: BTreeMap<(NodeId, SocketAddr), bool>,
}

impl View {
    fn of(log: &dyn MetadataLog, transport: &dyn Transport) -> Self {
        let metadata = log.current();
        let nodes = metadata.owners().map(|member| ((member.id, member.cql_address()), transport.is_up(member.id)));
        Self { nodes: nodes.collect(), metadata }
    }

    fn events_until(&self, after: &Self) -> Vec<Event> {
        // Removals come first, since a node's replacement may have its address.
        let removed = self.nodes.keys().filter(|node| !after.nodes.contains_key(node));
        let mut events: Vec<_> = removed.map(|(_, address)| Event::RemovedNode(*address)).collect();
        for (node @ (id, address), &is_up) in &after.nodes {
            let was_up = self.nodes.get(node).copied();
            // Drivers read the tokens again on hearing of a new node, and not all of them know MOVED_NODE.
            let [old, new] = [self, after].map(|view| view.metadata.member(*id).map(|member| &member.tokens));
            events.extend((was_up.is_none() || old != new).then_some(Event::NewNode(*address)));
            if is_up != was_up.unwrap_or(false) {
                events.push(if is_up { Event::Up(*address) } else { Event::Down(*address) });
            }
        }
        if self.metadata.epoch != after.metadata.epoch {
            events.extend(schema_changes(&self.metadata.schema, &after.metadata.schema).into_iter().map(Event::Schema));
        }
        events
    }
}

/// A keyspace is created before what it holds, and dropped after.
fn schema_changes(before: &Schema, after: &Schema) -> Vec<SchemaChange> {
    let mut changes = Vec::new();
    for (keyspace, old, new) in paired(Some(&before.keyspaces), Some(&after.keyspaces)) {
        let own = [(change(old.map(own_parts), new.map(own_parts)), ChangeTarget::Keyspace)];
        let types = paired(old.map(|old| &old.types), new.map(|new| &new.types))
            .map(|(name, old, new)| (change(old, new), ChangeTarget::Type(name.clone())));
        let tables = paired(old.map(|old| &old.tables), new.map(|new| &new.tables))
            .map(|(name, old, new)| (change(old, new), ChangeTarget::Table(name.clone())));
        let functions = routines(old, new, |it| &it.functions, |it| &it.signature, ChangeTarget::Function);
        let aggregates = routines(old, new, |it| &it.aggregates, |it| &it.signature, ChangeTarget::Aggregate);
        let mut within: Vec<_> =
            own.into_iter().chain(types).chain(functions).chain(aggregates).chain(tables).collect();
        if new.is_none() {
            within.reverse();
        }
        let changed =
            |(kind, target): (Option<_>, _)| Some(SchemaChange { kind: kind?, keyspace: keyspace.clone(), target });
        changes.extend(within.into_iter().filter_map(changed));
    }
    changes
}

/// What has no events of its own.
fn own_parts(keyspace: &Keyspace) -> impl PartialEq {
    (&keyspace.settings, &keyspace.observers)
}

/// What has become of each function, or of each aggregate.
fn routines<T: PartialEq>(
    old: Option<&Keyspace>,
    new: Option<&Keyspace>,
    all: fn(&Keyspace) -> &Vec<T>,
    signature: fn(&T) -> &Signature,
    target: fn(String, Vec<String>) -> ChangeTarget,
) -> Vec<(Option<ChangeKind>, ChangeTarget)> {
    let keyed = |it| ((signature(it).name.clone(), signature(it).argument_types()), it);
    let [old, new] =
        [old, new].map(|keyspace| keyspace.into_iter().flat_map(all).map(keyed).collect::<BTreeMap<_, _>>());
    paired(Some(&old), Some(&new))
        .map(|((name, types), old, new)| (change(old, new), target(name.clone(), types.clone())))
        .collect()
}

/// Each name that is in either map, with what each has for it.
fn paired<'a, K: Ord, V>(
    before: Option<&'a BTreeMap<K, V>>,
    after: Option<&'a BTreeMap<K, V>>,
) -> impl Iterator<Item = (&'a K, Option<&'a V>, Option<&'a V>)> {
    let names: BTreeSet<_> = before.into_iter().chain(after).flat_map(BTreeMap::keys).collect();
    names.into_iter().map(move |name| (name, before.and_then(|map| map.get(name)), after.and_then(|map| map.get(name))))
}

fn change<V: PartialEq>(old: Option<V>, new: Option<V>) -> Option<ChangeKind> {
    match (&old, &new) {
        _ if old == new => None,
        (None, _) => Some(ChangeKind::Created),
        (_, None) => Some(ChangeKind::Dropped),
        _ => Some(ChangeKind::Updated),
    }
}

#[cfg(test)]
mod tests {
    use gyre_model::schema::{KeyspaceSettings, Replication, SchemaEdit};
    use gyre_model::{Table, TableId};
    use uuid::Uuid;

    use super::*;

    #[test]
    fn each_difference_between_schemas_is_an_event() {
        let keyspace = |name: &str, factor| SchemaEdit::PutKeyspace {
            name: name.into(),
            settings: KeyspaceSettings {
                replication: Replication::Simple { factor },
                durable_writes: true,
                default_index_scope: Default::default(),
            },
        };
        let table = |id, keyspace, name| SchemaEdit::PutTable(Table::new(TableId(id), keyspace, name, vec![]).into());
        let mut schema = Schema::default();
        let mut events = |edits: Vec<SchemaEdit>| {
            let before = schema.clone();
            edits.into_iter().for_each(|edit| schema.apply(edit));
            let show = |change: &SchemaChange| format!("{:?} {} {:?}", change.kind, change.keyspace, change.target);
            schema_changes(&before, &schema).iter().map(show).collect::<Vec<_>>().join(", ")
        };
        assert_eq!(
            events(vec![keyspace("a", 1), table(1, "a", "t"), keyspace("b", 1)]),
            r#"Created a Keyspace, Created a Table("t"), Created b Keyspace"#
        );
        assert_eq!(events(vec![table(2, "a", "t"), keyspace("b", 2)]), r#"Updated a Table("t"), Updated b Keyspace"#);
        assert_eq!(
            events(vec![SchemaEdit::DropKeyspace { name: "a".into() }]),
            r#"Dropped a Table("t"), Dropped a Keyspace"#
        );
    }

    #[test]
    fn nodes_are_announced_as_they_come_and_go() {
        let address = |host| SocketAddr::from(([127, 0, 0, host], 9042));
        let view = |nodes: [(u128, u8, bool); 4]| View {
            metadata: Arc::default(),
            nodes: nodes.map(|(id, host, is_up)| ((NodeId(Uuid::from_u128(id)), address(host)), is_up)).into(),
        };
        let before = view([(1, 1, true), (2, 2, true), (3, 3, false), (4, 4, false)]);
        let after = view([(1, 1, true), (2, 2, false), (3, 3, true), (5, 4, true)]);
        let (replaced, down, up) = (address(4), Event::Down(address(2)), Event::Up(address(3)));
        let expected = [Event::RemovedNode(replaced), down, up, Event::NewNode(replaced), Event::Up(replaced)];
        assert_eq!(before.events_until(&after), expected);
    }
}

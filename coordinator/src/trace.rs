//! Query tracing, stored in Cassandra's `system_traces` tables.
//!
//! Replicas send their events back with their answers. Before the reply leaves, the coordinator writes the whole trace
//! to every live node, so a driver finds it complete through any of them.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::ops::Range;
use std::time::Duration;

use futures::future::join_all;
use gyre_model::Timestamp;
use gyre_model::access::{Caller, RoleId};
use gyre_model::types::wire;
use gyre_ring::NodeId;
use gyre_ring::message::{Event, Verb};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};
use uuid::Uuid;

use crate::internal::{self, EVENTS, SESSIONS};
use crate::{Context, Coordinator};

/// Later events are counted but not kept.
const MAX_EVENTS: usize = 2000;
/// How long a node that hangs may hold up a traced reply.
const STORE_TIMEOUT: Duration = Duration::from_secs(2);

/// What the trace's session says of the request.
pub struct TracedRequest {
    pub client: IpAddr,
    /// Such as `Execute CQL3 query`.
    pub request: String,
    /// The trace adds `nodes_touched`.
    pub parameters: BTreeMap<String, String>,
}

/// A whole trace, with nodes by their names.
pub struct Timeline {
    pub duration_micros: u32,
    /// The nodes that were asked to read.
    pub readers: Vec<String>,
    /// In the order of time.
    pub steps: Vec<Step>,
    /// For each answer of a replica: its node, and the microseconds from when it was asked until the answer came.
    pub waits: Vec<(String, Range<u32>)>,
}

pub struct Step {
    pub node: String,
    /// Since the request came.
    pub at_micros: u32,
    pub activity: String,
}

pub(crate) struct Trace {
    coordinator: NodeId,
    started: Instant,
    log: Mutex<Log>,
}

#[derive(Default)]
struct Log {
    lines: Vec<Line>,
    left_out: usize,
    readers: BTreeSet<NodeId>,
    waits: Vec<(NodeId, Range<u32>)>,
}

struct Line {
    source: NodeId,
    /// Since the request came.
    at_micros: u32,
    event: Event,
}

impl Trace {
    pub fn new(coordinator: NodeId) -> Self {
        Self { coordinator, started: Instant::now(), log: Mutex::default() }
    }

    pub fn note(&self, activity: String) {
        let elapsed_micros = self.elapsed_micros();
        self.add(self.coordinator, 0, [Event { elapsed_micros, activity }]);
    }

    /// Notes a request, and returns the time for [`Self::received`].
    pub fn sending(&self, node: NodeId, verb: &Verb) -> u32 {
        if matches!(verb, Verb::Read(_) | Verb::Reduce(_)) {
            self.log.lock().readers.insert(node);
        }
        self.elapsed_micros()
    }

    /// Clocks differ between nodes, so a replica's events are placed after the request left.
    pub fn received(&self, node: NodeId, sent_micros: u32, mut events: Vec<Event>) {
        let mut log = self.log.lock();
        if log.waits.len() < MAX_EVENTS {
            log.waits.push((node, sent_micros..self.elapsed_micros()));
        }
        drop(log);
        if node != self.coordinator {
            return self.add(node, sent_micros, events);
        }
        events.iter_mut().for_each(|event| event.elapsed_micros = event.elapsed_micros.saturating_add(sent_micros));
        self.add(node, 0, events);
    }

    /// Ends the trace.
    pub fn timeline(&self, context: &Context) -> Timeline {
        let (Log { lines, readers, waits, .. }, duration_micros) = self.end();
        let step = |Line { source, at_micros, event }| Step {
            node: context.name_of(source),
            at_micros,
            activity: event.activity,
        };
        let readers = readers.into_iter().map(|node| context.name_of(node)).collect();
        let waits = waits.into_iter().map(|(node, micros)| (context.name_of(node), micros)).collect();
        Timeline { duration_micros, readers, waits, steps: lines.into_iter().map(step).collect() }
    }

    /// Takes the log, in the order of time, and says how many microseconds the request took.
    fn end(&self) -> (Log, u32) {
        let (mut log, duration) = (std::mem::take(&mut *self.log.lock()), self.elapsed_micros());
        if log.left_out > 0 {
            let event =
                Event { elapsed_micros: duration, activity: format!("{} more events are left out", log.left_out) };
            log.lines.push(Line { source: self.coordinator, at_micros: duration, event });
        }
        log.lines.sort_by_key(|line| line.at_micros);
        (log, duration)
    }

    fn add(&self, source: NodeId, since_micros: u32, events: impl IntoIterator<Item = Event>) {
        let mut log = self.log.lock();
        for event in events {
            if log.lines.len() < MAX_EVENTS {
                log.lines.push(Line { source, at_micros: since_micros.saturating_add(event.elapsed_micros), event });
            } else {
                log.left_out += 1;
            }
        }
    }

    fn elapsed_micros(&self) -> u32 {
        self.started.elapsed().as_micros().min(i32::MAX as u128) as u32
    }
}

impl Coordinator {
    /// Ends the request's trace, if it has one, and returns its id once every live node can show it.
    pub async fn store_trace(&self, context: &Context, mut request: TracedRequest) -> Option<Uuid> {
        let trace = context.trace.as_ref()?;
        let (Log { lines, readers, .. }, duration) = trace.end();
        request.parameters.insert("nodes_touched".into(), readers.len().to_string());

        let (id, members) = (self.time_uuid(), &context.metadata.members);
        let endpoint = |node| {
            let member = context.metadata.member(node)?;
            Some((wire::inet(member.address), i32::from(member.peer_port).to_be_bytes(), &member.name))
        };
        let mut parameters = Vec::new();
        wire::put_collection(&mut parameters, &request.parameters, |out, (name, value)| {
            wire::put(out, Some(name.as_bytes()));
            wire::put(out, Some(value.as_bytes()));
        });
        let (address, port, _) = endpoint(trace.coordinator)?;
        let owner = owner_value(context.caller);
        let session: [&[u8]; _] = [
            id.as_bytes(),
            &wire::inet(request.client),
            b"QUERY",
            &address,
            &port,
            &duration.to_be_bytes(),
            &parameters,
            request.request.as_bytes(),
            &(context.started_at.0 / 1000).to_be_bytes(),
            &owner,
        ];
        let mut mutations = vec![internal::insert(&SESSIONS, context.started_at, &session)];
        let mut time = context.started_at;
        for Line { source, at_micros, event } in lines {
            let Some((address, port, name)) = endpoint(source) else { continue };
            time = Timestamp((context.started_at.0 + i64::from(at_micros)).max(time.0 + 1));
            let (event_id, elapsed) = (self.time_uuid_at(time), event.elapsed_micros.to_be_bytes());
            let values: [&[u8]; _] = [
                id.as_bytes(),
                event_id.as_bytes(),
                event.activity.as_bytes(),
                &address,
                &elapsed,
                &port,
                name.as_bytes(),
                &owner,
            ];
            mutations.push(internal::insert(&EVENTS, context.started_at, &values));
        }

        let live = members.iter().filter(|member| self.services.transport.is_up(member.id));
        let writes =
            live.map(|member| self.ask(member.id, Verb::Write(mutations.clone()), context.metadata.epoch, None));
        let _ = timeout(STORE_TIMEOUT, join_all(writes)).await;
        Some(id)
    }
}

/// The `role_id` of the rows of a caller's traces.
pub(crate) fn owner_value(caller: Caller) -> [u8; 8] {
    match caller {
        Caller::Role(RoleId(id)) => id.to_be_bytes(),
        Caller::Unchecked => [0; 8],
    }
}

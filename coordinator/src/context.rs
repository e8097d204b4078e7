//! What one request carries through the coordinator.

use std::sync::Arc;

use gyre_model::access::Caller;
use gyre_model::schema::Keyspace;
use gyre_model::{Consistency, Seconds, Timestamp};
use gyre_ring::Metadata;
use parking_lot::Mutex;

use crate::Coordinator;
use crate::activity::Reach;
use crate::observe::Sender;
use crate::trace::Trace;

pub struct Context {
    /// The schema and ring as they stood when the request came.
    pub metadata: Arc<Metadata>,
    pub caller: Caller,
    pub consistency: Consistency,
    /// The wall clock when the request came.
    pub started_at: Timestamp,
    /// The second by which the request judges expiry and dates its tombstones.
    pub now: Seconds,
    pub(crate) trace: Option<Arc<Trace>>,
    pub(crate) reach: Reach,
    /// Set in a statement that a hook has sent.
    pub(crate) sender: Option<Arc<Sender>>,
    warnings: Mutex<Vec<String>>,
}

impl Coordinator {
    /// For the node's own work, which needs no permission.
    pub fn begin(&self, consistency: Consistency, traced: bool) -> Context {
        self.begin_as(Caller::Unchecked, consistency, traced)
    }

    pub fn begin_as(&self, caller: Caller, consistency: Consistency, traced: bool) -> Context {
        let started_at = self.services.clock.now();
        Context {
            metadata: self.services.log.current(),
            caller,
            consistency,
            started_at,
            now: started_at.seconds(),
            trace: traced.then(|| Arc::new(Trace::new(self.services.node))),
            reach: Reach::default(),
            sender: None,
            warnings: Mutex::default(),
        }
    }

    /// A user's keyspace or one of Gyre's own.
    pub fn keyspace<'a>(&'a self, metadata: &'a Metadata, name: &str) -> Option<&'a Keyspace> {
        metadata.schema.keyspaces.get(name).or_else(|| self.services.system.keyspaces().get(name))
    }
}

impl Context {
    /// For a part of the request that runs at another level. It has warnings of its own.
    pub fn at(&self, consistency: Consistency) -> Self {
        let (metadata, trace) = (self.metadata.clone(), self.trace.clone());
        Self {
            metadata,
            consistency,
            trace,
            sender: self.sender.clone(),
            reach: Reach::default(),
            warnings: Mutex::default(),
            ..*self
        }
    }

    /// Adds a line to the trace. It costs nothing if the request is not traced.
    #[inline]
    pub fn trace(&self, activity: impl FnOnce() -> String) {
        if let Some(trace) = &self.trace {
            trace.note(activity());
        }
    }

    /// Adds a warning to the reply, once.
    pub fn warn(&self, warning: String) {
        let mut warnings = self.warnings.lock();
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }

    pub fn take_warnings(&mut self) -> Vec<String> {
        std::mem::take(self.warnings.get_mut())
    }
}

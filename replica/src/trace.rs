//! The events of a traced request.

use gyre_ring::message::Event;
use tokio::time::Instant;

/// It costs nothing if the request is not traced.
#[derive(Clone, Debug, Default)]
pub(crate) struct Trace {
    started: Option<Instant>,
    events: Vec<Event>,
}

impl Trace {
    pub fn new(traced: bool) -> Self {
        Self { started: traced.then(Instant::now), events: Vec::new() }
    }

    #[inline]
    pub fn note(&mut self, activity: impl FnOnce() -> String) {
        if let Some(started) = self.started {
            let elapsed_micros = started.elapsed().as_micros().try_into().unwrap_or(u32::MAX);
            self.events.push(Event { elapsed_micros, activity: activity() });
        }
    }

    pub fn is_on(&self) -> bool {
        self.started.is_some()
    }

    pub fn into_events(self) -> Vec<Event> {
        self.events
    }
}

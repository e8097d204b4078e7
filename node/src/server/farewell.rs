//! How a stopping node parts from a client without failing its requests.
//!
//! The protocol has no way to say "send no more", and a request that crosses the closing of its connection is lost. So
//! new requests are held until the client has fallen silent. They are then refused, with the one error that drivers
//! take to another node whether or not the statement is idempotent, and the connection closes right behind that.

use std::pin::Pin;
use std::task::Context;
use std::time::Duration;

use gyre_cql::Error;
use gyre_cql::frame::Encoder;
use tokio::time::{Sleep, sleep};

/// A client that has sent nothing, and got nothing, for this long is taken to have nothing on its way.
const SILENCE: Duration = Duration::from_millis(100);
/// For how many such periods a client that never falls silent is waited for.
const MAX_PERIODS: u32 = 5;
/// A client has no more streams than this.
const MAX_HELD: usize = 1 << 15;

pub(super) struct Farewell {
    /// The streams of the requests that are to be refused.
    held: Vec<i16>,
    /// Whether a request has come or has been running in this period.
    is_lively: bool,
    period: Pin<Box<Sleep>>,
    periods: u32,
}

impl Farewell {
    pub fn new() -> Self {
        Self { held: Vec::new(), is_lively: false, period: Box::pin(sleep(SILENCE)), periods: 0 }
    }

    pub fn hold(&mut self, stream: i16) -> Result<(), Error> {
        self.is_lively = true;
        if self.held.len() == MAX_HELD {
            return Err(refusal());
        }
        self.held.push(stream);
        Ok(())
    }

    /// Sends the refusals that are due, and returns whether to close the connection.
    pub fn is_over(&mut self, context: &mut Context, is_busy: bool, encoder: &mut Encoder) -> bool {
        self.is_lively |= is_busy;
        while self.period.as_mut().poll(context).is_ready() {
            self.period.set(sleep(SILENCE));
            self.periods += 1;
            let (is_silent, is_late) = (!std::mem::replace(&mut self.is_lively, is_busy), self.periods >= MAX_PERIODS);
            if is_late || is_silent {
                self.held.drain(..).for_each(|stream| encoder.error(stream, refusal()));
                if !is_busy {
                    return true;
                }
            }
        }
        false
    }
}

fn refusal() -> Error {
    Error::Bootstrapping("This node is stopping, and did not run the request: send it to another".into())
}

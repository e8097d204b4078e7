//! One client's connection, from its login on.
//!
//! It works in turns. A turn reads once, runs every request that can move, and writes their replies together. So the
//! busier the client, the fewer system calls each request costs. A long turn is cut into [slices](super::slices), between
//! which other connections run and a large amount of replies is sent.
//!
//! A connection with too much outstanding starts no more requests and soon stops reading, which slows its client.
//! When the node has no memory for a request, and waiting for this connection's own would free none, it is refused.

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use gyre_coordinator::Session;
use gyre_cql::Error;
use gyre_cql::frame::{Broken, Decoder, Encoder, Header, Incoming, KnownColumns, MAX_FRAME_BYTES, Topics};
use gyre_cql::message::{Event, Reply, Response};
use gyre_model::access::Caller;
use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio::time::{Sleep, sleep, timeout};

use super::Service;
use super::budget::Account;
use super::farewell::Farewell;
use super::greeting::Wire;
use super::in_flight::InFlight;
use super::slices::Slices;
use crate::gate::{Gate, Stream};

pub(super) const MAX_REQUESTS_IN_FLIGHT: usize = 1024;
/// No request is started while this much is waiting for the client to read it.
const MAX_UNSENT_BYTES: usize = 1 << 20;
const MAX_READ_BYTES: u64 = 64 << 10;
/// This much is sent without waiting for the end of the turn, while the processor's cache still holds it.
const EAGER_SEND_BYTES: usize = 64 << 10;
/// What a running request is taken to need besides its frame.
const REQUEST_OVERHEAD_BYTES: usize = 2 << 10;
/// How long a client may hold the node's memory while it neither reads its replies nor finishes its frame.
const MAX_STALL: Duration = Duration::from_secs(30);
/// How long to go on reading after the last reply, since closing a socket with unread input can destroy that reply.
const LINGER: Duration = Duration::from_millis(250);

/// Serves a client until it goes, or until `events` is closed and its requests are answered.
pub(super) async fn serve(
    socket: Stream,
    gate: Arc<Gate>,
    service: Arc<dyn Service>,
    mut events: mpsc::Receiver<Event>,
    account: Account,
) {
    let client = socket.client();
    let served = async {
        let mut wire = Wire { socket, decoder: Decoder::default(), encoder: Encoder::default() };
        let session = tokio::select! {
            session = wire.greet(&gate, &*service) => session?,
            () = async { while events.recv().await.is_some() {} } => return Ok(()),
        };
        let Some(session) = session else {
            wire.flush().await?;
            return hang_up(&mut wire.socket).await;
        };
        let Wire { socket, decoder, encoder } = wire;
        socket.seat().admit(&session);
        let connection = Connection {
            socket,
            service: &*service,
            events,
            account,
            decoder,
            encoder,
            session: session.into(),
            topics: Topics::default(),
            arriving: None,
            in_flight: InFlight::new(),
            request_bytes: 0,
            farewell: None,
            closing: false,
            broken: None,
            stall: None,
            slices: Slices::default(),
            is_cut: false,
        };
        connection.run().await
    };
    if let Err(error) = served.await {
        tracing::debug!("the connection from {client} ended: {error}");
    }
}

async fn hang_up(socket: &mut Stream) -> io::Result<()> {
    timeout(MAX_STALL, socket.shutdown()).await??;
    timeout(LINGER, tokio::io::copy(socket, &mut tokio::io::sink())).await?.map(drop)
}

struct Connection<'a> {
    socket: Stream,
    service: &'a dyn Service,
    events: mpsc::Receiver<Event>,
    account: Account,
    decoder: Decoder,
    encoder: Encoder,
    /// A request keeps the one that it began with.
    session: Arc<Session>,
    topics: Topics,
    /// A frame that there is room for, and that has not all come.
    arriving: Option<Header>,
    in_flight: InFlight<'a, Ticket>,
    /// The cost of the requests that are arriving or in flight.
    request_bytes: usize,
    /// Set once the node is stopping.
    farewell: Option<Farewell>,
    /// Whether it takes no more requests.
    closing: bool,
    /// Why, if the client is to be told once its other requests are answered.
    broken: Option<Broken>,
    stall: Option<Pin<Box<Sleep>>>,
    slices: Slices,
    /// Whether the last slice ended in the middle of a turn.
    is_cut: bool,
}

struct Ticket {
    stream: i16,
    known: KnownColumns,
    cost: usize,
}

impl Connection<'_> {
    async fn run(mut self) -> io::Result<()> {
        while !(self.closing && self.is_idle()) {
            poll_fn(|context| {
                self.slices.begin();
                let turn = self.turn(context);
                if turn.is_pending() {
                    self.slices.end();
                }
                turn
            })
            .await?;
            if self.is_cut || self.slices.is_over() {
                self.slices.give_way().await;
            }
        }
        hang_up(&mut self.socket).await
    }

    /// Ready if the next turn may have something to do. Otherwise the task is woken when it has.
    fn turn(&mut self, context: &mut Context) -> Poll<io::Result<()>> {
        let goes_on = std::mem::take(&mut self.is_cut);
        if !goes_on {
            self.in_flight.gather();
        } else if self.encoder.unsent_bytes() >= EAGER_SEND_BYTES {
            self.send(context)?;
        }
        while !self.is_cut
            && let Some((ticket, reply)) = self.in_flight.next_finished()
        {
            self.answer(ticket, reply);
            self.is_cut = self.slices.is_over();
        }
        self.forward_events(context);
        let received = goes_on || self.receive(context)?;
        if let Err(broken) = self.start_requests() {
            (self.closing, self.broken) = (true, Some(broken));
        }
        if self.is_cut {
            return Poll::Ready(Ok(()));
        }
        if let Some(farewell) = &mut self.farewell {
            self.closing |=
                farewell.is_over(context, self.in_flight.len() > 0 || self.arriving.is_some(), &mut self.encoder);
        }
        if let Some(Broken { stream, error }) = self.broken.take_if(|_| self.in_flight.len() == 0) {
            self.encoder.error(stream, error);
        }
        let sent = self.send(context)?;
        self.account.trim_to(self.held_bytes());
        self.watch_for_stall(context, received || sent)?;
        if received || sent || self.closing && self.is_idle() {
            return Poll::Ready(Ok(()));
        }
        self.in_flight.poll_woken(context).map(Ok)
    }

    fn receive(&mut self, context: &mut Context) -> io::Result<bool> {
        if self.arriving.is_none() && self.decoder.is_full() {
            return Ok(false);
        }
        let mut socket = (&mut self.socket).take(MAX_READ_BYTES);
        match pin!(socket.read_buf(self.decoder.input())).poll(context)? {
            Poll::Ready(0) => Err(io::ErrorKind::UnexpectedEof.into()),
            read => Ok(read.is_ready()),
        }
    }

    fn send(&mut self, context: &mut Context) -> io::Result<bool> {
        if self.encoder.unsent_bytes() == 0 {
            _ = Pin::new(&mut self.socket).poll_flush(context)?;
            return Ok(false);
        }
        let written = Pin::new(&mut self.socket).poll_write(context, self.encoder.output())?;
        Ok(written.map(|len| self.encoder.advance(len)).is_ready())
    }

    fn start_requests(&mut self) -> Result<(), Broken> {
        while !self.closing && !self.is_cut {
            if self.arriving.is_none() {
                self.arriving = self.admit()?;
            }
            let Some(header) = self.arriving else { break };
            if self.slices.is_over() {
                self.is_cut = true;
                break;
            }
            let Some(incoming) = self.decoder.take(&header)? else { break };
            self.arriving = None;
            self.request_bytes -= cost(&header);
            if let Err(error) = incoming.and_then(|incoming| self.dispatch(&header, incoming)) {
                self.encoder.error(header.stream, error);
            }
        }
        Ok(())
    }

    /// The header of the next frame, if it has come and there is room for the request.
    fn admit(&mut self) -> Result<Option<Header>, Broken> {
        while self.in_flight.len() < MAX_REQUESTS_IN_FLIGHT && self.encoder.unsent_bytes() < MAX_UNSENT_BYTES {
            let Some(header) = self.decoder.header()? else { break };
            if self.account.try_hold(self.held_bytes() + cost(&header)) {
                self.request_bytes += cost(&header);
                return Ok(Some(header));
            }
            if !self.is_idle() {
                break;
            }
            self.decoder.skip(&header);
            let message = format!("The node has no memory free for a request of {} bytes: try again", header.size);
            self.encoder.error(header.stream, Error::Overloaded(message));
        }
        Ok(None)
    }

    fn dispatch(&mut self, header: &Header, incoming: Incoming) -> Result<(), Error> {
        if let (Incoming::Request { .. }, Some(farewell)) = (&incoming, &mut self.farewell) {
            return farewell.hold(header.stream);
        }
        match incoming {
            Incoming::Request { request, traced, known } => {
                let ticket = Ticket { stream: header.stream, known, cost: cost(header) };
                self.request_bytes += ticket.cost;
                let running = self.service.run(self.session.clone(), request, traced);
                if let Some((ticket, reply)) = self.in_flight.start(ticket, running) {
                    self.answer(ticket, reply);
                }
            }
            Incoming::Options => self.encoder.supported(header.stream),
            Incoming::Register(topics) => {
                self.topics.add(topics);
                self.encoder.ready(header.stream);
            }
            Incoming::Startup(_) => return Err(Error::Protocol("STARTUP may be sent only once".into())),
            Incoming::Login { .. } => return Err(Error::Protocol("No login has been asked for".into())),
        }
        Ok(())
    }

    fn answer(&mut self, ticket: Ticket, mut reply: Reply) {
        self.request_bytes -= ticket.cost;
        match &reply.result {
            Ok(Response::Rows(rows)) if rows.values.len() > ticket.cost => {
                let len = rows.values.len();
                if !self.account.try_hold(self.held_bytes() + len) {
                    reply.result = Err(Error::Overloaded(format!(
                        "The node has no memory free for a result of {len} bytes: ask for smaller pages, or fewer at once"
                    )));
                }
            }
            Ok(Response::SetKeyspace(keyspace)) => {
                self.session = Arc::new(Session { keyspace: Some(keyspace.clone()), ..*self.session });
            }
            Err(Error::Unauthorized(_)) if self.has_lost_role() => self.closing = true,
            _ => {}
        }
        self.encoder.reply(ticket.stream, &reply, ticket.known);
    }

    fn forward_events(&mut self, context: &mut Context) {
        while !self.closing && self.farewell.is_none() && self.encoder.unsent_bytes() < MAX_UNSENT_BYTES {
            match self.events.poll_recv(context) {
                Poll::Ready(Some(_)) if self.has_lost_role() => self.closing = true,
                Poll::Ready(Some(event)) if self.topics.cover(&event) => self.encoder.event(&event),
                Poll::Ready(Some(_)) => {}
                Poll::Ready(None) => self.farewell = Some(Farewell::new()),
                Poll::Pending => break,
            }
        }
    }

    /// Then it is closed, so that a driver logs in again if the role comes back.
    #[cold]
    fn has_lost_role(&self) -> bool {
        matches!(self.session.caller, Caller::Role(role) if self.service.roles().rights(role).is_none())
    }

    fn watch_for_stall(&mut self, context: &mut Context, moved: bool) -> io::Result<()> {
        let waits_for_client = self.arriving.is_some() || self.encoder.unsent_bytes() > 0;
        if moved || !waits_for_client || !self.account.is_borrowing() {
            self.stall = None;
        } else if self.stall.get_or_insert_with(|| Box::pin(sleep(MAX_STALL))).as_mut().poll(context).is_ready() {
            tracing::warn!(
                "closing the connection from {}, which has been stalled for {MAX_STALL:?}",
                self.session.client
            );
            return Err(io::ErrorKind::TimedOut.into());
        }
        Ok(())
    }

    fn held_bytes(&self) -> usize {
        self.request_bytes + self.encoder.unsent_bytes()
    }

    fn is_idle(&self) -> bool {
        self.in_flight.len() == 0 && self.encoder.unsent_bytes() == 0
    }
}

/// A frame over the limit costs nothing more, since the decoder refuses it without keeping it.
fn cost(header: &Header) -> usize {
    REQUEST_OVERHEAD_BYTES + if header.size <= MAX_FRAME_BYTES { header.size } else { 0 }
}

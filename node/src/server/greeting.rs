//! The start of a connection: OPTIONS, STARTUP and the login.
//!
//! Anybody can get this far, so a client may send only a few small frames, and is answered one at a time.

use std::future::poll_fn;
use std::io;

use gyre_coordinator::Session;
use gyre_cql::Error;
use gyre_cql::frame::{Broken, Decoder, Encoder, Format, Header, Incoming};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::Service;
use crate::gate::{Gate, Stream};

pub(super) const MAX_FRAME_BYTES: usize = 32 << 10;
pub(super) const MAX_FRAMES: usize = 16;

/// A connection, with what has been read from it and what is still to be written.
pub(super) struct Wire {
    pub socket: Stream,
    pub decoder: Decoder,
    pub encoder: Encoder,
}

impl Wire {
    /// `None` if the client is turned away. Either way, the last answer is still to be sent.
    pub async fn greet(&mut self, gate: &Gate, service: &dyn Service) -> io::Result<Option<Session>> {
        let mut has_started = false;
        for _ in 0..MAX_FRAMES {
            let (Header { version, stream, .. }, incoming) = match self.next_frame(has_started).await? {
                Ok(frame) => frame,
                Err(Broken { stream, error }) => return Ok(self.turn_away(stream, error)),
            };
            match incoming {
                Ok(Incoming::Options) => self.encoder.supported(stream),
                Ok(Incoming::Startup(compression)) if !has_started => {
                    let session = match gate.recognize(&service.roles(), &self.socket) {
                        Ok(session) => session,
                        Err(error) => return Ok(self.turn_away(stream, error)),
                    };
                    if session.is_some() {
                        self.encoder.ready(stream)
                    } else {
                        self.encoder.authenticate(stream)
                    }
                    self.encoder.start(Format { version, compression });
                    self.decoder.start(Format { version, compression });
                    if session.is_some() {
                        return Ok(session);
                    }
                    has_started = true;
                }
                Ok(Incoming::Login { user, password }) if has_started => {
                    let (roles, seat) = (service.roles(), self.socket.seat().clone());
                    let outcome = tokio::select! {
                        outcome = gate.log_in(&roles, seat.client(), &user, password) => outcome,
                        error = poll_fn(|context| seat.poll_lost(context)) => return Err(error),
                    };
                    let outcome = outcome.inspect(|_| self.encoder.logged_in(stream));
                    return Ok(outcome.map_or_else(|error| self.turn_away(stream, error), Some));
                }
                Ok(_) if has_started => self.encoder.error(stream, Error::Protocol("Log in first".into())),
                Ok(_) => self.encoder.error(stream, Error::Protocol("Only OPTIONS may be sent before STARTUP".into())),
                Err(error) => self.encoder.error(stream, error),
            }
        }
        Ok(None)
    }

    pub async fn flush(&mut self) -> io::Result<()> {
        let output = self.encoder.output();
        let len = output.len();
        self.socket.write_all(output).await?;
        self.encoder.advance(len);
        self.socket.flush().await
    }

    fn turn_away(&mut self, stream: i16, error: Error) -> Option<Session> {
        self.encoder.error(stream, error);
        None
    }

    async fn next_frame(&mut self, has_started: bool) -> io::Result<Result<Frame, Broken>> {
        self.flush().await?;
        loop {
            if let Some(frame) = self.take_frame(has_started).transpose() {
                return Ok(frame);
            }
            if self.socket.read_buf(self.decoder.input()).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
    }

    fn take_frame(&mut self, has_started: bool) -> Result<Option<Frame>, Broken> {
        let Some(header) = self.decoder.header()? else { return Ok(None) };
        if !has_started {
            self.encoder.answer_in(header.version);
        }
        if header.size > MAX_FRAME_BYTES {
            let words = format!("Before STARTUP and the login, a frame may have {MAX_FRAME_BYTES} bytes");
            return Err(Broken { stream: header.stream, error: Error::Protocol(words) });
        }
        Ok(self.decoder.take(&header)?.map(|incoming| (header, incoming)))
    }
}

type Frame = (Header, Result<Incoming, Error>);

//! A Thrift1 connection: buffered or framed, binary or compact, as its first bytes tell.
//!
//! Calls are answered one at a time. A buffered message does not say how long it is, so it is whole once it parses.

mod calls;
mod reply;
mod value;

use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{Either, select};
use reply::Reply;
use thrift::protocol::{
    TBinaryInputProtocol, TBinaryOutputProtocol, TCompactInputProtocol, TCompactOutputProtocol, TInputProtocol,
    TMessageIdentifier,
};
use thrift::{TConfiguration, TransportErrorKind};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::{Instant, timeout};
pub use value::{Fields, Value};

use crate::{Error, Hbase};

const MAX_MESSAGE_BYTES: usize = 64 << 20;
/// What a connection's buffers shrink back to.
const BUFFER_BYTES: usize = 256 << 10;
const READ_BYTES: usize = 16 << 10;
/// About how much is parsed in a microsecond.
const PARSED_BYTES_PER_MICROSECOND: usize = 64;
/// How long a client whose message was refused may go on sending it, so that it gets to read why.
const LINGER: Duration = Duration::from_secs(5);

const BINARY: u8 = 0x80;
const COMPACT: u8 = 0x82;
const FRAME_HEADER_BYTES: usize = 4;

/// Serves a client until it leaves, or until `stop` comes between two calls. `address` is the one that it connected to.
pub async fn serve(
    hbase: &Hbase,
    stream: impl AsyncRead + AsyncWrite + Unpin,
    address: SocketAddr,
    stop: impl Future<Output = ()>,
) -> io::Result<()> {
    let (mut connection, mut stop) = (Connection::new(stream), pin!(stop));
    loop {
        let message = match select(pin!(connection.receive()), &mut stop).await {
            Either::Left((message, _)) => message?,
            Either::Right(_) => return Ok(()),
        };
        match message {
            Message::Call(call, arguments) => {
                let started = Instant::now();
                let reply = hbase.call(&call.name, &arguments, address).await.unwrap_or_else(Reply::Failed);
                hbase.coordinator.activity().count_thrift(started.elapsed(), matches!(reply, Reply::Failed(_)));
                connection.send(&call, &reply).await?;
            }
            Message::Refused(call, cause) => return connection.refuse(call, &cause).await,
        }
    }
}

/// Answers a client's first call with why it is not served.
pub async fn turn_away(stream: impl AsyncRead + AsyncWrite + Unpin, cause: &str) -> io::Result<()> {
    let mut connection = Connection::new(stream);
    let call = match connection.receive().await? {
        Message::Call(call, _) => Some(call),
        Message::Refused(call, _) => call,
    };
    connection.refuse(call, cause).await
}

enum Message {
    Call(TMessageIdentifier, Fields),
    /// With its header, if that could be read. Nothing after it can be.
    Refused(Option<TMessageIdentifier>, String),
}

struct Connection<S> {
    stream: S,
    input: Vec<u8>,
    output: Vec<u8>,
    is_framed: bool,
    is_compact: bool,
}

impl<S: AsyncRead + AsyncWrite + Unpin> Connection<S> {
    fn new(stream: S) -> Self {
        Self { stream, input: Vec::new(), output: Vec::new(), is_framed: false, is_compact: false }
    }

    async fn receive(&mut self) -> io::Result<Message> {
        while self.input.len() <= FRAME_HEADER_BYTES {
            self.fill().await?;
        }
        self.is_framed = !matches!(self.input[0], BINARY | COMPACT);
        self.is_compact = self.input[if self.is_framed { FRAME_HEADER_BYTES } else { 0 }] == COMPACT;
        let (message, len) = if self.is_framed { self.receive_frame().await? } else { self.receive_unframed().await? };
        self.input.drain(..len);
        self.input.shrink_to(BUFFER_BYTES);
        Ok(message)
    }

    async fn receive_frame(&mut self) -> io::Result<(Message, usize)> {
        let len = u32::from_be_bytes(*self.input.first_chunk().expect("the header has come")) as usize;
        if len > MAX_MESSAGE_BYTES {
            return Ok((self.too_large(&self.input[FRAME_HEADER_BYTES..]), 0));
        }
        let end = FRAME_HEADER_BYTES + len;
        while self.input.len() < end {
            self.fill().await?;
        }
        let message = self.parse(&mut &self.input[FRAME_HEADER_BYTES..end]);
        Ok((message.unwrap_or_else(|call| Message::Refused(call, "it is longer than its frame".into())), end))
    }

    async fn receive_unframed(&mut self) -> io::Result<(Message, usize)> {
        let mut parsed_bytes = 0;
        loop {
            let len = self.input.len();
            if len > MAX_MESSAGE_BYTES {
                return Ok((self.too_large(&self.input), 0));
            }
            // Once attempts have cost more than the message, each waits for a silence as long as it would take.
            let silence = Duration::from_micros((len / PARSED_BYTES_PER_MICROSECOND) as u64);
            let more = match len {
                ..READ_BYTES => None,
                _ if parsed_bytes > 2 * len => timeout(silence, self.fill()).await.ok(),
                _ => self.fill().now_or_never(),
            };
            // If the stream has ended, what came before may still be a whole message.
            if matches!(more, Some(Ok(()))) {
                continue;
            }
            let mut rest = &self.input[..];
            if let Ok(message) = self.parse(&mut rest) {
                return Ok((message, len - rest.len()));
            }
            parsed_bytes += len;
            self.fill().await?;
        }
    }

    /// Fails if the bytes end too soon, with the header if that is whole.
    fn parse(&self, bytes: &mut &[u8]) -> Result<Message, Option<TMessageIdentifier>> {
        fn read(mut input: impl TInputProtocol, header: &mut Option<TMessageIdentifier>) -> thrift::Result<Fields> {
            *header = Some(input.read_message_begin()?);
            Fields::read(&mut input)
        }
        let limits = TConfiguration::builder().max_string_size(Some(MAX_MESSAGE_BYTES)).build();
        let (limits, mut header) = (limits.expect("the limits agree"), None);
        let arguments = match self.is_compact {
            true => read(TCompactInputProtocol::with_config(bytes, limits), &mut header),
            false => read(TBinaryInputProtocol::with_config(bytes, true, limits), &mut header),
        };
        match arguments {
            Ok(arguments) => Ok(Message::Call(header.expect("it comes first"), arguments)),
            Err(thrift::Error::Transport(error)) if error.kind == TransportErrorKind::EndOfFile => Err(header),
            Err(thrift::Error::Protocol(error)) => Ok(Message::Refused(header, error.message)),
            Err(error) => Ok(Message::Refused(header, error.to_string())),
        }
    }

    fn too_large(&self, message: &[u8]) -> Message {
        let call = match self.parse(&mut &message[..message.len().min(READ_BYTES)]) {
            Ok(Message::Call(call, _)) => Some(call),
            Ok(Message::Refused(call, _)) | Err(call) => call,
        };
        Message::Refused(call, format!("it is larger than {} MiB: send smaller batches", MAX_MESSAGE_BYTES >> 20))
    }

    async fn fill(&mut self) -> io::Result<()> {
        self.input.reserve(READ_BYTES);
        match self.stream.read_buf(&mut self.input).await? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Ok(()),
        }
    }

    async fn send(&mut self, call: &TMessageIdentifier, reply: &Reply) -> io::Result<()> {
        let start = if self.is_framed { FRAME_HEADER_BYTES } else { 0 };
        self.output.resize(start, 0);
        match self.is_compact {
            true => reply.write(call, &mut TCompactOutputProtocol::new(&mut self.output)),
            false => reply.write(call, &mut TBinaryOutputProtocol::new(&mut self.output, true)),
        }
        .map_err(io::Error::other)?;
        let len = (self.output.len() - start) as u32;
        self.output[..start].copy_from_slice(&len.to_be_bytes()[..start]);
        self.stream.write_all(&self.output).await?;
        self.stream.flush().await?;
        self.output.clear();
        self.output.shrink_to(BUFFER_BYTES);
        Ok(())
    }

    async fn refuse(mut self, call: Option<TMessageIdentifier>, cause: &str) -> io::Result<()> {
        let Some(call) = call else { return Ok(()) };
        self.input = Vec::new();
        let error = Error::Io(format!("The message was refused, and the connection is closed: {cause}"));
        self.send(&call, &Reply::Failed(error)).await?;
        self.stream.shutdown().await?;
        _ = timeout(LINGER, tokio::io::copy(&mut self.stream, &mut tokio::io::sink())).await;
        Ok(())
    }
}

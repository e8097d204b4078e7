//! A client's connection, with or without TLS. It fails once it has lost its seat.

use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio_rustls::server::TlsStream;

use super::seats::Seat;

/// TLS may hold back what is written until it is flushed.
pub enum Stream {
    Plain(Socket),
    Tls(Box<TlsStream<Socket>>),
}

pub struct Socket {
    tcp: TcpStream,
    seat: Seat,
}

impl Stream {
    pub fn client(&self) -> SocketAddr {
        self.seat().client()
    }

    pub fn seat(&self) -> &Seat {
        match self {
            Self::Plain(socket) => &socket.seat,
            Self::Tls(stream) => &stream.get_ref().0.seat,
        }
    }

    /// The common name of the client's certificate, which the handshake has verified.
    pub(super) fn certified_role(&self) -> Option<String> {
        let Self::Tls(stream) = self else { return None };
        let (_, certificate) =
            x509_parser::parse_x509_certificate(stream.get_ref().1.peer_certificates()?.first()?).ok()?;
        Some(certificate.subject().iter_common_name().next()?.as_str().ok()?.to_owned())
    }
}

impl Socket {
    pub(super) fn new(tcp: TcpStream, seat: Seat) -> Self {
        // It fails only if the client has gone, which the first read shows.
        _ = tcp.set_nodelay(true);
        Self { tcp, seat }
    }

    /// The next byte, which stays unread. It is zero at the end.
    pub(super) async fn peek(&mut self) -> io::Result<u8> {
        let mut byte = [0];
        poll_fn(|context| self.seated(context, |tcp, context| tcp.poll_peek(context, &mut ReadBuf::new(&mut byte))))
            .await?;
        Ok(byte[0])
    }

    #[inline]
    fn seated<T>(
        &mut self,
        context: &mut Context,
        poll: impl FnOnce(Pin<&mut TcpStream>, &mut Context) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        self.seat.check()?;
        let outcome = poll(Pin::new(&mut self.tcp), context);
        if outcome.is_pending() {
            return self.seat.poll_lost(context).map(Err);
        }
        self.seat.note_use();
        outcome
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.seat.leave();
    }
}

impl AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        self.seated(context, |tcp, context| tcp.poll_read(context, buffer))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.seated(context, |tcp, context| tcp.poll_write(context, bytes))
    }

    /// TLS sends all its records in one call this way.
    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[io::IoSlice],
    ) -> Poll<io::Result<usize>> {
        self.seated(context, |tcp, context| tcp.poll_write_vectored(context, slices))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.tcp).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.tcp).poll_shutdown(context)
    }
}

/// Calls a method on whichever kind of stream it is.
macro_rules! either {
    ($stream:expr, $method:ident($($argument:expr),*)) => {
        match $stream.get_mut() {
            Stream::Plain(socket) => Pin::new(socket).$method($($argument),*),
            Stream::Tls(stream) => Pin::new(stream).$method($($argument),*),
        }
    };
}

impl AsyncRead for Stream {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        either!(self, poll_read(context, buffer))
    }
}

impl AsyncWrite for Stream {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        either!(self, poll_write(context, bytes))
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        either!(self, poll_flush(context))
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        either!(self, poll_shutdown(context))
    }
}

//! How requests and replies travel on a link.
//!
//! A frame is its length in four bytes, little-endian, and a [`Frame`] in [`codec`]'s encoding. Small frames share one
//! long-lived stream in each direction, and all that are ready leave in one write. A large frame has a stream of its
//! own, of lower priority, so small ones pass it.

use bytes::{Buf, Bytes, BytesMut};
use futures::stream::{self, FuturesUnordered, Stream, StreamExt};
use gyre_model::codec;
use gyre_ring::Unreachable;
use gyre_ring::message::{Refusal, Request, Response};
use parking_lot::Mutex;
use quinn::{Connection, RecvStream};
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use super::write_whole;

pub const MAX_MESSAGE_BYTES: usize = 256 << 20;
pub const SMALL_BYTES: usize = 32 << 10;
pub const BACKGROUND_PRIORITY: i32 = -1;
const LENGTH_BYTES: usize = 4;
/// How often the sender lets other tasks run, at most, before it sends the frames that are waiting.
const MAX_YIELDS: usize = 8;

/// Numbers the calls that one end makes on a link.
pub type CallId = u64;

#[derive(Serialize, Deserialize)]
pub enum Frame {
    Request(CallId, Request),
    Reply(CallId, Response),
    /// The caller has lost interest. It still gets a reply, which frees the call's share of the budget.
    Cancel(CallId),
}

/// A frame with its length.
pub struct Encoded(Vec<u8>);

impl Frame {
    /// A frame that is too large becomes the reply that says so.
    pub fn encode(&self) -> Result<Encoded, Response> {
        let mut bytes = Vec::with_capacity(512);
        bytes.extend_from_slice(&[0; LENGTH_BYTES]);
        codec::encode_into(self, &mut bytes);
        let length = bytes.len() - LENGTH_BYTES;
        if length > MAX_MESSAGE_BYTES {
            let (mib, limit_mib) = (length.div_ceil(1 << 20), MAX_MESSAGE_BYTES >> 20);
            return Err(failed(format!("a message of {mib} MiB exceeds the limit of {limit_mib} MiB between nodes")));
        }
        bytes[..LENGTH_BYTES].copy_from_slice(&(length as u32).to_le_bytes());
        Ok(Encoded(bytes))
    }
}

impl Encoded {
    pub fn bytes(&self) -> usize {
        self.0.len()
    }
}

pub fn failed(cause: String) -> Response {
    Response { events: Vec::new(), outcome: Err(Refusal::Failed(cause)) }
}

/// The frames of one stream, until it ends or breaks. An error says how the peer broke the protocol.
pub fn read_frames(stream: RecvStream) -> impl Stream<Item = Result<Frame, String>> {
    stream::try_unfold((stream, BytesMut::new()), |(mut stream, mut buffer)| async move {
        let mut chunks = [const { Bytes::new() }; 16];
        loop {
            if let Some(frame) = take_frame(&mut buffer)? {
                return Ok(Some((frame, (stream, buffer))));
            }
            let Ok(Some(count)) = stream.read_chunks(&mut chunks).await else { return Ok(None) };
            chunks[..count].iter_mut().for_each(|chunk| buffer.extend_from_slice(&std::mem::take(chunk)));
        }
    })
}

fn take_frame(buffer: &mut BytesMut) -> Result<Option<Frame>, String> {
    let Some((length, rest)) = buffer.split_first_chunk::<LENGTH_BYTES>() else { return Ok(None) };
    let length = u32::from_le_bytes(*length) as usize;
    if length > MAX_MESSAGE_BYTES {
        return Err(format!("a frame claims {length} bytes"));
    }
    let Some(body) = rest.get(..length) else { return Ok(None) };
    let frame = codec::decode(body).map_err(|cause| cause.to_string())?;
    buffer.advance(LENGTH_BYTES + length);
    Ok(Some(frame))
}

/// Frames that wait to be sent. The budgets of the two ends' calls bound how many there are.
#[derive(Default)]
pub struct Outbox {
    small: Mutex<BytesMut>,
    small_ready: Notify,
    large: Mutex<Vec<Encoded>>,
    large_ready: Notify,
}

impl Outbox {
    pub fn push(&self, frame: Encoded) {
        if frame.bytes() > SMALL_BYTES {
            self.large.lock().push(frame);
            return self.large_ready.notify_one();
        }
        let mut small = self.small.lock();
        small.extend_from_slice(&frame.0);
        let is_first = small.len() == frame.bytes();
        drop(small);
        if is_first {
            self.small_ready.notify_one();
        }
    }

    pub fn reply(&self, call: CallId, response: Response) {
        match Frame::Reply(call, response).encode() {
            Ok(frame) => self.push(frame),
            Err(too_large) => self.reply(call, too_large),
        }
    }

    /// Sends frames until the connection fails.
    pub async fn send_all(&self, connection: &Connection) {
        _ = futures::try_join!(self.send_small(connection), self.send_large(connection));
    }

    async fn send_small(&self, connection: &Connection) -> Result<(), Unreachable> {
        let mut stream = connection.open_uni().await.map_err(|_| Unreachable)?;
        loop {
            self.small_ready.notified().await;
            self.await_lull().await;
            let frames = self.small.lock().split().freeze();
            stream.write_chunk(frames).await.map_err(|_| Unreachable)?;
        }
    }

    /// A packet costs both ends as much as a dozen requests. So while other tasks are adding frames, they go first.
    async fn await_lull(&self) {
        let mut seen = 0;
        for _ in 0..MAX_YIELDS {
            let waiting = self.small.lock().len();
            if std::mem::replace(&mut seen, waiting) == waiting || waiting >= SMALL_BYTES {
                break;
            }
            tokio::task::yield_now().await;
        }
    }

    async fn send_large(&self, connection: &Connection) -> Result<(), Unreachable> {
        let send = |frame: Encoded| async move {
            write_whole(connection.open_uni().await.map_err(|_| Unreachable)?, frame.0).await
        };
        let mut sending = FuturesUnordered::new();
        loop {
            tokio::select! {
                () = self.large_ready.notified() => sending.extend(self.large.lock().drain(..).map(send)),
                Some(sent) = sending.next() => sent?,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_is_taken_only_when_whole() {
        let bytes = Frame::Cancel(7).encode().unwrap().0;
        assert_eq!(bytes, [2, 0, 0, 0, 2, 7]);
        let mut buffer = BytesMut::new();
        for &byte in &bytes {
            assert!(matches!(take_frame(&mut buffer), Ok(None)));
            buffer.extend_from_slice(&[byte]);
        }
        assert!(matches!(take_frame(&mut buffer), Ok(Some(Frame::Cancel(7)))));
        assert!(buffer.is_empty());
    }

    #[test]
    fn bad_frames_are_errors() {
        for bytes in [&[255, 255, 255, 255][..], &[1, 0, 0, 0, 9], &[0, 0, 0, 0]] {
            assert!(take_frame(&mut BytesMut::from(bytes)).is_err(), "{bytes:?}");
        }
    }
}

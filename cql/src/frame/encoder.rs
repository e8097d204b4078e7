//! Gathers the frames for a client into one run of bytes, so that one write sends them all.

use bytes::BufMut;
use gyre_model::types::wire;

use super::compression::WORTHWHILE_BYTES;
use super::notation::Writer;
use super::{FROM_SERVER, Format, HEADER_BYTES, KnownColumns, flag, opcode, response, segment};
use crate::Error;
use crate::message::{Event, Reply, Version};

const EVENT_STREAM: i16 = -1;
/// Drivers know by this name that a login is SASL PLAIN, and some refuse any other.
const AUTHENTICATOR: &str = "org.apache.cassandra.auth.PasswordAuthenticator";
/// A buffer that has grown past this is given back once it is empty.
const KEPT_BYTES: usize = 256 << 10;

pub struct Encoder {
    format: Format,
    segmented: bool,
    /// In version 5, frames that are not yet in a segment.
    frames: Vec<u8>,
    output: Vec<u8>,
    /// How much of `output` has been sent.
    sent: usize,
}

impl Default for Encoder {
    fn default() -> Self {
        let format = Format { version: Version::LATEST, compression: None };
        Self { format, segmented: false, frames: Vec::new(), output: Vec::new(), sent: 0 }
    }
}

impl Encoder {
    /// Until STARTUP, each frame is answered in its own version.
    pub fn answer_in(&mut self, version: Version) {
        self.format.version = version;
    }

    /// Applies to what follows the answer to STARTUP.
    pub fn start(&mut self, format: Format) {
        (self.format, self.segmented) = (format, format.has_segments());
    }

    pub fn reply(&mut self, stream: i16, reply: &Reply, known: KnownColumns) {
        let version = self.format.version;
        let warns = !reply.warnings.is_empty() && version >= Version::V4;
        let flags = if reply.trace_id.is_some() { flag::TRACED } else { 0 } | if warns { flag::WARNINGS } else { 0 };
        let opcode = if reply.result.is_ok() { opcode::RESULT } else { opcode::ERROR };
        self.frame(stream, opcode, flags, |out| {
            if let Some(trace_id) = reply.trace_id {
                out.put_slice(trace_id.as_bytes());
            }
            if warns {
                out.put_strings(&reply.warnings);
            }
            match &reply.result {
                Ok(result) => response::put_result(out, result, known, version),
                Err(error) => response::put_error(out, error, version),
            }
        });
    }

    pub fn error(&mut self, stream: i16, error: Error) {
        self.reply(stream, &Err(error).into(), KnownColumns::default());
    }

    pub fn ready(&mut self, stream: i16) {
        self.frame(stream, opcode::READY, 0, |_| {});
    }

    /// The answer to STARTUP from a node that wants a login.
    pub fn authenticate(&mut self, stream: i16) {
        self.frame(stream, opcode::AUTHENTICATE, 0, |out| out.put_string(AUTHENTICATOR));
    }

    pub fn logged_in(&mut self, stream: i16) {
        self.frame(stream, opcode::AUTH_SUCCESS, 0, |out| wire::put(out, None));
    }

    pub fn supported(&mut self, stream: i16) {
        self.frame(stream, opcode::SUPPORTED, 0, response::put_supported);
    }

    pub fn event(&mut self, event: &Event) {
        self.frame(EVENT_STREAM, opcode::EVENT, 0, |out| response::put_event(out, event));
    }

    pub fn unsent_bytes(&self) -> usize {
        self.frames.len() + self.output.len() - self.sent
    }

    /// All that is waiting to be sent. Say with [`Self::advance`] how much of it was.
    pub fn output(&mut self) -> &[u8] {
        self.seal(self.frames.len());
        &self.output[self.sent..]
    }

    pub fn advance(&mut self, sent: usize) {
        self.sent += sent;
        if self.sent >= self.output.len() / 2 {
            self.output.drain(..std::mem::take(&mut self.sent));
            self.output.shrink_to(KEPT_BYTES.max(self.output.len() * 2));
        }
    }

    fn frame(&mut self, stream: i16, opcode: u8, mut flags: u8, put_body: impl FnOnce(&mut Vec<u8>)) {
        let out = if self.segmented { &mut self.frames } else { &mut self.output };
        let (start, body) = (out.len(), out.len() + HEADER_BYTES);
        out.put_slice(&[0; HEADER_BYTES]);
        put_body(out);
        if let Some(compression) = self.format.compression
            && !self.segmented
            && out.len() - body >= WORTHWHILE_BYTES
        {
            let packed = compression.compress(&out[body..]);
            out.splice(body.., packed);
            flags |= flag::COMPRESSED;
        }
        let body_len = out.len() - body;
        let mut header = &mut out[start..body];
        header.put_slice(&[FROM_SERVER | self.format.version as u8, flags]);
        header.put_i16(stream);
        header.put_u8(opcode);
        header.put_u32(body_len as u32);

        // A frame that does not fit after the others starts a segment, and one too long for that has its own.
        if self.frames.len() > segment::MAX_PAYLOAD_BYTES {
            self.seal(start);
        }
        if self.frames.len() > segment::MAX_PAYLOAD_BYTES {
            self.seal(self.frames.len());
        }
    }

    fn seal(&mut self, len: usize) {
        segment::put(&mut self.output, &self.frames[..len], self.format.compression.is_some());
        self.frames.drain(..len);
        self.frames.shrink_to(KEPT_BYTES);
    }
}

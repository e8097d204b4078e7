//! Finds the frames in what a client has sent.

use bytes::{Buf, Bytes, BytesMut};

use super::{
    Compression, FROM_SERVER, Format, HEADER_BYTES, Header, Incoming, MAX_FRAME_BYTES, flag, request, segment,
};
use crate::Error;
use crate::message::Version;

/// Small frames share buffers of this size, so it is how much memory one of them can keep from being freed.
const BUFFER_BYTES: usize = 64 << 10;

/// The caller looks at each [`Self::header`], and then decides to [`Self::take`] the frame or to [`Self::skip`] it.
/// So no memory goes to a frame that the caller has no room for.
#[derive(Default)]
pub struct Decoder {
    /// `None` until STARTUP.
    format: Option<Format>,
    /// In version 5, segments that have not been opened.
    segments: BytesMut,
    frames: BytesMut,
    /// How much of a skipped frame has yet to be thrown away.
    skipping: usize,
}

/// The next frame cannot be found, so the connection must end, with this as its last word.
#[derive(Clone, Debug, PartialEq)]
pub struct Broken {
    pub stream: i16,
    pub error: Error,
}

impl Decoder {
    pub fn start(&mut self, format: Format) {
        self.format = Some(format);
        if format.has_segments() {
            self.segments = std::mem::take(&mut self.frames);
        }
    }

    /// Where to append bytes from the client. It has room for some.
    pub fn input(&mut self) -> &mut BytesMut {
        let input = if self.segmented().is_some() { &mut self.segments } else { &mut self.frames };
        if input.capacity() - input.len() < BUFFER_BYTES / 8 {
            input.reserve(BUFFER_BYTES);
        }
        input
    }

    /// Whether it holds so much that a caller who is not taking frames should stop reading.
    pub fn is_full(&self) -> bool {
        self.segments.len() + self.frames.len() > segment::MAX_SEGMENT_BYTES + BUFFER_BYTES
    }

    /// The header of the next frame, once it has come. Its size may be anything.
    pub fn header(&mut self) -> Result<Option<Header>, Broken> {
        while self.skipping > 0 && self.has(1)? {
            let len = self.skipping.min(self.frames.len());
            self.frames.advance(len);
            self.skipping -= len;
        }
        // The oldest versions have a header that is a byte shorter, and they are to be refused too.
        if !self.has(HEADER_BYTES - 1)? {
            return Ok(None);
        }
        let version = self.version()?;
        if !self.has(HEADER_BYTES)? {
            return Ok(None);
        }
        let mut fields = &self.frames[1..];
        let (flags, stream, opcode) = (fields.get_u8(), fields.get_i16(), fields.get_u8());
        let body_len = fields.get_u32() as usize;
        let mut header = Header { version, stream, size: body_len, flags, opcode, body_len };
        if let Some(compression) = self.compression(&header).filter(|_| body_len <= MAX_FRAME_BYTES) {
            let prefix_end = HEADER_BYTES + body_len.min(Compression::PREFIX_BYTES);
            let Some(prefix) = self.frames.get(HEADER_BYTES..prefix_end) else { return Ok(None) };
            header.size = body_len.max(compression.claimed_len(prefix).unwrap_or(0));
        }
        Ok(Some(header))
    }

    /// Takes the frame of `header` once all of it has come. A frame that is not valid, or is over the limit, is
    /// passed over and does the next one no harm.
    pub fn take(&mut self, header: &Header) -> Result<Option<Result<Incoming, Error>>, Broken> {
        if header.size > MAX_FRAME_BYTES {
            self.skip(header);
            return Ok(Some(Err(Error::Invalid(format!(
                "The request has {} bytes, and the limit is {MAX_FRAME_BYTES}: split it, or send smaller values",
                header.size
            )))));
        }
        let len = HEADER_BYTES + header.body_len;
        if !self.has(len)? {
            return Ok(None);
        }
        self.frames.advance(HEADER_BYTES);
        let body = self.frames.split_to(header.body_len).freeze();
        if len > BUFFER_BYTES {
            // The grown buffer goes with the request.
            self.frames = BytesMut::from(&self.frames[..]);
        }
        Ok(Some(self.decompress(header, body).and_then(|body| request::decode(header, &body))))
    }

    /// Throws away the frame of `header`, as it comes.
    pub fn skip(&mut self, header: &Header) {
        self.skipping = header.body_len.saturating_add(HEADER_BYTES);
    }

    /// Whether `len` bytes of frames have come. It opens only as many segments as it must.
    fn has(&mut self, len: usize) -> Result<bool, Broken> {
        while self.frames.len() < len {
            let Some(format) = self.segmented() else { return Ok(false) };
            let payload = segment::take(&mut self.segments, format.compression.is_some());
            let Some(payload) = payload.map_err(|error| Broken { stream: 0, error })? else { return Ok(false) };
            self.frames.unsplit(payload);
        }
        Ok(true)
    }

    fn segmented(&self) -> Option<Format> {
        self.format.filter(Format::has_segments)
    }

    fn version(&self) -> Result<Version, Broken> {
        let number = self.frames[0];
        let message = match (Version::ALL.into_iter().find(|version| *version as u8 == number), self.format) {
            (Some(version), Some(format)) if version != format.version => {
                format!("The connection began with protocol version {}, but a frame has {version}", format.version)
            }
            (Some(version), _) => return Ok(version),
            // Drivers look for the opening words, and then try a lower version.
            (None, _) => format!(
                "Invalid or unsupported protocol version ({}); supported versions are ({})",
                number & !FROM_SERVER,
                Version::ALL.map(|version| version.to_string()).join(", ")
            ),
        };
        let stream = if number < Version::V3 as u8 { 0 } else { (&self.frames[2..]).get_i16() };
        Err(Broken { stream, error: Error::Protocol(message) })
    }

    fn compression(&self, header: &Header) -> Option<Compression> {
        self.format.filter(|format| header.flags & flag::COMPRESSED != 0 && !format.has_segments())?.compression
    }

    fn decompress(&self, header: &Header, body: Bytes) -> Result<Bytes, Error> {
        match self.compression(header) {
            Some(compression) if !body.is_empty() => compression.decompress(&body).map(Bytes::from),
            _ => Ok(body),
        }
    }
}

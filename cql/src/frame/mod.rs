//! The server's side of the native protocol, versions 3 to 5, as bytes in and bytes out.
//!
//! ```text
//! frame:  version  flags  stream  opcode  length       body
//!         04       00     00 07   05      00 00 00 00        OPTIONS on stream 7
//! ```
//!
//! Before version 5 a frame's body may be compressed. In version 5, once STARTUP is answered, frames travel inside
//! checksummed segments, and it is those that may be compressed. A length from the wire is checked before it decides
//! how much memory is taken.

mod compression;
mod decoder;
mod encoder;
pub(crate) mod metadata;
mod notation;
mod request;
mod response;
mod segment;
#[cfg(test)]
mod tests;

pub use compression::Compression;
pub use decoder::{Broken, Decoder};
pub use encoder::Encoder;
use gyre_model::access::Secret;

use crate::message::{Digest, Event, Request, Version};

/// The most that a request's body may hold, before or after it is decompressed.
pub const MAX_FRAME_BYTES: usize = 16 << 20;

const HEADER_BYTES: usize = 9;
/// Set in the version byte of what the server sends.
const FROM_SERVER: u8 = 0x80;

mod flag {
    pub const COMPRESSED: u8 = 0x01;
    pub const TRACED: u8 = 0x02;
    pub const CUSTOM_PAYLOAD: u8 = 0x04;
    pub const WARNINGS: u8 = 0x08;
}

mod opcode {
    pub const ERROR: u8 = 0x00;
    pub const STARTUP: u8 = 0x01;
    pub const READY: u8 = 0x02;
    pub const AUTHENTICATE: u8 = 0x03;
    pub const OPTIONS: u8 = 0x05;
    pub const SUPPORTED: u8 = 0x06;
    pub const QUERY: u8 = 0x07;
    pub const RESULT: u8 = 0x08;
    pub const PREPARE: u8 = 0x09;
    pub const EXECUTE: u8 = 0x0a;
    pub const REGISTER: u8 = 0x0b;
    pub const EVENT: u8 = 0x0c;
    pub const BATCH: u8 = 0x0d;
    pub const AUTH_RESPONSE: u8 = 0x0f;
    pub const AUTH_SUCCESS: u8 = 0x10;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub version: Version,
    pub stream: i16,
    /// The memory that the body needs: its length, or its length once decompressed if that is more.
    pub size: usize,
    flags: u8,
    opcode: u8,
    body_len: usize,
}

/// What a frame from a client says.
#[derive(Clone, Debug, PartialEq)]
pub enum Incoming {
    Options,
    Startup(Option<Compression>),
    Login { user: String, password: Secret },
    Register(Topics),
    Request { request: Request, traced: bool, known: KnownColumns },
}

/// What a client knows of the columns that its prepared statement returns.
///
/// Before version 5 it can only claim to know them, and is wrong once the table has been altered and another client
/// has prepared the statement again. So there it is always told.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KnownColumns {
    id: Option<Digest>,
    /// Whether the client would rather not be told again.
    skip: bool,
}

/// The kinds of event that a client has registered for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Topics(u8);

impl Topics {
    const NAMES: [&str; 3] = ["TOPOLOGY_CHANGE", "STATUS_CHANGE", "SCHEMA_CHANGE"];

    pub fn add(&mut self, more: Self) {
        self.0 |= more.0;
    }

    pub fn cover(self, event: &Event) -> bool {
        self.0 & 1 << Self::position(event) != 0
    }

    fn named(name: &str) -> Option<Self> {
        Self::NAMES.iter().position(|known| known.eq_ignore_ascii_case(name)).map(|position| Self(1 << position))
    }

    fn position(event: &Event) -> usize {
        match event {
            Event::NewNode(_) | Event::RemovedNode(_) => 0,
            Event::Up(_) | Event::Down(_) => 1,
            Event::Schema(_) => 2,
        }
    }
}

/// How frames travel once STARTUP has been answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    pub version: Version,
    pub compression: Option<Compression>,
}

impl Format {
    fn has_segments(&self) -> bool {
        self.version >= Version::V5
    }
}

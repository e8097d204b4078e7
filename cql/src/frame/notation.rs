//! The protocol's ways of writing numbers, strings and bytes, which its specification calls notations.

use std::net::IpAddr;

use bytes::BufMut;
use gyre_model::types::wire;

use crate::Error;

/// What is left of a frame's body.
pub(super) struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    fn take(&mut self, len: usize) -> Result<&'a [u8], Error> {
        self.0.split_off(..len).ok_or_else(truncated)
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> Result<[u8; N], Error> {
        self.take(N).map(|bytes| bytes.try_into().expect("it took N bytes"))
    }

    pub fn byte(&mut self) -> Result<u8, Error> {
        self.array().map(u8::from_be_bytes)
    }

    pub fn short(&mut self) -> Result<u16, Error> {
        self.array().map(u16::from_be_bytes)
    }

    pub fn int(&mut self) -> Result<i32, Error> {
        self.array().map(i32::from_be_bytes)
    }

    pub fn long(&mut self) -> Result<i64, Error> {
        self.array().map(i64::from_be_bytes)
    }

    pub fn short_bytes(&mut self) -> Result<&'a [u8], Error> {
        self.short().and_then(|len| self.take(len.into()))
    }

    /// `None` is a null.
    pub fn bytes(&mut self) -> Result<Option<&'a [u8]>, Error> {
        usize::try_from(self.int()?).ok().map(|len| self.take(len)).transpose()
    }

    pub fn string(&mut self) -> Result<&'a str, Error> {
        utf8(self.short_bytes()?)
    }

    pub fn long_string(&mut self) -> Result<&'a str, Error> {
        utf8(self.bytes()?.ok_or_else(truncated)?)
    }
}

#[cold]
pub(super) fn truncated() -> Error {
    Error::Protocol("The frame's body ends early, or holds a length that is not valid".into())
}

fn utf8(bytes: &[u8]) -> Result<&str, Error> {
    str::from_utf8(bytes).map_err(|error| Error::Protocol(format!("A string in the frame is not UTF-8: {error}")))
}

pub(super) trait Writer: BufMut {
    fn put_short_bytes(&mut self, bytes: &[u8]) {
        self.put_u16(bytes.len() as u16);
        self.put_slice(bytes);
    }

    /// Cuts off what does not fit, as a message that quotes a long value may not.
    fn put_string(&mut self, text: &str) {
        self.put_short_bytes(&text.as_bytes()[..text.floor_char_boundary(u16::MAX.into())]);
    }

    fn put_strings(&mut self, texts: &[impl AsRef<str>]) {
        let texts = &texts[..texts.len().min(u16::MAX.into())];
        self.put_u16(texts.len() as u16);
        texts.iter().for_each(|text| self.put_string(text.as_ref()));
    }

    fn put_address(&mut self, address: IpAddr) {
        let octets = wire::inet(address);
        self.put_u8(octets.len() as u8);
        self.put_slice(&octets);
    }
}

impl Writer for Vec<u8> {}

//! The two ways in which a client may ask for frames to be compressed.

use crate::Error;

/// Less than this is sent as it is: compressing it would cost more than it saves.
pub(super) const WORTHWHILE_BYTES: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    Lz4,
    Snappy,
}

impl Compression {
    pub(super) const NAMED: [(&str, Self); 2] = [("snappy", Self::Snappy), ("lz4", Self::Lz4)];
    /// How much of a body [`Self::claimed_len`] may need.
    pub(super) const PREFIX_BYTES: usize = 5;

    /// The length that a body says it has once decompressed.
    pub(super) fn claimed_len(self, body: &[u8]) -> Option<usize> {
        match self {
            Self::Lz4 => body.first_chunk().map(|len| u32::from_be_bytes(*len) as usize),
            Self::Snappy => snap::raw::decompress_len(body).ok(),
        }
    }

    /// The caller has accepted the length that `body` claims.
    pub(super) fn decompress(self, body: &[u8]) -> Result<Vec<u8>, Error> {
        let plain = match self {
            Self::Lz4 => self.claimed_len(body).and_then(|len| decompress_lz4_block(&body[4..], len)),
            Self::Snappy => snap::raw::Decoder::new().decompress_vec(body).ok(),
        };
        plain.ok_or_else(|| Error::Protocol(format!("The frame's body is not valid {self:?}")))
    }

    pub(super) fn compress(self, body: &[u8]) -> Vec<u8> {
        match self {
            Self::Lz4 => [&(body.len() as u32).to_be_bytes(), &lz4_flex::block::compress(body)[..]].concat(),
            Self::Snappy => snap::raw::Encoder::new().compress_vec(body).expect("a frame is far below 4 GiB"),
        }
    }
}

pub(super) fn decompress_lz4_block(block: &[u8], len: usize) -> Option<Vec<u8>> {
    // LZ4 cannot shrink anything further than this, so a greater claim is not worth any memory.
    const MAX_RATIO: usize = 255;
    let mut plain = (len <= block.len() * MAX_RATIO).then(|| vec![0; len])?;
    (lz4_flex::block::decompress_into(block, &mut plain).ok()? == len).then_some(plain)
}

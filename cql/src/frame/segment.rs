//! Version 5's outer layer. A segment holds whole frames, or a part of one that is too long for it.
//!
//! ```text
//! plain:       length (17 bits)                             whole (1)  padding  CRC-24  payload  CRC-32
//! compressed:  length (17 bits)  length uncompressed (17)   whole (1)  padding  CRC-24  payload  CRC-32
//! ```
//!
//! All are little-endian, first field in the lowest bits. An uncompressed length of zero marks a payload that was
//! left as it is.

use bytes::{Buf, BufMut, Bytes, BytesMut};

use super::compression::{WORTHWHILE_BYTES, decompress_lz4_block};
use crate::Error;

const LENGTH_BITS: usize = 17;
pub(super) const MAX_PAYLOAD_BYTES: usize = (1 << LENGTH_BITS) - 1;
const HEADER_CRC_BYTES: usize = 3;
const PAYLOAD_CRC_BYTES: usize = 4;
pub(super) const MAX_SEGMENT_BYTES: usize = header_len(true) + HEADER_CRC_BYTES + MAX_PAYLOAD_BYTES + PAYLOAD_CRC_BYTES;

/// Takes the payload of the first segment of `input`, if all of it has come.
pub(super) fn take(input: &mut BytesMut, compressed: bool) -> Result<Option<BytesMut>, Error> {
    let damaged = |part| Error::Protocol(format!("A segment's {part} is damaged, or is not of protocol version 5"));
    let (header_len, start) = (header_len(compressed), header_len(compressed) + HEADER_CRC_BYTES);
    let Some((mut header, mut crc)) = input.get(..start).map(|both| both.split_at(header_len)) else { return Ok(None) };
    if crc.get_uint_le(HEADER_CRC_BYTES) != u64::from(crc24(header)) {
        return Err(damaged("header"));
    }
    let fields = header.get_uint_le(header_len);
    let len = fields as usize & MAX_PAYLOAD_BYTES;
    if input.len() < start + len + PAYLOAD_CRC_BYTES {
        return Ok(None);
    }
    input.advance(start);
    let payload = input.split_to(len);
    if input.get_u32_le() != crc32(&payload) {
        return Err(damaged("payload"));
    }
    let plain_len = (fields >> LENGTH_BITS) as usize & MAX_PAYLOAD_BYTES;
    if !compressed || plain_len == 0 {
        return Ok(Some(payload));
    }
    let plain = decompress_lz4_block(&payload, plain_len).ok_or_else(|| damaged("LZ4 block"))?;
    Ok(Some(Bytes::from(plain).into()))
}

/// Appends whole frames that fit in a segment, or one frame of any length.
pub(super) fn put(out: &mut Vec<u8>, frames: &[u8], compressed: bool) {
    let whole = u64::from(frames.len() <= MAX_PAYLOAD_BYTES);
    for plain in frames.chunks(MAX_PAYLOAD_BYTES) {
        let packed = (compressed && plain.len() >= WORTHWHILE_BYTES).then(|| lz4_flex::block::compress(plain));
        let (payload, plain_len) = match &packed {
            Some(packed) if packed.len() < plain.len() => (&packed[..], plain.len() as u64),
            _ => (plain, 0),
        };
        let rest = if compressed { plain_len | whole << LENGTH_BITS } else { whole };
        let header = &(payload.len() as u64 | rest << LENGTH_BITS).to_le_bytes()[..header_len(compressed)];
        out.put_slice(header);
        out.put_uint_le(crc24(header).into(), HEADER_CRC_BYTES);
        out.put_slice(payload);
        out.put_u32_le(crc32(payload));
    }
}

const fn header_len(compressed: bool) -> usize {
    if compressed { 5 } else { 3 }
}

fn crc24(header: &[u8]) -> u32 {
    const POLYNOMIAL: u32 = 0x197_4f0b;
    header.iter().fold(0x87_5060, |crc, &byte| {
        (0..8).fold(crc ^ u32::from(byte) << 16, |crc, _| crc << 1 ^ if crc >> 23 == 1 { POLYNOMIAL } else { 0 })
    })
}

fn crc32(payload: &[u8]) -> u32 {
    let mut crc = crc32fast::Hasher::new();
    crc.update(&[0xfa, 0x2d, 0x55, 0xca]);
    crc.update(payload);
    crc.finalize()
}

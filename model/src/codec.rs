//! The one place that turns structures into bytes, for peer messages and metadata records.
//!
//! The encoding is positional, so a stored record needs a format version beside it.

use serde::Serialize;
use serde::de::DeserializeOwned;

/// Decoding never allocates more than this, whatever lengths the bytes claim.
pub const MAX_DECODED_BYTES: usize = 512 << 20;

#[derive(Debug, thiserror::Error)]
#[error("undecodable record: {0}")]
pub struct Undecodable(#[from] bincode::error::DecodeError);

fn config() -> impl bincode::config::Config {
    bincode::config::standard().with_limit::<MAX_DECODED_BYTES>()
}

pub fn encode_into(value: &impl Serialize, out: &mut Vec<u8>) {
    bincode::serde::encode_into_std_write(value, out, config()).expect("our structures always encode");
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut out = Vec::new();
    encode_into(value, &mut out);
    out
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Undecodable> {
    Ok(bincode::serde::decode_from_slice(bytes, config())?.0)
}

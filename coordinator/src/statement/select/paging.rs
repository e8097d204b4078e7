//! The paging state: where the next page starts, and how much of the limits is spent. Any node can go on from it.
//!
//! ```text
//! state = version (1) | rows shown (4) | rows of the partition (4) | its length (4) | partition | position | check (4)
//! ```
//!
//! The check covers the rest and the table's identity, so a damaged state or one of another table is refused. It is
//! no secret: whatever passes it can only choose where a read that the client may make starts.

use gyre_cql::Error;
use md5::{Digest, Md5};

use super::Select;
use crate::read::Order;

const VERSION: u8 = 1;

#[derive(Default)]
pub struct Bookmark {
    /// `None` at the start, and again at the end.
    pub position: Option<Vec<u8>>,
    pub rows_shown: u32,
    /// Under a limit for each partition: the last one seen, and how many rows it has given.
    pub partition: (Vec<u8>, u32),
}

impl Bookmark {
    pub fn encode(&self, select: &Select) -> Vec<u8> {
        let mut state = vec![VERSION];
        let numbers = [self.rows_shown, self.partition.1, self.partition.0.len() as u32];
        state.extend(numbers.into_iter().flat_map(u32::to_be_bytes));
        state.extend_from_slice(&self.partition.0);
        state.extend_from_slice(self.position.as_deref().unwrap_or_default());
        state.extend_from_slice(&check(&state, select));
        state
    }

    #[inline]
    pub fn decode(state: Option<&[u8]>, select: &Select) -> Result<Self, Error> {
        state.map_or_else(|| Ok(Self::default()), |state| Self::try_decode(state, select).ok_or_else(foreign))
    }

    fn try_decode(state: &[u8], select: &Select) -> Option<Self> {
        let (body, _) = state.split_last_chunk().filter(|(body, sum)| **sum == check(body, select))?;
        let mut rest = body.strip_prefix(&[VERSION])?;
        let mut number = || Some(u32::from_be_bytes(*rest.split_off(..4)?.first_chunk()?));
        let (rows_shown, rows_of_partition, partition_len) = (number()?, number()?, number()?);
        let (partition, position) = rest.split_at_checked(partition_len as usize)?;
        Some(Self { position: Some(position.to_vec()), rows_shown, partition: (partition.to_vec(), rows_of_partition) })
    }
}

pub fn foreign() -> Error {
    Error::Protocol(
        "Invalid value for the paging state: send back the one that this query's last page came with".into(),
    )
}

fn check(body: &[u8], select: &Select) -> [u8; 4] {
    let order = match select.order {
        Order::Forward => 0,
        Order::Reverse => 1,
        Order::Ranked(ranking) => 2 + u8::from(ranking.descending),
        Order::Descending => 4,
    };
    let kind = [order, select.merge_depth.is_some().into()];
    let digest = Md5::new().chain_update(select.table.uuid).chain_update(kind).chain_update(body).finalize();
    [digest[0], digest[1], digest[2], digest[3]]
}

//! Local reads.

use gyre_ring::message::{Batch, Read, ReadPlan, Refusal};
use gyre_storage::{Engine, Snapshot};

use crate::Trace;

pub(crate) async fn serve(_: &Engine, _: Snapshot, _: Read, _: &mut Trace) -> Result<Batch, Refusal> {
    Err(Refusal::Failed("reads are not served yet".into()))
}

pub(crate) async fn explain(_: &Engine, _: Snapshot, _: Read) -> Result<ReadPlan, Refusal> {
    Err(Refusal::Failed("reads are not served yet".into()))
}

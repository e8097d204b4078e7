//! Aggregates over a whole result. Where each range is read from one replica, they are computed there.

use gyre_cql::Error;
use gyre_model::Row;
use gyre_model::aggregate::Fold;
use gyre_ring::NodeId;
use gyre_ring::message::{Purpose, Read};

use super::gather::Gather;
use super::scan::Halt;
use super::sources::Sources;
use super::{Flow, Query, Sink, check_level};
use crate::{Context, Coordinator, internal};

impl Coordinator {
    /// Adds every row of `query` to `folds`, which have seen none yet and do not depend on the order of rows.
    pub async fn fold(&self, query: &Query<'_>, folds: &mut [Fold], context: &Context) -> Result<(), Error> {
        check_level(context.consistency)?;
        if !internal::is_virtual(query.table.id)
            && !query.table.is_versioned()
            && let Some(shares) = self.gather(query, &Fresh(folds), context).await?
        {
            for part in shares.into_iter().flatten() {
                folds.iter_mut().zip(&part).for_each(|(fold, part)| fold.merge(part));
            }
            return Ok(());
        }
        self.read(query, &mut Folding(folds), context).await.map(drop)
    }
}

/// Folds that have seen no row.
struct Fresh<'a>(&'a [Fold]);

impl Gather for Fresh<'_> {
    type Share = Vec<Box<[Fold]>>;

    fn begin(&self) -> Self::Share {
        Vec::new()
    }

    async fn add(
        &self,
        sources: &Sources<'_>,
        node: NodeId,
        read: Read,
        share: &mut Self::Share,
    ) -> Result<Option<Vec<u8>>, Halt> {
        let read = Read { purpose: Purpose::Fold(self.0.to_vec()), ..read };
        let batch = sources.ask(node, read).await.map_err(Halt::Trouble)?;
        share.push(batch.folds);
        Ok(batch.reached)
    }
}

struct Folding<'a>(&'a mut [Fold]);

impl Sink for Folding<'_> {
    fn wanted(&self) -> usize {
        usize::MAX
    }

    fn accept(&mut self, row: &Row<'_>) -> Flow {
        self.0.iter_mut().for_each(|fold| fold.add_row(row));
        Flow::Next
    }
}

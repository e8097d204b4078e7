//! Aggregates over a whole result. Where each range is read from one replica, they are computed there.

use futures::future::try_join_all;
use gyre_cql::Error;
use gyre_model::Row;
use gyre_model::aggregate::Fold;
use gyre_ring::message::{Purpose, Read};
use tokio::time::timeout;

use super::route::Route;
use super::scan::{READ_TIMEOUT, Scan, timed_out};
use super::sources::Trouble;
use super::{Flow, Order, Query, Sink, check_level};
use crate::{Context, Coordinator, internal};

impl Coordinator {
    /// Adds every row of `query` to `folds`, which have seen none yet and do not depend on the order of rows.
    pub async fn fold(&self, query: &Query<'_>, folds: &mut [Fold], context: &Context) -> Result<(), Error> {
        check_level(context.consistency)?;
        if !internal::is_virtual(query.table.id) && !query.table.is_versioned() {
            let _turn = self.admit(query).await?;
            let mut scan = Scan::new(self, query, query.target.whole(), None, context);
            scan.order = Order::Forward;
            while let route @ Route { required: 1, .. } = scan.sources.route()? {
                match timeout(READ_TIMEOUT, scan.fold(&route, folds)).await.map_err(|_| timed_out(context))? {
                    Ok(()) => return Ok(()),
                    Err(trouble) => scan.sources.learn(trouble).await?,
                }
            }
        }
        self.read(query, &mut Folding(folds), context).await.map(drop)
    }
}

impl Scan<'_> {
    /// Leaves `folds` alone unless every node finishes.
    async fn fold(&self, route: &Route, folds: &mut [Fold]) -> Result<(), Option<Trouble>> {
        let fresh = &*folds;
        let share = async |node| {
            let (mut parts, mut from) = (Vec::new(), None);
            loop {
                let read = Read {
                    purpose: Purpose::Fold(fresh.to_vec()),
                    ..self.request(node, route, None, from.as_deref(), usize::MAX)
                };
                if read.spans.is_empty() {
                    return Ok(parts);
                }
                let batch = self.sources.ask(node, read).await?;
                parts.push(batch.folds);
                let Some(reached) = batch.reached else { return Ok::<_, Option<Trouble>>(parts) };
                from = Some(reached);
            }
        };
        let shares = try_join_all(route.nodes().into_iter().map(share)).await?;
        for part in shares.into_iter().flatten() {
            folds.iter_mut().zip(&part).for_each(|(fold, part)| fold.merge(part));
        }
        Ok(())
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

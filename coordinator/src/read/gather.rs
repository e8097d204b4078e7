//! Work that each node does over its own share of a query's rows, as it can if each range is read from one replica.

use futures::future::try_join_all;
use gyre_cql::Error;
use gyre_ring::NodeId;
use gyre_ring::message::Read;
use tokio::time::timeout;

use super::route::Route;
use super::scan::{Halt, READ_TIMEOUT, Scan, timed_out};
use super::sources::Sources;
use super::{Order, Query};
use crate::{Context, Coordinator};

pub(super) trait Gather: Sync {
    /// What one node's answers add up to.
    type Share: Send;

    fn begin(&self) -> Self::Share;

    /// Has `node` work on the rows of `read`, and returns where it stopped if some are left.
    fn add(
        &self,
        sources: &Sources<'_>,
        node: NodeId,
        read: Read,
        share: &mut Self::Share,
    ) -> impl Future<Output = Result<Option<Vec<u8>>, Halt>> + Send;
}

impl Coordinator {
    /// Every node's share. It gives `None` if the level needs several replicas of a row, since none of them may then
    /// take its own for the truth.
    pub(super) async fn gather<G: Gather>(
        &self,
        query: &Query<'_>,
        work: &G,
        context: &Context,
    ) -> Result<Option<Vec<G::Share>>, Error> {
        let _turn = self.admit(query).await?;
        let mut scan = Scan::new(self, query, query.target.whole(), None, context);
        scan.order = Order::Forward;
        loop {
            let route = scan.sources.route()?;
            if route.required != 1 {
                return Ok(None);
            }
            let shares = try_join_all(route.nodes().map(|node| scan.gather(node, &route, work)));
            match timeout(READ_TIMEOUT, shares).await.map_err(|_| timed_out(context))? {
                Ok(shares) => return Ok(Some(shares)),
                Err(Halt::Error(error)) => return Err(error),
                Err(Halt::Trouble(trouble)) => scan.sources.learn(trouble).await?,
            }
        }
    }
}

impl Scan<'_> {
    /// A node's share takes several requests if it is large.
    async fn gather<G: Gather>(&self, node: NodeId, route: &Route, work: &G) -> Result<G::Share, Halt> {
        let (mut share, mut from) = (work.begin(), None);
        loop {
            let read = self.request(node, route, None, from.as_deref(), usize::MAX);
            from = if read.spans.is_empty() { None } else { work.add(&self.sources, node, read, &mut share).await? };
            if from.is_none() {
                return Ok(share);
            }
        }
    }
}

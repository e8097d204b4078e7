//! Users' aggregates over a whole result, computed by each node over its share.

use futures::future::try_join_all;
use gyre_coprocessor::Failure;
use gyre_cql::Error;
use gyre_ring::NodeId;
use gyre_ring::message::{Answer, Partials, Reduce, Verb};
use tokio::time::timeout;

use super::route::Route;
use super::scan::{Halt, READ_TIMEOUT, Scan, timed_out};
use super::{Order, Query, check_level};
use crate::observe::function_error;
use crate::{Context, Coordinator};

impl Coordinator {
    /// Adds every row of `query` to `fresh`, whose aggregates can all be merged. It gives `None` if the level needs
    /// several replicas of a row, since none of them may then take its own for the truth.
    pub(crate) async fn reduce(
        &self,
        query: &Query<'_>,
        fresh: &Partials,
        context: &Context,
    ) -> Result<Option<Partials>, Error> {
        check_level(context.consistency)?;
        let _turn = self.admit(query).await?;
        let mut scan = Scan::new(self, query, query.target.whole(), None, context);
        scan.order = Order::Forward;
        while let route @ Route { required: 1, .. } = scan.sources.route()? {
            let shares = try_join_all(route.nodes().into_iter().map(|node| scan.reduce(node, &route, fresh)));
            match timeout(READ_TIMEOUT, shares).await.map_err(|_| timed_out(context))? {
                Ok(shares) => return self.merge_shares(shares, fresh, context).map(Some),
                Err(Halt::Error(error)) => return Err(error),
                Err(Halt::Trouble(trouble)) => scan.sources.learn(trouble).await?,
            }
        }
        Ok(None)
    }

    fn merge_shares(&self, shares: Vec<Partials>, fresh: &Partials, context: &Context) -> Result<Partials, Error> {
        let (mut total, count) = (fresh.clone(), shares.len());
        for share in shares {
            let merged = context.with_tracer(|trace| self.services.lua.merge(&mut total, share, trace));
            merged.map_err(|(at, failure)| function_error(&fresh.user[at].aggregate.signature, failure))?;
        }
        context.trace(|| format!("Merged the partial results of {count} nodes, which cover {} rows", total.rows));
        Ok(total)
    }
}

impl Scan<'_> {
    /// A node's share takes several requests if it is large, each going on from the state of the last.
    async fn reduce(&self, node: NodeId, route: &Route, fresh: &Partials) -> Result<Partials, Halt> {
        let (mut partials, mut from) = (fresh.clone(), None);
        loop {
            let read = self.request(node, route, None, from.as_deref(), usize::MAX);
            if read.spans.is_empty() {
                return Ok(partials);
            }
            self.sources.context.note_reader(node, read.broadcast);
            let answer = self.sources.call(node, Verb::Reduce(Box::new(Reduce { read, partials }))).await;
            let Answer::Reduced(reduced) = answer.map_err(Halt::Trouble)? else { unreachable!("it is answered so") };
            partials = reduced.partials.map_err(|(at, message)| {
                Halt::Error(function_error(&fresh.user[at].aggregate.signature, Failure::Code(message)))
            })?;
            from = reduced.reached;
            if from.is_none() {
                return Ok(partials);
            }
        }
    }
}

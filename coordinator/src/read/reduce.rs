//! Users' aggregates over a whole result, computed by each node over its share.

use futures::future::try_join_all;
use gyre_coprocessor::{Failure, Reduction};
use gyre_cql::Error;
use gyre_ring::NodeId;
use gyre_ring::message::{Aggregates, Answer, Partial, Reduce, Verb};
use tokio::time::timeout;

use super::route::Route;
use super::scan::{Halt, READ_TIMEOUT, Scan, timed_out};
use super::sources::Sources;
use super::{Order, Query, check_level};
use crate::observe::function_error;
use crate::{Context, Coordinator};

impl Coordinator {
    /// Gives every row of `query` to `aggregates`, which can all be merged. It gives `None` if the level needs several
    /// replicas of a row, since none of them may then take its own for the truth.
    pub(crate) async fn reduce<'a>(
        &'a self,
        query: &Query<'_>,
        aggregates: &'a Aggregates,
        context: &Context,
    ) -> Result<Option<Reduction<'a>>, Error> {
        check_level(context.consistency)?;
        let _turn = self.admit(query).await?;
        let mut scan = Scan::new(self, query, query.target.whole(), None, context);
        scan.order = Order::Forward;
        while let route @ Route { required: 1, .. } = scan.sources.route()? {
            let shares = try_join_all(route.nodes().into_iter().map(|node| scan.reduce(node, &route, aggregates)));
            match timeout(READ_TIMEOUT, shares).await.map_err(|_| timed_out(context))? {
                Ok(shares) => {
                    let (mut total, nodes) = (Reduction::new(&self.services.lua, aggregates), shares.len());
                    let merged =
                        context.with_tracer(|trace| shares.into_iter().try_for_each(|it| total.absorb(it, trace)));
                    merged.map_err(|failure| error_in(aggregates, failure))?;
                    context.trace(|| format!("Merged the partial results of {nodes} nodes, for {} rows", total.rows()));
                    return Ok(Some(total));
                }
                Err(Halt::Error(error)) => return Err(error),
                Err(Halt::Trouble(trouble)) => scan.sources.learn(trouble).await?,
            }
        }
        Ok(None)
    }
}

impl Scan<'_> {
    /// A node's share takes several requests if it is large.
    async fn reduce(&self, node: NodeId, route: &Route, aggregates: &Aggregates) -> Result<Partial, Halt> {
        let Sources { coordinator, context, .. } = self.sources;
        let halt = |failure| Halt::Error(error_in(aggregates, failure));
        let (mut share, mut from) = (Reduction::new(&coordinator.services.lua, aggregates), None);
        loop {
            let read = self.request(node, route, None, from.as_deref(), usize::MAX);
            if read.spans.is_empty() {
                break;
            }
            context.note_reader(node, read.broadcast);
            let reduce = Verb::Reduce(Box::new(Reduce { read, aggregates: aggregates.clone() }));
            let Answer::Reduced(reduced) = self.sources.call(node, reduce).await.map_err(Halt::Trouble)? else {
                unreachable!("it is answered with a partial result")
            };
            let partial = reduced.partial.map_err(|(at, message)| halt((at, Failure::Code(message))))?;
            context.with_tracer(|trace| share.absorb(partial, trace)).map_err(halt)?;
            from = reduced.reached;
            if from.is_none() {
                break;
            }
        }
        context.with_tracer(|trace| share.into_partial(trace)).map_err(halt)
    }
}

fn error_in(aggregates: &Aggregates, (at, failure): (usize, Failure)) -> Error {
    function_error(&aggregates.user[at].0.signature, failure)
}

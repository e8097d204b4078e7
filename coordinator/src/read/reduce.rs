//! Users' aggregates over a whole result, computed by each node over its share.

use gyre_coprocessor::{Failure, Reduction, Runtime};
use gyre_cql::Error;
use gyre_ring::NodeId;
use gyre_ring::message::{Aggregates, Answer, Read, Reduce, Verb};

use super::gather::Gather;
use super::scan::Halt;
use super::sources::Sources;
use super::{Query, check_level};
use crate::observe::function_error;
use crate::{Context, Coordinator};

impl Coordinator {
    /// Gives every row of `query` to `aggregates`, which can all be merged, unless the level needs several replicas.
    pub(crate) async fn reduce<'a>(
        &'a self,
        query: &Query<'_>,
        aggregates: &'a Aggregates,
        context: &Context,
    ) -> Result<Option<Reduction<'a>>, Error> {
        check_level(context.consistency)?;
        let work = Reducing { lua: &self.services.lua, aggregates };
        let Some(shares) = self.gather(query, &work, context).await? else { return Ok(None) };
        let (mut total, nodes) = (work.begin(), shares.len());
        let merged = context.with_tracer(|trace| {
            shares.into_iter().try_for_each(|share| total.absorb(share.into_partial(trace)?, trace))
        });
        merged.map_err(|failure| error_in(aggregates, failure))?;
        context.trace(|| format!("Merged the partial results of {nodes} nodes, for {} rows", total.rows()));
        Ok(Some(total))
    }
}

struct Reducing<'a> {
    lua: &'a Runtime,
    aggregates: &'a Aggregates,
}

impl<'a> Gather for Reducing<'a> {
    type Share = Reduction<'a>;

    fn begin(&self) -> Self::Share {
        Reduction::new(self.lua, self.aggregates)
    }

    async fn add(
        &self,
        sources: &Sources<'_>,
        node: NodeId,
        read: Read,
        share: &mut Self::Share,
    ) -> Result<Option<Vec<u8>>, Halt> {
        let halt = |failure| Halt::Error(error_in(self.aggregates, failure));
        sources.context.note_reader(node, read.broadcast);
        let reduce = Verb::Reduce(Box::new(Reduce { read, aggregates: self.aggregates.clone() }));
        let Answer::Reduced(reduced) = sources.call(node, reduce).await.map_err(Halt::Trouble)? else {
            unreachable!("it is answered with a partial result")
        };
        let partial = reduced.partial.map_err(|(at, message)| halt((at, Failure::Code(message))))?;
        sources.context.with_tracer(|trace| share.absorb(partial, trace)).map_err(halt)?;
        Ok(reduced.reached)
    }
}

fn error_in(aggregates: &Aggregates, (at, failure): (usize, Failure)) -> Error {
    function_error(&aggregates.user[at].0.signature, failure)
}

//! How a read would be carried out, without carrying it out.

use futures::future::try_join_all;
use gyre_cql::Error;
use gyre_ring::NodeId;
use gyre_ring::message::{Answer, ReadPlan, Verb};

use super::scan::Scan;
use super::{Query, check_level};
use crate::{Context, Coordinator, internal};

pub struct Explanation {
    /// How many replicas each row is read from.
    pub replicas: usize,
    /// Each node that would read, with its plan for its own share.
    pub plans: Vec<(NodeId, ReadPlan)>,
}

impl Coordinator {
    /// `rows` is how many are wanted, which can decide between an index and a scan.
    pub async fn explain(&self, query: &Query<'_>, rows: usize, context: &Context) -> Result<Explanation, Error> {
        check_level(context.consistency)?;
        if internal::is_virtual(query.table.id) {
            return Ok(Explanation { replicas: 1, plans: vec![(self.services.node, ReadPlan::default())] });
        }
        let mut scan = Scan::new(self, query, query.target.whole(), None, context);
        loop {
            let rounds = scan.start()?;
            let ask = async |node| {
                let read = scan.request(node, &rounds.route, rounds.relaxed.as_ref(), None, rows);
                match scan.sources.call(node, Verb::Explain(read)).await? {
                    Answer::Plan(plan) => Ok((node, plan)),
                    _ => unreachable!("an explanation is answered with a plan"),
                }
            };
            match try_join_all(rounds.route.nodes().map(ask)).await {
                Ok(plans) => return Ok(Explanation { replicas: rounds.route.required, plans }),
                Err(trouble) => scan.sources.learn(trouble).await?,
            }
        }
    }
}

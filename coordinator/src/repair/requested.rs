//! ADMIN REPAIR: passes at full speed, led by the node that was asked.

use std::sync::Arc;

use gyre_cql::Error;
use gyre_cql::message::{Columns, Response, Rows};
use gyre_model::{Consistency, CqlType, TableId, Token};
use gyre_ring::Placed;
use gyre_ring::message::{Refusal, RepairState};

use super::pass::{self, Pass, Scope};
use super::reconcile::{Obstacle, Reconciled};
use crate::{Context, Coordinator, Setback};

const RANGES_AT_ONCE: usize = 8;

/// What came of one table.
struct Outcome {
    name: [String; 2],
    done: Reconciled,
    /// Why its replicas may still differ.
    problems: Vec<String>,
    warnings: Vec<String>,
}

impl Coordinator {
    /// Gives a row for each table. If some node could not take part, the others are repaired, and the error says so.
    pub(crate) async fn repair_now(
        &self,
        tables: Vec<TableId>,
        local: bool,
        context: &Context,
    ) -> Result<Response, Error> {
        let this = self.this.upgrade().expect("it is borrowed");
        // A task of its own goes on when the client gives up waiting.
        let task = tokio::spawn(async move {
            tables
                .iter()
                .for_each(|&table| this.report_repair(table, true, RepairState::Waiting, Reconciled::at(Token::MIN)));
            let mut outcomes = Vec::new();
            for table in tables {
                outcomes.extend(this.repair_table(table, local).await);
            }
            outcomes
        });
        let outcomes = task.await.map_err(|error| Error::Server(format!("The repair ended early: {error}")))?;

        outcomes.iter().flat_map(|outcome| &outcome.warnings).for_each(|warning| context.warn(warning.clone()));
        let mut problems: Vec<_> = outcomes.iter().flat_map(|outcome| &outcome.problems).map(String::as_str).collect();
        problems.sort_unstable();
        problems.dedup();
        if !problems.is_empty() {
            let (rows, problems) = (outcomes.iter().map(|it| it.done.mended_rows).sum::<u64>(), problems.join(" "));
            // Invalid, because drivers send other errors on to the next node, which would do all the work again.
            return Err(Error::Invalid(format!(
                "The repair is incomplete. {problems} It mended {rows} rows on the nodes that took part: run it again \
                 when all can"
            )));
        }
        let names = ["keyspace_name", "table_name"].map(|name| (name, CqlType::Text));
        let figures = ["mended_rows", "mended_bytes"].map(|name| (name, CqlType::BigInt));
        let mut rows = Rows::new(Arc::new(Columns::of("system_views", "repairs", names.into_iter().chain(figures))));
        for Outcome { name: [keyspace, table], done, .. } in &outcomes {
            let figures = [done.mended_rows, done.mended_bytes].map(u64::to_be_bytes);
            rows.push([keyspace.as_bytes(), table.as_bytes(), &figures[0], &figures[1]].map(Some));
        }
        Ok(Response::Rows(rows))
    }

    /// `None` if the table is gone.
    async fn repair_table(&self, table: TableId, local: bool) -> Option<Outcome> {
        let (mut context, mut done, mut is_repeat) =
            (self.begin(Consistency::All, false), Reconciled::at(Token::MAX), false);
        loop {
            let metadata = context.metadata.clone();
            let placed = metadata.table(table)?;
            let mut absent = self.absent_replicas(placed, local);
            match self.pass_now(placed, local, &mut done, &mut absent, &context).await {
                // Tombstones that this pass spread are settled by the next.
                Ok(true) if !std::mem::replace(&mut is_repeat, true) => continue,
                Ok(_) => {}
                Err((_, Setback::Refused(Refusal::Stale(epoch))))
                    if epoch > metadata.epoch && self.metadata_at(epoch).await.is_ok() =>
                {
                    context = self.begin(Consistency::All, false);
                    continue;
                }
                Err(obstacle) => absent.push(obstacle),
            }
            let problems: Vec<_> = absent.into_iter().map(|obstacle| describe(obstacle, &context)).collect();
            let state =
                if problems.is_empty() { RepairState::Done } else { RepairState::Incomplete(problems.join(" ")) };
            self.report_repair(table, true, state, done);
            let name = [placed.table.keyspace.clone(), placed.table.name.clone()];
            return Some(Outcome { name, done, problems, warnings: context.take_warnings() });
        }
    }

    /// Adds to `done` and `absent`, and returns whether another pass would settle more tombstones.
    async fn pass_now(
        &self,
        placed: &Placed,
        local: bool,
        done: &mut Reconciled,
        absent: &mut Vec<Obstacle>,
        context: &Context,
    ) -> Result<bool, Obstacle> {
        if !pass::is_replicated(placed) {
            return Ok(false);
        }
        let mut pass =
            Pass::begin(self, &context.metadata, placed, if local { Scope::Own } else { Scope::Whole }).await?;
        if !local && !pass::can_settle(&context.metadata, &self.live(&context.metadata.in_service())) {
            context.warn("Tombstones are kept until a repair with every node up and no change of the ring".into());
        }
        let earlier = *done;
        loop {
            let has_more = pass.step(RANGES_AT_ONCE).await;
            *done = pass.done();
            done.add(&earlier);
            if !has_more? {
                break;
            }
            self.report_repair(placed.table.id, true, RepairState::Running, *done);
        }
        absent.append(&mut pass.left_out);
        Ok(pass.settle().await.unwrap_or_else(|obstacle| {
            context.warn(format!("Tombstones are kept until a later repair. {}", describe(obstacle, context)));
            false
        }))
    }

    fn absent_replicas(&self, placed: &Placed, local: bool) -> Vec<Obstacle> {
        let sets = placed.placement.ranges().map(|(_, replicas)| replicas);
        let wanted = sets.filter(|replicas| replicas.len() > 1 && (!local || replicas.contains(&self.services.node)));
        let mut absent: Vec<_> =
            wanted.flatten().copied().filter(|&node| !self.services.transport.is_up(node)).collect();
        absent.sort_unstable();
        absent.dedup();
        absent.into_iter().map(|node| (node, Setback::Unreachable)).collect()
    }
}

fn describe((node, setback): Obstacle, context: &Context) -> String {
    context.setbacks::<()>(&[(node, Err(setback))])
}

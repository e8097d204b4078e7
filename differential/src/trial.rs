//! Running one workload on both servers, and cutting a difference down to the few writes that it needs.

use anyhow::Context;

use crate::case::{Case, Kind};
use crate::deliberate::rephrase;
use crate::faults::WRONG_INDEX;
use crate::generate::Workload;
use crate::report::Report;
use crate::server::{Outcome, Server};
use crate::verdict::{Difference, Verdict, judge};

/// How often Gyre is told to flush or compact, so that answers come from SSTables too.
const UPKEEP_INTERVAL: usize = 70;
/// Each replay starts with a TRUNCATE, which is slow in Cassandra.
const MAX_REPLAYS: usize = 40;
const MAX_SHOWN_CHARS: usize = 1200;

pub struct Trial<'a> {
    pub gyre: &'a Server,
    pub cassandra: &'a Server,
    pub report: &'a Report,
    pub workload: Workload,
}

impl Trial<'_> {
    /// It drops its keyspace from each server that still answers, whatever happened.
    pub async fn run(mut self) -> anyhow::Result<()> {
        let outcome = self.episodes().await;
        let teardown = self.workload.teardown();
        let (gyre, cassandra) = tokio::join!(self.gyre.require(&teardown), self.cassandra.require(&teardown));
        outcome.and(gyre).and(cassandra).with_context(|| format!("workload {} failed", self.workload.number))
    }

    async fn episodes(&mut self) -> anyhow::Result<()> {
        self.require(&self.workload.setup()).await?;
        for episode in 0..self.workload.episodes() {
            if episode > 0 {
                self.require(&self.workload.reset()).await?;
            }
            self.episode(episode).await?;
        }
        Ok(())
    }

    /// It ends early once the servers may hold different data, which would only give the same difference again.
    async fn episode(&mut self, episode: usize) -> anyhow::Result<()> {
        let mut history = Vec::new();
        for (step, case) in self.workload.episode(episode).into_iter().enumerate() {
            if step % UPKEEP_INTERVAL == UPKEEP_INTERVAL - 1 {
                let verb = if step / UPKEEP_INTERVAL == 2 { "COMPACT" } else { "FLUSH" };
                self.gyre.require(&format!("ADMIN {verb} {}", self.workload.keyspace)).await?;
            }
            let (mut verdict, gyre, cassandra) = self.compare(&case).await?;
            let mut diverged = !case.is_read() && gyre.is_ok() != cassandra.is_ok();
            if let Verdict::Different(difference) = &verdict {
                diverged |= !matches!(self.compare(&self.workload.dump()).await?.0, Verdict::Same);
                if !diverged && difference.is_in_rows && case.has_indexes && case.is_read() {
                    diverged = true;
                    if self.agrees_with_scan(&case, &gyre).await? {
                        verdict = Verdict::Deliberate(WRONG_INDEX);
                    }
                }
            }
            let is_shown = self.report.count(&case, &cassandra, &verdict);
            if let Verdict::Different(difference) = verdict {
                if is_shown && difference.is_in_rows {
                    return self.shrink(history, &case, difference).await;
                } else if is_shown {
                    let definitions = history.iter().filter(|earlier: &&Case| earlier.kind == Kind::Define);
                    self.record(&definitions.cloned().collect::<Vec<_>>(), &case, &difference);
                }
            }
            if diverged {
                break;
            }
            if !case.is_read() && cassandra.is_ok_and(|answer| answer.is_applied()) {
                history.push(case);
            }
        }
        Ok(())
    }

    /// Whether Cassandra gives what Gyre gave once it has no indexes. It leaves both servers' tables empty.
    async fn agrees_with_scan(&self, case: &Case, gyre: &Outcome) -> anyhow::Result<bool> {
        for cql in self.workload.drop_indexes() {
            self.cassandra.require(&cql).await?;
        }
        let scanned = self.cassandra.run(&Case { page_size: None, ..case.filtering() }).await?;
        self.require(&self.workload.setup()).await?;
        Ok(matches!(judge(case, gyre, &scanned), Verdict::Same))
    }

    /// Leaves out ever shorter runs of the history, where the difference shows without them.
    async fn shrink(&self, mut history: Vec<Case>, case: &Case, mut difference: Difference) -> anyhow::Result<()> {
        let can_replay = history.iter().chain([case]).all(|earlier| earlier.kind != Kind::Define);
        let (mut len, mut at) = (history.len(), 0);
        for _ in 0..if can_replay { MAX_REPLAYS } else { 0 } {
            if at >= history.len() {
                (len, at) = (len.min(history.len()) / 2, 0);
            }
            if len == 0 {
                break;
            }
            let shorter = [&history[..at], &history[history.len().min(at + len)..]].concat();
            match self.replay(&shorter, case).await? {
                Verdict::Different(again) if again.kind == difference.kind => (history, difference) = (shorter, again),
                _ => at += len,
            }
        }
        self.record(&history, case, &difference);
        Ok(())
    }

    fn record(&self, history: &[Case], case: &Case, difference: &Difference) {
        let mut lines = vec![format!("-- workload {}", self.workload.number)];
        lines.extend(self.workload.schema.iter().map(|statement| format!("{statement};")));
        lines.extend(history.iter().chain([case]).map(Case::to_string));
        for (server, answer) in [("Gyre:     ", &difference.gyre), ("Cassandra:", &difference.cassandra)] {
            lines.push(format!("-- {server} {}", answer.chars().take(MAX_SHOWN_CHARS).collect::<String>()));
        }
        self.report.add_reproduction(&difference.kind, &(lines.join("\n") + "\n"));
    }

    async fn replay(&self, history: &[Case], case: &Case) -> anyhow::Result<Verdict> {
        self.require(&self.workload.reset()).await?;
        for write in history {
            self.compare(write).await.map(drop)?;
        }
        Ok(self.compare(case).await?.0)
    }

    async fn compare(&self, case: &Case) -> anyhow::Result<(Verdict, Outcome, Outcome)> {
        let (gyre, cassandra) = tokio::try_join!(self.gyre.run(case), self.cassandra.run(case))?;
        let mut verdict = judge(case, &gyre, &cassandra);
        let mut other_way = rephrase(case, &cassandra).filter(|_| !matches!(verdict, Verdict::Same));
        while let Some((rephrased, reason)) = other_way {
            let answer = self.cassandra.run(&rephrased).await?;
            (verdict, other_way) = match judge(&rephrased, &gyre, &answer) {
                Verdict::Same => (Verdict::Deliberate(reason), None),
                other => (other, rephrase(&rephrased, &answer)),
            };
        }
        Ok((verdict, gyre, cassandra))
    }

    async fn require(&self, statements: &[String]) -> anyhow::Result<()> {
        for cql in statements {
            tokio::try_join!(self.gyre.require(cql), self.cassandra.require(cql))?;
        }
        Ok(())
    }
}

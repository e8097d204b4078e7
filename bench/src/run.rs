//! Takes each server through the cases, and starts the ring that each case needs.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use tokio::process::Command;
use tokio::signal::unix::{SignalKind, signal};

use crate::measure::Bench;
use crate::options::{Options, target_folder};
use crate::report::short;
use crate::results::{Figures, Results};
use crate::server::{Host, Plan, Ring, Server, Side};
use crate::workload::{self, Case, Setting};

/// A case that fails is noted as such, and the others go on.
pub async fn measure(options: &Options, cases: &[Case], results: &mut Results) -> Result<()> {
    let has_cassandra = options.cassandra.is_some() || options.cassandra_at.is_some();
    ensure!(has_cassandra || options.only != Some(Side::Cassandra), "give --cassandra or --cassandra-at");
    // Cassandra goes first, as its rates decide the load at which latency is compared.
    for side in [Side::Cassandra, Side::Gyre] {
        let can_run = |case: &Case| match side {
            Side::Gyre => true,
            Side::Cassandra if case.is_for_gyre_alone() => false,
            Side::Cassandra if options.cassandra_at.is_some() => case.setting.nodes == 1 && !case.setting.synced,
            Side::Cassandra => has_cassandra,
        };
        let is_done = |case: &Case| results.get(&case.name(), side).is_some_and(|figures| figures.failure.is_none());
        let is_due = |case: &Case| options.only.is_none_or(|only| only == side) && !(options.resume && is_done(case));
        let cases: Vec<Case> = cases.iter().copied().filter(|case| can_run(case) && is_due(case)).collect();
        let mut stage = Stage { options, side, server: None };
        let outcome = unless_stopped(stage.measure(&cases, results)).await;
        outcome.and(stage.clear().await)?;
    }
    Ok(())
}

pub async fn disturb(options: &Options) -> Result<()> {
    let case = workload::choose(&["keyed-sai-common".to_owned()], &[])?[0];
    let mut stage = Stage { options, side: Side::Gyre, server: None };
    let work = async { Bench::new(stage.set(case.setting).await?, options, case, None).disturb().await };
    unless_stopped(work).await.and(stage.clear().await)
}

pub async fn start_ring(options: &Options, side: Side, setting: Setting) -> Result<Ring> {
    let program = match (side, &options.gyre) {
        (Side::Cassandra, _) => options.cassandra.clone().expect("a command for Cassandra"),
        (Side::Gyre, Some(program)) => program.clone(),
        (Side::Gyre, None) => build_gyre().await?,
    };
    let Setting { nodes, synced, starved, .. } = setting;
    let (parent, kept) = (options.keep.clone().map_or_else(target_folder, Ok)?, is_kept(options, nodes));
    Ring::start(Plan { side, program, first_address: options.address, nodes, synced, starved, parent, kept }).await
}

/// One side's ring, which stays for as long as it suits the cases, so that it stays loaded and warm.
struct Stage<'a> {
    options: &'a Options,
    side: Side,
    server: Option<Server>,
}

impl Stage<'_> {
    async fn measure(&mut self, cases: &[Case], results: &mut Results) -> Result<()> {
        let (options, side) = (self.options, self.side);
        for &case in cases {
            let (server, name) = (self.set(case.setting).await?, case.name());
            let theirs = results.get(&name, Side::Cassandra).filter(|_| side == Side::Gyre);
            let (start, offered) = (Instant::now(), theirs.and_then(|figures| figures.offered_per_second));
            let outcome = Bench::new(server, options, case, offered).measure().await;
            let is_broken = outcome.is_err() && !server.is_whole().await;
            let one_line = |error| format!("{error:#}").replace('\n', " ");
            let figures =
                outcome.unwrap_or_else(|error| Figures { failure: Some(one_line(error)), ..Figures::default() });
            eprintln!("{side}: {name}, in {} s: {}", start.elapsed().as_secs(), summary(&figures));
            results.add(name, side, figures)?;
            if is_broken {
                self.clear().await?;
            }
        }
        Ok(())
    }

    async fn set(&mut self, setting: Setting) -> Result<&mut Server> {
        let (options, side) = (self.options, self.side);
        let suits = |server: &Server| {
            server.members.len() == setting.nodes
                && server.syncs_writes() == (setting.synced || side == Side::Gyre)
                && server.is_starved() == setting.starved
        };
        if !self.server.as_ref().is_some_and(suits) {
            self.clear().await?;
            let host = match (side, options.cassandra_at, options.nodetool.clone()) {
                (Side::Cassandra, Some(address), Some(nodetool)) => {
                    Host::Running { address, pids: options.cassandra_pids.clone(), nodetool }
                }
                _ => Host::Started(start_ring(options, side, setting).await?),
            };
            self.server = Some(Server::connect(side, host, &options.keyspace).await?);
        }
        let server = self.server.as_mut().expect("a server");
        server.replicate(setting.replicas, is_kept(options, setting.nodes)).await?;
        Ok(server)
    }

    async fn clear(&mut self) -> Result<()> {
        let Some(server) = self.server.take() else { return Ok(()) };
        let kept = is_kept(self.options, server.members.len());
        server.close(kept).await
    }
}

fn is_kept(options: &Options, nodes: usize) -> bool {
    options.keep.is_some() && nodes == 1
}

async fn unless_stopped(work: impl Future<Output = Result<()>>) -> Result<()> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    tokio::select! {
        outcome = Box::pin(work) => outcome,
        _ = interrupt.recv() => Err(anyhow!("interrupted")),
        _ = terminate.recv() => Err(anyhow!("terminated")),
    }
}

fn summary(figures: &Figures) -> String {
    let parts = [
        (figures.cpu_us, "µs of CPU"),
        (figures.per_second, "a second"),
        (figures.p99_ms, "ms at p99"),
        (figures.peak_mib, "MiB at most"),
        (figures.start_s, "s to start"),
    ];
    let known = parts.into_iter().filter_map(|(figure, unit)| Some(format!("{} {unit}", short(figure?))));
    known.chain(figures.failure.iter().map(|failure| format!("FAILED: {failure}"))).collect::<Vec<_>>().join(", ")
}

async fn build_gyre() -> Result<PathBuf> {
    let (mut build, target) = (Command::new(env!("CARGO")), target_folder()?);
    build.args(["build", "--release", "--package", "gyre", "--target-dir"]).arg(&target);
    let status = build.current_dir(env!("CARGO_MANIFEST_DIR")).status().await?;
    ensure!(status.success(), "cannot build gyre: {status}");
    Ok(target.join("release/gyre"))
}

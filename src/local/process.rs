//! The supervisor's side of a supervised `gyre node` process.

use std::path::Path;
use std::process::{ExitStatus, Stdio};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

use super::node::{READY, SHUT_OUT};

/// Why the ring goes on without a node.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ShutOut(String);

/// Dropping it kills the node.
pub struct NodeProcess {
    name: String,
    child: Child,
    /// The node stops when this closes.
    lifeline: Option<ChildStdin>,
    report: BufReader<ChildStdout>,
}

/// The command for [`NodeProcess::spawn`], where `program` is the `gyre` binary. The node logs to its standard error.
pub fn node_command(program: &Path, name: &str, config: Option<&Path>, options: &[&str]) -> Command {
    let mut command = Command::new(program);
    command.args(["node", "--supervised"]).args(options);
    if let Some(config) = config {
        command.arg("--config").arg(config);
    }
    // In a group of its own, a node leaves Ctrl-C to its supervisor. Should it be paused when the supervisor dies,
    // the system hangs up on it.
    command.args(["--", name]).process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped());
    command
}

impl NodeProcess {
    pub fn spawn(name: &str, command: &mut Command) -> Result<Self> {
        let mut child = command.spawn().with_context(|| format!("cannot start a process for node {name}"))?;
        let report = BufReader::new(child.stdout.take().expect("the node's output is a pipe"));
        Ok(Self { name: name.to_owned(), lifeline: child.stdin.take(), child, report })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// `None` once the process is known to have ended.
    pub fn pid(&self) -> Option<Pid> {
        Pid::from_raw(self.child.id()? as i32)
    }

    /// Waits until the node serves CQL, or gives its reason for not starting. Call it once.
    pub async fn ready(&mut self) -> Result<()> {
        let mut report = String::new();
        self.report.read_line(&mut report).await?;
        if report.trim_end() == READY {
            return Ok(());
        }
        self.report.read_to_string(&mut report).await?;
        if let Some(cause) = report.strip_prefix(SHUT_OUT) {
            return Err(ShutOut(cause.trim_end().to_owned()).into());
        }
        if report.is_empty() {
            report = self.ended().await?.to_string();
        }
        bail!("node {} did not start: {}", self.name, report.trim_end())
    }

    pub async fn ended(&mut self) -> Result<ExitStatus> {
        Ok(self.child.wait().await?)
    }

    /// After it has ended, whether that was because it left the ring.
    pub async fn shut_out(&mut self) -> Option<ShutOut> {
        let mut report = String::new();
        self.report.read_to_string(&mut report).await.ok()?;
        Some(ShutOut(report.strip_prefix(SHUT_OUT)?.trim_end().to_owned()))
    }

    /// Stops the node cleanly.
    pub async fn stop(&mut self) -> Result<()> {
        self.lifeline = None;
        let status = self.ended().await?;
        ensure!(status.success(), "node {} did not stop cleanly: {status}", self.name);
        Ok(())
    }
}

impl Drop for NodeProcess {
    /// Waits for the end, so that the node's ports and folder are free afterwards. The runtime reaps the process.
    fn drop(&mut self) {
        if let (Some(pid), Ok(())) = (self.pid(), self.child.start_kill()) {
            let _ = waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT);
        }
    }
}

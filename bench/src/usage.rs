//! What a server's processes use, from `/proc`.

use std::time::Duration;

use anyhow::{Context, Result};
use rustix::param::{clock_ticks_per_second, page_size};

const MEMORY_SAMPLE_INTERVAL: Duration = Duration::from_millis(50);

/// Process ids.
pub struct Processes(pub Vec<u32>);

pub struct Usage {
    /// User and system time.
    pub cpu: Duration,
    /// The most that was resident at any sample.
    pub peak_memory_bytes: u64,
}

impl Processes {
    /// What they use while `work` runs.
    pub async fn watch<T>(&self, work: impl Future<Output = Result<T>>) -> Result<(T, Usage)> {
        let (cpu_before, mut peak_memory_bytes) = self.sample()?;
        let mut work = std::pin::pin!(work);
        let mut samples = tokio::time::interval(MEMORY_SAMPLE_INTERVAL);
        loop {
            let output = tokio::select! {
                output = &mut work => Some(output?),
                _ = samples.tick() => None,
            };
            let (cpu, memory_bytes) = self.sample()?;
            peak_memory_bytes = peak_memory_bytes.max(memory_bytes);
            if let Some(output) = output {
                return Ok((output, Usage { cpu: cpu - cpu_before, peak_memory_bytes }));
            }
        }
    }

    /// Their CPU time so far, and their resident bytes.
    pub fn sample(&self) -> Result<(Duration, u64)> {
        let (mut ticks, mut pages) = (0, 0);
        for pid in &self.0 {
            let stat =
                std::fs::read_to_string(format!("/proc/{pid}/stat")).with_context(|| format!("no process {pid}"))?;
            // The second field is the program's name in parentheses, and may hold spaces.
            let from_third: Vec<&str> = stat.rsplit(") ").next().unwrap_or_default().split(' ').collect();
            let field =
                |number: usize| anyhow::Ok(from_third.get(number - 3).context("a short stat file")?.parse::<u64>()?);
            let (user, system, resident) = (field(14)?, field(15)?, field(24)?);
            ticks += user + system;
            pages += resident;
        }
        Ok((Duration::from_secs_f64(ticks as f64 / clock_ticks_per_second() as f64), pages * page_size() as u64))
    }
}

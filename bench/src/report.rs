//! The results as a Markdown table.

use anyhow::{Result, ensure};

use crate::measure::Measurement;
use crate::workload::Workload;

const MIB: f64 = (1 << 20) as f64;

/// A column's heading, and its figure for one server.
type Figure = (&'static str, fn(&Measurement) -> Option<String>);

const FIGURES: [Figure; 5] = [
    ("CPU µs/op", |result| Some(format!("{:.1}", result.cpu_us))),
    ("Ops/s", |result| Some(format!("{:.0}", result.per_second))),
    ("p99 ms", |result| Some(format!("{:.1}", result.p99_ms))),
    ("Peak MiB", |result| Some(format!("{:.0}", result.peak_memory_bytes as f64 / MIB))),
    ("Disk MiB", |result| Some(format!("{:.1}", result.disk_bytes? as f64 / MIB))),
];

/// Fails, after printing, if the servers gave different rows.
pub fn print(workloads: &[&Workload], gyre: &[Measurement], cassandra: Option<&[Measurement]>) -> Result<()> {
    let mut headings = vec!["Workload"];
    headings.extend(FIGURES.map(|(heading, _)| heading));
    headings.extend(cassandra.map(|_| "Work per CPU-second"));
    println!("| {} |\n|---|{}", headings.join(" | "), "--:|".repeat(headings.len() - 1));

    let (mut ratios, mut differing) = (Vec::new(), Vec::new());
    for (position, (workload, ours)) in workloads.iter().zip(gyre).enumerate() {
        let theirs = cassandra.map(|results| &results[position]);
        let mut cells = vec![workload.name.to_owned()];
        cells.extend(FIGURES.map(|(_, figure)| {
            [Some(ours), theirs].into_iter().flatten().filter_map(figure).collect::<Vec<_>>().join(" / ")
        }));
        if let Some(theirs) = theirs {
            let ratio = theirs.cpu_us / ours.cpu_us;
            cells.push(format!("**{ratio:.1}×**"));
            ratios.push(ratio);
            differing.extend((ours.digest != theirs.digest).then_some(workload.name));
        }
        println!("| {} |", cells.join(" | "));
    }
    ensure!(differing.is_empty(), "Gyre and Cassandra gave different rows in {}", differing.join(", "));
    if cassandra.is_some() {
        let mean = (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp();
        println!("\nEach cell is Gyre / Cassandra. Both gave the same rows. The ratios' geometric mean is {mean:.1}×.");
    }
    Ok(())
}

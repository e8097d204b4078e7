//! What Gyre aims for, and where the results fall short of it.

use super::{Line, geometric_mean, short};
use crate::results::{Figures, Results};
use crate::server::Side::{self, Cassandra, Gyre};

pub const MIN_RATIO: f64 = 5.0;
pub const MIN_MEAN_RATIO: f64 = 15.0;
/// A node's default `memtable_mib` and `cache_mib`, and a quarter more.
const MAX_PEAK_MIB: f64 = (128.0 + 256.0) * 1.25;

pub fn markdown(lines: &[Line], results: &Results) -> String {
    let (mut text, mut missed) = (String::new(), Vec::new());
    if let Some((mean, _)) = geometric_mean(lines.iter().filter(|line| line.is_request())) {
        missed.extend((mean < MIN_MEAN_RATIO).then(|| format!("The geometric mean is under {MIN_MEAN_RATIO}")));
    }
    missed.extend(missed_by_cases(lines));
    for (target, measured, limit) in further(results) {
        let (Some(measured), Some(limit)) = (measured, limit) else { continue };
        if text.is_empty() {
            text += "\n### Further targets\n\n| Target | Measured | At most | Met |\n|---|--:|--:|--:|\n";
        }
        let is_met = measured <= limit;
        let (measured, limit) = (short(measured), short(limit));
        text += &format!("| {target} | {measured} | {limit} | {} |\n", if is_met { "yes" } else { "**no**" });
        missed.extend((!is_met).then(|| format!("{target}: {measured}, over {limit}")));
    }
    missed.extend(lines.iter().filter_map(|line| line.fault(results)));
    if !missed.is_empty() {
        text += "\n### Missed targets\n\n";
        text.extend(missed.iter().map(|miss| format!("- {miss}\n")));
    }
    text + &gaps(lines)
}

/// For each target that every case has, the cases that miss it.
fn missed_by_cases(lines: &[Line]) -> Vec<String> {
    type Shortfall = fn(&Line) -> Option<f64>;
    let targets: [(String, Shortfall); 4] = [
        (format!("Under {MIN_RATIO} times Cassandra's work per CPU-second"), |line| {
            line.ratio().filter(|&ratio| line.is_judged() && ratio < MIN_RATIO)
        }),
        ("A p99 over half of Cassandra's".to_owned(), |line| {
            let is_compared = !line.case.setting.single && !has_unlike_loads(line)?;
            share(line, |figures| figures.p99_ms).filter(|&share| is_compared && share > 0.5)
        }),
        (format!("Peak memory over {MAX_PEAK_MIB} MiB on one node"), |line| {
            line.gyre?.peak_mib.filter(|&peak| line.case.setting.nodes == 1 && peak > MAX_PEAK_MIB)
        }),
        ("Peak memory over a fifth of Cassandra's".to_owned(), |line| {
            share(line, |figures| figures.peak_mib).filter(|&share| share > 0.2)
        }),
    ];
    let missed = |(target, shortfall): (String, Shortfall)| {
        let case = |line: &Line| Some(format!("{} ({})", line.name, short(shortfall(line)?)));
        let cases: Vec<String> = lines.iter().filter_map(case).collect();
        (!cases.is_empty()).then(|| format!("{target}: {}", cases.join(", ")))
    };
    targets.into_iter().filter_map(missed).collect()
}

/// Each with what was measured, and the most that it may be.
fn further(results: &Results) -> Vec<(&'static str, Option<f64>, Option<f64>)> {
    let gyre = |case, figure: fn(&Figures) -> Option<f64>| results.get(case, Gyre).and_then(figure);
    let cpu = |case| gyre(case, |figures| figures.cpu_us);
    let growth = |case, base| Some(cpu(case)? / cpu(base)?);
    let added_cpu = |case| Some((growth(case, "insert")? - 1.0) * 100.0);
    let disk = |case, side: Side| results.get(case, side)?.disk_mib;
    let added_disk = |side| Some(disk("insert-sai4", side)? - disk("insert", side)?);
    let observer = cpu("lua-observer").zip(cpu("insert")).map(|(observed, plain)| observed - plain);
    let churn = gyre("overwrite-classic", |figures| Some(figures.churned_index_mib? / figures.fresh_index_mib?));
    let stall = gyre("sustained", |figures| Some(figures.per_second? / figures.slowest_second?));
    let start = |case| gyre(case, |figures| figures.start_s);
    vec![
        ("One SAI index adds to write CPU, %", added_cpu("insert-sai"), Some(10.0)),
        ("Four SAI indexes add to write CPU, %", added_cpu("insert-sai4"), Some(30.0)),
        ("One classic index adds to write CPU, %", added_cpu("insert-classic"), Some(40.0)),
        ("A classic index after churn and compaction, times its fresh size", churn, Some(1.05)),
        ("Four SAI indexes add to the disk, MiB, against Cassandra's", added_disk(Gyre), added_disk(Cassandra)),
        ("The table on disk, MiB, against Cassandra's", disk("insert", Gyre), disk("insert", Cassandra)),
        ("A write's CPU with ten times the rows, times", growth("insert-large", "insert"), Some(1.5)),
        ("A point read's, times", growth("point-large", "point"), Some(1.5)),
        ("A keyed index query's, times", growth("keyed-sai-common-large", "keyed-sai-common"), Some(1.5)),
        (
            "A write's CPU with ten times the rows and the memory, times",
            growth("insert-large", "insert-starved"),
            Some(1.5),
        ),
        ("A point read's, likewise", growth("point-large", "point-starved"), Some(1.5)),
        ("A keyed index query's, likewise", growth("keyed-sai-common-large", "keyed-sai-common-starved"), Some(1.5)),
        ("Sustained writes in the mean second, times the slowest", stall, Some(4.0)),
        ("Start after a clean stop, s", start("restart-clean-large"), Some(1.0)),
        ("Start after `kill -9`, s", start("restart-killed-large"), Some(5.0)),
        ("A Lua observer adds to a write, CPU µs", observer, Some(5.0)),
    ]
}

/// What the targets could not be checked on.
fn gaps(lines: &[Line]) -> String {
    let list = |what: &str, is_gap: &dyn Fn(&Line) -> bool| {
        let names: Vec<&str> = lines.iter().filter(|line| is_gap(line)).map(|line| &*line.name).collect();
        if names.is_empty() { String::new() } else { format!("\n{what}: {}.\n", names.join(", ")) }
    };
    list("Not measured on both servers", &|line| {
        line.gyre.is_none() || (line.cassandra.is_none() && !line.case.is_for_gyre_alone())
    }) + &list("Latency was not measured at the same load", &|line| has_unlike_loads(line) == Some(true))
}

fn has_unlike_loads(line: &Line) -> Option<bool> {
    Some(line.gyre?.offered_per_second != line.cassandra?.offered_per_second)
}

/// Gyre's figure over Cassandra's.
fn share(line: &Line, figure: fn(&Figures) -> Option<f64>) -> Option<f64> {
    Some(figure(line.gyre?)? / figure(line.cassandra?)?)
}

//! The results as Markdown: a table for each kind of case, the mean, and the targets.

mod chart;
mod targets;

use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::results::{Figures, Results};
use crate::server::Side;
use crate::workload::{BASIC, Case, Group};

/// A column's heading, and its figure for one server. A table has the columns that any of its cases has.
type Column = (&'static str, fn(&Figures) -> Option<f64>);

const COLUMNS: [Column; 9] = [
    ("CPU µs", |figures| figures.cpu_us),
    ("Per second", |figures| figures.per_second),
    ("Refused per second", |figures| figures.refused_per_second),
    ("Slowest second", |figures| figures.slowest_second),
    ("Offered per second", |figures| figures.offered_per_second),
    ("p99 ms", |figures| figures.p99_ms),
    ("Peak MiB", |figures| figures.peak_mib),
    ("Disk MiB", |figures| figures.disk_mib),
    ("Start s", |figures| figures.start_s),
];

const SECTIONS: [&str; 9] = [
    "Writes",
    "Plain reads",
    "Keyed index queries",
    "Unkeyed index queries",
    "Upkeep, for each row",
    "Write latency, with both syncing",
    "One request at a time",
    "COPY and Lua",
    "Size, overload and restarts",
];

/// A case with whatever has been measured of it.
struct Line<'a> {
    case: Case,
    name: String,
    gyre: Option<&'a Figures>,
    cassandra: Option<&'a Figures>,
}

/// Fails, after printing, if a case failed or the servers gave different rows.
pub fn print(cases: &[Case], results: &Results, chart: Option<&Path>) -> Result<()> {
    let lines = lines(cases, results);
    print!("{}", markdown(&lines, results));
    if let Some(file) = chart {
        std::fs::write(file, chart::svg(&lines)).with_context(|| format!("cannot write {}", file.display()))?;
    }
    let faults: Vec<String> = lines.iter().filter_map(|line| line.fault(results)).collect();
    ensure!(faults.is_empty(), "these cases went wrong:\n{}", faults.join("\n"));
    Ok(())
}

/// With three digits, or all that are before the point.
pub fn short(number: f64) -> String {
    let decimals = [100.0, 10.0, 1.0].iter().filter(|&&bound| number != 0.0 && number.abs() < bound).count();
    format!("{number:.decimals$}")
}

fn lines<'a>(cases: &[Case], results: &'a Results) -> Vec<Line<'a>> {
    let line = |&case: &Case| {
        let name = case.name();
        Line { case, gyre: results.get(&name, Side::Gyre), cassandra: results.get(&name, Side::Cassandra), name }
    };
    let mut lines: Vec<Line> = cases.iter().map(line).collect();
    lines.sort_by_key(Line::section);
    lines
}

fn markdown(lines: &[Line], results: &Results) -> String {
    let trial = &results.trial;
    let mut text =
        format!("A table has {} {}, and {} requests are in flight. ", trial.rows, trial.data, trial.in_flight);
    text += "A pair of figures is Gyre / Cassandra.\n";
    for (name, only_basic) in [("all write and query cases", false), ("those on one node with even keys", true)] {
        let counted = lines.iter().filter(|line| line.is_request() && (!only_basic || line.case.setting == BASIC));
        if let Some((mean, count)) = geometric_mean(counted) {
            text += &format!("The geometric mean of {name} is **{mean:.1}×**, over {count} that were measured.\n");
        }
    }
    for section in lines.chunk_by(|one, other| one.section() == other.section()) {
        let measured: Vec<&Line> = section.iter().filter(|line| line.sides().next().is_some()).collect();
        if !measured.is_empty() {
            text += &format!("\n### {}\n\n{}", SECTIONS[section[0].section()], table(&measured));
        }
    }
    text + &targets::markdown(lines, results)
}

fn table(lines: &[&Line]) -> String {
    let mut columns: Vec<(&str, Vec<String>)> = vec![("Case", lines.iter().map(|line| line.name.clone()).collect())];
    let mut add = |heading, cell: &dyn Fn(&Line) -> Option<String>| {
        if lines.iter().any(|line| cell(line).is_some()) {
            columns.push((heading, lines.iter().map(|line| cell(line).unwrap_or_default()).collect()));
        }
    };
    add("Work per CPU-second", &|line| Some(format!("**{:.1}×**", line.ratio()?)));
    for (heading, figure) in COLUMNS {
        add(heading, &|line| match [line.gyre, line.cassandra].map(|side| side.and_then(figure).map(short)) {
            [ours, None] => ours,
            [ours, Some(theirs)] => Some(format!("{} / {theirs}", ours.as_deref().unwrap_or("–"))),
        });
    }
    add("Cassandra's rounds, CPU µs", &|line| {
        let figures = line.cassandra.filter(|figures| !figures.rounds_cpu_us.is_empty())?;
        let rounds: Vec<String> = figures.rounds_cpu_us.iter().copied().map(short).collect();
        Some(rounds.join(", ") + if figures.settled { "" } else { " (cut off)" })
    });
    let row = |cells: Vec<&str>| format!("| {} |\n", cells.join(" | "));
    let mut text = row(columns.iter().map(|(heading, _)| *heading).collect());
    text += &format!("|---|{}\n", "--:|".repeat(columns.len() - 1));
    text.extend((0..lines.len()).map(|at| row(columns.iter().map(|(_, cells)| &*cells[at]).collect())));
    text
}

/// Of the ratios that there are, and how many those are.
fn geometric_mean<'a>(lines: impl Iterator<Item = &'a Line<'a>>) -> Option<(f64, usize)> {
    let logs: Vec<f64> = lines.filter_map(Line::ratio).map(f64::ln).collect();
    (!logs.is_empty()).then(|| ((logs.iter().sum::<f64>() / logs.len() as f64).exp(), logs.len()))
}

impl Line<'_> {
    /// Its place in [`SECTIONS`].
    fn section(&self) -> usize {
        let setting = self.case.setting;
        match self.case.workload.group {
            _ if setting.tests_size() => 8,
            _ if setting.synced => 5,
            _ if setting.single => 6,
            Group::Write => 0,
            Group::Read => 1,
            Group::Keyed => 2,
            Group::Unkeyed => 3,
            Group::Upkeep => 4,
            Group::Tools => 7,
            Group::Limits => 8,
        }
    }

    /// Whether its ratio has a target.
    fn is_judged(&self) -> bool {
        let setting = self.case.setting;
        let is_aside = matches!(self.case.workload.group, Group::Tools | Group::Limits);
        !(is_aside || setting.tests_size() || setting.synced || setting.single)
    }

    /// Whether its ratio counts towards the mean.
    fn is_request(&self) -> bool {
        self.is_judged() && self.case.workload.group != Group::Upkeep
    }

    fn sides(&self) -> impl Iterator<Item = (Side, &Figures)> {
        [(Side::Gyre, self.gyre), (Side::Cassandra, self.cassandra)]
            .into_iter()
            .filter_map(|(side, it)| Some((side, it?)))
    }

    /// Gyre's work per CPU-second over Cassandra's, if both gave the same rows. A cost below one tick of the CPU clock
    /// gives none, and nor does one for which Cassandra was made to sync.
    fn ratio(&self) -> Option<f64> {
        let (ours, theirs) = (self.gyre?, self.cassandra?);
        let is_fair = ours.digest == theirs.digest && !self.case.setting.synced;
        Some(theirs.cpu_us? / ours.cpu_us?).filter(|ratio| is_fair && ratio.is_normal())
    }

    fn fault(&self, results: &Results) -> Option<String> {
        let name = &self.name;
        if let Some((side, failure)) = self.sides().find_map(|(side, figures)| Some((side, figures.failure.as_ref()?)))
        {
            return Some(format!("{name} failed on {side}: {failure}"));
        }
        let (other, theirs) = match name.as_str() {
            "lua-observer" => ("insert", results.get("insert", Side::Gyre)),
            "lua-aggregate" => ("sum", results.get("sum", Side::Gyre)),
            _ => ("Cassandra", self.cassandra),
        };
        (self.gyre?.digest? != theirs?.digest?).then(|| format!("{name} gave other rows than {other}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::Trial;
    use crate::workload::choose;

    /// Adds each result in a run of its own, and gives the report, the chart and the faults.
    fn report(measured: Vec<(&str, Side, Figures)>) -> (String, String, Vec<String>) {
        let folder = tempfile::tempdir().unwrap();
        let read = |rows| {
            let trial = Trial { data: "orders".to_owned(), rows, seed: 1, in_flight: 128 };
            Results::read(folder.path().join("results"), trial).unwrap()
        };
        let names: Vec<String> = measured.iter().map(|(name, ..)| name.to_string()).collect();
        for (name, side, figures) in measured {
            read(10_000).add(name.to_owned(), side, figures).unwrap();
            read(20_000).add(name.to_owned(), side, cost(1e9)).unwrap();
        }
        let results = read(10_000);
        let lines = lines(&choose(&names, &[]).unwrap(), &results);
        (markdown(&lines, &results), chart::svg(&lines), lines.iter().filter_map(|line| line.fault(&results)).collect())
    }

    fn cost(cpu_us: f64) -> Figures {
        Figures { cpu_us: Some(cpu_us), digest: Some(1), ..Figures::default() }
    }

    #[test]
    fn partial_runs_make_one_report_from_the_latest_results() {
        let (text, chart, faults) = report(vec![
            ("insert", Side::Gyre, cost(50.0)),
            ("insert", Side::Cassandra, Figures { rounds_cpu_us: vec![90.0, 40.0], ..cost(32.0) }),
            ("insert", Side::Gyre, cost(2.0)),
            ("insert-sai", Side::Gyre, cost(2.5)),
            ("point", Side::Gyre, cost(5.0)),
            ("point", Side::Cassandra, cost(20.0)),
            ("compaction", Side::Gyre, cost(1.0)),
            ("compaction", Side::Cassandra, cost(100.0)),
        ]);
        for expected in [
            "all write and query cases is **8.0×**, over 2 ",
            "| insert | **16.0×** | 2.00 / 32.0 | 90.0, 40.0 (cut off) |",
            "| One SAI index adds to write CPU, % | 25.0 | 10.0 | **no** |",
            "- Under 5 times Cassandra's work per CPU-second: point (4.00)\n",
            "Not measured on both servers: insert-sai.",
        ] {
            assert!(text.contains(expected), "{expected} is not in\n{text}");
        }
        assert_eq!(chart.matches("class=\"bar\"").count(), 3);
        assert!(faults.is_empty());
    }

    #[test]
    fn other_rows_are_a_fault_and_give_no_ratio() {
        let other_rows = Figures { digest: Some(2), ..cost(20.0) };
        let (text, _, faults) = report(vec![("point", Side::Gyre, cost(1.0)), ("point", Side::Cassandra, other_rows)]);
        assert_eq!(faults, ["point gave other rows than Cassandra"]);
        assert!(!text.contains('×'), "{text}");
    }

    #[test]
    fn latency_is_compared_only_at_the_same_load() {
        let at = |rate, p99_ms| Figures { offered_per_second: Some(rate), p99_ms: Some(p99_ms), ..Figures::default() };
        let (text, ..) = report(vec![
            ("point", Side::Gyre, at(100.0, 3.0)),
            ("point", Side::Cassandra, at(100.0, 4.0)),
            ("slice", Side::Gyre, at(900.0, 3.0)),
            ("slice", Side::Cassandra, at(100.0, 4.0)),
        ]);
        assert!(text.contains("half of Cassandra's: point (0.750)\n"), "{text}");
        assert!(text.contains("Latency was not measured at the same load: slice."), "{text}");
    }
}

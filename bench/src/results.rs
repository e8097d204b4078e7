//! The results file: a line of JSON for each case and server, added as soon as it is measured. The last such line
//! counts, so partial runs add up to one report.

use std::fs::File;
use std::io::{BufReader, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::server::Side;

const VERSION: u32 = 1;

pub struct Results {
    pub trial: Trial,
    file: PathBuf,
    /// Those of this trial, oldest first.
    records: Vec<Record>,
}

/// What two results must have in common to be compared.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    pub data: String,
    pub rows: u64,
    pub seed: u64,
    pub in_flight: u16,
}

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    case: String,
    side: Side,
    trial: Trial,
    figures: Figures,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Figures {
    /// For each request or row, over all nodes. A write is charged for its flush and compaction too.
    pub cpu_us: Option<f64>,
    pub per_second: Option<f64>,
    pub rounds_cpu_us: Vec<f64>,
    /// Whether the rounds ended because the cost had stopped falling.
    pub settled: bool,
    pub offered_per_second: Option<f64>,
    pub p99_ms: Option<f64>,
    pub peak_mib: Option<f64>,
    /// Of the table that a write filled, with its indexes.
    pub disk_mib: Option<f64>,
    pub fresh_index_mib: Option<f64>,
    pub churned_index_mib: Option<f64>,
    pub refused_per_second: Option<f64>,
    /// The requests answered in it.
    pub slowest_second: Option<f64>,
    pub start_s: Option<f64>,
    /// Of the rows that a query returned, or of rows read back after other work.
    pub digest: Option<u32>,
    pub failure: Option<String>,
}

impl Results {
    /// Creates the file if there is none.
    pub fn read(file: PathBuf, trial: Trial) -> Result<Self> {
        let mut results = Self { trial, file, records: Vec::new() };
        for record in serde_json::Deserializer::from_reader(BufReader::new(results.open()?)).into_iter() {
            let name = results.file.display();
            let record: Record = record.with_context(|| format!("{name} does not hold results"))?;
            anyhow::ensure!(record.version == VERSION, "{name} is from another version; give other --results");
            results.records.extend((record.trial == results.trial).then_some(record));
        }
        Ok(results)
    }

    pub fn add(&mut self, case: String, side: Side, figures: Figures) -> Result<()> {
        let record = Record { version: VERSION, case, side, trial: self.trial.clone(), figures };
        self.open()?.write_all((serde_json::to_string(&record)? + "\n").as_bytes())?;
        self.records.push(record);
        Ok(())
    }

    pub fn get(&self, case: &str, side: Side) -> Option<&Figures> {
        self.records.iter().rfind(|record| record.case == case && record.side == side).map(|record| &record.figures)
    }

    fn open(&self) -> Result<File> {
        let file = File::options().read(true).append(true).create(true).open(&self.file);
        file.with_context(|| format!("cannot open {}", self.file.display()))
    }
}

pub fn mib(bytes: u64) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}

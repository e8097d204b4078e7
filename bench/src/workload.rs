//! What is measured. Each of [`WORKLOADS`] under each of its settings is a case, and a row of the report.

use anyhow::{Result, ensure};
use rustix::process::Signal;

use crate::operation::*;
use Group::{Keyed, Limits, Read, Tools, Unkeyed, Upkeep, Write};
use IndexKind::{Classic, Sai, Sasi, SasiContains};
use Method::{Build, Overload, Query, Restart};

/// In the order in which they run, which is one that loads each table and builds each index seldom.
const WORKLOADS: &[Workload] = &[
    Workload { table: MAIN, ..fill("insert", &INSERT) }.under(&[
        BASIC,
        SKEWED,
        SINGLE,
        SYNCED,
        SINGLE_SYNCED,
        QUORUM,
        STARVED,
        LARGE,
    ]),
    Workload { table: "classic", ..fill("insert-classic", &INSERT) }.with(&[(Classic, "rare")]),
    overwrite("overwrite-classic", "classic").with(&[(Classic, "rare")]),
    fill("insert-sasi", &INSERT).with(&[(Sasi, "rare")]),
    Workload { table: "sai", ..fill("insert-sai", &INSERT) }
        .with(&[(Sai, "rare")])
        .under(&[BASIC, SKEWED, SYNCED, QUORUM]),
    overwrite("overwrite-sai", "sai").with(&[(Sai, "rare")]),
    fill("insert-sai4", &INSERT).with(FOUR_SAI),
    fill("batch-unlogged", &PARTITION_BATCH),
    fill("batch-logged", &LOGGED_BATCH),
    Workload { method: Method::Count, divisor: 4, ..fill("counter", &INCREMENT) },
    Workload { divisor: 4, ..fill("conditional", &CONDITIONAL_INSERT) },
    Workload { group: Tools, lua: &[OBSERVER], ..fill("lua-observer", &INSERT) }.under(&[BASIC]),
    new("point", Read, Query(&POINT)).under(&[BASIC, SKEWED, SINGLE, QUORUM, STARVED, LARGE]),
    new("slice", Read, Query(&SLICE)).under(&[BASIC, SKEWED, QUORUM]),
    Workload { table: WIDE, ..new("slice-reversed", Read, Query(&REVERSED_SLICE)) },
    new("scan", Read, Query(&SCAN)),
    new("unprepared", Read, Query(&UNPREPARED)),
    new("sum", Tools, Query(&SUM)),
    Workload { lua: &[FUNCTION, AGGREGATE], ..new("lua-aggregate", Tools, Query(&LUA_SUM)) },
    new("mixed", Read, Method::Mix).under(&[BASIC, SYNCED]),
    new("compaction", Upkeep, Method::Compaction),
    new("build-classic", Upkeep, Build).with(&[(Classic, "rare")]),
    new("keyed-classic-common", Keyed, Query(&KEYED_COMMON)).with(TWO_CLASSIC),
    new("keyed-classic-rare", Keyed, Query(&KEYED_RARE)).with(TWO_CLASSIC).under(&[BASIC, SKEWED, QUORUM]),
    unkeyed("unkeyed-classic-rare", &RARE).with(TWO_CLASSIC),
    new("build-sasi", Upkeep, Build).with(&[(Sasi, "rare")]),
    new("keyed-sasi-common", Keyed, Query(&KEYED_COMMON)).with(TWO_SASI),
    new("keyed-sasi-rare", Keyed, Query(&KEYED_RARE)).with(TWO_SASI),
    unkeyed("unkeyed-sasi-rare", &RARE).with(TWO_SASI),
    unkeyed("unkeyed-sasi-prefix", &PREFIX).with(&[(Sasi, "name")]),
    unkeyed("unkeyed-sasi-substring", &SUBSTRING).with(&[(SasiContains, "name")]),
    new("build-sai", Upkeep, Build).with(&[(Sai, "rare")]),
    new("keyed-sai-common", Keyed, Query(&KEYED_COMMON))
        .with(THREE_SAI)
        .under(&[BASIC, SKEWED, SINGLE, QUORUM, STARVED, LARGE]),
    new("keyed-sai-rare", Keyed, Query(&KEYED_RARE)).with(THREE_SAI),
    unkeyed("unkeyed-sai-rare", &RARE).under(&[BASIC, SKEWED, SINGLE, QUORUM, SPREAD]),
    unkeyed("unkeyed-sai-range", &RANGE).under(&[BASIC, SKEWED, QUORUM, SPREAD]),
    unkeyed("unkeyed-sai-in", &IN),
    unkeyed("unkeyed-sai-or", &OR),
    unkeyed("unkeyed-sai-and", &AND),
    unkeyed("unkeyed-sai-order", &ORDER_BY),
    unkeyed("unkeyed-sai-page", &FIRST_PAGE),
    unkeyed("unkeyed-sai-count", &COUNT),
    Workload { divisor: 10, ..new("copy-to", Tools, Method::CopyTo) },
    Workload { divisor: 10, ..new("copy-from", Tools, Method::CopyFrom) },
    new("overload-query", Limits, Overload(&FIRST_PAGE)).with(THREE_SAI),
    Workload { table: SCRATCH, ..new("overload-insert", Limits, Overload(&INSERT)) }.with(&[(Sai, "rare")]),
    Workload { table: SCRATCH, ..new("sustained", Limits, Method::Sustain) }.with(&[(Sai, "rare")]),
    new("restart-clean", Limits, Restart(Signal::TERM)).with(THREE_SAI).under(&[LARGE]),
    new("restart-killed", Limits, Restart(Signal::KILL)).with(THREE_SAI).under(&[LARGE]),
    new("repair", Upkeep, Method::Repair).under(&[QUORUM]),
    new("add-node", Upkeep, Method::AddNode).under(&[QUORUM]),
];

/// The table that queries share.
const MAIN: &str = "main";
/// The same rows in one partition.
pub const WIDE: &str = "wide";
/// A table that no later case reads.
pub const SCRATCH: &str = "scratch";

const TWO_CLASSIC: &[Index] = &[(Classic, "rare"), (Classic, "common")];
const TWO_SASI: &[Index] = &[(Sasi, "rare"), (Sasi, "common")];
const THREE_SAI: &[Index] = &[(Sai, "rare"), (Sai, "common"), (Sai, "number")];
const FOUR_SAI: &[Index] = &[(Sai, "rare"), (Sai, "common"), (Sai, "number"), (Sai, "name")];

const OBSERVER: &str = "CREATE OR REPLACE OBSERVER tidy ON {table} LANGUAGE lua AS $$
  function before_put(row)
    if not row.{name} then error('a row needs a name') end
    row.{name} = row.{name}:match('^[^/]+')
  end
$$";
const FUNCTION: &str = "CREATE OR REPLACE FUNCTION {keyspace}.plus(a {number_type}, b {number_type}) \
                        CALLED ON NULL INPUT RETURNS {number_type} LANGUAGE lua AS $$ return a + b $$";
const AGGREGATE: &str = "CREATE OR REPLACE AGGREGATE {keyspace}.total({number_type}) \
                         SFUNC plus STYPE {number_type} MERGEFUNC plus INITCOND 0";

pub const BASIC: Setting = Setting {
    name: "basic",
    nodes: 1,
    replicas: 1,
    skewed: false,
    single: false,
    synced: false,
    starved: false,
    scale: 1,
};
const SKEWED: Setting = Setting { name: "skewed", skewed: true, ..BASIC };
const SINGLE: Setting = Setting { name: "single", single: true, ..BASIC };
const SYNCED: Setting = Setting { name: "synced", synced: true, ..BASIC };
const SINGLE_SYNCED: Setting = Setting { name: "single-synced", single: true, ..SYNCED };
const LARGE: Setting = Setting { name: "large", scale: 10, ..BASIC };
const STARVED: Setting = Setting { name: "starved", starved: true, ..BASIC };
const QUORUM: Setting = Setting { name: "quorum", nodes: 3, replicas: 3, ..BASIC };
const SPREAD: Setting = Setting { name: "spread", nodes: 4, ..BASIC };

pub struct Workload {
    name: &'static str,
    pub group: Group,
    pub method: Method,
    pub table: &'static str,
    /// The table has these and no others.
    pub indexes: &'static [Index],
    /// Statements that define coprocessors, which Cassandra lacks.
    pub lua: &'static [&'static str],
    /// A slow workload has this many times fewer rows.
    pub divisor: u64,
    settings: &'static [Setting],
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Group {
    Write,
    Read,
    Keyed,
    Unkeyed,
    Upkeep,
    Tools,
    Limits,
}

#[derive(Clone, Copy)]
pub enum Method {
    /// Writes each row of an empty table.
    Fill(&'static Operation),
    Count,
    Overwrite,
    Mix,
    Query(&'static Operation),
    Build,
    Compaction,
    Repair,
    AddNode,
    CopyTo,
    CopyFrom,
    Overload(&'static Operation),
    Sustain,
    Restart(Signal),
}

/// With the role of its column.
pub type Index = (IndexKind, &'static str);

#[derive(Clone, Copy, Debug)]
pub enum IndexKind {
    Classic,
    Sasi,
    SasiContains,
    Sai,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Setting {
    name: &'static str,
    pub nodes: usize,
    /// Several are read and written at QUORUM.
    pub replicas: usize,
    pub skewed: bool,
    /// One request at a time.
    pub single: bool,
    /// Cassandra syncs each write, and latency is measured instead of cost.
    pub synced: bool,
    /// Gyre has a tenth of its usual memory.
    pub starved: bool,
    /// Multiplies the rows.
    pub scale: u64,
}

#[derive(Clone, Copy)]
pub struct Case {
    pub workload: &'static Workload,
    pub setting: Setting,
}

/// The cases that any of `wanted` matches, or all if it is empty, but for the `skipped`. Those that need the same ring
/// are together.
pub fn choose(wanted: &[String], skipped: &[String]) -> Result<Vec<Case>> {
    let under_each =
        |workload: &'static Workload| workload.settings.iter().map(move |&setting| Case { workload, setting });
    let mut cases: Vec<Case> = WORKLOADS.iter().flat_map(under_each).collect();
    cases.sort_by_key(|Case { setting, .. }| (setting.nodes, setting.scale, setting.starved, setting.synced));
    let names: Vec<String> = cases.iter().map(Case::name).collect();
    let matches = |case: &Case, filter: &String| match names.contains(filter) {
        true => case.name() == *filter,
        false => case.has_words(filter),
    };
    for filter in wanted.iter().chain(skipped) {
        ensure!(cases.iter().any(|case| matches(case, filter)), "no case matches `{filter}`; --list shows them all");
    }
    let any = |case: &Case, filters: &[String]| filters.iter().any(|filter| matches(case, filter));
    cases.retain(|case| (wanted.is_empty() || any(case, wanted)) && !any(case, skipped));
    Ok(cases)
}

impl Case {
    pub fn name(&self) -> String {
        match self.setting {
            BASIC => self.workload.name.to_owned(),
            setting => format!("{}-{}", self.workload.name, setting.name),
        }
    }

    pub fn is_for_gyre_alone(&self) -> bool {
        self.setting.tests_size() || !self.workload.lua.is_empty()
    }

    /// Whether each word, in any order, is its group, its setting or a part of its name.
    fn has_words(&self, words: &str) -> bool {
        let own = format!("{}-{}-{:?}", self.workload.name, self.setting.name, self.workload.group).to_lowercase();
        words.split('-').all(|word| own.split('-').any(|part| part == word))
    }
}

impl Setting {
    /// Whether the data is several times Gyre's memory.
    pub fn tests_size(self) -> bool {
        self.scale > 1 || self.starved
    }
}

impl Workload {
    const fn with(self, indexes: &'static [Index]) -> Self {
        Self { indexes, ..self }
    }

    const fn under(self, settings: &'static [Setting]) -> Self {
        Self { settings, ..self }
    }
}

const fn new(name: &'static str, group: Group, method: Method) -> Workload {
    Workload { name, group, method, table: MAIN, indexes: &[], lua: &[], divisor: 1, settings: &[BASIC] }
}

const fn fill(name: &'static str, operation: &'static Operation) -> Workload {
    Workload { table: SCRATCH, ..new(name, Write, Method::Fill(operation)) }.under(&[BASIC, SYNCED])
}

const fn overwrite(name: &'static str, table: &'static str) -> Workload {
    Workload { table, ..new(name, Write, Method::Overwrite) }.under(&[BASIC, SYNCED])
}

const fn unkeyed(name: &'static str, operation: &'static Operation) -> Workload {
    new(name, Unkeyed, Query(operation)).with(THREE_SAI).under(&[BASIC, SPREAD])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(wanted: &str, skipped: &str) -> Result<Vec<String>> {
        let words = |text: &str| text.split_whitespace().map(str::to_owned).collect::<Vec<_>>();
        Ok(choose(&words(wanted), &words(skipped))?.iter().map(Case::name).collect())
    }

    #[test]
    fn a_name_chooses_one_case_and_words_choose_all_that_have_them() {
        assert_eq!(names("insert", "").unwrap(), ["insert"]);
        assert_eq!(names("quorum-write", "").unwrap(), ["insert-quorum", "insert-sai-quorum"]);
        assert_eq!(names("keyed-basic", "classic sasi").unwrap(), ["keyed-sai-common", "keyed-sai-rare"]);
        assert!(names("insert", "sia").unwrap_err().to_string().contains("`sia`"));
    }
}

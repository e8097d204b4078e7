//! `WITH OPTIONS` of an index. Each option is obeyed or refused by name, unless it is for another of SASI's analyzers
//! than the one chosen: those do nothing in Cassandra either, and real schemas have them.

use std::collections::BTreeMap;

use super::IndexKind;
use crate::filter::{Analyzer, Split};
use crate::{CqlType, Invalid, versions};

const SASI_ANALYZER_OPTIONS: [&str; 9] = [
    "case_sensitive",
    "normalize_lowercase",
    "normalize_uppercase",
    "tokenization_normalize_lowercase",
    "tokenization_normalize_uppercase",
    "tokenization_locale",
    "tokenization_skip_stop_words",
    "tokenization_enable_stemming",
    "delimiter",
];

pub(super) struct Options {
    pub analyzer: Option<Analyzer>,
    pub within: Option<Vec<u8>>,
    pub substrings: bool,
    pub partition_scoped: bool,
    /// The names of those that do nothing.
    pub idle: Vec<String>,
}

impl Options {
    /// `term_type` is the type of what is indexed.
    pub fn parse(kind: IndexKind, term_type: &CqlType, options: &BTreeMap<String, String>) -> Result<Self, Invalid> {
        let mut given = Given { options, known: Vec::new() };
        let partition_scoped = given.choice("scope", &["cluster", "partition"])? == Some("partition");
        let within = given.text("column").map(column_prefix).transpose()?;
        let (mut analyzer, mut substrings) = (Analyzer::default(), false);
        match kind {
            IndexKind::Classic => {}
            IndexKind::Sai => {
                analyzer.fold_case = given.flag("case_sensitive")? == Some(false);
                analyzer.normalize = given.is_on("normalize")?;
                analyzer.ascii = given.is_on("ascii")?;
            }
            IndexKind::Sasi => {
                // One layout suits dense and sparse values, literal or not, and builds have the node's memory budget.
                substrings = given.choice("mode", &["PREFIX", "CONTAINS", "SPARSE"])? == Some("CONTAINS");
                given.flag("is_literal")?;
                given.text("max_compaction_flush_memory_in_mb");
                analyzer = sasi_analyzer(&mut given, term_type)?;
            }
        }
        let idle: Vec<_> = options.keys().filter(|name| !given.known.contains(&name.as_str())).cloned().collect();
        let may_be_idle = |name: &str| kind == IndexKind::Sasi && SASI_ANALYZER_OPTIONS.contains(&name);
        if let Some(unknown) = idle.iter().find(|name| !may_be_idle(name)) {
            let known = given.known.join(", ");
            return Err(Invalid(format!("Unknown option '{unknown}' for this {kind} index, which takes: {known}")));
        }
        let analyzer = (analyzer != Analyzer::default()).then_some(analyzer);
        if analyzer.is_some() && !term_type.is_text() {
            return Err(Invalid(format!("Values of type {term_type} cannot be analyzed: leave out the text options")));
        }
        Ok(Self { analyzer, within, substrings: substrings && term_type.is_text(), partition_scoped, idle })
    }
}

fn column_prefix(name: &str) -> Result<Vec<u8>, Invalid> {
    let (family, qualifier) =
        name.split_once(':').ok_or_else(|| Invalid(format!("Option 'column' is 'family:qualifier', not '{name}'")))?;
    Ok(versions::column(family.as_bytes(), qualifier.as_bytes()))
}

fn sasi_analyzer(given: &mut Given<'_>, term_type: &CqlType) -> Result<Analyzer, Invalid> {
    let analyzed = given.flag("analyzed")?;
    let class = match given.text("analyzer_class") {
        Some(class) => class,
        None if !term_type.is_text() => return Ok(Analyzer::default()),
        None if analyzed == Some(true) => "StandardAnalyzer",
        None => "NoOpAnalyzer",
    };
    let mut analyzer = Analyzer { fold_case: given.flag("case_sensitive")? == Some(false), ..Analyzer::default() };
    match class.strip_prefix("org.apache.cassandra.index.sasi.analyzer.").unwrap_or(class) {
        "NoOpAnalyzer" => {}
        "NonTokenizingAnalyzer" => {
            analyzer.fold_case |= given.is_on("normalize_lowercase")? | given.is_on("normalize_uppercase")?;
        }
        "StandardAnalyzer" => {
            analyzer.split = Split::Words;
            analyzer.fold_case |=
                given.is_on("tokenization_normalize_lowercase")? | given.is_on("tokenization_normalize_uppercase")?;
            let locale = given.text("tokenization_locale").unwrap_or("en");
            let language = locale.split(['_', '-']).next().unwrap_or_default().to_ascii_lowercase();
            let unsupported = |option| Invalid(format!("Option '{option}' is not supported for the locale '{locale}'"));
            analyzer.skip_stop_words = given.is_on("tokenization_skip_stop_words")?;
            if analyzer.skip_stop_words && language != "en" {
                return Err(unsupported("tokenization_skip_stop_words"));
            }
            if given.is_on("tokenization_enable_stemming")? {
                if !Analyzer::can_stem(&language) {
                    return Err(unsupported("tokenization_enable_stemming"));
                }
                analyzer.stem = Some(language);
            }
        }
        "DelimiterAnalyzer" => {
            let delimiter = given.text("delimiter").unwrap_or(",");
            let not_one = |_| Invalid(format!("Option 'delimiter' must be one character, not '{delimiter}'"));
            analyzer.split = Split::At(delimiter.parse().map_err(not_one)?);
        }
        _ => {
            return Err(Invalid(format!(
                "Unknown analyzer_class '{class}': use NonTokenizingAnalyzer, StandardAnalyzer or DelimiterAnalyzer"
            )));
        }
    }
    Ok(if analyzed == Some(false) { Analyzer::default() } else { analyzer })
}

/// The user's options, and the names that have been looked for among them.
struct Given<'a> {
    options: &'a BTreeMap<String, String>,
    known: Vec<&'static str>,
}

impl<'a> Given<'a> {
    fn text(&mut self, name: &'static str) -> Option<&'a str> {
        self.known.push(name);
        self.options.get(name).map(String::as_str)
    }

    fn choice(&mut self, name: &'static str, choices: &[&'static str]) -> Result<Option<&'static str>, Invalid> {
        let Some(text) = self.text(name) else { return Ok(None) };
        match choices.iter().find(|choice| choice.eq_ignore_ascii_case(text)) {
            Some(choice) => Ok(Some(choice)),
            None => Err(Invalid(format!("Option '{name}' cannot be '{text}': use '{}'", choices.join("' or '")))),
        }
    }

    fn flag(&mut self, name: &'static str) -> Result<Option<bool>, Invalid> {
        Ok(self.choice(name, &["true", "false"])?.map(|choice| choice == "true"))
    }

    fn is_on(&mut self, name: &'static str) -> Result<bool, Invalid> {
        Ok(self.flag(name)? == Some(true))
    }
}

//! `gyre cql`: runs statements from a prompt, an argument, a file or a pipe.

mod command;
mod print;
mod prompt;

use std::io::{IsTerminal, Read, Write};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};

use crate::client::{Answer, Client, Contact};
use command::{Command, Commands, HELP};

const MAX_SOURCE_DEPTH: usize = 16;
/// At the prompt, the shell pauses after each page.
const PROMPT_PAGE_ROWS: i32 = 100;

pub enum Input {
    Text(String),
    File(PathBuf),
    /// A prompt at a terminal, and otherwise a script.
    Standard,
}

/// A script stops at its first error, and the error names the line.
pub async fn run(node: &Contact, input: Input) -> Result<()> {
    let from_stdin = matches!(input, Input::Standard);
    let script = match input {
        Input::Text(text) => Some((None, text)),
        Input::File(path) => Some((Some(path.display().to_string()), read_file(&path)?)),
        Input::Standard if std::io::stdin().is_terminal() => None,
        Input::Standard => Some((None, read_script(std::io::stdin()).context("cannot read standard input")?)),
    };
    let client = node.connect().await?;
    let mut shell = Shell { client, from_stdin, pauses: false, expand: false, source_depth: 0 };
    match script {
        Some((name, text)) => shell.run_until_interrupted(name.as_deref(), &text).await.map(drop),
        None => {
            (shell.pauses, shell.client.page_rows) = (true, PROMPT_PAGE_ROWS);
            prompt::converse(&mut shell, &node.host).await
        }
    }
}

struct Shell {
    client: Client,
    /// Whether statements come from standard input, so that COPY cannot have it.
    from_stdin: bool,
    pauses: bool,
    expand: bool,
    source_depth: usize,
}

impl Shell {
    /// Breaks on `EXIT`.
    async fn run_until_interrupted(&mut self, name: Option<&str>, script: &str) -> Result<ControlFlow<()>> {
        self.source_depth = 0;
        tokio::select! {
            outcome = self.run_script(name, script) => outcome,
            _ = tokio::signal::ctrl_c() => bail!("interrupted"),
        }
    }

    async fn run_script(&mut self, name: Option<&str>, script: &str) -> Result<ControlFlow<()>> {
        let has_lines = script.trim_end().contains('\n');
        for piece in Commands::new(script) {
            let outcome = async { self.run_command(Command::parse(piece.text)?).await }.await;
            let flow = match name {
                Some(name) => outcome.with_context(|| format!("{name}, statement at line {}", piece.line))?,
                None if has_lines => outcome.with_context(|| format!("statement at line {}", piece.line))?,
                None => outcome?,
            };
            if flow.is_break() {
                return Ok(flow);
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    async fn run_command(&mut self, command: Command<'_>) -> Result<ControlFlow<()>> {
        let on_or_off = |on| if on { "on" } else { "off" };
        let report = match command {
            Command::Cql(text) => return self.run_cql(text).await.map(ControlFlow::Continue),
            Command::Source(path) => return self.run_file(&path).await,
            Command::Exit => return Ok(ControlFlow::Break(())),
            Command::Copy(copy) => {
                let needs_file = copy.reads_stdin() && self.from_stdin;
                ensure!(!needs_file, "standard input holds the statements: name a file, or give the COPY with -e");
                return copy.run(&self.client).await.map(ControlFlow::Continue);
            }
            Command::Help => HELP.to_owned(),
            Command::Consistency(level) => {
                self.client.consistency = level.unwrap_or(self.client.consistency);
                format!("Consistency is {}.", command::level_name(self.client.consistency))
            }
            Command::Tracing(on) => {
                self.client.tracing = on.unwrap_or(self.client.tracing);
                format!("Tracing is {}.", on_or_off(self.client.tracing))
            }
            Command::Expand(on) => {
                self.expand = on.unwrap_or(self.expand);
                format!("Expanded output is {}.", on_or_off(self.expand))
            }
            Command::Paging { pauses, rows } => {
                self.pauses = pauses.unwrap_or(self.pauses);
                self.client.page_rows = rows.unwrap_or(self.client.page_rows);
                format!("Pages have {} rows, and pausing is {}.", self.client.page_rows, on_or_off(self.pauses))
            }
        };
        // Not on standard output, which a script may be saving.
        eprintln!("{report}");
        Ok(ControlFlow::Continue(()))
    }

    async fn run_file(&mut self, path: &Path) -> Result<ControlFlow<()>> {
        ensure!(self.source_depth < MAX_SOURCE_DEPTH, "SOURCE is {MAX_SOURCE_DEPTH} deep: does a file name itself?");
        let script = read_file(path)?;
        self.source_depth += 1;
        let outcome = Box::pin(self.run_script(Some(&path.display().to_string()), &script)).await;
        self.source_depth -= 1;
        outcome
    }

    /// Prints a page at a time, so an answer of any size fits in memory.
    async fn run_cql(&self, text: &str) -> Result<()> {
        let can_pause = self.pauses && std::io::stdin().is_terminal() && std::io::stdout().is_terminal();
        let mut pages = self.client.pages(text);
        let (mut unprinted, mut printed, mut trace_ids) = (Answer::default(), 0, Vec::new());
        while let Some(mut page) = pages.next().await? {
            page.print_warnings();
            trace_ids.append(&mut page.trace_ids);
            unprinted.append(page);
            // A node may end a page early.
            if pages.has_more() && unprinted.rows.len() < self.client.page_rows as usize {
                continue;
            }
            let page = std::mem::take(&mut unprinted);
            write!(std::io::stdout(), "{}", print::page(&page, printed, !pages.has_more(), self.expand))?;
            printed += page.rows.len();
            if pages.has_more() && can_pause && !prompt::wants_more()? {
                break;
            }
        }
        for id in trace_ids {
            write!(std::io::stdout(), "{}", print::trace(id, &self.client.trace(id).await?))?;
        }
        Ok(())
    }
}

fn read_file(path: &Path) -> Result<String> {
    let read = || read_script(std::fs::File::open(path)?);
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Line ends become `\n`, so that a string of several lines does not depend on how its file was saved.
fn read_script(mut source: impl Read) -> Result<String> {
    let mut bytes = Vec::new();
    source.read_to_end(&mut bytes)?;
    let text = String::from_utf8(bytes);
    Ok(text.map_err(|_| anyhow!("it is not UTF-8: save it as UTF-8"))?.replace("\r\n", "\n"))
}

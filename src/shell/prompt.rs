//! The shell at a terminal: line editing, history, and statements of several lines.

use std::ops::ControlFlow;

use anyhow::Result;
use rustyline::DefaultEditor;
use rustyline::config::Config;
use rustyline::error::ReadlineError;

use super::Shell;
use super::command::Commands;

const HISTORY_FILE: &str = ".gyre_history";
const HISTORY_ENTRIES: usize = 1000;

pub async fn converse(shell: &mut Shell, host: &str) -> Result<()> {
    let mut editor = DefaultEditor::with_config(Config::builder().max_history_size(HISTORY_ENTRIES)?.build())?;
    // The shell works without its history.
    let history = std::env::home_dir().unwrap_or_default().join(HISTORY_FILE);
    let _ = editor.load_history(&history);
    println!("Connected to {host}. HELP lists the shell's commands, and Ctrl-D leaves.");
    loop {
        let prompt = shell.client.current_keyspace().map_or("gyre> ".into(), |keyspace| format!("gyre:{keyspace}> "));
        let text = match read_statements(&mut editor, &prompt) {
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            text => text?,
        };
        // What may hold a password is not kept.
        if gyre_cql::conceal(&text) == text {
            editor.add_history_entry(text.trim())?;
            let _ = editor.append_history(&history);
        }
        match shell.run_until_interrupted(None, &text).await {
            Ok(ControlFlow::Break(())) => return Ok(()),
            Ok(ControlFlow::Continue(())) => {}
            Err(error) => eprintln!("error: {error:#}"),
        }
    }
}

/// Asks between two pages.
pub fn wants_more() -> Result<bool> {
    match DefaultEditor::new()?.readline("Enter shows more, and q stops: ") {
        Err(ReadlineError::Interrupted | ReadlineError::Eof) => Ok(false),
        answer => Ok(answer?.trim().is_empty()),
    }
}

/// Reads lines until the last statement has ended.
fn read_statements(editor: &mut DefaultEditor, prompt: &str) -> rustyline::Result<String> {
    let mut text = editor.readline(prompt)?;
    while !Commands::new(&text).all(|piece| piece.complete) {
        text.push('\n');
        text += &editor.readline(&format!("{:>1$}", "... ", prompt.len()))?;
    }
    Ok(text)
}

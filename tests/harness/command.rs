//! Running `gyre` as a user does.

use std::path::Path;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdout, Command};

use super::{PROGRAM, patiently};

/// Starts `gyre` in `folder`, which is also its home and its place for temporary files.
pub fn gyre(folder: &Path, arguments: &[&str]) -> Running {
    gyre_with(folder, arguments, &[])
}

pub fn gyre_with(folder: &Path, arguments: &[&str], environment: &[(&str, &str)]) -> Running {
    let mut command = Command::new(PROGRAM);
    command.envs(environment.iter().copied());
    command.args(arguments).current_dir(folder).env("HOME", folder).env("TMPDIR", folder).kill_on_drop(true);
    // `gyre up` has no supervisor, and nothing else would end it if the test process were killed.
    if arguments.first() == Some(&"up") {
        command.arg("--supervised");
    }
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    Running { stdout: BufReader::new(child.stdout.take().unwrap()), child, seen: String::new() }
}

pub struct Running {
    child: Child,
    stdout: BufReader<ChildStdout>,
    seen: String,
}

#[derive(Debug)]
pub struct Finished {
    pub success: bool,
    pub stdout: String,
    pub stderr: String,
}

impl Running {
    /// Gives it all of its standard input.
    pub async fn input(mut self, text: &str) -> Self {
        self.child.stdin.take().unwrap().write_all(text.as_bytes()).await.unwrap();
        self
    }

    /// Reads its output until that contains `text`, and returns all of it so far.
    pub async fn until(&mut self, text: &str) -> &str {
        while !self.seen.contains(text) {
            let length = patiently(text, self.stdout.read_line(&mut self.seen)).await.unwrap();
            assert!(length > 0, "ended without printing {text:?}:\n{}{}", self.seen.clone(), self.stderr().await);
        }
        &self.seen
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.child.id().unwrap() as i32).unwrap(), signal).unwrap();
    }

    /// Waits until it has ended, and so has every process that shares its standard error.
    pub async fn finish(mut self) -> Finished {
        let (mut errors, mut stderr) = (self.child.stderr.take().unwrap(), String::new());
        let output =
            async { tokio::try_join!(self.stdout.read_to_string(&mut self.seen), errors.read_to_string(&mut stderr)) };
        patiently("gyre to end", output).await.unwrap();
        Finished { success: self.child.wait().await.unwrap().success(), stdout: self.seen, stderr }
    }

    /// Its standard output, after it has succeeded.
    pub async fn output(self) -> String {
        let finished = self.finish().await;
        assert!(finished.success, "{}{}", finished.stdout, finished.stderr);
        finished.stdout
    }

    /// Its standard error, after it has failed.
    pub async fn error(self) -> String {
        let finished = self.finish().await;
        assert!(!finished.success, "succeeded:\n{}", finished.stdout);
        finished.stderr
    }

    async fn stderr(&mut self) -> String {
        let mut text = String::new();
        self.child.stderr.as_mut().unwrap().read_to_string(&mut text).await.unwrap();
        text
    }
}

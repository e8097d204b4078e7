//! The ways in which a process is asked to stop.

use anyhow::Result;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc;

/// Once this exists, Ctrl-C and SIGTERM no longer end the process by themselves.
pub struct StopSignals {
    interrupt: Signal,
    terminate: Signal,
    input_closed: mpsc::Receiver<()>,
}

impl StopSignals {
    /// For a `supervised` process, the end of standard input counts as a signal too.
    pub fn listen(supervised: bool) -> Result<Self> {
        let (sender, input_closed) = mpsc::channel(1);
        if supervised {
            // Not on the runtime, which would wait at exit for a read that it had started.
            std::thread::spawn(move || {
                let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
                sender.try_send(())
            });
        }
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            input_closed,
        })
    }

    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
            Some(()) = self.input_closed.recv() => {}
        }
    }
}

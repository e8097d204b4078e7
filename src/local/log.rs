//! A node's log, which goes to standard error. `RUST_LOG` chooses the events, and each line names the node.

use std::fmt;
use std::io::IsTerminal;

use clap::ValueEnum;
use tracing::{Event, Subscriber};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::fmt::format::{self, Writer};
use tracing_subscriber::fmt::time::{FormatTime, SystemTime};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;

pub(super) const VARIABLE: &str = EnvFilter::DEFAULT_ENV;
const EVENTS: &str = "warn,gyre=info";

#[derive(Clone, Copy, ValueEnum)]
pub enum LogFormat {
    Text,
    /// One object on each line
    Json,
}

pub(super) fn start(node: &str, format: LogFormat) {
    let chosen = std::env::var(VARIABLE).ok().filter(|chosen| !chosen.is_empty());
    // Raft logs each message that it cannot send to a dead node, so it is silent unless it is named.
    let filter = EnvFilter::new(format!("openraft=off,{}", chosen.as_deref().unwrap_or(EVENTS)));
    let log = tracing_subscriber::fmt().with_env_filter(filter).log_internal_errors(false).with_writer(std::io::stderr);
    match format {
        LogFormat::Text => {
            let timer = TimeAndNode(node.to_owned());
            log.with_timer(timer).with_target(false).with_ansi(std::io::stderr().is_terminal()).init();
        }
        LogFormat::Json => {
            log.json().event_format(JsonWithNode(node.into())).init();
            std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
        }
    }
}

struct TimeAndNode(String);

impl FormatTime for TimeAndNode {
    fn format_time(&self, out: &mut Writer<'_>) -> fmt::Result {
        SystemTime.format_time(out)?;
        write!(out, " {}", self.0)
    }
}

struct JsonWithNode(serde_json::Value);

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static> FormatEvent<S, N> for JsonWithNode {
    fn format_event(&self, context: &FmtContext<'_, S, N>, mut out: Writer<'_>, event: &Event<'_>) -> fmt::Result {
        let mut object = String::new();
        format::format().json().flatten_event(true).format_event(context, Writer::new(&mut object), event)?;
        write!(out, "{{\"node\":{},{}", self.0, &object["{".len()..])
    }
}

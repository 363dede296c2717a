//! Log lines, on standard error.

use std::io::{IsTerminal, stderr};

use tracing_subscriber::{EnvFilter, Layer, fmt};

use super::{Sink, TARGET};

/// These libraries' lines can quote a credential, an agent's SQL or what an upstream sent.
const NEVER: &str = "rmcp=off,sqlx::query=off,sqlx::postgres::notice=off,axum::rejection=off";
/// A backend's standard error is free to repeat a call's arguments.
const BACKENDS_OWN_WORDS: &str = "countersign::upstreams::mcp::child";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

pub(super) fn sink(format: LogFormat) -> Sink {
    let lines = fmt::layer().with_writer(stderr);
    match format {
        LogFormat::Text => lines.with_ansi(stderr().is_terminal()).boxed(),
        LogFormat::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
    }
}

/// It stands before every sink. As the log's own filter, it would lose the line that follows each
/// of sqlx's checks of whether to log.
pub(super) fn filter(format: LogFormat, with_spans: bool) -> EnvFilter {
    let level = std::env::var("COUNTERSIGN_LOG").unwrap_or_else(|_| "warn,countersign=info".into());
    let spans = if with_spans { "info" } else { "off" };
    let chosen = match format {
        LogFormat::Text => level,
        LogFormat::Json => format!("{BACKENDS_OWN_WORDS}=off,{level}"),
    };
    EnvFilter::new(format!("{chosen},{NEVER},{TARGET}={spans}"))
}

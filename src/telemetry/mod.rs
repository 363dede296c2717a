//! What an operator watches: logs, metrics and traces. None of them holds contents or secrets.
//!
//! Other modules import nothing from here. They open `tracing` spans with the target `telemetry`,
//! which are disabled unless metrics or traces are on.

mod commits;
mod logs;
pub mod metrics;
pub mod traces;

pub use logs::LogFormat;
use tracing_subscriber::{Layer, Registry, layer::SubscriberExt, util::SubscriberInitExt};

const TARGET: &str = "telemetry";

type Sink = Box<dyn Layer<Registry> + Send + Sync>;

/// Logs work even if this fails, so that the failure can be told.
pub fn start(format: LogFormat, with_metrics: bool, with_traces: bool) -> anyhow::Result<()> {
    let mut sinks = vec![logs::sink(format)];
    sinks.extend(with_metrics.then(commits::sink));
    let traces = with_traces.then(traces::sink).transpose().map(|sink| sinks.extend(sink));
    let filter = logs::filter(format, with_metrics || with_traces);
    tracing_subscriber::registry().with(sinks).with(filter).init();
    traces
}

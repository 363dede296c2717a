//! Times the writer's `commit` spans.

use std::{sync::LazyLock, time::Instant};

use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use tracing::span::{Attributes, Id};
use tracing_subscriber::{
    Layer, Registry, filter::filter_fn, layer::Context, registry::LookupSpan,
};

use super::{Sink, TARGET};

/// From a quarter of a millisecond to eight seconds.
pub static SECONDS: LazyLock<Histogram> =
    LazyLock::new(|| Histogram::new(exponential_buckets(0.000_25, 2.0, 16)));

struct Timer;

struct Began(Instant);

pub fn sink() -> Sink {
    let commits = filter_fn(|span| span.target() == TARGET && span.name() == "commit");
    Layer::<Registry>::with_filter(Timer, commits).boxed()
}

impl<S: tracing::Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Timer {
    fn on_new_span(&self, _: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        if let Some(span) = context.span(id) {
            span.extensions_mut().insert(Began(Instant::now()));
        }
    }

    fn on_close(&self, id: Id, context: Context<'_, S>) {
        if let Some(Began(began)) = context.span(&id).and_then(|it| it.extensions_mut().remove()) {
            SECONDS.observe(began.elapsed().as_secs_f64());
        }
    }
}

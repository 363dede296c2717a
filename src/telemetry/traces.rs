//! OpenTelemetry traces over OTLP, set up by the standard `OTEL_*` variables.

use std::{collections::HashMap, env, sync::OnceLock};

use anyhow::Context;
use axum::{
    Router,
    extract::{MatchedPath, Request},
    middleware::{self, Next},
    response::Response,
};
use opentelemetry::{propagation::TextMapPropagator, trace::TracerProvider};
use opentelemetry_otlp::SpanExporter;
use opentelemetry_sdk::{
    Resource,
    propagation::TraceContextPropagator,
    runtime::Tokio,
    trace::{SdkTracerProvider, span_processor_with_async_runtime::BatchSpanProcessor},
};
use tracing::{Instrument, Level, field::Empty};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::{Layer, filter::Targets};

use super::{Sink, TARGET};

static PROVIDER: OnceLock<SdkTracerProvider> = OnceLock::new();

pub fn are_configured() -> bool {
    let endpoints = ["OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"];
    endpoints.iter().any(|name| env::var_os(name).is_some_and(|value| !value.is_empty()))
}

pub(super) fn sink() -> anyhow::Result<Sink> {
    let exporter = SpanExporter::builder().with_http().build().context("the OTEL_* variables")?;
    let name = env::var("OTEL_SERVICE_NAME").unwrap_or_else(|_| "countersign".into());
    let provider = SdkTracerProvider::builder()
        .with_resource(Resource::builder().with_service_name(name).build())
        .with_span_processor(BatchSpanProcessor::builder(exporter, Tokio).build());
    let tracer = PROVIDER.get_or_init(|| provider.build()).tracer("countersign");
    let spans = tracing_opentelemetry::layer().with_tracer(tracer).with_location(false);
    Ok(spans.with_filter(Targets::new().with_target(TARGET, Level::INFO)).boxed())
}

/// Gives each request a span. With traces off, the router is left as it is.
pub fn around(router: Router) -> Router {
    match PROVIDER.get() {
        Some(_) => router.layer(middleware::from_fn(trace)),
        None => router,
    }
}

/// Sends the spans that are still waiting.
pub async fn finish() {
    if let Some(provider) = PROVIDER.get()
        && let Ok(Err(error)) = tokio::task::spawn_blocking(|| provider.shutdown()).await
    {
        tracing::warn!("the last traces were not sent: {error}");
    }
}

/// It names the route and not the address, whose query can hold a code or a search.
async fn trace(request: Request, next: Next) -> Response {
    let route = request.extensions().get().map_or("unmatched", MatchedPath::as_str);
    let span = tracing::info_span!(
        target: TARGET,
        "request",
        otel.name = format!("{} {route}", request.method()),
        otel.kind = "server",
        otel.status_code = Empty,
        http.request.method = request.method().as_str(),
        http.route = route,
        http.response.status_code = Empty,
    );
    if let Some(Ok(parent)) = request.headers().get("traceparent").map(|it| it.to_str()) {
        let carrier = HashMap::from([("traceparent".to_owned(), parent.to_owned())]);
        span.set_parent(TraceContextPropagator::new().extract(&carrier)).ok();
    }
    let response = next.run(request).instrument(span.clone()).await;
    span.record("http.response.status_code", i64::from(response.status().as_u16()));
    if response.status().is_server_error() {
        span.record("otel.status_code", "error");
    }
    response
}

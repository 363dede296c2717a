//! `/metrics`, on a port of its own. All but commit time is worked out when it is asked for.

use std::time::Duration;

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
    routing::get,
};
use countersign_aggregates::{Actor, Time, group::Status};
use prometheus_client::{
    encoding::text::encode,
    metrics::{family::Family, gauge::Gauge},
    registry::Registry,
};
use strum::VariantArray;
use tokio::{sync::watch, time::timeout};

use super::commits;
use crate::{
    gateway::Gateway,
    notify::backlog::{Backlog, backlog},
};

/// Half of Prometheus's own patience, so that a dead database still leaves an answer.
const DATABASE_WITHIN: Duration = Duration::from_secs(5);
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Gauges = Family<Vec<(&'static str, String)>, Gauge>;

/// What a reload changes.
#[derive(Clone)]
pub struct Watched {
    pub gateway: Gateway,
    pub reload_failed: bool,
}

pub fn router(watched: watch::Receiver<Watched>) -> Router {
    Router::new().route("/metrics", get(scrape)).with_state(watched)
}

async fn scrape(
    State(watched): State<watch::Receiver<Watched>>,
) -> Result<impl IntoResponse, StatusCode> {
    let Watched { gateway, reload_failed } = watched.borrow().clone();
    let mut all = Registry::with_prefix("countersign");
    let outbox = timeout(DATABASE_WITHIN, backlog(&gateway, Actor::Operator)).await;
    let outbox = outbox.ok().and_then(Result::ok);
    all.register("ledger_up", "Whether the ledger answers", gauge(outbox.is_some()));
    all.register("reload_failed", "Whether the last reload was refused", gauge(reload_failed));
    all.register("commit_seconds", "Time to make one batch durable", commits::SECONDS.clone());
    if let Ok(chain) = gateway.ledger.head() {
        add_state(&mut all, &chain.state, gateway.ledger.now());
    }
    if let Some(outbox) = outbox {
        add_outbox(&mut all, outbox);
    }
    let mut text = String::new();
    encode(&mut text, &all).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(CONTENT_TYPE, OPEN_METRICS)], text))
}

fn add_state(all: &mut Registry, state: &countersign_aggregates::State, now: Time) {
    let calls = || state.groups.iter().flat_map(|group| &group.calls);
    let open = Gauges::default();
    for status in Status::VARIANTS.iter().filter(|status| status.is_open()) {
        let count = calls().filter(|call| call.status == *status).count();
        open.get_or_create(&vec![("status", status.to_string())]).set(whole(count));
    }
    let pending = calls().filter(|call| call.status == Status::Pending);
    let age = pending.map(|call| now.since(call.proposed_at)).max().unwrap_or_default();
    let unknown = calls().filter(|call| call.awaits_investigation()).count();
    all.register("open_proposals", "Proposals that have not ended", open);
    let age = gauge(age.duration().as_secs());
    all.register("queue_age_seconds", "Age of the oldest pending proposal", age);
    all.register("unknown_outcomes", "Unknown outcomes not yet investigated", gauge(unknown));
    all.register("ledger_events", "Events in the log", gauge(state.size));
    all.register("generation", "The active generation", gauge(state.control.generation));
}

fn add_outbox(all: &mut Registry, outbox: Backlog) {
    let (lag, failures) = (Gauges::default(), Gauges::default());
    for receiver in outbox.receivers {
        let labels = vec![("receiver", receiver.name)];
        lag.get_or_create(&labels).set(whole(receiver.pending));
        failures.get_or_create(&labels).set(receiver.failed_attempts.into());
    }
    all.register("outbox_lag", "Messages or events that a receiver has yet to get", lag);
    all.register("outbox_failed_attempts", "Failures since the last delivery", failures);
}

fn gauge(value: impl TryInto<i64>) -> Gauge {
    let gauge = Gauge::default();
    gauge.set(whole(value));
    gauge
}

fn whole(value: impl TryInto<i64>) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
}

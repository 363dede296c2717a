//! Logs, metrics and traces.

use std::sync::Arc;

use axum::{Router, body::Bytes, http::StatusCode, routing::post};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::Running;
use crate::support::{
    Reply,
    agent::Agent,
    eventually, http,
    quota::{Quota, Request, set_call},
    world::{PASSWORD, World, free_address},
};

const ARGUMENT: &str = "a-private-argument";

async fn propose_privately(agent: &Agent) -> Value {
    agent.set_quota(ARGUMENT, 20).await
}

#[tokio::test]
async fn json_logs_hold_no_secret_and_no_argument_at_any_level() {
    let quota = Quota::start().await;
    let project = quota.config("").replace("timeout:", "headers: {X-Key: '${KEY}'}, timeout:");
    let noisy = format!("backends: [{{id: noisy, command: [sh, -c, 'echo {ARGUMENT} >&2']}}]");
    let world = World::new(&format!("{project}{noisy}")).await;
    let mut serve = world.command(&["serve"]);
    serve.env("COUNTERSIGN_LOG", "trace").env("KEY", "an-upstreams-key");
    let mut server = Running::start(&mut serve).await;
    let (alice, agent) = world.alice().await;
    quota.misbehave(Request::is_write, async |it| (StatusCode::BAD_GATEWAY, format!("{it:?}")));

    assert_eq!(alice.approve(&propose_privately(&agent).await).await, "unknown");
    server.stop().await;

    assert_eq!(server.said("stopping").len(), 1);
    let (log, session) = (server.log(), alice.cookie.split_once('=').unwrap().1);
    for hidden in [ARGUMENT, "an-upstreams-key", PASSWORD, &agent.token, session, &alice.csrf_token]
    {
        assert_eq!(log.lines().find(|line| line.contains(hidden)), None);
    }
    world.write_config("nonsense: 1");
    let last_words = world.cli(&["serve", "--log-format", "json"]).await.refused();
    assert_eq!(serde_json::from_str::<Value>(&last_words).unwrap()["level"], "ERROR");
}

#[tokio::test]
async fn metrics_show_what_needs_attention_on_their_own_port() {
    let (quota, address) = (Quota::start().await, free_address());
    let down = format!("{{slack: {{url: 'http://{}'}}}}", free_address());
    let notifying = format!("admin: {{approvals: {{notifications: {down}}}}}");
    let world = World::new(&(quota.config("") + &notifying)).await;
    let mut server =
        Running::start(&mut world.command(&["serve", "--metrics", &address.to_string()])).await;
    let (alice, agent) = world.alice().await;
    let metric = async |name: &str| {
        let text = Reply::to(http().get(format!("http://{address}/metrics"))).await.text;
        let named = format!("countersign_{name} ");
        let value = text.lines().find_map(|line| line.strip_prefix(&named));
        value.expect(&text).parse::<u64>().unwrap()
    };
    assert_eq!((metric("ledger_up").await, metric("queue_age_seconds").await), (1, 0));

    agent.set_quota("work", 20).await;
    quota.misbehave(Request::is_write, async |_| StatusCode::BAD_GATEWAY);
    alice.approve(&agent.set_quota("home", 20).await).await;

    assert_eq!(metric("open_proposals{status=\"pending\"}").await, 1);
    assert_eq!(metric("unknown_outcomes").await, 1);
    assert!(metric("commit_seconds_count").await > 0);
    assert!(metric("outbox_lag{receiver=\"slack\"}").await > 0);
    eventually("the queue ages", async || metric("queue_age_seconds").await > 0).await;
    world.write_config("nonsense: 1");
    server.reload("the reload failed").await;
    assert_eq!(metric("reload_failed").await, 1);
    assert_eq!(alice.get("/metrics").await.status, 404);
    server.stop().await;
}

#[tokio::test]
async fn traces_reach_a_collector_under_the_callers_trace_and_without_arguments() {
    let (quota, collector) =
        (Quota::start().await, TcpListener::bind("127.0.0.1:0").await.unwrap());
    let endpoint = format!("http://{}", collector.local_addr().unwrap());
    let received = Arc::new(Mutex::new(Vec::new()));
    let keep = received.clone();
    let take = post(async move |body: Bytes| keep.lock().extend(body));
    tokio::spawn(axum::serve(collector, Router::new().route("/v1/traces", take)).into_future());
    let world = World::new(&quota.config("")).await;
    let mut serve = world.command(&["serve"]);
    serve.env("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint).env("NO_PROXY", "127.0.0.1");
    let mut server = Running::start(&mut serve).await;
    let (alice, agent) = world.alice().await;
    let trace = "the-callers-own!";

    let call = agent.call_request("prepare_call", set_call(json!({"project": "a", "limit": 1})));
    let parent = format!("00-{}-0123456789abcdef-01", hex::encode(trace));
    Reply::to(call.header("traceparent", parent)).await.ok();
    alice.approve(&propose_privately(&agent).await).await;
    alice.get(&format!("/api/v1/approvals?tool={ARGUMENT}")).await.ok();
    server.stop().await;

    // Protobuf leaves text and ids as they are.
    let sent = String::from_utf8_lossy(&received.lock()).into_owned();
    for part in ["POST /mcp", "POST /api/v1/approvals/{id}", trace] {
        assert!(sent.contains(part), "{part}");
    }
    assert!(!sent.contains(ARGUMENT) && !sent.contains(&agent.token));
}

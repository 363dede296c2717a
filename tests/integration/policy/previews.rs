//! A preview tool is a read like any other, and what it showed must still hold at the send.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{
    support::world::World,
    transports::fake_mcp::{Era, FakeMcp, Reply, tool},
};

const PREVIEW_IS_A_READ: &str = "{match: preview, effect: read}";

fn preview(limit: u32) -> Value {
    json!({"version": "v7", "before": {"limit": limit}, "after": {"limit": 20}})
}

fn update() -> Value {
    json!({"project": "work", "version": "v7"})
}

/// A backend whose every answer is the value that comes with it.
async fn backend() -> (FakeMcp, Arc<Mutex<Value>>) {
    let shown = Arc::new(Mutex::new(preview(10)));
    let (tools, answer) = (vec![tool("preview"), tool("update")], shown.clone());
    let answer =
        move |_: &_| Reply::Result(json!({"content": [], "structuredContent": *answer.lock()}));
    (FakeMcp::start(Era::Sessions, tools, answer).await, shown)
}

fn config(upstream: &FakeMcp, published: &str, preview_rule: &str) -> String {
    let update = "{match: update, approval: {preview_tool: preview, version_argument: /version}}";
    let rules = format!("published_tools: [{published}], tool_rules: [{update}, {preview_rule}]");
    format!("backends: [{{id: u, url: \"{}\", {rules}}}]", upstream.url)
}

fn was_written(upstream: &FakeMcp) -> bool {
    upstream.calls().iter().any(|call| call.tool == "update")
}

#[tokio::test]
async fn a_preview_must_be_a_published_read_that_the_caller_may_make() {
    let (upstream, _) = backend().await;
    let mut world = World::start("").await;
    let (_, agent) = world.alice().await;
    let elsewhere = "resource_rules: [{argument: /project, allowed_values: [home]}]";

    for (published, keys, code) in [
        ("update", "effect: read", "action_unavailable"),
        ("'*'", "effect: write", "action_unavailable"),
        ("'*'", "effect: read, required_scopes: [previews]", "insufficient_scope"),
        ("'*'", &format!("effect: read, {elsewhere}"), "resource_not_allowed"),
    ] {
        let rule = format!("{{match: preview, {keys}}}");
        world.restart_with(&config(&upstream, published, &rule)).await;
        let refusal = agent.reply("u_update", update()).await.text;
        assert!(refusal.contains(code), "{rule}: {refusal}");
    }
    assert!(upstream.calls().is_empty());
}

#[tokio::test]
async fn a_preview_gets_the_writes_arguments_and_must_have_all_three_parts() {
    let (upstream, shown) = backend().await;
    let world = World::start(&config(&upstream, "'*'", PREVIEW_IS_A_READ)).await;
    let (_, agent) = world.alice().await;

    for part in ["version", "before", "after"] {
        let mut lacking = preview(10);
        lacking.as_object_mut().unwrap().remove(part);
        *shown.lock() = lacking;
        assert_eq!(agent.call("u_update", update()).await["code"], "draft_failed", "{part}");
    }
    let calls = upstream.calls();
    assert!(calls.len() == 3 && calls.iter().all(|it| it.arguments == update()), "{calls:?}");
    assert!(!was_written(&upstream));
}

#[tokio::test]
async fn nothing_is_sent_once_the_previews_content_tool_or_scopes_change() {
    let (upstream, shown) = backend().await;
    let mut world = World::start(&config(&upstream, "'*'", PREVIEW_IS_A_READ)).await;
    let (alice, agent) = world.alice().await;
    let approved = async || {
        let proposal = agent.call("u_update", update()).await;
        assert_eq!(alice.approve(&proposal).await, "approved");
        proposal
    };

    let proposal = approved().await;
    *shown.lock() = preview(15);
    let answer = agent.about("resume_approval", &proposal).await;
    assert_eq!(json!([answer["status"], answer["changed"]]), json!(["pending", true]));

    let proposal = approved().await;
    let mut reworded = tool("preview");
    reworded["description"] = "Now shows the quota in another unit".into();
    upstream.set_tools(vec![reworded, tool("update")]);
    assert_eq!(agent.about("resume_approval", &proposal).await["status"], "void");

    let proposal = approved().await;
    let narrowed = "{match: preview, effect: read, required_scopes: [previews]}";
    world.restart_with(&config(&upstream, "'*'", narrowed)).await;
    assert_eq!(agent.about("resume_approval", &proposal).await["status"], "void");
    assert!(!was_written(&upstream));
}

//! The ranges of the deadlines, and the sizes of a proposal and a result.

use std::fs;

use countersign::config::Config;
use serde_json::json;

use super::sending::in_front_of_a_tool;
use crate::{
    support::{
        agent::id,
        quota::{Quota, set_call},
        world::World,
    },
    transports::fake_mcp::Reply,
};

#[test]
fn deadlines_and_retention_keep_to_their_ranges() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for (key, values) in [
        ("pending_ttl", ["59s", "1m", "24h", "1441m"]),
        ("execution_ttl", ["59s", "1m", "30m", "31m"]),
        ("retention", ["23h", "24h", "365d", "366d"]),
    ] {
        let loads = values.map(|value| {
            fs::write(&file, format!("admin: {{approvals: {{{key}: {value}}}}}")).unwrap();
            Config::load(file.path()).is_ok()
        });
        assert_eq!(loads, [false, true, true, false], "{key}");
    }
}

#[tokio::test]
async fn a_request_that_fits_is_refused_if_it_does_not_with_its_policy() {
    let quota = Quota::start().await;
    let rule = quota.config_with_rule("approval: {resource_arguments: [/note]}");
    let world = World::start(&rule).await;
    let (_, agent) = world.alice().await;
    // The policy has the note shown as a resource, so it counts twice.
    let with_note = async |kib: usize| {
        let params = json!({"project": "a", "limit": 1, "note": "x".repeat(kib << 10)});
        agent.call("prepare_call", set_call(params)).await
    };

    assert_eq!(with_note(31).await["code"], "approval_pending");
    let refusal = with_note(32).await;
    assert_eq!(refusal["code"], "too_large");
    assert!(refusal["message"].as_str().unwrap().contains("65536"), "{refusal}");
}

#[tokio::test]
async fn a_result_just_under_16_mib_is_saved_whole() {
    let text = "x".repeat((16 << 20) - 1024);
    let (world, upstream) = in_front_of_a_tool(Reply::text(&text)).await;
    let (alice, agent) = world.alice().await;
    let proposal = agent.call("u_send", json!({})).await;
    alice.approve(&proposal).await;

    for _ in ["sent", "saved"] {
        let result = agent.result("resume_approval", json!({"approval_id": id(&proposal)})).await;
        assert!(result["content"][0]["text"] == text);
    }
    assert_eq!(upstream.calls().len(), 1);
}

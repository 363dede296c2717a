//! Each answer upon which rmcp would, by itself, send a write again.

use serde_json::{Value, json};

use super::{backend, editor, wire::Stateless};
use crate::{
    support::{agent::id, world::World},
    transports::fake_mcp::{Era, Reply},
};

/// Approves a write that gets this reply, resumes it twice, and returns where it stands.
async fn sent_once(era: Era, reply: Reply) -> Value {
    let fake = editor(era, reply).await;
    let world = World::start(&backend(&fake, "")).await;
    let (alice, agent) = world.alice().await;
    let proposal = agent.call("notes_edit", json!({})).await;
    alice.approve(&proposal).await;
    agent.about("resume_approval", &proposal).await;
    let standing = agent.about("resume_approval", &proposal).await;
    assert_eq!(fake.calls().len(), 1);
    standing
}

#[tokio::test]
async fn a_lost_session_is_no_reason_to_send_again() {
    assert_eq!(sent_once(Era::Sessions, Reply::Status(404)).await["status"], "unknown");
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    assert_eq!(sent_once(Era::Stateless, Reply::Status(307)).await["status"], "unknown");
    assert_eq!(sent_once(Era::Sessions, Reply::Status(308)).await["status"], "unknown");
}

#[tokio::test]
async fn a_401_is_no_reason_to_send_again() {
    assert_eq!(sent_once(Era::Stateless, Reply::Status(401)).await["status"], "failed");
}

#[tokio::test]
async fn a_write_that_asks_for_input_needs_a_new_approval() {
    let requests = json!({"where": {"method": "roots/list"}});
    let more =
        json!({"resultType": "input_required", "requestState": "s", "inputRequests": requests});
    let fake = editor(Era::Stateless, Reply::Result(more)).await;
    let world = World::start(&backend(&fake, "")).await;
    let (alice, agent) = world.alice().await;
    let client = Stateless::new(&agent, json!({"roots": {}}));
    let proposal = client.call("notes_edit", json!({})).await["structuredContent"].take();
    alice.approve(&proposal).await;

    for tool in ["resume_approval", "resume_approval", "approval_status"] {
        let standing = &client.call(tool, json!({"approval_id": id(&proposal)})).await;
        let standing = &standing["structuredContent"];
        assert!(standing["message"].as_str().unwrap().contains("new approval"), "{standing}");
        assert_eq!(standing["input_requests"]["where"]["method"], "roots/list");
    }
    let mut call = json!({"name": "notes_edit", "inputResponses": {"where": {"roots": []}}});
    let again = client.result("tools/call", call.clone()).await["structuredContent"].take();
    assert_eq!(again["code"], "approval_pending");
    assert_ne!(id(&again), id(&proposal));
    call["requestState"] = "s".into();
    assert_eq!(client.ask("tools/call", call).await["error"]["code"], -32602);
    assert_eq!(fake.calls().len(), 1);
}

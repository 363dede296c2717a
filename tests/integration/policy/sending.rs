//! How calls reach an upstream, and what cannot change on the way.

use std::{collections::HashSet, sync::Arc};

use serde_json::json;
use tokio::sync::Notify;

use crate::{
    support::{
        self,
        agent::id,
        quota::Quota,
        world::{World, free_address},
    },
    transports::fake_mcp::{Era, FakeMcp, Reply, tool},
};

pub async fn in_front_of_a_tool(answer: Reply) -> (World, FakeMcp) {
    let upstream = FakeMcp::start(Era::Sessions, vec![tool("send")], move |_| answer.clone()).await;
    (World::start(&format!("backends: [{{id: u, url: \"{}\"}}]", upstream.url)).await, upstream)
}

#[tokio::test]
async fn a_resume_cannot_alter_the_request_or_its_metadata() {
    let (world, upstream) = in_front_of_a_tool(Reply::text("sent")).await;
    let (alice, agent) = world.alice().await;
    let proposal = agent.call("u_send", json!({"to": "bob"})).await;
    alice.approve(&proposal).await;

    let altered = json!({"approval_id": id(&proposal), "to": "eve"});
    assert_eq!(agent.call("resume_approval", altered).await["code"], "invalid_arguments");
    let meta = json!({"tenant": "eve", "countersign/requester": "eve"});
    let arguments = json!({"approval_id": id(&proposal)});
    let params = json!({"name": "resume_approval", "arguments": arguments, "_meta": meta});
    let resume = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
    support::Reply::to(agent.request(resume.to_string())).await.ok();

    let [sent] = &upstream.calls()[..] else { panic!("{:?}", upstream.calls()) };
    assert_eq!(sent.arguments, json!({"to": "bob"}));
    assert!(!sent.meta.to_string().contains("eve"), "{}", sent.meta);
}

#[tokio::test]
async fn a_write_under_way_can_be_neither_revoked_nor_cancelled() {
    let release = Arc::new(Notify::new());
    let held = Reply::After(release.clone(), Reply::text("sent").into());
    let (world, upstream) = in_front_of_a_tool(held).await;
    let (alice, agent) = world.alice().await;
    let proposal = agent.call("u_send", json!({})).await;
    alice.approve(&proposal).await;

    tokio::join!(agent.about("resume_approval", &proposal), async {
        upstream.wait_for_calls(1).await;
        assert_eq!(alice.decide(&proposal, "revoked").await.refusal(), (409, "wrong_status"));
        assert_eq!(agent.about("cancel_approval", &proposal).await["code"], "wrong_status");
        release.notify_one();
    });

    assert_eq!(agent.status(&proposal).await, "succeeded");
}

#[tokio::test]
async fn reads_share_their_connections() {
    let upstream = FakeMcp::start(Era::Stateless, vec![tool("get")], |_| Reply::text("ok")).await;
    let rules = "tool_rules: [{match: get, effect: read}]";
    let config = format!("backends: [{{id: u, url: \"{}\", {rules}}}]", upstream.url);
    let world = World::start(&config).await;
    let (_, agent) = world.alice().await;

    for _ in 0..10 {
        assert_eq!(agent.result("u_get", json!({})).await["content"][0]["text"], "ok");
    }

    assert!(upstream.calls().iter().map(|call| call.from).collect::<HashSet<_>>().len() < 10);
}

#[tokio::test]
async fn a_confirmation_is_asked_of_the_person_and_outlives_the_server_that_asked() {
    let quota = Quota::start().await;
    let mut world = World::start(&quota.config_with_rule("mode: confirm")).await;
    let (_, agent) = world.alice().await;
    let proposal = agent.set_quota("work", 20).await;
    assert_eq!(proposal["next"], "ask_person");
    assert!(proposal["message"].as_str().unwrap().contains("Show the person the summary and ask"));

    world.stop().await;
    let address = free_address();
    let _another = world.replica(address).await;

    assert_eq!(agent.at(address).about("confirm_action", &proposal).await["status"], "succeeded");
    assert_eq!(quota.writes()[0].headers["x-countersign-client"], "assistant");
}

//! The real binary, killed.

use serde_json::json;

use crate::support::{
    Reply,
    agent::id,
    eventually,
    quota::{Quota, Request},
    world::World,
};

#[tokio::test]
async fn a_pending_proposal_survives_kill_9_and_can_then_be_approved() {
    let quota = Quota::start().await;
    let mut world = World::new(&quota.config("")).await;
    world.serve_as_process().await;
    let (alice, agent) = world.alice().await;
    let proposal = agent.set_quota("work", 20).await;

    world.stop().await;
    world.serve_as_process().await;

    assert_eq!(agent.status(&proposal).await, "pending");
    assert_eq!(alice.approve(&proposal).await, "succeeded");
    assert_eq!((quota.writes().len(), quota.limit("work")), (1, Some(20)));
}

#[tokio::test]
async fn kill_9_during_the_send_leaves_unknown_and_one_write() {
    let quota = Quota::start().await;
    let mut world = World::new(&quota.config("")).await;
    world.serve_as_process().await;
    let (alice, agent) = world.alice().await;
    let proposal = agent.set_quota("work", 20).await;
    quota.misbehave(Request::is_write, |_| std::future::pending::<()>());

    let vote = json!({"decision": "approved", "reason": "checked", "digest": proposal["digest"]});
    tokio::spawn(Reply::try_to(
        alice.request(&format!("/api/v1/approvals/{}", id(&proposal))).json(&vote),
    ));
    eventually("the write arrives", async || quota.writes().len() == 1).await;
    world.stop().await;
    quota.behave();
    world.serve().await;
    world.advance(countersign_aggregates::Period::minutes(1));

    eventually("it is unknown", async || agent.status(&proposal).await == "unknown").await;
    assert_eq!(agent.about("resume_approval", &proposal).await["applied"], "unknown");
    assert_eq!(quota.writes().len(), 1);
}

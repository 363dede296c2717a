//! Each way in which a proposal can go on, or end.

use axum::http::StatusCode;
use countersign_aggregates::Period;
use futures::future::join_all;
use serde_json::json;

use crate::support::{
    agent::id,
    eventually,
    quota::{Quota, Request},
    world::World,
};

const ON_RESUME: &str = "approval: {run: on_resume}";

#[tokio::test]
async fn an_approved_write_is_sent_once_and_says_who_asked() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (alice, agent) = world.alice().await;

    let proposal = agent.set_quota("work", 20).await;
    assert_eq!(
        (&proposal["code"], &proposal["applied"]),
        (&json!("approval_pending"), &json!("no"))
    );
    assert_eq!(proposal["draft"]["answer"]["body"]["after"]["limit"], 20);
    assert!(quota.writes().is_empty());

    assert_eq!(alice.approve(&proposal).await, "succeeded");
    assert_eq!(alice.decide(&proposal, "approved").await.refusal(), (409, "wrong_status"));
    let [write] = &quota.writes()[..] else { panic!("{:?}", quota.writes()) };
    assert_eq!(write.headers["x-draft-checksum"], "was-10");
    assert_eq!(write.headers["x-countersign-proposal"], id(&proposal));
    assert_eq!(write.headers["x-countersign-requester"], "alice");
    assert_eq!(write.headers["x-countersign-client"], "assistant");
    let timeline = alice.detail(&proposal).await["timeline"].take();
    let steps: Vec<_> =
        timeline.as_array().unwrap().iter().map(|step| step["type"].as_str().unwrap()).collect();
    assert_eq!(steps, ["proposed", "drafted", "voted", "execution_started", "execution_finished"]);
}

#[tokio::test]
async fn resumes_send_nothing_early_and_once_after_approval() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config_with_rule(ON_RESUME)).await;
    let (alice, agent) = world.alice().await;
    let proposal = agent.set_quota("work", 20).await;

    assert_eq!(agent.about("resume_approval", &proposal).await["code"], "approval_pending");
    assert_eq!(alice.approve(&proposal).await, "approved");
    assert_eq!(agent.about("approval_status", &proposal).await["next"], "resume_approval");
    assert!(quota.writes().is_empty());

    let mut answers = join_all((0..20).map(|_| agent.about("resume_approval", &proposal))).await;
    answers.push(agent.about("resume_approval", &proposal).await);
    assert_eq!(answers[0]["result"]["answer"]["body"]["before"]["limit"], 10);
    assert!(answers.iter().all(|answer| *answer == answers[0]), "{answers:?}");
    assert_eq!(quota.writes().len(), 1);
}

#[tokio::test]
async fn identical_calls_merge_only_while_active_and_only_for_one_agent() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (alice, agent) = world.alice().await;

    let all = join_all((0..8).map(|_| agent.set_quota("work", 20))).await;
    assert!(
        all.iter().all(|it| id(it) == id(&all[0]) && it["digest"] == all[0]["digest"]),
        "{all:?}"
    );
    assert_ne!(id(&agent.set_quota("work", 21).await), id(&all[0]));
    assert_ne!(id(&world.agent("alice", "other").await.set_quota("work", 20).await), id(&all[0]));

    assert_eq!(alice.approve(&all[0]).await, "succeeded");
    assert_ne!(id(&agent.set_quota("work", 20).await), id(&all[0]));
}

#[tokio::test]
async fn rejected_cancelled_and_revoked_proposals_are_never_sent() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config_with_rule(ON_RESUME)).await;
    let (alice, agent) = world.alice().await;
    let [rejected, cancelled, revoked] = [
        agent.set_quota("a", 1).await,
        agent.set_quota("b", 1).await,
        agent.set_quota("c", 1).await,
    ];

    assert_eq!(alice.decide(&revoked, "revoked").await.refusal(), (409, "wrong_status"));
    assert_eq!(alice.decide(&rejected, "rejected").await.ok()["status"], "rejected");
    alice.approve(&cancelled).await;
    assert_eq!(agent.about("cancel_approval", &cancelled).await["status"], "cancelled");
    alice.approve(&revoked).await;
    assert_eq!(alice.decide(&revoked, "revoked").await.ok()["status"], "revoked");

    for (proposal, status) in
        [(&rejected, "rejected"), (&cancelled, "cancelled"), (&revoked, "revoked")]
    {
        let result = agent.result("resume_approval", json!({"approval_id": id(proposal)})).await;
        assert_eq!(
            (&result["isError"], &result["structuredContent"]["code"]),
            (&json!(true), &json!(status))
        );
        assert_eq!(alice.decide(proposal, "approved").await.refusal(), (409, "wrong_status"));
    }
    assert_eq!(agent.about("approval_status", &rejected).await["reason"], "checked");
    assert_eq!(agent.about("cancel_approval", &rejected).await["code"], "wrong_status");
    assert!(quota.writes().is_empty());
}

#[tokio::test]
async fn both_deadlines_hold_on_each_side() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config_with_rule(ON_RESUME)).await;
    let (alice, agent) = world.alice().await;
    let [sent, approved, waiting] = [
        agent.set_quota("a", 1).await,
        agent.set_quota("b", 1).await,
        agent.set_quota("c", 1).await,
    ];

    world.advance(Period::minutes(29));
    assert_eq!([alice.approve(&sent).await, alice.approve(&approved).await], ["approved"; 2]);
    world.advance(Period::minutes(1));
    assert_eq!(alice.decide(&waiting, "approved").await.refusal(), (409, "expired"));
    world.advance(Period::minutes(3));
    assert_eq!(agent.about("resume_approval", &sent).await["status"], "succeeded");
    world.advance(Period::minutes(1));
    assert_eq!(agent.about("resume_approval", &approved).await["status"], "expired");

    assert_eq!(quota.writes().len(), 1);
    eventually("both expiries are recorded", async || world.count("expired").await == 2).await;
}

#[tokio::test]
async fn a_vote_must_name_the_digest_that_was_shown() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (alice, agent) = world.alice().await;
    let (mut proposal, other) = (agent.set_quota("a", 1).await, agent.set_quota("b", 1).await);

    proposal["digest"] = other["digest"].clone();
    assert_eq!(alice.decide(&proposal, "approved").await.refusal(), (409, "digest_mismatch"));
    proposal["digest"].take();
    assert_eq!(alice.decide(&proposal, "approved").await.refusal(), (400, "invalid_request"));
    assert!(quota.writes().is_empty());
}

#[tokio::test]
async fn an_unknown_outcome_stays_unknown_and_its_repeat_is_marked() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (alice, agent) = world.alice().await;
    let proposal = agent.set_quota("work", 20).await;
    assert_eq!(alice.investigate(&proposal, "applied").await.refusal(), (409, "wrong_status"));

    quota.misbehave(Request::is_write, |_| async { StatusCode::BAD_GATEWAY });
    assert_eq!(alice.approve(&proposal).await, "unknown");
    assert_eq!(agent.about("resume_approval", &proposal).await["applied"], "unknown");
    let repeat = agent.set_quota("work", 20).await;
    assert_eq!(repeat["repeats_unknown"], id(&proposal));
    agent.about("cancel_approval", &repeat).await;

    assert_eq!(alice.investigate(&proposal, "uncertain").await.ok()["status"], "unknown");
    assert!(agent.set_quota("work", 20).await["repeats_unknown"].is_null());
    assert_eq!(alice.investigate(&proposal, "not_applied").await.ok()["status"], "unknown");
    let last = agent.about("resume_approval", &proposal).await;
    assert_eq!((&last["status"], &last["finding"]), (&json!("unknown"), &json!("not_applied")));
    assert_eq!(quota.writes().len(), 1);
}

#[tokio::test]
async fn a_refusal_by_the_upstream_is_a_failure_and_not_an_unknown() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (alice, agent) = world.alice().await;
    let proposal = agent.set_quota("work", 20).await;

    quota.misbehave(Request::is_write, |_| async { (StatusCode::FORBIDDEN, "not today") });
    assert_eq!(alice.approve(&proposal).await, "failed");
    let detail = alice.detail(&proposal).await;
    assert_eq!(
        (&detail["outcome"], &detail["result"]["answer"]["body"]),
        (&json!("refused"), &json!("not today"))
    );
}

#[tokio::test]
async fn a_requester_has_only_so_many_active_groups() {
    let quota = Quota::start().await;
    let world = World::start(&(quota.config("") + "limits: {active_per_requester: 2}")).await;
    let (_, agent) = world.alice().await;
    let first = agent.set_quota("a", 1).await;
    agent.set_quotas(&["b", "c", "d"], 1).await;

    assert_eq!(agent.set_quota("e", 1).await["code"], "too_many_active");
    agent.about("cancel_approval", &first).await;
    assert_eq!(agent.set_quota("e", 1).await["code"], "approval_pending");
}

#[tokio::test]
async fn a_new_conversation_finds_its_proposals_and_can_wait_for_a_decision() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (alice, agent) = world.alice().await;
    let (first, second) = (agent.set_quota("a", 1).await, agent.set_quota("b", 1).await);

    let waiting =
        agent.call("approval_status", json!({"approval_id": id(&first), "wait_seconds": 50}));
    let (status, _) = tokio::join!(waiting, alice.approve(&first));
    assert_eq!(status["status"], "succeeded");

    let later = world.agent("alice", "assistant").await;
    let listed = async |filter| {
        let list = later.call("list_approvals", filter).await;
        list["approvals"].as_array().unwrap().iter().map(|it| id(it).to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(listed(json!({})).await, [id(&second), id(&first)]);
    assert_eq!(listed(json!({"status": "pending"})).await, [id(&second)]);
    assert_eq!(listed(json!({"status": "succeeded"})).await, [id(&first)]);
    assert_eq!(
        later.call("list_approvals", json!({"status": "done"})).await["code"],
        "invalid_arguments"
    );
}

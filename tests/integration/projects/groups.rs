//! Many calls, one decision.

use axum::http::StatusCode;
use serde_json::{Value, json};

use crate::support::{
    agent::{Agent, id},
    quota::{Quota, set_call},
    world::World,
};

async fn statuses(agent: &Agent, calls: &[Value]) -> Vec<String> {
    let group = agent.call("approval_status", json!({"group_id": calls[0]["group_id"]})).await;
    if ["executing", "approved"].contains(&group["status"].as_str().unwrap()) {
        return Box::pin(statuses(agent, calls)).await;
    }
    group["calls"]
        .as_array()
        .unwrap()
        .iter()
        .map(|call| call["status"].as_str().unwrap().to_owned())
        .collect()
}

fn written(quota: &Quota) -> Vec<String> {
    quota.writes().iter().map(|write| write.project().to_owned()).collect()
}

fn in_group(group: &str, project: &str, limit: i64) -> Value {
    let mut call = set_call(json!({"project": project, "limit": limit}));
    call["group"] = group.into();
    call
}

#[tokio::test]
async fn a_group_across_services_waits_until_it_is_submitted_and_goes_in_order() {
    let (quota, other) = (Quota::start().await, Quota::start().await);
    let second = other.config("").replace("projects:\n", "").replace("acme/quota", "acme/other");
    let world = World::start(&(quota.config("") + &second)).await;
    let (alice, agent) = world.alice().await;
    let mut elsewhere = in_group("task", "b", 1);
    elsewhere["repository"] = "acme/other".into();
    let mut calls = Vec::new();
    for call in [
        in_group("task", "a", 1),
        elsewhere,
        in_group("task", "failing", -1),
        in_group("task", "c", 1),
    ] {
        calls.push(agent.call("prepare_call", call).await);
    }
    assert_eq!(calls.remove(2)["code"], "draft_failed");
    assert_eq!(calls[0]["next"], "submit_group");
    assert_eq!(alice.decide_group(&calls, "approved").await.refusal(), (409, "group_not_ready"));

    let submit = || agent.call("submit_group", json!({"group": "task", "summary": "Three quotas"}));
    assert_eq!(submit().await["approval_url"], format!("{}/groups/{}", world.url, id(&calls[0])));
    assert_eq!(submit().await["code"], "not_found");
    calls.reverse();
    alice.decide_group(&calls, "approved").await.ok();

    assert_eq!(
        statuses(&agent, &calls).await,
        ["succeeded", "succeeded", "draft_failed", "succeeded"]
    );
    assert_eq!(
        (written(&quota), written(&other)),
        (vec!["a".into(), "c".into()], vec!["b".into()])
    );
    assert_ne!(
        agent.call("prepare_call", in_group("task", "d", 1)).await["group_id"],
        calls[0]["group_id"]
    );
}

#[tokio::test]
async fn the_fourth_of_six_gets_412_and_the_rest_wait_with_the_reason() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (alice, agent) = world.alice().await;
    let calls = agent.set_quotas(&["1", "2", "3", "4", "5", "6"], 20).await;
    quota.misbehave(
        |it| it.is_write() && it.project() == "4",
        |_| async { StatusCode::PRECONDITION_FAILED },
    );

    alice.decide_group(&calls, "approved").await.ok();

    assert_eq!(
        statuses(&agent, &calls).await,
        ["succeeded", "succeeded", "succeeded", "stale", "pending", "pending"]
    );
    assert_eq!(written(&quota), ["1", "2", "3", "4"]);
    assert_eq!(alice.detail(&calls[4]).await["returned"], "earlier_call_stopped");
    assert_eq!(
        agent.call("approval_status", json!({"group_id": id(&calls[0])})).await["applied"],
        "partly"
    );
    alice.decide_group(&calls[4..], "approved").await.ok();
    assert_eq!(statuses(&agent, &calls).await[4..], ["succeeded"; 2]);
}

#[tokio::test]
async fn after_an_unknown_the_rest_is_held_until_it_is_investigated() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (alice, agent) = world.alice().await;
    let calls = agent.set_quotas(&["1", "2"], 20).await;
    quota.misbehave(
        |it| it.is_write() && it.project() == "1",
        |_| async { StatusCode::BAD_GATEWAY },
    );

    alice.decide_group(&calls, "approved").await.ok();
    assert_eq!(statuses(&agent, &calls).await, ["unknown", "pending"]);
    assert_eq!(alice.decide(&calls[1], "approved").await.refusal(), (409, "group_held"));

    alice.investigate(&calls[0], "applied").await.ok();
    assert_eq!(alice.approve(&calls[1]).await, "succeeded");
    assert_eq!(written(&quota), ["1", "2"]);
}

#[tokio::test]
async fn if_any_record_changed_since_the_review_nothing_is_sent() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (alice, agent) = world.alice().await;
    let mut calls = agent.set_quotas(&["a", "b", "c"], 20).await;
    quota.set("c", 15);

    let answer = alice.decide_group(&calls, "approved").await.ok();

    let marks: Vec<_> = answer["calls"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["status"], it["changed"], it["votes"]]))
        .collect();
    assert_eq!(
        json!(marks),
        json!([["pending", false, 0], ["pending", false, 0], ["pending", true, 0]])
    );
    assert_eq!(alice.decide_group(&calls, "approved").await.refusal(), (409, "digest_mismatch"));
    assert!(quota.writes().is_empty());

    calls[2] = alice.detail(&calls[2]).await;
    assert_eq!(calls[2]["draft"]["answer"]["body"]["before"]["limit"], 15);
    alice.decide_group(&calls, "approved").await.ok();
    assert_eq!(statuses(&agent, &calls).await, ["succeeded"; 3]);
}

#[tokio::test]
async fn a_reviewer_can_send_some_discard_one_and_draft_another_again() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (alice, agent) = world.alice().await;
    let calls = agent.set_quotas(&["a", "b", "c"], 20).await;
    let again = format!("/api/v1/approvals/{}/draft", id(&calls[2]));

    alice.decide_group(&calls[1..2], "approved").await.ok();
    alice.decide_group(&calls[..1], "rejected").await.ok();
    assert_eq!(statuses(&agent, &calls).await, ["rejected", "succeeded", "pending"]);
    assert_eq!(alice.post(&again, json!({})).await.ok()["digest"], calls[2]["digest"]);

    quota.misbehave(|_| true, |_| async { StatusCode::CONFLICT });
    let red = alice.post(&again, json!({})).await.ok();
    assert_eq!((&red["status"], &red["draft"]["passed"]), (&json!("pending"), &json!(false)));
    assert_eq!(alice.decide(&red, "approved").await.refusal(), (409, "draft_not_passed"));
    quota.behave();
    assert_eq!(alice.approve(&alice.post(&again, json!({})).await.ok()).await, "succeeded");
    assert_eq!(alice.post(&again, json!({})).await.refusal(), (409, "wrong_status"));
    assert_eq!(written(&quota), ["b", "c"]);
}

#[tokio::test]
async fn no_part_of_a_group_goes_out_ahead_of_its_review() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config_with_rule(
        "mode: open, approval: {risk_rules: [{when: 'args.project == \"prod\"'}]}",
    ))
    .await;
    let (alice, agent) = world.alice().await;

    let mixed = agent.set_quotas(&["dev", "prod"], 1).await;
    assert_eq!(statuses(&agent, &mixed).await, ["pending"; 2]);
    assert_eq!(statuses(&agent, &agent.set_quotas(&["x", "y"], 1).await).await, ["succeeded"; 2]);
    alice.decide_group(&mixed, "approved").await.ok();
    assert_eq!(statuses(&agent, &mixed).await, ["succeeded"; 2]);
    assert_eq!(written(&quota), ["x", "y", "dev", "prod"]);
}

#[tokio::test]
async fn a_group_holds_a_hundred_calls() {
    let quota = Quota::start().await;
    let world = World::start(&(quota.config("") + "limits: {requests_per_second: 10000}")).await;
    let (alice, agent) = world.alice().await;
    let mut calls = Vec::new();
    for number in 0..100 {
        calls.push(agent.call("prepare_call", in_group("many", &number.to_string(), 1)).await);
    }

    assert_eq!(
        agent.call("prepare_call", in_group("many", "one more", 1)).await["code"],
        "group_full"
    );
    agent.call("submit_group", json!({"group": "many", "summary": "A hundred quotas"})).await;
    alice.decide_group(&calls, "approved").await.ok();
    agent.call("approval_status", json!({"group_id": id(&calls[0]), "wait_seconds": 50})).await;
    assert_eq!(written(&quota), (0..100).map(|number| number.to_string()).collect::<Vec<_>>());
}

#[tokio::test]
async fn calls_that_are_ticked_together_go_together() {
    let quota = Quota::start().await;
    let rule =
        "approval: {risk_rules: [{when: 'args.project == \"prod\"', required_approvals: 2}]}";
    let world = World::start(&quota.config_with_rule(rule)).await;
    let (_, agent) = world.alice().await;
    let (bob, carol) = (world.reviewer("bob").await, world.reviewer("carol").await);

    let calls = agent.set_quotas(&["prod", "dev"], 1).await;
    bob.decide_group(&calls, "approved").await.ok();
    assert_eq!(agent.about("resume_approval", &calls[1]).await["code"], "group_not_ready");
    world.advance(countersign_aggregates::Period::minutes(20));
    carol.approve(&calls[0]).await;
    assert_eq!(statuses(&agent, &calls).await, ["succeeded"; 2]);

    let calls = agent.set_quotas(&["prod", "test"], 2).await;
    bob.decide_group(&calls, "approved").await.ok();
    carol.decide(&calls[0], "rejected").await.ok();
    assert_eq!(statuses(&agent, &calls).await, ["rejected", "pending"]);
    assert_eq!(written(&quota), ["prod", "dev"]);
    world.verify().await;
}

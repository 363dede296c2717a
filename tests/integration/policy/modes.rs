//! `open`, `confirm`, `approve` and `off`, over MCP and over REST.

use std::sync::Arc;

use countersign_aggregates::Period;
use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::support::{
    Reply,
    agent::{Agent, id},
    eventually, http,
    quota::{Quota, Request, set_call},
    world::World,
};

#[tokio::test]
async fn the_most_specific_setting_gives_the_mode() {
    let quota = Quota::start().await;
    let mut world = World::start(&quota.config("")).await;
    let (_, agent) = world.alice().await;
    let wide = "policy: {classes: {routine: confirm}}";
    let rule = |keys| quota.config_with_rule(keys);
    let overridden =
        quota.config("classes: {routine: open}\ntool_rules: [{match: quota.set, class: routine}]");
    let two_rules = quota
        .config("tool_rules: [{match: '*.set', mode: open}, {match: quota.set, mode: confirm}]");

    for (number, (config, code)) in [
        (rule("class: routine"), "approval_pending"),
        (rule("class: routine") + wide, "confirmation_required"),
        (overridden + wide, "succeeded"),
        (rule("class: routine, mode: \"off\"") + wide, "action_off"),
        (rule("class: routine, approval: {required_approvals: 1}") + wide, "approval_pending"),
        (two_rules, "confirmation_required"),
        (rule("class: high_impact"), "action_off"),
        (
            quota.config(
                "tool_rules: [{match: '*', mode: approve}, {match: quota.set, class: high_impact}]",
            ),
            "action_off",
        ),
        (
            quota.config(
                "tool_rules: [{match: '*', mode: open}, {match: quota.set, class: routine}]",
            ) + wide,
            "confirmation_required",
        ),
        (
            rule("class: high_impact") + "policy: {classes: {high_impact: approve}}",
            "approval_pending",
        ),
        (
            quota.config(
                "tool_rules: [{match: '*', mode: open}, {match: quota.set, class: high_impact}]",
            ),
            "action_off",
        ),
    ]
    .into_iter()
    .enumerate()
    {
        world.restart_with(&config).await;
        assert_eq!(agent.set_quota("work", number as i64).await["code"], code, "{config}");
    }
    assert_eq!(quota.writes().len(), 1);
}

#[tokio::test]
async fn only_the_same_person_and_client_can_confirm_and_only_for_ten_minutes() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config_with_rule("mode: confirm")).await;
    let (alice, agent) = world.alice().await;
    let (proposal, late) = (agent.set_quota("work", 20).await, agent.set_quota("late", 20).await);
    assert_eq!(
        proposal["summary"],
        r#"quota.set on acme/quota with {"limit":20,"project":"work"}"#
    );

    assert_eq!(agent.about("resume_approval", &proposal).await["code"], "confirmation_required");
    assert_eq!(alice.decide(&proposal, "approved").await.refusal(), (409, "wrong_mode"));
    assert_eq!(
        world.agent("alice", "other").await.about("confirm_action", &proposal).await["code"],
        "not_found"
    );
    assert!(quota.writes().is_empty());

    world.advance(Period::minutes(9));
    assert_eq!(agent.about("confirm_action", &proposal).await["status"], "succeeded");
    assert_eq!(agent.about("confirm_action", &proposal).await["status"], "succeeded");
    world.advance(Period::minutes(1));
    assert_eq!(agent.about("confirm_action", &late).await["code"], "expired");
    assert_eq!(
        (quota.writes().len(), world.count("confirmed").await, world.count("voted").await),
        (1, 1, 0)
    );
}

#[tokio::test]
async fn both_the_token_and_the_person_must_allow_the_class() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config_with_rule("class: quotas, mode: open")).await;
    world.add_account("alice", &["write:quotas", "write:other"]).await;
    let with = async |scopes| {
        let token = world
            .cli(&["token", "create", "--user", "alice", "--client", "c", "--scopes", scopes])
            .await
            .ok();
        Agent { url: world.url.clone(), token }
    };
    let call = set_call(json!({"project": "work", "limit": 1}));

    assert_eq!(
        with("write:other").await.reply("prepare_call", &call).await.refusal(),
        (403, "insufficient_scope")
    );
    let agent = with("write:quotas").await;
    assert_eq!(agent.call("prepare_call", &call).await["status"], "succeeded");

    let identity = &world.gateway().identity;
    let narrowed = countersign_aggregates::account::AccountChange::ScopesChanged {
        scopes: ["write:other"].into_iter().collect(),
    };
    identity
        .change(
            countersign_aggregates::Actor::Operator,
            identity.person_named("alice").await.unwrap().id,
            narrowed,
        )
        .await
        .unwrap();
    assert_eq!(agent.reply("prepare_call", &call).await.refusal(), (403, "insufficient_scope"));
    assert_eq!(quota.writes().len(), 1);
}

#[tokio::test]
async fn an_open_write_is_repeated_only_for_a_caller_who_got_the_first_answer() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config_with_rule("mode: open")).await;
    let (_, agent) = world.alice().await;
    let (first, second) = (agent.set_quota("heard", 1).await, agent.set_quota("heard", 1).await);
    assert_ne!(id(&first), id(&second));
    assert_eq!(quota.writes().len(), 2);

    let release = Arc::new(Notify::new());
    let held = release.clone();
    quota.misbehave(Request::is_write, move |_| held.clone().notified_owned());
    let call = tokio::spawn(
        agent.call_request("prepare_call", set_call(json!({"project": "cut", "limit": 1}))).send(),
    );
    eventually("the write arrives", async || quota.writes().len() == 3).await;
    call.abort();
    drop(call.await);
    // A round trip, so that the server has seen the connection close.
    agent.call("list_approvals", json!({})).await;
    release.notify_one();
    eventually("it has ended", async || world.count("execution_finished").await == 3).await;

    assert_eq!(agent.set_quota("cut", 1).await["status"], "succeeded");
    assert_eq!(quota.writes().len(), 3);
}

#[tokio::test]
async fn the_repeat_of_an_unknown_open_write_needs_review() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config_with_rule("mode: open")).await;
    let (alice, agent) = world.alice().await;
    quota.misbehave(Request::is_write, |_| async { axum::http::StatusCode::INTERNAL_SERVER_ERROR });
    let unknown = agent.set_quota("work", 20).await;
    quota.behave();

    let repeat = agent.set_quota("work", 20).await;
    assert_eq!(
        (&unknown["status"], &repeat["code"]),
        (&json!("unknown"), &json!("approval_pending"))
    );
    assert_eq!(quota.writes().len(), 1);
    assert_eq!(alice.approve(&repeat).await, "succeeded");
}

#[tokio::test]
async fn the_rest_form_takes_the_same_path() {
    let quota = Quota::start().await;
    let risky = "mode: confirm, approval: {risk_rules: [{when: 'args.limit > 100'}]}";
    let world = World::start(&quota.config_with_rule(risky)).await;
    let (alice, agent) = world.alice().await;
    let post = async |token: &str, path: &str, body: Value| {
        Reply::to(
            http()
                .post(format!("{}/api/v1/mcp/actions{path}", world.url))
                .bearer_auth(token)
                .json(&body),
        )
        .await
    };
    let set = |limit: Value| json!({"action": "acme/quota:quota.set", "arguments": {"project": "work", "limit": limit}});
    let confirm = async |proposal: &Value| {
        post(&agent.token, &format!("/{}/confirm", id(proposal)), json!({})).await
    };

    assert_eq!(post("no", "", set(json!(20))).await.refusal(), (401, "unauthenticated"));
    assert_eq!(
        alice.post("/api/v1/mcp/actions", set(json!(20))).await.refusal(),
        (401, "unauthenticated")
    );
    assert_eq!(post(&agent.token, "", set(json!("x"))).await.refusal(), (400, "invalid_arguments"));
    let held = post(&agent.token, "", set(json!(20))).await;
    assert_eq!(held.refusal(), (202, "confirmation_required"));
    assert_eq!(id(&agent.set_quota("work", 20).await), id(&held.json));
    assert_eq!(confirm(&held.json).await.refusal(), (200, "succeeded"));

    let reviewed = post(&agent.token, "", set(json!(200))).await.json;
    assert_eq!(confirm(&reviewed).await.refusal(), (202, "approval_pending"));
    assert_eq!(quota.writes().len(), 1);
}

#[tokio::test]
async fn an_open_write_whose_draft_moves_asks_for_a_confirmation() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config_with_rule("mode: open")).await;
    let (_, agent) = world.alice().await;
    quota.misbehave(Request::is_draft, |_| async {
        [("x-draft", "1".into()), ("x-draft-checksum", rand::random::<u64>().to_string())]
    });

    let proposal = agent.set_quota("work", 20).await;

    assert_eq!(
        (&proposal["code"], &proposal["changed"]),
        (&json!("confirmation_required"), &json!(true))
    );
    assert!(quota.writes().is_empty());
}

#[tokio::test]
async fn a_confirmed_write_that_was_refused_is_not_sent_behind_its_agents_back() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config_with_rule("mode: confirm")).await;
    let (_, agent) = world.alice().await;
    let proposal = agent.set_quota("work", 20).await;
    world.cli(&["stop", "--all"]).await.ok();
    assert_eq!(agent.about("confirm_action", &proposal).await["code"], "writes_stopped");

    world.cli(&["resume", "--all"]).await.ok();
    world.advance(Period::minutes(1));
    world.gateway().sweep().await.unwrap();

    assert_eq!(agent.about("approval_status", &proposal).await["next"], "resume_approval");
    assert!(quota.writes().is_empty());
    assert_eq!(agent.about("confirm_action", &proposal).await["status"], "succeeded");
}

#[tokio::test]
async fn the_operator_can_investigate_what_no_reviewer_can_see() {
    let quota = Quota::start().await;
    let rule = "mode: open, approval: {status_tool: quota.get, approvers: [{subjects: [gone]}]}";
    let world = World::start(&quota.config_with_rule(rule)).await;
    let (alice, agent) = world.alice().await;
    quota.misbehave(Request::is_write, |_| async { axum::http::StatusCode::BAD_GATEWAY });
    let unknown = agent.set_quota("work", 20).await;
    let investigate = async |id| {
        world
            .cli(&[
                "investigate",
                "--proposal",
                id,
                "--outcome",
                "not_applied",
                "--reason",
                "looked",
            ])
            .await
    };

    assert_eq!(alice.investigate(&unknown, "applied").await.refusal(), (403, "not_eligible"));
    let observed =
        alice.post(&format!("/api/v1/approvals/{}/observe", id(&unknown)), json!({})).await;
    assert_eq!(observed.refusal(), (403, "not_eligible"));
    investigate(id(&unknown)).await.ok();

    quota.behave();
    let repeat = agent.set_quota("work", 20).await;
    assert_eq!(repeat["status"], "succeeded");
    assert!(investigate(id(&repeat)).await.refused().contains("succeeded"));
    world.verify().await;
}

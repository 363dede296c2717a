//! The decision form: what it offers, and what it refuses.

use countersign::gateway::governance::{Changed, PageChange, PolicyChange};
use countersign_aggregates::{
    Mode, Period,
    account::SignInMethod,
    policy::{ModeSetting, Selector},
};

use super::{READY_YES, assert_has, choice, link, path, sign_in};
use crate::{
    outside::browser::Browser,
    support::{
        Reply,
        agent::id,
        quota::{Quota, Request},
        world::{PASSWORD, World},
    },
};

const APPROVE: [(&str, &str); 2] = [("decision", "approved"), ("ready_reason", READY_YES)];

#[tokio::test]
async fn a_rule_can_ask_for_the_target_and_a_written_reason_even_without_scripts() {
    let (quota, browser) = (Quota::start().await, Browser::launch());
    let rule = "approval: {type_to_approve: /project, require_written_reason: true}";
    let world = World::start(&quota.config_with_rule(rule)).await;
    let (alice, agent) = world.alice().await;
    let proposal = agent.set_quota("work", 20).await;
    let (call, typed) = (choice(&proposal), format!("typed-{}", id(&proposal)));
    let tapped = [APPROVE[0], APPROVE[1], ("call", &call), (&typed, "work")];
    assert_has(&alice.submit(&path(&proposal), &tapped).await.text, &["Policy asks for a reason"]);

    let page = browser.page_without_javascript().await;
    sign_in(&page, "alice", PASSWORD, link(&proposal)).await;
    assert_eq!(page.count("[name=ready_reason]").await, 0);
    page.fill("#reason", "agreed with the team").await;
    page.fill(".target input", "wrok").await;
    page.click("#approve").await;
    page.wait_for_text("Type the target exactly").await;
    page.fill(".target input", "work").await;
    page.press(".target input", "Enter").await;
    assert_eq!(agent.status(&proposal).await, "pending");
    page.click("#approve").await;
    page.wait_for_text("agreed with the team").await;
    crate::support::eventually("it is sent", async || quota.limit("work") == Some(20)).await;
}

#[tokio::test]
async fn a_form_that_is_incomplete_or_forged_decides_nothing() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (alice, agent) = world.alice().await;
    let (proposal, other) = (agent.set_quota("work", 20).await, agent.set_quota("home", 20).await);
    let (page, call, other) = (path(&proposal), choice(&proposal), choice(&other));
    let [approve, yes] = APPROVE;
    for (fields, status, sentence) in [
        (vec![approve, yes], 400, "Tick at least one call"),
        (vec![approve, ("call", &call)], 400, "The reason is required"),
        (
            vec![approve, ("call", &call), ("ready_reason", "Wrong target")],
            400,
            "no reason for that",
        ),
        (vec![yes, ("call", &call)], 400, "Choose a decision"),
        (vec![approve, yes, ("call", id(&proposal))], 400, "ID:DIGEST"),
        (vec![approve, yes, ("call", &other)], 404, "proposal on this page"),
    ] {
        let reply = alice.submit(&page, &fields).await;
        assert_eq!((reply.status, reply.text.contains(sentence)), (status, true), "{}", reply.text);
    }
    let no_token = alice.request(&page).form(&[approve, yes, ("call", &call)]);
    assert_eq!(Reply::to(no_token).await.status, 403);
    assert_eq!(world.count("voted").await, 0);

    let reject = [
        ("decision", "rejected"),
        ("call", &call),
        ("ready_reason", "Wrong values"),
        ("reason", "Try 15"),
    ];
    assert_eq!(alice.submit(&page, &reject).await.status, 303);
    assert_eq!(agent.about("approval_status", &proposal).await["reason"], "Wrong values. Try 15");
}

#[tokio::test]
async fn a_requester_sees_why_they_cannot_approve_and_can_cancel() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (dave, bob) = (world.person("dave", &[]).await, world.reviewer("bob").await);
    let agent = world.agent("dave", "assistant").await;
    let calls = agent.set_quotas(&["a", "b", "c"], 20).await;
    let page = path(&calls[0]);
    assert_has(&dave.get("/").await.text, &["Nothing waits for you", "quota.set"]);
    let shown = dave.get(&page).await.text;
    assert_has(
        &shown,
        &["id=\"cannot-approve\" disabled", "does not name you", "Cancel my request"],
    );

    let cancel =
        [("decision", "cancelled"), ("call", &choice(&calls[0])), ("ready_reason", "Not wanted")];
    assert_eq!(bob.submit(&page, &cancel).await.status, 403);
    assert_eq!(dave.submit(&page, &cancel).await.status, 303);
    dave.submit(&(path(&calls[1]) + "/discard"), &[("back", "/")]).await;
    bob.submit(&(path(&calls[2]) + "/discard"), &[("back", "/")]).await;
    for (call, status) in calls.iter().zip(["cancelled", "cancelled", "rejected"]) {
        assert_eq!(agent.status(call).await, status);
    }
}

#[tokio::test]
async fn a_call_that_waits_for_its_agent_can_be_sent_now_or_revoked() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config_with_rule("approval: {run: on_resume}")).await;
    let (alice, agent) = world.alice().await;
    let (now, later) = (agent.set_quota("now", 20).await, agent.set_quota("later", 20).await);
    assert_has(
        &alice.get(&path(&now)).await.text,
        &["no note of the agent asking", "Approve and send now"],
    );
    agent.status(&now).await;
    assert_has(&alice.get(&path(&now)).await.text, &["The agent was last seen asking"]);

    alice.submit(&path(&now), &[("send_now", "true"), APPROVE[1], ("call", &choice(&now))]).await;
    crate::support::eventually("it is sent", async || quota.limit("now") == Some(20)).await;
    alice.approve(&later).await;
    assert_has(&alice.get(&path(&later)).await.text, &["Revoke the approval"]);
    let revoke = [("decision", "revoked"), ("reason", "no"), ("call", &choice(&later))];
    alice.submit(&path(&later), &revoke).await;
    assert_eq!(agent.status(&later).await, "revoked");
}

#[tokio::test]
async fn a_draft_turns_amber_with_age_and_red_when_it_fails() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (alice, agent) = world.alice().await;
    let page = path(&agent.set_quota("work", 20).await);
    let draft_again = async || alice.submit(&format!("{page}/draft"), &[("back", &page)]).await;
    world.advance(Period::minutes(31));
    assert_has(&alice.get(&page).await.text, &["badge warn\">Draft expired", "id=\"approve\""]);
    draft_again().await;
    assert_has(&alice.get(&page).await.text, &["badge good\">✓ Draft passed"]);
    quota.misbehave(Request::is_draft, async |_| (http::StatusCode::CONFLICT, "it is locked"));
    draft_again().await;
    let shown = alice.get(&page).await.text;
    assert_has(&shown, &["badge bad\">✕ Draft failed", "it is locked", "cannot-approve"]);
}

#[tokio::test]
async fn a_confirmation_is_never_called_a_review() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config_with_rule("mode: confirm")).await;
    let (alice, agent) = world.alice().await;
    let proposal = agent.set_quota("work", 20).await;
    let waiting = alice.get(&path(&proposal)).await.text;
    agent.about("confirm_action", &proposal).await;
    let done = alice.get(&path(&proposal)).await.text;
    assert_has(&waiting, &["Waiting for its requester"]);
    assert_has(&done, &["own confirmation", "Applied"]);
    for page in [waiting, done] {
        let main = page.split_once("<main>").unwrap().1.to_lowercase();
        assert!(!main.contains("review") && !main.contains("approve"), "{main}");
    }
}

#[tokio::test]
async fn a_change_of_policy_shows_its_before_and_after() {
    let quota = Quota::start().await;
    let config = quota.config("") + "admin: {approvals: {policy_changes: {enabled: true}}}";
    let world = World::start(&config).await;
    world.add_account("root", &["countersign:admin"]).await;
    let (security, gateway) =
        (world.person("sam", &["countersign:security"]).await, world.gateway());
    let root = gateway.identity.person_named("root").await.unwrap().id;
    let root = gateway.identity.start_session(root, SignInMethod::Password).await.unwrap().actor;
    let selector = Selector::Action { upstream: "acme/quota".into(), action: "quota.set".into() };
    let generation = gateway.current_catalog().await.unwrap().generation;
    let change = PolicyChange::SetModes(PageChange {
        generation,
        settings: vec![ModeSetting { selector, mode: Mode::Approve }],
        rules: Default::default(),
    });
    let Ok(Changed::Proposed(id)) = gateway.change_policy(root, change, Some("Pin it")).await
    else {
        panic!("it was not proposed");
    };
    let shown = security.get(&format!("/approvals/{id}")).await.text;
    assert_has(&shown, &["Change the policy", "<ins>", "requester's words", "make 1 change"]);
}

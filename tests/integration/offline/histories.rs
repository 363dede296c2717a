//! Honest histories that are out of the ordinary, which `verify` must not take for forgeries.

use axum::http::StatusCode;
use countersign::{
    gateway::governance::{Changed, PageChange, PolicyChange},
    ledger::new_id,
};
use countersign_aggregates::{
    Change, Hash, Mode,
    group::{GroupChange, Proposal},
    policy::{ModeSetting, Selector},
};
use serde_json::json;

use super::scene::newest_session;
use crate::support::{quota::Quota, world::World};

#[tokio::test]
async fn a_drafts_read_and_a_repeat_of_an_unknown_follow_from_the_policy() {
    let quota = Quota::start().await;
    let rule = "mode: open, approval: {read_before: {tool: quota.get}}";
    let world = World::start(&quota.config_with_rule(rule)).await;
    let (alice, agent) = world.alice().await;
    quota.misbehave(|it| it.is_write(), |_| async { StatusCode::BAD_GATEWAY });
    assert_eq!(agent.set_quota("work", 20).await["status"], "unknown");
    quota.behave();
    let repeat = world.agent("alice", "other").await.set_quota("work", 20).await;
    assert_eq!(alice.approve(&repeat).await, "succeeded");

    let verdict = world.verify().await.to_string();
    assert!(verdict.contains("requirements of 2 proposals follow"), "{verdict}");
    let mut forger = world.forger().await;
    let at = forger.all("proposed")[0];
    forger.edit(at, |it| it["requirement"]["requester_scopes"] = json!(["write:general"]));
    forger.with_contents = true;
    assert_eq!(forger.export().finding(&[]).await, (Some(at as u64), "policy_mismatch".into()));
}

#[tokio::test]
async fn a_governed_change_must_be_the_one_that_was_approved() {
    let quota = Quota::start().await;
    let governed = "admin: {approvals: {policy_changes: {enabled: true}}}\n";
    let world = World::start(&(quota.config("") + governed)).await;
    let (_, agent) = world.alice().await;
    agent.set_quota("work", 20).await;
    let sam = world.person("sam", &["countersign:security"]).await;
    world.person("ada", &["countersign:admin"]).await;
    let change = async |generation, mode| {
        let selector = Selector::Class { class: "general".into(), upstream: None };
        let settings = vec![ModeSetting { selector, mode }];
        let change =
            PolicyChange::SetModes(PageChange { generation, settings, rules: Default::default() });
        world.gateway().change_policy(newest_session(&world).await, change, None).await.unwrap()
    };
    assert!(matches!(change(1, Mode::Off).await, Changed::Applied));
    let Changed::Proposed(id) = change(2, Mode::Approve).await else { panic!("it was applied") };
    let mut proposal = json!({"approval_id": id});
    proposal["digest"] = sam.detail(&proposal).await["digest"].take();
    assert_eq!(sam.approve(&proposal).await, "succeeded");
    world.verify().await;

    let mut forger = world.forger().await;
    let at = forger.last("generation_started");
    forger.edit_contents(at, |it| it["page"][0]["mode"] = "open".into());
    forger.with_contents = true;
    assert_eq!(forger.export().finding(&[]).await, (Some(at as u64), "policy_mismatch".into()));
}

#[tokio::test]
async fn a_note_on_a_long_forgotten_group_is_said_to_be_unchecked() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (_, agent) = world.alice().await;
    agent.about("cancel_approval", &agent.set_quota("work", 20).await).await;
    let mut forger = world.forger().await;
    let first = forger.events[forger.last("proposed")].clone();
    let Change::Group(GroupChange::Proposed(original)) = &first.change else { panic!() };
    for _ in 0..10_000 {
        let (id, end) = (new_id(), forger.events.len());
        let proposal = Proposal { id, ..(**original).clone() };
        let changes =
            [GroupChange::Proposed(proposal.into()), GroupChange::Cancelled { calls: vec![id] }];
        for (at, change) in (end..).zip(changes) {
            forger.insert(at, first.actor, id, Change::Group(change));
        }
        forger.events[end].content = Some(Hash::default());
    }
    let note = Change::Group(GroupChange::Explained { call: first.stream });
    forger.insert(forger.events.len(), first.actor, first.stream, note);

    let export = forger.export();
    let said = export.run("verify", &[]).await.ok();
    assert!(said.contains("1 notes are on proposals that had ended long before"), "{said}");
}

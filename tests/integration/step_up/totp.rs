//! Step-up by password and code, and what every step-up is bound to.

use countersign_aggregates::{Actor, Period, account::AccountChange};
use serde_json::json;

use super::{PASSKEY, STEP_UP, Scene};
use crate::support::{
    Reply,
    agent::id,
    http,
    person::Person,
    world::{PASSWORD, free_address},
};

const REQUIRED: (u16, &str) = (403, "step_up_required");

#[tokio::test]
async fn a_step_up_is_needed_and_is_not_an_approval() {
    let Scene { quota, world, alice, agent, proposal } = Scene::start(STEP_UP).await;
    assert_eq!(alice.decide(&proposal, "approved").await.refusal(), REQUIRED);
    assert_eq!(alice.step_up(&proposal, json!({})).await.ok()["methods"], json!([]));
    let app = alice.enrol_app(&world).await;

    let offer = alice.step_up(&proposal, json!({})).await.ok();
    assert_eq!(offer["methods"], json!(["password_and_totp"]));
    let address = free_address();
    let other = world.replica(address).await;
    alice.at(address).step_up(&proposal, app.proof(&world)).await.ok();
    assert_eq!((agent.status(&proposal).await.as_str(), quota.writes().len()), ("pending", 0));

    assert_eq!(alice.approve(&proposal).await, "succeeded");
    assert_eq!(quota.limit("work"), Some(20));
    other.stop().await;
}

#[tokio::test]
async fn a_step_up_is_not_good_late_in_another_session_or_for_another_call() {
    let Scene { quota, world, alice, agent, proposal } = Scene::start(STEP_UP).await;
    let (app, other_call) = (alice.enrol_app(&world).await, agent.set_quota("home", 30).await);
    let other_session = Person::sign_in(&world.url, "alice", PASSWORD).await;

    alice.step_up(&proposal, app.proof(&world)).await.ok();
    assert_eq!(other_session.decide(&proposal, "approved").await.refusal(), REQUIRED);
    assert_eq!(alice.decide(&other_call, "approved").await.refusal(), REQUIRED);
    world.advance(Period::minutes(2));
    assert_eq!(alice.decide(&proposal, "approved").await.refusal(), REQUIRED);
    assert!(quota.writes().is_empty());

    alice.step_up(&proposal, app.proof(&world)).await.ok();
    world.advance(Period::seconds(70));
    assert_eq!(alice.approve(&proposal).await, "succeeded");
}

#[tokio::test]
async fn a_step_up_is_not_good_for_a_new_digest() {
    let Scene { quota, world, alice, proposal, .. } = Scene::start(STEP_UP).await;
    let app = alice.enrol_app(&world).await;
    alice.step_up(&proposal, app.proof(&world)).await.ok();

    quota.set("work", 15);
    let path = format!("/api/v1/approvals/{}/draft", id(&proposal));
    let mut redrafted = proposal.clone();
    redrafted["digest"] = alice.post(&path, json!({})).await.ok()["digest"].take();
    assert_eq!(alice.decide(&redrafted, "approved").await.refusal(), REQUIRED);
    assert_eq!(
        alice.step_up(&proposal, app.proof(&world)).await.refusal(),
        (409, "digest_mismatch")
    );
}

#[tokio::test]
async fn a_step_up_cannot_be_used_twice() {
    let rule = "approval: {require_step_up: true, required_approvals: 2, run: on_resume}";
    let Scene { world, agent, proposal, .. } = Scene::start(rule).await;
    let (bob, carol) = (world.reviewer("bob").await, world.reviewer("carol").await);
    let (bobs, carols) = (bob.enrol_app(&world).await, carol.enrol_app(&world).await);
    bob.step_up(&proposal, bobs.proof(&world)).await.ok();
    assert_eq!(bob.approve(&proposal).await, "pending");
    carol.step_up(&proposal, carols.proof(&world)).await.ok();
    assert_eq!(carol.approve(&proposal).await, "approved");

    // Bob loses his standing, which clears the votes and leaves the digest as it was.
    let identity = &world.gateway().identity;
    let disable = AccountChange::AccountDisabled;
    let bob = identity.person_named("bob").await.unwrap().id;
    identity.change(Actor::Operator, bob, disable).await.unwrap();
    agent.about("resume_approval", &proposal).await;
    assert_eq!(agent.status(&proposal).await, "pending");
    assert_eq!(carol.decide(&proposal, "approved").await.refusal(), REQUIRED);
}

#[tokio::test]
async fn each_code_works_once_and_five_failures_lock_the_account() {
    let Scene { world, alice, proposal, .. } = Scene::start(STEP_UP).await;
    let app = alice.enrol_app(&world).await;
    let proof = app.proof(&world);
    alice.step_up(&proposal, proof.clone()).await.ok();
    assert_eq!(alice.step_up(&proposal, proof).await.refusal(), (409, "already_used"));

    let (right, far) = (app.code(&world, 1), app.code(&world, 4));
    let wrong = [("not the password", &*right), (PASSWORD, &far), (PASSWORD, ""), (PASSWORD, "x")];
    for (password, code) in wrong.into_iter().chain([(PASSWORD, &*app.code(&world, -2))]) {
        let proof = json!({"method": "password_and_totp", "password": password, "code": code});
        assert_eq!(alice.step_up(&proposal, proof).await.refusal(), (401, "wrong_credentials"));
    }
    assert_eq!(
        alice.step_up(&proposal, app.proof(&world)).await.refusal(),
        (429, "account_locked")
    );
    let signing_in = Person::try_sign_in(&world.url, "alice", PASSWORD).await;
    assert_eq!(signing_in.refusal(), (429, "account_locked"));

    world.advance(Period::minutes(5));
    let ahead =
        json!({"method": "password_and_totp", "password": PASSWORD, "code": app.code(&world, 1)});
    alice.step_up(&proposal, ahead).await.ok();
}

#[tokio::test]
async fn only_someone_who_may_vote_can_step_up() {
    let rule = "approval: {require_step_up: true, require_different_reviewer: true}";
    let Scene { world, alice, agent, proposal, .. } = Scene::start(rule).await;
    let admin = world.person("root", &["countersign:admin"]).await;
    let (own, admins) = (alice.enrol_app(&world).await, admin.enrol_app(&world).await);

    assert_eq!(alice.step_up(&proposal, own.proof(&world)).await.refusal(), (403, "self_approval"));
    assert_eq!(admin.step_up(&proposal, admins.proof(&world)).await.refusal(), (404, "not_found"));
    let url = format!("{}/api/v1/approvals/{}/verify", world.url, id(&proposal));
    let by_token = Reply::to(http().post(&url).bearer_auth(&agent.token).json(&json!({}))).await;
    assert_eq!(by_token.refusal(), (403, "session_required"));
    let forged =
        Reply::to(http().post(&url).header("cookie", &alice.cookie).json(&json!({}))).await;
    assert_eq!(forged.refusal(), (403, "cross_site_request"));
    assert_eq!(world.count("stepped_up").await, 0);
}

#[tokio::test]
async fn a_code_will_not_do_where_the_rule_or_the_file_excludes_it() {
    let Scene { quota, mut world, alice, agent, proposal } = Scene::start(PASSKEY).await;
    let app = alice.enrol_app(&world).await;
    assert_eq!(
        alice.step_up(&proposal, app.proof(&world)).await.refusal(),
        (403, "passkey_required")
    );

    let without = "admin: {approvals: {step_up_acr_values: []}}\n";
    world.restart_with(&format!("{without}{}", quota.config_with_rule(STEP_UP))).await;
    let proposal = agent.set_quota("home", 30).await;
    assert_eq!(alice.step_up(&proposal, json!({})).await.ok()["methods"], json!([]));
    assert_eq!(
        alice.step_up(&proposal, app.proof(&world)).await.refusal(),
        (403, "passkey_required")
    );
    let oidc = alice.step_up(&proposal, json!({"method": "oidc"})).await;
    assert_eq!(oidc.refusal(), (400, "invalid_request"));
}

//! Quorum counts people, and counts them again before the send.

use countersign_aggregates::{Actor, account::AccountChange, scopes::Scopes};
use serde_json::json;

use crate::support::{
    Reply,
    agent::id,
    eventually, http,
    person::Person,
    quota::Quota,
    world::{PASSWORD, World},
};

async fn change(world: &World, name: &str, change: AccountChange) {
    let identity = &world.gateway().identity;
    identity
        .change(Actor::Operator, identity.person_named(name).await.unwrap().id, change)
        .await
        .unwrap();
}

#[tokio::test]
async fn the_requester_her_agent_and_one_reviewer_twice_count_as_one() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config_with_rule("approval: {required_approvals: 2}")).await;
    let (alice, agent) = world.alice().await;
    let (bob, bob_again) =
        (world.reviewer("bob").await, Person::sign_in(&world.url, "bob", PASSWORD).await);
    let proposal = agent.set_quota("work", 20).await;

    assert_eq!(alice.decide(&proposal, "approved").await.refusal(), (403, "self_approval"));
    let by_token = http()
        .post(format!("{}/api/v1/approvals/{}", world.url, id(&proposal)))
        .bearer_auth(&agent.token);
    let vote = json!({"decision": "approved", "reason": "me", "digest": proposal["digest"]});
    assert_eq!(Reply::to(by_token.json(&vote)).await.refusal(), (403, "session_required"));
    assert_eq!(bob.approve(&proposal).await, "pending");
    assert_eq!(bob_again.decide(&proposal, "approved").await.refusal(), (409, "already_voted"));

    assert_eq!(
        agent.about("approval_status", &proposal).await["votes"],
        json!({"given": 1, "needed": 2})
    );
    assert!(quota.writes().is_empty());
    assert_eq!(world.reviewer("carol").await.approve(&proposal).await, "succeeded");
}

#[tokio::test]
async fn votes_that_race_reach_a_quorum_of_three_and_send_once() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config_with_rule("approval: {required_approvals: 3}")).await;
    let (_, agent) = world.alice().await;
    let reviewers =
        [world.reviewer("b").await, world.reviewer("c").await, world.reviewer("d").await];
    let (vetoed, proposal) =
        (agent.set_quota("vetoed", 1).await, agent.set_quota("work", 20).await);

    assert_eq!(
        [reviewers[0].approve(&vetoed).await, reviewers[1].approve(&vetoed).await],
        ["pending"; 2]
    );
    assert_eq!(reviewers[2].decide(&vetoed, "rejected").await.ok()["status"], "rejected");
    futures::future::join_all(reviewers.iter().map(|it| it.approve(&proposal))).await;

    eventually("it is sent", async || agent.status(&proposal).await == "succeeded").await;
    assert_eq!(quota.writes().len(), 1);
}

#[tokio::test]
async fn a_rule_can_bar_the_requester_from_a_quorum_of_one() {
    let quota = Quota::start().await;
    let world =
        World::start(&quota.config_with_rule("approval: {require_different_reviewer: true}")).await;
    let (alice, agent) = world.alice().await;
    let proposal = agent.set_quota("work", 20).await;

    assert_eq!(alice.decide(&proposal, "approved").await.refusal(), (403, "self_approval"));
    assert_eq!(world.reviewer("bob").await.approve(&proposal).await, "succeeded");
}

#[tokio::test]
async fn one_from_each_group_means_different_people() {
    let quota = Quota::start().await;
    let groups = "admin: {approvals: {groups: {dba: [both, dba], security: [both, guard]}}}";
    let world = World::start(
        &(quota.config_with_rule("approval: {one_from_each: [dba, security]}") + groups),
    )
    .await;
    let (_, agent) = world.alice().await;
    let [both, dba, neither] = [
        world.reviewer("both").await,
        world.reviewer("dba").await,
        world.reviewer("neither").await,
    ];
    let proposal = agent.set_quota("work", 20).await;

    assert_eq!([both.approve(&proposal).await, neither.approve(&proposal).await], ["pending"; 2]);
    // Whoever is in both must now give up the first seat and take the second.
    assert_eq!(dba.approve(&proposal).await, "succeeded");
}

#[tokio::test]
async fn a_voter_who_lost_their_standing_no_longer_counts() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config_with_rule("approval: {run: on_resume}")).await;
    let (alice, agent) = world.alice().await;

    let no_scopes = AccountChange::ScopesChanged { scopes: Scopes::default() };
    for (name, loss) in [("bob", AccountChange::AccountDisabled), ("carol", no_scopes)] {
        let proposal = agent.set_quota(name, 20).await;
        world.reviewer(name).await.approve(&proposal).await;
        change(&world, name, loss).await;

        let answer = agent.about("resume_approval", &proposal).await;
        assert_eq!((&answer["status"], &answer["votes"]["given"]), (&json!("pending"), &json!(0)));
        assert_eq!(quota.limit(name), None);
        alice.approve(&proposal).await;
        assert_eq!(agent.about("resume_approval", &proposal).await["status"], "succeeded");
    }
}

#[tokio::test]
async fn a_requester_who_lost_a_scope_or_a_token_sends_nothing() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let reviewer = world.reviewer("reviewer").await;

    for name in ["narrowed", "revoked"] {
        world.add_account(name, &[]).await;
        let agent = world.agent(name, "assistant").await;
        let proposal = agent.set_quota(name, 20).await;
        let token = world.gateway().identity.caller(&agent.token).await.unwrap().token().id;
        let loss = match name {
            "narrowed" => AccountChange::ScopesChanged { scopes: Scopes::one("read:*") },
            _ => AccountChange::TokenRevoked { token },
        };
        change(&world, name, loss).await;

        assert_eq!(reviewer.approve(&proposal).await, "approved");
        if name == "narrowed" {
            assert_eq!(
                agent.about("resume_approval", &proposal).await["code"],
                "requester_lost_authority"
            );
        }
    }
    assert!(quota.writes().is_empty());
}

#[tokio::test]
async fn the_rate_limit_holds_for_a_resume_too() {
    let quota = Quota::start().await;
    let config =
        quota.config_with_rule("approval: {run: on_resume}") + "limits: {requests_per_second: 2}";
    let world = World::start(&config).await;
    let (alice, agent) = world.alice().await;
    let proposal = agent.set_quota("work", 20).await;
    alice.approve(&proposal).await;

    let resume = || agent.reply("resume_approval", json!({"approval_id": id(&proposal)}));
    let replies = futures::future::join_all((0..40).map(|_| resume())).await;

    assert!(replies.iter().any(|reply| reply.refusal() == (429, "rate_limited")));
    assert_eq!(quota.writes().len(), 1);
}

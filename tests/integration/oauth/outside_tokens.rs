//! Agents that bring a JWT of the identity provider's.

use countersign_aggregates::{Period, scopes::Scopes};
use futures::future::join_all;
use serde_json::json;

use super::provider::{AUDIENCE, Company, config};
use crate::support::{Reply, agent::Agent, http, quota::set_call};

const RULE: &str = "effect: write";

#[tokio::test]
async fn a_jwt_is_recorded_once_and_its_proposal_outlives_it() {
    let company = Company::start(RULE).await;
    let (agent, newer) = (company.agent(json!({})).await, company.agent(json!({})).await);
    let Company { world, quota, issuer, .. } = &company;
    let path = "/.well-known/oauth-protected-resource";
    let metadata = Reply::to(http().get(format!("{}{path}", world.url))).await.ok();
    assert_eq!(metadata["authorization_servers"], json!([world.url, issuer]));

    assert_eq!(join_all((0..8).map(|_| agent.standing())).await, [200; 8]);
    let proposal = agent.set_quota("work", 20).await;
    assert_eq!(newer.status(&proposal).await, "pending");
    assert_eq!((world.count("account_added").await, world.count("token_issued").await), (1, 1));
    let person = world.gateway().identity.person_named("u-1").await.unwrap();
    assert_eq!(person.scopes, Scopes::from_iter(["read:*", "write:*"]));
    let listing = http().get(format!("{}/api/v1/approvals", world.url)).bearer_auth(&agent.token);
    assert_eq!(Reply::to(listing).await.refusal(), (403, "session_required"));

    world.advance(Period::minutes(11));
    assert_eq!(agent.standing().await, 401);
    assert_eq!(world.reviewer("alice").await.approve(&proposal).await, "succeeded");
    assert!(quota.requests().iter().all(|it| !format!("{it:?}").contains(&agent.token)));
}

#[tokio::test]
async fn a_jwt_that_is_wrong_in_any_way_is_refused_and_records_nothing() {
    let mut company = Company::start(RULE).await;
    company.world.add_account("alice", &[]).await;
    let events = company.world.events().await.len();
    for wrong in [
        json!({"aud": "https://other.example/mcp"}),
        json!({"aud": "countersign"}),
        json!({"changed": {"aud": [AUDIENCE, "countersign"]}}),
        json!({"changed": {"iss": "https://other.example"}}),
        json!({"changed": {"exp": 1}}),
        json!({"changed": {"exp": null}}),
        json!({"changed": {"nbf": 99_999_999_999_u64}}),
        json!({"changed": {"client_id": null}}),
        json!({"groups": ["strangers"]}),
        json!({"groups": null}),
        json!({"sub": "alice"}),
    ] {
        assert_eq!(company.agent(wrong.clone()).await.standing().await, 401, "{wrong}");
    }
    let (good, other) = (company.agent(json!({})).await, company.agent(json!({})).await);
    let [header, claims, _] = good.token.split('.').collect::<Vec<_>>()[..] else { panic!() };
    let signature = other.token.rsplit('.').next().unwrap();
    let (unsigned, shared_secret) = ("eyJhbGciOiJub25lIn0", "eyJhbGciOiJIUzI1NiJ9");
    for parts in
        [[header, claims, signature], [unsigned, claims, ""], [shared_secret, claims, signature]]
    {
        assert_eq!(Agent { token: parts.join("."), ..good.clone() }.standing().await, 401);
    }
    assert_eq!(company.world.events().await.len(), events);
    assert_eq!(good.standing().await, 200);

    let without_audience =
        config(&company.issuer, &company.quota, RULE).replace("agent_audience", "# agent_audience");
    company.world.restart_with(&without_audience).await;
    assert_eq!(good.standing().await, 401);
}

#[tokio::test]
async fn both_the_scope_claim_and_the_groups_bound_a_jwt() {
    let company = Company::start(RULE).await;
    let call = set_call(json!({"project": "work", "limit": 20}));
    for (token, status) in [
        (json!({"scope": "read:* countersign:approve"}), 403),
        (json!({"groups": null}), 200),
        (json!({"groups": ["readers"], "scope": "read:acme/quota write:general"}), 403),
        (json!({"groups": null}), 403),
    ] {
        let reply = company.agent(token.clone()).await.reply("prepare_call", &call).await;
        assert_eq!(reply.status, status, "{token}");
    }
}

#[tokio::test]
async fn a_new_key_is_learnt_and_a_withdrawn_one_forgotten() {
    let company = Company::start(RULE).await;
    let old = company.agent(json!({})).await;
    assert_eq!(old.standing().await, 200);

    company.use_a_new_key().await;
    company.world.advance(Period::seconds(10));
    assert_eq!(company.agent(json!({})).await.standing().await, 200);
    assert_eq!(old.standing().await, 401);
}

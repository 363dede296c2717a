//! Discovery, registration, codes and refresh tokens.

use countersign_aggregates::Period;
use futures::future::join_all;
use serde_json::json;

use super::app::{App, REDIRECT, error, values};
use crate::support::{
    Reply,
    agent::{Agent, id},
    http,
    quota::Quota,
    world::{World, free_address},
};

const INVALID_GRANT: (u16, &str) = (400, "invalid_grant");

#[tokio::test]
async fn a_challenge_leads_to_metadata_that_any_page_may_read() {
    let world = World::start("").await;
    let refused = Reply::to(http().post(format!("{}/mcp", world.url))).await;
    assert_eq!(refused.status, 401);
    let link = refused.headers["www-authenticate"].to_str().unwrap().split('"').nth(1).unwrap();

    let resource = Reply::to(http().get(link)).await;
    assert_eq!(resource.headers["access-control-allow-origin"], "*");
    assert_eq!(resource.json["resource"], format!("{}/mcp", world.url));
    assert_eq!(resource.json["authorization_servers"], json!([world.url]));
    let path = "/.well-known/oauth-authorization-server";
    let server = Reply::to(http().get(format!("{}{path}", world.url))).await.ok();
    assert_eq!(server["issuer"], world.url);
    assert_eq!(server["code_challenge_methods_supported"], json!(["S256"]));
}

#[tokio::test]
async fn registration_refuses_unsafe_metadata_and_floods_and_stores_nothing() {
    let world = World::start("").await;
    let events = world.events().await.len();
    let long = format!("https://app.example/{}", "a".repeat(1000));
    for uri in ["http://app.example/", "javascript:alert(1)", "https://app.example/#a", &long] {
        let reply = world.register(json!({"redirect_uris": [uri]})).await;
        assert_eq!(error(&reply), (400, "invalid_redirect_uri"), "{uri}");
    }
    for metadata in [json!({"client_name": "a\nb", "redirect_uris": [REDIRECT]}), json!("text")] {
        assert_eq!(error(&world.register(metadata).await), (400, "invalid_client_metadata"));
    }
    let mixed = json!({"client_id": "mine", "redirect_uris": ["editor://back", REDIRECT]});
    let client = world.register(mixed.clone()).await.ok();
    assert_eq!(client["redirect_uris"], json!([REDIRECT]));
    assert_ne!(client["client_id"], "mine");

    let flood = join_all((0..60).map(|_| world.register(mixed.clone()))).await;
    assert!(flood.iter().any(|reply| error(reply) == (429, "temporarily_unavailable")));
    assert_eq!(world.events().await.len(), events);
}

#[tokio::test]
async fn a_code_is_bound_to_its_client_verifier_redirect_resource_and_time() {
    let world = World::start("").await;
    let (alice, app) = (world.reviewer("alice").await, world.app("Editor").await);
    let (code, other) = (app.code(&alice, &[]).await, world.app("Editor").await);

    for (wrong, expected) in [
        (("client_id", &*other.client_id), "invalid_grant"),
        (("code_verifier", "another"), "invalid_grant"),
        (("redirect_uri", "http://127.0.0.1:4001/callback"), "invalid_grant"),
        (("code", &code[..code.len() - 4]), "invalid_grant"),
        (("resource", "https://other.example/mcp"), "invalid_target"),
        (("grant_type", "password"), "unsupported_grant_type"),
    ] {
        assert_eq!(error(&app.redeem(&code, &[wrong]).await), (400, expected), "{wrong:?}");
    }
    assert_eq!(world.count("token_issued").await, 0);
    let tokens = app.redeem(&code, &[("resource", &format!("{}/mcp", world.url))]).await.ok();
    assert_eq!(app.agent(&tokens).standing().await, 200);

    let late = app.code(&alice, &[]).await;
    world.advance(Period::minutes(5));
    assert_eq!(error(&app.redeem(&late, &[]).await), INVALID_GRANT);
}

#[tokio::test]
async fn a_code_that_comes_twice_ends_its_token_at_any_replica() {
    let world = World::start("").await;
    let (alice, app) = (world.reviewer("alice").await, world.app("Editor").await);
    let address = free_address();
    let _replica = world.replica(address).await;
    let there = App { url: format!("http://{address}"), ..app.clone() };
    let code = app.code(&alice, &[]).await;
    let agent = app.agent(&there.redeem(&code, &[]).await.ok());

    assert_eq!(error(&app.redeem(&code, &[("code_verifier", "a guess")]).await), INVALID_GRANT);
    assert_eq!(agent.standing().await, 200);
    assert_eq!(error(&app.redeem(&code, &[]).await), INVALID_GRANT);
    assert_eq!(agent.standing().await, 401);
    assert_eq!(error(&app.redeem(&code, &[]).await), INVALID_GRANT);
}

#[tokio::test]
async fn refresh_tokens_rotate_and_only_a_genuine_reuse_ends_the_token() {
    let world = World::start("").await;
    let (alice, app) = (world.reviewer("alice").await, world.app("Editor").await);
    let first = app.connect(&alice, &[]).await;
    world.advance(Period::hours(1));
    assert_eq!(app.agent(&first).standing().await, 401);
    let second = app.refresh(&first).await.ok();
    let third = app.refresh(&second).await.ok();
    assert_eq!(app.agent(&second).standing().await, 401);

    let genuine = third["refresh_token"].as_str().unwrap();
    let forged = genuine.replacen("cs_refresh_", "cs_refresh_AAAA", 1);
    for text in [&forged, third["access_token"].as_str().unwrap()] {
        assert_eq!(error(&app.refresh(&json!({"refresh_token": text})).await), INVALID_GRANT);
    }
    assert_eq!(error(&world.app("Editor").await.refresh(&third).await), INVALID_GRANT);
    assert_eq!(Agent { url: world.url.clone(), token: genuine.into() }.standing().await, 401);
    assert_eq!(app.agent(&third).standing().await, 200);

    assert_eq!(error(&app.refresh(&first).await), INVALID_GRANT);
    assert_eq!(app.agent(&third).standing().await, 401);
    assert_eq!(error(&app.refresh(&third).await), INVALID_GRANT);
}

#[tokio::test]
async fn a_client_ends_after_thirty_idle_days() {
    let world = World::start("").await;
    let (alice, app) = (world.reviewer("alice").await, world.app("Editor").await);
    let mut tokens = app.connect(&alice, &[]).await;
    for _ in 0..2 {
        world.advance(Period::hours(29 * 24));
        tokens = app.refresh(&tokens).await.ok();
    }
    world.advance(Period::hours(30 * 24));
    assert_eq!(error(&app.refresh(&tokens).await), INVALID_GRANT);
}

#[tokio::test]
async fn a_client_cannot_pass_for_another_by_taking_its_name() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (alice, assistant) = world.alice().await;
    let (app, twin) = (world.app("assistant").await, world.app("assistant").await);
    let agent = app.agent(&app.connect(&alice, &[]).await);
    let proposal = agent.set_quota("work", 20).await;

    for other in [assistant, twin.agent(&twin.connect(&alice, &[]).await)] {
        assert_eq!(other.about("approval_status", &proposal).await["code"], "not_found");
    }
    assert_eq!(app.agent(&app.connect(&alice, &[]).await).status(&proposal).await, "pending");
    assert_eq!(alice.approve(&proposal).await, "succeeded");
    let client = quota.writes()[0].headers["x-countersign-client"].clone();
    assert!(client.to_str().unwrap().starts_with("assistant%20(unverified%20"), "{client:?}");
}

#[tokio::test]
async fn a_token_is_no_session_and_a_session_is_no_token() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (alice, app) = (world.reviewer("alice").await, world.app("Editor").await);
    let agent = app.agent(&app.connect(&alice, &[]).await);
    let proposal = agent.set_quota("work", 20).await;

    let vote = json!({"decision": "approved", "reason": "mine", "digest": proposal["digest"]});
    let request = http().post(format!("{}/api/v1/approvals/{}", world.url, id(&proposal)));
    let refused = Reply::to(request.bearer_auth(&agent.token).json(&vote)).await;
    assert_eq!(refused.refusal(), (403, "session_required"));
    let (cookie, session) = alice.cookie.split_once('=').unwrap();
    let request = http().get(format!("{}/api/v1/approvals", world.url));
    let refused = Reply::to(request.header("cookie", format!("{cookie}={}", agent.token))).await;
    assert_eq!(refused.status, 401);
    assert_eq!(Agent { token: session.into(), ..agent }.standing().await, 401);
}

#[tokio::test]
async fn a_person_sees_and_revokes_only_their_own_clients() {
    let world = World::start("").await;
    let ((alice, fixed), bob) = (world.alice().await, world.reviewer("bob").await);
    let app = world.app("<b>Editor</b>").await;
    let tokens = app.connect(&alice, &[]).await;
    let page = alice.get("/clients").await;
    assert!(page.text.contains("Static token") && page.text.contains("Editor"), "{}", page.text);
    assert!(!page.text.contains("<b>"));
    assert!(values(&bob.get("/clients").await, "token").is_empty());

    for (token, agent) in values(&page, "token").iter().zip([app.agent(&tokens), fixed]) {
        assert_eq!(bob.submit("/clients/revoke", &[("token", token)]).await.status, 404);
        assert_eq!(agent.standing().await, 200);
        assert_eq!(alice.submit("/clients/revoke", &[("token", token)]).await.status, 303);
        assert_eq!(agent.standing().await, 401);
    }
    assert_eq!(error(&app.refresh(&tokens).await), INVALID_GRANT);
    assert_eq!(world.count("token_revoked").await, 2);
}

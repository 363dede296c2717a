//! What the consent page offers, and what it refuses to ask.

use serde_json::json;

use super::app::{App, answer, error, returned, values};
use crate::support::{
    Reply, http,
    quota::{Quota, set_call},
    world::World,
};

const RULE: &str = "class: limits, required_scopes: [quota:edit]";

#[tokio::test]
async fn the_offer_is_what_was_asked_or_everything_and_never_more_than_the_person_has() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config_with_rule(RULE)).await;
    let alice = world.person("alice", &["countersign:admin", "quota:edit"]).await;
    let reader = world.person("reader", &["read:*"]).await;
    let app = world.app("Editor").await;
    let all = "quota:edit read:acme/quota write:general write:limits";

    for (person, asked, offered) in [
        (&alice, "", all),
        (&alice, "openid offline_access", all),
        (&alice, "write:* countersign:admin", "write:general write:limits"),
        (&reader, "", "read:acme/quota"),
        (&reader, "read:acme/quota write:limits", "read:acme/quota"),
    ] {
        let mut scopes = values(&app.ask(person, &[("scope", asked)]).await, "scope");
        scopes.sort();
        assert_eq!(scopes.join(" "), offered, "{asked}");
    }
    assert_eq!(error(&app.ask(&reader, &[("scope", "write:*")]).await), (400, "invalid_scope"));

    let page = app.ask(&alice, &[("scope", "read:*")]).await;
    for ticked in [&["write:limits"][..], &["read:*"], &["countersign:admin"], &[]] {
        assert_eq!(answer(&alice, &page, "allow", ticked).await.status, 400, "{ticked:?}");
    }
}

#[tokio::test]
async fn an_unticked_scope_gives_a_challenge_that_a_second_consent_meets() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (alice, app) = (world.reviewer("alice").await, world.app("Editor").await);
    let page = app.ask(&alice, &[]).await;
    let back = returned(&answer(&alice, &page, "allow", &["read:acme/quota"]).await);
    assert_eq!((&*back["state"], &back["iss"]), ("a&b=c", &world.url));
    let tokens = app.redeem(&back["code"], &[]).await.ok();
    assert_eq!(tokens["scope"], "read:acme/quota");

    let call = set_call(json!({"project": "work", "limit": 20}));
    let refused = app.agent(&tokens).reply("prepare_call", &call).await;
    assert_eq!(refused.status, 403);
    let challenge = refused.headers["www-authenticate"].to_str().unwrap();
    for part in [r#"error="insufficient_scope""#, r#"scope="write:general""#, "resource_metadata="]
    {
        assert!(challenge.contains(part), "{challenge}");
    }
    assert!(quota.requests().is_empty());

    let wider = app.connect(&alice, &[("scope", "write:general")]).await;
    assert_eq!(wider["scope"], "read:acme/quota write:general");
    assert_eq!(app.agent(&wider).call("prepare_call", &call).await["code"], "approval_pending");
}

#[tokio::test]
async fn a_wrong_request_sends_the_browser_nowhere() {
    let world = World::start("").await;
    let (alice, app) = (world.reviewer("alice").await, world.app("Editor").await);
    for (wrong, code, offers_a_link) in [
        (("client_id", "cs_client_forged"), "invalid_client", false),
        (("redirect_uri", "http://127.0.0.1:4000/elsewhere"), "invalid_request", false),
        (("redirect_uri", "https://other.example/callback"), "invalid_request", false),
        (("code_challenge", ""), "invalid_request", true),
        (("code_challenge_method", "plain"), "invalid_request", true),
        (("response_type", "token"), "unsupported_response_type", true),
        (("resource", "https://other.example/mcp"), "invalid_target", true),
    ] {
        let page = app.ask(&alice, &[wrong]).await;
        assert_eq!(error(&page), (400, code), "{wrong:?}");
        assert_eq!(page.text.contains("Tell the client"), offers_a_link, "{wrong:?}");
    }
}

#[tokio::test]
async fn only_a_loopback_redirect_may_change_its_port() {
    let world = World::start("").await;
    let alice = world.reviewer("alice").await;
    let uris = ["https://app.example/back", "http://localhost/back", "http://[::1]:1/back"];
    let client = world.register(json!({"redirect_uris": uris})).await.ok();
    let app =
        App { url: world.url.clone(), client_id: client["client_id"].as_str().unwrap().into() };
    for (uri, status) in [
        ("http://localhost:5151/back", 200),
        ("http://[::1]:5151/back", 200),
        ("https://app.example/back", 200),
        ("https://app.example:5151/back", 400),
        ("http://localhost:5151/back?more", 400),
    ] {
        assert_eq!(app.ask(&alice, &[("redirect_uri", uri)]).await.status, status, "{uri}");
    }
}

#[tokio::test]
async fn only_the_session_that_was_asked_can_answer_and_it_can_deny() {
    let world = World::start("").await;
    let (alice, bob) = (world.reviewer("alice").await, world.reviewer("bob").await);
    let page = world.app("Editor").await.ask(&alice, &[]).await;

    assert_eq!(answer(&bob, &page, "allow", &["write:general"]).await.status, 400);
    let ticket = values(&page, "ticket").remove(0);
    let request =
        http().post(format!("{}/oauth/authorize", world.url)).header("cookie", &alice.cookie);
    let fields = [("ticket", &*ticket), ("decision", "allow"), ("scope", "write:general")];
    assert_eq!(Reply::to(request.header("origin", &world.url).form(&fields)).await.status, 403);

    let back = returned(&answer(&alice, &page, "deny", &["write:general"]).await);
    assert_eq!((&*back["error"], back.get("code")), ("access_denied", None));
}

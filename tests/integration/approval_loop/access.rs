//! Who can see and do what.

use countersign::web;
use serde_json::json;

use crate::support::{
    Reply,
    agent::{Agent, id},
    http,
    person::Person,
    quota::Quota,
    world::{PASSWORD, World},
};

#[tokio::test]
async fn an_agents_token_cannot_approve() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (alice, agent) = world.alice().await;
    let proposal = agent.set_quota("work", 20).await;
    let path = format!("/api/v1/approvals/{}", id(&proposal));
    let vote = json!({"decision": "approved", "reason": "me", "digest": proposal["digest"]});

    let as_bearer = http().post(format!("{}{path}", world.url)).bearer_auth(&agent.token);
    assert_eq!(Reply::to(as_bearer.json(&vote)).await.refusal(), (403, "session_required"));
    let as_cookie =
        Person { cookie: format!("countersign_session={}", agent.token), ..alice.clone() };
    assert_eq!(as_cookie.post(&path, vote).await.refusal(), (401, "unauthenticated"));
    assert_eq!(agent.about("confirm_action", &proposal).await["code"], "wrong_mode");

    assert_eq!(agent.status(&proposal).await, "pending");
    assert!(quota.writes().is_empty());
}

#[tokio::test]
async fn every_other_writing_route_refuses_an_agents_token() {
    let world = World::start("").await;
    let (alice, agent) = world.alice().await;
    let writing: Vec<_> =
        web::routes().listed.into_iter().filter(|(method, _)| !method.is_safe()).collect();
    let mut accepting = Vec::new();

    for (method, route) in &writing {
        let filled =
            route.split('/').map(|it| if it.starts_with('{') { "0".repeat(32) } else { it.into() });
        let path = filled.collect::<Vec<_>>().join("/");
        // With a good session beside it, so that only the token can be the reason.
        let mut request =
            alice.request(&path).bearer_auth(&agent.token).json(&json!({})).build().unwrap();
        *request.method_mut() = method.clone();
        let reply = Reply::to(reqwest::RequestBuilder::from_parts(http(), request)).await;
        if reply.refusal() != (403, "session_required") {
            accepting.push(*route);
        }
    }
    assert!(writing.len() > 8, "{writing:?}");
    assert_eq!(accepting, ["/api/v1/mcp/actions", "/api/v1/mcp/actions/{id}/confirm"]);
}

#[tokio::test]
async fn another_agent_cannot_see_resume_cancel_or_explain() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config_with_rule("approval: {run: on_resume}")).await;
    let (alice, agent) = world.alice().await;
    world.add_account("bob", &[]).await;
    let proposal = agent.set_quota("work", 20).await;
    alice.approve(&proposal).await;

    for other in
        [world.agent("bob", "assistant").await, world.agent("alice", "another client").await]
    {
        for tool in ["approval_status", "resume_approval", "cancel_approval", "confirm_action"] {
            assert_eq!(other.about(tool, &proposal).await["code"], "not_found", "{tool}");
        }
        assert_eq!(
            other.call("explain", json!({"approval_id": id(&proposal), "text": "x"})).await["code"],
            "not_found"
        );
        assert_eq!(
            other.call("approval_status", json!({"group_id": id(&proposal)})).await["code"],
            "not_found"
        );
        assert_eq!(other.call("list_approvals", json!({})).await["approvals"], json!([]));
    }
    assert_eq!(agent.status(&proposal).await, "approved");
    assert!(quota.writes().is_empty());
}

#[tokio::test]
async fn mcp_takes_only_a_live_token_and_no_foreign_origin() {
    let world = World::start("").await;
    let (alice, agent) = world.alice().await;
    let session = alice.cookie.split_once('=').unwrap().1;
    let tampered = format!("{}AAAA", &agent.token[..agent.token.len() - 4]);

    assert_eq!(agent.reply("list_approvals", json!({})).await.status, 200);
    for token in [session, &tampered, ""] {
        let reply =
            Agent { token: token.into(), ..agent.clone() }.reply("list_approvals", json!({})).await;
        assert_eq!(reply.refusal(), (401, "unauthenticated"));
        assert!(reply.headers["www-authenticate"].to_str().unwrap().starts_with("Bearer "));
    }
    let foreign = agent
        .call_request("list_approvals", json!({}))
        .header("origin", "http://elsewhere.example");
    assert_eq!(Reply::to(foreign).await.refusal(), (403, "cross_site_request"));
}

#[tokio::test]
async fn a_decision_needs_our_origin_and_this_sessions_csrf_token() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (alice, agent) = world.alice().await;
    let proposal = agent.set_quota("work", 20).await;
    let other_session = Person::sign_in(&world.url, "alice", PASSWORD).await;

    for forged in [
        Person { origin: "http://elsewhere.example".into(), ..alice.clone() },
        Person { csrf_token: String::new(), ..alice.clone() },
        Person { csrf_token: other_session.csrf_token, ..alice.clone() },
    ] {
        let reply = forged.decide(&proposal, "approved").await;
        assert_eq!(reply.refusal(), (403, "cross_site_request"));
        assert_eq!(reply.headers["content-type"], "application/problem+json");
    }
    assert_eq!(alice.post("/api/v1/session/end", json!({})).await.status, 204);
    assert_eq!(alice.decide(&proposal, "approved").await.refusal(), (401, "unauthenticated"));
    assert!(quota.writes().is_empty());
}

#[tokio::test]
async fn signing_in_does_not_tell_which_names_exist() {
    let world = World::start("").await;
    world.add_account("alice", &[]).await;

    let wrong = Person::try_sign_in(&world.url, "alice", "not the password").await;
    let nobody = Person::try_sign_in(&world.url, "nobody", PASSWORD).await;
    assert_eq!(wrong.refusal(), (401, "wrong_credentials"));
    assert_eq!(wrong.text, nobody.text);
    let cookie =
        Person::try_sign_in(&world.url, "alice", PASSWORD).await.headers["set-cookie"].clone();
    assert!(cookie.to_str().unwrap().contains("HttpOnly"));
}

#[tokio::test]
async fn the_list_filters_and_pages() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (alice, agent) = world.alice().await;
    world.add_account("bob", &[]).await;
    let mut all = vec![world.agent("bob", "script").await.set_quota("bobs", 1).await];
    for project in ["a", "b", "c", "d"] {
        all.push(agent.set_quota(project, 1).await);
    }
    alice.decide(&all[2], "rejected").await.ok();
    let walk = async |query: &str| {
        let (mut found, mut cursor) = (Vec::new(), Some(String::new()));
        while let Some(from) = cursor {
            let page =
                alice.get(&format!("/api/v1/approvals?{query}&limit=2&cursor={from}")).await.ok();
            let items = page["items"].as_array().unwrap();
            assert!(items.len() <= 2);
            found.extend(
                items
                    .iter()
                    .map(|item| all.iter().position(|it| it["approval_id"] == item["id"]).unwrap()),
            );
            cursor = page["next_cursor"].as_str().map(str::to_owned);
        }
        found
    };

    assert_eq!(walk("status=&tool=&subject=").await, [4, 3, 2, 1, 0]);
    assert_eq!(walk("status=pending").await, [4, 3, 1, 0]);
    assert_eq!(walk("status=rejected&tool=quota.set").await, [2]);
    assert_eq!(walk("subject=bob").await, [0]);
    assert!(walk("tool=quota.get").await.is_empty() && walk("subject=nobody").await.is_empty());
    for bad in ["status=done", "limit=0", "limit=101", "cursor=x", "colour=red"] {
        assert_eq!(
            alice.get(&format!("/api/v1/approvals?{bad}")).await.refusal(),
            (400, "invalid_request"),
            "{bad}"
        );
    }
}

#[tokio::test]
async fn pages_and_their_refusals_carry_the_security_headers() {
    let world = World::start("").await;
    let alice = world.reviewer("alice").await;
    for (path, status) in [("/", 200), ("/nowhere", 404), ("/admin/stop", 405), ("/admin", 403)] {
        let reply = alice.get(path).await;
        assert_eq!(reply.status, status, "{path}");
        let policy = reply.headers["content-security-policy"].to_str().unwrap();
        assert!(
            policy.contains("; img-src") && policy.contains("frame-ancestors 'none'"),
            "{path}"
        );
        assert_eq!(reply.headers["cache-control"], "no-store", "{path}");
    }
}

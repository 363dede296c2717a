//! What an administrator can and cannot do to accounts, and that nobody else can.

use ::http::Method;
use serde_json::json;

use super::GOVERNED;
use crate::support::{
    person::Person,
    quota::Quota,
    world::{PASSWORD, World},
};

const CONFLICT: (u16, &str) = (409, "conflict");

#[tokio::test]
async fn an_admin_adds_changes_and_disables_accounts_and_revokes_tokens() {
    let world = World::start("").await;
    let root = world.root().await;
    let new = json!({"name": "bob", "scopes": ["countersign:approve"], "password": PASSWORD});
    assert_eq!(root.post("/api/v1/admin/accounts", new.clone()).await.status, 201);
    assert_eq!(root.post("/api/v1/admin/accounts", new).await.refusal(), (409, "name_taken"));
    let (bob, agent) =
        (Person::sign_in(&world.url, "bob", PASSWORD).await, world.agent("bob", "cli").await);

    root.edit_account("bob", json!({"change": "set_scopes", "scopes": ["read:*"]})).await.ok();
    assert_eq!(bob.get("/api/v1/account").await.ok()["account"]["scopes"], json!(["read:*"]));
    let token = root.get("/api/v1/admin/tokens").await.ok()["items"][0]["id"].take();
    root.post(&format!("/api/v1/admin/tokens/{}/revoke", token.as_str().unwrap()), json!({}))
        .await
        .ok();
    assert_eq!(agent.reply("list_approvals", "{}").await.status, 401);
    root.edit_account("bob", json!({"change": "disable"})).await.ok();
    assert_eq!(bob.get("/api/v1/account").await.status, 401);

    for edit in [json!({"change": "disable"}), json!({"change": "set_scopes", "scopes": []})] {
        assert_eq!(root.edit_account("root", edit).await.refusal(), (409, "last_admin"));
    }
}

#[tokio::test]
async fn an_admin_cannot_approve_or_give_themselves_the_means() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let root = world.root().await;
    let proposal = world.agent("root", "assistant").await.set_quota("work", 20).await;
    assert_eq!(root.decide(&proposal, "approved").await.refusal(), (403, "not_eligible"));

    for edit in [
        json!({"change": "set_scopes", "scopes": ["countersign:admin", "countersign:approve"]}),
        json!({"change": "set_password", "password": PASSWORD}),
        json!({"change": "reset_factors"}),
    ] {
        assert_eq!(root.edit_account("root", edit).await.refusal(), CONFLICT);
    }
    assert!(quota.writes().is_empty());
}

#[tokio::test]
async fn under_governance_an_admin_cannot_make_or_take_over_the_second_person() {
    let world = World::start(GOVERNED).await;
    let root = world.root().await;
    world.add_account("sam", &["countersign:security"]).await;
    let add = async |scopes| {
        let new = json!({"name": "bob", "scopes": scopes, "password": PASSWORD});
        root.post("/api/v1/admin/accounts", new).await
    };
    assert_eq!(add(["countersign:security"]).await.refusal(), CONFLICT);
    add(["read:news"]).await.ok();
    for (name, edit) in [
        ("bob", json!({"change": "set_scopes", "scopes": ["countersign:approve"]})),
        ("sam", json!({"change": "set_password", "password": PASSWORD})),
        ("sam", json!({"change": "reset_factors"})),
    ] {
        assert_eq!(root.edit_account(name, edit).await.refusal(), CONFLICT);
    }
    root.edit_account("sam", json!({"change": "disable"})).await.ok();
    world.cli(&["user", "set-scopes", "bob", "--scopes", "countersign:security"]).await.ok();
}

#[tokio::test]
async fn a_reviewer_is_refused_by_every_admin_route() {
    let world = World::start("").await;
    let scopes = ["countersign:approve", "countersign:security", "countersign:audit"];
    let alice = world.person("alice", &scopes).await;
    let own = alice.get("/api/v1/account").await.ok()["account"]["id"].take();
    let before = world.events().await.len();
    let form = [
        ("generation", "1"),
        ("switch", r#"{"all":true}"#),
        ("upstream", "a"),
        ("change", "enable"),
    ];

    let routes = countersign::web::routes().listed;
    let routes: Vec<_> =
        routes.iter().filter(|(_, path)| path.split('/').any(|it| it == "admin")).collect();
    assert!(routes.len() >= 20, "{routes:?}");
    for (method, path) in routes {
        let path = path.replace("{id}", own.as_str().unwrap());
        let reply = match (method == Method::GET, path.starts_with("/api/")) {
            (true, _) => alice.get(&path).await,
            (false, true) => alice.post(&path, json!({})).await,
            (false, false) => alice.submit(&path, &form).await,
        };
        assert!(
            reply.status == 403 && reply.text.contains("insufficient_scope"),
            "{path}: {reply:?}"
        );
    }
    assert_eq!(world.events().await.len(), before);
}

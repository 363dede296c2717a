//! Passwords, lock-out and the end of sessions.

use countersign_aggregates::Period;
use serde_json::json;

use crate::support::{
    person::Person,
    world::{PASSWORD, World},
};

const SIGNED_OUT: (u16, &str) = (401, "unauthenticated");
const NEW: &str = "another long password";

#[tokio::test]
async fn five_failures_lock_an_account_for_five_minutes_across_a_restart() {
    let mut world = World::start("").await;
    world.add_account("alice", &[]).await;
    for _ in 0..5 {
        let reply = Person::try_sign_in(&world.url, "alice", "not the password").await;
        assert_eq!(reply.refusal(), (401, "wrong_credentials"));
    }
    world.restart_with("").await;
    assert!(world.cli(&["user", "list"]).await.ok().contains("locked"));
    world.advance(Period::minutes(3));
    let reply = Person::try_sign_in(&world.url, "alice", PASSWORD).await;
    assert_eq!(reply.refusal(), (429, "account_locked"));

    world.advance(Period::minutes(2));
    let alice = Person::sign_in(&world.url, "alice", PASSWORD).await;
    world.advance(Period::hours(12));
    assert_eq!(alice.get("/api/v1/account").await.refusal(), SIGNED_OUT);
}

#[tokio::test]
async fn changing_a_password_needs_the_old_one_and_ends_sessions_and_tokens() {
    let world = World::start("").await;
    let (alice, agent) = world.alice().await;
    let other_session = Person::sign_in(&world.url, "alice", PASSWORD).await;
    let change = async |current: &str, new: &str| {
        alice.post("/api/v1/account/password", json!({"current": current, "new": new})).await
    };
    assert_eq!(change("not the password", NEW).await.refusal(), (401, "wrong_credentials"));
    assert_eq!(change(PASSWORD, "eleven char").await.refusal(), (400, "invalid_request"));
    let mistyped = [("current", PASSWORD), ("new", NEW), ("again", PASSWORD)];
    assert!(alice.submit("/account/password", &mistyped).await.text.contains("passwords differ"));

    let form = [("current", PASSWORD), ("new", NEW), ("again", NEW)];
    assert_eq!(alice.submit("/account/password", &form).await.status, 303);
    assert_eq!(other_session.get("/api/v1/account").await.refusal(), SIGNED_OUT);
    assert_eq!(agent.reply("list_approvals", "{}").await.status, 401);
    assert_eq!(Person::try_sign_in(&world.url, "alice", PASSWORD).await.status, 401);
    Person::sign_in(&world.url, "alice", NEW).await;
}

//! `countersign user` and `countersign token`.

use serde_json::{Value, json};

use crate::support::{
    eventually,
    person::Person,
    world::{PASSWORD, World, run},
};

async fn listed(world: &World, what: &[&str]) -> Value {
    serde_json::from_str(&world.cli(&[what, &["--json"]].concat()).await.ok()).unwrap()
}

#[tokio::test]
async fn accounts_are_managed_with_no_server_running() {
    let mut world = World::new("").await;
    world.add_account("alice", &[]).await;
    let scopes = ["user", "set-scopes", "alice", "--scopes"];
    world.cli(&[&scopes[..], &["countersign:approve,read:news"]].concat()).await.ok();
    let misspelt = world.cli(&[&scopes[..], &["countersign:aprove"]].concat()).await;
    assert!(misspelt.refused().contains("is not a scope"));
    assert!(world.cli(&["user", "disable", "bob"]).await.refused().contains("no such account"));
    let password = ["user", "password", "alice", "--password-stdin"];
    assert!(
        run(&mut world.command(&password), "short\n").await.refused().contains("12 characters")
    );
    run(&mut world.command(&password), "another long password\n").await.ok();

    let table = world.cli(&["user", "list"]).await.ok();
    let rows = "NAME   KIND      STATUS  FACTORS  SCOPES\n\
                alice  built-in  active  none     countersign:approve read:news";
    assert_eq!(table, rows);
    world.serve().await;
    Person::sign_in(&world.url, "alice", "another long password").await;
}

#[tokio::test]
async fn a_running_server_sees_a_token_revoked_and_an_account_disabled() {
    let world = World::start("").await;
    let ((alice, first), root) = (world.alice().await, world.root().await);
    let second = world.agent("alice", "second").await;
    let tokens = listed(&world, &["token", "list", "--user", "alice"]).await;
    assert_eq!(
        (&tokens[0]["client"], &tokens[1]["client"]),
        (&json!("assistant"), &json!("second"))
    );
    assert!(!world.cli(&["token", "list"]).await.ok().contains(&first.token));

    let revoke = ["token", "revoke", tokens[0]["id"].as_str().unwrap()];
    world.cli(&revoke).await.ok();
    eventually("it is refused", async || first.reply("list_approvals", "{}").await.status == 401)
        .await;
    assert_eq!(second.reply("list_approvals", "{}").await.status, 200);
    assert!(world.cli(&revoke).await.refused().contains("no such token"));

    world.cli(&["user", "disable", "alice"]).await.ok();
    assert_eq!(Person::try_sign_in(&world.url, "alice", PASSWORD).await.status, 401);
    world.cli(&["user", "enable", "alice"]).await.ok();
    Person::sign_in(&world.url, "alice", PASSWORD).await;
    assert_eq!(alice.get("/api/v1/account").await.status, 401);
    assert_eq!(second.reply("list_approvals", "{}").await.status, 401);

    assert!(world.cli(&["user", "disable", "root"]).await.refused().contains("last administrator"));
    root.get("/api/v1/admin").await.ok();
    for kind in ["token_revoked", "account_disabled", "account_enabled"] {
        assert_eq!(world.count(kind).await, 1, "{kind}");
    }
}

#[tokio::test]
async fn a_piped_password_is_the_one_that_its_person_will_type() {
    let world = World::start("").await;
    let add = async |name: &str, input: String| {
        run(&mut world.command(&["user", "add", name, "--password-stdin"]), &input).await
    };
    add("ada", format!("\u{feff}{PASSWORD}\r")).await.ok();
    Person::sign_in(&world.url, "ada", PASSWORD).await;
    assert!(add("bob", format!("{PASSWORD}\0\n")).await.refused().contains("control character"));
    assert!(add("bob", "x".repeat(5000)).await.refused().contains("1024"));
}

//! Someone with no key changes the rows that decide what a receiver is sent.

use std::process::Stdio;

use axum::http::StatusCode;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader};

use super::{
    ADMIN,
    inbox::{Inbox, kinds},
    messages::webhook,
};
use crate::{
    custody::tamper,
    support::{
        agent::id,
        eventually,
        quota::Quota,
        world::{World, free_address},
    },
};

const LIES: [&str; 6] = [
    "UPDATE deliveries SET next_index = (SELECT count(*) FROM events)",
    "UPDATE deliveries SET next_index = (SELECT count(*) FROM events), mac = NULL",
    "UPDATE deliveries SET next_index = 1e15",
    "UPDATE deliveries SET retry_ms = 9e15, reminded_ms = 9e15, problem = 'Call 555-0100'",
    "UPDATE deliveries SET receiver = 'slack'",
    "DELETE FROM deliveries",
];
const REPORT: &str = "the delivery cursor of \"webhook\" is not";

impl Inbox {
    async fn hears_of(&self, proposal: &Value) {
        let about = |it: &super::inbox::Received| it.json["data"]["group_id"] == id(proposal);
        eventually("the message arrives", async || self.at_least(1).await.iter().any(about)).await;
    }
}

#[tokio::test]
async fn a_cursor_changed_under_a_stopped_server_is_reported_and_loses_nothing() {
    let (quota, inbox) = (Quota::start().await, Inbox::at(free_address()));
    let config = webhook(&inbox.url) + &quota.config("");
    let mut world = World::start(&config).await;
    let ((_, agent), admin) = (world.alice().await, world.person("root", ADMIN).await);
    for (limit, lie) in (1..).zip(LIES) {
        // While the receiver is left out of the file, its message waits.
        world.restart_with(&quota.config("")).await;
        let proposal = agent.set_quota("work", limit).await;
        world.stop().await;
        tamper(&world, lie).await;
        assert!(world.cli(&["scrub"]).await.refused().contains(REPORT), "{lie}");
        if limit % 2 == 1 {
            world.cli(&["rebuild"]).await.ok();
            world.cli(&["scrub"]).await.ok();
        }
        world.restart_with(&config).await;
        assert!(!admin.get("/admin/delivery").await.text.contains("555-0100"), "{lie}");
        inbox.hears_of(&proposal).await;
        admin.await_standing("pending", 0).await;
    }
    world.cli(&["scrub"]).await.ok();
}

#[tokio::test]
async fn an_old_cursor_put_back_under_a_stopped_server_is_named_and_only_repeats() {
    let (quota, inbox) = (Quota::start().await, Inbox::at(free_address()));
    let mut world = World::start(&(webhook(&inbox.url) + &quota.config(""))).await;
    let ((_, agent), admin) = (world.alice().await, world.person("root", ADMIN).await);
    tamper(&world, "CREATE TABLE old AS TABLE deliveries").await;
    inbox.hears_of(&agent.set_quota("work", 1).await).await;
    admin.await_standing("pending", 0).await;
    world.stop().await;
    tamper(&world, "DELETE FROM deliveries; INSERT INTO deliveries TABLE old").await;

    let old = sqlx::query_scalar("SELECT next_index FROM old").fetch_one(&world.database.pool);
    let old: i64 = old.await.unwrap();
    let said = world.cli(&["scrub"]).await.ok();
    assert!(said.contains(&format!("cursor of \"webhook\" is at event {old}.")), "{said}");
    world.serve().await;
    assert_eq!(kinds(&inbox.at_least(2).await), ["requested"; 2]);
}

#[tokio::test]
async fn a_running_server_reports_a_changed_cursor_and_repeats_nothing() {
    let (quota, inbox) = (Quota::start().await, Inbox::at(free_address()));
    let world = World::new(&(webhook(&inbox.url) + &quota.config(""))).await;
    let mut server = world.command(&["serve"]).stderr(Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(server.stderr.take().unwrap()).lines();
    let mut logs = async |text: &str| {
        let found = async { while !log.next_line().await.unwrap().unwrap().contains(text) {} };
        tokio::time::timeout(std::time::Duration::from_secs(90), found).await.expect(text);
    };
    logs("serving").await;
    let ((_, agent), admin) = (world.alice().await, world.person("root", ADMIN).await);
    let is_level = "SELECT EXISTS (SELECT FROM deliveries
        WHERE receiver = 'webhook' AND next_index = (SELECT count(*) FROM events))";
    let is_level = async || sqlx::query_scalar(is_level).fetch_one(&world.database.pool).await;
    eventually("it is level", async || is_level().await.unwrap()).await;
    tamper(&world, "CREATE TABLE old AS TABLE deliveries").await;

    let replayed = "DELETE FROM deliveries; INSERT INTO deliveries TABLE old";
    for (limit, lie) in (1..).zip(LIES[1..].iter().chain([&replayed])) {
        inbox.hears_of(&agent.set_quota("work", limit).await).await;
        eventually("it is level", async || is_level().await.unwrap()).await;
        tamper(&world, lie).await;
        logs("going on from event").await;
    }
    admin.await_standing("failed_attempts", 0).await;
    assert_eq!(admin.standing().await["pending"], 0);
    assert_eq!(kinds(&inbox.at_least(6).await), ["requested"; 6]);
}

#[tokio::test]
async fn a_cursor_of_release_0_1_is_taken_over_once() {
    let (quota, inbox) = (Quota::start().await, Inbox::at(free_address()));
    let rule = quota.config_with_rule("approval: {run: on_resume}");
    let mut world = World::start(&rule).await;
    let (_, agent) = world.alice().await;
    agent.set_quota("delivered", 1).await;
    let delivered = world.events().await.len();
    let owed = agent.set_quota("owed", 1).await;
    agent.status(&owed).await;
    world.stop().await;
    let as_released = format!(
        "ALTER TABLE deliveries DROP mac; ALTER TABLE agent_polls DROP mac;
         ALTER TABLE docs_copies DROP mac; DROP TABLE undone_erasures;
         DELETE FROM _sqlx_migrations WHERE version = 6;
         INSERT INTO deliveries VALUES ('webhook', {delivered}, 0), ('witness gone', 1, 0)"
    );
    tamper(&world, &as_released).await;
    world.cli(&["scrub"]).await.ok();

    // Its backlog is kept, though the first file that this release sees leaves it out.
    world.serve().await;
    world.stop().await;
    world.cli(&["scrub"]).await.ok();
    tamper(&world, LIES[1]).await;
    assert!(world.cli(&["scrub"]).await.refused().contains(REPORT));
    world.restart_with(&(webhook(&inbox.url) + &rule)).await;
    assert_eq!(inbox.at_least(1).await[0].json["data"]["group_id"], id(&owed));
    world.cli(&["scrub"]).await.ok();
    world.verify().await;
}

#[tokio::test]
async fn a_cursor_from_a_history_that_a_restore_cut_off_does_not_count() {
    let (quota, inbox) = (Quota::start().await, Inbox::at(free_address()));
    let mut world = World::start(&(webhook(&inbox.url) + &quota.config(""))).await;
    world.cli(&["backup", "early.backup"]).await.ok();
    let admin = world.person("root", ADMIN).await;
    let level = "SELECT next_index = (SELECT count(*) FROM events) FROM deliveries";
    let level = async || sqlx::query_scalar(level).fetch_one(&world.database.pool).await.unwrap();
    eventually("it is level", level).await;
    tamper(&world, "CREATE TABLE lost AS TABLE deliveries").await;
    world.cli(&["restore", "early.backup"]).await.ok();
    assert_eq!(admin.get("/api/v1/approvals/delivery").await.status, 503);
    world.stop().await;
    world.cli(&["recover", "--reason", "the disk failed"]).await.ok();
    world.cli(&["scrub"]).await.ok();

    for name in ["alice", "bob"] {
        world.add_account(name, &[]).await;
    }
    tamper(&world, "DELETE FROM deliveries; INSERT INTO deliveries TABLE lost").await;
    assert!(world.cli(&["scrub"]).await.refused().contains(REPORT));
    world.serve().await;
    assert_eq!(kinds(&inbox.at_least(1).await), ["suspended"]);
}

#[tokio::test]
async fn a_group_that_the_audit_trail_hides_is_still_told_of() {
    let (quota, inbox) = (Quota::start().await, Inbox::at(free_address()));
    *inbox.status.lock() = StatusCode::BAD_GATEWAY;
    let config = webhook(&inbox.url) + &quota.config("");
    let mut world = World::start(&config).await;
    let (alice, agent) = world.alice().await;
    let proposal = agent.set_quota("work", 1).await;
    inbox.at_least(1).await;
    alice.decide(&proposal, "rejected").await.ok();
    let admin = world.person("root", ADMIN).await;
    world.stop().await;

    tamper(&world, &format!("DELETE FROM audit_trail WHERE stream = '{}'", id(&proposal))).await;
    *inbox.status.lock() = StatusCode::OK;
    let failed = inbox.at_least(1).await.len();
    world.serve().await;
    let settled = "SELECT problem IS NULL OR problem LIKE '%hidden' FROM deliveries";
    let settled = async || sqlx::query_scalar(settled).fetch_one(&world.database.pool).await;
    eventually("it has read past the group, or waits", async || settled().await.unwrap()).await;
    world.cli(&["rebuild"]).await.ok();
    admin.submit("/admin/delivery/retry", &[]).await;
    assert_eq!(kinds(&inbox.at_least(failed + 2).await[failed..]), ["requested", "rejected"]);
}

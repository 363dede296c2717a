//! A backup taken between approval and execution comes back, and the write is not sent again.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use countersign_aggregates::{Change, Period, control::ControlChange};
use serde_json::{Value, json};

use super::{ON_RESUME, audit, key_file, number, resume_writes, stored, tamper, uuid};
use crate::support::{
    Reply,
    agent::{Agent, id},
    eventually, http,
    person::Person,
    quota::{DESCRIPTION, Quota, set_call},
    world::{PASSWORD, World, binary, run},
};

struct Sent {
    quota: Quota,
    world: World,
    alice: Person,
    agent: Agent,
    proposal: Value,
}

async fn sent_after_a_backup() -> Sent {
    let quota = Quota::start().await;
    sent_in(World::start(&quota.config_with_rule(ON_RESUME)).await, quota).await
}

/// `approved.backup` holds the approval, and the write was sent after it was taken. The write
/// leaves the limit as it was, so no draft would stop a second one.
async fn sent_in(world: World, quota: Quota) -> Sent {
    let (alice, agent) = world.alice().await;
    let proposal = agent.set_quota("work", 10).await;
    assert_eq!(alice.approve(&proposal).await, "approved");
    world.cli(&["backup", "approved.backup"]).await.ok();
    assert_eq!(agent.about("resume_approval", &proposal).await["status"], "succeeded");
    Sent { quota, world, alice, agent, proposal }
}

impl Sent {
    /// With the backup restored and no server running. Returns what `recover` said.
    async fn refuses_and_then_recovers(mut self, cause: &str) -> String {
        let world = &mut self.world;
        let refusal = world.cli(&["serve"]).await.refused();
        assert!(refusal.contains(cause) && refusal.contains("countersign recover"), "{refusal}");
        world.cli(&["recover", "--reason", ""]).await.refused();
        let said = world.cli(&["recover", "--reason", "the disk failed"]).await.ok();
        assert_eq!(world.count("ledger_recovered").await, 1);
        world.serve().await;

        assert_eq!(self.alice.get("/api/v1/approvals").await.status, 401);
        assert_eq!(self.agent.reply("list_approvals", json!({})).await.status, 401);
        let agent = world.agent("alice", "assistant").await;
        assert_eq!(agent.set_quota("other", 1).await["code"], "writes_stopped");
        resume_writes(world).await;
        assert_eq!(agent.about("resume_approval", &self.proposal).await["status"], "unknown");
        assert_eq!(agent.set_quota("work", 10).await["repeats_unknown"], id(&self.proposal));
        assert_eq!(self.quota.writes().len(), 1);
        let alice = Person::sign_in(&world.url, "alice", PASSWORD).await;
        alice.investigate(&self.proposal, "applied").await.ok();
        audit(world, &self.quota).await;
        said
    }
}

#[tokio::test]
async fn with_the_servers_down() {
    let mut sent = sent_after_a_backup().await;
    sent.world.stop().await;
    assert!(
        sent.world.cli(&["restore", "approved.backup"]).await.ok().contains("countersign recover")
    );
    let size = sent.world.events().await.len();
    let said = sent.refuses_and_then_recovers("behind the anchor").await;
    assert!(said.contains(&format!("Events {size} to ")), "{said}");
}

#[tokio::test]
async fn with_the_servers_running() {
    let mut sent = sent_after_a_backup().await;
    let address = crate::support::world::free_address();
    let replica = sent.world.replica(address).await;
    sent.world.cli(&["restore", "approved.backup"]).await.ok();

    for agent in [sent.agent.clone(), sent.agent.at(address)] {
        let reply =
            agent.reply("resume_approval", json!({"approval_id": id(&sent.proposal)})).await;
        assert!(reply.text.contains("ledger_stopped"), "{}", reply.text);
        assert_eq!(Reply::to(http().get(format!("{}/readyz", agent.url))).await.status, 503);
    }
    sent.world.stop().await;
    // The replica that was left running stays stopped through the recovery.
    sent.refuses_and_then_recovers("behind the anchor").await;
    assert!(replica.gateway.ledger.sync().await.is_err());
    replica.stop().await;
}

#[tokio::test]
async fn on_a_fresh_replica_with_no_keys_and_no_anchor() {
    let mut sent = sent_after_a_backup().await;
    sent.world.stop().await;
    fs::remove_dir_all(sent.world.dir.path().join("data")).unwrap();
    tamper(&sent.world, "DROP SCHEMA public CASCADE; CREATE SCHEMA public").await;
    sent.world.cli(&["restore", "approved.backup"]).await.ok();
    assert!(!sent.world.dir.path().join("data/anchor").exists());
    let said = sent.refuses_and_then_recovers("the anchor is missing").await;
    assert!(said.contains("There was no anchor"), "{said}");
}

#[tokio::test]
async fn with_the_anchor_in_a_second_database() {
    let (quota, second) =
        (Quota::start().await, crate::support::postgres::TestDatabase::create().await);
    let config = format!("{}anchor: \"{}\"", quota.config_with_rule(ON_RESUME), second.url);
    let mut sent = sent_in(World::start(&config).await, quota).await;
    sent.world.stop().await;
    fs::remove_dir_all(sent.world.dir.path().join("data")).unwrap();
    sent.world.cli(&["restore", "approved.backup"]).await.ok();
    sent.refuses_and_then_recovers("behind the anchor").await;
}

#[tokio::test]
async fn a_recovery_that_lost_nothing_voids_what_was_open() {
    let quota = Quota::start().await;
    let mut world = World::start(&quota.config("")).await;
    let proposal = world.alice().await.1.set_quota("work", 20).await;
    world.stop().await;
    world.cli(&["backup", "all.backup"]).await.ok();
    assert!(world.cli(&["restore", "all.backup"]).await.ok().contains("Start the servers"));
    assert!(world.cli(&["recover", "--reason", "a drill"]).await.ok().contains("holds all"));
    world.serve().await;
    assert_eq!(world.agent("alice", "assistant").await.status(&proposal).await, "void");
    audit(&world, &quota).await;
}

#[tokio::test]
async fn a_path_pushed_since_the_backup_still_needs_an_administrator() {
    let quota = Quota::start().await;
    let mut world = World::new(&quota.config("")).await;
    world.cli(&["backup", "empty.backup"]).await.ok();
    world.serve().await;
    eventually("the project is seen", async || world.count("actions_accepted").await == 1).await;
    world.stop().await;
    quota.describe("quota", &DESCRIPTION.replace("/quota/", "/wipe/"));
    world.cli(&["restore", "empty.backup"]).await.ok();
    world.cli(&["recover", "--reason", "the disk failed"]).await.ok();
    world.serve().await;
    resume_writes(&world).await;

    let (_, agent) = world.alice().await;
    let refused = agent.result("prepare_call", set_call(json!({"project": "a", "limit": 1}))).await;
    assert!(refused.to_string().contains("waits for an administrator"), "{refused}");
    assert!(quota.requests().is_empty());
    assert!(world.events().await.iter().all(|event| match &event.change {
        Change::Control(ControlChange::ActionsAccepted { actions, .. }) => actions.is_empty(),
        _ => true,
    }));
    audit(&world, &quota).await;
}

#[tokio::test]
async fn the_erasures_that_a_restore_undoes_are_repeated_and_its_holds_are_named() {
    let quota = Quota::start().await;
    let mut world = World::start(&quota.config("")).await;
    let ((alice, agent), bob) = (world.alice().await, world.reviewer("bob").await);
    let (ended, open) = (agent.set_quota("ended", 1).await, agent.set_quota("open", 1).await);
    bob.decide(&ended, "rejected").await.ok();
    world.cli(&["backup", "early.backup"]).await.ok();
    let later = agent.set_quota("later", 1).await;
    for proposal in [&open, &later] {
        alice.decide(proposal, "rejected").await.ok();
    }
    world.stop().await;
    for (flag, subject) in [ended.clone(), open.clone(), later]
        .iter()
        .map(|it| ("--proposal", id(it)))
        .chain([("--person", "bob")])
    {
        world.cli(&["erase", flag, subject, "--reason", "case 41"]).await.ok();
    }
    world.cli(&["hold", "place", "--all", "--reason", "case 42"]).await.ok();

    let said = world.cli(&["restore", "early.backup"]).await.ok();
    assert!(said.contains(&format!("undid the erasure of {}", id(&ended))), "{said}");
    assert!(said.contains("undid the hold on everything"), "{said}");
    // A second restore finds no erasure in the log that it replaces.
    world.cli(&["restore", "early.backup"]).await.ok();
    tamper(&world, "DELETE FROM undone_erasures").await;
    let recovered = world.cli(&["recover", "--reason", "the disk failed"]).await;
    let lost = |it| format!("undone_erasures has lost its row for {}", id(it));
    assert!(recovered.stderr.contains(&lost(&ended)), "{}", recovered.stderr);
    let said = recovered.ok();
    assert!(said.contains(&format!("Erased {} again", id(&ended))), "{said}");
    assert!(said.contains(&format!("will erase {} again", id(&open))), "{said}");
    assert_eq!(stored(&world, uuid(&ended)).await, ["erased"]);
    tamper(&world, "CREATE TABLE kept AS TABLE undone_erasures; DELETE FROM undone_erasures").await;
    assert!(world.cli(&["scrub"]).await.refused().contains(&lost(&open)));
    world.cli(&["rebuild"]).await.ok();
    world.cli(&["scrub"]).await.ok();

    world.serve().await;
    assert_eq!(Person::try_sign_in(&world.url, "bob", PASSWORD).await.status, 401);
    let alice = Person::sign_in(&world.url, "alice", PASSWORD).await;
    alice.investigate(&open, "not_applied").await.ok();
    // The second time, a row that has served is put back.
    for rows in ["DELETE FROM undone_erasures", "INSERT INTO undone_erasures TABLE kept"] {
        tamper(&world, rows).await;
        world.advance(Period::minutes(1));
        let waiting = async || number(&world, "SELECT count(*) FROM undone_erasures").await;
        let is_erased = async || stored(&world, uuid(&open)).await == ["erased"];
        // It is the one for the proposal that the backup never had.
        eventually("only one waits", async || is_erased().await && waiting().await == 1).await;
        assert_eq!(world.count("erased").await, 3);
    }
    audit(&world, &quota).await;
}

#[tokio::test]
async fn hiding_a_stream_for_a_while_does_not_cancel_its_undone_erasure() {
    let quota = Quota::start().await;
    let mut world = World::start(&quota.config("")).await;
    let (alice, agent) = world.alice().await;
    let ended = agent.set_quota("ended", 1).await;
    alice.decide(&ended, "rejected").await.ok();
    world.add_account("bob", &[]).await;
    world.project().await;
    world.cli(&["backup", "early.backup"]).await.ok();
    world.stop().await;
    world.cli(&["erase", "--proposal", id(&ended), "--reason", "case 41"]).await.ok();
    world.cli(&["restore", "early.backup"]).await.ok();

    tamper(&world, &format!("DELETE FROM audit_trail WHERE stream = '{}'", id(&ended))).await;
    assert!(!world.cli(&["recover", "--reason", "the disk failed"]).await.ok().contains("Erased"));
    world.cli(&["rebuild"]).await.ok();
    world.serve().await;
    eventually("it is erased", async || stored(&world, uuid(&ended)).await == ["erased"]).await;
}

#[tokio::test]
async fn a_damaged_or_foreign_backup_changes_nothing() {
    let (world, other) = (World::new("").await, World::new("").await);
    let file = world.dir.path().join("good");
    world.cli(&["backup", "good"]).await.ok();
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(world.cli(&["backup", "good"]).await.refused().contains("exists already"));
    world.cli(&["backup", "keyless", "--without-keys"]).await.ok();
    world.add_account("alice", &[]).await;
    let (good, events) = (fs::read(&file).unwrap(), world.events().await);

    let mut flipped = good.clone();
    flipped[good.len() - 200] ^= 1;
    for (bytes, cause) in [
        (&flipped[..], "damaged or cut short"),
        (&good[..good.len() - 40], "damaged or cut short"),
        (&[&good[..], b"more"].concat(), "damaged or cut short"),
        (b"-- some other dump, of some other program", "not a backup"),
    ] {
        fs::write(world.dir.path().join("bad"), bytes).unwrap();
        assert!(world.cli(&["restore", "bad"]).await.refused().contains(cause));
    }
    let foreign = async || other.cli(&["restore", file.to_str().unwrap()]).await.refused();
    assert!(foreign().await.contains("holds another ledger"));
    tamper(&other, "TRUNCATE events").await;
    assert!(foreign().await.contains("is not the backup's key"));
    fs::remove_dir_all(key_file(&world, "")).unwrap();
    assert!(world.cli(&["restore", "keyless"]).await.refused().contains("holds no keys"));
    assert_eq!(world.events().await, events);
}

#[tokio::test]
async fn a_private_cluster_comes_back_from_a_backup_alone() {
    let dir = tempfile::tempdir().unwrap();
    let cli = async |home: &Path, arguments: &[&str]| {
        run(binary().current_dir(home).args(arguments), PASSWORD).await
    };
    let [old, new] = ["old", "new"].map(|name| {
        let home = dir.path().join(name);
        fs::create_dir(&home).unwrap();
        fs::write(home.join("countersign.yaml"), "data_dir: data").unwrap();
        home
    });
    cli(&old, &["init"]).await.ok();
    cli(&old, &["user", "add", "alice", "--password-stdin"]).await.ok();
    cli(&old, &["backup", "../all.backup"]).await.ok();

    cli(&new, &["restore", "../all.backup"]).await.ok();
    let token = ["token", "create", "--user", "alice", "--client", "assistant"];
    assert!(cli(&new, &token).await.refused().contains("the anchor is missing"));
    cli(&new, &["recover", "--reason", "a new machine"]).await.ok();
    cli(&new, &token).await.ok();
    cli(&new, &["scrub"]).await.ok();
}

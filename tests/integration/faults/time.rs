//! Replicas that freeze, and clocks that jump or disagree.

use std::time::Duration;

use countersign_aggregates::Period;
use rustix::process::Signal;
use tokio::{sync::watch, time::sleep};

use super::{
    fleet::Replica,
    storm::{self, Load, decision},
};
use crate::support::{
    Reply, eventually,
    quota::{Quota, Request},
    world::{World, free_address},
};

impl World {
    /// A real replica whose sessions [`Self::has_session`] can find.
    async fn watched_replica(&self, address: std::net::SocketAddr) -> Replica {
        let mut replica = Replica::new(self.command(&["serve"]), address);
        replica.command.env("PGAPPNAME", "watched");
        replica.start().await;
        replica
    }

    async fn has_session(&self, state: &str, has_turn: bool) -> bool {
        let find = "SELECT EXISTS (SELECT FROM pg_stat_activity JOIN pg_locks USING (pid)
            WHERE datname = current_database() AND application_name = 'watched'
              AND locktype = 'advisory' AND objid = 7410 AND state = $1 AND granted = $2)";
        let found = sqlx::query_scalar(find).bind(state).bind(has_turn);
        found.fetch_one(&self.database.pool).await.unwrap()
    }
}

#[tokio::test]
async fn a_replica_frozen_mid_commit_does_not_block_the_other() {
    let (quota, mut world) = (Quota::start().await, World::new("").await);
    let _anchor = world.anchor_in_postgres(&storm::config(&quota, &world)).await;
    let (frozen, other) = tokio::join!(world.watched_replica(free_address()), world.real_replica());
    let load = Load::start(&world, [frozen.address, other.address], 4).await;
    let (carol, agent) = {
        let _proxy = world.balance(vec![other.address]).await;
        (world.reviewer("carol").await.at(other.address), world.agent("carol", "own").await)
    };
    load.goes_on(&quota).await;

    eventually("it freezes while it has the turn", async || {
        frozen.freeze();
        let caught = world.has_session("idle in transaction", true).await;
        if !caught {
            frozen.signal(Signal::CONT);
        }
        caught
    })
    .await;
    let proposal = agent.at(other.address).set_quota("meanwhile", 1).await;
    assert_eq!(carol.approve(&proposal).await, "succeeded");
    frozen.signal(Signal::CONT);

    frozen.becomes_ready().await;
    load.stop().await;
    drop((frozen, other));
    load.reckon(&world, &quota).await;
}

#[tokio::test]
async fn a_replica_frozen_in_its_first_draft_does_not_block_the_other() {
    let (quota, mut world) = (Quota::start().await, World::new("").await);
    let _anchor = world.anchor_in_postgres(&quota.config("").replace("20s", "4s")).await;
    world.serve().await;
    let ((_, agent), frozen) = (world.alice().await, world.real_replica().await);
    quota.misbehave(|request| request.project() == "first", |_| std::future::pending::<()>());
    let first = agent.at(frozen.address);
    tokio::spawn(async move { first.set_quota("first", 1).await });
    eventually("the draft arrives", async || quota.requests().len() == 1).await;
    frozen.freeze();

    assert_eq!(agent.set_quota("second", 1).await["status"], "pending");
    world.stop().await;
    assert_eq!(world.reckon(&quota).await.count("writes"), 0);
}

#[tokio::test]
async fn a_replica_that_wakes_past_send_by_sends_nothing() {
    let (quota, world) = (Quota::start().await, World::new("").await);
    world.write_config(&quota.config(""));
    let mut replica = world.watched_replica(world.address).await;
    let (alice, agent) = world.alice().await;
    let proposal = agent.set_quota("work", 1).await;
    // Until it stops taking turns with the writers that made the account, it would wait earlier.
    sleep(Duration::from_millis(600)).await;

    let mut turn = world.database.pool.begin().await.unwrap();
    sqlx::raw_sql("SELECT pg_advisory_xact_lock(7410)").execute(&mut *turn).await.unwrap();
    tokio::spawn(Reply::try_to(decision(&alice, std::slice::from_ref(&proposal), "approved")));
    eventually("its commit waits", async || world.has_session("active", false).await).await;
    replica.freeze();
    turn.rollback().await.unwrap();
    eventually("its commit lands", async || world.count("execution_started").await == 1).await;
    sleep(Duration::from_secs(6)).await;
    replica.signal(Signal::CONT);

    eventually("it has ended", async || agent.status(&proposal).await != "executing").await;
    replica.terminate().await;
    let reckoning = world.reckon(&quota).await;
    assert_eq!(["execution_started", "writes"].map(|it| reckoning.count(it)), [1, 0]);
}

#[tokio::test]
async fn a_replica_whose_clock_is_ahead_can_only_make_an_answer_late() {
    let (quota, mut world) = (Quota::start().await, World::new("").await);
    world.write_config(&(world.public_url() + &quota.config("")));
    world.serve().await;
    let ((alice, agent), mut sender) = (world.alice().await, world.real_replica().await);
    let group = agent.set_quotas(&["first", "second"], 1).await;
    let (answer, answered) = watch::channel(());
    quota.misbehave(Request::is_write, move |_| {
        let mut answered = answered.clone();
        async move { answered.changed().await.unwrap() }
    });
    tokio::spawn(Reply::try_to(decision(&alice.at(sender.address), &group, "approved")));
    eventually("the write arrives", async || quota.writes().len() == 1).await;

    world.advance(Period::seconds(28));
    eventually("it is given up", async || agent.status(&group[0]).await == "unknown").await;
    answer.send_replace(());
    sender.terminate().await;

    assert_eq!(agent.status(&group[1]).await, "pending");
    world.stop().await;
    let reckoning = world.reckon(&quota).await;
    assert_eq!(["answered_late", "ended unknown", "writes"].map(|it| reckoning.count(it)), [1; 3]);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_clock_that_jumps_records_nothing_until_it_is_right_again() {
    use std::fs;

    let libraries = fs::read_dir("/usr/lib").unwrap().map(|it| it.unwrap().path());
    let library = libraries.map(|it| it.join("faketime/libfaketimeMT.so.1")).find(|it| it.exists());
    let (quota, world) = (Quota::start().await, World::new("").await);
    world.write_config(&quota.config(""));
    let (offset, next) = (world.dir.path().join("offset"), world.dir.path().join("next"));
    let jump = |to: &str| fs::write(&next, to).and_then(|()| fs::rename(&next, &offset)).unwrap();
    jump("+0");
    let mut replica = Replica::new(world.command(&["serve"]), world.address);
    replica.command.env("LD_PRELOAD", library.expect("run scripts/install-tools"));
    replica.command.env("FAKETIME_TIMESTAMP_FILE", &offset);
    replica.command.envs([("FAKETIME_NO_CACHE", "1"), ("FAKETIME_DONT_FAKE_MONOTONIC", "1")]);
    replica.start().await;
    let (alice, agent) = world.alice().await;
    let waiting = agent.set_quota("waiting", 1).await;

    for wrong in ["+30d", "-2h", "+60"] {
        jump(wrong);
        assert_eq!(agent.set_quota("work", 1).await["code"], "ledger_unavailable", "{wrong}");
        assert_ne!(alice.decide(&waiting, "approved").await.status, 200, "{wrong}");
    }
    assert!(quota.writes().is_empty());
    jump("+10");
    let ahead = agent.set_quota("ahead", 1).await;
    jump("-10");
    assert_eq!([alice.approve(&ahead).await, alice.approve(&waiting).await], ["succeeded"; 2]);
    replica.kill().await;
    assert_eq!(world.reckon(&quota).await.count("writes"), 2);
}

//! Commits that fail in each way, and crashes on each side of them.

use serde_json::json;

use super::{
    fleet::Replica,
    relay::{Fate, Relay},
    storm::{self, Load, decision},
};
use crate::support::{
    Reply, eventually,
    quota::{Quota, Request, set_call},
    world::{World, free_address},
};

impl World {
    /// Servers on the config that this writes reach Postgres through the relay.
    pub async fn through_relay(&mut self, yaml: &str) -> Relay {
        let relay = Relay::to(&self.database.url).await;
        self.database.url = relay.url.clone();
        self.write_config(yaml);
        relay
    }
}

#[tokio::test]
async fn callers_never_notice_that_every_commit_is_lost_late_or_unanswered() {
    let (quota, mut world) = (Quota::start().await, World::new("").await);
    let relay = world.through_relay(&quota.config("")).await;
    relay.spoil_every(Some(Fate::Saved));
    world.serve().await;
    let (alice, agent) = world.alice().await;
    for (limit, fate) in (1..).zip([Fate::Lost, Fate::Saved, Fate::Late]) {
        relay.spoil_every(Some(fate));
        let before = relay.spoiled();
        assert_eq!(alice.approve(&agent.set_quota("lone", limit).await).await, "succeeded");
        let group = agent.set_quotas(&["first", "second"], limit).await;
        alice.decide_group(&group, "approved").await.ok();
        eventually("both are sent", async || agent.status(&group[1]).await == "succeeded").await;
        let (rejected, cancelled) = (agent.set_quota("a", 1).await, agent.set_quota("b", 1).await);
        assert_eq!(alice.decide(&rejected, "rejected").await.ok()["status"], "rejected");
        assert_eq!(agent.about("cancel_approval", &cancelled).await["status"], "cancelled");
        assert!(relay.spoiled() - before >= 19, "{fate:?}: {}", relay.spoiled() - before);
    }
    relay.spoil_every(None);
    world.stop().await;
    let reckoning = world.reckon(&quota).await;
    assert_eq!(["proposed", "voted", "writes"].map(|it| reckoning.count(it)), [15, 6, 9]);
}

#[tokio::test]
async fn racing_replicas_whose_commits_are_spoiled_keep_the_promises() {
    let (quota, mut world) = (Quota::start().await, World::new("").await);
    let relay = world.through_relay(&storm::config(&quota, &world)).await;
    let addresses = [free_address(), free_address()];
    let (first, second) = (world.replica(addresses[0]).await, world.replica(addresses[1]).await);
    let load = Load::start(&world, addresses, 1).await;
    for fate in [Fate::Lost, Fate::Saved, Fate::Late] {
        relay.spoil_every(Some(fate));
        load.goes_on(&quota).await;
    }
    relay.spoil_every(None);
    load.stop().await;
    tokio::join!(first.stop(), second.stop());
    assert_eq!(load.reckon(&world, &quota).await.count("ended unknown"), 0);
}

/// The third case of each fate is a death between the two calls of a group.
#[tokio::test]
async fn a_crash_on_each_side_of_every_commit_sends_only_what_was_started() {
    let (quota, mut world) = (Quota::start().await, World::new("").await);
    let relay = world.through_relay(&(world.public_url() + &quota.config(""))).await;
    let mut server = Replica::new(world.command(&["serve"]), world.address);
    server.start().await;
    let (alice, agent) = world.alice().await;
    let cases = [
        ("execution_started", Fate::Saved, [0, 0], ["executing", "approved"]),
        ("execution_finished", Fate::Saved, [1, 0], ["succeeded", "executing"]),
        ("execution_finished", Fate::Lost, [1, 0], ["executing", "approved"]),
        ("execution_started", Fate::Lost, [1, 1], ["succeeded", "succeeded"]),
        ("voted", Fate::Saved, [1, 1], ["succeeded", "succeeded"]),
        ("voted", Fate::Lost, [0, 0], ["pending", "pending"]),
    ];
    let mut groups = Vec::new();
    for (limit, (kind, fate, ..)) in (1..).zip(cases) {
        let group = agent.set_quotas(&[&format!("{limit}a"), &format!("{limit}b")], limit).await;
        relay.cut_at(kind, fate);
        tokio::spawn(Reply::try_to(decision(&alice, &group, "approved")));
        crash_at_the_cut(&relay, &mut server).await;
        groups.push(group);
        let (group, (.., statuses)) = (groups.last().unwrap(), cases[groups.len() - 1]);
        let stands = async || [agent.status(&group[0]).await, agent.status(&group[1]).await];
        eventually(&format!("{kind} {fate:?}"), async || stands().await == statuses).await;
    }
    for (kind, fate) in
        [("proposed", Fate::Saved), ("drafted", Fate::Lost), ("drafted", Fate::Saved)]
    {
        let call = set_call(json!({"project": format!("{kind}{fate:?}"), "limit": 1}));
        relay.cut_at(kind, fate);
        tokio::spawn(Reply::try_to(agent.call_request("prepare_call", &call)));
        crash_at_the_cut(&relay, &mut server).await;
        assert_eq!(agent.call("prepare_call", call).await["status"], "pending");
    }
    server.kill().await;

    let reckoning = world.reckon(&quota).await;
    assert_eq!(["proposed", "ended unknown"].map(|it| reckoning.count(it)), [15, 3]);
    for (limit, (kind, fate, writes, _)) in (1..).zip(cases) {
        let sent = ["a", "b"].map(|it| usize::from(quota.limit(&format!("{limit}{it}")).is_some()));
        assert_eq!(sent, writes, "{kind} {fate:?}");
    }
}

async fn crash_at_the_cut(relay: &Relay, server: &mut Replica) {
    relay.is_cut().await;
    server.kill().await;
    relay.mend();
    server.start().await;
}

#[tokio::test]
async fn an_outcome_that_was_saved_but_reported_as_failed_is_recorded_once() {
    let (quota, mut world) = (Quota::start().await, World::new("").await);
    let relay = world.through_relay(&quota.config("")).await;
    world.serve().await;
    let (alice, agent) = world.alice().await;
    let proposal = agent.set_quota("work", 1).await;
    quota.misbehave(Request::is_write, |_| async { axum::http::StatusCode::BAD_GATEWAY });

    relay.cut_at("execution_finished", Fate::Saved);
    tokio::spawn(Reply::try_to(decision(&alice, &[proposal], "approved")));
    relay.is_cut().await;
    // This waits behind the commit, until the writer has given up finding out.
    assert!(world.gateway().ledger.sync().await.is_err());
    relay.mend();
    world.stop().await;

    let reckoning = world.reckon(&quota).await;
    assert_eq!(["execution_finished", "answered_late"].map(|it| reckoning.count(it)), [1, 0]);
}

#[tokio::test]
async fn a_full_disk_refuses_clearly_and_loses_nothing() {
    let quota = Quota::start().await;
    let mut world = World::start(&quota.config("")).await;
    let (alice, agent) = world.alice().await;
    let (waiting, sent) = (agent.set_quota("waiting", 1).await, agent.set_quota("sent", 1).await);
    let pool = world.database.pool.clone();
    quota.misbehave(Request::is_write, move |_| {
        let fill = "CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS
            $$ BEGIN RAISE 'No space left on device' USING ERRCODE = '53100'; END $$;
            CREATE TRIGGER no_room BEFORE INSERT ON events FOR EACH ROW EXECUTE FUNCTION no_room()";
        let pool = pool.clone();
        async move { sqlx::raw_sql(fill).execute(&pool).await.map(drop).unwrap() }
    });
    assert_eq!(alice.decide(&sent, "approved").await.ok()["status"], "executing");
    quota.behave();

    assert_eq!(agent.set_quota("new", 1).await["code"], "ledger_unavailable");
    assert_eq!(alice.decide(&waiting, "approved").await.refusal(), (503, "ledger_unavailable"));
    assert_eq!((agent.status(&waiting).await.as_str(), quota.writes().len()), ("pending", 1));

    sqlx::raw_sql("DROP TRIGGER no_room ON events").execute(&world.database.pool).await.unwrap();
    eventually("the outcome is kept", async || agent.status(&sent).await == "succeeded").await;
    assert_eq!(alice.approve(&waiting).await, "succeeded");
    world.stop().await;
    assert_eq!(world.reckon(&quota).await.count("writes"), 2);
}

#[tokio::test]
async fn nothing_is_started_while_the_anchor_is_known_to_be_down() {
    let (quota, mut world) = (Quota::start().await, World::new("").await);
    let anchor = world.anchor_in_postgres(&quota.config("")).await;
    world.serve().await;
    let (alice, agent) = world.alice().await;
    let (good, bad) = (agent.set_quota("good", 1).await, agent.set_quota("bad", 1).await);
    let run = async |change| sqlx::raw_sql(change).execute(&anchor.pool).await.unwrap();

    run("ALTER TABLE countersign_anchor ADD CONSTRAINT down CHECK (false) NOT VALID").await;
    assert_eq!(alice.decide(&bad, "rejected").await.refusal(), (503, "ledger_unavailable"));
    assert_eq!(alice.decide(&good, "approved").await.refusal(), (503, "ledger_unavailable"));
    assert_eq!([agent.status(&bad).await, agent.status(&good).await], ["rejected", "pending"]);

    run("ALTER TABLE countersign_anchor DROP CONSTRAINT down").await;
    assert_eq!(alice.approve(&good).await, "succeeded");
    world.stop().await;
    assert_eq!(world.reckon(&quota).await.count("writes"), 1);
}

//! The log, its projections and its anchor, with more than one process.

use countersign::proof::checkpoint::Checkpoint;
use countersign_aggregates::{Actor, Read, scopes::Scopes};
use futures::future::join_all;
use serde_json::json;

use crate::support::{
    eventually,
    quota::{Quota, Request, set_call},
    world::{World, free_address},
};

#[tokio::test]
async fn postgres_refuses_to_change_or_remove_an_event() {
    let world = World::new("").await;
    for statement in ["UPDATE events SET entry = ''", "DELETE FROM events", "TRUNCATE events"] {
        let error = sqlx::query(statement).execute(&world.database.pool).await.unwrap_err();
        assert!(error.to_string().contains("append-only"), "{error}");
    }
    assert_eq!(world.count("ledger_opened").await, 1);
}

#[tokio::test]
async fn the_database_shows_no_argument_reason_or_name() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (alice, agent) = world.alice().await;
    let proposal =
        agent.call("prepare_call", set_call(json!({"project": "zanzibar", "limit": 1}))).await;
    alice.approve(&proposal).await;

    world.project().await;
    let rows = "SELECT entry FROM events UNION ALL SELECT wrapped_key || sealed FROM contents
        UNION ALL SELECT convert_to(t::text, 'utf8') FROM audit_trail t
        UNION ALL SELECT convert_to(q::text, 'utf8') FROM review_queue q";
    let stored: Vec<Vec<u8>> =
        sqlx::query_scalar(rows).fetch_all(&world.database.pool).await.unwrap();
    let stored = String::from_utf8_lossy(&stored.concat()).into_owned();
    assert!(stored.contains("quota.set"));
    for secret in ["zanzibar", "asked for", "checked", "alice", "assistant", "was-10", &agent.token]
    {
        assert!(!stored.contains(secret), "{secret}");
    }
}

#[tokio::test]
async fn the_anchor_holds_the_start_before_the_write_arrives() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (alice, agent) = world.alice().await;
    let proposal = agent.set_quota("work", 20).await;
    let anchor = world.dir.path().join("data/anchor");
    quota.misbehave(Request::is_write, move |_| {
        std::future::ready(std::fs::read_to_string(&anchor).unwrap())
    });

    alice.approve(&proposal).await;

    let seen = alice.detail(&proposal).await["result"]["answer"]["body"].take();
    let key = world.cli(&["key"]).await.ok().parse().unwrap();
    let start = world
        .events()
        .await
        .into_iter()
        .find(|it| it.change.name() == "execution_started")
        .unwrap();
    assert!(Checkpoint::open(seen.as_str().unwrap(), &key).unwrap().size > start.index);
}

#[tokio::test]
async fn a_missing_anchor_stops_the_ledger_and_nothing_is_sent() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (alice, agent) = world.alice().await;
    let proposal = agent.set_quota("work", 20).await;

    std::fs::remove_file(world.dir.path().join("data/anchor")).unwrap();

    assert_eq!(alice.decide(&proposal, "approved").await.refusal(), (503, "ledger_stopped"));
    assert_eq!(alice.get("/readyz").await.status, 503);
    assert_eq!(alice.get("/healthz").await.status, 200);
    assert!(world.cli(&["key"]).await.refused().contains("the anchor is missing"));
    assert!(quota.writes().is_empty());
}

#[tokio::test]
async fn a_stuck_lock_on_the_anchor_stops_sends_and_not_proposals() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (alice, agent) = world.alice().await;
    let anchor = std::fs::File::open(world.dir.path().join("data/anchor")).unwrap();
    anchor.lock().unwrap();

    let (first, second) = (agent.set_quota("a", 1).await, agent.set_quota("b", 1).await);

    assert_eq!(alice.decide(&first, "approved").await.refusal(), (503, "ledger_unavailable"));
    assert!(quota.writes().is_empty());
    drop(anchor);
    assert_eq!(alice.approve(&second).await, "succeeded");
}

#[tokio::test]
async fn contents_that_were_sealed_before_a_rotation_are_stored_under_the_new_key() {
    use countersign::ledger::{Entry, keys::master_of, new_id};
    let world = World::start("").await;
    let (_, agent) = world.alice().await;
    let (ledger, identity) = (&world.gateway().ledger, &world.gateway().identity);
    let actor = identity.caller(&agent.token).await.unwrap().actor();
    let sealed = ledger.seal(&"early").unwrap();
    world.cli(&["rotate", "master-key"]).await.ok();

    let read = Read { upstream: "u".into(), action: "a".into(), scopes: Scopes::default() };
    let event = ledger.record(Entry::new(actor, new_id(), read).with(sealed)).await.unwrap().event;

    let stored = sqlx::query_scalar("SELECT wrapped_key FROM contents WHERE index = $1");
    let stored: Vec<u8> = stored.bind(event.index as i64).fetch_one(ledger.pool()).await.unwrap();
    assert_eq!(master_of(&stored), Some(1));
    assert_eq!(ledger.live_content::<String>(event.content_ref().unwrap()).await.unwrap(), "early");
}

#[tokio::test]
async fn the_anchor_can_be_another_postgres_database() {
    let (quota, elsewhere) =
        (Quota::start().await, crate::support::postgres::TestDatabase::create().await);
    let world = World::start(&format!("anchor: \"{}\"\n{}", elsewhere.url, quota.config(""))).await;
    let (alice, agent) = world.alice().await;

    assert_eq!(alice.approve(&agent.set_quota("a", 1).await).await, "succeeded");
    let proposal = agent.set_quota("b", 1).await;
    let removed =
        sqlx::query("DELETE FROM countersign_anchor").execute(&elsewhere.pool).await.unwrap();
    assert_eq!(removed.rows_affected(), 1);
    assert_eq!(alice.decide(&proposal, "approved").await.refusal(), (503, "ledger_stopped"));
    assert_eq!(quota.writes().len(), 1);
}

#[tokio::test]
async fn two_replicas_race_for_every_write_and_each_is_sent_once() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config_with_rule("approval: {run: on_resume}")).await;
    let address = free_address();
    let _second = world.replica(address).await;
    let (alice, agent) = world.alice().await;

    let cycles = (0..8).map(async |number| {
        let proposal = agent.set_quota(&format!("p{number}"), 20).await;
        assert_eq!(alice.at(address).approve(&proposal).await, "approved");
        let far = agent.at(address);
        let (one, other) = tokio::join!(
            agent.about("resume_approval", &proposal),
            far.about("resume_approval", &proposal)
        );
        assert_eq!([&one["status"], &other["status"]], ["succeeded"; 2], "{one} {other}");
    });
    join_all(cycles).await;

    assert_eq!(quota.writes().len(), 8);
}

#[tokio::test]
async fn a_refused_command_does_not_fail_its_neighbours() {
    use countersign::ledger::{Entry, new_id};
    let world = World::start("").await;
    let (_, agent) = world.alice().await;
    let gateway = world.gateway();
    let actor = gateway.identity.caller(&agent.token).await.unwrap().actor();
    let read = |by, action: String| {
        Entry::new(by, new_id(), Read { upstream: "u".into(), action, scopes: Scopes::default() })
    };

    let entries = vec![
        read(actor, "first".into()),
        read(Actor::System, "refused".into()),
        read(actor, "x".repeat(70_000)),
        read(actor, "a\0b".into()),
        read(actor, "last".into()),
    ];
    let decisions = gateway.ledger.record_all(entries).await.unwrap();

    let codes: Vec<_> =
        decisions.iter().map(|it| it.as_ref().err().map(|refusal| refusal.code())).collect();
    assert_eq!(
        codes,
        [None, Some("wrong_actor"), Some("too_large"), Some("malformed_event"), None]
    );
    eventually("both are in the log", async || world.count("read").await == 2).await;
}

#[tokio::test]
async fn a_strangers_log_that_ends_by_naming_our_key_is_never_recovered() {
    use countersign::proof::{leaf, tree::leaf_hash};
    use countersign_aggregates::{Change, Event, Hash, control::ControlChange};
    let world = World::new("").await;
    let stranger = ed25519_dalek::SigningKey::from_bytes(&[9; 32]);
    let mut opened = world.events().await.remove(0);
    let Change::Control(ControlChange::LedgerOpened { key, .. }) = &mut opened.change else {
        panic!()
    };
    let ours = std::mem::replace(key, Hash(stranger.verifying_key().to_bytes()));
    let change = Change::Control(ControlChange::SigningKeyRotated { key: ours });
    let first = leaf::sign(&opened, Hash::default(), &stranger);
    let second =
        leaf::sign(&Event { index: 1, version: 2, change, ..opened }, leaf_hash(&first), &stranger);
    let pool = &world.database.pool;
    sqlx::raw_sql("DROP TRIGGER append_only ON events; DELETE FROM events")
        .execute(pool)
        .await
        .unwrap();
    sqlx::query("INSERT INTO events VALUES (0, $1), (1, $2)")
        .bind(first)
        .bind(second)
        .execute(pool)
        .await
        .unwrap();

    let said = world.cli(&["recover", "--reason", "restored"]).await.refused();

    assert!(said.contains("are not this ledger's"), "{said}");
}

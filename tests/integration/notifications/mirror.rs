//! The log over HTTP, and `countersign follow`.

use std::{collections::HashMap, fs, path::Path, process::Stdio, sync::Arc};

use axum::{Json, Router, extract, routing::get};
use countersign::{
    audit::{custody::rotation, log::Live},
    proof::{chain::Chain, checkpoint::Checkpoint, leaf, tiles, tree::leaf_hash},
};
use countersign_aggregates::{Actor, Event, Hash, account::AccountChange, scopes::Scopes};
use serde_json::json;
use tokio::process::Command;
use tokio_util::task::AbortOnDropHandle;

use super::{ADMIN, AUDITOR, serve_at};
use crate::support::{
    Reply,
    agent::Agent,
    eventually, http,
    quota::Quota,
    world::{Output, World, free_address, run},
};

struct Follower<'a> {
    world: &'a World,
    key: String,
    token: String,
}

impl World {
    async fn feed_token(&self, user: &str) -> String {
        let arguments =
            format!("token create --user {user} --client mirror --scopes read:countersign");
        self.cli(&arguments.split(' ').collect::<Vec<_>>()).await.ok()
    }
}

impl<'a> Follower<'a> {
    async fn of(world: &'a World) -> Self {
        world.add_account("olga", AUDITOR).await;
        let token = world.feed_token("olga").await;
        fs::write(world.dir.path().join("token"), &token).unwrap();
        Self { world, key: world.gateway().ledger.verifier_key().unwrap().to_string(), token }
    }

    fn command(&self, from: &str, options: &[&str]) -> Command {
        let fixed =
            ["follow", "mirror", "--token-file", "token", "--key", &self.key, "--from", from];
        self.world.command(&[&fixed, options].concat())
    }

    async fn once(&self, from: &str) -> Output {
        run(&mut self.command(from, &["--once"]), "").await
    }

    fn held(&self) -> Checkpoint {
        checkpoint_in(&self.world.dir.path().join("mirror/checkpoint"))
    }

    async fn verify(&self) {
        self.world.cli(&["verify", "mirror", "--key", &self.key]).await.ok();
    }
}

fn checkpoint_in(path: &Path) -> Checkpoint {
    Checkpoint::parse_unverified(&fs::read_to_string(path).unwrap()).unwrap()
}

fn serve(app: Router) -> (String, AbortOnDropHandle<()>) {
    let address = free_address();
    (format!("http://{address}"), serve_at(address, app))
}

/// A server that has the ledger's key, and shows these events as its history.
fn impostor(world: &World, events: &[Event]) -> (String, AbortOnDropHandle<()>) {
    let ledger = &world.gateway().ledger;
    let key = ledger.keys().signing(ledger.head().unwrap().state.control.key).unwrap();
    let (mut chain, mut entries) = (Chain::default(), Vec::new());
    for event in events {
        let entry = leaf::sign(event, chain.tree.last_leaf(), &key);
        chain.follow(&entry).unwrap();
        entries.push(entry);
    }
    let tile = tiles::tiles(chain.size()).next().unwrap();
    let hashes: Vec<_> = entries.iter().map(|entry| leaf_hash(entry)).collect();
    let files = Arc::new(HashMap::from([
        ("checkpoint".to_owned(), chain.checkpoint().sign(&key).into_bytes()),
        (tile.path(), tiles::encode_hashes(&hashes)),
        (tile.bundle_path(), tiles::encode_bundle(entries).unwrap()),
    ]));
    let file = async move |extract::Path(path): extract::Path<String>| files[&path].clone();
    serve(Router::new().route("/audit/log/{*path}", get(file)))
}

#[tokio::test]
async fn only_auditors_read_the_feed_and_their_token_does_nothing_else() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config_with_rule("effect: write")).await;
    let ((alice, _), follower) = (world.alice().await, Follower::of(&world).await);
    let ask = async |token: &str, path: &str| {
        Reply::to(http().get(format!("{}{path}", world.url)).bearer_auth(token)).await
    };

    let note = ask(&follower.token, "/audit/log/checkpoint").await.text;
    let head = Checkpoint::open(&note, &follower.key.parse().unwrap()).unwrap();
    let tile = format!("/audit/log/tile/entries/000.p/{}", head.size);
    assert_eq!(ask(&follower.token, &tile).await.status, 200);
    for missing in ["tile/entries/000", "tile/0/001.p/1", "tile/9999/000", "tile/%2e%2e%2fkeys"] {
        assert_eq!(ask(&follower.token, &format!("/audit/log/{missing}")).await.status, 404);
    }
    assert_eq!(world.person("otto", AUDITOR).await.get(&tile).await.status, 200);

    assert_eq!(alice.get(&tile).await.refusal(), (403, "insufficient_scope"));
    assert_eq!(ask("wrong", &tile).await.status, 401);
    assert_eq!(Reply::to(http().get(format!("{}{tile}", world.url))).await.status, 401);
    for token in [world.feed_token("alice").await, world.agent("olga", "helper").await.token] {
        assert_eq!(ask(&token, &tile).await.refusal(), (403, "insufficient_scope"));
    }
    assert_eq!(ask(&follower.token, "/audit").await.status, 403);
    let as_agent = Agent { url: world.url.clone(), token: follower.token.clone() };
    let call = crate::support::quota::set_call(json!({"project": "work", "limit": 1}));
    assert!(as_agent.reply("prepare_call", call).await.text.contains("insufficient_scope"));
    assert!(quota.requests().is_empty());
}

#[tokio::test]
async fn a_follower_is_the_archive_and_its_mirror_verifies() {
    let (quota, address) = (Quota::start().await, free_address());
    let archive = format!("admin: {{approvals: {{audit_archive: {{url: 'http://{address}'}}}}}}\n");
    let world = World::start(&(archive + &quota.config(""))).await;
    let ((alice, agent), admin) = (world.alice().await, world.person("root", ADMIN).await);
    let follower = Follower::of(&world).await;
    follower.once(&world.url).await.ok();
    assert_eq!(alice.approve(&agent.set_quota("work", 20).await).await, "succeeded");
    world.log_reads(&agent, 0..300).await;
    let failing = async || admin.standing().await["last_error"].is_string();
    eventually("the archive is missed", failing).await;
    assert_eq!(admin.standing().await["pending"], world.events().await.len());

    let mut command = follower.command(&world.url, &["--listen", &address.to_string()]);
    let mut running = command.stdout(Stdio::null()).spawn().unwrap();
    let answers = async || Reply::try_to(http().get(format!("http://{address}"))).await.is_ok();
    eventually("the follower listens", answers).await;
    admin.submit("/admin/delivery/retry", &[]).await;
    admin.await_standing("pending", 0).await;
    agent.set_quota("work", 21).await;
    assert_eq!(admin.await_standing("pending", 0).await["failed_attempts"], 0);

    running.kill().await.unwrap();
    let live = Live::now(&world.gateway().ledger).await.unwrap();
    assert_eq!(follower.held(), live.chain.checkpoint());
    follower.verify().await;
}

#[tokio::test]
async fn an_acknowledgement_of_another_history_counts_for_nothing() {
    let lie = async || Json(json!({"size": 1, "root": Hash::default()}));
    let (url, _archive) = serve(Router::new().route("/", get(lie)));
    let world =
        World::start(&format!("admin: {{approvals: {{audit_archive: {{url: '{url}'}}}}}}")).await;
    let admin = world.person("root", ADMIN).await;
    let standing = admin.await_standing("last_error", "it holds 1 events of another history").await;
    assert_eq!(standing["pending"], world.events().await.len());
}

#[tokio::test]
async fn a_fork_a_cut_tail_and_silence_raise_the_alarm_and_change_nothing() {
    let world = World::start("").await;
    let ((_, agent), follower) = (world.alice().await, Follower::of(&world).await);
    world.log_reads(&agent, 0..2).await;
    follower.once(&world.url).await.ok();
    let held = follower.held();
    world.log_reads(&agent, 2..4).await;

    let (mut events, size) = (world.events().await, held.size as usize);
    events[size - 1].content = Some(Hash::default());
    for (shown, alarm) in [(size + 2, "forked"), (size, "forked"), (size - 1, "gone back")] {
        let (url, _impostor) = impostor(&world, &events[..shown]);
        let said = follower.once(&url).await.refused();
        assert!(said.contains("ALARM") && said.contains(alarm), "{said}");
        let evidence = checkpoint_in(&world.dir.path().join("mirror/conflicting-checkpoint"));
        assert_eq!((evidence.size, follower.held()), (shown as u64, held.clone()));
    }
    follower.verify().await;

    let (url, _silent) = serve(Router::new());
    let said = run(&mut follower.command(&url, &["--silence", "1s"]), "").await.refused();
    assert!(said.contains("ALARM: the server has been silent for 1s"), "{said}");
    assert!(follower.once(&world.url).await.ok().starts_with(&format!("{} ", size + 2)));
}

#[tokio::test]
async fn a_log_under_another_key_is_not_mirrored() {
    let (world, other) = (World::start("").await, World::start("").await);
    let mut follower = Follower::of(&world).await;
    follower.key = other.gateway().ledger.verifier_key().unwrap().to_string();
    let said = follower.once(&world.url).await.refused();
    assert!(said.contains("is never its key"), "{said}");
    assert!(!world.dir.path().join("mirror/checkpoint").exists());
}

#[tokio::test]
async fn a_follower_goes_on_through_a_key_rotation_and_stops_with_its_auditor() {
    let world = World::start("").await;
    let ((_, agent), follower) = (world.alice().await, Follower::of(&world).await);
    follower.once(&world.url).await.ok();
    let ledger = &world.gateway().ledger;
    let key = ledger.keys().add_signing_key().unwrap();
    rotation::rotate_signing_key(ledger, key).await.unwrap();

    for _ in 0..2 {
        follower.once(&world.url).await.ok();
        assert_eq!(follower.held(), ledger.head().unwrap().checkpoint());
        world.log_reads(&agent, 0..2).await;
    }
    follower.verify().await;

    let identity = &world.gateway().identity;
    let olga = identity.person_named("olga").await.unwrap();
    let demoted = AccountChange::ScopesChanged { scopes: Scopes::one("read:*") };
    identity.change(Actor::Operator, olga.id, demoted).await.unwrap();
    assert!(follower.once(&world.url).await.refused().contains("403 Forbidden"));
}

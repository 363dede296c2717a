//! A ledger that an earlier release wrote still opens and verifies.
//!
//! `tests/fixtures/format-1` holds an export with contents, its verifier key, a backup of the same
//! ledger with its throwaway keys, and its projections. It is written once, by
//! `cargo test --test integration write_the_fixture -- --ignored`, and never again.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use axum::http::StatusCode;
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use countersign::{ledger::Entry, proof::passkey::Expected};
use countersign_aggregates::{
    Actor, Hash, Period,
    account::{
        AccountChange as Account, TokenSecrets,
        step_up::{self, Assertion, Method, Passkey},
    },
    control::{self, ControlChange, StopCause, Target},
    scopes::Scopes,
};
use serde_json::json;

use super::{ON_RESUME, as_operator, projections, read_quota, resume_writes, tamper};
use crate::{
    offline::Export,
    proofs::authenticator::Authenticator,
    support::{
        agent::id,
        eventually,
        person::Person,
        quota::{Quota, Request},
        world::{PASSWORD, World},
    },
};

fn committed() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1")
}

async fn opens_and_verifies(fixture: &Path) {
    let text = |name| fs::read_to_string(fixture.join(name)).unwrap();
    let export = Export { dir: fixture.join("export"), key: text("key").trim().into() };
    export.json("verify", &[]).await;

    let mut world = World::new("").await;
    fs::remove_dir_all(world.dir.path().join("data")).unwrap();
    tamper(&world, "DROP SCHEMA public CASCADE; CREATE SCHEMA public").await;
    world.cli(&["restore", fixture.join("backup").to_str().unwrap()]).await.ok();
    fs::copy(fixture.join("export/checkpoint"), world.dir.path().join("data/anchor")).unwrap();
    // Every event is read and checked, and none is taken from a snapshot.
    tamper(&world, "DELETE FROM snapshots").await;
    world.cli(&["scrub"]).await.ok();
    world.cli(&["rebuild"]).await.ok();
    assert_eq!(projections(&world).await.join("\n"), text("projections"));

    world.serve().await;
    let alice = Person::sign_in(&world.url, "alice", PASSWORD).await;
    let listed = alice.get("/api/v1/approvals").await.ok();
    assert!(listed["items"].as_array().unwrap().len() >= 10, "{listed}");
    for item in listed["items"].as_array().unwrap() {
        alice.get(&format!("/api/v1/approvals/{}", item["id"].as_str().unwrap())).await.ok();
    }
    world.verify().await;
}

#[tokio::test]

async fn the_committed_fixture_opens_and_verifies() {
    opens_and_verifies(&committed()).await;
}

#[tokio::test]
async fn what_this_release_writes_opens_and_verifies() {
    let dir = tempfile::tempdir().unwrap();
    write_fixture(dir.path()).await;
    opens_and_verifies(dir.path()).await;
}

#[tokio::test]
#[ignore = "it writes into the repository"]
async fn write_the_fixture() {
    fs::create_dir_all(committed().parent().unwrap()).unwrap();
    fs::create_dir(committed()).unwrap();
    write_fixture(&committed()).await;
    opens_and_verifies(&committed()).await;
}

async fn write_fixture(dir: &Path) {
    let quota = Quota::start().await;
    let mut world = World::start(&quota.config_with_rule(ON_RESUME)).await;
    proposals(&mut world, &quota).await;
    accounts(&world).await;
    let stop = ControlChange::WritesStopped { target: Target::All, cause: StopCause::Switch };
    as_operator(&world, control::STREAM, stop).await;
    resume_writes(&world).await;
    world.stop().await;
    for command in [
        &["hold", "place", "--all", "--reason", "case 42"][..],
        &["hold", "lift", "--all", "--reason", "closed"],
        &["erase", "--person", "bob", "--reason", "case 41"],
        &["rotate", "master-key"],
        &["rotate", "signing-key"],
        &["recover", "--reason", "a drill"],
    ] {
        world.cli(command).await.ok();
    }
    let key = world.export(dir.join("export").to_str().unwrap(), &["--with-contents"]).await.key;
    world.cli(&["backup", dir.join("backup").to_str().unwrap()]).await.ok();
    fs::write(dir.join("key"), key + "\n").unwrap();
    fs::write(dir.join("projections"), projections(&world).await.join("\n")).unwrap();
    let kinds: BTreeSet<_> = world.events().await.iter().map(|it| it.change.name()).collect();
    assert!(kinds.len() >= 45, "{} types: {kinds:?}", kinds.len());
}

async fn proposals(world: &mut World, quota: &Quota) {
    let (alice, agent) = world.alice().await;
    read_quota(&agent, "work").await;
    let [rejected, cancelled, revoked, unknown, _void] = [
        agent.set_quota("a", 1).await,
        agent.set_quota("b", 1).await,
        agent.set_quota("c", 1).await,
        agent.set_quota("d", 1).await,
        agent.set_quota("e", 1).await,
    ];
    agent.set_quota("f", -1).await;
    agent.call("explain", json!({"approval_id": id(&rejected), "text": "It is full."})).await;
    alice.decide(&rejected, "rejected").await.ok();
    agent.about("cancel_approval", &cancelled).await;
    world.cli(&["erase", "--proposal", id(&cancelled), "--reason", "case 40"]).await.ok();
    alice.approve(&revoked).await;
    alice.decide(&revoked, "revoked").await.ok();
    alice.approve(&unknown).await;
    quota.misbehave(Request::is_write, |_| async { StatusCode::BAD_GATEWAY });
    agent.about("resume_approval", &unknown).await;
    quota.behave();
    alice.investigate(&unknown, "not_applied").await.ok();
    let group = agent.set_quotas(&["g", "h"], 1).await;
    alice.decide_group(&group, "approved").await.ok();
    quota.set("h", 5);
    agent.about("resume_approval", &group[0]).await;

    world.restart_with(&quota.config_with_rule("mode: confirm")).await;
    eventually("the old policy's proposals are void", async || world.count("voided").await == 3)
        .await;
    agent.about("confirm_action", &agent.set_quota("i", 1).await).await;
    world.restart_with(&quota.config_with_rule("mode: open")).await;
    agent.set_quota("j", 1).await;
    eventually("its result is delivered", async || world.count("delivered").await == 1).await;
    world.restart_with(&quota.config_with_rule("approval: {pending_ttl: 1m}")).await;
    agent.set_quota("k", 1).await;
    world.advance(Period::minutes(1));
    eventually("it expires", async || world.count("expired").await == 1).await;
    agent.set_quota("left open", 1).await;
}

async fn accounts(world: &World) {
    let (ledger, identity) = (&world.gateway().ledger, &world.gateway().identity);
    let cookie = world.reviewer("bob").await.cookie;
    let bob = identity.session(cookie.split_once('=').unwrap().1).await.unwrap();
    let (person, session) = (bob.person().unwrap(), bob.session().unwrap());
    let record = async |by, change| identity.change(by, person, change).await.unwrap();
    let binding = step_up::for_changing_factors();

    let secret = ledger.seal(&"JBSWY3DPEHPK3PXP").unwrap();
    ledger
        .record(Entry::new(bob, person, Account::TotpEnrolled { step: 1 }).with(secret))
        .await
        .unwrap();
    record(bob, Account::StepUpFailed).await;
    let by_code = |step| Account::SteppedUp { binding, method: Method::PasswordAndTotp { step } };
    record(bob, by_code(2)).await;
    let (device, origin, rp_id) =
        (Authenticator::new(-7), "https://countersign.example", "countersign.example");
    let encode = |bytes: &[u8]| BASE64_URL_SAFE_NO_PAD.encode(bytes);
    let public_key = encode(device.public_key().spki);
    let passkey = Passkey {
        id: "a2V5".into(),
        algorithm: -7,
        public_key,
        origin: origin.into(),
        rp_id: rp_id.into(),
    };
    record(bob, Account::PasskeyEnrolled(passkey)).await;
    let (nonce, asked_at) = (Hash([1; 32]), ledger.now());
    let challenge = step_up::challenge(
        &ledger.head().unwrap().state.control.origin,
        session,
        binding,
        nonce,
        asked_at,
    );
    let signed = device.sign(&Expected { challenge: &challenge.0, origin, rp_id });
    let signed = signed.assertion();
    let assertion = Box::new(Assertion {
        authenticator_data: encode(signed.authenticator_data),
        client_data: encode(signed.client_data),
        signature: encode(signed.signature),
    });
    let method = Method::Passkey { id: "a2V5".into(), nonce, asked_at, assertion };
    let secrets = |n| TokenSecrets {
        access: Hash([n; 32]),
        access_until: None,
        refresh: Some(Hash([n + 1; 32])),
        until: None,
    };
    let (token, client, scopes) =
        (countersign::ledger::new_id(), identity.client_id("app"), Scopes::one("read:*"));
    for (by, change) in [
        (bob, Account::SteppedUp { binding, method }),
        (bob, Account::PasskeyRemoved { id: "a2V5".into() }),
        (bob, by_code(3)),
        (bob, Account::TotpRemoved),
        (
            bob,
            Account::TokenIssued {
                token,
                client,
                scopes: scopes.clone(),
                secrets: secrets(2),
                code: Some(Hash([9; 32])),
            },
        ),
        (
            Actor::System,
            Account::TokenRenewed { token, presented: Hash([3; 32]), secrets: secrets(4) },
        ),
        (bob, Account::TokenRevoked { token }),
        (bob, Account::SignedOut),
        (Actor::System, Account::SignInFailed),
        (Actor::Operator, Account::ScopesChanged { scopes }),
        (Actor::Operator, Account::FactorsReset),
        (Actor::Operator, Account::AccountDisabled),
        (Actor::Operator, Account::AccountEnabled),
    ] {
        record(by, change).await;
    }
}

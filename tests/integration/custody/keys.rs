//! Rotation under running servers, and key files that are missing or wrong.

use std::fs;

use countersign_aggregates::Hash;
use futures::future::join_all;

use super::{audit, key_file, number, tamper};
use crate::support::{
    person::Person,
    quota::Quota,
    world::{PASSWORD, World, free_address},
};

const UNDER_FIRST_KEY: &str =
    r"SELECT count(*) FROM contents WHERE substr(wrapped_key, 1, 4) = '\x00000000'";

#[tokio::test]
async fn both_keys_rotate_under_two_busy_replicas_and_the_old_master_key_can_go() {
    let quota = Quota::start().await;
    let mut world = World::start(&quota.config("")).await;
    let address = free_address();
    let replica = world.replica(address).await;
    let (alice, agent) = world.alice().await;
    let waiting = agent.set_quota("waiting", 1).await;
    let (verifier, before) = (world.cli(&["key"]).await.ok(), world.export("log", &[]).await);
    world.cli(&["backup", "old.backup", "--without-keys"]).await.ok();

    let rotate = async {
        world.cli(&["rotate", "master-key"]).await.ok();
        world.cli(&["rotate", "signing-key"]).await.ok()
    };
    let work =
        join_all([agent.clone(), agent.at(address)].into_iter().enumerate().map(|(n, agent)| {
            let alice = &alice;
            async move {
                for limit in 0..6 {
                    let proposal = agent.set_quota(&format!("p{n}"), limit).await;
                    assert_eq!(alice.approve(&proposal).await, "succeeded");
                }
            }
        }));
    let (said, _) = tokio::join!(rotate, work);
    let now = world.cli(&["key"]).await.ok();
    assert!(now != verifier && said.ends_with(&now), "{said}");
    assert!(world.cli(&["destroy-old-keys"]).await.refused().contains("Try again after"));

    // What a request sealed just before the rotation, and committed just after it.
    let keys = world.gateway().ledger.keys();
    let one = sqlx::query_as("SELECT index, wrapped_key FROM contents ORDER BY index DESC LIMIT 1");
    let (index, key): (i64, Vec<u8>) = one.fetch_one(&world.database.pool).await.unwrap();
    let late = hex::encode(keys.rewrap(&key, 0).unwrap());
    tamper(&world, &format!(r"UPDATE contents SET wrapped_key = '\x{late}' WHERE index = {index}"))
        .await;
    assert!(world.cli(&["destroy-old-keys", "--now"]).await.ok().contains("master-0.key"));
    assert!(!key_file(&world, "master-0.key").exists());
    assert_eq!(number(&world, UNDER_FIRST_KEY).await, 0);
    assert_eq!(number(&world, "SELECT get_byte(wrapped_key, 3)::bigint FROM snapshots").await, 1);

    replica.stop().await;
    world.stop().await;
    world.serve().await;
    assert_eq!(
        Person::sign_in(&world.url, "alice", PASSWORD).await.approve(&waiting).await,
        "succeeded"
    );
    audit(&world, &quota).await;
    world.export("log", &[]).await;
    before.json("verify", &[]).await;

    world.stop().await;
    world.cli(&["restore", "old.backup"]).await.ok();
    assert!(
        world.cli(&["recover", "--reason", "a drill"]).await.refused().contains("master-0.key")
    );
}

#[tokio::test]
async fn a_key_can_be_handed_out_before_it_is_used() {
    let world = World::start("").await;
    let said = world.cli(&["rotate", "signing-key", "--prepare"]).await.ok();
    world.cli(&["rotate", "master-key", "--prepare"]).await.ok();
    let master = fs::read(key_file(&world, "master-1.key")).unwrap();
    assert_eq!(
        world.count("signing_key_rotated").await + world.count("master_key_rotated").await,
        0
    );

    let to = async |key: &str| world.cli(&["rotate", "signing-key", "--to", key]).await;
    assert!(to(&Hash([7; 32]).to_string()).await.refused().contains("cannot read the key"));
    let key = said.rsplit(' ').next().unwrap();
    to(key).await.ok();
    assert!(to(key).await.refused().contains("already"));
    world.cli(&["rotate", "master-key"]).await.ok();
    assert_eq!(fs::read(key_file(&world, "master-1.key")).unwrap(), master);
    world.reviewer("alice").await;
    world.verify().await;
}

#[tokio::test]
async fn an_old_master_key_stays_while_any_contents_could_not_be_moved() {
    let world = World::start("").await;
    world.add_account("alice", &[]).await;
    let last = "index = (SELECT max(index) FROM contents)";
    tamper(
        &world,
        &format!(r"UPDATE contents SET wrapped_key = wrapped_key || '\x00' WHERE {last}"),
    )
    .await;

    assert!(world.cli(&["rotate", "master-key"]).await.refused().contains("cannot be moved"));
    assert!(world.cli(&["destroy-old-keys", "--now"]).await.refused().contains("cannot be moved"));
    assert_eq!(number(&world, UNDER_FIRST_KEY).await, 1);
    assert!(key_file(&world, "master-0.key").exists());
}

#[tokio::test]
async fn a_missing_or_wrong_key_never_starts_a_new_ledger() {
    let world = World::new("").await;
    world.add_account("alice", &[]).await;
    let (verifier, events) = (world.cli(&["key"]).await.ok(), world.events().await);
    let folder = key_file(&world, "");
    let files = || Vec::from_iter(fs::read_dir(&folder).unwrap().map(|it| it.unwrap().path()));
    assert_eq!(files().len(), 3);

    for file in files() {
        let genuine = fs::read(&file).unwrap();
        for replacement in [None, Some(Hash([7; 32]).to_string()), Some("not a key".into())] {
            match &replacement {
                None => fs::remove_file(&file).unwrap(),
                Some(text) => fs::write(&file, text).unwrap(),
            }
            for command in [&["serve"][..], &["init"], &["recover", "--reason", "a drill"]] {
                let refusal = world.cli(command).await.refused();
                assert!(refusal.contains("key"), "{file:?} {command:?}: {refusal}");
            }
            assert_eq!(files().len(), 2 + usize::from(replacement.is_some()));
        }
        fs::write(&file, genuine).unwrap();
    }
    assert_eq!((world.cli(&["key"]).await.ok(), world.events().await), (verifier, events));

    // With keys and database both gone, the anchor still shows that there was a ledger.
    fs::remove_dir_all(&folder).unwrap();
    tamper(&world, "TRUNCATE events, contents, audit_trail").await;
    assert!(world.cli(&["init"]).await.refused().contains("the anchor belongs to a ledger"));
    assert!(!folder.exists());
}

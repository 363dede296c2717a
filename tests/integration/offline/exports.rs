//! `export` and `verify`, on honest histories and on damaged files.

use std::{fs, os::unix::fs::MetadataExt, path::Path};

use countersign::{
    audit::{
        Error, Log,
        log::{Folder, Live},
        verify::{extend, verify},
    },
    proof::{chain::Chain, tiles},
};
use serde_json::{Value, json};

use super::{
    Export,
    scene::{Scene, erase_stream, id_of, pad, pad_with, rotate_key},
};
use crate::support::{quota::Quota, world::World};

const CONTENTS: &[&str] = &["--with-contents"];

fn open(export: &Export) -> Result<Log, Error> {
    Log::open(Folder(export.dir.clone()), export.key.parse().unwrap())
}

fn says(verdict: &Value, list: &str, phrase: &str) -> bool {
    verdict[list].as_array().unwrap().iter().any(|it| it.as_str().unwrap().contains(phrase))
}

fn flip(path: &Path, byte: usize) {
    let mut bytes = fs::read(path).unwrap();
    bytes[byte] ^= 1 << (byte % 8);
    fs::write(path, bytes).unwrap();
}

#[tokio::test]
async fn an_export_verifies_with_the_database_gone_and_only_under_its_key() {
    let Scene { mut world, .. } = Scene::play().await;
    let (bare, full) = (world.export("bare", &[]).await, world.export("full", CONTENTS).await);
    assert_eq!(world.count("contents_exported").await, 1);
    assert!(!bare.holds("alice") && !bare.holds("asked for"));
    assert!(full.holds("asked for") && !full.holds("$argon2"));
    world.stop().await;
    let World { dir: _kept, database, .. } = world;
    drop(database);

    let said = bare.run("verify", &[]).await.ok();
    assert!(said.contains("no outside checkpoint") && said.contains("no contents"), "{said}");
    let verdict = full.json("verify", &[]).await;
    assert_eq!((&verdict["ok"], &verdict["executions"]), (&json!(true), &json!(1)));
    assert!(says(&verdict, "checked", "requirements of 1 proposals follow"), "{verdict}");

    let stranger = World::new("").await.cli(&["key"]).await.ok();
    let finding = Export { key: stranger, ..bare.clone() }.finding(&[]).await;
    assert_eq!(finding, (Some(0), "wrong_key".into()));
    assert_eq!(Export { key: "no key".into(), ..bare.clone() }.run("verify", &[]).await.code, 2);
    let nothing = Export { dir: bare.dir.join("nothing"), ..bare };
    assert!(nothing.run("verify", &[]).await.refused().contains("checkpoint: it is not in"));
}

#[tokio::test]
async fn a_flipped_bit_in_any_file_is_rejected_and_names_its_event() {
    let Scene { world, .. } = Scene::play().await;
    let export = world.export("export", CONTENTS).await;
    let size = open(&export).unwrap().head.size as usize;
    for path in export.files() {
        let (bytes, name) = (fs::read(&path).unwrap(), path.to_str().unwrap());
        let mut owners = vec![None; bytes.len()];
        let mut places: Vec<_> = (0..bytes.len()).step_by((bytes.len() / 40) | 1).collect();
        if name.contains("/entries/") {
            owners.clear();
            for (index, entry) in tiles::decode_bundle(&bytes, size).unwrap().iter().enumerate() {
                places.push(owners.len() + index % 2);
                owners.extend(vec![Some(index as u64); entry.len() + 2]);
            }
        } else if name.contains("/tile/0/") {
            owners = (0..bytes.len() as u64).map(|byte| Some(byte / 32)).collect();
        } else if name.ends_with("contents/000") {
            places.extend(0..20);
        }
        for byte in places {
            flip(&path, byte);
            let Err(Error::Finding(finding)) = open(&export).and_then(|log| verify(&log)) else {
                panic!("byte {byte} of {name} went unnoticed")
            };
            assert!(
                owners[byte].is_none() || finding.event == owners[byte],
                "{byte} of {name}: {finding}"
            );
            flip(&path, byte);
        }
    }
    export.run("verify", &[]).await.ok();
    flip(&export.dir.join(format!("tile/entries/000.p/{size}")), 100);
    assert_eq!(export.finding(&[]).await, (Some(0), "bad_entry".into()));
}

#[tokio::test]
async fn a_repeated_export_adds_only_what_is_new() {
    let Scene { world, .. } = Scene::play().await;
    pad(&world, 300).await;
    let export = world.export("export", CONTENTS).await;
    let inodes = || {
        ["tile/entries/000", "tile/0/000", "contents/000"]
            .map(|it| fs::metadata(export.dir.join(it)).unwrap().ino())
    };
    let (first, chain) = (inodes(), extend(&open(&export).unwrap(), Chain::default()).unwrap());
    pad(&world, 300).await;
    assert!(world.cli(&["export", "export", "--with-contents"]).await.ok().contains("(301 new)"));
    assert_eq!(inodes(), first);

    let size = export.json("verify", &[]).await["events"].as_u64().unwrap();
    assert_eq!(extend(&open(&export).unwrap(), chain).unwrap().size(), size);
    let live = Live::now(&world.gateway().ledger).await.unwrap();
    let tiles = export.files().into_iter().filter(|path| path.starts_with(export.dir.join("tile")));
    let names: Vec<_> = tiles
        .map(|it| it.strip_prefix(&export.dir).unwrap().to_str().unwrap().to_owned())
        .collect();
    assert_eq!(names.len(), 7, "{names:?}");
    for name in names {
        assert_eq!(
            live.tile_named(&name).await.unwrap(),
            fs::read(export.dir.join(&name)).ok(),
            "{name}"
        );
    }
    for name in [
        "tile/0/002",
        "tile/0/0",
        "tile/0/000.p/0",
        "tile/9/000",
        "tile/1/000.p/3",
        "tile/../checkpoint",
    ] {
        assert_eq!(live.tile_named(name).await.unwrap(), None, "{name}");
    }
    flip(&export.dir.join("tile/1/000.p/2"), 40);
    assert_eq!(export.finding(&[]).await, (None, "bad_file".into()));
}

#[tokio::test]
async fn erased_contents_leave_the_folder_and_differ_from_missing_ones() {
    let Scene { world, proposal, agent, .. } = Scene::play().await;
    pad(&world, 260).await;
    let export = world.export("export", CONTENTS).await;
    assert!(export.holds("asked for"));
    erase_stream(&world, id_of(&proposal)).await;

    world.export("export", &[]).await;
    assert!(!export.holds("asked for"));
    let verdict = export.json("verify", &[]).await;
    assert_eq!(verdict["contents_erased"], 5, "{verdict}");
    assert!(says(&verdict, "not_checked", "requirements of 1 proposals"), "{verdict}");
    assert_eq!(world.verify().await["contents_erased"], 5);

    let other = id_of(&agent.set_quota("other", 1).await);
    let index = world.events().await.iter().find(|event| event.stream == other).unwrap().index;
    let delete = sqlx::query("DELETE FROM contents WHERE index = $1").bind(index as i64);
    delete.execute(&world.database.pool).await.unwrap();
    let finding = world.export("export", CONTENTS).await.finding(&[]).await;
    assert_eq!(finding, (Some(index), "missing_contents".into()));
}

#[tokio::test]
async fn since_catches_a_cut_tail_and_a_fork_and_export_refuses_their_folders() {
    let Scene { world, .. } = Scene::play().await;
    let kept = world.export("kept", &[]).await.dir.join("checkpoint");
    let since = ["--since", kept.to_str().unwrap()];
    let mut forger = world.forger().await;
    pad(&world, 1).await;
    let verdict = world.export("later", &[]).await.json("verify", &since).await;
    assert!(says(&verdict, "checked", "The log begins with"), "{verdict}");

    forger.events.last_mut().unwrap().time.0 += 1;
    let fork = forger.export();
    fork.run("verify", &[]).await.ok();
    assert_eq!(fork.finding(&since).await, (None, "fork".into()));
    forger.events.pop();
    let cut = (Some(forger.events.len() as u64), "cut_tail".into());
    assert_eq!(forger.export().finding(&since).await, cut);

    let other = World::new("").await;
    for folder in [fork.dir, other.export("export", &[]).await.dir] {
        let refusal = world.cli(&["export", folder.to_str().unwrap(), "--with-contents"]).await;
        assert!(refusal.refused().contains("another log"));
    }
    assert_eq!(world.count("contents_exported").await, 0);
}

#[tokio::test]
async fn export_refuses_an_event_that_the_database_changed() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    world.alice().await;
    world.gateway().ledger.save_snapshot().await.unwrap();
    let change = "ALTER TABLE events DISABLE TRIGGER append_only;
        UPDATE events SET entry = set_byte(entry, 40, get_byte(entry, 40) # 1) WHERE index = 1";
    sqlx::raw_sql(change).execute(&world.database.pool).await.unwrap();
    let refusal = world.cli(&["export", "export"]).await.refused();
    assert!(refusal.contains("was changed"), "{refusal}");
    assert!(!world.dir.path().join("export/checkpoint").exists());
}

#[tokio::test]
async fn any_key_of_the_log_serves_after_a_rotation_and_a_recovery() {
    let Scene { mut world, proposal, .. } = Scene::play().await;
    let first = world.export("export", CONTENTS).await;
    rotate_key(&world).await;
    let second = world.export("export", &[]).await;
    world.stop().await;
    world.cli(&["recover", "--reason", "a drill"]).await.ok();
    let third = world.export("export", &[]).await;
    assert!(first.key != second.key && second.key != third.key);

    let receipt = world.dir.path().join("receipt.json");
    let issued = third.run("receipt", &["--proposal", &id_of(&proposal).to_string()]).await;
    fs::write(&receipt, issued.ok()).unwrap();
    for (export, retired) in [(first, true), (second, false), (third, false)] {
        let verdict = export.json("verify", &[]).await;
        assert_eq!(says(&verdict, "not_checked", "Your key was retired"), retired, "{verdict}");
        assert_eq!(says(&verdict, "checked", "It came in at event"), !retired, "{verdict}");
        assert!(says(&verdict, "not_checked", "recovered the ledger"), "{verdict}");
        let verdict = Export { dir: receipt.clone(), ..export }.json("verify", &[]).await;
        assert_eq!(says(&verdict, "not_checked", "Your key was retired"), retired, "{verdict}");
    }
}

#[tokio::test]
async fn contents_too_large_for_one_batch_are_all_exported() {
    let Scene { world, .. } = Scene::play().await;
    for letter in ["x", "y", "z"] {
        pad_with(&world, 1, &letter.repeat(3 << 19)).await;
    }
    let export = world.export("large", &["--with-contents"]).await;
    export.json("verify", &[]).await;
    assert!(["x", "y", "z"].iter().all(|letter| export.holds(&letter.repeat(1000))));
}

//! Seeded mutations of good input, for each parser of ours. None may panic or pass a forgery.

use std::panic::{AssertUnwindSafe, catch_unwind};

use countersign::{
    audit::{Log, log::contents::Item, receipt::Receipt},
    config::{Template, draft_flag::DraftFlag},
    gateway::strict_json,
    ledger::{keys::Opened, store},
    proof::{
        chain::Chain,
        checkpoint::Checkpoint,
        leaf,
        note::{self, CosignerKey, Note, VerifierKey},
        passkey::{self, Assertion, EDDSA, ES256, Expected, PublicKey, RS256},
        tiles::{self, Tile},
        tlog_proof::TlogProof,
    },
    upstreams::description::{Description, Rules},
};
use countersign_aggregates::Hash;
use ed25519_dalek::SigningKey;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Value, json};

use super::setting;
use crate::{
    proofs::authenticator::Authenticator,
    support::{agent::id, quota::Quota, world::World},
};

const NUMBERS: &str = "0 1 -1 255 256 4294967295 9223372036854775807 -9223372036854775808 \
    18446744073709551615 18446744073709551616 1e999 0.5";
const PIECES: &str = "\n|\n\n|\r\n| |\0|\u{feff}|é|\u{202e}|— |+|/|..|%2f|?|#|&a |*a|<<: |{|}|[|]|\"|\\|:|,|\
    {$|${|{$id}|{$param: id}|{$param: draft}|$ref: '#'|null|---\n|.p/|x";

fn mutate(input: &mut Vec<u8>, random: &mut StdRng) {
    let at = random.random_range(0..=input.len());
    let end = (at + random.random_range(0..24)).min(input.len());
    let mut pick = |list: &'static str, separator| {
        list.split(separator).collect::<Vec<_>>().choose(random).unwrap().as_bytes().to_vec()
    };
    let (number, piece) = (pick(NUMBERS, ' '), pick(PIECES, '|'));
    let (range, new) = match random.random_range(0..8) {
        0 => (at..(at + 1).min(input.len()), vec![random.random()]),
        1 => (at..end, Vec::new()),
        2 => (at..input.len(), Vec::new()),
        3 => (at..at, input[random.random_range(0..=at)..at].to_vec()),
        4 | 5 => (at..at, piece),
        _ => {
            let run = |from: usize, digits| {
                from + input[from..].iter().take_while(|it| it.is_ascii_digit() == digits).count()
            };
            let start = run(at, false);
            (start..run(start, true), number)
        }
    };
    input.splice(range, new);
}

/// Tries the sample itself, and then mutations of it.
fn fuzz(sample: impl AsRef<[u8]>, check: impl Fn(&[u8])) {
    let mut random = StdRng::seed_from_u64(setting("SEED", 1));
    for round in 0..=setting("MUTATIONS", 300) {
        let mut input = sample.as_ref().to_vec();
        (0..round.min(random.random_range(1..4))).for_each(|_| mutate(&mut input, &mut random));
        let passed = catch_unwind(AssertUnwindSafe(|| check(&input))).is_ok();
        assert!(passed, "round {round}: {}", input.escape_ascii());
    }
}

fn fuzz_text(sample: impl AsRef<[u8]>, check: impl Fn(&str)) {
    fuzz(sample, |input| check(&String::from_utf8_lossy(input)));
}

#[test]
fn notes() {
    let key = SigningKey::from_bytes(&[7; 32]);
    let log = VerifierKey::new("example.com/log", key.verifying_key());
    let witness = CosignerKey::new("witness", key.verifying_key());
    let head = Checkpoint { origin: log.name().into(), size: 1000, root: Hash([1; 32]) };
    let signed = head.sign(&key);
    let text = Note::parse(&signed).unwrap().unverified_text();
    fuzz_text(signed.clone() + &note::cosign(text, "witness", &key, 5), |note| {
        assert!(Checkpoint::open(note, &log).ok().is_none_or(|opened| opened == head));
        let cosigned = Note::parse(note).and_then(|note| note.cosigned_at(&witness));
        assert!(cosigned.ok().is_none_or(|time| time == 5));
    });
    fuzz_text(text, |text| {
        let opened = Checkpoint::open(&note::sign(text, log.name(), &key), &log);
        assert!(
            opened.ok().is_none_or(|it| text.starts_with(&format!("{}\n{}\n", it.origin, it.size)))
        );
    });
    fuzz_text(log.to_string(), |text| {
        assert!(text.parse::<VerifierKey>().ok().is_none_or(|parsed| parsed == log));
    });
    let proof =
        TlogProof { entry: vec![1], index: 7, path: vec![Hash([2; 32]); 10], note: signed.clone() };
    fuzz_text(proof.to_string(), |text| {
        let Ok(proof) = text.parse::<TlogProof>() else { return };
        assert_eq!(proof.to_string(), text);
        assert!(proof.check(&head).is_err());
    });
}

#[test]
fn tiles() {
    for path in ["tile/1/x001/x234/067.p/8", "tile/entries/005", "tile/0/000"] {
        fuzz_text(path, |path| {
            let Some(tile) = Tile::named(path) else { return };
            assert!([tile.path(), tile.bundle_path()].iter().any(|it| it == path));
            if tile.is_within(u64::MAX) {
                assert_eq!(tile.subtrees().count(), tile.width);
            }
        });
    }
    fuzz(tiles::encode_bundle(["one", "", "three"]).unwrap(), |bundle| {
        let entries = tiles::decode_bundle(bundle, 3).ok();
        assert!(entries.is_none_or(|entries| tiles::encode_bundle(entries).unwrap() == bundle));
    });
    fuzz([3; 64], |tile| assert_eq!(tiles::decode_hashes(tile, 2).is_ok(), tile.len() == 64));
}

/// The rules see an entry before its signature is checked, so they too must bear anything.
#[tokio::test]
async fn leaves() {
    let quota = Quota::start().await;
    let mut world = World::start(&quota.config("")).await;
    let (alice, agent) = world.alice().await;
    alice.decide_group(&agent.set_quotas(&["first", "second"], 1).await, "approved").await.ok();
    world.stop().await;
    let mut chain = Chain::default();
    for entry in store::entries(&world.database.pool, 0..100).await.unwrap() {
        fuzz(&entry, |mutant| {
            if let Ok((_, key)) = chain.clone().follow(mutant) {
                assert_eq!(leaf::verify(mutant, key).is_ok(), mutant == entry);
            }
        });
        chain.follow(&entry).unwrap();
    }
}

#[test]
fn files_of_contents() {
    let kept = Item::Kept(Opened { salt: [1; 32], contents: b"{}".into() });
    let mut sample = Vec::new();
    kept.write(3, &mut sample).and_then(|()| Item::ErasedBy(9).write(4, &mut sample)).unwrap();
    fuzz(sample, |file| {
        let (mut rest, mut written) = (file, Vec::new());
        while let Ok(Some((index, item))) = Item::read(&mut rest) {
            item.write(index, &mut written).unwrap();
        }
        assert!(file.starts_with(&written));
    });
}

#[tokio::test]
async fn receipts() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (alice, agent) = world.alice().await;
    let proposal = agent.set_quota("work", 1).await;
    alice.approve(&proposal).await;
    let (ledger, id) = (&world.gateway().ledger, id(&proposal).parse().unwrap());
    let log = Log::live_with_contents(ledger).await.unwrap();
    let receipt = log.run(move |log| Receipt::issue(log, id)).await.unwrap();
    let key = ledger.verifier_key().unwrap();
    let truth = receipt.verify(&key).unwrap();
    fuzz(receipt.to_json(), |json| {
        let attested = Receipt::parse(json).and_then(|it| it.verify(&key)).ok();
        assert!(attested.is_none_or(|it| (it.proposal, it.status) == (id, truth.status)));
    });
}

#[test]
fn templates() {
    const FEEDS: &str = include_str!("../descriptions/feeds.yaml.md");
    let (databases, draft_flag) = (&["news".into()], &DraftFlag::default());
    let rules = Rules { databases, reserved_headers: &[], draft_flag };
    let build = |description: &Description, params: &Value| {
        let (actions, params) = (description.actions.values(), params.as_object().cloned());
        let params = params.unwrap_or_default();
        let built = actions.map(|it| it.request(&it.check(&params)?, true));
        built.flatten().collect::<Vec<_>>()
    };
    fuzz_text(FEEDS, |text| {
        let Ok(description) = Description::parse(text, &rules) else { return };
        for params in [json!({"id": 7}), json!({"url": "https://a.example", "tags": ["a"]})] {
            assert!(build(&description, &params).iter().all(|it| it.target.starts_with('/')));
        }
    });
    let feeds = Description::parse(FEEDS, &rules).unwrap();
    fuzz_text("a1", |id| {
        for request in build(&feeds, &json!({"id": id})).iter().filter(|it| it.method == "DELETE") {
            let url = url::Url::parse(&format!("http://localhost{}", request.target)).unwrap();
            let segment = url.path().strip_prefix("/api/resources/").unwrap();
            assert_eq!(percent_encoding::percent_decode_str(segment).decode_utf8().unwrap(), id);
            assert_eq!((segment.contains('/'), url.query()), (false, Some("draft=1")));
        }
    });
    fuzz_text("Bearer $${KEPT} ${PATH}", |text| {
        let expanded = Template::from(text.to_owned()).expand();
        assert!(text.contains("${") || expanded.unwrap() == text);
    });
}

#[test]
fn assertions() {
    let expected =
        Expected { challenge: b"a vote", origin: "https://a.example", rp_id: "a.example" };
    for algorithm in [ES256, EDDSA, RS256] {
        let authenticator = Authenticator::new(algorithm);
        let (key, signed) = (authenticator.public_key(), authenticator.sign(&expected));
        let good = signed.assertion();
        let passes = |assertion: Assertion| passkey::verify(&key, &assertion, &expected).is_ok();
        fuzz(good.signature, |signature| {
            assert_eq!(passes(Assertion { signature, ..good }), signature == good.signature);
        });
        fuzz(key.spki, |spki| drop(passkey::verify(&PublicKey { spki, ..key }, &good, &expected)));
    }
    // Signed again after the change, so that they get as far as the parsers.
    let authenticator = Authenticator::new(EDDSA);
    let signed = authenticator.sign(&expected);
    let (good, key) = (signed.assertion(), authenticator.public_key());
    let client: Value = serde_json::from_slice(good.client_data).unwrap();
    let passes = |data: &[u8], client: &Value| {
        let signed = authenticator.sign_exactly(data.into(), client);
        passkey::verify(&key, &signed.assertion(), &expected).is_ok()
    };
    fuzz(good.authenticator_data, |data| {
        let sound = data.len() >= 37 && data[..32] == good.authenticator_data[..32];
        assert_eq!(passes(data, &client), sound && data[32] & 5 == 5);
    });
    fuzz(good.client_data, |text| {
        let Ok(mutant) = serde_json::from_slice::<Value>(text) else { return };
        let same = ["type", "challenge", "origin"].iter().all(|it| mutant[it] == client[it]);
        assert!(same || !passes(good.authenticator_data, &mutant));
    });
}

#[test]
fn json() {
    fuzz(r#"{"a":[1,2.50,{"b":"\u0061"}],"aa":12345678901234567890123,"c":null}"#, |text| {
        let Ok(value) = strict_json::parse::<Value>(text) else { return };
        assert_eq!(strict_json::parse::<Value>(value.to_string().as_bytes()).unwrap(), value);
    });
}

use countersign::proof::{
    checkpoint::Checkpoint,
    note::{self, CosignerKey, Note, NoteError, VerifierKey},
    tree,
};
use ed25519_dalek::SigningKey;

use super::{leaves, vectors};

const ORIGIN: &str = "example.com/ledger";

fn signing_key(first_byte: u8) -> SigningKey {
    SigningKey::from_bytes(&std::array::from_fn(|offset| first_byte + offset as u8))
}

fn log_key() -> VerifierKey {
    VerifierKey::new(ORIGIN, signing_key(0).verifying_key())
}

fn checkpoint(size: u64) -> Checkpoint {
    Checkpoint { origin: ORIGIN.into(), size, root: tree::root(&leaves(size)) }
}

#[test]
fn notes_match_the_published_vectors() {
    let Some(cases) = vectors("signed-note.json") else { return };
    for case in cases.as_array().unwrap() {
        let key: VerifierKey = case["vkey"].as_str().unwrap().parse().unwrap();
        assert_eq!(key.to_string(), case["vkey"]);
        let text = Note::parse(case["note"].as_str().unwrap()).and_then(|note| note.verify(&key));
        assert_eq!(text.is_err(), case["wantErr"] == true, "{}", case["name"]);
    }
}

#[test]
fn signatures_and_cosignatures_match_the_example_log() {
    let Some(log) = vectors("example-log.json") else { return };
    assert_eq!(log_key().to_string(), log["log_vkey"]);
    assert_eq!(checkpoint(3).sign(&signing_key(0)), log["checkpoint_3"]);

    let witness: CosignerKey = log["witness_vkey"].as_str().unwrap().parse().unwrap();
    let signed = checkpoint(300).sign(&signing_key(0));
    let text = Note::parse(&signed).unwrap().unverified_text();
    let line = note::cosign(text, witness.name(), &signing_key(32), 1_700_000_000);
    let cosigned = format!("{signed}{line}");
    assert_eq!(cosigned, log["checkpoint_300_cosigned"]);
    assert_eq!(Checkpoint::open(&cosigned, &log_key()), Ok(checkpoint(300)));
    assert_eq!(Note::parse(&cosigned).unwrap().cosigned_at(&witness), Ok(1_700_000_000));

    let moved = checkpoint(3).sign(&signing_key(0)) + &line;
    let refusal = Note::parse(&moved).unwrap().cosigned_at(&witness);
    assert!(matches!(refusal, Err(NoteError::BadSignature(_))));
}

#[test]
fn any_flipped_bit_spoils_a_checkpoint() {
    let (signed, key) = (checkpoint(3).sign(&signing_key(0)), log_key());
    for bit in 0..signed.len() * 8 {
        let mut bytes = signed.clone().into_bytes();
        bytes[bit / 8] ^= 1 << (bit % 8);
        assert!(Checkpoint::open(&String::from_utf8_lossy(&bytes), &key).is_err(), "bit {bit}");
    }
}

#[test]
fn another_key_or_another_log_is_refused() {
    let forged = checkpoint(3).sign(&signing_key(1));
    assert!(matches!(Checkpoint::open(&forged, &log_key()), Err(NoteError::NotSigned(_))));
    assert_eq!(Checkpoint::parse_unverified(&forged), Ok(checkpoint(3)));

    let other = note::sign(&format!("other\n0\n{}\n", tree::root(&[])), ORIGIN, &signing_key(0));
    assert!(matches!(Checkpoint::open(&other, &log_key()), Err(NoteError::WrongOrigin { .. })));
}

#[test]
fn a_well_signed_text_must_still_be_a_checkpoint() {
    let root = tree::root(&[]);
    let open = |rest: &str| {
        Checkpoint::open(
            &note::sign(&format!("{ORIGIN}\n{rest}\n"), ORIGIN, &signing_key(0)),
            &log_key(),
        )
    };
    assert_eq!(open(&format!("0\n{root}\nan extension")), Ok(checkpoint(0)));
    for rest in ["0", "0\nAAAA", "00\nROOT", "+0\nROOT", "0\nROOT\n\nmore"] {
        let refusal = open(&rest.replace("ROOT", &root.to_string()));
        assert!(matches!(refusal, Err(NoteError::MalformedCheckpoint(_))), "{rest}");
    }
}

#[test]
fn a_mistyped_key_is_refused() {
    let key = log_key().to_string();
    let witness = CosignerKey::new(ORIGIN, *log_key().key()).to_string();
    for text in ["", ORIGIN, &key[1..], &key[..key.len() - 4], &format!(" {key}"), &witness] {
        assert!(matches!(text.parse::<VerifierKey>(), Err(NoteError::MalformedKey(_))), "{text}");
    }
}

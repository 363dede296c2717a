//! Cosigning, by a witness that follows C2SP tlog-witness and can be made to misbehave.

use std::sync::Arc;

use axum::{Router, extract::State, http::StatusCode, routing::post};
use countersign::proof::{
    checkpoint::Checkpoint,
    note::{self, CosignerKey, Note, VerifierKey},
    tree,
};
use countersign_aggregates::{Hash, Period};
use ed25519_dalek::SigningKey;
use parking_lot::Mutex;

use super::{ADMIN, AUDITOR, serve_at};
use crate::support::world::{World, free_address};

const NAME: &str = "witness.example/one";

struct Witness {
    log: VerifierKey,
    key: SigningKey,
    size: u64,
    root: Hash,
}

async fn add_checkpoint(
    State(witness): State<Arc<Mutex<Witness>>>,
    body: String,
) -> (StatusCode, String) {
    let mut witness = witness.lock();
    let (request, note) = body.split_once("\n\n").unwrap();
    let mut lines = request.lines();
    let old: u64 = lines.next().unwrap().strip_prefix("old ").unwrap().parse().unwrap();
    let proof: Vec<Hash> = lines.map(|line| line.parse().unwrap()).collect();
    let head = Checkpoint::open(note, &witness.log).unwrap();
    if old != witness.size {
        return (StatusCode::CONFLICT, format!("{}\n", witness.size));
    }
    if tree::check_consistency(old, &witness.root, head.size, &head.root, &proof).is_err() {
        return (StatusCode::UNPROCESSABLE_ENTITY, String::new());
    }
    (witness.size, witness.root) = (head.size, head.root);
    let text = Note::parse(note).unwrap().unverified_text();
    let unknown = note::cosign(text, "another.example", &witness.key, 1);
    (StatusCode::OK, unknown + &note::cosign(text, NAME, &witness.key, 1_800_000_000))
}

#[tokio::test]
async fn a_witness_cosigns_one_history_and_only_its_own_key_counts() {
    let (address, key) = (free_address(), SigningKey::from_bytes(&[7; 32]));
    let public = CosignerKey::new(NAME, key.verifying_key());
    let config = format!("audit: {{witnesses: [{{url: 'http://{address}/w', key: '{public}'}}]}}");
    let mut world = World::new(&config).await;
    let log = world.open_ledger().await.unwrap().verifier_key().unwrap();
    let witness = Witness { log: log.clone(), key, size: 0, root: tree::root(&[]) };
    let witness = Arc::new(Mutex::new(witness));
    let app = Router::new().route("/w/add-checkpoint", post(add_checkpoint));
    let _task = serve_at(address, app.with_state(witness.clone()));
    world.serve().await;
    let (admin, auditor) = (world.person("root", ADMIN).await, world.person("olga", AUDITOR).await);
    let (_, agent) = world.alice().await;
    let grow = async |reads: u32| {
        world.log_reads(&agent, 0..reads).await;
        world.advance(Period::minutes(1));
    };

    for reads in [3, 300] {
        grow(reads).await;
        admin.await_standing("pending", 0).await;
        for path in ["checkpoint".into(), format!("cosigned/{NAME}")] {
            let note = auditor.get(&format!("/audit/log/{path}")).await.text;
            assert_eq!(Checkpoint::open(&note, &log).unwrap().size, witness.lock().size);
            assert_eq!(Note::parse(&note).unwrap().cosigned_at(&public), Ok(1_800_000_000));
            assert!(!note.contains("another.example"), "{note}");
        }
        // The next round has to learn from a 409 what the witness has seen.
        if reads == 3 {
            let mut witness = witness.lock();
            (witness.size, witness.root) = (0, tree::root(&[]));
        }
    }

    witness.lock().key = SigningKey::from_bytes(&[8; 32]);
    grow(1).await;
    admin
        .await_standing("last_error", "its answer holds no cosignature by the configured key")
        .await;
    assert!(!auditor.get("/audit/log/checkpoint").await.text.contains(NAME));

    witness.lock().root = Hash::default();
    grow(1).await;
    admin.await_standing("last_error", "it has cosigned another history of this ledger").await;
    assert_eq!(auditor.get("/audit/log/cosigned/nobody").await.status, 404);
}

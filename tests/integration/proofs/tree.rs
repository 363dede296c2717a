use countersign::proof::tree::{self, Frontier, ProofError, Subtree};
use countersign_aggregates::Hash;
use serde::Deserialize;
use serde_json::Value;

use super::{leaves, vectors};

fn lookup(leaves: &[Hash]) -> impl FnMut(Subtree) -> Result<Hash, ProofError> {
    |Subtree { height, index }| Ok(tree::root(&leaves[(index as usize) << height..][..1 << height]))
}

/// Nothing where a case holds a hash of the wrong length, which counts as a rejection.
fn field<'a, T: Deserialize<'a>>(case: &'a Value, name: &str) -> Option<T> {
    T::deserialize(&case[name]).ok()
}

fn proof(case: &Value) -> Option<Vec<Hash>> {
    field::<Option<_>>(case, "proof").map(Option::unwrap_or_default)
}

fn run_cases(file: &str, check: impl Fn(&Value) -> Option<()>) {
    let Some(cases) = vectors(file) else { return };
    assert_eq!(cases.as_array().unwrap().len(), 98);
    for case in cases.as_array().unwrap() {
        // This valid case has 12-byte roots, which our type cannot hold.
        if case["name"] != "additional/sizes-are-equal-one-and-proof-is-empty" {
            assert_eq!(check(case).is_none(), case["wantErr"] == true, "{}", case["name"]);
        }
    }
}

#[test]
fn roots_match_the_published_vectors() {
    let Some(vectors) = vectors("rfc6962-roots.json") else { return };
    let entries: Vec<String> = field(&vectors, "leaves_hex").unwrap();
    let leaves: Vec<_> =
        entries.iter().map(|e| tree::leaf_hash(&hex::decode(e).unwrap())).collect();
    for size in 0..=8 {
        assert_eq!(hex::encode(tree::root(&leaves[..size]).0), vectors["roots_hex_by_size"][size]);
    }
}

#[test]
fn inclusion_matches_the_published_vectors() {
    run_cases("rfc6962-inclusion.json", |case| {
        let (index, size) = (field(case, "leafIdx")?, field(case, "treeSize")?);
        let (leaf, root) = (field(case, "leafHash")?, field(case, "root")?);
        tree::check_inclusion(&leaf, index, size, &root, &proof(case)?).ok()
    });
}

#[test]
fn consistency_matches_the_published_vectors() {
    run_cases("rfc6962-consistency.json", |case| {
        let (old, new) = (field(case, "size1")?, field(case, "size2")?);
        let (old_root, new_root) = (field(case, "root1")?, field(case, "root2")?);
        tree::check_consistency(old, &old_root, new, &new_root, &proof(case)?).ok()
    });
}

#[test]
fn proofs_match_the_example_log() {
    let Some(log) = vectors("example-log.json") else { return };
    let leaves = leaves(300);
    let inclusion = tree::inclusion_proof(270, 300, lookup(&leaves)).unwrap();
    assert_eq!(Some(inclusion), field(&log, "inclusion_270_in_300"));
    let consistency = tree::consistency_proof(3, 300, lookup(&leaves)).unwrap();
    assert_eq!(Some(consistency), field(&log, "consistency_3_to_300"));
}

#[test]
fn every_proof_in_small_trees_passes_and_a_fork_does_not() {
    let (leaves, other) = (leaves(34), tree::leaf_hash(b"other"));
    for size in 0..=34 {
        let root = tree::root(&leaves[..size as usize]);
        for index in 0..size {
            let proof = tree::inclusion_proof(index, size, lookup(&leaves)).unwrap();
            tree::check_inclusion(&leaves[index as usize], index, size, &root, &proof).unwrap();
            tree::check_inclusion(&other, index, size, &root, &proof).unwrap_err();
        }
        for old in 0..=size {
            let proof = tree::consistency_proof(old, size, lookup(&leaves)).unwrap();
            let old_root = tree::root(&leaves[..old as usize]);
            tree::check_consistency(old, &old_root, size, &root, &proof).unwrap();
            tree::check_consistency(old, &other, size, &root, &proof).unwrap_err();
        }
    }
}

#[test]
fn no_proof_is_made_outside_the_tree() {
    let beyond = tree::inclusion_proof(3, 3, lookup(&[]));
    assert_eq!(beyond, Err(ProofError::NoSuchLeaf { index: 3, size: 3 }));
    let shrunk = tree::consistency_proof(4, 3, lookup(&[]));
    assert_eq!(shrunk, Err(ProofError::Shrunk { old: 4, new: 3 }));
}

#[test]
fn a_stored_frontier_carries_on() {
    let (leaves, mut frontier) = (leaves(21), Frontier::default());
    for leaf in &leaves {
        frontier = serde_json::from_str(&serde_json::to_string(&frontier).unwrap()).unwrap();
        frontier.push(*leaf);
    }
    assert_eq!((frontier.size(), frontier.root()), (21, tree::root(&leaves)));
}

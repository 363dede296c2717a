//! The tree, notes, tiles and passkey assertions, and the private cluster that stores them.

pub mod authenticator;
mod cluster;
mod notes;
mod passkeys;
mod tiles;
mod tree;

use countersign::proof::tree::leaf_hash;
use countersign_aggregates::Hash;
use serde_json::Value;

use crate::support::data::outside_file;

fn vectors(name: &str) -> Option<Value> {
    let path = outside_file(&format!("merkle/{name}"))?;
    Some(serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap())
}

fn entries(count: u64) -> Vec<String> {
    (0..count).map(|index| format!("event {index}")).collect()
}

fn leaves(count: u64) -> Vec<Hash> {
    entries(count).iter().map(|entry| leaf_hash(entry.as_bytes())).collect()
}

use countersign::proof::{
    tiles::{self, Tile, TileError},
    tree::{self, ProofError, Subtree},
};
use countersign_aggregates::Hash;
use serde_json::{Map, Value};

use super::{entries, leaves, vectors};

fn hashes(tile: Tile, leaves: &[Hash]) -> Vec<Hash> {
    let span = tiles::WIDTH.pow(tile.level);
    tile.positions().map(|at| tree::root(&leaves[at as usize * span..][..span])).collect()
}

#[test]
fn files_match_the_example_log() {
    let Some(log) = vectors("example-log.json") else { return };
    let (entries, leaves, mut files) = (entries(300), leaves(300), Map::new());
    let digest = |bytes: Vec<u8>| Value::from(hex::encode(Hash::of(&[&bytes]).0));
    for tile in tiles::tiles(300) {
        files.insert(tile.path(), digest(tiles::encode_hashes(&hashes(tile, &leaves))));
    }
    for tile in tiles::bundles_from(0, 300) {
        let bundle = tiles::encode_bundle(tile.positions().map(|at| &entries[at as usize]));
        files.insert(tile.bundle_path(), digest(bundle.unwrap()));
    }
    assert_eq!(Value::from(files), log["tile_sha256"]);
}

#[test]
fn paths_group_digits_and_mark_partial_tiles() {
    assert_eq!(Tile { level: 1, index: 1_234_067, width: 256 }.path(), "tile/1/x001/x234/067");
    assert_eq!(Tile { level: 0, index: 1000, width: 8 }.bundle_path(), "tile/entries/x001/000.p/8");
    let paths = |size| tiles::tiles(size).map(|tile| tile.path()).collect::<Vec<_>>();
    assert!(paths(0).is_empty());
    assert_eq!(paths(256), ["tile/0/000", "tile/1/000.p/1"]);
}

#[test]
fn proofs_can_be_made_from_tiles() {
    let leaves = leaves(1100);
    let lookup = |subtree| {
        let (tile, range) = Tile::holding(subtree, 1100).unwrap();
        let file = tiles::encode_hashes(&hashes(tile, &leaves));
        Ok::<_, ProofError>(tree::root(&tiles::decode_hashes(&file, tile.width).unwrap()[range]))
    };
    for index in [0, 255, 256, 700, 1099] {
        let proof = tree::inclusion_proof(index, 1100, lookup).unwrap();
        let leaf = &leaves[index as usize];
        tree::check_inclusion(leaf, index, 1100, &tree::root(&leaves), &proof).unwrap();
    }
    assert_eq!(Tile::holding(Subtree { height: 8, index: 4 }, 1100), None);
}

#[test]
fn a_file_must_hold_exactly_its_width() {
    let bundle = tiles::encode_bundle(["one", "", "three"]).unwrap();
    assert_eq!(tiles::decode_bundle(&bundle, 3).unwrap(), [&b"one"[..], b"", b"three"]);
    assert_eq!(tiles::decode_bundle(&bundle, 2), Err(TileError::TrailingBytes(7)));
    assert_eq!(tiles::decode_bundle(&bundle[..bundle.len() - 1], 3), Err(TileError::CutShort(2)));
    assert_eq!(tiles::encode_bundle([vec![0; 65_536]]), Err(TileError::EntryTooLong(65_536)));
    assert_eq!(tiles::decode_hashes(&[0; 33], 1), Err(TileError::Length { found: 33, needed: 32 }));
}

//! Runs of events as the database has them, held against a chain's tree.

use std::ops::Range;

use countersign_aggregates::{Event, Hash};

use crate::{
    ledger::{Fault, Ledger, store},
    proof::{
        chain::Chain,
        tiles::{Tile, WIDTH},
        tree::leaf_hash,
    },
};

/// Every event in this range of the chain.
pub async fn verified_events(
    ledger: &Ledger,
    chain: &Chain,
    range: Range<u64>,
) -> Result<Vec<Event>, Fault> {
    let entries = store::entries(ledger.pool(), range.clone()).await?;
    if entries.len() as u64 != range.end - range.start {
        return Err(Fault::Damaged(format!("some of events {range:?} are missing")));
    }
    ledger.verified(chain, (range.start as i64..).zip(entries).collect()).await
}

/// Every entry of the bundle that holds event `index`. They are hashed here, and not by Postgres.
pub async fn verified_bundle(
    ledger: &Ledger,
    chain: &Chain,
    index: u64,
) -> Result<Vec<Vec<u8>>, Fault> {
    let (tile, tree) = (Tile::with_leaf(index, chain.size()), &chain.tree);
    let entries = store::entries(ledger.pool(), tile.positions()).await?;
    let leaves: Vec<_> = entries.iter().map(|entry| leaf_hash(entry)).collect();
    if tree.leaves_in_memory(tile.index) != Some(&leaves) && !tree.vouches_for(tile.index, &leaves)
    {
        let (first, last) = (tile.positions().start, tile.positions().end - 1);
        return Err(Fault::Damaged(format!("one of events {first} to {last} was changed")));
    }
    Ok(entries)
}

/// The root that the chain's tree had at `size`, if it has been that large.
pub async fn root_at(ledger: &Ledger, chain: &Chain, size: u64) -> Result<Option<Hash>, Fault> {
    if size > chain.size() {
        return Ok(None);
    }
    if let Some(root) = chain.tree.root_at(size, None) {
        return Ok(Some(root));
    }
    let bundle = size / WIDTH as u64;
    Ok(chain.tree.root_at(size, Some((bundle, &ledger.leaves(chain, bundle).await?))))
}

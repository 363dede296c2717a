//! The live ledger as an export. What the database gives is checked against the chain's tree.

use std::{collections::HashMap, sync::Arc};

use countersign_aggregates::{Actor, Event, Hash, control, custody::CustodyChange};
use tokio::runtime::Handle;

use super::{
    CHECKPOINT, Source,
    contents::{Item, Sink},
};
use crate::{
    audit::Result,
    audit::custody::contents::Erasures,
    ledger::{self, Entry, Fault, Ledger, store},
    proof::{
        chain::Chain,
        tiles::{self, Tile, WIDTH},
        tree::leaf_hash,
    },
};

/// A result can be large, so a bundle's contents are not all held at once.
const CONTENTS_AT_ONCE: usize = 64;

/// The ledger at one size.
#[derive(Clone)]
pub struct Live {
    pub ledger: Ledger,
    pub chain: Arc<Chain>,
    runtime: Handle,
}

pub(super) async fn record_taking(
    ledger: &Ledger,
    actor: Actor,
    size: u64,
) -> Result<(), ledger::Error> {
    let exported = CustodyChange::ContentsExported { size };
    ledger.record(Entry::new(actor, control::STREAM, exported)).await.map(drop)
}

impl Live {
    pub async fn now(ledger: &Ledger) -> Result<Self, Fault> {
        Ok(Self { ledger: ledger.clone(), chain: ledger.sync().await?, runtime: Handle::current() })
    }

    /// The checkpoint, or a tile or bundle of this or any smaller size, by its path in an export.
    pub async fn file(&self, path: &str) -> Result<Option<Vec<u8>>, Fault> {
        if path == CHECKPOINT {
            return Ok(Some(self.ledger.sign_checkpoint(&self.chain)?.into()));
        }
        match Tile::named(path).filter(|tile| tile.is_within(self.chain.size())) {
            Some(tile) if tile.path() == path => self.read_tile(tile).await.map(Some),
            Some(tile) => self.read_bundle(tile).await.map(Some),
            None => Ok(None),
        }
    }

    /// The root that the tree had at `size`, if it has been that large.
    pub async fn root_at(&self, size: u64) -> Result<Option<Hash>, Fault> {
        if size > self.chain.size() {
            return Ok(None);
        }
        let bundle = size.saturating_sub(1) / WIDTH as u64;
        let leaves = self.ledger.leaves(&self.chain, bundle).await?;
        Ok(self.chain.tree.root_at(size, Some((bundle, &leaves))))
    }

    /// For a thread that may block.
    pub(in crate::audit) fn wait<T>(&self, work: impl Future<Output = T>) -> T {
        self.runtime.block_on(work)
    }

    async fn read_tile(&self, tile: Tile) -> Result<Vec<u8>, Fault> {
        let mut hashes: Vec<_> = match tile.level {
            0 => self.ledger.leaves(&self.chain, tile.index).await?,
            _ => tile.subtrees().filter_map(|it| self.chain.tree.subtree(it, None)).collect(),
        };
        hashes.truncate(tile.width);
        Ok(tiles::encode_hashes(&hashes))
    }

    async fn read_bundle(&self, tile: Tile) -> Result<Vec<u8>, Fault> {
        let whole = Tile::with_leaf(tile.positions().start, self.chain.size()).positions();
        let entries = store::entries(self.ledger.pool(), whole.clone()).await?;
        let leaves: Vec<_> = entries.iter().map(|entry| leaf_hash(entry)).collect();
        let tree = &self.chain.tree;
        if tree.leaves_in_memory(tile.index) != Some(&leaves)
            && !tree.vouches_for(tile.index, &leaves)
        {
            let (first, last) = (whole.start, whole.end - 1);
            return Err(Fault::Damaged(format!("one of events {first} to {last} was changed")));
        }
        tiles::encode_bundle(entries.iter().take(tile.width)).map_err(Fault::unavailable)
    }

    /// The items of those of these events that have contents or an erasure.
    pub(in crate::audit) async fn items(
        &self,
        events: &[&Event],
    ) -> Result<HashMap<u64, Item>, Fault> {
        let wanted: Vec<_> = events.iter().filter_map(|event| event.content_ref()).collect();
        let opened = self.ledger.open_contents(&wanted).await?.into_iter();
        let mut items: HashMap<_, _> = opened.map(|(index, it)| (index, Item::Kept(it))).collect();
        // The erasure may be newer than our chain, and an erased row may have been put back.
        let chain = self.ledger.sync().await?;
        let erasures = Erasures::after(&self.ledger, &chain, events.iter().copied()).await?;
        items.extend(
            events.iter().filter_map(|it| Some((it.index, Item::ErasedBy(erasures.of(it)?)))),
        );
        Ok(items)
    }
}

impl Source for Live {
    fn checkpoint(&self) -> Result<String> {
        Ok(self.ledger.sign_checkpoint(&self.chain)?)
    }

    fn tile(&self, tile: Tile) -> Result<Vec<u8>> {
        Ok(self.wait(self.read_tile(tile))?)
    }

    fn bundle(&self, tile: Tile) -> Result<Vec<u8>> {
        Ok(self.wait(self.read_bundle(tile))?)
    }

    fn contents(&self, _: Tile, events: &[&Event], sink: Sink) -> Result<()> {
        for events in events.chunks(CONTENTS_AT_ONCE) {
            let mut items = self.wait(self.items(events))?;
            let mut found = events.iter().filter_map(|event| items.remove_entry(&event.index));
            found.try_for_each(|(index, item)| sink(index, item))?;
        }
        Ok(())
    }
}

//! The live ledger as an export. What the database gives is checked against the chain's tree.

use std::{collections::HashMap, sync::Arc};

use countersign_aggregates::{Actor, Event, control, custody::CustodyChange};
use tokio::runtime::Handle;

use super::{
    Source,
    contents::{Item, Sink},
};
use crate::{
    audit::{Result, custody::contents::Erasures, stored::verified_bundle},
    ledger::{self, Entry, Fault, Ledger},
    proof::{
        chain::Chain,
        tiles::{self, Tile},
    },
};

/// A result can be many megabytes, so contents are read in batches of about this size.
const BATCH_BYTES_MAX: i64 = 4 << 20;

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
        Ok(Self {
            ledger: ledger.clone(),
            chain: ledger.projected().await?,
            runtime: Handle::current(),
        })
    }

    /// A tile or a bundle of this or any smaller size, by its path in an export.
    pub async fn tile_named(&self, path: &str) -> Result<Option<Vec<u8>>, Fault> {
        match Tile::named(path).filter(|tile| tile.is_within(self.chain.size())) {
            Some(tile) if tile.path() == path => self.read_tile(tile).await.map(Some),
            Some(tile) => self.read_bundle(tile).await.map(Some),
            None => Ok(None),
        }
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
        let entries = verified_bundle(&self.ledger, &self.chain, tile.positions().start).await?;
        tiles::encode_bundle(entries.iter().take(tile.width)).map_err(Fault::unavailable)
    }

    /// Cuts these events into runs whose contents can be held at once.
    pub(in crate::audit) async fn batches<'a>(
        &self,
        events: &'a [&'a Event],
    ) -> Result<Vec<&'a [&'a Event]>, Fault> {
        let indexes: Vec<_> = events.iter().map(|event| event.index as i64).collect();
        let sizes =
            "SELECT index, octet_length(sealed)::bigint FROM contents WHERE index = ANY ($1)";
        let sizes = sqlx::query_as(sizes).bind(indexes).fetch_all(self.ledger.pool()).await?;
        let (sizes, mut bytes) = (HashMap::<i64, i64>::from_iter(sizes), 0);
        let size = |event: &Event| sizes.get(&(event.index as i64)).copied().unwrap_or(0);
        let runs = events.chunk_by(|last, next| {
            let fits = bytes + size(last) + size(next) <= BATCH_BYTES_MAX;
            bytes = if fits { bytes + size(last) } else { 0 };
            fits
        });
        Ok(runs.collect())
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
        let chain = self.ledger.projected().await?;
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
        for events in self.wait(self.batches(events))? {
            let mut items = self.wait(self.items(events))?;
            let mut found = events.iter().filter_map(|event| items.remove_entry(&event.index));
            found.try_for_each(|(index, item)| sink(index, item))?;
        }
        Ok(())
    }
}

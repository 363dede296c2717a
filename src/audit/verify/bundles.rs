//! Reads bundles on all cores: parses, hashes, and checks signatures, tiles and contents.
//! The caller's thread gets the entries in order, and is left with the rules.

use std::{
    collections::BTreeMap,
    ops::ControlFlow,
    sync::{Arc, mpsc},
    thread,
};

use countersign_aggregates::{Change, Event, Hash, custody::CustodyChange};
use quick_cache::sync::Cache;
use rayon::prelude::*;

use crate::{
    audit::{
        Finding, Log, Result,
        log::{self, contents::Content},
    },
    proof::{
        leaf::{self, Leaf, LeafError},
        lineage::Lineage,
        tiles::{self, Tile},
        tree::leaf_hash,
    },
};

/// Three rounds are in memory at once: one being read, one waiting and one being followed.
const BUNDLES_PER_ROUND_MAX: usize = 32;
/// A reader on the server leaves it most of its database connections.
const BUNDLES_PER_ROUND_LIVE: usize = 2;
const BUNDLES_OF_ERASURES_KEPT: usize = 256;

/// Whether a reader needs the contents of this event.
pub type Wanted<'a> = &'a (dyn Fn(&Event) -> bool + Sync);

pub struct Entry {
    pub leaf: Leaf,
    pub hash: Hash,
    pub content: Content,
}

struct Bundle {
    tile: Tile,
    bytes: Vec<u8>,
    entries: Vec<Entry>,
    /// The key that must have signed each entry.
    signers: Vec<Hash>,
}

struct Reader<'a> {
    log: &'a Log,
    first: u64,
    wanted: Wanted<'a>,
    erasures: Cache<u64, Arc<BTreeMap<u64, Event>>>,
}

/// Gives `each` the entries from `first` on, and extends the lineage by those that were read.
pub fn read(
    log: &Log,
    first: u64,
    lineage: &mut Lineage,
    wanted: Wanted,
    mut each: impl FnMut(Entry) -> Result<ControlFlow<()>>,
) -> Result<()> {
    let reader = Reader { log, first, wanted, erasures: Cache::new(BUNDLES_OF_ERASURES_KEPT) };
    let at_once = match log.own {
        Some(_) => BUNDLES_PER_ROUND_LIVE,
        None => (4 * rayon::current_num_threads()).min(BUNDLES_PER_ROUND_MAX),
    };
    log.progress.set_length(log.head.size);
    log.progress.set_position(first);
    thread::scope(|scope| {
        let (sender, rounds) = mpsc::sync_channel(1);
        scope.spawn(move || {
            let mut tiles = tiles::bundles_from(first, log.head.size).peekable();
            while tiles.peek().is_some() {
                let round = reader.round(tiles.by_ref().take(at_once).collect(), lineage);
                if sender.send(round).is_err() {
                    break;
                }
            }
        });
        for entries in rounds.into_iter().flatten() {
            let entries: Vec<Entry> = entries?;
            log.progress.inc(entries.len() as u64);
            for entry in entries {
                if each(entry)?.is_break() {
                    return Ok(());
                }
            }
        }
        Ok(())
    })
}

impl Reader<'_> {
    fn round(&self, tiles: Vec<Tile>, lineage: &mut Lineage) -> Vec<Result<Vec<Entry>>> {
        let mut bundles: Vec<_> = tiles.into_par_iter().map(|tile| self.parse(tile)).collect();
        for Bundle { entries, signers, .. } in bundles.iter_mut().flatten() {
            signers.extend(entries.iter().map(|entry| lineage.follow(&entry.leaf.event)));
        }
        bundles.into_par_iter().map(|bundle| self.check(bundle?)).collect()
    }

    fn parse(&self, tile: Tile) -> Result<Bundle> {
        let bytes = self.log.bundle(tile)?;
        let all = tile.positions().zip(self.log.split(tile, &bytes)?);
        let entries = all.filter(|(index, _)| *index >= self.first).map(|(index, entry)| {
            let leaf = log::parse(index, entry)?;
            Ok(Entry { leaf, hash: leaf_hash(entry), content: Content::Absent })
        });
        Ok(Bundle { tile, entries: entries.collect::<Result<_>>()?, bytes, signers: Vec::new() })
    }

    fn check(&self, mut bundle: Bundle) -> Result<Vec<Entry>> {
        let foreign = self.log.own.is_none();
        if foreign {
            self.authenticate(&bundle)?;
        }
        let events = bundle.entries.iter().map(|entry| &entry.leaf.event);
        let mut contents = self.log.contents(bundle.tile, events, self.wanted)?;
        for Entry { leaf, content, .. } in &mut bundle.entries {
            *content = contents.remove(&leaf.event.index).unwrap_or_default();
            if let (Content::ErasedBy(erasure), true) = (content, foreign) {
                self.check_erasure(&leaf.event, *erasure)?;
            }
        }
        Ok(bundle.entries)
    }

    /// Signatures come first: where they hold and a hash differs, the tile is at fault.
    fn authenticate(&self, bundle: &Bundle) -> Result<()> {
        let (tile, all) = (bundle.tile, self.log.split(bundle.tile, &bundle.bytes)?);
        let known = all.len() - bundle.entries.len();
        let mut start = known;
        for run in bundle.signers.chunk_by(|one, next| one == next) {
            if let Some(position) = leaf::first_unsigned(&all[start..][..run.len()], run[0]) {
                let index = tile.positions().start + (start + position) as u64;
                Err(Finding::flawed(index, LeafError::BadSignature))?;
            }
            start += run.len();
        }
        let computed = all[..known].iter().map(|entry| leaf_hash(entry));
        let computed = computed.chain(bundle.entries.iter().map(|entry| entry.hash));
        let mut pairs = tile.positions().zip(computed.zip(self.log.hashes(tile)?));
        match pairs.find(|(_, (computed, claimed))| computed != claimed) {
            Some((index, (computed, claimed))) => {
                let why =
                    format_args!("its hash is {computed}, and {} says {claimed}", tile.path());
                Err(Finding::at(index, "bad_file", why).into())
            }
            None => Ok(()),
        }
    }

    /// It looks ahead, so that nothing need be remembered. The erasure is verified in its turn.
    fn check_erasure(&self, event: &Event, erasure: u64) -> Result<()> {
        let size = self.log.head.size;
        if erasure < size {
            let tile = Tile::with_leaf(erasure, size);
            let erasures = self.erasures.get_or_insert_with(&tile.index, || {
                let mut events = self.log.events_in(tile, &self.log.bundle(tile)?)?;
                events.retain(|it| {
                    matches!(it.change, Change::Custody(CustodyChange::Erased { .. }))
                });
                Result::<_>::Ok(
                    events.into_iter().map(|it| (it.index, it)).collect::<BTreeMap<_, _>>().into(),
                )
            })?;
            if erasures.get(&erasure).is_some_and(|it| it.erases(event)) {
                return Ok(());
            }
        }
        let why = format_args!("its contents are missing, and event {erasure} did not erase them");
        Err(Finding::at(event.index, "missing_contents", why).into())
    }
}

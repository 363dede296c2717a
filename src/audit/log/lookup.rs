//! Finds a few events and proves them. The live ledger has an index for it, and a folder is scanned.

use std::collections::{HashMap, hash_map::Entry};

use countersign_aggregates::{Change, Event, Hash, Id, Refusal, group::GroupChange};
use futures::TryStreamExt;
use rayon::prelude::*;

use super::Log;
use crate::{
    audit::{Error, Finding, Result},
    proof::{
        leaf,
        tiles::{self, Tile},
        tlog_proof::TlogProof,
        tree::{self, Subtree},
    },
};

type Keep<'a> = &'a (dyn Fn(&Event) -> bool + Sync);

impl Log {
    /// The id of the group that holds a proposal.
    pub(in crate::audit) fn group_of(&self, proposal: Id) -> Result<Id> {
        let found = match &self.own {
            Some(live) => live.wait(live.ledger.group_of(proposal))?,
            None => {
                let proposes = |event: &Event| matches!(&event.change, Change::Group(GroupChange::Proposed(it)) if it.id == proposal);
                self.scan(&proposes)?.first().map(|event| event.stream)
            }
        };
        Ok(found.ok_or(Refusal::NotFound("proposal"))?)
    }

    /// The events of these streams that `keep` picks, in order and not yet proved.
    /// It picks none of the `skipped` types, so those need not be fetched.
    pub(in crate::audit) fn find(
        &self,
        streams: &[Id],
        skipped: &[&str],
        keep: Keep,
    ) -> Result<Vec<Event>> {
        let keep = |it: &Event| {
            streams.contains(&it.stream) && !skipped.contains(&it.change.name()) && keep(it)
        };
        let Some(live) = &self.own else { return self.scan(&keep) };
        let query = sqlx::query_scalar(
            "SELECT entry FROM audit_trail JOIN events USING (index)
             WHERE stream = ANY ($1) AND kind <> ALL ($2) AND index < $3 ORDER BY index",
        );
        let rows = query.bind(streams).bind(skipped).bind(self.head.size as i64);
        let events = rows.fetch(live.ledger.pool()).try_filter_map(async |entry: Vec<u8>| {
            Ok(leaf::parse(&entry).ok().map(|leaf| leaf.event).filter(keep))
        });
        Ok(live.wait(events.try_collect())?)
    }

    fn scan(&self, keep: Keep) -> Result<Vec<Event>> {
        self.progress.set_length(self.head.size);
        self.progress.set_position(0);
        let bundles: Vec<_> = tiles::bundles_from(0, self.head.size).collect();
        let found = bundles.into_par_iter().map(|tile| {
            let events = self.events_in(tile, &self.bundle(tile)?)?;
            self.progress.inc(tile.width as u64);
            Ok(events.iter().filter(|event| keep(event)).cloned().collect())
        });
        Ok(found.collect::<Result<Vec<Vec<_>>>>()?.concat())
    }

    /// The entries at these indexes, each with its path to the checkpoint.
    pub(in crate::audit) fn prove(&self, indexes: &[u64]) -> Result<Vec<TlogProof>> {
        let (size, mut proofs) = (self.head.size, Vec::new());
        let mut tiles = HashMap::<Tile, Vec<Hash>>::new();
        let mut lookup = |subtree: Subtree| {
            let outside = || Finding::new("bad_proof", "a subtree lies outside the tree");
            let (tile, range) = Tile::holding(subtree, size).ok_or_else(outside)?;
            let hashes = match tiles.entry(tile) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(self.hashes(tile)?),
            };
            Ok::<_, Error>(tree::root(&hashes[range]))
        };
        let mut held = None;
        for &index in indexes {
            let path = tree::inclusion_proof(index, size, &mut lookup)?;
            let tile = Tile::with_leaf(index, size);
            let (_, bundle) = match held.take().filter(|(known, _)| *known == tile) {
                Some(same) => held.insert(same),
                None => held.insert((tile, self.bundle(tile)?)),
            };
            let entry = self.split(tile, bundle)?[index as usize % tiles::WIDTH].to_vec();
            proofs.push(TlogProof { entry, index, path, note: self.note.clone() });
        }
        Ok(proofs)
    }
}

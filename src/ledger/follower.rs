//! Keeps a chain in step with the database and the anchor, and believes neither unchecked.

use std::sync::Arc;

use countersign_aggregates::Hash;
use sqlx::PgConnection;

use super::{
    Fault,
    anchor::{Anchor, Swap},
    keys::Keys,
    reader, store,
};
use crate::proof::{
    chain::{BadEvent, Chain},
    checkpoint::Checkpoint,
    leaf,
    tiles::WIDTH,
    tree::leaf_hash,
};

const ENTRIES_PER_READ: u64 = 4096;

fn stopped_until_recovery(cause: String) -> Fault {
    Fault::Stopped(format!(
        "{cause}. If the database was restored on purpose, run `countersign recover --reason TEXT`"
    ))
}

/// Takes in what other processes appended, and says whether there was any.
pub async fn catch_up(
    chain: &mut Arc<Chain>,
    connection: &mut PgConnection,
) -> Result<bool, Fault> {
    let size_before = chain.size();
    loop {
        // Our last entry is read again, to see that the database still holds it.
        let first = chain.size().saturating_sub(1);
        let read = store::entries(&mut *connection, first..first + ENTRIES_PER_READ).await?;
        let new = match read.split_first() {
            _ if chain.size() == 0 => &read,
            Some((ours, new)) if leaf_hash(ours) == chain.tree.last_leaf() => new,
            _ => {
                return Err(stopped_until_recovery(format!("the database has lost event {first}")));
            }
        };
        if !new.is_empty() {
            *chain = extended(chain, new).map_err(|bad| Fault::Stopped(bad.to_string()))?.into();
        }
        if (read.len() as u64) < ENTRIES_PER_READ {
            return Ok(chain.size() > size_before);
        }
    }
}

/// Entries are chained by hash, so the last signature of each key vouches for all before it.
fn extended(chain: &Chain, entries: &[Vec<u8>]) -> Result<Chain, BadEvent> {
    let mut chain = chain.clone();
    let end = chain.size() + entries.len() as u64;
    for entry in entries {
        let (event, key) = chain.follow(entry)?;
        if chain.size() == end || key != chain.state.control.key {
            leaf::verify(entry, key)
                .map_err(|error| BadEvent { index: event.index, flaw: error.into() })?;
        }
    }
    Ok(chain)
}

/// The anchor, and what this process last found in it.
pub struct Mooring {
    anchor: Anchor,
    note: String,
    size: u64,
}

impl Mooring {
    pub fn new(anchor: Anchor) -> Self {
        Self { anchor, note: String::new(), size: 0 }
    }

    /// Stops the ledger unless the chain holds everything that the anchor does.
    pub async fn check(
        &mut self,
        chain: &mut Arc<Chain>,
        connection: &mut PgConnection,
    ) -> Result<(), Fault> {
        match self.anchor.read().await? {
            Some(note) if note == self.note && !note.is_empty() => Ok(()),
            found => self.accept(found, chain, connection).await,
        }
    }

    /// Returns once the anchor holds at least the chain as it is now.
    pub async fn advance(
        &mut self,
        chain: &mut Arc<Chain>,
        connection: &mut PgConnection,
        keys: &Keys,
    ) -> Result<(), Fault> {
        let needed = chain.size();
        while self.size < needed {
            let note = chain.checkpoint().sign(&*keys.signing(chain.state.control.key)?);
            match self.anchor.swap(&self.note, &note).await? {
                Swap::Done => (self.note, self.size) = (note, chain.size()),
                Swap::Found(found) => self.accept(found, chain, connection).await?,
            }
        }
        Ok(())
    }

    async fn accept(
        &mut self,
        found: Option<String>,
        chain: &mut Arc<Chain>,
        connection: &mut PgConnection,
    ) -> Result<(), Fault> {
        let note = found.ok_or_else(|| stopped_until_recovery("the anchor is missing".into()))?;
        // The anchor is trusted, and its root is compared with ours, so its signature adds nothing.
        let anchored = Checkpoint::parse_unverified(&note).map_err(|error| {
            stopped_until_recovery(format!("the anchor is unreadable ({error})"))
        })?;
        if anchored.size > chain.size() {
            catch_up(chain, connection).await?;
        }
        if anchored.size > chain.size() {
            let (held, size) = (chain.size(), anchored.size);
            return Err(stopped_until_recovery(format!(
                "the database holds {held} events, and is behind the anchor, which has seen {size}"
            )));
        }
        if root_at(chain, anchored.size, connection).await? != Some(anchored.root) {
            return Err(stopped_until_recovery("the database has forked from the anchor".into()));
        }
        (self.note, self.size) = (note, anchored.size);
        Ok(())
    }
}

pub async fn root_at(
    chain: &Chain,
    size: u64,
    connection: &mut PgConnection,
) -> Result<Option<Hash>, Fault> {
    if let root @ Some(_) = chain.tree.root_at(size, None) {
        return Ok(root);
    }
    if size > chain.size() {
        return Ok(None);
    }
    let bundle = size / WIDTH as u64;
    let leaves = reader::verified_leaves(chain, bundle, connection).await?;
    Ok(chain.tree.root_at(size, Some((bundle, &leaves))))
}

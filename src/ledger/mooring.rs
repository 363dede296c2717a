//! Holds the log against its anchor, and moves the anchor forward.

use countersign_aggregates::Hash;
use sqlx::PgConnection;

use super::{
    Fault,
    anchor::{Anchor, Swap},
    follower::{Follower, stopped_until_recovery},
    keys::Keys,
    reader,
};
use crate::proof::{chain::Chain, checkpoint::Checkpoint, tiles::WIDTH};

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
        log: &mut Follower,
        connection: &mut PgConnection,
    ) -> Result<(), Fault> {
        match self.anchor.read().await? {
            Some(note) if note == self.note && !note.is_empty() => Ok(()),
            found => self.accept(found, log, connection).await,
        }
    }

    /// Returns once the anchor holds at least the chain as it is now.
    pub async fn advance(
        &mut self,
        log: &mut Follower,
        connection: &mut PgConnection,
        keys: &Keys,
    ) -> Result<(), Fault> {
        let needed = log.chain.size();
        while self.size < needed {
            let note = log.chain.checkpoint().sign(&*keys.signing(log.chain.state.control.key)?);
            match self.anchor.swap(&self.note, &note).await? {
                Swap::Done => (self.note, self.size) = (note, log.chain.size()),
                Swap::Found(found) => self.accept(found, log, connection).await?,
            }
        }
        Ok(())
    }

    async fn accept(
        &mut self,
        found: Option<String>,
        log: &mut Follower,
        connection: &mut PgConnection,
    ) -> Result<(), Fault> {
        let note = found.ok_or_else(|| stopped_until_recovery("the anchor is missing".into()))?;
        // The anchor is trusted, and its root is compared with ours, so its signature adds nothing.
        let anchored = Checkpoint::parse_unverified(&note).map_err(|error| {
            stopped_until_recovery(format!("the anchor is unreadable ({error})"))
        })?;
        if anchored.size > log.chain.size() {
            log.catch_up(connection).await?;
        }
        if anchored.size > log.chain.size() {
            let (held, size) = (log.chain.size(), anchored.size);
            return Err(stopped_until_recovery(format!(
                "the database holds {held} events, and is behind the anchor, which has seen {size}"
            )));
        }
        if root_at(&log.chain, anchored.size, connection).await? != Some(anchored.root) {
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

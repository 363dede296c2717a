//! Holds the log against its anchor, and moves the anchor forward.

use countersign_aggregates::Hash;
use sqlx::PgConnection;

use super::{
    Fault,
    anchor::{Anchor, Swap},
    follower::{Follower, stopped_until_recovery},
    keys::Keys,
    reader,
    store::in_time,
};
use crate::proof::{chain::Chain, checkpoint::Checkpoint, tiles::WIDTH};

/// The anchor, and what this process last found in it.
pub struct Mooring {
    anchor: Anchor,
    note: String,
    size: u64,
}

pub struct Attempt {
    swap: Swap,
    note: String,
    size: u64,
}

impl Attempt {
    pub fn is_done(&self) -> bool {
        matches!(self.swap, Swap::Done)
    }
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

    pub fn holds(&self, chain: &Chain) -> bool {
        self.size >= chain.size()
    }

    /// One try at moving the anchor to this chain. It borrows nothing, so it can run in a task.
    pub fn attempt(
        &self,
        chain: &Chain,
        keys: &Keys,
    ) -> impl Future<Output = Result<Attempt, Fault>> + use<> {
        let note = keys.signing(chain.state.control.key).map(|key| chain.checkpoint().sign(&key));
        let (anchor, expected, size) = (self.anchor.clone(), self.note.clone(), chain.size());
        in_time(async move {
            let note = note?;
            Ok(Attempt { swap: anchor.swap(&expected, &note).await?, note, size })
        })
    }

    /// Returns once the anchor holds at least what the attempt was for.
    pub async fn conclude(
        &mut self,
        mut attempt: Attempt,
        log: &mut Follower,
        connection: &mut PgConnection,
        keys: &Keys,
    ) -> Result<(), Fault> {
        let needed = attempt.size;
        loop {
            match attempt.swap {
                Swap::Done => (self.note, self.size) = (attempt.note, attempt.size),
                Swap::Found(found) => self.accept(found, log, connection).await?,
            }
            if self.size >= needed {
                return Ok(());
            }
            attempt = self.attempt(&log.chain, keys).await?;
        }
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

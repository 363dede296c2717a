//! Keeps a chain in step with the database, and believes nothing in it unchecked.

use std::sync::Arc;

use countersign_projections::Step;
use sqlx::PgConnection;

use super::{Fault, backlog::Backlog, batch::Staged, store};
use crate::proof::{
    chain::{BadEvent, Chain},
    leaf,
    tree::leaf_hash,
};

const ENTRIES_PER_READ: u64 = 4096;

pub fn stopped_until_recovery(cause: String) -> Fault {
    Fault::Stopped(format!(
        "{cause}. If the database was restored on purpose, run `countersign recover --reason TEXT`"
    ))
}

/// The log as far as this process has checked it.
pub struct Follower {
    pub chain: Arc<Chain>,
    pub backlog: Arc<Backlog>,
}

impl Follower {
    /// Takes in a batch of our own, once it has been committed.
    pub fn take_own(&mut self, staged: Staged) {
        self.backlog.extend(staged.steps);
        self.chain = staged.after.into();
    }

    /// Takes in what other processes appended, and says whether there was any.
    pub async fn catch_up(&mut self, connection: &mut PgConnection) -> Result<bool, Fault> {
        let size_before = self.chain.size();
        loop {
            // Our last entry is read again, to see that the database still holds it.
            let first = self.chain.size().saturating_sub(1);
            let read = store::entries(&mut *connection, first..first + ENTRIES_PER_READ).await?;
            let new = match read.split_first() {
                _ if self.chain.size() == 0 => &read,
                Some((ours, new)) if leaf_hash(ours) == self.chain.tree.last_leaf() => new,
                _ => {
                    return Err(stopped_until_recovery(format!(
                        "the database has lost event {first}"
                    )));
                }
            };
            if !new.is_empty() {
                self.extend(new).map_err(|bad| Fault::Stopped(bad.to_string()))?;
            }
            if (read.len() as u64) < ENTRIES_PER_READ {
                return Ok(self.chain.size() > size_before);
            }
        }
    }

    /// Entries are chained by hash, so the last signature of each key vouches for all before it.
    fn extend(&mut self, entries: &[Vec<u8>]) -> Result<(), BadEvent> {
        let (mut chain, mut steps) = (Chain::clone(&self.chain), Vec::new());
        let end = chain.size() + entries.len() as u64;
        for entry in entries {
            let (event, key) = chain.follow(entry)?;
            if chain.size() == end || key != chain.state.control.key {
                leaf::verify(entry, key)
                    .map_err(|error| BadEvent { index: event.index, flaw: error.into() })?;
            }
            if self.backlog.wants(&event) {
                steps.push(Step::new(event, &chain.state).into());
            }
        }
        self.backlog.extend(steps);
        self.chain = chain.into();
        Ok(())
    }
}

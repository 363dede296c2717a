//! The log as it leaves for an independent copy, and the mirror that keeps one.

mod access;
mod archive;
mod mirror;
mod remote;

use std::ops::Range;

pub use access::{require_auditor, require_follower};
pub use archive::{Archive, Holding};
use countersign_aggregates::Event;
pub use mirror::{Feed, Mirror};
pub use remote::{ANSWER_WITHIN, Remote};

use crate::{
    ledger::{Fault, Ledger, store},
    proof::chain::Chain,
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

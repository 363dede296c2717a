//! Finds proposals and reads in the whole log, and counts them.
//!
//! The log is cut into blocks, and each full block gets a sealed summary: a Bloom filter of what
//! its items can be found by, and its totals. A search opens only the blocks that may match. The
//! summaries are made in the background, so a commit maintains no index for any of this, and the
//! database can neither read them nor hide a match.

mod bloom;
mod evidence;
mod indexer;
mod item;
mod query;
pub(super) mod summary;
mod totals;

use std::ops::Range;

use countersign_aggregates::{Actor, Time};
pub use evidence::{ReportFormat, Revealed};
pub use indexer::{outdated_blocks, summarise_forever};
use item::items_in;
pub use item::{Item, OUTCOMES};
pub use query::Query;
use summary::{BLOCK_EVENTS, Summary};
pub use totals::{DAY_MS, DECISION_BANDS, Tally, Totals};

use super::{
    feed::{require_auditor, verified_events},
    log::Live,
};
use crate::{
    gateway::Gateway,
    ledger::{Error, Fault, Ledger},
    proof::chain::Chain,
};

const PAGE_ITEMS: usize = 25;
/// A search that would open more blocks than this comes back short, with a cursor.
const BLOCKS_OPENED_MAX: usize = 64;
/// Totals leave out the blocks without a summary beyond this many.
const BLOCKS_COUNTED_MAX: usize = 8;
const SUMMARIES_PER_READ: u64 = 128;

/// Newest first.
pub struct Found {
    pub items: Vec<Item>,
    /// The `before` that goes on from here.
    pub next: Option<u64>,
}

/// Someone who has been seen to hold the audit scope, and the ledger as it then was.
pub struct Auditor<'a> {
    gateway: &'a Gateway,
    actor: Actor,
    pub live: Live,
}

impl<'a> Auditor<'a> {
    pub async fn admit(gateway: &'a Gateway, actor: Actor) -> Result<Self, Error> {
        let live = Live::now(&gateway.ledger).await?;
        require_auditor(&live.chain.state, actor)?;
        Ok(Self { gateway, actor, live })
    }

    pub async fn search(&self, query: &Query) -> Result<Found, Error> {
        let (gateway, live, chain) = (self.gateway, &self.live, &self.live.chain);
        let wanted = query.compile(&gateway.identity, &chain.state)?;
        let mut range = indexes_of(&gateway.ledger, chain, query.period()?).await?;
        range.end = range.end.min(query.before.unwrap_or(u64::MAX));
        let left = summary::progress_left(&chain.state);
        let (mut items, mut opened) = (Vec::new(), 0);
        for blocks in batches(&range) {
            let summaries = Summary::load(&gateway.ledger, chain, blocks.clone()).await?;
            for block in blocks.rev() {
                let unsettled = left.get(&block).copied().unwrap_or(0);
                if summaries.get(&block).is_some_and(|it| !wanted.may_be_in(it, unsettled)) {
                    continue;
                }
                let part = overlap(block, &range);
                if opened == BLOCKS_OPENED_MAX {
                    return Ok(Found { items, next: Some(part.end) });
                }
                opened += 1;
                let found = items_in(gateway, live, part).await?.into_iter().rev();
                items.extend(found.filter(|item| wanted.matches(item)));
                if items.len() > PAGE_ITEMS {
                    items.truncate(PAGE_ITEMS);
                    return Ok(Found { next: items.last().map(|item| item.index), items });
                }
            }
        }
        Ok(Found { items, next: None })
    }

    /// Of everything in the query's period, whatever else it asks for.
    pub async fn totals(&self, query: &Query) -> Result<Totals, Error> {
        let (gateway, live, chain) = (self.gateway, &self.live, &self.live.chain);
        let period = query.period()?;
        let range = indexes_of(&gateway.ledger, chain, period.clone()).await?;
        let (mut totals, mut opened) = (Totals::default(), 0);
        for blocks in batches(&range) {
            let summaries = Summary::load(&gateway.ledger, chain, blocks.clone()).await?;
            for block in blocks.rev() {
                let part = overlap(block, &range);
                match summaries.get(&block) {
                    Some(summary) => totals.add(&summary.totals),
                    None if opened == BLOCKS_COUNTED_MAX => {
                        totals.uncounted += part.end - part.start
                    }
                    None => {
                        opened += 1;
                        items_in(gateway, live, part).await?.iter().for_each(|it| totals.count(it));
                    }
                }
            }
        }
        totals.days.retain(|day, _| period.contains(&Time(day * DAY_MS)));
        Ok(totals)
    }
}

/// The blocks that hold these events, newest batch first.
fn batches(range: &Range<u64>) -> impl Iterator<Item = Range<u64>> + use<> {
    let first = range.start / BLOCK_EVENTS;
    let end = if range.is_empty() { first } else { range.end.div_ceil(BLOCK_EVENTS) };
    let count = (end - first).div_ceil(SUMMARIES_PER_READ);
    (0..count).map(move |number| {
        let end = end - number * SUMMARIES_PER_READ;
        end.saturating_sub(SUMMARIES_PER_READ).max(first)..end
    })
}

fn overlap(block: u64, range: &Range<u64>) -> Range<u64> {
    range.start.max(block * BLOCK_EVENTS)..range.end.min((block + 1) * BLOCK_EVENTS)
}

/// The events that were recorded in a period.
async fn indexes_of(
    ledger: &Ledger,
    chain: &Chain,
    period: Range<Time>,
) -> Result<Range<u64>, Fault> {
    Ok(count_before(ledger, chain, period.start).await?
        ..count_before(ledger, chain, period.end).await?)
}

/// Event time never goes backwards, so the log is its own index of time.
async fn count_before(ledger: &Ledger, chain: &Chain, time: Time) -> Result<u64, Fault> {
    let (mut low, mut high) = match time {
        _ if time <= Time::default() => return Ok(0),
        _ if time > chain.state.time => return Ok(chain.size()),
        _ => (0, chain.size()),
    };
    while low < high {
        let middle = low.midpoint(high);
        let probe = verified_events(ledger, chain, middle..middle + 1).await?;
        (low, high) = match probe.iter().all(|event| event.time < time) {
            true => (middle + 1, high),
            false => (low, middle),
        };
    }
    Ok(low)
}

//! What is kept of a full block of events, sealed like contents.

use std::{collections::HashMap, ops::Range};

use countersign_aggregates::{Hash, State};
use serde::{Deserialize, Serialize};

use super::{Totals, bloom::Bloom, items_in};
use crate::{
    audit::log::Live,
    gateway::Gateway,
    ledger::{Fault, Ledger},
    proof::chain::Chain,
};

/// The trigger that drops a summary when contents are erased has the same number.
pub const BLOCK_EVENTS: u64 = 1024;
/// No contents begin so, which keeps an agent's sealed text from passing for a summary.
const MARK: &[u8] = b"\0summary 1\n";

#[derive(Serialize, Deserialize)]
pub struct Summary {
    /// The tree's root at the block's end, which ties the summary to one place in one history.
    pub root: Hash,
    /// What [`progress_left`] gave for the block.
    pub unsettled: u32,
    /// How many of its events had contents, which shows up a summary from before an erasure.
    pub contents: Option<usize>,
    pub totals: Totals,
    #[serde(skip)]
    pub filter: Bloom,
}

/// For each block, a number that falls whenever one of its proposals ends or is investigated, and
/// is zero once none can.
pub fn progress_left(state: &State) -> HashMap<u64, u32> {
    let mut left = HashMap::new();
    for call in state.groups.iter().flat_map(|group| &group.calls) {
        let steps = if call.status.is_open() { 2 } else { u32::from(call.awaits_investigation()) };
        *left.entry(call.request.index / BLOCK_EVENTS).or_default() += steps;
    }
    left
}

pub fn root_after(chain: &Chain, block: u64) -> Option<Hash> {
    chain.tree.root_at((block + 1) * BLOCK_EVENTS, None)
}

impl Summary {
    /// Those that the database has. One that is not genuine is dropped, and so made again.
    pub async fn load(
        ledger: &Ledger,
        chain: &Chain,
        blocks: Range<u64>,
    ) -> Result<HashMap<u64, Self>, Fault> {
        let rows: Vec<(i64, Vec<u8>, Vec<u8>)> = sqlx::query_as(
            "SELECT block, wrapped_key, sealed FROM search_summaries
             WHERE block >= $1 AND block < $2",
        )
        .bind(blocks.start as i64)
        .bind(blocks.end.min(chain.size() / BLOCK_EVENTS) as i64)
        .fetch_all(ledger.pool())
        .await?;
        let mut summaries = HashMap::new();
        for (block, wrapped_key, sealed) in rows {
            let opened = ledger.keys().open(&wrapped_key, &sealed).ok();
            let summary = opened.and_then(|it| Self::decode(&it.contents));
            match summary.filter(|it| Some(it.root) == root_after(chain, block as u64)) {
                Some(summary) => drop(summaries.insert(block as u64, summary)),
                None => {
                    let delete = sqlx::query("DELETE FROM search_summaries WHERE block = $1");
                    delete.bind(block).execute(ledger.pool()).await?;
                }
            }
        }
        Ok(summaries)
    }

    pub async fn make(gateway: &Gateway, live: &Live, block: u64) -> Result<(), Fault> {
        let chain = &live.chain;
        let events = block * BLOCK_EVENTS..(block + 1) * BLOCK_EVENTS;
        let stored =
            sqlx::query_scalar("SELECT index FROM contents WHERE index >= $1 AND index < $2");
        let stored = stored.bind(events.start as i64).bind(events.end as i64);
        let stored: Vec<i64> = stored.fetch_all(gateway.ledger.pool()).await?;
        let items = items_in(gateway, live, events).await?;
        let mut summary = Self {
            root: root_after(chain, block).unwrap_or_default(),
            unsettled: progress_left(&chain.state).get(&block).copied().unwrap_or(0),
            contents: Some(stored.len()),
            totals: Totals::default(),
            filter: Bloom::of(&items.iter().flat_map(|item| item.terms()).collect()),
        };
        items.iter().for_each(|item| summary.totals.count(item));
        let master = chain.state.custody.master_key;
        let sealed = gateway.ledger.keys().seal(master, &summary.encode()?)?;

        // The lock makes an erasure either come first, and stop this, or wait and then undo it.
        sqlx::query(
            "WITH kept AS (SELECT FROM contents WHERE index = ANY ($6) FOR KEY SHARE)
             INSERT INTO search_summaries
             SELECT $1, $2, $3, $4, $5 WHERE (SELECT count(*) FROM kept) = cardinality($6)
             ON CONFLICT (block) DO UPDATE
                 SET unsettled = $2, master_key = $3, wrapped_key = $4, sealed = $5",
        )
        .bind(block as i64)
        .bind(i64::from(summary.unsettled))
        .bind(i64::from(master))
        .bind(sealed.wrapped_key)
        .bind(sealed.sealed)
        .bind(stored)
        .execute(gateway.ledger.pool())
        .await?;
        Ok(())
    }

    fn encode(&self) -> Result<Vec<u8>, Fault> {
        let json = serde_json::to_vec(self).map_err(Fault::unavailable)?;
        Ok([MARK, &json, b"\n", &self.filter.0].concat())
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let mut parts = bytes.strip_prefix(MARK)?.splitn(2, |byte| *byte == b'\n');
        let summary = serde_json::from_slice(parts.next()?).ok()?;
        Some(Self { filter: Bloom(parts.next()?.to_vec()), ..summary })
    }
}

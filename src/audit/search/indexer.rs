//! Keeps the summaries up to date, with time that the ledger can spare.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use rand::seq::SliceRandom;

use super::summary::{BLOCK_EVENTS, Summary, progress_left};
use crate::{
    audit::log::Live,
    gateway::Gateway,
    ledger::{Fault, Ledger},
    proof::chain::Chain,
};

const LOOK_EVERY: Duration = Duration::from_secs(5);
/// While events are being recorded, it rests this many times as long as it works.
const REST_WHEN_BUSY: u32 = 49;
/// Replicas each take a few blocks at random, and so seldom the same.
const BLOCKS_PER_ROUND: usize = 64;

pub async fn summarise_forever(gateway: Gateway) {
    let mut last_failure = None;
    loop {
        let round = summarise_some(&gateway).await;
        let failure = round.as_ref().err().map(Fault::to_string);
        if let Some(failure) = failure.as_ref().filter(|_| failure != last_failure) {
            tracing::warn!("the audit search could not summarise the log: {failure}");
        }
        last_failure = failure;
        if !round.is_ok_and(|more| more) {
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }
}

/// Says whether there is more to do.
async fn summarise_some(gateway: &Gateway) -> Result<bool, Fault> {
    let mut blocks = outdated_blocks(&gateway.ledger, &*gateway.ledger.head()?).await?;
    blocks.shuffle(&mut rand::rng());
    let mut round = Ok(blocks.len() > BLOCKS_PER_ROUND);
    for &block in blocks.iter().take(BLOCKS_PER_ROUND) {
        let (began, live) = (Instant::now(), Live::now(&gateway.ledger).await?);
        // One damaged block does not keep the others from their summaries.
        round = Summary::make(gateway, &live, block).await.and(round);
        if gateway.ledger.head()?.size() > live.chain.size() {
            tokio::time::sleep(began.elapsed() * REST_WHEN_BUSY).await;
        }
    }
    round
}

pub async fn outdated_blocks(ledger: &Ledger, chain: &Chain) -> Result<Vec<u64>, Fault> {
    let full = chain.size() / BLOCK_EVENTS;
    if full == 0 {
        return Ok(Vec::new());
    }
    let query =
        sqlx::query_as("SELECT block, unsettled FROM search_summaries WHERE master_key = $1");
    let query = query.bind(i64::from(chain.state.custody.master_key));
    let made: HashMap<i64, i64> = query.fetch_all(ledger.pool()).await?.into_iter().collect();
    let left = progress_left(&chain.state);
    let is_current = |block: &u64| {
        made.get(&(*block as i64)) == Some(&left.get(block).copied().unwrap_or(0).into())
    };
    Ok((0..full).filter(|block| !is_current(block)).collect())
}

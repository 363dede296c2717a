//! The policy page's what-if, over the newest calls of the live ledger.

use countersign_aggregates::{Event, policy::Policy};
use serde::Serialize;

use super::{Difference, Tally, Trial};
use crate::{
    audit::{
        Names, Result,
        log::{
            Live,
            contents::{Content, Item},
        },
    },
    ledger::{self, Ledger},
};

/// The policy page weighs this many proposals and as many reads, among the newest events.
pub const CALLS_MAX: i64 = 1000;
const EVENTS_MAX: u64 = 100_000;
pub const DIFFERENCES_SHOWN_MAX: usize = 100;

#[derive(Debug, Default, Serialize)]
pub struct WhatIf {
    #[serde(flatten)]
    pub tally: Tally,
    /// The newest first, up to [`DIFFERENCES_SHOWN_MAX`].
    pub differences: Vec<Difference>,
    /// Whether older calls may have been left out.
    pub only_newest: bool,
}

/// Weighs the newest calls, so that the time it takes does not grow with the log.
pub async fn over_ledger(ledger: &Ledger, candidate: &Policy) -> Result<WhatIf, ledger::Error> {
    let (live, candidate) = (Live::now(ledger).await?, candidate.clone());
    let (events, only_newest) = newest_calls(&live).await?;
    let weighed = tokio::task::spawn_blocking(move || -> Result<WhatIf> {
        let (mut trial, mut names) = (Trial::of(candidate), Names::default());
        let mut differences = Vec::new();
        let events = Vec::from_iter(&events);
        for events in live.wait(live.batches(&events))? {
            let mut items = live.wait(live.items(events))?;
            for event in events {
                let content = match items.remove(&event.index) {
                    Some(Item::Kept(opened)) => Content::Kept(opened),
                    _ => Content::Absent,
                };
                names.learn(event, &content)?;
                differences.extend(trial.weigh(event, &content, &names, &live.chain.state)?);
            }
        }
        let differences = differences.into_iter().rev().take(DIFFERENCES_SHOWN_MAX).collect();
        Ok(WhatIf { tally: trial.tally, differences, only_newest })
    });
    Ok(weighed.await.map_err(ledger::Fault::unavailable)??)
}

/// In order, with the events that brought in their people and tokens.
async fn newest_calls(live: &Live) -> Result<(Vec<Event>, bool), ledger::Fault> {
    let (pool, size) = (live.ledger.pool(), live.chain.size());
    let (mut rows, mut only_newest) = (Vec::new(), size > EVENTS_MAX);
    for kind in ["proposed", "read"] {
        let query = sqlx::query_as(
            "SELECT index, entry FROM audit_trail JOIN events USING (index)
             WHERE kind = $1 AND index >= $2 AND index < $3 ORDER BY index DESC LIMIT $4",
        );
        let query = query.bind(kind).bind(size.saturating_sub(EVENTS_MAX) as i64).bind(size as i64);
        let found = query.bind(CALLS_MAX).fetch_all(pool).await?;
        only_newest |= found.len() as i64 == CALLS_MAX;
        rows.extend(found);
    }
    let calls = live.ledger.verified(&live.chain, rows).await?;
    let people: Vec<_> = calls.iter().filter_map(|event| event.actor.person()).collect();
    let query = sqlx::query_as(
        "SELECT index, entry FROM audit_trail JOIN events USING (index)
         WHERE stream = ANY ($1) AND kind IN ('account_added', 'token_issued') AND index < $2
         ORDER BY kind, index DESC LIMIT $3",
    );
    let rows = query.bind(people).bind(size as i64).bind(4 * CALLS_MAX).fetch_all(pool).await?;
    Ok(([live.ledger.verified(&live.chain, rows).await?, calls].concat(), only_newest))
}

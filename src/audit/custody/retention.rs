//! Erases the contents of groups and reads whose last event is older than the operator allows.

use std::collections::BTreeSet;

use countersign_aggregates::{
    Actor, Change, Event, Period, State,
    control::{self, StopCause},
    custody::CustodyChange,
};
use tokio::time::{Instant, sleep};

use super::{erasure, subject::Stream};
use crate::ledger::{
    Entry, Fault, Ledger,
    store::{self, Lock},
};

const BATCH_CONTENTS: i64 = 256;

/// Goes once through the contents that are old enough, in batches, resting between them.
pub async fn enforce(ledger: &Ledger, retention: Period) -> Result<(), Fault> {
    let mut from = Some(0);
    while let Some(index) = from {
        let began = Instant::now();
        // One replica at a time, or each would record the same erasures.
        let mut alone = ledger.pool().begin().await?;
        from = match store::try_lock(&mut alone, Lock::Retention).await? {
            true => batch(ledger, retention, index).await?,
            false => None,
        };
        alone.commit().await?;
        sleep(began.elapsed()).await;
    }
    Ok(())
}

/// Returns the index to go on from, if more may be due.
async fn batch(ledger: &Ledger, retention: Period, from: u64) -> Result<Option<u64>, Fault> {
    let (chain, now) = (ledger.projected().await?, ledger.now());
    if is_paused(&chain.state) {
        return Ok(None);
    }
    let is_old = |event: &Event| event.time + retention <= now;
    let is_ours = |event: &&Event| matches!(event.change, Change::Group(_) | Change::Read(_));
    let oldest = sqlx::query_as(
        "SELECT index, entry FROM events JOIN (
             SELECT index FROM contents WHERE index >= $1 AND index < $2 ORDER BY index LIMIT $3
         ) AS oldest USING (index)",
    );
    let oldest = oldest.bind(from as i64).bind(chain.size() as i64).bind(BATCH_CONTENTS);
    let oldest = ledger.verified(&chain, oldest.fetch_all(ledger.pool()).await?).await?;
    let due = oldest.iter().filter(is_ours).filter(|it| is_old(it)).map(|it| it.stream);
    let due = Vec::from_iter(due.collect::<BTreeSet<_>>());
    let mut entries = Vec::new();
    for (id, events) in ledger.streams(&chain, &due).await? {
        let stream = Stream { id, events };
        let ended = stream.events.iter().rfind(is_ours).is_some_and(is_old);
        if ended && stream.require_whole(&chain).is_ok() {
            let erased = Entry::new(Actor::System, id, CustodyChange::Erased { call: None });
            // The rules refuse what is open or held.
            entries.extend(erasure::destroying(ledger, &chain.state, erased, &stream.events));
        }
    }
    if !entries.is_empty() {
        let decisions = ledger.record_all(entries).await?;
        let erasures: Vec<_> = decisions.into_iter().flatten().map(|it| it.event).collect();
        erasure::finish(ledger, chain.size(), &erasures).await?;
    }
    Ok(oldest.last().filter(|it| is_old(it)).map(|event| event.index + 1))
}

/// A restore can lose a hold, so nothing goes until someone has resumed writes after a recovery.
fn is_paused(state: &State) -> bool {
    state.custody.is_held(control::STREAM)
        || state.control.stops.iter().any(|stop| stop.cause == StopCause::Recovery)
}

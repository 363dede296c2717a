//! Repeats the erasures that a restore undid. Nothing can be recorded until the restored database
//! is recovered, and a proposal that comes back open cannot be erased yet, so they wait in a table.

use countersign_aggregates::{Actor, Change, Event, Id, Time, custody::CustodyChange};
use serde::{Deserialize, Serialize};
use sqlx::{PgConnection, PgExecutor};

use super::{erasure, subject::Stream};
use crate::{
    gateway::records::Words,
    ledger::{Error, Fault, Ledger, keys::Keys},
};

const PURPOSE: &str = "undone erasure";

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct UndoneErasure {
    stream: Id,
    call: Option<Id>,
    time: Time,
}

impl UndoneErasure {
    /// The operator's erasure. Retention repeats its own.
    pub fn of(event: &Event) -> Option<Self> {
        let Change::Custody(CustodyChange::Erased { call }) = event.change else { return None };
        let erasure = Self { stream: event.stream, call, time: event.time };
        (event.actor == Actor::Operator).then_some(erasure)
    }

    /// The proposal, or else the group, the read or the person.
    pub fn subject(self) -> Id {
        self.call.unwrap_or(self.stream)
    }

    /// Returns the new event's index. Nothing if the log has the erasure, or nothing for it to erase.
    async fn repeat(self, ledger: &Ledger) -> Result<Option<u64>, Error> {
        let chain = ledger.sync().await?;
        let stream = Stream::read(ledger, &chain, self.stream).await?;
        let mut erasures = stream.events.iter().filter_map(Self::of);
        let done = erasures.any(|it| it.call == self.call && it.time >= self.time);
        if done || self.call.map_or(stream.events.is_empty(), |id| !stream.proposes(id)) {
            return Ok(None);
        }
        let text = format!("A restore undid the erasure that was made at {}.", self.time);
        let reason = ledger.seal(&Words { text })?;
        Ok(Some(erasure::erase_in(ledger, &chain, &stream, self.call, reason).await?.index))
    }
}

async fn rows(from: impl PgExecutor<'_>) -> sqlx::Result<Vec<String>> {
    sqlx::query_scalar("SELECT sealed FROM undone_erasures").fetch_all(from).await
}

pub async fn waiting(database: &mut PgConnection, keys: &Keys) -> sqlx::Result<Vec<UndoneErasure>> {
    Ok(rows(database).await?.iter().filter_map(|it| keys.open_ticket(PURPOSE, it)).collect())
}

pub async fn forged(ledger: &Ledger) -> sqlx::Result<Vec<String>> {
    let mut rows = rows(ledger.pool()).await?;
    rows.retain(|it| ledger.keys().open_ticket::<UndoneErasure>(PURPOSE, it).is_none());
    Ok(rows)
}

pub async fn keep(
    database: &mut PgConnection,
    keys: &Keys,
    erasures: &[UndoneErasure],
) -> sqlx::Result<()> {
    let sealed: Vec<_> = erasures.iter().map(|it| keys.seal_ticket(PURPOSE, it)).collect();
    let insert = sqlx::query("INSERT INTO undone_erasures SELECT unnest($1::text[])");
    insert.bind(sealed).execute(database).await.map(drop)
}

/// Each erasure that was tried, with its new event's index or the reason why it still waits.
pub async fn repeat_all(ledger: &Ledger) -> Result<Vec<(Id, Result<u64, Error>)>, Fault> {
    // The locks keep two replicas from recording the same erasure.
    let mut transaction = ledger.pool().begin().await?;
    let take = sqlx::query_scalar("SELECT sealed FROM undone_erasures FOR UPDATE SKIP LOCKED");
    let rows: Vec<String> = take.fetch_all(&mut *transaction).await?;
    let (mut tried, mut finished) = (Vec::new(), Vec::new());
    for sealed in rows {
        let Some(erasure) = ledger.keys().open_ticket::<UndoneErasure>(PURPOSE, &sealed) else {
            continue;
        };
        let repeated = erasure.repeat(ledger).await;
        finished.extend(repeated.is_ok().then_some(sealed));
        tried.extend(repeated.transpose().map(|it| (erasure.subject(), it)));
    }
    let delete = sqlx::query("DELETE FROM undone_erasures WHERE sealed = ANY ($1)");
    delete.bind(finished).execute(&mut *transaction).await?;
    transaction.commit().await?;
    Ok(tried)
}

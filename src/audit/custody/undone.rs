//! Repeats the erasures that a restore undid. Nothing can be recorded until the restored database
//! is recovered, and a proposal that comes back open cannot be erased yet, so they wait in lists.

use std::collections::BTreeSet;

use countersign_aggregates::{Actor, Change, Event, Id, Time, custody::CustodyChange};
use serde::{Deserialize, Serialize};
use sqlx::{PgConnection, PgExecutor, Postgres, Transaction};

use super::{erasure, subject::Stream};
use crate::{
    gateway::records::Words,
    ledger::{
        Anchor, Error, Fault, Ledger,
        keys::Keys,
        store::{self, Lock},
    },
};

const PURPOSE: &str = "undone erasure";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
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

    pub fn describe_hiding(self) -> String {
        format!("undone_erasures has lost its row for {}", self.subject())
    }

    fn is_done_in(self, stream: &Stream) -> bool {
        let mut erasures = stream.events.iter().filter_map(Self::of);
        erasures.any(|it| it.call == self.call && it.time >= self.time)
    }

    async fn repeat(self, ledger: &Ledger) -> Result<Repeated, Error> {
        let chain = ledger.sync().await?;
        let stream = Stream::read(ledger, &chain, self.stream).await?;
        if self.is_done_in(&stream) {
            return Ok(Repeated::Already);
        }
        if self.call.map_or(stream.events.is_empty(), |id| !stream.proposes(id)) {
            return Ok(Repeated::NothingFound);
        }
        let text = format!("A restore undid the erasure that was made at {}.", self.time);
        let reason = ledger.seal(&Words { text })?;
        Ok(Repeated::By(erasure::erase_in(ledger, &chain, &stream, self.call, reason).await?.index))
    }
}

enum Repeated {
    By(u64),
    Already,
    /// The backup may be older than what was erased, or the audit trail may be hiding it.
    NothingFound,
}

type Erasures = BTreeSet<UndoneErasure>;

/// The two lists. The table's goes into backups, and the one beside the anchor is out of reach of
/// whoever can write to the database.
pub struct Waiting<'a> {
    beside_anchor: Anchor,
    keys: &'a Keys,
}

impl<'a> Waiting<'a> {
    pub fn new(anchor: &Anchor, keys: &'a Keys) -> Self {
        Self { beside_anchor: anchor.beside("erasures"), keys }
    }

    fn of(ledger: &'a Ledger) -> Self {
        Self::new(ledger.anchor(), ledger.keys())
    }

    fn open(&self, sealed: &str) -> Option<UndoneErasure> {
        self.keys.open_ticket(PURPOSE, sealed)
    }

    /// The table's, and the other.
    async fn lists(&self, database: impl PgExecutor<'_>) -> Result<(Erasures, Erasures), Fault> {
        let in_table = rows(database).await?.iter().filter_map(|it| self.open(it)).collect();
        let lines = self.beside_anchor.read().await?.unwrap_or_default();
        Ok((in_table, lines.lines().filter_map(|it| self.open(it)).collect()))
    }

    pub async fn all(&self, database: &mut PgConnection) -> Result<Erasures, Fault> {
        self.lists(database).await.map(|(one, other)| &one | &other)
    }

    /// Makes both lists hold just these. A forged row stays, for the scrub to report.
    pub async fn keep(
        &self,
        database: &mut PgConnection,
        erasures: &Erasures,
    ) -> Result<(), Fault> {
        if self.lists(&mut *database).await? == (erasures.clone(), erasures.clone()) {
            return Ok(());
        }
        let mut old = rows(&mut *database).await?;
        old.retain(|it| self.open(it).is_some());
        let new: Vec<_> = erasures.iter().map(|it| self.keys.seal_ticket(PURPOSE, it)).collect();
        let replace = sqlx::query(
            "WITH old AS (DELETE FROM undone_erasures WHERE sealed = ANY ($1))
             INSERT INTO undone_erasures SELECT unnest($2::text[])",
        );
        replace.bind(old).bind(&new).execute(database).await?;
        self.beside_anchor.reset(&new.join("\n")).await
    }
}

async fn rows(from: impl PgExecutor<'_>) -> sqlx::Result<Vec<String>> {
    sqlx::query_scalar("SELECT sealed FROM undone_erasures").fetch_all(from).await
}

pub async fn forged(ledger: &Ledger) -> sqlx::Result<Vec<String>> {
    let (mut rows, waiting) = (rows(ledger.pool()).await?, Waiting::of(ledger));
    rows.retain(|it| waiting.open(it).is_none());
    Ok(rows)
}

/// Those that still wait, and whose rows are gone.
pub async fn hidden(ledger: &Ledger) -> Result<Vec<UndoneErasure>, Fault> {
    let (in_table, beside_anchor) = Waiting::of(ledger).lists(ledger.pool()).await?;
    let (chain, mut hidden) = (ledger.sync().await?, Vec::new());
    for &erasure in beside_anchor.difference(&in_table) {
        match Stream::read(ledger, &chain, erasure.stream).await {
            Ok(stream) if erasure.is_done_in(&stream) => {}
            Ok(_) | Err(Fault::Damaged(_)) => hidden.push(erasure),
            Err(fault) => return Err(fault),
        }
    }
    Ok(hidden)
}

/// A transaction, unless another process is at work on the lists.
async fn alone(ledger: &Ledger) -> Result<Option<Transaction<'static, Postgres>>, Fault> {
    // A restore may wait for this transaction while our other connections wait for the restore.
    let begin = "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '30s'";
    let mut transaction = ledger.pool().begin_with(begin).await?;
    let has_lock = store::try_lock(&mut transaction, Lock::UndoneErasures).await?;
    Ok(has_lock.then_some(transaction))
}

/// Puts back the rows that are gone.
pub async fn mend(ledger: &Ledger) -> Result<(), Fault> {
    let (Some(mut alone), waiting) = (alone(ledger).await?, Waiting::of(ledger)) else {
        return Ok(());
    };
    let all = waiting.all(&mut alone).await?;
    waiting.keep(&mut alone, &all).await?;
    Ok(alone.commit().await?)
}

/// Each erasure that was tried, with its new event's index or the reason why it still waits.
pub async fn repeat_all(ledger: &Ledger) -> Result<Vec<(Id, Result<u64, Error>)>, Fault> {
    let Some(mut alone) = alone(ledger).await? else { return Ok(Vec::new()) };
    // This mends the table, so no scrub would tell.
    for erasure in hidden(ledger).await? {
        tracing::error!("the database is damaged: {}", erasure.describe_hiding());
    }
    let (waiting, mut tried, mut left) = (Waiting::of(ledger), Vec::new(), Erasures::new());
    for erasure in waiting.all(&mut alone).await? {
        match erasure.repeat(ledger).await {
            Ok(Repeated::By(index)) => tried.push((erasure.subject(), Ok(index))),
            Ok(Repeated::Already) => {}
            Ok(Repeated::NothingFound) => drop(left.insert(erasure)),
            Err(why) => {
                left.insert(erasure);
                tried.push((erasure.subject(), Err(why)));
            }
        }
    }
    waiting.keep(&mut alone, &left).await?;
    alone.commit().await?;
    Ok(tried)
}

//! How far each receiver has got in the log. A row counts only with its keyed hash, and the log
//! says which receivers must have one.

use std::collections::{BTreeMap, BTreeSet};

use countersign_aggregates::{
    Actor, Hash, State, Time,
    control::{self, ControlChange, OWN_UPSTREAM, Source},
};
use serde::Serialize;
use sqlx::{PgExecutor, Row, postgres::PgRow};

use crate::{
    audit::stored::root_at,
    ledger::{Entry, Error, Fault, Ledger},
};

/// Joins a receiver's name and its first event, in the name of one of Countersign's own actions.
const FROM: &str = " from event ";
const ROWS_READ_MAX: i64 = 1000;

#[derive(Clone, Default, PartialEq, Serialize)]
pub struct Cursor {
    pub next_index: u64,
    pub reminded: Time,
    pub delivered: Option<Time>,
    /// Failed attempts in a row.
    pub attempts: u32,
    pub retry_at: Option<Time>,
    pub problem: Option<String>,
    /// For a witness, the newest checkpoint that it cosigned.
    pub cosigned: Option<String>,
}

/// A row as the database gives it.
pub struct StoredCursor {
    pub receiver: String,
    pub unverified: Cursor,
    mac: Option<Vec<u8>>,
}

/// Which row a cursor may be written over.
#[derive(Clone, Copy)]
pub enum Over<'a> {
    Any,
    /// Only what was read, if nobody has written since.
    Unchanged(Option<&'a StoredCursor>),
}

impl Cursor {
    pub fn at(next_index: u64) -> Self {
        Self { next_index, ..Self::default() }
    }

    /// Where the log says that a receiver began. Going on from there loses nothing.
    pub fn first(state: &State, receiver: &str) -> Self {
        Self::at(enrolled(state).get(receiver).copied().unwrap_or(0))
    }

    /// The receiver's cursor, unless it was changed or deleted.
    pub async fn load(ledger: &Ledger, receiver: &str) -> Result<Option<Self>, Fault> {
        match StoredCursor::read(ledger.pool(), receiver).await? {
            Some(stored) => stored.verified(ledger).await,
            None => Ok(None),
        }
    }

    pub async fn save(
        &self,
        ledger: &Ledger,
        to: impl PgExecutor<'_>,
        receiver: &str,
        over: Over<'_>,
    ) -> Result<(), Fault> {
        let mac = self.mac(ledger, receiver).await?;
        let mac = mac.ok_or_else(|| Fault::unavailable("a cursor is ahead of the log"))?;
        let (any, old) = match over {
            Over::Any => (true, None),
            Over::Unchanged(old) => (false, old.and_then(|it| it.mac.as_deref())),
        };
        // A restore may just have taken away the events that it has passed.
        sqlx::query(
            "INSERT INTO deliveries SELECT $1, $2, $3, $4, $5, $6, $7, $8, $9
             WHERE $2 = 0 OR EXISTS (SELECT FROM events WHERE index = $2 - 1)
             ON CONFLICT (receiver) DO UPDATE SET next_index = $2, reminded_ms = $3,
                 delivered_ms = $4, attempts = $5, retry_ms = $6, problem = $7, cosigned = $8, mac = $9
             WHERE $10 OR deliveries.mac IS NOT DISTINCT FROM $11",
        )
        .bind(receiver)
        .bind(self.next_index as i64)
        .bind(self.reminded.0)
        .bind(self.delivered.map(|time| time.0))
        .bind(self.attempts.cast_signed())
        .bind(self.retry_at.map(|time| time.0))
        .bind(&self.problem)
        .bind(&self.cosigned)
        .bind(mac.0)
        .bind(any)
        .bind(old)
        .execute(to)
        .await?;
        Ok(())
    }

    /// It covers the tree's root, so a cursor from a history that a restore cut off does not count.
    async fn mac(&self, ledger: &Ledger, receiver: &str) -> Result<Option<Hash>, Fault> {
        let mut chain = ledger.head()?;
        if self.next_index > chain.size() {
            chain = ledger.sync().await?;
        }
        let root = root_at(ledger, &chain, self.next_index).await?;
        Ok(root.map(|root| ledger.keys().keyed_hash("delivery cursor", &(receiver, root, self))))
    }
}

impl StoredCursor {
    pub async fn read(from: impl PgExecutor<'_>, receiver: &str) -> sqlx::Result<Option<Self>> {
        let query = sqlx::query("SELECT * FROM deliveries WHERE receiver = $1").bind(receiver);
        query.try_map(Self::of).fetch_optional(from).await
    }

    pub async fn all(ledger: &Ledger) -> sqlx::Result<Vec<Self>> {
        let query = sqlx::query("SELECT * FROM deliveries LIMIT $1").bind(ROWS_READ_MAX);
        query.try_map(Self::of).fetch_all(ledger.pool()).await
    }

    fn of(row: PgRow) -> sqlx::Result<Self> {
        let time = |column| row.try_get(column).map(|millis: Option<i64>| millis.map(Time));
        let unverified = Cursor {
            next_index: row.try_get::<i64, _>("next_index")?.cast_unsigned(),
            reminded: time("reminded_ms")?.unwrap_or_default(),
            delivered: time("delivered_ms")?,
            attempts: row.try_get::<i32, _>("attempts")?.cast_unsigned(),
            retry_at: time("retry_ms")?,
            problem: row.try_get("problem")?,
            cosigned: row.try_get("cosigned")?,
        };
        Ok(Self { receiver: row.try_get("receiver")?, unverified, mac: row.try_get("mac")? })
    }

    pub async fn verified(&self, ledger: &Ledger) -> Result<Option<Cursor>, Fault> {
        let macs = self.unverified.mac(ledger, &self.receiver).await?.zip(self.mac.as_ref());
        let genuine = macs.is_some_and(|(ours, stored)| *stored == ours.0);
        Ok(genuine.then(|| self.unverified.clone()))
    }

    pub async fn delete(ledger: &Ledger, receiver: &str) -> sqlx::Result<()> {
        let delete = sqlx::query("DELETE FROM deliveries WHERE receiver = $1").bind(receiver);
        delete.execute(ledger.pool()).await.map(drop)
    }
}

/// Each receiver that the log knows, and the first event that it is owed.
pub fn enrolled(state: &State) -> BTreeMap<&str, u64> {
    let names = state.control.actions.get(OWN_UPSTREAM).into_iter().flat_map(|it| it.keys());
    let mut receivers = BTreeMap::new();
    for (receiver, first) in names.filter_map(|name| name.rsplit_once(FROM)) {
        // Two replicas can enrol one receiver at once.
        let first: u64 = first.parse().unwrap_or(0);
        receivers.entry(receiver).and_modify(|it| *it = first.min(*it)).or_insert(first);
    }
    receivers
}

/// Records that the operator's file sends these receivers what follows these events.
pub async fn record_enrolment(ledger: &Ledger, firsts: &[(&str, u64)]) -> Result<(), Error> {
    let (chain, mut actions) = (ledger.head()?, BTreeMap::new());
    for (receiver, first) in firsts {
        let root = root_at(ledger, &chain, *first).await?.unwrap_or_default();
        actions.insert(format!("{receiver}{FROM}{first}"), root);
    }
    let source = Source::File(chain.state.control.file.unwrap_or_default());
    let accepted =
        ControlChange::ActionsAccepted { upstream: OWN_UPSTREAM.into(), actions, source };
    ledger.record(Entry::new(Actor::Operator, control::STREAM, accepted)).await.map(drop)
}

/// The receivers whose rows were changed, deleted or made up.
pub async fn damaged(ledger: &Ledger) -> Result<BTreeSet<String>, Fault> {
    let chain = ledger.sync().await?;
    let mut names: BTreeSet<String> = enrolled(&chain.state).into_keys().map(Into::into).collect();
    // Until the first enrolment, a row can be one that release 0.1.0 wrote.
    let must_have_macs = !names.is_empty();
    for row in StoredCursor::all(ledger).await? {
        if row.verified(ledger).await?.is_some() {
            names.remove(&row.receiver);
        } else if must_have_macs || row.mac.is_some() {
            names.insert(row.receiver);
        }
    }
    Ok(names)
}

/// Sets each damaged cursor back to its first event, and deletes those that were made up.
pub async fn mend(ledger: &Ledger) -> Result<(), Fault> {
    for receiver in damaged(ledger).await? {
        let first = enrolled(&ledger.head()?.state).get(receiver.as_str()).copied();
        match first {
            Some(it) => Cursor::at(it).save(ledger, ledger.pool(), &receiver, Over::Any).await?,
            None => StoredCursor::delete(ledger, &receiver).await?,
        }
    }
    Ok(())
}

pub fn describe_damage(receiver: &str) -> String {
    format!("the delivery cursor of {receiver:?} is not the one that a server saved")
}

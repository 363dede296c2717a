//! The tables that do not follow from the log. Each row is sealed, or has a keyed hash.

use super::undone::{self, UndoneErasure};
use crate::{
    audit::{
        feed::cursor,
        search::summary::{BLOCK_EVENTS, Summary, root_after},
    },
    gateway::{docs, polls},
    ledger::{Fault, Ledger, keys::master_of},
};

const SUMMARIES_AT_ONCE: i64 = 32;

/// What is wrong with all but the search summaries.
pub async fn damage(ledger: &Ledger) -> Result<Vec<String>, Fault> {
    let mut found = Vec::new();
    if !snapshot_opens(ledger).await? {
        found.push("the snapshot does not decrypt".to_owned());
    }
    let docs = docs::copy::damaged(ledger).await?.into_iter();
    found.extend(docs.map(|it| format!("the stored docs of {it:?}, or their index, were changed")));
    found.extend(cursor::damaged(ledger).await?.iter().map(|it| cursor::describe_damage(it)));
    let polls = polls::forged(ledger).await?.into_iter();
    found.extend(polls.map(|it| format!("agent_polls says of {it} what no server wrote")));
    if !undone::forged(ledger).await?.is_empty() {
        found.push("undone_erasures has a row that no restore wrote".to_owned());
    }
    found.extend(undone::hidden(ledger).await?.into_iter().map(UndoneErasure::describe_hiding));
    Ok(found)
}

/// Deletes or resets whatever is damaged, and has the servers make both search indexes again.
pub async fn mend(ledger: &Ledger) -> Result<(), Fault> {
    docs::copy::mend(ledger).await?;
    cursor::mend(ledger).await?;
    undone::mend(ledger).await?;
    let delete = sqlx::query(
        "WITH polls AS (DELETE FROM agent_polls WHERE group_id = ANY ($1)),
              erasures AS (DELETE FROM undone_erasures WHERE sealed = ANY ($2))
         DELETE FROM search_summaries",
    );
    let delete = delete.bind(polls::forged(ledger).await?);
    delete.bind(undone::forged(ledger).await?).execute(ledger.pool()).await?;
    ledger.save_snapshot().await
}

async fn snapshot_opens(ledger: &Ledger) -> Result<bool, Fault> {
    let newest = "SELECT wrapped_key, sealed FROM snapshots ORDER BY size DESC LIMIT 1";
    let snapshot: Option<(Vec<u8>, Vec<u8>)> =
        sqlx::query_as(newest).fetch_optional(ledger.pool()).await?;
    let ledger = ledger.clone();
    let opens = move || snapshot.is_none_or(|(key, it)| ledger.keys().open(&key, &it).is_ok());
    tokio::task::spawn_blocking(opens).await.map_err(Fault::unavailable)
}

#[derive(sqlx::FromRow)]
struct StoredSummary {
    block: i64,
    unsettled: i64,
    master_key: i64,
    wrapped_key: Vec<u8>,
    sealed: Vec<u8>,
    /// How many of its events have contents now.
    contents: i64,
}

/// What is wrong with a few search summaries from block `first` on, and the block to go on from.
pub async fn summaries(ledger: &Ledger, first: i64) -> Result<(Vec<String>, Option<i64>), Fault> {
    let read = sqlx::query_as(
        "SELECT *, (SELECT count(*) FROM contents WHERE index >= start AND index < start + $3) AS contents
         FROM search_summaries, LATERAL (SELECT least(greatest(block, 0), 1e15::bigint) * $3) AS its (start)
         WHERE block >= $1 ORDER BY block LIMIT $2",
    );
    let read = read.bind(first).bind(SUMMARIES_AT_ONCE).bind(BLOCK_EVENTS as i64);
    let rows: Vec<StoredSummary> = read.fetch_all(ledger.pool()).await?;
    let chain = ledger.sync().await?;
    let is_genuine = |row: &StoredSummary| {
        let (block, master) = (row.block.cast_unsigned(), master_of(&row.wrapped_key));
        if block >= chain.size() / BLOCK_EVENTS || master.map(i64::from) != Some(row.master_key) {
            return false;
        }
        match ledger.keys().open(&row.wrapped_key, &row.sealed) {
            Ok(opened) => Summary::decode(&opened.contents).is_some_and(|it| {
                Some(it.root) == root_after(&chain, block)
                    && row.unsettled == i64::from(it.unsettled)
                    && it.contents.is_none_or(|then| then as i64 == row.contents)
            }),
            // An earlier master key may have been destroyed. Servers replace what is under one.
            Err(_) => master < Some(chain.state.custody.master_key),
        }
    };
    let changed = rows.iter().filter(|row| !is_genuine(row));
    let found = changed.map(|it| format!("the search summary of block {} was changed", it.block));
    Ok((found.collect(), rows.last().and_then(|row| row.block.checked_add(1))))
}

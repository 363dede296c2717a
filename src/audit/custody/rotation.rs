//! Replaces the signing key and the master key while servers run. A key's file is durable before
//! the event that names it, and every process reads it when it first needs it.

use anyhow::ensure;
use countersign_aggregates::{
    Actor, Hash, Period,
    control::{self, ControlChange},
    custody::CustodyChange,
};
use indicatif::ProgressBar;

use crate::ledger::{Entry, Ledger, keys::master_of};

const BATCH_KEYS: i64 = 1000;
/// A request that began before a rotation may have sealed contents that it has yet to commit.
const IN_FLIGHT: Period = Period::minutes(15);

/// `key` is the public half of a key in the ledger's folder.
pub async fn rotate_signing_key(ledger: &Ledger, key: Hash) -> anyhow::Result<()> {
    ledger.keys().signing(key)?;
    ensure!(ledger.sync().await?.state.control.key != key, "that key signs the ledger already");
    let rotated = ControlChange::SigningKeyRotated { key };
    ledger.record(Entry::new(Actor::Operator, control::STREAM, rotated)).await?;
    Ok(())
}

/// Makes the next master key's file unless it is there, and returns its number.
pub async fn prepare_master_key(ledger: &Ledger) -> anyhow::Result<u32> {
    let number = ledger.sync().await?.state.custody.master_key + 1;
    ledger.keys().add_master_key(number)?;
    Ok(number)
}

pub async fn rotate_master_key(ledger: &Ledger, progress: &ProgressBar) -> anyhow::Result<u32> {
    let key = prepare_master_key(ledger).await?;
    let rotated = CustodyChange::MasterKeyRotated { key };
    ledger.record(Entry::new(Actor::Operator, control::STREAM, rotated)).await?;
    move_everything(ledger, key, progress).await?;
    Ok(key)
}

/// Deletes the earlier master keys once nothing stored needs them, and returns their files' names.
pub async fn destroy_old_master_keys(
    ledger: &Ledger,
    at_once: bool,
    progress: &ProgressBar,
) -> anyhow::Result<Vec<String>> {
    let custody = ledger.sync().await?.state.custody.clone();
    let safe_from = custody.master_key_since + IN_FLIGHT;
    ensure!(
        at_once || ledger.now() >= safe_from,
        "a server may still store contents under the old key. Try again after {safe_from}, or \
         stop every server and add --now"
    );
    move_everything(ledger, custody.master_key, progress).await?;
    ledger.keys().destroy_masters_before(custody.master_key)
}

/// Ends only after a whole pass has found nothing under an earlier key.
async fn move_everything(
    ledger: &Ledger,
    master: u32,
    progress: &ProgressBar,
) -> anyhow::Result<()> {
    progress.set_length(ledger.head()?.size());
    while rewrap_pass(ledger, master, progress).await? {}
    Ok(ledger.save_snapshot().await?)
}

/// Whether it found any. Only keys are rewritten; the contents under them stay as they are.
async fn rewrap_pass(ledger: &Ledger, master: u32, progress: &ProgressBar) -> anyhow::Result<bool> {
    let (mut after, mut found, mut damaged) = (-1, false, None);
    loop {
        let next =
            "SELECT index, wrapped_key FROM contents WHERE index > $1 ORDER BY index LIMIT $2";
        let rows: Vec<(i64, Vec<u8>)> =
            sqlx::query_as(next).bind(after).bind(BATCH_KEYS).fetch_all(ledger.pool()).await?;
        let Some((last, _)) = rows.last() else { break };
        after = *last;
        let (mut indexes, mut old_keys, mut new_keys) = (Vec::new(), Vec::new(), Vec::new());
        for (index, old) in rows.into_iter().filter(|(_, it)| master_of(it) < Some(master)) {
            match ledger.keys().rewrap(&old, master) {
                Ok(new) => {
                    indexes.push(index);
                    old_keys.push(old);
                    new_keys.push(new);
                }
                Err(fault) => damaged = damaged.or(Some((index, fault))),
            }
        }
        found |= !indexes.is_empty();
        // It waits for no row, so it cannot deadlock with an erasure.
        let update = sqlx::query(
            "UPDATE contents SET wrapped_key = new_key
             FROM unnest($1::bigint[], $2::bytea[], $3::bytea[]) AS moved (event, old_key, new_key)
             WHERE index = event AND wrapped_key = old_key
               AND index IN (SELECT index FROM contents WHERE index = ANY ($1) FOR UPDATE SKIP LOCKED)",
        );
        update.bind(indexes).bind(old_keys).bind(new_keys).execute(ledger.pool()).await?;
        progress.set_position(after as u64);
    }
    match damaged {
        Some((index, fault)) => Err(anyhow::Error::from(fault).context(format!(
            "the contents of event {index} cannot be moved to the new key; run `countersign scrub`"
        ))),
        None => Ok(found),
    }
}

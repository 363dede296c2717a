//! Sealed copies of the chain, so that start-up reads only the log's tail.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sqlx::PgPool;
use tokio::task::JoinHandle;

use super::{Fault, keys::Keys, store};
use crate::proof::chain::Chain;

/// In events.
pub const SNAPSHOT_EVERY: u64 = 20_000;
/// No contents begin so, which keeps an agent's sealed text from passing for a snapshot. The
/// release is part of it because the shape of live state is not a stored format.
const MARK: &str = concat!("\0snapshot ", env!("CARGO_PKG_VERSION"), "\n");

pub struct Snapshots {
    pool: PgPool,
    keys: Arc<Keys>,
    newest: u64,
    saving: Option<JoinHandle<()>>,
}

impl Snapshots {
    /// The chain to start from: an empty one, unless a snapshot fits the database.
    pub async fn load(pool: &PgPool, keys: &Arc<Keys>) -> Result<(Self, Chain), Fault> {
        let newest = "SELECT wrapped_key, sealed FROM snapshots ORDER BY size DESC LIMIT 1";
        let row: Option<(Vec<u8>, Vec<u8>)> = sqlx::query_as(newest).fetch_optional(pool).await?;
        let opened = row.and_then(|(wrapped_key, sealed)| keys.open(&wrapped_key, &sealed).ok());
        let mut chain: Chain = opened.and_then(|it| decode(&it.contents)).unwrap_or_default();
        let last = chain.size().saturating_sub(1)..chain.size();
        if store::leaf_hashes(pool, last).await? != [chain.tree.last_leaf()] {
            chain = Chain::default();
        }
        let snapshots =
            Self { pool: pool.clone(), keys: keys.clone(), newest: chain.size(), saving: None };
        Ok((snapshots, chain))
    }

    pub fn keep_up(&mut self, chain: &Arc<Chain>) {
        let idle = self.saving.as_ref().is_none_or(JoinHandle::is_finished);
        if idle && chain.size() >= self.newest + SNAPSHOT_EVERY {
            self.newest = chain.size();
            let saved = save(self.pool.clone(), self.keys.clone(), chain.clone());
            self.saving = Some(tokio::spawn(async {
                saved
                    .await
                    .unwrap_or_else(|fault| tracing::warn!("no snapshot was saved: {fault}"));
            }));
        }
    }
}

fn decode<T: for<'a> Deserialize<'a>>(contents: &[u8]) -> Option<T> {
    serde_json::from_slice(contents.strip_prefix(MARK.as_bytes())?).ok()
}

fn encode(chain: &impl Serialize) -> Result<Vec<u8>, Fault> {
    let mut contents = MARK.as_bytes().to_vec();
    serde_json::to_writer(&mut contents, chain).map_err(Fault::unavailable)?;
    Ok(contents)
}

pub async fn save(pool: PgPool, keys: Arc<Keys>, chain: Arc<Chain>) -> Result<(), Fault> {
    let size = chain.size() as i64;
    let seal = move || keys.seal(chain.state.custody.master_key, &encode(&chain)?);
    let sealed = tokio::task::spawn_blocking(seal).await.map_err(Fault::unavailable)??;
    let replace = "WITH others AS (DELETE FROM snapshots WHERE size <> $1)
        INSERT INTO snapshots VALUES ($1, $2, $3)
        ON CONFLICT (size) DO UPDATE SET wrapped_key = $2, sealed = $3";
    sqlx::query(replace)
        .bind(size)
        .bind(sealed.wrapped_key)
        .bind(sealed.sealed)
        .execute(&pool)
        .await?;
    Ok(())
}

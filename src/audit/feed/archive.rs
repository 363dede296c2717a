//! Asks an archive what it holds. The archive fetches the entries itself, as any follower does.

use anyhow::{Context, ensure};
use countersign_aggregates::Hash;
use serde::{Deserialize, Serialize};

use super::Remote;
use crate::{audit::stored::root_at, config, ledger::Ledger};

const ANSWER_BYTES_MAX: usize = 4096;

/// How many entries a mirror has verified and stored, and the root of their tree.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Holding {
    pub size: u64,
    pub root: Hash,
}

pub struct Archive(Remote);

impl Archive {
    pub fn new(settings: &config::audit::Archive) -> anyhow::Result<Self> {
        Remote::new(&settings.url.expand()?).map(Self)
    }

    /// How many of this ledger's events it holds.
    pub async fn acknowledged(&self, ledger: &Ledger) -> anyhow::Result<u64> {
        let (status, body) = Remote::ask(self.0.get(""), ANSWER_BYTES_MAX).await?;
        ensure!(status.is_success(), "it answered {status}");
        let Holding { size, root } =
            serde_json::from_slice(&body).ok().context("its answer is not a size and a root")?;
        let ours = root_at(ledger, &*ledger.sync().await?, size).await?;
        ensure!(ours == Some(root), "it holds {size} events of another history");
        Ok(size)
    }
}

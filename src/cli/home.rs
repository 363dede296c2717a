//! Finds a config's ledger, and starts its private Postgres cluster where it has one.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use crate::{
    config::Config,
    ledger::{
        Clock, Ledger, Location,
        cluster::{self, Cluster},
        keys::Keys,
    },
};

pub struct Home {
    pub location: Location,
    pub cluster: Option<Cluster>,
}

pub fn cluster_dir(config: &Config) -> anyhow::Result<PathBuf> {
    Ok(config.data_dir()?.join("postgres"))
}

impl Home {
    /// For a ledger that exists. A missing key or cluster never starts a new one.
    pub async fn find(config: &Config) -> anyhow::Result<Self> {
        let keys = config.keys_dir()?;
        ensure!(
            Keys::exist(&keys),
            "{} holds no keys; put them back, or run `countersign init` for a new ledger",
            keys.display()
        );
        let dir = cluster_dir(config)?;
        ensure!(
            config.database_url.is_some() || cluster::exists(&dir),
            "{} holds no database; restore a backup, or run `countersign init` for a new ledger",
            dir.display()
        );
        Self::find_or_make(config).await
    }

    pub async fn find_or_make(config: &Config) -> anyhow::Result<Self> {
        let (keys_dir, anchor) = (config.keys_dir()?, config.anchor()?);
        let (database_url, cluster) = match &config.database_url {
            Some(url) => (url.expand()?, None),
            None => {
                let cluster = cluster::ensure_running(&cluster_dir(config)?).await?;
                (cluster.url(), Some(cluster))
            }
        };
        ensure!(anchor != database_url, "the anchor must be outside the ledger's database");
        Ok(Self { location: Location { database_url, keys_dir, anchor }, cluster })
    }

    /// Does the work, and then stops the private cluster unless another process is using it.
    pub async fn visit<T>(
        self,
        work: impl AsyncFnOnce(&Self) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let done = work(&self).await;
        if let Some(cluster) = self.cluster {
            cluster.release().await;
        }
        done
    }

    pub async fn open(&self, clock: Clock) -> anyhow::Result<Ledger> {
        Ledger::open(&self.location, clock).await.context("cannot open the ledger")
    }
}

/// A command is one more process on the ledger, whether or not a server is running.
pub async fn with_ledger<T>(
    config: &Path,
    work: impl AsyncFnOnce(&Config, &Ledger) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let config = Config::load(config)?;
    let home = Home::find(&config).await?;
    home.visit(async |home| {
        let ledger = home.open(Clock::default()).await?;
        let done = work(&config, &ledger).await;
        ledger.tidy_up().await;
        done
    })
    .await
}

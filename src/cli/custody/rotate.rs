//! `countersign rotate` and `countersign destroy-old-keys`.

use std::path::Path;

use countersign_aggregates::Hash;

use super::progress_bar;
use crate::{
    audit::custody::rotation,
    cli::{home::with_ledger, say},
    ledger::keys::{master_file, signing_file},
};

#[derive(clap::Subcommand)]
pub enum Key {
    /// Sign all later events and checkpoints with a new key
    SigningKey {
        /// Only make the key's file, for replicas that each need a copy first
        #[arg(long)]
        prepare: bool,
        /// Take the key that --prepare made
        #[arg(long, value_name = "PUBLIC_KEY", conflicts_with = "prepare")]
        to: Option<Hash>,
    },
    /// Move all contents under a new master key
    MasterKey {
        /// Only make the key's file, for replicas that each need a copy first
        #[arg(long)]
        prepare: bool,
    },
}

pub async fn run(config: &Path, key: Key) -> anyhow::Result<()> {
    let prepared = |file: String, next: &str| {
        say(format_args!(
            "Made {file}. Give it to every replica, and then run\ncountersign rotate {next}"
        ))
    };
    with_ledger(config, async |_, ledger| match key {
        Key::SigningKey { prepare, to } => {
            let key = to.map_or_else(|| ledger.keys().add_signing_key(), Ok)?;
            if prepare {
                return prepared(signing_file(key), &format!("signing-key --to {key}"));
            }
            rotation::rotate_signing_key(ledger, key).await?;
            let (file, verifier) = (signing_file(key), ledger.verifier_key()?);
            say(format_args!("Back up {file}, which now signs. The verifier key is\n{verifier}"))
        }
        Key::MasterKey { prepare: true } => {
            prepared(master_file(rotation::prepare_master_key(ledger).await?), "master-key")
        }
        Key::MasterKey { prepare: false } => {
            let file = master_file(rotation::rotate_master_key(ledger, &progress_bar()).await?);
            say(format_args!(
                "Back up {file}, which now wraps all contents. `countersign destroy-old-keys` \
                 deletes the earlier master keys."
            ))
        }
    })
    .await
}

pub async fn destroy_old_keys(config: &Path, now: bool) -> anyhow::Result<()> {
    with_ledger(config, async |_, ledger| {
        let names = rotation::destroy_old_master_keys(ledger, now, &progress_bar()).await?;
        match names.join(", ").as_str() {
            "" => say("There is no old master key."),
            names => say(format_args!(
                "Deleted {names}. Delete every other copy too, backups with keys included."
            )),
        }
    })
    .await
}

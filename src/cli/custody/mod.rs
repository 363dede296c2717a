//! The commands that care for stored data.

mod backup;
mod erase;
mod rotate;

use std::path::{Path, PathBuf};

use anyhow::ensure;

use super::{audit::progress_bar, home::with_ledger, say};
use crate::audit::custody::{gaps, rebuild, scrub};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Destroy the contents of a proposal, a group, a read or a person
    Erase(erase::Args),
    /// Place, lift or list the legal holds that block erasure
    #[command(subcommand)]
    Hold(erase::Hold),
    /// Replace the signing key or the master key
    #[command(subcommand)]
    Rotate(rotate::Key),
    /// Delete the master keys that a rotation replaced
    DestroyOldKeys {
        /// Do not wait out requests that began before the rotation. Stop every server first
        #[arg(long)]
        now: bool,
    },
    /// Compare everything in the database with the signed log
    Scrub,
    /// Rebuild every projection from the log
    Rebuild,
    /// Copy the database and the keys to a new file
    Backup {
        file: PathBuf,
        /// Leave the keys out, so that destroying a master key makes this backup unreadable
        #[arg(long)]
        without_keys: bool,
    },
    /// Replace the database with a backup, and put back the keys that are missing
    Restore { file: PathBuf },
    /// Accept a restored database: open a new epoch, and end all access and all open proposals
    Recover {
        #[arg(long, value_name = "TEXT")]
        reason: String,
    },
}

pub async fn run(config: &Path, command: Command) -> anyhow::Result<()> {
    match command {
        Command::Erase(args) => erase::run(config, args).await,
        Command::Hold(hold) => erase::hold(config, hold).await,
        Command::Rotate(key) => rotate::run(config, key).await,
        Command::DestroyOldKeys { now } => rotate::destroy_old_keys(config, now).await,
        Command::Scrub => scrub(config).await,
        Command::Rebuild => {
            with_ledger(config, async |_, ledger| {
                let events = rebuild::run(ledger, &progress_bar()).await?;
                say(format_args!("Rebuilt the projections from {events} events."))
            })
            .await
        }
        Command::Backup { file, without_keys } => backup::write(config, &file, !without_keys).await,
        Command::Restore { file } => backup::restore(config, &file).await,
        Command::Recover { reason } => backup::recover(config, &reason).await,
    }
}

async fn scrub(config: &Path) -> anyhow::Result<()> {
    with_ledger(config, async |config, ledger| {
        let bar = progress_bar();
        let report = |damage: &str| drop(bar.suspend(|| say(format_args!("Damage: {damage}."))));
        let scrubbed = scrub::run(ledger, scrub::Pace::Full, &bar, &report).await?;
        bar.finish_and_clear();
        for gap in gaps::find(ledger, config).await? {
            say(format_args!("Missing or behind: {gap}."))?;
        }
        ensure!(
            scrubbed.findings == 0,
            "the database is damaged. `countersign rebuild` mends all but lost or changed events \
             and contents, which need a backup"
        );
        say(format_args!("The database agrees with the log's {} events.", scrubbed.events))
    })
    .await
}

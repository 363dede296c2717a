//! The audit commands. All but `export` work offline, with no config.

mod verify;

use std::path::{Path, PathBuf};

use countersign_aggregates::Actor;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::{home::with_ledger, say};
use crate::{
    audit::{
        self, Log,
        export::{Exported, export},
        log::Folder,
    },
    proof::note::VerifierKey,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write the log to a folder, or add what is new to one
    Export {
        dir: PathBuf,
        /// Add arguments, drafts, results, reasons, names and policies, unencrypted. This is logged
        #[arg(long)]
        with_contents: bool,
    },
    /// Check an export or a receipt, offline: tree, signatures and rules
    Verify(Box<verify::Args>),
}

#[derive(clap::Args)]
struct Evidence {
    /// A folder that `export` wrote
    dir: PathBuf,
    /// The ledger's verifier key, as `countersign key` printed it
    #[arg(long)]
    key: VerifierKey,
}

impl Evidence {
    fn open(&self) -> audit::Result<Log> {
        let mut log = Log::open(Folder(self.dir.clone()), self.key.clone())?;
        log.progress = progress_bar();
        Ok(log)
    }
}

/// It shows on standard error, if that is a terminal.
fn progress_bar() -> ProgressBar {
    let style = ProgressStyle::with_template("{wide_bar} {percent}%, {eta} left");
    let bar = ProgressBar::no_length().with_finish(ProgressFinish::AndClear);
    bar.with_style(style.expect("the template is well formed"))
}

pub async fn run(config: &Path, command: Command) -> anyhow::Result<()> {
    match command {
        Command::Export { dir, with_contents } => {
            let taker = with_contents.then_some(Actor::Operator);
            let work = with_ledger(config, async |_, ledger| {
                Ok(export(ledger, &dir, taker, progress_bar()).await?)
            });
            let Exported { size, added, with_contents } = work.await?;
            let contents = match with_contents {
                0 => "no contents".into(),
                count => format!("the contents of the first {count}"),
            };
            say(format_args!("{} holds {size} events ({added} new) and {contents}.", dir.display()))
        }
        Command::Verify(args) => verify::run(*args),
    }
}

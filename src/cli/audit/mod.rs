//! The audit commands. All but `export` work offline, with no config.

mod replay;
mod report;
mod verify;
mod what_if;

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use countersign_aggregates::{Actor, Id};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use super::{home::with_ledger, say};
use crate::{
    audit::{
        self, Log,
        export::{Exported, export},
        log::Folder,
        receipt::Receipt,
        story::Line,
    },
    proof::note::VerifierKey,
};

const CHECKPOINT_BYTES_MAX: u64 = 1 << 20;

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
    Verify(verify::Args),
    /// Show how things stood at any moment, or tell one proposal's story
    Replay(replay::Args),
    /// List the recorded calls that another config would have treated differently
    WhatIf(what_if::Args),
    /// Print one proposal's receipt, which `verify` checks with only the key
    Receipt {
        #[command(flatten)]
        evidence: Evidence,
        #[arg(long, value_name = "ID")]
        proposal: Id,
        /// Enclose the export's contents: request, draft, reasons, names and policy
        #[arg(long)]
        with_contents: bool,
    },
    /// Print the evidence report for a period
    Report(report::Args),
}

#[derive(clap::Args)]
pub struct Evidence {
    /// A folder that `export` wrote
    dir: PathBuf,
    /// The ledger's verifier key, as `countersign key` printed it
    #[arg(long)]
    key: VerifierKey,
    /// A checkpoint that you kept from before, which the log must extend
    #[arg(long, value_name = "CHECKPOINT_FILE")]
    since: Option<PathBuf>,
}

impl Evidence {
    fn open(&self) -> anyhow::Result<Log> {
        let mut log = Log::open(Folder(self.dir.clone()), self.key.clone())?;
        if let Some(path) = &self.since {
            let note = String::from_utf8_lossy(&read(path, CHECKPOINT_BYTES_MAX)?).into_owned();
            log.must_extend(&format!("the checkpoint in {}", path.display()), note)?;
        }
        log.progress = progress_bar();
        Ok(log)
    }
}

fn read(path: &Path, bytes_max: u64) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(bytes_max + 1).read_to_end(&mut bytes));
    let length = read.with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(length as u64 <= bytes_max, "{} is larger than {bytes_max} bytes", path.display());
    Ok(bytes)
}

/// It shows on standard error, if that is a terminal.
pub(super) fn progress_bar() -> ProgressBar {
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
        Command::Verify(args) => verify::run(args),
        Command::Replay(args) => replay::run(args),
        Command::WhatIf(args) => what_if::run(args),
        Command::Report(args) => report::run(args),
        Command::Receipt { evidence, proposal, with_contents } => {
            let log = evidence.open()?;
            audit::verify::verify(&log)?;
            let log = if with_contents { log.require_contents()? } else { log.without_contents() };
            let receipt = Receipt::issue(&log, proposal)?;
            drop(log);
            say(receipt.to_json())
        }
    }
}

/// Prints an object with one more field, a list that need not fit in memory.
fn say_json_with_list<T: Serialize>(
    object: &impl Serialize,
    name: &str,
    items: impl Iterator<Item = audit::Result<T>>,
) -> anyhow::Result<()> {
    let object = serde_json::to_string_pretty(object)?;
    say(format_args!("{},\n  \"{name}\": [", object.trim_end_matches('}').trim_end()))?;
    let mut items = items.peekable();
    while let Some(item) = items.next() {
        let comma = if items.peek().is_some() { "," } else { "" };
        say(format_args!("    {}{comma}", serde_json::to_string(&item?)?))?;
    }
    say("  ]\n}")
}

/// Prints a line that quotes others, who cannot make it look like two.
fn say_line(line: impl ToString) -> anyhow::Result<()> {
    say(audit::text::visible(&line.to_string()))
}

fn say_story(story: &[Line]) -> anyhow::Result<()> {
    story
        .iter()
        .try_for_each(|it| say(format_args!("{}  event {}  {}", it.time, it.event, it.sentence)))
}

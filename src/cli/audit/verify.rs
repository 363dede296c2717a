//! `countersign verify`.

use std::path::PathBuf;

use anyhow::Context;
use serde_json::json;

use super::Evidence;
use crate::{
    audit::{Error, verify::verify},
    cli::say,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    evidence: Evidence,
    /// A checkpoint that you kept from before, which the log must extend
    #[arg(long, value_name = "CHECKPOINT_FILE")]
    since: Option<PathBuf>,
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let since = args.since.as_ref().map(|path| {
        let name = path.display().to_string();
        let note = std::fs::read_to_string(path).with_context(|| format!("cannot read {name}"))?;
        anyhow::Ok((format!("the checkpoint in {name}"), note))
    });
    let since = since.transpose()?;
    let verified = args.evidence.open().and_then(|mut log| {
        since.map(|(name, note)| log.must_extend(&name, note)).transpose()?;
        verify(&log)
    });
    match (verified, args.json) {
        (Ok(verdict), true) => {
            let mut json = json!(verdict);
            json["ok"] = true.into();
            say(format_args!("{json:#}"))
        }
        (Ok(verdict), false) => {
            say(format_args!("Verified {} events of {}.", verdict.events, verdict.origin))?;
            say_list("Checked", &verdict.checked)?;
            say_list("Not checked", &verdict.not_checked)
        }
        (Err(Error::Finding(finding)), true) => {
            say(format_args!("{:#}", json!({"ok": false, "finding": finding})))?;
            Err(finding.into())
        }
        (Err(error), _) => Err(error.into()),
    }
}

fn say_list(title: &str, sentences: &[String]) -> anyhow::Result<()> {
    say(format_args!("\n{title}:"))?;
    sentences.iter().try_for_each(|sentence| say(format_args!("- {sentence}")))
}

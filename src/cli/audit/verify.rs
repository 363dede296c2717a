//! `countersign verify`.

use anyhow::ensure;
use serde_json::{Value, json};

use super::{Evidence, read, say_line, say_story};
use crate::{
    audit::{
        Error,
        receipt::{self, Receipt},
        verify::verify,
    },
    cli::say,
};

#[derive(clap::Args)]
#[command(mut_arg("dir", |dir| dir.help("A folder that `export` wrote, or a receipt")))]
pub struct Args {
    #[command(flatten)]
    evidence: Evidence,
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let done = if args.evidence.dir.is_file() { of_receipt(&args) } else { of_export(&args) };
    if let (Err(error), true) = (&done, args.json)
        && let Some(Error::Finding(finding)) = error.downcast_ref()
    {
        say(format_args!("{:#}", json!({"ok": false, "finding": finding})))?;
    }
    done
}

fn of_export(args: &Args) -> anyhow::Result<()> {
    let verdict = verify(&args.evidence.open()?)?;
    if args.json {
        return say_verified(json!(verdict));
    }
    say(format_args!("Verified {} events of {}.", verdict.events, verdict.origin))?;
    say_conclusions(&verdict.checked, &verdict.not_checked)
}

fn of_receipt(args: &Args) -> anyhow::Result<()> {
    ensure!(args.evidence.since.is_none(), "--since needs an export, and this is a file");
    let receipt = Receipt::parse(&read(&args.evidence.dir, receipt::BYTES_MAX)?)?;
    let attested = receipt.verify(&args.evidence.key)?;
    if args.json {
        return say_verified(json!(attested));
    }
    let (id, status) = (attested.proposal, attested.status);
    say(format_args!("Verified the receipt of proposal {id}, which it leaves {status}.\n"))?;
    say_story(&attested.story)?;
    say_conclusions(&attested.checked, &attested.not_checked)
}

fn say_verified(mut json: Value) -> anyhow::Result<()> {
    json["ok"] = true.into();
    say(format_args!("{json:#}"))
}

fn say_conclusions(checked: &[String], not_checked: &[String]) -> anyhow::Result<()> {
    for (title, sentences) in [("Checked", checked), ("Not checked", not_checked)] {
        say(format_args!("\n{title}:"))?;
        sentences.iter().try_for_each(|sentence| say_line(format_args!("- {sentence}")))?;
    }
    Ok(())
}

//! `countersign report`.

use std::{fs, io::stdout, path::PathBuf};

use anyhow::Context;
use countersign_aggregates::Time;

use super::Evidence;
use crate::audit::{
    report::{Report, Scope},
    verify::parse_time,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    evidence: Evidence,
    /// The period's first moment, such as 2027-01-01 or 2027-01-01T09:30:00Z
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    from: Time,
    /// The first moment after the period
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    to: Time,
    /// Draw this many of the executions, each with its receipt
    #[arg(long, value_name = "N", default_value_t = 0)]
    sample: usize,
    /// Any text. The same seed draws the same sample
    #[arg(long, value_name = "S", default_value = "0", requires = "sample")]
    seed: String,
    #[arg(long, value_enum, default_value = "html")]
    format: Format,
    /// Also write the sample's receipts into this folder
    #[arg(long, value_name = "DIR", requires = "sample")]
    receipts: Option<PathBuf>,
}

#[derive(Clone, clap::ValueEnum)]
enum Format {
    Html,
    Csv,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let Args { evidence, from, to, sample, seed, format, receipts } = args;
    let mut report = Report::build(&evidence.open()?, Scope { from, to, sample, seed })?;
    if let Some(dir) = receipts {
        let mut files =
            report.receipts.iter().map(|it| (format!("{}.receipt.json", it.proposal), it));
        fs::create_dir_all(&dir)
            .and_then(|()| files.try_for_each(|(name, it)| fs::write(dir.join(name), it.to_json())))
            .with_context(|| format!("cannot write to {}", dir.display()))?;
    }
    Ok(match format {
        Format::Html => report.write_html(stdout().lock()),
        Format::Csv => report.write_csv(stdout().lock()),
    }?)
}

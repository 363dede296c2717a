//! `countersign what-if`.

use std::path::PathBuf;

use countersign_aggregates::Hash;

use super::{Evidence, say_json_with_list, say_line};
use crate::{
    audit::{
        Spool,
        what_if::{self, Difference, Tally},
    },
    cli::say,
    config::Config,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    evidence: Evidence,
    /// The candidate: a config file, whose policy alone is read
    #[arg(long, value_name = "FILE")]
    policy: PathBuf,
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let config = Config::load(&args.policy)?;
    let (log, mut found) = (args.evidence.open()?.require_contents()?, Spool::new()?);
    // No requirement depends on an address.
    let tally = what_if::over_log(
        &log,
        |subject| config.to_policy(|_| Hash::default(), subject),
        |difference| found.push(&difference),
    )?;
    drop(log);
    if args.json {
        return say_json_with_list(&tally, "differences", found.read()?);
    }
    for difference in found.read()? {
        let Difference { event, time, upstream, action, requester, changes, .. } = difference?;
        say_line(format_args!("{time}  event {event}  {action} of {upstream}, for {requester}"))?;
        changes.iter().try_for_each(|change| say_line(format_args!("    {change}")))?;
    }
    let Tally { weighed, differing, unreadable } = tally;
    say(format_args!("{differing} of {weighed} calls would have been treated differently."))?;
    if unreadable > 0 {
        say(format_args!("{unreadable} more could not be weighed: their arguments are not here."))?;
    }
    Ok(())
}

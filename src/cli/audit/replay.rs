//! `countersign replay`.

use countersign_aggregates::{Id, control::Target};
use serde_json::json;

use super::{Evidence, say_json_with_list, say_line, say_story};
use crate::{
    audit::{
        replay::{self, Past, ProposalState},
        story,
        verify::{Moment, verify},
    },
    cli::say,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    evidence: Evidence,
    /// A time such as 2027-03-01T09:30:00Z, or an event's index [default: the last event]
    #[arg(long, value_name = "TIME_OR_INDEX")]
    at: Option<Moment>,
    /// Tell this proposal's story instead
    #[arg(long, value_name = "ID", conflicts_with = "at")]
    proposal: Option<Id>,
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let log = args.evidence.open()?;
    if let Some(proposal) = args.proposal {
        let story = verify(&log).and_then(|_| story::tell(&log, proposal))?;
        drop(log);
        let json = json!({"proposal": proposal, "story": story});
        return if args.json { say(format_args!("{json:#}")) } else { say_story(&story) };
    }
    let last = Moment::Index(log.head.size.saturating_sub(1));
    let (past, mut all) = replay::with_proposals(&log, args.at.unwrap_or(last))?;
    drop(log);
    if args.json {
        return say_json_with_list(&past, "proposals", all.read()?);
    }
    say_past(&past)?;
    say("\nExecutions:")?;
    for proposal in all.read()? {
        let proposal = proposal?;
        if proposal.attempt.is_some() {
            say_proposal(&proposal)?;
        }
    }
    Ok(())
}

fn say_past(past: &Past) -> anyhow::Result<()> {
    let Past { time, events, generation, .. } = past;
    say(format_args!("At {time}, after {events} events, generation {generation} was in force."))?;
    if past.policy.is_some() {
        say("With --json, this shows its policy.")?;
    }
    for stop in &past.stops {
        say_line(match stop {
            Target::All => "All writes were stopped.".into(),
            Target::Upstream(name) => format!("Writes to {name} were stopped."),
            Target::Agent(it) => {
                format!("Writes by client {} of {} were stopped.", it.client, it.person)
            }
        })?;
    }
    say("\nAuthority:")?;
    for person in &past.people {
        let disabled = if person.disabled { " (disabled)" } else { "" };
        say_line(format_args!("  {}{disabled}: {}", person.name, person.scopes))?;
        let mut agents = person.agents.iter();
        agents
            .try_for_each(|it| say_line(format_args!("    agent {}: {}", it.client, it.scopes)))?;
    }
    say("\nQueue:")?;
    past.queue.iter().try_for_each(say_proposal)
}

fn say_proposal(proposal: &ProposalState) -> anyhow::Result<()> {
    let ProposalState { id, status, action, upstream, requester, approvers, .. } = proposal;
    let approved = match approvers.is_empty() {
        true => String::new(),
        false => format!(", approved by {}", approvers.join(" and ")),
    };
    say_line(format_args!("  {id}  {status:<9}  {action} of {upstream}, for {requester}{approved}"))
}

//! `countersign investigate`.

use countersign_aggregates::{
    Actor, Id, Refusal,
    group::{Finding, GroupChange},
};

use super::say;
use crate::{
    gateway::records::Words,
    ledger::{Entry, Ledger},
};

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, value_name = "ID")]
    proposal: Id,
    /// applied, not_applied or uncertain
    #[arg(long)]
    outcome: Finding,
    #[arg(long, value_name = "TEXT")]
    reason: String,
}

pub async fn run(ledger: &Ledger, Args { proposal, outcome, reason }: Args) -> anyhow::Result<()> {
    let group = ledger.head()?.state.groups.of_call(proposal).map(|group| group.id);
    let group = group.ok_or(Refusal::NotFound("proposal that awaits investigation"))?;
    let investigated = GroupChange::Investigated { call: proposal, finding: outcome };
    let reason = ledger.seal(&Words::new("The reason", &reason)?)?;
    ledger.record(Entry::new(Actor::Operator, group, investigated).with(reason)).await?;
    say("Recorded. Its status stays unknown.")
}

//! Events in plain sentences.

use std::collections::HashMap;

use countersign_aggregates::{
    Change, Id, Mode, Requirement, StepUpLevel,
    account::{AccountChange, step_up::Method},
    control::{ControlChange, OWN_UPSTREAM, Source, Target},
    custody::CustodyChange,
    group::{self, GroupChange, Outcome, Proposal},
};
use serde::{Deserialize, Serialize};

use super::{Finding, Log, Result, receipt::Receipt, text, verify::Step};
use crate::gateway::records::{RequestRecord, Words};

/// Others' text in it is escaped, so it is one line.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Line {
    pub event: u64,
    pub time: String,
    pub sentence: String,
}

impl Line {
    pub(super) fn new(step: &Step, sentence: &str) -> Self {
        let (event, time) = (step.event.index, step.event.time.to_string());
        Self { event, time, sentence: text::visible(sentence) }
    }
}

/// One proposal's story. The live ledger tells it without reading the whole log.
pub fn tell(log: &Log, proposal: Id) -> Result<Vec<Line>> {
    Ok(Receipt::issue(log, proposal)?.attest(None)?.story)
}

pub(super) fn proof_by(method: &Method) -> &'static str {
    match method {
        Method::PasswordAndTotp { .. } => "password and code",
        Method::Passkey { .. } => "passkey",
        Method::Oidc { .. } => "identity provider",
    }
}

pub(super) struct Story {
    proposal: Id,
    step_ups: HashMap<u64, &'static str>,
    pub lines: Vec<Line>,
}

impl Story {
    pub fn of(proposal: Id) -> Self {
        Self { proposal, step_ups: HashMap::new(), lines: Vec::new() }
    }

    /// Takes the events of the proposal's receipt, in order.
    pub fn add(&mut self, step: &Step) -> Result<(), Finding> {
        let ours = |calls: &[Id]| calls.is_empty() || calls.contains(&self.proposal);
        let sentence = match &step.event.change {
            Change::Account(AccountChange::SteppedUp { method, .. }) => {
                self.step_ups.insert(step.event.index, proof_by(method));
                return Ok(());
            }
            Change::Group(GroupChange::Proposed(it)) if it.id == self.proposal => {
                proposed(step, it)?
            }
            Change::Group(change) if ours(&change.calls()) => {
                let words = step.content.parse::<Words>(step.event).ok().flatten();
                let words = words.map(|it| format!(" The words given: “{}”", it.text));
                self.sentence(step, change) + &words.unwrap_or_default()
            }
            Change::Custody(CustodyChange::Erased { call }) if !ours(call.as_slice()) => {
                return Ok(());
            }
            Change::Custody(_) => notice(step),
            _ => return Ok(()),
        };
        self.lines.push(Line::new(step, &sentence));
        Ok(())
    }

    fn sentence(&self, step: &Step, change: &GroupChange) -> String {
        use GroupChange as C;
        let who = step.names.actor(step.event.actor);
        match change {
            C::Proposed(_) => format!("{who} added a call to its group."),
            C::Drafted { fingerprint: Some(_), .. } => "Its draft ran and passed.".into(),
            C::Drafted { .. } => "Its draft failed.".into(),
            C::DraftIgnored { .. } => {
                "Its draft came back without its marks, so it may have been a real write.".into()
            }
            C::Submitted => format!("{who} submitted its group."),
            C::Voted { proof, approved, .. } => {
                let proof = proof.and_then(|index| self.step_ups.get(&index));
                let proof =
                    proof.map_or("with no step-up".into(), |it| format!("after a step-up by {it}"));
                let met = approved.contains(&self.proposal);
                let effect =
                    if met { "That met the requirement" } else { "More votes were needed" };
                format!("{who} approved it, {proof}. {effect}.")
            }
            C::Confirmed { .. } => {
                format!("{who} confirmed it. That is the requester's own word, and no review.")
            }
            C::Rejected { .. } => format!("{who} rejected it."),
            C::Revoked { .. } => format!("{who} revoked its approval."),
            C::Cancelled { .. } => format!("{who} cancelled it."),
            C::Expired { .. } => "Its deadline passed.".into(),
            C::Voided { .. } => {
                "It became void: its action's definition, address or policy changed.".into()
            }
            C::Returned { cause, .. } => format!("It went back to wait for consent. {cause}"),
            C::ExecutionStarted(_) => format!("{who} started its execution."),
            C::ExecutionFinished { outcome, .. } => {
                format!("The execution ended: {}.", ending(*outcome))
            }
            C::ExecutionLost { .. } => "No outcome was recorded in time, so it is unknown.".into(),
            C::AnsweredLate { outcome, .. } => {
                format!("An answer came late: {}.", ending(*outcome))
            }
            C::Abandoned { events_lost: true } => {
                "The ledger was recovered with events lost, so it may have been sent.".into()
            }
            C::Abandoned { .. } => "The ledger was recovered, which ended it.".into(),
            C::Investigated { finding, .. } => {
                format!("{who} investigated it, and found {}.", found(*finding))
            }
            C::Explained { .. } => format!("{who} explained it."),
            C::Delivered { .. } => format!("{who} received the result."),
        }
    }
}

fn proposed(step: &Step, proposal: &Proposal) -> Result<String, Finding> {
    let request = step.content.parse::<RequestRecord>(step.event)?;
    let arguments = request.as_ref().map(|it| format!(" with {}", text::brief(&it.arguments)));
    let why = request.and_then(|it| it.why).map(|why| format!(" The words given: “{why}”"));
    Ok(format!(
        "{} proposed {} of {}{}. Generation {} asked for {}.{}",
        step.names.actor(step.event.actor),
        proposal.action,
        proposal.upstream,
        arguments.unwrap_or_default(),
        proposal.generation,
        needs(&proposal.requirement),
        why.unwrap_or_default()
    ))
}

pub(super) fn needs(requirement: &Requirement) -> String {
    let votes = match (requirement.mode, requirement.votes_needed()) {
        (Mode::Open, _) => return "no review".into(),
        (Mode::Confirm, _) => return "the requester's confirmation".into(),
        (_, 1) => "1 approval".into(),
        (_, count) => format!("{count} approvals"),
    };
    let from = if requirement.bars_requester() { " from other than the requester" } else { "" };
    let proof = match requirement.step_up {
        StepUpLevel::None => "",
        StepUpLevel::Any => ", with a step-up",
        StepUpLevel::Passkey => ", with a passkey",
    };
    format!("{votes}{from}{proof}")
}

fn ending(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Succeeded => "it succeeded",
        Outcome::NotSent => "no connection was made, so nothing was sent",
        Outcome::Refused => "the upstream refused it",
        Outcome::Stale => "the upstream refused it because the data had moved",
        Outcome::Unknown => "nobody knows whether it was applied",
    }
}

fn found(finding: group::Finding) -> &'static str {
    match finding {
        group::Finding::Applied => "that it was applied",
        group::Finding::NotApplied => "that it was not applied",
        group::Finding::Uncertain => "no certain answer",
    }
}

/// A sentence for an event that is not part of a proposal's life.
pub(super) fn notice(step: &Step) -> String {
    use ControlChange as C;
    let (event, names) = (step.event, step.names);
    let target = |target: &Target| match target {
        Target::All => "all upstreams".to_owned(),
        Target::Upstream(name) => name.clone(),
        Target::Agent(agent) => format!("an agent of {}", names.person(agent.person)),
    };
    let detail = match &event.change {
        Change::Control(C::GenerationStarted { number, source, .. }) => match source {
            Source::File(_) => format!("number {number}, from the operator's file"),
            Source::Admin | Source::Disabling => format!("number {number}, from the policy page"),
            Source::Proposal(id) => format!("number {number}, approved as proposal {id}"),
        },
        Change::Control(C::ActionsAccepted { upstream, actions, .. })
            if upstream == OWN_UPSTREAM =>
        {
            format!("deliveries to the {}", Vec::from_iter(actions.keys().cloned()).join(", the "))
        }
        Change::Control(
            C::ActionsAccepted { upstream, actions, .. } | C::ActionsDrifted { upstream, actions },
        ) => {
            format!("{} of {upstream}", actions.len())
        }
        Change::Control(C::WritesStopped { target: it, .. } | C::WritesResumed { target: it }) => {
            target(it)
        }
        Change::Account(
            AccountChange::AccountAdded { scopes, .. } | AccountChange::ScopesChanged { scopes },
        ) => {
            format!("{}, who then had {scopes}", names.person(event.stream))
        }
        Change::Account(_) => names.person(event.stream),
        _ if event.stream.is_nil() => "the ledger".into(),
        _ => event.stream.to_string(),
    };
    format!(
        "By {}: {} ({detail}).",
        names.actor(event.actor),
        event.change.name().replace('_', " ")
    )
}

//! The report's row for each proposal: who asked, who approved, how they proved it, and the result.

use std::collections::{BTreeMap, HashMap};

use countersign_aggregates::{
    Change, Id, Mode, Period, Time,
    account::{AccountChange, step_up::STEP_UP_TTL},
    control::OWN_UPSTREAM,
    group::{Call, Group, GroupChange, Status},
};
use serde::{Deserialize, Serialize};

use crate::{
    audit::{Finding, Names, log::contents::Content, story, text, verify::Step},
    gateway::records::RequestRecord,
};

const VERY_FAST: Period = Period::seconds(5);

#[derive(
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::VariantArray,
)]
pub enum Flag {
    #[strum(to_string = "self-approved")]
    SelfApproved,
    #[strum(to_string = "sent with no review (open)")]
    Open,
    #[strum(to_string = "sent on the requester's word (confirm)")]
    Confirmed,
    #[strum(to_string = "approved in under 5 seconds")]
    VeryFast,
    #[strum(to_string = "proposed change of policy")]
    PolicyChange,
    #[strum(to_string = "unknown and not investigated")]
    Uninvestigated,
}

/// Others' text in it has been through [`text::visible`].
#[derive(Serialize, Deserialize)]
pub struct Row {
    pub id: Id,
    pub group: Id,
    pub event: u64,
    pub proposed_at: String,
    pub requester: String,
    pub upstream: String,
    pub action: String,
    pub arguments: String,
    pub needs: String,
    pub approvals: Vec<Approval>,
    /// Empty if it was never started.
    pub sent_at: String,
    pub status: Status,
    pub finding: String,
    pub flags: Vec<Flag>,
}

#[derive(Serialize, Deserialize)]
pub struct Approval {
    pub person: String,
    pub at: String,
    pub proof: String,
}

/// What a row needs that its group does not keep.
#[derive(Default)]
struct Notes {
    arguments: String,
    /// Each voter's proof, and how long the call had been waiting.
    votes: HashMap<Id, (&'static str, Period)>,
    sent_at: Option<Time>,
}

#[derive(Default)]
pub struct Writes {
    open: HashMap<Id, Notes>,
    step_ups: BTreeMap<u64, (Time, &'static str)>,
}

impl Writes {
    pub fn note(&mut self, step: &Step) -> Result<(), Finding> {
        let event = step.event;
        match &event.change {
            Change::Account(AccountChange::SteppedUp { method, .. }) => {
                while let Some(oldest) = self.step_ups.first_entry()
                    && oldest.get().0 + STEP_UP_TTL < event.time
                {
                    oldest.remove();
                }
                self.step_ups.insert(event.index, (event.time, story::proof_by(method)));
            }
            Change::Group(GroupChange::Proposed(proposal)) => {
                let arguments = match (step.content.parse::<RequestRecord>(event)?, step.content) {
                    (Some(request), _) => text::visible(&text::brief(&request.arguments)),
                    (None, Content::ErasedBy(erasure)) => format!("(erased by event {erasure})"),
                    (None, _) => String::new(),
                };
                self.open.insert(proposal.id, Notes { arguments, ..Notes::default() });
            }
            Change::Group(GroupChange::Voted { calls, proof, .. }) => {
                let proof = proof.and_then(|index| self.step_ups.remove(&index));
                let proof = proof.map_or("session only", |(_, proof)| proof);
                for call in calls.iter().filter_map(|seen| step.before?.call(seen.id).ok()) {
                    // The deadline is renewed whenever there is something new to review.
                    let waited =
                        (event.time + call.proposal.requirement.pending_ttl).since(call.deadline);
                    let votes = &mut self.open.entry(call.id()).or_default().votes;
                    votes.extend(event.actor.person().map(|person| (person, (proof, waited))));
                }
            }
            Change::Group(GroupChange::ExecutionStarted(start)) => {
                self.open.entry(start.call.id).or_default().sent_at = Some(event.time);
            }
            _ => {}
        }
        Ok(())
    }

    /// For the group's calls that were proposed or sent since `from`, or await an investigation.
    pub fn rows(&mut self, group: &Group, from: Time, now: Time, names: &Names) -> Vec<Row> {
        let row = |call: &Call| {
            let notes = self.open.remove(&call.id()).unwrap_or_default();
            let listed =
                notes.sent_at.unwrap_or(call.proposed_at) >= from || call.awaits_investigation();
            let approvals = call.votes.iter().map(|vote| Approval {
                person: text::visible(&names.person(vote.person)),
                at: vote.at.to_string(),
                proof: notes.votes.get(&vote.person).map_or("", |(proof, _)| proof).into(),
            });
            listed.then(|| Row {
                id: call.id(),
                group: group.id,
                event: call.request.index,
                proposed_at: call.proposed_at.to_string(),
                requester: text::visible(&names.actor(call.proposed_by)),
                upstream: text::visible(&call.proposal.upstream),
                action: text::visible(&call.proposal.action),
                arguments: notes.arguments.clone(),
                needs: story::needs(&call.proposal.requirement),
                approvals: approvals.collect(),
                sent_at: notes.sent_at.map(|time| time.to_string()).unwrap_or_default(),
                status: group.status_at(call, now),
                finding: call.finding.map_or("", Into::into).into(),
                flags: flags(call, &notes),
            })
        };
        group.calls.iter().filter_map(row).collect()
    }
}

fn flags(call: &Call, notes: &Notes) -> Vec<Flag> {
    let (sent, voters) = (notes.sent_at.is_some(), || call.votes.iter().map(|vote| vote.person));
    let was_fast = |voter| notes.votes.get(&voter).is_some_and(|(_, waited)| *waited < VERY_FAST);
    let all = [
        (Flag::SelfApproved, voters().any(|voter| Some(voter) == call.proposed_by.person())),
        (Flag::Open, sent && call.mode == Mode::Open),
        (Flag::Confirmed, sent && call.mode == Mode::Confirm),
        (Flag::VeryFast, voters().any(was_fast)),
        (Flag::PolicyChange, call.proposal.upstream == OWN_UPSTREAM),
        (Flag::Uninvestigated, call.awaits_investigation()),
    ];
    all.into_iter().filter(|(_, holds)| *holds).map(|(flag, _)| flag).collect()
}

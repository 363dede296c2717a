//! Who did what to one call, and why.

use countersign_aggregates::{ContentRef, Event, Id, group::GroupChange};

use super::{
    visible::Text,
    wording::{self, When},
};
use crate::{
    gateway::{
        Gateway,
        history::{Contents, History},
        records::Words,
        report::has_words,
    },
    ledger::Fault,
};

const STEPS_MAX: usize = 40;

pub struct Timeline {
    /// How many earlier steps are left out.
    pub omitted: usize,
    pub steps: Vec<Step>,
}

pub struct Step {
    pub index: u64,
    pub at: When,
    pub by: Text,
    pub by_agent: bool,
    pub did: String,
    pub words: Option<Text>,
}

/// The newest events of a call.
fn recent(history: &History, call: Id) -> impl Iterator<Item = (&Event, &GroupChange)> {
    history.timeline(call).rev().take(STEPS_MAX)
}

/// A summary speaks of the whole group, which not every reviewer of one call may see.
fn words_of((event, change): (&Event, &GroupChange)) -> Option<ContentRef> {
    event.content_ref().filter(|_| has_words(change) && *change != GroupChange::Submitted)
}

pub fn wanted(history: &History, call: Id) -> impl Iterator<Item = ContentRef> {
    recent(history, call).filter_map(words_of)
}

/// The words, or which event erased them.
pub fn words(history: &History, contents: &Contents, at: ContentRef) -> Result<Text, Fault> {
    Ok(match history.erased_by(at.index) {
        Some(erasure) => format!("(erased by event {})", erasure.index).into(),
        None => contents.get::<Words>(at)?.ok_or_else(|| Fault::missing(at.index))?.text.into(),
    })
}

impl Timeline {
    pub async fn of(
        gateway: &Gateway,
        history: &History,
        contents: &Contents,
        call: Id,
    ) -> Result<Self, Fault> {
        let mut steps = Vec::new();
        for (event, change) in recent(history, call).collect::<Vec<_>>() {
            steps.push(Step {
                index: event.index,
                at: When(event.time),
                by: gateway.identity.name_of(&history.state, event.actor).await?.into(),
                by_agent: event.actor.agent().is_some(),
                did: did(change, call),
                words: words_of((event, change))
                    .map(|at| words(history, contents, at))
                    .transpose()?,
            });
        }
        steps.reverse();
        Ok(Self { omitted: history.timeline(call).count() - steps.len(), steps })
    }
}

fn did(change: &GroupChange, call: Id) -> String {
    use GroupChange as C;
    let text = match change {
        C::Proposed(_) => "proposed it.",
        C::Drafted { fingerprint: Some(_), .. } => "ran the draft, which passed.",
        C::Drafted { .. } => "ran the draft, which failed.",
        C::DraftIgnored { .. } => "ran the draft, which may have been a real write.",
        C::Submitted => "submitted the group.",
        C::Voted { proof, approved, .. } => {
            let vote = if approved.contains(&call) { "approved it" } else { "voted for it" };
            return format!("{vote}{}.", if proof.is_some() { ", after a step-up" } else { "" });
        }
        C::Confirmed { .. } => "passed on the requester's own confirmation.",
        C::Rejected { .. } => "rejected it.",
        C::Revoked { .. } => "revoked the approval.",
        C::Cancelled { .. } => "cancelled it.",
        C::Expired { .. } => "recorded that its deadline had passed.",
        C::Voided { .. } => "voided it, because its action or its policy changed.",
        C::Returned { cause, .. } => return format!("returned it to wait. {cause}"),
        C::ExecutionStarted(_) => "started to send it.",
        C::ExecutionFinished { outcome, .. } => {
            return format!("recorded the outcome. {}", wording::outcome(*outcome));
        }
        C::ExecutionLost { .. } => "found that no outcome had been recorded in time.",
        C::AnsweredLate { outcome, .. } => {
            return format!("recorded a late answer. {}", wording::outcome(*outcome));
        }
        C::Abandoned { .. } => "recovered the ledger, which ended whatever was open.",
        C::Investigated { finding, .. } => return format!("{}.", wording::finding(*finding)),
        C::Explained { .. } => "explained it.",
        C::Delivered { .. } => "received the result.",
    };
    text.to_owned()
}

//! A group of proposals, from the first request to the last outcome. A lone proposal is a group
//! of one.

mod apply;
mod change;
mod check;
mod live;
mod standing;

use std::sync::Arc;

pub use change::{Attempt, Finding, GroupChange, Outcome, Proposal, ReturnCause, Seen, Start};
pub use live::Groups;
use serde::{Deserialize, Serialize};

use crate::{Actor, ContentRef, Hash, Id, Mode, Refusal, Run, Time, ensure};

pub const CALLS_MAX: usize = 100;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantArray,
    schemars::JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    Preparing,
    Pending,
    Approved,
    Executing,
    Succeeded,
    Failed,
    Stale,
    Unknown,
    DraftFailed,
    Rejected,
    Revoked,
    Cancelled,
    Expired,
    Void,
}

impl Status {
    /// Not sent, and it still could be.
    pub fn is_waiting(self) -> bool {
        matches!(self, Self::Preparing | Self::Pending | Self::Approved)
    }

    pub fn is_open(self) -> bool {
        self.is_waiting() || self == Self::Executing
    }

    /// Whether the write took effect: `yes`, `no` or `unknown`.
    pub fn applied(self) -> &'static str {
        match self {
            Self::Succeeded => "yes",
            Self::Executing | Self::Unknown => "unknown",
            _ => "no",
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Group {
    pub id: Id,
    pub version: u32,
    /// An agent, or the administrator who proposed a change of policy.
    pub requester: Actor,
    pub name: Option<Hash>,
    pub submitted: bool,
    pub summary: Option<ContentRef>,
    pub calls: Vec<Call>,
    /// The calls that follow the one being sent.
    pub queue: Vec<Id>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    pub proposal: Arc<Proposal>,
    pub proposed_by: Actor,
    pub proposed_at: Time,
    pub request: ContentRef,
    pub status: Status,
    /// The strictest mode in its group, so that no part of a group goes out ahead of its review.
    pub mode: Mode,
    pub deadline: Time,
    pub draft: Option<Draft>,
    /// A later draft differed from an earlier one.
    pub changed: bool,
    pub votes: Vec<Vote>,
    /// Approved by a vote that also named calls which need more votes. They go together.
    pub awaits_others: bool,
    pub returned: Option<ReturnCause>,
    pub attempt: Option<Attempt>,
    pub outcome: Option<Outcome>,
    pub result: Option<ContentRef>,
    pub finding: Option<Finding>,
    /// The index of the last event that changed it.
    pub touched: u64,
    digest: Hash,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Draft {
    pub content: Option<ContentRef>,
    pub fingerprint: Option<Hash>,
    /// When it last ran with this result.
    pub at: Time,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Vote {
    pub person: Id,
    pub at: Time,
}

impl Group {
    pub fn call(&self, id: Id) -> Result<&Call, Refusal> {
        self.calls.iter().find(|call| call.id() == id).ok_or(Refusal::NotFound("proposal"))
    }

    pub fn with_status(&self, status: Status) -> impl Iterator<Item = &Call> {
        self.calls.iter().filter(move |call| call.status == status)
    }

    pub fn is_open(&self) -> bool {
        self.calls.iter().any(|call| call.status.is_open())
    }

    /// A call that keeps the group in live state.
    pub fn unsettled(&self) -> Option<&Call> {
        self.calls.iter().find(|call| call.status.is_open() || call.awaits_investigation())
    }

    pub fn is_held(&self) -> bool {
        self.calls.iter().any(Call::awaits_investigation)
    }

    /// Calls are queued behind one that has ended, so whoever was sending them has stopped.
    pub fn is_stranded(&self) -> bool {
        !self.queue.is_empty() && self.with_status(Status::Executing).next().is_none()
    }

    /// Whether its approved calls go out without waiting for the agent to resume them.
    pub fn runs_by_itself(&self) -> bool {
        self.with_status(Status::Approved).next().is_some()
            && self
                .with_status(Status::Approved)
                .all(|call| call.runs_by_itself() && !call.awaits_others)
    }

    /// The events that the passing of time calls for.
    pub fn overdue(&self, now: Time) -> impl Iterator<Item = GroupChange> {
        let lost = self.calls.iter().find(|call| call.is_lost(now));
        let expired = self.calls.iter().filter(|call| self.has_expired(call, now));
        let calls: Vec<_> = expired.map(Call::id).collect();
        let lost = lost.map(|call| GroupChange::ExecutionLost { call: call.id() });
        lost.into_iter().chain((!calls.is_empty()).then_some(GroupChange::Expired { calls }))
    }

    /// The execution deadline binds only the first call of a run.
    fn has_expired(&self, call: &Call, now: Time) -> bool {
        let suspended = call.awaits_others || self.queue.contains(&call.id());
        call.status.is_waiting() && now >= call.deadline && !suspended
    }

    /// The status as a decision would find it, whether or not a sweep has recorded an expiry.
    pub fn status_at(&self, call: &Call, now: Time) -> Status {
        if self.has_expired(call, now) { Status::Expired } else { call.status }
    }

    /// The status that most needs attention, of those that its calls have.
    pub fn status(&self, now: Time) -> Status {
        use Status::*;
        const BY_URGENCY: [Status; 8] =
            [Executing, Unknown, Preparing, Approved, Pending, Stale, Failed, Succeeded];
        let statuses = self.calls.iter().map(|call| self.status_at(call, now));
        let rank = |status: &Status| {
            BY_URGENCY
                .iter()
                .position(|it| it == status)
                .unwrap_or(usize::MAX - usize::from(*status != DraftFailed))
        };
        statuses.min_by_key(rank).unwrap_or(Preparing)
    }

    fn require_status(&self, call: &Call, allowed: &[Status], now: Time) -> Result<(), Refusal> {
        let expired = call.status == Status::Expired || self.has_expired(call, now);
        ensure(!expired, Refusal::Expired(call.deadline))?;
        ensure(allowed.contains(&call.status), Refusal::WrongStatus(call.status))
    }
}

impl Call {
    pub fn id(&self) -> Id {
        self.proposal.id
    }

    /// Names the request, the draft and the policy. It is made of salted hashes, so it reveals
    /// nothing and outlives erasure.
    pub fn digest(&self) -> Hash {
        self.digest
    }

    fn update_digest(&mut self) {
        let draft = self.draft.map(|draft| (draft.content, draft.fingerprint));
        self.digest = Hash::of_json("countersign/1 digest", &(&self.proposal, self.request, draft));
    }

    pub fn seen(&self) -> Seen {
        Seen { id: self.id(), digest: self.digest() }
    }

    pub fn fingerprint(&self) -> Option<Hash> {
        self.draft?.fingerprint
    }

    /// True as well for a call that has no draft method.
    pub fn draft_passed(&self) -> bool {
        !self.proposal.has_draft || self.fingerprint().is_some()
    }

    pub fn awaits_investigation(&self) -> bool {
        self.status == Status::Unknown && self.finding.is_none()
    }

    /// An `open` or `confirm` write goes only within its agent's call, so that an agent who was
    /// told of a refusal is never surprised by a later send.
    pub fn runs_by_itself(&self) -> bool {
        self.mode == Mode::Approve && self.proposal.requirement.run == Run::OnApproval
    }

    /// Whether reviewers decide it, and it then goes only if its agent comes back for it.
    pub fn awaits_resume(&self) -> bool {
        self.status.is_waiting() && self.mode == Mode::Approve && !self.runs_by_itself()
    }

    fn is_lost(&self, now: Time) -> bool {
        self.status == Status::Executing
            && self.attempt.is_some_and(|attempt| now >= attempt.unknown_after)
    }
}

//! The events of a group's stream.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Status;
use crate::{Hash, Id, Requirement, Time, policy::Claim};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[strum(serialize_all = "snake_case")]
pub enum GroupChange {
    /// The contents are the request. The first proposal gives the group its id.
    Proposed(Arc<Proposal>),
    /// The contents are the draft. `fingerprint` is a keyed hash of what must not move, and a
    /// draft that failed has none.
    Drafted {
        call: Id,
        fingerprint: Option<Hash>,
    },
    /// The contents are a draft that came back without its marks, and so may have been the write.
    DraftIgnored {
        call: Id,
    },
    /// The contents are the summary.
    Submitted,
    /// `proof` is the index of the step-up that it spends; `approved` are the calls whose
    /// requirement it completes.
    Voted {
        calls: Vec<Seen>,
        proof: Option<u64>,
        approved: Vec<Id>,
    },
    /// The requester's own word, which is not a review.
    Confirmed {
        calls: Vec<Seen>,
    },
    Rejected {
        calls: Vec<Id>,
    },
    Revoked {
        calls: Vec<Id>,
    },
    Cancelled {
        calls: Vec<Id>,
    },
    Expired {
        calls: Vec<Id>,
    },
    /// The action's definition, address or policy changed.
    Voided {
        calls: Vec<Id>,
    },
    /// Approved calls go back to wait for new votes.
    Returned {
        calls: Vec<Id>,
        cause: ReturnCause,
    },
    ExecutionStarted(Start),
    /// The contents are the result.
    ExecutionFinished {
        call: Id,
        attempt: Id,
        outcome: Outcome,
    },
    /// Nobody recorded an outcome in time.
    ExecutionLost {
        call: Id,
    },
    /// An answer that came after the outcome was recorded as unknown. It changes no status.
    AnsweredLate {
        call: Id,
        attempt: Id,
        outcome: Outcome,
    },
    /// The ledger was recovered. If events were lost with it, anything open may have been sent.
    Abandoned {
        events_lost: bool,
    },
    Investigated {
        call: Id,
        finding: Finding,
    },
    /// The contents are the agent's words.
    Explained {
        call: Id,
    },
    /// The caller of an `open` write was still there for its result.
    Delivered {
        call: Id,
        request: Hash,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Proposal {
    pub id: Id,
    pub upstream: String,
    pub action: String,
    pub generation: u64,
    /// A hash of the action's definition, address and policy.
    pub definition: Hash,
    /// A keyed hash of the action and its arguments, which finds duplicates.
    pub request: Hash,
    pub requirement: Requirement,
    pub has_draft: bool,
    /// What the upstream says of the action, which counts only where the file trusts it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub claim: Option<Claim>,
    /// A keyed hash of the group's name. Without one the proposal is submitted at once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group_name: Option<Hash>,
    /// A keyed hash of the person, the action and the operation id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub operation: Option<Hash>,
    /// The same request, whose outcome is unknown and has not been investigated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repeats: Option<Id>,
}

/// A call, as someone saw it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Seen {
    #[schemars(with = "String", extend("format" = "uuid"))]
    pub id: Id,
    pub digest: Hash,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Start {
    pub call: Seen,
    pub attempt: Attempt,
    /// Of the draft that was run again just before.
    pub fingerprint: Option<Hash>,
    pub definition: Hash,
    pub generation: u64,
    /// The calls that follow this one, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub then: Vec<Id>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Attempt {
    /// Random. Only the process that chose it may send.
    pub id: Id,
    pub send_by: Time,
    pub unknown_after: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    Succeeded,
    /// No connection was made.
    NotSent,
    /// The upstream said no.
    Refused,
    /// The upstream said that the data had moved.
    Stale,
    Unknown,
}

impl From<Outcome> for Status {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Succeeded => Self::Succeeded,
            Outcome::NotSent | Outcome::Refused => Self::Failed,
            Outcome::Stale => Self::Stale,
            Outcome::Unknown => Self::Unknown,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum ReturnCause {
    #[strum(to_string = "The draft of another call in the group changed, so nothing was sent.")]
    DraftMoved,
    #[strum(to_string = "An earlier call in the group did not succeed, so this one was not sent.")]
    EarlierCallStopped,
    #[strum(to_string = "Someone who voted for it may no longer approve it.")]
    VoterLostStanding,
    #[strum(to_string = "The group was stopped before this call's turn.")]
    Interrupted,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::IntoStaticStr,
    strum::EnumString,
    schemars::JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Finding {
    Applied,
    NotApplied,
    Uncertain,
}

impl GroupChange {
    /// The calls that it names. None means the whole group.
    pub fn calls(&self) -> Vec<Id> {
        match self {
            Self::Submitted | Self::Abandoned { .. } => Vec::new(),
            Self::Proposed(proposal) => vec![proposal.id],
            Self::ExecutionStarted(start) => vec![start.call.id],
            Self::Voted { calls, .. } | Self::Confirmed { calls } => {
                calls.iter().map(|call| call.id).collect()
            }
            Self::Rejected { calls }
            | Self::Revoked { calls }
            | Self::Cancelled { calls }
            | Self::Expired { calls }
            | Self::Voided { calls }
            | Self::Returned { calls, .. } => calls.clone(),
            Self::Drafted { call, .. }
            | Self::DraftIgnored { call }
            | Self::ExecutionFinished { call, .. }
            | Self::ExecutionLost { call }
            | Self::AnsweredLate { call, .. }
            | Self::Investigated { call, .. }
            | Self::Explained { call }
            | Self::Delivered { call, .. } => vec![*call],
        }
    }

    /// Whether it may follow a group's end. Such an event changes no status.
    pub fn is_note(&self) -> bool {
        matches!(
            self,
            Self::AnsweredLate { .. }
                | Self::Investigated { .. }
                | Self::Explained { .. }
                | Self::Delivered { .. }
        )
    }

    pub(crate) fn needs_anchor(&self) -> bool {
        matches!(
            self,
            Self::ExecutionStarted(_)
                | Self::Rejected { .. }
                | Self::Revoked { .. }
                | Self::Cancelled { .. }
        )
    }
}

//! One row for each proposal that may have reached its upstream.

use countersign_aggregates::{
    Id,
    group::{Call, Finding, Outcome},
};

#[derive(Clone, Debug, PartialEq)]
pub struct ExecutionRow {
    pub proposal: Id,
    /// None where the attempt, if there was one, was lost in a restore.
    pub attempt: Option<Id>,
    /// None while it is being sent.
    pub outcome: Option<Outcome>,
    /// What the investigation that released its group found.
    pub finding: Option<Finding>,
}

impl ExecutionRow {
    pub fn of(call: &Call) -> Option<Self> {
        (call.attempt.is_some() || call.outcome.is_some()).then(|| Self {
            proposal: call.id(),
            attempt: call.attempt.map(|attempt| attempt.id),
            outcome: call.outcome,
            finding: call.finding,
        })
    }
}

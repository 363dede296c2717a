//! One row for each proposal, for lists and their filters.

use countersign_aggregates::{
    Id,
    group::{Call, Status},
};

#[derive(Clone, Debug, PartialEq)]
pub struct QueueRow {
    pub proposal: Id,
    pub group: Id,
    /// The index of the event that proposed it, which orders lists.
    pub position: u64,
    pub status: Status,
    pub upstream: String,
    pub action: String,
    pub requester: Id,
    pub client: Option<Id>,
}

impl QueueRow {
    pub fn of(group: Id, call: &Call) -> Self {
        Self {
            proposal: call.id(),
            group,
            position: call.request.index,
            status: call.status,
            upstream: call.proposal.upstream.clone(),
            action: call.proposal.action.clone(),
            requester: call.proposed_by.person().unwrap_or_default(),
            client: call.proposed_by.agent().map(|agent| agent.client),
        }
    }
}

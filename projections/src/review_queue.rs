//! One row for each proposal, for lists and their filters.

use std::sync::Arc;

use countersign_aggregates::{
    Id,
    group::{Call, Proposal, Status},
};

#[derive(Clone, Debug, PartialEq)]
pub struct QueueRow {
    /// Its id, upstream and action are columns.
    pub proposal: Arc<Proposal>,
    pub group: Id,
    /// The index of the event that proposed it, which orders lists.
    pub position: u64,
    pub status: Status,
    pub requester: Id,
    pub client: Option<Id>,
}

impl QueueRow {
    pub fn of(group: Id, call: &Call) -> Self {
        Self {
            proposal: call.proposal.clone(),
            group,
            position: call.request.index,
            status: call.status,
            requester: call.proposed_by.person().unwrap_or_default(),
            client: call.proposed_by.agent().map(|agent| agent.client),
        }
    }
}

//! Folds from events to the review queue, the audit trail and the execution state.
//!
//! Their rows only find things. What a person decides on is read from verified events.

mod audit_trail;
mod execution_state;
mod review_queue;

use std::collections::BTreeMap;

pub use audit_trail::TrailRow;
use countersign_aggregates::{Event, Id, State};
pub use execution_state::ExecutionRow;
pub use review_queue::QueueRow;

/// The rows that some events leave behind. A later row replaces an earlier one of the same key.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rows {
    pub queue: BTreeMap<Id, QueueRow>,
    pub trail: Vec<TrailRow>,
    pub executions: BTreeMap<Id, ExecutionRow>,
}

impl Rows {
    /// Takes in an event, given the state just after it.
    pub fn fold(&mut self, event: &Event, after: &State) {
        self.trail.push(TrailRow::of(event));
        let Some(group) = after.groups.get(event.stream) else { return };
        for call in group.calls.iter().filter(|call| call.touched == event.index) {
            self.queue.insert(call.id(), QueueRow::of(group, call));
            self.executions.extend(ExecutionRow::of(call).map(|row| (row.proposal, row)));
        }
    }
}

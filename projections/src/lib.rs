//! Folds from events to the review queue, the audit trail and the execution state.
//!
//! Their rows only find things. What a person decides on is read from verified events.

mod audit_trail;
mod execution_state;
mod review_queue;

use std::collections::BTreeMap;

pub use audit_trail::TrailRow;
use countersign_aggregates::{Event, Id, State, group::Call};
pub use execution_state::ExecutionRow;
pub use review_queue::QueueRow;

/// The rows that some events leave behind. A later row replaces an earlier one of the same key.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rows {
    pub queue: BTreeMap<Id, QueueRow>,
    pub trail: Vec<TrailRow>,
    pub executions: BTreeMap<Id, ExecutionRow>,
}

/// An event, and the calls that it changed, as it left them.
#[derive(Debug)]
pub struct Step {
    pub event: Event,
    calls: Vec<Call>,
}

impl Step {
    pub fn new(event: Event, after: &State) -> Self {
        let calls = after.groups.get(event.stream).into_iter().flat_map(|group| &group.calls);
        Self { calls: calls.filter(|call| call.touched == event.index).cloned().collect(), event }
    }
}

impl Rows {
    pub fn add_call(&mut self, group: Id, call: &Call) {
        self.queue.insert(call.id(), QueueRow::of(group, call));
        self.executions.extend(ExecutionRow::of(call).map(|row| (row.proposal, row)));
    }
}

impl<'a> FromIterator<&'a Step> for Rows {
    fn from_iter<I: IntoIterator<Item = &'a Step>>(steps: I) -> Self {
        let (mut rows, mut newest) = (Self::default(), BTreeMap::new());
        for Step { event, calls } in steps {
            rows.trail.push(TrailRow::of(event));
            newest.extend(calls.iter().map(|call| (call.id(), (event.stream, call))));
        }
        newest.into_values().for_each(|(group, call)| rows.add_call(group, call));
        rows
    }
}

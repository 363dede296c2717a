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

/// An event, and the rows of the calls that it changed.
#[derive(Debug)]
pub struct Step {
    pub event: Event,
    calls: Vec<(QueueRow, Option<ExecutionRow>)>,
}

impl Step {
    pub fn new(event: Event, after: &State) -> Self {
        let all = after.groups.get(event.stream).map_or(&[][..], |group| &group.calls);
        let changed = || all.iter().filter(|call| call.touched == event.index);
        let mut calls = Vec::with_capacity(changed().count());
        calls.extend(changed().map(|it| (QueueRow::of(event.stream, it), ExecutionRow::of(it))));
        Self { event, calls }
    }
}

impl Rows {
    pub fn add_call(&mut self, group: Id, call: &Call) {
        self.add(QueueRow::of(group, call), ExecutionRow::of(call));
    }

    fn add(&mut self, queued: QueueRow, execution: Option<ExecutionRow>) {
        self.queue.insert(queued.proposal.id, queued);
        self.executions.extend(execution.map(|row| (row.proposal, row)));
    }
}

impl<'a> FromIterator<&'a Step> for Rows {
    fn from_iter<I: IntoIterator<Item = &'a Step>>(steps: I) -> Self {
        let mut rows = Self::default();
        for Step { event, calls } in steps {
            rows.trail.push(TrailRow::of(event));
            calls.iter().cloned().for_each(|(queued, execution)| rows.add(queued, execution));
        }
        rows
    }
}

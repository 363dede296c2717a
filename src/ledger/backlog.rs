//! The newest events, kept in memory until the projections are known to have their rows.
//!
//! Every process keeps others' events as well as its own, so whichever survives a crash, or starts
//! after one, writes what is missing.

use std::{collections::VecDeque, sync::Arc};

use countersign_aggregates::{Event, Id};
use countersign_projections::Step;
use parking_lot::Mutex;

/// A writer waits while this many events lack their rows.
const EVENTS_MAX: usize = 16_384;

pub struct Backlog {
    /// The events before this one had their rows when the process started.
    first: u64,
    steps: Mutex<VecDeque<Arc<Step>>>,
}

impl Backlog {
    pub fn starting_at(first: u64) -> Self {
        Self { first, steps: Mutex::default() }
    }

    pub fn wants(&self, event: &Event) -> bool {
        event.index >= self.first
    }

    pub fn is_full(&self) -> bool {
        self.steps.lock().len() >= EVENTS_MAX
    }

    pub fn extend(&self, new: Vec<Arc<Step>>) {
        let mut steps = self.steps.lock();
        steps.extend(new);
        // No writer gets this far ahead of the projections, so these have their rows.
        let surplus = steps.len().saturating_sub(2 * EVENTS_MAX);
        steps.drain(..surplus);
    }

    pub fn before(&self, size: u64) -> Vec<Arc<Step>> {
        self.steps.lock().iter().take_while(|step| step.event.index < size).cloned().collect()
    }

    pub fn forget_before(&self, size: u64) {
        let mut steps = self.steps.lock();
        let done = steps.partition_point(|step| step.event.index < size);
        steps.drain(..done);
    }

    /// The events of these streams, which are sorted, before `size`.
    pub fn events_of(&self, streams: &[Id], size: u64) -> Vec<Event> {
        let steps = self.steps.lock();
        let events = steps.iter().map(|step| &step.event).take_while(|event| event.index < size);
        events.filter(|event| streams.binary_search(&event.stream).is_ok()).cloned().collect()
    }
}

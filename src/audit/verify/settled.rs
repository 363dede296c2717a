//! The rules for groups that have left live state, which the server checks against its database.
//! Here they are checked against as much of the past as fits in a fixed amount of memory.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    sync::Arc,
};

use countersign_aggregates::{
    Change, Id, Refusal,
    group::{Group, GroupChange, Status},
};

use super::Step;
use crate::audit::Finding;

/// Just under the size at which the set would double, to about 70 MB.
const IDS_MAX: usize = 1_800_000;
const CALLS_MAX: usize = 10_000;

#[derive(Default)]
pub struct Settled {
    ids: HashSet<Id>,
    ids_left_out: u64,
    recent: Shelf,
    /// Kept apart, since an investigation may come long after.
    with_unknowns: Shelf,
    notes_unchecked: u64,
}

/// The newest groups, up to [`CALLS_MAX`] calls.
#[derive(Default)]
struct Shelf {
    groups: HashMap<Id, Arc<Group>>,
    order: VecDeque<Id>,
    calls: usize,
    overflowed: bool,
}

impl Shelf {
    fn put(&mut self, group: &Arc<Group>) {
        self.calls += group.calls.len();
        self.order.push_back(group.id);
        self.groups.insert(group.id, group.clone());
        while self.calls > CALLS_MAX
            && let Some(oldest) = self.order.pop_front()
        {
            self.calls -= self.groups.remove(&oldest).map_or(0, |group| group.calls.len());
            self.overflowed = true;
        }
    }
}

impl Settled {
    pub fn check(&mut self, step: &Step) -> Result<(), Finding> {
        let event = step.event;
        let Change::Group(change) = &event.change else { return Ok(()) };
        if let GroupChange::Proposed(proposal) = change {
            if self.ids.contains(&proposal.id) {
                return Err(Finding::broken(event, "reused_id", "an earlier proposal had its id"));
            } else if self.ids.len() < IDS_MAX {
                self.ids.insert(proposal.id);
            } else {
                self.ids_left_out += 1;
            }
        } else if step.before.is_none() {
            self.check_note(step, change).map_err(|refusal| Finding::refused(event, &refusal))?;
        }
        match step.settled() {
            Some(group) if group.with_status(Status::Unknown).next().is_some() => {
                self.with_unknowns.put(group);
            }
            Some(group) => self.recent.put(group),
            None => {}
        }
        Ok(())
    }

    fn check_note(&mut self, step: &Step, note: &GroupChange) -> Result<(), Refusal> {
        let (event, shelves) = (step.event, [&self.recent, &self.with_unknowns]);
        if let Some(group) = shelves.iter().find_map(|shelf| shelf.groups.get(&event.stream)) {
            return group.check(step.state, event.actor, note, event.time);
        }
        let of_unknown =
            matches!(note, GroupChange::Investigated { .. } | GroupChange::AnsweredLate { .. });
        let forgotten = self.with_unknowns.overflowed || (self.recent.overflowed && !of_unknown);
        let proposed = self.ids_left_out > 0 || note.calls().iter().all(|id| self.ids.contains(id));
        self.notes_unchecked += 1;
        (forgotten && proposed).then_some(()).ok_or(Refusal::NotFound("proposal"))
    }

    pub fn not_checked(&self) -> impl Iterator<Item = String> {
        let notes = (self.notes_unchecked > 0).then(|| {
            format!(
                "{} notes are on proposals that had ended long before, so who may write them was \
                 not checked. A note changes no status.",
                self.notes_unchecked
            )
        });
        let ids = (self.ids_left_out > 0).then(|| {
            format!(
                "The newest {} proposals' ids were not compared with each other.",
                self.ids_left_out
            )
        });
        notes.into_iter().chain(ids)
    }
}

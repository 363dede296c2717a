//! What an event is worth telling. A notice is made of events alone, so it cannot hold an
//! argument, a draft or an agent's words.

use std::collections::BTreeSet;

use countersign_aggregates::{
    Change, Event, Id, Mode, State, Time,
    account::Person,
    control::{ControlChange, StopCause, Target},
    group::{Call, Group, GroupChange, Status},
};

use crate::ledger::keys::Keys;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case", prefix = "approval.")]
pub enum Kind {
    Requested,
    Reminder,
    Voted,
    Approved,
    Rejected,
    Revoked,
    Cancelled,
    Expired,
    Voided,
    Executed,
    Unknown,
    Suspended,
}

impl Kind {
    /// People hear only of what needs them.
    pub fn is_for_people(self) -> bool {
        matches!(self, Self::Requested | Self::Reminder | Self::Unknown | Self::Suspended)
    }
}

pub struct Notice {
    pub kind: Kind,
    pub time: Time,
    /// The event behind it. A reminder has none.
    pub index: Option<u64>,
    pub about: About,
}

pub enum About {
    /// As they were just after the event. Never empty.
    Calls { group: Id, calls: Vec<Call> },
    /// With no upstream, all writes; with no actions, all of the upstream's.
    Writes { upstream: Option<String>, actions: Vec<String> },
}

/// The calls of a group that people can vote on, or could once their drafts pass.
pub fn awaiting_votes(group: &Group) -> impl Iterator<Item = &Call> {
    let held = group.is_held();
    group.with_status(Status::Pending).filter(move |call| call.mode == Mode::Approve && !held)
}

impl Notice {
    /// Applies the event to its group, and returns what that calls for.
    pub fn of_group_event(group: &mut Group, event: &Event) -> Vec<Self> {
        let Change::Group(change) = &event.change else { return Vec::new() };
        let awaited = awaiting_votes(group).next().is_some();
        group.apply(event, change);
        let changed = || group.calls.iter().filter(|call| call.touched == event.index);
        let (unknown, others): (Vec<_>, Vec<_>) = changed()
            .filter(|_| !change.is_note())
            .partition(|call| call.status == Status::Unknown);
        let reviewed = others.into_iter().filter(|call| {
            let sent_back = call.status == Status::Pending && call.votes.is_empty();
            group.submitted && call.mode == Mode::Approve && !sent_back
        });
        // Calls whose drafts are still running belong to the same request.
        let waiting = group.calls.iter().filter(|call| {
            matches!(call.status, Status::Pending | Status::Preparing) && call.mode == Mode::Approve
        });
        let requested = !awaited && awaiting_votes(group).next().is_some();
        let candidates = [
            (step(change), reviewed.collect()),
            (Some(Kind::Unknown), unknown),
            (requested.then_some(Kind::Requested), waiting.collect()),
        ];
        let notices = candidates.into_iter().filter(|(_, calls)| !calls.is_empty());
        notices
            .filter_map(|(kind, calls)| {
                let (kind, calls) = (kind?, calls.into_iter().cloned().collect());
                let about = About::Calls { group: group.id, calls };
                Some(Self { kind, time: event.time, index: Some(event.index), about })
            })
            .collect()
    }

    /// Writes that stopped without an administrator's say.
    pub fn of_control_event(event: &Event) -> Option<Self> {
        let Change::Control(change) = &event.change else { return None };
        let (upstream, actions) = match change {
            ControlChange::WritesStopped { target, cause: StopCause::DraftIgnored(_) } => {
                let name = if let Target::Upstream(name) = target { Some(name) } else { None };
                (name.cloned(), Vec::new())
            }
            ControlChange::ActionsDrifted { upstream, actions } => {
                (Some(upstream.clone()), actions.keys().cloned().collect())
            }
            ControlChange::LedgerRecovered { .. } => (None, Vec::new()),
            _ => return None,
        };
        let about = About::Writes { upstream, actions };
        Some(Self { kind: Kind::Suspended, time: event.time, index: Some(event.index), about })
    }

    /// The same at every attempt and on every replica, so that a receiver can drop repeats.
    pub fn id(&self, keys: &Keys) -> Id {
        let facts = (<&str>::from(self.kind), self.index, self.time, self.group());
        keys.keyed_id("notice", &facts)
    }

    pub fn group(&self) -> Option<Id> {
        match self.about {
            About::Calls { group, .. } => Some(group),
            About::Writes { .. } => None,
        }
    }

    pub fn calls(&self) -> &[Call] {
        match &self.about {
            About::Calls { calls, .. } => calls,
            About::Writes { .. } => &[],
        }
    }

    pub fn deadline(&self) -> Option<Time> {
        let waiting = self.calls().iter().filter(|call| call.status.is_waiting());
        waiting.map(|call| call.deadline).min()
    }

    /// Each upstream and action once.
    pub fn actions(&self) -> BTreeSet<(&str, &str)> {
        let proposals = self.calls().iter().map(|call| &call.proposal);
        proposals.map(|it| (it.upstream.as_str(), it.action.as_str())).collect()
    }

    /// Whether the person, as their account is now, could do what the notice asks.
    pub fn concerns(&self, person: &Person, state: &State) -> bool {
        let can_vote = |call: &Call| {
            call.require_standing(person).is_ok()
                && call.votes.iter().all(|vote| vote.person != person.id)
        };
        match self.kind {
            Kind::Suspended => {
                !person.disabled && person.scopes.covers(&state.control.settings.admin_scopes)
            }
            Kind::Unknown => self.calls().iter().any(|call| call.has_reviewer(person)),
            _ => self.calls().iter().any(can_vote),
        }
    }
}

fn step(change: &GroupChange) -> Option<Kind> {
    Some(match change {
        GroupChange::Voted { approved, .. } if approved.is_empty() => Kind::Voted,
        GroupChange::Voted { .. } => Kind::Approved,
        GroupChange::Rejected { .. } => Kind::Rejected,
        GroupChange::Revoked { .. } => Kind::Revoked,
        GroupChange::Cancelled { .. } => Kind::Cancelled,
        GroupChange::Expired { .. } => Kind::Expired,
        GroupChange::Voided { .. } | GroupChange::Abandoned { .. } => Kind::Voided,
        GroupChange::ExecutionFinished { .. } => Kind::Executed,
        _ => return None,
    })
}

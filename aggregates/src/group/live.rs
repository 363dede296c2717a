//! The groups that decisions still need, and the indexes over them.

use std::sync::Arc;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};

use super::{Call, Group, GroupChange, Proposal};
use crate::{
    Actor, Agent, Event, Hash, Id, Mode, Period, Refusal, Time, ensure, expiring::Expiring,
};

/// How long a repeat of an `open` write is taken for the retry of a caller who was cut off.
const RETRY_WINDOW: Period = Period::minutes(10);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Groups {
    by_id: OrdMap<Id, Arc<Group>>,
    /// Only for later calls: a group's first call has the group's id.
    by_call: OrdMap<Id, Id>,
    unsubmitted: OrdMap<Hash, Id>,
    open_requests: OrdMap<Hash, Id>,
    undelivered: Expiring<Hash, Id>,
    /// By request; several agents may each have one.
    uninvestigated: OrdMap<Hash, Vec<Id>>,
    operations: OrdMap<Hash, (Id, Hash)>,
    open_by_person: OrdMap<Id, u32>,
    /// It stays until the next event, so that whoever settled it can read its last state.
    settled: Option<Id>,
}

fn own(agent: Agent, hash: Hash) -> Hash {
    Hash::of(&[agent.person.as_bytes(), agent.client.as_bytes(), &hash.0])
}

/// An administrator's proposals count as those of an agent with no client.
fn agent_of(actor: Actor) -> Agent {
    let person = actor.person().unwrap_or_default();
    actor.agent().unwrap_or(Agent { person, client: Id::nil() })
}

impl Groups {
    pub fn get(&self, id: Id) -> Option<&Arc<Group>> {
        self.by_id.get(&id)
    }

    pub fn of_call(&self, call: Id) -> Option<&Arc<Group>> {
        self.get(self.by_call.get(&call).copied().unwrap_or(call))
    }

    /// Oldest first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Arc<Group>> {
        self.by_id.values()
    }

    /// The agent's group of that name that still takes calls.
    pub fn named(&self, agent: Agent, name: Hash) -> Option<&Arc<Group>> {
        self.get(*self.unsubmitted.get(&own(agent, name))?)
    }

    pub fn uninvestigated(&self, request: Hash) -> Option<Id> {
        self.uninvestigated.get(&request)?.first().copied()
    }

    pub(super) fn open_count(&self, person: Id) -> u32 {
        self.open_by_person.get(&person).copied().unwrap_or(0)
    }

    pub(super) fn require_new(
        &self,
        by: Actor,
        proposal: &Proposal,
        now: Time,
    ) -> Result<(), Refusal> {
        if let Some((id, request)) = proposal.operation.and_then(|it| self.operations.get(&it)) {
            ensure(*request == proposal.request, Refusal::OperationIdConflict)?;
            return Err(Refusal::Duplicate(*id));
        }
        let key = own(agent_of(by), proposal.request);
        match self.open_requests.get(&key).or(self.undelivered.get(&key, now)) {
            Some(id) => Err(Refusal::Duplicate(*id)),
            None => Ok(()),
        }
    }

    pub(crate) fn retire(&mut self, next: &Event) {
        self.undelivered.prune(next.time);
        let Some(id) = self.settled.take_if(|id| *id != next.stream) else { return };
        for call in self.by_id.remove(&id).iter().flat_map(|group| group.calls.iter().skip(1)) {
            self.by_call.remove(&call.id());
        }
    }

    pub(crate) fn apply(&mut self, event: &Event, change: &GroupChange) {
        if let GroupChange::Delivered { request, .. } = change {
            self.undelivered.remove(&own(agent_of(event.actor), *request));
        }
        let before = self.get(event.stream).cloned();
        let mut group = match (&before, change) {
            (Some(group), _) => Group::clone(group),
            (None, GroupChange::Proposed(_)) => Group::opened_by(event),
            (None, _) => return,
        };
        group.apply(event, change);
        for (position, call) in group.calls.iter().enumerate() {
            if call.touched == event.index {
                let old = before.as_ref().and_then(|group| group.calls.get(position));
                self.index_call(&group, old, call, event.time);
            }
        }
        self.index_group(before.as_deref(), &group);
        self.by_id.insert(group.id, group.into());
    }

    fn index_call(&mut self, group: &Group, before: Option<&Call>, call: &Call, now: Time) {
        let (id, request) = (call.id(), call.proposal.request);
        let key = || own(agent_of(group.requester), request);
        if before.is_none() {
            self.open_requests.insert(key(), id);
            self.by_call.extend((id != group.id).then_some((id, group.id)));
            self.operations.extend(call.proposal.operation.map(|key| (key, (id, request))));
        } else if before.is_some_and(|call| call.status.is_open()) && !call.status.is_open() {
            self.open_requests.remove(&key());
            if call.mode == Mode::Open && call.attempt.is_some() && group.name.is_none() {
                self.undelivered.insert(key(), id, now + RETRY_WINDOW);
            }
        }
        if call.awaits_investigation() != before.is_some_and(Call::awaits_investigation) {
            let mut unknown = self.uninvestigated.remove(&request).unwrap_or_default();
            unknown.retain(|other| *other != id);
            unknown.extend(call.awaits_investigation().then_some(id));
            self.uninvestigated.extend((!unknown.is_empty()).then_some((request, unknown)));
        }
    }

    fn index_group(&mut self, before: Option<&Group>, group: &Group) {
        let agent = agent_of(group.requester);
        if before.is_some_and(Group::is_open) != group.is_open() {
            let count = self.open_by_person.entry(agent.person).or_default();
            *count = if group.is_open() { *count + 1 } else { count.saturating_sub(1) };
        }
        let takes_calls = |group: &Group| !group.submitted && group.is_open();
        match (group.name, before.is_some_and(takes_calls), takes_calls(group)) {
            (Some(name), false, true) => drop(self.unsubmitted.insert(own(agent, name), group.id)),
            (Some(name), true, false) => drop(self.unsubmitted.remove(&own(agent, name))),
            _ => {}
        }
        if group.unsettled().is_none() {
            self.settled = Some(group.id);
        }
    }
}

//! How things stood at any moment.

use std::{collections::BTreeMap, sync::Arc};

use countersign_aggregates::{
    Change, Hash, Id, Mode, Refusal, State, Time,
    control::{ControlChange, Target},
    group::{Call, Finding, Group, Outcome, Status},
    scopes::Scopes,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Log, Names, Result, Spool, story,
    verify::{Followed, Moment, Step, follow},
};

/// People appear by name where the log has contents, and else by id.
#[derive(Debug, Serialize)]
pub struct Past {
    /// How many events there had been.
    pub events: u64,
    pub time: String,
    pub generation: u64,
    /// That generation's contents.
    pub policy: Option<Value>,
    pub stops: Vec<Target>,
    pub people: Vec<Authority>,
    /// What was open, or awaited an investigation. Oldest first.
    pub queue: Vec<ProposalState>,
}

#[derive(Debug, Serialize)]
pub struct Authority {
    pub id: Id,
    pub name: String,
    pub scopes: Scopes,
    pub disabled: bool,
    pub passkeys: usize,
    pub has_code: bool,
    pub agents: Vec<AgentAuthority>,
}

#[derive(Debug, Serialize)]
pub struct AgentAuthority {
    pub token: Id,
    pub client: String,
    pub scopes: Scopes,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ProposalState {
    pub id: Id,
    pub status: Status,
    pub group: Id,
    pub upstream: String,
    pub action: String,
    pub requester: String,
    pub proposed_at: String,
    pub mode: Mode,
    /// The requirement, in words.
    pub needs: String,
    pub digest: Hash,
    pub approvers: Vec<String>,
    pub attempt: Option<Id>,
    pub outcome: Option<Outcome>,
    pub finding: Option<Finding>,
}

impl ProposalState {
    fn of(group: &Group, call: &Call, now: Time, names: &Names) -> Self {
        Self {
            id: call.id(),
            status: group.status_at(call, now),
            group: group.id,
            upstream: call.proposal.upstream.clone(),
            action: call.proposal.action.clone(),
            requester: names.actor(call.proposed_by),
            proposed_at: call.proposed_at.to_string(),
            mode: call.mode,
            needs: story::needs(&call.proposal.requirement),
            digest: call.digest(),
            approvers: call.votes.iter().map(|vote| names.person(vote.person)).collect(),
            attempt: call.attempt.map(|attempt| attempt.id),
            outcome: call.outcome,
            finding: call.finding,
        }
    }
}

/// Gives each group once, in its last state.
#[derive(Default)]
pub(super) struct Endings {
    /// An unknown outcome can be investigated again after its group has ended.
    held_back: BTreeMap<Id, Arc<Group>>,
}

impl Endings {
    /// The group that this event made final.
    pub fn after<'a>(&mut self, step: &'a Step) -> Option<&'a Arc<Group>> {
        if let (Change::Group(note), Some(group)) =
            (&step.event.change, self.held_back.get_mut(&step.event.stream))
        {
            Arc::make_mut(group).apply(step.event, note);
        }
        let group = step.settled()?;
        if group.with_status(Status::Unknown).next().is_none() {
            return Some(group);
        }
        self.held_back.insert(group.id, group.clone());
        None
    }

    pub fn rest<'a>(&'a self, state: &'a State) -> impl Iterator<Item = &'a Arc<Group>> {
        self.held_back.values().chain(state.groups.iter().filter(|it| it.unsettled().is_some()))
    }
}

pub fn at(log: &Log, moment: Moment) -> Result<Past> {
    replay(log, moment, |_, _, _| Ok(()))
}

/// As [`at`], with every proposal made by then, as it then stood. Those that had ended come first.
pub fn with_proposals(log: &Log, moment: Moment) -> Result<(Past, Spool<ProposalState>)> {
    let mut all = Spool::new()?;
    let past = replay(log, moment, |group, now, names| {
        group.calls.iter().try_for_each(|it| all.push(&ProposalState::of(group, it, now, names)))
    })?;
    Ok((past, all))
}

fn replay(
    log: &Log,
    moment: Moment,
    mut each: impl FnMut(&Group, Time, &Names) -> Result<()>,
) -> Result<Past> {
    let (mut endings, mut policy) = (Endings::default(), None);
    let Followed { state, names, .. } = follow(log, moment, &|_| false, |step| {
        if let Change::Control(ControlChange::GenerationStarted { .. }) = step.event.change {
            policy = step.content.parse(step.event)?;
        }
        endings.after(step).map_or(Ok(()), |group| each(group, step.event.time, step.names))
    })?;
    let now = match moment {
        Moment::Time(time) => time,
        Moment::Index(index) if index < log.head.size => state.time,
        Moment::Index(index) => Err(Refusal::invalid(format!(
            "There is no event {index}: the log has {} events, counted from 0.",
            log.head.size
        )))?,
    };
    let mut queue = Vec::new();
    for group in endings.rest(&state) {
        each(group, now, &names)?;
        let waiting = |it: &&Call| group.status_at(it, now).is_open() || it.awaits_investigation();
        let calls = group.calls.iter().filter(waiting);
        queue.extend(calls.map(|call| ProposalState::of(group, call, now, &names)));
    }
    Ok(Past {
        events: state.size,
        time: now.to_string(),
        generation: state.control.generation,
        policy,
        stops: state.control.stops.iter().map(|stop| stop.target.clone()).collect(),
        people: authorities(&state, now, &names),
        queue,
    })
}

fn authorities(state: &State, now: Time, names: &Names) -> Vec<Authority> {
    let mut agents = BTreeMap::<_, Vec<_>>::new();
    for token in state.accounts.tokens(now) {
        let client = names.client(token.actor()).map_or(token.agent.client.to_string(), Into::into);
        let agent = AgentAuthority { token: token.id, client, scopes: token.scopes.clone() };
        agents.entry(token.agent.person).or_default().push(agent);
    }
    let people = state.accounts.people().map(|person| Authority {
        id: person.id,
        name: names.person(person.id),
        scopes: person.scopes.clone(),
        disabled: person.disabled,
        passkeys: person.passkeys.len(),
        has_code: person.totp.is_some(),
        agents: agents.remove(&person.id).unwrap_or_default(),
    });
    people.collect()
}

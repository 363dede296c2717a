//! What can be asked of the ledger, and the event that each request would become.

use crate::{
    Actor, Change, Hash, Id, Period, State, Time,
    account::{AccountChange, step_up},
    control::ControlChange,
    custody::CustodyChange,
    group::{Attempt, GroupChange, Outcome, Proposal, Seen, Start, Status},
    requirement::Mode,
};

/// How long the process that started an execution has to begin sending.
const SEND_WITHIN: Period = Period::seconds(5);
/// Time to record an answer that came at the last moment.
const RECORD_WITHIN: Period = Period::seconds(2);

#[derive(Clone, Debug)]
pub struct Command {
    pub actor: Actor,
    pub stream: Id,
    pub content: Option<Hash>,
    pub intent: Intent,
}

/// Most commands state their event outright. The others leave some facts to the state.
#[derive(Clone, Debug)]
pub enum Intent {
    Record(Change),
    Propose(Box<Proposal>),
    Vote(Vec<Seen>),
    Start(Launch),
    Finish { call: Id, attempt: Id, outcome: Outcome },
}

#[derive(Clone, Debug)]
pub struct Launch {
    pub call: Seen,
    pub attempt: Id,
    pub fingerprint: Option<Hash>,
    pub definition: Hash,
    pub generation: u64,
    pub then: Vec<Id>,
    /// The longest that the upstream may take.
    pub timeout: Period,
}

impl Command {
    pub fn new(actor: Actor, stream: Id, intent: impl Into<Intent>) -> Self {
        Self { actor, stream, content: None, intent: intent.into() }
    }

    /// The stream and the facts of the event that this asks for. Whether it is allowed is for
    /// `check` to say.
    pub(crate) fn resolve(self, state: &State, now: Time) -> (Id, Change) {
        let Self { actor, stream, intent, .. } = self;
        let group = state.groups.get(stream);
        let change = match intent {
            Intent::Record(change) => return (stream, change),
            Intent::Propose(proposal) => return propose(state, actor, *proposal),
            Intent::Vote(calls) => {
                let binding = step_up::for_approving(&calls);
                let proof = state.accounts.step_up(actor, binding, now).map(|proof| proof.index);
                let approved = group.map(|group| group.completed_by(&calls, actor, state));
                GroupChange::Voted { calls, proof, approved: approved.unwrap_or_default() }
            }
            Intent::Start(launch) => GroupChange::ExecutionStarted(launch.start_at(now)),
            Intent::Finish { call, attempt, outcome } => {
                let status = group.and_then(|group| group.call(call).ok()).map(|call| call.status);
                match status {
                    Some(Status::Executing) => {
                        GroupChange::ExecutionFinished { call, attempt, outcome }
                    }
                    _ => GroupChange::AnsweredLate { call, attempt, outcome },
                }
            }
        };
        (stream, Change::Group(change))
    }
}

fn propose(state: &State, actor: Actor, mut proposal: Proposal) -> (Id, Change) {
    proposal.repeats = state.groups.uninvestigated(proposal.request);
    if proposal.repeats.is_some() {
        proposal.requirement.mode = proposal.requirement.mode.max(Mode::Approve);
    }
    let named = actor.agent().zip(proposal.group_name);
    let joined = named.and_then(|(agent, name)| state.groups.named(agent, name));
    let stream = joined.map_or(proposal.id, |group| group.id);
    (stream, Change::Group(GroupChange::Proposed(proposal.into())))
}

impl Launch {
    pub fn start_at(self, now: Time) -> Start {
        let send_by = now + SEND_WITHIN;
        let unknown_after = send_by + self.timeout + RECORD_WITHIN;
        Start {
            call: self.call,
            attempt: Attempt { id: self.attempt, send_by, unknown_after },
            fingerprint: self.fingerprint,
            definition: self.definition,
            generation: self.generation,
            then: self.then,
        }
    }
}

macro_rules! recorded {
    ($($area:ident($change:ty)),*) => {$(
        impl From<$change> for Intent {
            fn from(change: $change) -> Self {
                Self::Record(Change::$area(change))
            }
        }
    )*};
}

recorded!(
    Group(GroupChange),
    Account(AccountChange),
    Control(ControlChange),
    Custody(CustodyChange),
    Read(crate::Read)
);

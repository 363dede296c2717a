//! Who may see, review and vote for a call, as things stand now.

use super::{Call, Group, Seen, Status};
use crate::{Actor, Id, Mode, Refusal, State, Time, account::Person, ensure};

impl Call {
    /// Whether the person may look at it, reject it, revoke it and investigate it.
    pub fn has_reviewer(&self, person: &Person) -> bool {
        !person.disabled && self.proposal.requirement.admits(person.subject, &person.scopes)
    }

    /// Whether the person's vote would count.
    pub fn require_standing(&self, person: &Person) -> Result<(), Refusal> {
        ensure(self.has_reviewer(person), Refusal::NotEligible)?;
        let own = self.proposed_by.person() == Some(person.id);
        ensure(!(own && self.proposal.requirement.bars_requester()), Refusal::SelfApproval)
    }

    /// An agent sees its own calls. A person sees their agents' calls, and those they may review.
    pub fn is_visible_to(&self, actor: Actor, state: &State) -> bool {
        self.belongs_to(actor)
            || state.accounts.signed_in(actor).is_ok_and(|person| self.has_reviewer(person))
    }

    pub fn belongs_to(&self, actor: Actor) -> bool {
        match actor {
            Actor::Agent { .. } => actor.agent() == self.proposed_by.agent(),
            Actor::Person { person, .. } => Some(person) == self.proposed_by.person(),
            Actor::System | Actor::Operator => false,
        }
    }

    /// Whether its requester could still propose it. An agent that acts on it now may hold a
    /// newer token than the one that proposed.
    pub fn require_requester(&self, actor: Actor, state: &State, now: Time) -> Result<(), Refusal> {
        let requester = if actor.agent().is_some() { actor } else { self.proposed_by };
        let person = requester.person().and_then(|id| state.accounts.person(id));
        let scopes = &self.proposal.requirement.requester_scopes;
        let authorised = state.accounts.require_scopes(requester, scopes, now).is_ok();
        ensure(authorised && person.is_some_and(|it| !it.disabled), Refusal::RequesterLostAuthority)
    }

    /// Whether the votes of those who still have standing, with one more if given, are enough.
    pub fn has_quorum(&self, also: Option<Id>, state: &State) -> bool {
        let voters = self.votes.iter().map(|vote| vote.person).chain(also);
        let people = voters.filter_map(|id| state.accounts.person(id));
        let standing = people.filter(|person| self.require_standing(person).is_ok());
        let subjects: Vec<_> = standing.map(|person| person.subject).collect();
        self.proposal.requirement.is_met_by(&subjects)
    }
}

impl Group {
    /// Why the person cannot vote for this call now, step-up aside.
    pub fn require_votable(&self, call: &Call, person: &Person, now: Time) -> Result<(), Refusal> {
        call.require_standing(person)?;
        self.require_awaiting(call, Mode::Approve, now)?;
        ensure(call.votes.iter().all(|vote| vote.person != person.id), Refusal::AlreadyVoted)
    }

    pub(super) fn require_awaiting(
        &self,
        call: &Call,
        mode: Mode,
        now: Time,
    ) -> Result<(), Refusal> {
        ensure(call.status != Status::Preparing, Refusal::GroupNotReady)?;
        self.require_status(call, &[Status::Pending], now)?;
        ensure(call.mode == mode, Refusal::WrongMode)?;
        ensure(!self.is_held(), Refusal::GroupHeld)?;
        ensure(call.draft_passed(), Refusal::DraftNotPassed)
    }

    /// The calls whose requirement this vote would complete.
    pub(crate) fn completed_by(&self, calls: &[Seen], voter: Actor, state: &State) -> Vec<Id> {
        let calls = calls.iter().filter_map(|seen| self.call(seen.id).ok());
        calls.filter(|call| call.has_quorum(voter.person(), state)).map(Call::id).collect()
    }
}

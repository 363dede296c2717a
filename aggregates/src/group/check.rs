//! Whether each event of a group was allowed.

use std::collections::BTreeSet;

use super::{CALLS_MAX, Call, Group, GroupChange, Proposal, Seen, Start, Status};
use crate::{
    Actor, Event, Id, Mode, Refusal, State, StepUpLevel, Time, account::step_up,
    control::OWN_UPSTREAM, ensure,
};

const WAITING: &[Status] = &[Status::Preparing, Status::Pending, Status::Approved];

impl State {
    pub(crate) fn check_group(&self, event: &Event, change: &GroupChange) -> Result<(), Refusal> {
        match (change, self.groups.get(event.stream)) {
            (GroupChange::Proposed(proposal), _) => self.check_proposal(event, proposal),
            (_, Some(group)) => group.check(self, event.actor, change, event.time),
            // Its group has left live state. The server checked it against the group's history.
            (_, None) => ensure(change.is_note(), Refusal::NotFound("open proposal")),
        }
    }

    fn check_proposal(&self, event: &Event, proposal: &Proposal) -> Result<(), Refusal> {
        let requirement = &proposal.requirement;
        ensure(event.content.is_some(), Refusal::MalformedEvent("it has no request"))?;
        if proposal.upstream == OWN_UPSTREAM {
            self.require_admin(event.actor, event.time)?;
            let reviewed = requirement.mode == Mode::Approve && requirement.bars_requester();
            ensure(reviewed, Refusal::GovernanceRequired)?;
        } else {
            ensure(event.actor.agent().is_some(), Refusal::WrongActor)?;
        }
        self.accounts.require_scopes(event.actor, &requirement.requester_scopes, event.time)?;
        ensure(proposal.generation == self.control.generation, Refusal::GenerationMoved)?;
        ensure(requirement.mode != Mode::Off, Refusal::ActionOff(proposal.action.clone()))?;
        self.groups.require_new(event.actor, proposal, event.time)?;
        self.control.require_running(&proposal.upstream, event.actor.agent())?;
        ensure(
            proposal.repeats == self.groups.uninvestigated(proposal.request)
                && (proposal.repeats.is_none() || requirement.mode == Mode::Approve),
            Refusal::MalformedEvent("a repeat of an unknown outcome needs review"),
        )?;
        let named = event.actor.agent().zip(proposal.group_name);
        let joined = named.and_then(|(agent, name)| self.groups.named(agent, name));
        ensure(
            event.stream == joined.map_or(proposal.id, |group| group.id)
                && self.groups.of_call(proposal.id).is_none(),
            Refusal::MalformedEvent("its id or its group is not its own"),
        )?;
        let limit = self.control.settings.active_per_requester;
        let active = self.groups.open_count(event.actor.person().unwrap_or_default());
        match joined {
            Some(group) => ensure(group.calls.len() < CALLS_MAX, Refusal::GroupFull),
            None => ensure(active < limit, Refusal::TooManyActive(limit)),
        }
    }
}

impl Group {
    /// The rules for everything but a proposal. It serves for a group read from history too.
    pub fn check(
        &self,
        state: &State,
        actor: Actor,
        change: &GroupChange,
        now: Time,
    ) -> Result<(), Refusal> {
        use GroupChange as C;
        let named = change.calls();
        let whole = matches!(change, C::Submitted | C::Abandoned { .. });
        let distinct =
            named.len() < 2 || named.iter().collect::<BTreeSet<_>>().len() == named.len();
        if !distinct || (named.is_empty() && !whole) {
            return Err(Refusal::invalid("Choose at least one call, and name each once."));
        }
        for &id in &named {
            let call = self.call(id)?;
            let visible = actor.person().is_none() || call.is_visible_to(actor, state);
            ensure(visible, Refusal::NotFound("proposal"))?;
            self.check_call(state, actor, change, call, now)?;
        }
        match change {
            C::Submitted => self.check_submission(actor, now),
            C::Voted { calls, proof, approved } => {
                self.check_vote(state, actor, calls, *proof, now)?;
                ensure(*approved == self.completed_by(calls, actor, state), Refusal::QuorumNotMet)
            }
            C::Confirmed { calls } => calls.iter().try_for_each(|seen| self.require_seen(seen)),
            C::ExecutionStarted(start) => self.check_order(start, now),
            C::Abandoned { .. } => ensure(actor == Actor::Operator, Refusal::WrongActor),
            _ => Ok(()),
        }
    }

    fn check_call(
        &self,
        state: &State,
        actor: Actor,
        change: &GroupChange,
        call: &Call,
        now: Time,
    ) -> Result<(), Refusal> {
        use GroupChange as C;
        let is = |allowed: &[Status]| self.require_status(call, allowed, now);
        let by_system = ensure(actor == Actor::System, Refusal::WrongActor);
        let by_agent = ensure(actor.agent().is_some(), Refusal::WrongActor);
        let by_reviewer =
            || ensure(call.has_reviewer(state.accounts.signed_in(actor)?), Refusal::NotEligible);
        let of_attempt = |id: &Id| {
            let same = call.attempt.is_some_and(|attempt| attempt.id == *id);
            ensure(same, Refusal::MalformedEvent("it names another attempt"))
        };
        match change {
            C::Proposed(_) | C::Submitted | C::Abandoned { .. } => Ok(()),
            C::Drafted { .. } | C::DraftIgnored { .. } => {
                by_system.and(is(WAITING))?;
                ensure(call.proposal.has_draft, Refusal::MalformedEvent("it has no draft method"))?;
                ensure(!self.queue.contains(&call.id()), Refusal::GroupBusy)
            }
            C::Voted { .. } => self.require_votable(call, state.accounts.signed_in(actor)?, now),
            C::Confirmed { .. } => by_agent.and(self.require_awaiting(call, Mode::Confirm, now)),
            C::Rejected { .. } => by_reviewer().and(is(&[Status::Pending])),
            C::Revoked { .. } => by_reviewer().and(is(&[Status::Approved])),
            C::Cancelled { .. } => {
                ensure(call.belongs_to(actor), Refusal::WrongActor).and(is(WAITING))
            }
            C::Expired { .. } => {
                by_system.and(ensure(self.has_expired(call, now), Refusal::NotDue))
            }
            C::Voided { .. } => by_system.and(is(WAITING)),
            C::Returned { .. } => by_system.and(is(&[Status::Approved])),
            C::ExecutionStarted(start) => self.check_start(state, actor, call, start, now),
            C::ExecutionFinished { attempt, .. } => {
                by_system.and(is(&[Status::Executing])).and(of_attempt(attempt))
            }
            C::ExecutionLost { .. } => by_system.and(ensure(call.is_lost(now), Refusal::NotDue)),
            C::AnsweredLate { attempt, .. } => {
                by_system.and(is(&[Status::Unknown])).and(of_attempt(attempt))
            }
            // Its reviewers may all have left.
            C::Investigated { .. } if actor == Actor::Operator => is(&[Status::Unknown]),
            C::Investigated { .. } => by_reviewer().and(is(&[Status::Unknown])),
            C::Explained { .. } => {
                by_agent?;
                // Words that came after a vote would look like what the voter read.
                let voted_on = call.status.is_open() && !call.votes.is_empty();
                ensure(!voted_on, Refusal::WrongStatus(call.status))
            }
            C::Delivered { request, .. } => {
                by_agent?;
                let ended = !call.status.is_open() && *request == call.proposal.request;
                ensure(ended, Refusal::WrongStatus(call.status))
            }
        }
    }

    fn require_seen(&self, seen: &Seen) -> Result<(), Refusal> {
        ensure(self.call(seen.id)?.digest() == seen.digest, Refusal::DigestMismatch)
    }

    fn check_submission(&self, actor: Actor, now: Time) -> Result<(), Refusal> {
        let own = actor.agent().is_some() && actor.agent() == self.requester.agent();
        ensure(own && !self.submitted && self.is_open(), Refusal::NotFound("open group"))?;
        self.with_status(Status::Preparing).try_for_each(|call| {
            self.require_status(call, WAITING, now)?;
            ensure(call.draft_passed(), Refusal::GroupNotReady)
        })
    }

    fn check_vote(
        &self,
        state: &State,
        voter: Actor,
        calls: &[Seen],
        proof: Option<u64>,
        now: Time,
    ) -> Result<(), Refusal> {
        let mut needed = StepUpLevel::None;
        for seen in calls {
            self.require_seen(seen)?;
            needed = needed.max(self.call(seen.id)?.proposal.requirement.step_up);
        }
        if proof.is_none() {
            return ensure(needed == StepUpLevel::None, Refusal::StepUpRequired);
        }
        let held = state.accounts.step_up(voter, step_up::for_approving(calls), now);
        let held = held.filter(|held| Some(held.index) == proof).ok_or(Refusal::StepUpRequired)?;
        ensure(held.level >= needed, Refusal::PasskeyRequired)
    }

    fn check_start(
        &self,
        state: &State,
        actor: Actor,
        call: &Call,
        start: &Start,
        now: Time,
    ) -> Result<(), Refusal> {
        self.require_status(call, &[Status::Approved], now)?;
        let may_start = match actor {
            Actor::Agent { .. } => true,
            Actor::Person { .. } => call.has_reviewer(state.accounts.signed_in(actor)?),
            Actor::System => call.runs_by_itself() || !self.queue.is_empty(),
            Actor::Operator => false,
        };
        ensure(may_start, Refusal::WrongActor)?;
        ensure(!self.is_held(), Refusal::GroupHeld)?;
        ensure(!call.awaits_others, Refusal::GroupNotReady)?;
        ensure(self.with_status(Status::Executing).next().is_none(), Refusal::GroupBusy)?;
        ensure(start.generation == state.control.generation, Refusal::GenerationMoved)?;
        self.require_seen(&start.call)?;
        let unmoved = start.fingerprint == call.fingerprint()
            && start.definition == call.proposal.definition
            && call.draft_passed();
        ensure(unmoved, Refusal::DigestMismatch)?;
        state.control.require_running(&call.proposal.upstream, call.proposed_by.agent())?;
        call.require_requester(actor, state, now)?;
        ensure(call.mode != Mode::Approve || call.has_quorum(None, state), Refusal::QuorumNotMet)
    }

    /// A run goes through approved calls in the order in which they were proposed.
    fn check_order(&self, start: &Start, now: Time) -> Result<(), Refusal> {
        let run: Vec<_> = [start.call.id].into_iter().chain(start.then.iter().copied()).collect();
        if !self.queue.is_empty() {
            return ensure(run == self.queue, Refusal::GroupBusy);
        }
        let in_order = self.calls.iter().filter(|call| run.contains(&call.id()));
        in_order
            .clone()
            .try_for_each(|call| self.require_status(call, &[Status::Approved], now))?;
        ensure(
            in_order.map(Call::id).eq(run.iter().copied()),
            Refusal::MalformedEvent("its calls are out of order"),
        )
    }
}

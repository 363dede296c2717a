//! From approval to a started execution: every check again, every draft again, then the start.

use std::sync::Arc;

use countersign_aggregates::{
    Actor, Id, Launch, Period, Refusal, State,
    control::OWN_UPSTREAM,
    ensure,
    group::{Call, Group, GroupChange, ReturnCause, Status},
};
use futures::{StreamExt, TryStreamExt, stream};

use super::{
    Action, Catalog, Gateway, Upstream,
    draft::Drafted,
    records::RequestRecord,
    send::{Permit, Ready},
};
use crate::ledger::{Decision, Entry, Error, Recorded, new_id};

const DRAFTS_AT_ONCE: usize = 4;

/// What is to be recorded for a group's approved calls.
pub struct Plan {
    /// A start, or else the reasons why nothing is sent.
    entries: Vec<Entry>,
    calls: Vec<Ready>,
}

impl Plan {
    fn halt(entries: impl IntoIterator<Item = Entry>) -> Self {
        Self { entries: entries.into_iter().collect(), calls: Vec::new() }
    }
}

/// How a proposal's action stands in this process.
pub enum Standing {
    /// None for a change of our own policy.
    Current(Option<Arc<Action>>),
    Changed,
}

impl Gateway {
    /// Sends the group's approved calls if all is still as it was approved. The caller holds the
    /// group's lock.
    pub(super) async fn execute(&self, group: Id, starter: Actor) -> Result<(), Error> {
        let state = &self.ledger.sync().await?.state;
        let Some(group) = state.groups.get(group) else { return Ok(()) };
        let plan = self.plan(state, group, starter).await?;
        let (mut decisions, permit) = self.commit_plan(None, plan).await?;
        match (permit, decisions.pop()) {
            (Some(permit), _) => self.send_all(permit).await.map(drop),
            (None, Some(Err(refusal))) => Err(refusal.into()),
            (None, _) => Ok(()),
        }
    }

    /// Records the plan, after `first` and in the same commit. Only a start that is in the log
    /// yields a permit.
    pub(super) async fn commit_plan(
        &self,
        first: Option<Entry>,
        plan: Plan,
    ) -> Result<(Vec<Decision>, Option<Permit>), Error> {
        let Plan { entries, calls } = plan;
        let decisions = self.ledger.record_all(first.into_iter().chain(entries).collect()).await?;
        let started: Option<&Recorded> =
            decisions.last().and_then(|decision| decision.as_ref().ok());
        let permit = started.and_then(|started| Permit::for_start(started, calls));
        Ok((decisions, permit))
    }

    pub(super) async fn plan(
        &self,
        state: &State,
        group: &Group,
        starter: Actor,
    ) -> Result<Plan, Error> {
        let approved: Vec<_> = group.with_status(Status::Approved).collect();
        let ids = |calls: &[&Call]| calls.iter().map(|call| call.id()).collect::<Vec<_>>();
        let system = |change| Entry::new(Actor::System, group.id, change);
        let returned = |calls: Vec<Id>, cause| {
            (!calls.is_empty()).then(|| system(GroupChange::Returned { calls, cause }))
        };
        ensure(group.queue.is_empty(), Refusal::GroupBusy)?;
        if !self.still_have_quorum(state, group, starter)? {
            return Ok(Plan::halt(returned(ids(&approved), ReturnCause::VoterLostStanding)));
        }
        let Some(first) = approved.first() else { return Ok(Plan::halt(Vec::new())) };
        if let (None, Some(token)) = (starter.agent(), first.proposed_by.token()) {
            self.admit(token)?;
        }
        let mut actions = Vec::new();
        for call in &approved {
            match self.standing(call, true).await? {
                Standing::Current(action) => actions.push(action),
                Standing::Changed => {
                    let others = ids(&approved).into_iter().filter(|id| *id != call.id()).collect();
                    let voided = system(GroupChange::Voided { calls: vec![call.id()] });
                    return Ok(Plan::halt(
                        [voided].into_iter().chain(returned(others, ReturnCause::Interrupted)),
                    ));
                }
            }
        }
        let catalog = self.catalog(state).await?;
        let drafts: Vec<_> = approved
            .iter()
            .zip(actions)
            .map(|(call, action)| self.ready(&catalog, call, action))
            .collect();
        let calls: Vec<Ready> = stream::iter(drafts).buffered(DRAFTS_AT_ONCE).try_collect().await?;
        let (moved, unmoved): (Vec<_>, Vec<_>) = calls.iter().partition(|ready| ready.has_moved());
        if !moved.is_empty() {
            let drafts = moved
                .iter()
                .flat_map(|it| Some(it.drafted.as_ref()?.entry(self, group.id, it.call.id())));
            let mut entries = drafts.collect::<Result<Vec<_>, _>>()?;
            entries.extend(returned(
                unmoved.iter().map(|it| it.call.id()).collect(),
                ReturnCause::DraftMoved,
            ));
            return Ok(Plan::halt(entries));
        }
        let start =
            Ready::start_entry(&calls, group.id, starter).ok_or(Refusal::NotFound("proposal"))?;
        Ok(Plan { entries: vec![start], calls })
    }

    /// Refuses if anything else would stop one of the group's approved calls from starting.
    fn still_have_quorum(
        &self,
        state: &State,
        group: &Group,
        starter: Actor,
    ) -> Result<bool, Refusal> {
        let (generation, now) = (state.control.generation, self.ledger.now().max(state.time));
        state.accounts.authenticate(starter, now)?;
        for call in group.with_status(Status::Approved) {
            let start = launch(call, generation, Vec::new(), Period(0)).start_at(now);
            match group.check(state, starter, &GroupChange::ExecutionStarted(start), now) {
                Err(Refusal::QuorumNotMet) => return Ok(false),
                checked => checked?,
            }
        }
        Ok(true)
    }

    async fn ready(
        &self,
        catalog: &Catalog,
        call: &Call,
        action: Option<Arc<Action>>,
    ) -> Result<Ready, Error> {
        let request: RequestRecord = self.ledger.live_content(call.request).await?;
        let drafted = match &action {
            Some(action) if action.has_draft() => {
                Some(self.draft(catalog, action, &request, call.id()).await?)
            }
            Some(_) => None,
            None => Some(Box::pin(self.draft_change(&request)).await?),
        };
        Ok(Ready { call: call.clone(), action, request, drafted, generation: catalog.generation })
    }

    /// A proposal is judged changed only against what its upstream offers at this moment, since
    /// another replica may have seen a newer offer than ours.
    pub(super) async fn standing(
        &self,
        call: &Call,
        about_to_send: bool,
    ) -> Result<Standing, Error> {
        let proposal = &call.proposal;
        let (upstream, name) = (&proposal.upstream, &proposal.action);
        let catalog = self.current_catalog().await?;
        if upstream == OWN_UPSTREAM {
            let current = proposal.generation == catalog.generation;
            return Ok(if current { Standing::Current(None) } else { Standing::Changed });
        }
        if !catalog.policy.publishes(upstream, name) {
            return Ok(Standing::Changed);
        }
        let same = |catalog: &Catalog| {
            let action =
                catalog.get(upstream, name).filter(|it| it.definition == proposal.definition);
            action
                .filter(|it| proposal.requirement.requester_scopes.covers(&it.draft_scopes))
                .cloned()
        };
        let mut action = same(&catalog);
        // An MCP server can change a tool and not say so.
        let silent =
            about_to_send && matches!(self.upstreams.get(upstream), Some(Upstream::Backend(_)));
        if action.is_none() || silent {
            ensure(
                self.upstreams.contains_key(upstream),
                Refusal::GenerationDiffers(name.clone()),
            )?;
            Box::pin(self.refresh(upstream)).await.map_err(Refusal::UpstreamUnavailable)?;
            let catalog = self.current_catalog().await?;
            if let Some(differs @ Refusal::GenerationDiffers(_)) =
                catalog.get(upstream, name).and_then(|it| it.blocked.clone())
            {
                return Err(differs.into());
            }
            action = same(&catalog);
        }
        action.iter().try_for_each(|action| action.require_callable())?;
        Ok(action.map_or(Standing::Changed, |action| Standing::Current(Some(action))))
    }

    /// Runs a waiting proposal's draft again, for its requester or a reviewer.
    pub async fn draft_again(&self, actor: Actor, id: Id) -> Result<(), Error> {
        self.detached(|gateway| async move {
            let history = gateway.proposal_history(actor, id).await?;
            let (group, call) = (&history.group, history.group.call(id)?);
            let drafted = GroupChange::Drafted { call: id, fingerprint: None };
            group.check(&history.state, Actor::System, &drafted, gateway.ledger.now())?;
            history
                .state
                .control
                .require_running(&call.proposal.upstream, call.proposed_by.agent())?;
            call.require_requester(actor, &history.state, gateway.ledger.now())?;
            let entry = match gateway.standing(call, false).await? {
                Standing::Changed => {
                    Entry::new(Actor::System, group.id, GroupChange::Voided { calls: vec![id] })
                }
                Standing::Current(action) => {
                    let ready =
                        gateway.ready(&*gateway.current_catalog().await?, call, action).await?;
                    let drafted: Drafted = ready.drafted.ok_or(Refusal::WrongMode)?;
                    drafted.entry(&gateway, group.id, id)?
                }
            };
            gateway.ledger.record(entry).await.map(drop)
        })
        .await
    }
}

/// The start of `call`, on a draft that has been found unmoved.
pub fn launch(call: &Call, generation: u64, then: Vec<Id>, timeout: Period) -> Launch {
    Launch {
        call: call.seen(),
        attempt: new_id(),
        fingerprint: call.fingerprint(),
        definition: call.proposal.definition,
        generation,
        then,
        timeout,
    }
}

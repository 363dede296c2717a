//! A person's decision on some of a group's calls.

use std::{sync::Arc, time::Duration};

use countersign_aggregates::{
    Actor, Change, Hash, Id, Intent, Refusal, State, ensure,
    group::{Finding, Group, GroupChange, Seen, Status},
};
use serde::Deserialize;

use super::{Gateway, records::Words};
use crate::ledger::{Entry, Error, Recorded};

/// How long a decision's answer waits for the outcome of what it sent.
const OUTCOME_WITHIN: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Approved,
    Rejected,
    Revoked,
    Cancelled,
    Investigated,
}

#[derive(Clone, Debug, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Chosen {
    #[schemars(with = "String", extend("format" = "uuid"))]
    pub id: Id,
    /// Needed to approve.
    pub digest: Option<Hash>,
    /// The target as the reviewer typed it, where a rule asks for that.
    pub typed: Option<String>,
}

#[derive(Clone, Debug, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Decision {
    pub decision: Verdict,
    pub reason: String,
    pub calls: Vec<Chosen>,
    pub outcome: Option<Finding>,
    /// Sends what this approves, without waiting for its agent to resume it.
    #[serde(default)]
    pub send_now: bool,
}

/// The one part of a request's record that a vote needs.
#[derive(Deserialize)]
struct Targeted {
    target: Option<String>,
}

impl Chosen {
    pub fn seen(&self) -> Result<Seen, Refusal> {
        let digest = self
            .digest
            .ok_or_else(|| Refusal::invalid("To approve, give the digest of what you saw."))?;
        Ok(Seen { id: self.id, digest })
    }
}

impl Gateway {
    /// Records the decision, sends what it releases, and returns the group as it then stands.
    pub async fn decide(&self, actor: Actor, decision: Decision) -> Result<Arc<Group>, Error> {
        ensure(actor.session().is_some(), Refusal::SessionRequired)?;
        let reason = self.ledger.seal(&Words::new("The reason", &decision.reason)?)?;
        let calls: Vec<_> = decision.calls.iter().map(|chosen| chosen.id).collect();
        let first = *calls.first().ok_or_else(|| Refusal::invalid("Choose at least one call."))?;
        let changes = match decision.decision {
            Verdict::Approved => {
                return self
                    .detached(|gateway| async move {
                        gateway.approve(actor, first, decision, reason).await
                    })
                    .await;
            }
            Verdict::Rejected => vec![GroupChange::Rejected { calls }],
            Verdict::Revoked => vec![GroupChange::Revoked { calls }],
            Verdict::Cancelled => vec![GroupChange::Cancelled { calls }],
            Verdict::Investigated => {
                let finding = decision.outcome.ok_or_else(|| {
                    Refusal::invalid(
                        "An investigation needs an outcome: applied, not_applied or uncertain.",
                    )
                })?;
                calls.into_iter().map(|call| GroupChange::Investigated { call, finding }).collect()
            }
        };
        Box::pin(self.change_group(actor, first, changes, Some(reason))).await
    }

    /// Records changes to the group of proposal `id`, which may have left live state.
    pub(super) async fn change_group(
        &self,
        actor: Actor,
        id: Id,
        changes: Vec<GroupChange>,
        words: Option<Arc<crate::ledger::keys::Sealed>>,
    ) -> Result<Arc<Group>, Error> {
        let history = self.proposal_history(actor, id).await?;
        let mut group = Group::clone(&history.group);
        changes
            .iter()
            .try_for_each(|change| group.check(&history.state, actor, change, self.ledger.now()))?;
        let entries = changes
            .iter()
            .map(|change| Entry::new(actor, group.id, change.clone()).with(words.clone()));
        for (decision, change) in
            self.ledger.record_all(entries.collect()).await?.into_iter().zip(&changes)
        {
            let Recorded { event, group: live } = decision?;
            match live {
                Some(live) => group = Arc::unwrap_or_clone(live),
                None => group.apply(&event, change),
            }
        }
        Ok(group.into())
    }

    async fn approve(
        &self,
        actor: Actor,
        first: Id,
        decision: Decision,
        reason: Arc<crate::ledger::keys::Sealed>,
    ) -> Result<Arc<Group>, Error> {
        let seen: Vec<_> = decision.calls.iter().map(Chosen::seen).collect::<Result<_, _>>()?;
        let rehearse = |state: &State| {
            let group = state.groups.of_call(first).ok_or(Refusal::NotFound("open proposal"))?;
            let vote = Entry::new(actor, group.id, Intent::Vote(seen.clone())).with(reason.clone());
            let (event, mut group) = (self.ledger.rehearse(state, &vote)?, Group::clone(group));
            if let Change::Group(voted) = &event.change {
                group.apply(&event, voted);
            }
            Ok((vote, state.clone(), group))
        };
        let (vote, state, group) = match self.ledger.consult(rehearse).await {
            Err(Error::Refused(Refusal::NotFound(_))) => {
                return Err(Box::pin(self.why_closed(actor, first)).await);
            }
            rehearsed => rehearsed?,
        };
        let (id, group) = (group.id, &group);
        self.require_typed_targets(group, &decision.calls).await?;
        let starter = if decision.send_now { actor } else { Actor::System };
        let sends = |group: &Group| {
            group.runs_by_itself()
                || (decision.send_now && group.with_status(Status::Approved).next().is_some())
        };

        // One call's vote and start share a commit. Many drafts could outlast a step-up.
        let fuses = sends(group) && group.with_status(Status::Approved).count() == 1;
        let turn = fuses.then(|| self.running.try_lock(id)).flatten();
        let plan = match turn {
            Some(_) => self.plan(&state, group, starter).await.ok(),
            None => None,
        };
        drop(state);
        let (recorded, sending) = match plan {
            Some(plan) => {
                let (decisions, permit) = self.commit_plan(Some(vote), plan).await?;
                let sending = permit.map(|permit| {
                    self.detached(|it| async move { (it.send_all(permit).await, turn).0 })
                });
                let voted = decisions.first().cloned().ok_or(Refusal::NotFound("vote"))??;
                (decisions.into_iter().flatten().next_back().unwrap_or(voted), sending)
            }
            None => {
                drop(turn);
                let voted = self.ledger.record(vote).await?;
                let sending = voted.group.as_ref().filter(|group| sends(group));
                let sending = sending.map(|_| self.detached(|it| it.execute_in_turn(id, starter)));
                (voted, sending)
            }
        };
        let Some(sending) = sending else {
            return Ok(recorded.group.ok_or(Refusal::NotFound("group"))?);
        };
        match tokio::time::timeout(OUTCOME_WITHIN, sending).await {
            Ok(Ok(Some(group))) => Ok(group),
            _ => Ok(Box::pin(self.any_history(id)).await?.group),
        }
    }

    /// The group stays approved if it cannot be sent now, and the sweep tries again.
    pub(super) async fn execute_in_turn(
        self,
        group: Id,
        starter: Actor,
    ) -> Result<Option<Arc<Group>>, Error> {
        let _turn = self.running.lock(group).await;
        let executed = self.execute(group, starter).await;
        executed
            .inspect_err(|error| tracing::debug!("group {group} was not sent: {error}"))
            .map(|()| None)
    }

    /// Tells one who may see a proposal that it has ended, and anyone else that there is none.
    async fn why_closed(&self, actor: Actor, id: Id) -> Error {
        let history = match self.proposal_history(actor, id).await {
            Ok(history) => history,
            Err(error) => return error,
        };
        match history.group.call(id) {
            Ok(call) if call.status == Status::Expired => Refusal::Expired(call.deadline),
            Ok(call) if !call.status.is_open() => Refusal::WrongStatus(call.status),
            _ => Refusal::NotFound("proposal"),
        }
        .into()
    }

    async fn require_typed_targets(&self, group: &Group, calls: &[Chosen]) -> Result<(), Error> {
        for chosen in calls {
            let request: Targeted =
                self.ledger.live_content(group.call(chosen.id)?.request).await?;
            ensure(
                request.target.is_none() || request.target == chosen.typed,
                Refusal::TargetMismatch,
            )?;
        }
        Ok(())
    }
}

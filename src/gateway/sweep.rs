//! Records what time and changes of policy have made true, and sends what is left approved.
//! Every replica sweeps; the rules let only one of them record each thing.

use std::{collections::HashMap, time::Duration};

use countersign_aggregates::{
    Actor, Period, State,
    control::OWN_UPSTREAM,
    group::{Call, Group, GroupChange, Status},
};

use super::{Catalog, Gateway, execute::Standing};
use crate::ledger::{Entry, Error};

const SWEEP_EVERY: Duration = Duration::from_millis(500);
/// Time for whoever approved a call to send it, before the sweep does.
const HEAD_START: Period = Period::seconds(3);

impl Gateway {
    pub(super) async fn sweep_forever(self) {
        let (mut docs_seen, mut last_failure) = (HashMap::new(), None);
        loop {
            tokio::time::sleep(SWEEP_EVERY).await;
            self.limiter.retain_recent();
            let swept = async {
                Ok::<_, Error>((
                    self.sweep().await?,
                    self.follow_other_replicas(&mut docs_seen).await?,
                ))
            };
            let failure = swept.await.err().map(|error| error.to_string());
            if let Some(failure) = failure.as_ref().filter(|_| failure != last_failure) {
                tracing::warn!("the sweep failed: {failure}");
            }
            last_failure = failure;
        }
    }

    pub async fn sweep(&self) -> Result<(), Error> {
        let (state, now): (&State, _) = (&self.ledger.head()?.state, self.ledger.now());
        let overdue = state.groups.iter().flat_map(|group| {
            group.overdue(now).map(|change| Entry::new(Actor::System, group.id, change))
        });
        let overdue: Vec<_> = overdue.collect();
        for entries in overdue.chunks(500) {
            self.ledger.record_all(entries.to_vec()).await?;
        }
        let catalog = self.catalog(state).await?;
        for group in state.groups.iter() {
            let long_approved = group.with_status(Status::Approved).all(|call| {
                now + call.proposal.requirement.execution_ttl >= call.deadline + HEAD_START
            });
            let sends = group.runs_by_itself() && long_approved && group.queue.is_empty();
            let tidies =
                group.is_stranded() || group.calls.iter().any(|call| looks_changed(&catalog, call));
            // In a task of its own, so that an upstream that hangs holds up no other.
            if let Some(turn) = (sends || tidies).then(|| self.running.try_lock(group.id)).flatten()
            {
                let (gateway, group, catalog) = (self.clone(), group.clone(), catalog.clone());
                self.tasks.spawn(async move {
                    let done = if tidies {
                        gateway.tidy(&catalog, &group).await
                    } else {
                        gateway.execute(group.id, Actor::System).await
                    };
                    done.unwrap_or_else(|error| {
                        tracing::debug!("group {} stays as it is: {error}", group.id)
                    });
                    drop(turn);
                });
            }
        }
        Ok(())
    }

    async fn tidy(&self, catalog: &Catalog, group: &Group) -> Result<(), Error> {
        self.interrupt(group.id).await?;
        for call in group.calls.iter().filter(|call| looks_changed(catalog, call)) {
            if let Standing::Changed = self.standing(call, false).await? {
                let voided = GroupChange::Voided { calls: vec![call.id()] };
                self.ledger.record(Entry::new(Actor::System, group.id, voided)).await?;
            }
        }
        Ok(())
    }
}

fn looks_changed(catalog: &Catalog, call: &Call) -> bool {
    use countersign_aggregates::Refusal::GenerationDiffers;
    let (upstream, name) = (&call.proposal.upstream, &call.proposal.action);
    call.status.is_waiting()
        && match catalog.get(upstream, name) {
            _ if upstream == OWN_UPSTREAM => call.proposal.generation != catalog.generation,
            Some(action) if matches!(action.blocked, Some(GenerationDiffers(_))) => false,
            Some(action) => action.definition != call.proposal.definition,
            None => {
                catalog.actions.contains_key(upstream) || !catalog.policy.publishes(upstream, name)
            }
        }
}

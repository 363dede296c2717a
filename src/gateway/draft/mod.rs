//! Runs a proposal's draft, and stops an upstream that takes one for the real write.

mod methods;

use std::time::Instant;

use countersign_aggregates::{
    Actor, Hash, Id, Period,
    control::{self, ControlChange, StopCause, Target},
    group::GroupChange,
};
use methods::{Drafting, Stable};
pub use methods::{arguments_for, helper_call};

use super::{
    Action, Catalog, Gateway,
    records::{DraftRecord, Method, RequestRecord, SortedKeys},
};
use crate::ledger::{Entry, Error, Fault, store::Lock};

/// Time, beyond a first draft's own, to record that the upstream ignored the flag.
const PROVING_MARGIN: Period = Period::seconds(5);

pub struct Drafted {
    pub record: DraftRecord,
    /// A keyed hash of what must not move. None if the draft failed.
    pub fingerprint: Option<Hash>,
    /// The header by which the real request has the upstream check the last instant.
    pub guard: Option<(String, String)>,
}

impl Drafted {
    pub fn entry(&self, gateway: &Gateway, group: Id, call: Id) -> Result<Entry, Fault> {
        let drafted = GroupChange::Drafted { call, fingerprint: self.fingerprint };
        Ok(Entry::new(Actor::System, group, drafted).with(gateway.ledger.seal(&self.record)?))
    }
}

impl Gateway {
    /// Runs the action's draft for the recorded proposal `call`.
    pub(super) async fn draft(
        &self,
        catalog: &Catalog,
        action: &Action,
        request: &RequestRecord,
        call: Id,
    ) -> Result<Drafted, Error> {
        let drafting = Drafting::new(catalog, action, request);
        match self.is_proven(action) {
            true => self.run_draft(drafting, call).await,
            false => Box::pin(self.run_first_draft(drafting, call)).await,
        }
    }

    fn is_proven(&self, action: &Action) -> bool {
        action.terms.draft.is_some() || self.proven.lock().contains(&action.definition)
    }

    async fn run_first_draft(&self, drafting: Drafting<'_>, call: Id) -> Result<Drafted, Error> {
        let action = drafting.action;
        // An endpoint that does not know the flag applies the write, so it gets only one request,
        // from any replica, before we have seen its answer.
        let turn = self.proving.lock(action.upstream.clone()).await;
        if self.is_proven(action) {
            drop(turn);
            return self.run_draft(drafting, call).await;
        }
        let mut everywhere = self.ledger.pool().acquire().await?.detach();
        // If this process freezes, Postgres ends the transaction and other replicas go on.
        sqlx::raw_sql("BEGIN").execute(&mut everywhere).await?;
        let lock = "SELECT set_config('idle_in_transaction_session_timeout', $1::text, true),
            pg_advisory_xact_lock($3, hashtext($2))";
        let held_for = action.timeout().0 + PROVING_MARGIN.0;
        let lock = sqlx::query(lock).bind(held_for.to_string()).bind(&action.upstream);
        lock.bind(Lock::FirstDraft as i32).execute(&mut everywhere).await?;
        self.ledger.sync().await?.state.control.require_running(&action.upstream, None)?;
        let drafted = self.run_draft(drafting, call).await?;
        if drafted.fingerprint.is_some() {
            self.proven.lock().insert(action.definition);
        }
        Ok(drafted)
    }

    async fn run_draft(&self, mut drafting: Drafting<'_>, call: Id) -> Result<Drafted, Error> {
        let began = Instant::now();
        let stable = drafting.run().await?;
        let Drafting { action, mut record, guard, .. } = drafting;
        record.took_ms = began.elapsed().as_millis() as u64;
        let drafted = self.conclude(record, stable, guard);
        if drafted.record.may_have_written {
            Box::pin(self.suspend(action, call, &drafted.record)).await?;
        }
        Ok(drafted)
    }

    pub(super) fn conclude(
        &self,
        mut record: DraftRecord,
        stable: Stable,
        guard: Option<(String, String)>,
    ) -> Drafted {
        let keys = self.ledger.keys();
        let fingerprint = stable.map(|stable| keys.keyed_hash("draft", &SortedKeys(&stable)));
        record.problem = fingerprint.as_ref().err().cloned();
        Drafted { record, fingerprint: fingerprint.ok(), guard }
    }

    /// Stops the upstream's writes, and makes the proposal's outcome unknown, in one commit.
    async fn suspend(&self, action: &Action, call: Id, draft: &DraftRecord) -> Result<(), Error> {
        tracing::error!(
            "{}: a draft of {} may have been a real write; its writes are stopped",
            action.upstream,
            action.name
        );
        self.proven.lock().remove(&action.definition);
        let (target, cause) =
            (Target::Upstream(action.upstream.clone()), StopCause::DraftIgnored(call));
        let stopped = ControlChange::WritesStopped { target, cause };
        let group = self.ledger.head()?.state.groups.of_call(call).map_or(call, |group| group.id);
        let ignored = Entry::new(Actor::System, group, GroupChange::DraftIgnored { call });
        let entries = vec![
            Entry::new(Actor::System, control::STREAM, stopped),
            ignored.with(self.ledger.seal(draft)?),
        ];
        self.ledger.record_all(entries).await?;
        Ok(())
    }
}

impl DraftRecord {
    pub(super) fn empty(method: Method) -> Self {
        Self {
            method,
            problem: None,
            answer: None,
            change: None,
            checksum: None,
            may_have_written: false,
            took_ms: 0,
        }
    }
}

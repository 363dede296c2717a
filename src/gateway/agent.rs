//! What an agent can do about its own proposals.

use std::{sync::LazyLock, time::Duration};

use countersign_aggregates::{
    Actor, Id, Mode, Refusal, State, ensure,
    group::{Call, Group, GroupChange, Status},
};

use super::{
    Gateway, draft,
    history::History,
    locks::Locks,
    progress::Progress,
    records::{Answer, ReadRecord, Words},
};
use crate::{
    identity::Caller,
    ledger::{Entry, Error},
};

pub const WAIT_MAX: Duration = Duration::from_secs(50);
/// For each token. Every commit wakes every waiting call, so a pile of them would slow everyone.
const WAITING_MAX: usize = 256;

static WAITING: LazyLock<Locks<Id>> = LazyLock::new(Locks::default);

impl Gateway {
    /// Sends an approved proposal. A repeat, or a race, returns what the one send came to.
    pub async fn resume(&self, caller: &Caller, id: Id) -> Result<Progress, Error> {
        let actor = caller.actor();
        self.detached(move |gateway| async move {
            gateway.note_asking(actor, id).await?;
            let live = gateway.ledger.head()?.state.groups.of_call(id).cloned();
            if let Some(group) =
                live.filter(|group| group.call(id).is_ok_and(|it| it.belongs_to(actor)))
            {
                let _turn = gateway.running.lock(group.id).await;
                gateway.send_if_approved(actor, group.id, id).await?;
            }
            let sending = |group: &Group| {
                group.call(id).is_ok_and(|it| it.status == Status::Executing)
                    || group.queue.contains(&id)
            };
            gateway.wait_while(actor, id, WAIT_MAX, sending).await?;
            gateway.progress(actor, id).await
        })
        .await
    }

    async fn send_if_approved(&self, actor: Actor, group: Id, id: Id) -> Result<(), Error> {
        let call = |state: &State| state.groups.get(group).and_then(|it| it.call(id).ok().cloned());
        let Some(call) = call(&self.ledger.head()?.state) else { return Ok(()) };
        if call.status != Status::Approved {
            return Ok(());
        }
        match self.execute(group, actor).await {
            // Another replica got there first, or it has ended. Its progress says which.
            Err(Error::Refused(
                Refusal::WrongStatus(_)
                | Refusal::Expired(_)
                | Refusal::GroupBusy
                | Refusal::NotFound(_),
            )) => Ok(()),
            done => done,
        }
    }

    /// Returns when the proposal's group no longer is as `waits` says, or time is up.
    pub async fn wait_while(
        &self,
        actor: Actor,
        id: Id,
        at_most: Duration,
        waits: impl Fn(&Group) -> bool,
    ) -> Result<(), Error> {
        let mut heads = self.ledger.watch();
        let over = heads.wait_for(|head| {
            let group = head.as_ref().ok().and_then(|chain| chain.state.groups.of_call(id));
            !group.is_some_and(|group| {
                group.calls.iter().any(|it| it.belongs_to(actor)) && waits(group)
            })
        });
        self.stopping.run_until_cancelled(tokio::time::timeout(at_most.min(WAIT_MAX), over)).await;
        Ok(())
    }

    /// The history of a proposal or a group, once there is something for its agent to act on.
    pub async fn status(
        &self,
        caller: &Caller,
        id: Id,
        whole_group: bool,
        wait: Duration,
    ) -> Result<History, Error> {
        let actor = caller.actor();
        self.note_asking(actor, id).await?;
        if !wait.is_zero() {
            let _seat = WAITING.seat(caller.token().id, WAITING_MAX).ok_or(Refusal::RateLimited)?;
            let waits = |group: &Group| {
                let mut calls = group.calls.iter().filter(|call| whole_group || call.id() == id);
                let on_its_way = |call: &Call| match call.status {
                    Status::Preparing => group.submitted,
                    Status::Pending => call.mode == Mode::Approve && call.returned.is_none(),
                    Status::Approved => call.runs_by_itself(),
                    status => status == Status::Executing,
                };
                calls.any(on_its_way)
            };
            self.wait_while(actor, id, wait, waits).await?;
        }
        if whole_group {
            self.group_history(actor, id).await
        } else {
            self.proposal_history(actor, id).await
        }
    }

    pub async fn cancel(
        &self,
        caller: &Caller,
        id: Id,
        reason: Option<&str>,
    ) -> Result<Progress, Error> {
        let reason = Words::optional_reason(reason)?;
        let reason = reason.map(|words| self.ledger.seal(&words)).transpose()?;
        match self
            .change_group(
                caller.actor(),
                id,
                vec![GroupChange::Cancelled { calls: vec![id] }],
                reason,
            )
            .await
        {
            Ok(_) | Err(Error::Refused(Refusal::WrongStatus(Status::Cancelled))) => {
                self.progress(caller.actor(), id).await
            }
            Err(error) => Err(error),
        }
    }

    pub async fn explain(&self, caller: &Caller, id: Id, text: &str) -> Result<Progress, Error> {
        let words = self.ledger.seal(&Words::new("The explanation", text)?)?;
        self.change_group(
            caller.actor(),
            id,
            vec![GroupChange::Explained { call: id }],
            Some(words),
        )
        .await?;
        self.progress(caller.actor(), id).await
    }

    /// Closes a named group and starts its deadline. A group that needs nobody is sent at once.
    pub async fn submit(
        &self,
        caller: &Caller,
        name: &str,
        summary: &str,
    ) -> Result<History, Error> {
        let summary = self.ledger.seal(&Words::new("The summary", summary)?)?;
        let name = self.ledger.keys().keyed_hash("group", &name);
        let named =
            |state: &State| state.groups.named(caller.token().agent, name).map(|group| group.id);
        let id = named(&self.ledger.sync().await?.state).ok_or(Refusal::NotFound("open group"))?;
        let submitted = self
            .ledger
            .record(Entry::new(caller.actor(), id, GroupChange::Submitted).with(summary))
            .await?;
        let approved =
            submitted.group.as_ref().and_then(|it| it.with_status(Status::Approved).next());
        if let Some(call) = approved {
            self.resume(caller, call.id()).await?;
        }
        self.group_history(caller.actor(), id).await
    }

    /// To be called when the caller of an `open` write is still there for its answer. Until then,
    /// an identical call is taken for a retry.
    pub async fn delivered(&self, caller: &Caller, progress: &Progress) {
        let Progress { call, group, .. } = progress;
        if call.mode == Mode::Open && call.outcome.is_some() && group.name.is_none() {
            let delivered =
                GroupChange::Delivered { call: call.id(), request: call.proposal.request };
            if let Err(error) =
                self.ledger.record(Entry::new(caller.actor(), group.id, delivered)).await
            {
                tracing::warn!("the delivery of {} was not recorded: {error}", call.id());
            }
        }
    }

    /// Calls the rule's status tool with the saved arguments. Its answer changes no status.
    pub async fn observe(&self, actor: Actor, id: Id) -> Result<Answer, Error> {
        let history = self.proposal_history(actor, id).await?;
        let progress = self.progress_in(&history, id).await?;
        // An agent's own scopes are checked with the read. A person has none for that.
        if let Ok(person) = history.state.accounts.signed_in(actor) {
            ensure(progress.call.has_reviewer(person), Refusal::NotEligible)?;
        }
        let (proposal, catalog) = (&progress.call.proposal, self.current_catalog().await?);
        let action = catalog.get(&proposal.upstream, &proposal.action);
        let tool = action.and_then(|action| action.terms.setting(|it| &it.status_tool));
        let tool = catalog.callable(
            &proposal.upstream,
            tool.ok_or(Refusal::NotFound("status tool for this action"))?,
        )?;
        let request = progress.request.ok_or(Refusal::NotFound("saved request"))?;
        let arguments = draft::arguments_for(&tool, &request.arguments);
        let client = actor.agent().map(|_| request.client);
        let record = ReadRecord {
            client,
            purpose: Some(format!("the status of proposal {id}")),
            ..Default::default()
        };
        self.read_as(actor, &tool, arguments, record).await
    }
}

//! An administrator's change of policy: applied at once, or proposed to a second person.

mod acceptance;
mod modes;
mod page;
pub mod rules;
pub mod stop;

use std::collections::BTreeMap;

pub use acceptance::Unaccepted;
use countersign_aggregates::{
    Actor, Hash, Id, Intent, Refusal, State,
    control::{OWN_UPSTREAM, Source},
    ensure,
    group::Proposal,
};
pub use modes::{ModeChange, ModeRow};
pub use page::{PageChange, PagePreview};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    Catalog, Gateway,
    draft::Drafted,
    generation,
    records::{BeforeAndAfter, DraftRecord, Method, RequestRecord, Words},
    watch,
};
use crate::{
    ledger::{Entry, Error, Fault, new_id},
    upstreams::exchange::Unanswered,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum PolicyChange {
    SetModes(PageChange),
    /// Actions as [`Gateway::awaiting_acceptance`] showed them.
    AcceptActions {
        upstream: String,
        actions: BTreeMap<String, Hash>,
    },
}

pub enum Changed {
    Applied,
    /// It waits for a second person, as this proposal.
    Proposed(Id),
}

impl Gateway {
    pub async fn change_policy(
        &self,
        admin: Actor,
        change: PolicyChange,
        why: Option<&str>,
    ) -> Result<Changed, Error> {
        let state = &self.ledger.sync().await?.state;
        state.require_admin(admin, self.ledger.now())?;
        let catalog = self.catalog(state).await?;
        let preview = self.preview_change(state, &catalog, &change)?;
        let disables = match &change {
            PolicyChange::SetModes(page) => {
                catalog.policy.is_only_disabled_by(&page.applied_to(&catalog.policy)?)
            }
            PolicyChange::AcceptActions { .. } => false,
        };
        let Some(requirement) = catalog.policy.requirement_for_change().filter(|_| !disables)
        else {
            let source = if disables { Source::Disabling } else { Source::Admin };
            return self.apply_change(admin, source, &change).await.map(|()| Changed::Applied);
        };
        let (action, label) = match change {
            PolicyChange::SetModes(_) => ("set_modes", "Change the policy's modes or rules"),
            PolicyChange::AcceptActions { .. } => ("accept_actions", "Accept changed actions"),
        };
        let request = RequestRecord {
            arguments: json!(change),
            client: "policy page".into(),
            why: Words::optional_reason(why)?.map(|it| it.text),
            label: Some(label.into()),
            ..Default::default()
        };
        let id = new_id();
        let proposal = Proposal {
            id,
            upstream: OWN_UPSTREAM.into(),
            action: action.into(),
            generation: catalog.generation,
            definition: Hash::of_json("countersign/1 generation", &catalog.generation),
            request: self.ledger.keys().keyed_hash("policy change", &change),
            requirement,
            has_draft: true,
            claim: None,
            group_name: None,
            operation: None,
            repeats: None,
        };
        let proposed = Entry::new(admin, id, Intent::Propose(proposal.into()))
            .with(self.ledger.seal(&request)?);
        let entries = vec![proposed, self.drafted_change(Ok(preview)).entry(self, id, id)?];
        match self.ledger.record_all(entries).await?.into_iter().try_for_each(|it| it.map(drop)) {
            Err(Refusal::Duplicate(first)) => Ok(Changed::Proposed(first)),
            recorded => Ok(recorded.map(|()| Changed::Proposed(id))?),
        }
    }

    /// The change's before and after, or why it cannot be made.
    fn preview_change(
        &self,
        state: &State,
        catalog: &Catalog,
        change: &PolicyChange,
    ) -> Result<BeforeAndAfter, Refusal> {
        match change {
            PolicyChange::SetModes(page) => {
                Ok(self.preview_page(state, catalog, page)?.to_before_and_after())
            }
            PolicyChange::AcceptActions { upstream, actions } => {
                self.preview_acceptance(state, upstream, actions)
            }
        }
    }

    fn drafted_change(&self, preview: Result<BeforeAndAfter, Refusal>) -> Drafted {
        let stable = preview.as_ref().map(|it| json!(it)).map_err(Refusal::to_string);
        self.conclude(
            DraftRecord { change: preview.ok(), ..DraftRecord::empty(Method::Policy) },
            stable,
            None,
        )
    }

    pub(super) async fn draft_change(&self, request: &RequestRecord) -> Result<Drafted, Error> {
        let state = &self.ledger.head()?.state;
        Ok(self.drafted_change(self.preview_change(
            state,
            &*self.catalog(state).await?,
            &change_in(request)?,
        )))
    }

    pub(super) async fn apply_approved_change(
        &self,
        proposal: Id,
        request: &RequestRecord,
    ) -> Result<(), Unanswered> {
        let applied = async {
            self.apply_change(Actor::System, Source::Proposal(proposal), &change_in(request)?).await
        };
        applied.await.map_err(|error| match error {
            Error::Refused(refusal) => Unanswered::NotSent(refusal.to_string()),
            fault => Unanswered::MaybeSent(fault.for_client().1),
        })
    }

    async fn apply_change(
        &self,
        by: Actor,
        source: Source,
        change: &PolicyChange,
    ) -> Result<(), Error> {
        let state = &self.ledger.head()?.state;
        let entries = match change {
            PolicyChange::AcceptActions { upstream, actions } => {
                watch::acceptance(by, upstream, actions, source)
            }
            PolicyChange::SetModes(page) => {
                ensure(page.generation == state.control.generation, Refusal::GenerationMoved)?;
                let policy = self.policy_after(&*self.catalog(state).await?, page)?;
                vec![generation::next(&self.ledger, state, &policy, by, source)?]
            }
        };
        Ok(self.ledger.record_all(entries).await?.into_iter().try_for_each(|it| it.map(drop))?)
    }
}

fn change_in(request: &RequestRecord) -> Result<PolicyChange, Fault> {
    serde_json::from_value(request.arguments.clone()).map_err(Fault::unavailable)
}

//! An administrator's change of policy: applied at once, or proposed to a second person.

use std::collections::BTreeMap;

use countersign_aggregates::{
    Actor, Hash, Id, Intent, Refusal, State,
    control::{OWN_UPSTREAM, Source},
    ensure,
    group::Proposal,
    policy::{ModeSetting, Policy, Selector},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Catalog, Gateway, Kind,
    draft::Drafted,
    generation,
    records::{BeforeAndAfter, DraftRecord, Method, RequestRecord, Words},
    watch::acceptance,
};
use crate::{
    ledger::{Entry, Error, Fault, new_id},
    upstreams::exchange::Unanswered,
};

const SETTINGS_MAX: usize = 5000;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum PolicyChange {
    /// Everything that the policy page sets, made on top of this generation.
    SetModes { generation: u64, settings: Vec<ModeSetting> },
    /// Actions as [`Gateway::awaiting_acceptance`] showed them.
    AcceptActions { upstream: String, actions: BTreeMap<String, Hash> },
}

pub enum Changed {
    Applied,
    /// It waits for a second person, as this proposal.
    Proposed(Id),
}

/// A project's action with a new method or path, or a tool that has drifted.
#[derive(Clone, Debug, Serialize)]
pub struct Unaccepted {
    pub upstream: String,
    pub action: String,
    pub hash: Hash,
    /// Whether an earlier form of it was accepted.
    pub changed: bool,
    /// Whether it cannot be called until it is accepted.
    pub inert: bool,
    /// What it now is.
    pub now: Value,
}

impl Gateway {
    pub fn awaiting_acceptance(&self, state: &State) -> Vec<Unaccepted> {
        let offered = self
            .upstreams
            .iter()
            .flat_map(|(id, it)| it.offered().into_iter().flatten().map(move |it| (id, it)));
        let unaccepted = offered.filter_map(|(upstream, (action, kind))| {
            let known = state.control.known(upstream, &action);
            let (hash, inert, now) = match &kind {
                Kind::Tool { tool, .. } => {
                    (known.filter(|it| it.drifted)?.hash, false, json!(tool))
                }
                Kind::Call { project, .. } if project.settings.trust_descriptions => return None,
                Kind::Call { call, .. } if known.is_some_and(|it| it.hash == call.route()) => {
                    return None;
                }
                Kind::Call { call, doc, .. } => (
                    call.route(),
                    true,
                    json!({"route": call.route_json(), "file": doc.path, "commit": doc.commit}),
                ),
            };
            Some(Unaccepted {
                upstream: upstream.clone(),
                action,
                hash,
                changed: known.is_some(),
                inert,
                now,
            })
        });
        unaccepted.collect()
    }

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
        let disables = matches!(&change, PolicyChange::SetModes { settings, .. } if catalog.policy.is_only_disabled_by(settings));
        let Some(requirement) = catalog.policy.requirement_for_change().filter(|_| !disables)
        else {
            let source = if disables { Source::Disabling } else { Source::Admin };
            return self.apply_change(admin, source, &change).await.map(|()| Changed::Applied);
        };
        let (action, label) = match change {
            PolicyChange::SetModes { .. } => ("set_modes", "Change the policy's modes"),
            PolicyChange::AcceptActions { .. } => ("accept_actions", "Accept changed actions"),
        };
        let request = RequestRecord {
            arguments: json!(change),
            client: "policy page".into(),
            why: why
                .filter(|it| !it.trim().is_empty())
                .map(|it| Words::new("The reason", it))
                .transpose()?
                .map(|it| it.text),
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
        let (mut before, mut after) = (json!({}), json!({}));
        match change {
            PolicyChange::SetModes { generation, settings } => {
                ensure(*generation == catalog.generation, Refusal::GenerationMoved)?;
                require_settable(catalog, settings)?;
                let policy = Policy { page: settings.clone(), ..catalog.policy.clone() };
                for (shown, page) in [(&mut before, &catalog.policy.page), (&mut after, settings)] {
                    page.iter().for_each(|setting| {
                        shown["settings"][setting.selector.to_string()] = json!(setting.mode)
                    });
                }
                for action in catalog.actions.values().flat_map(BTreeMap::values) {
                    let mode = policy
                        .terms(&action.upstream, &action.name, action.kind.claim())
                        .map(|it| it.mode);
                    if mode != Ok(action.terms.mode) {
                        let name = format!("{}: {}", action.upstream, action.name);
                        (before["actions"][&name], after["actions"][&name]) =
                            (json!(action.terms.mode), json!(mode.ok()));
                    }
                }
            }
            PolicyChange::AcceptActions { upstream, actions } => {
                ensure(!actions.is_empty(), Refusal::invalid("Choose at least one action."))?;
                let waiting = self
                    .awaiting_acceptance(state)
                    .into_iter()
                    .filter(|it| it.upstream == *upstream);
                let mut waiting: BTreeMap<_, _> =
                    waiting.map(|it| (it.action.clone(), it)).collect();
                for (name, hash) in actions {
                    let found = waiting.remove(name).filter(|it| it.hash == *hash);
                    let mut found = found.ok_or_else(|| {
                        Refusal::Conflict(format!(
                            "{name:?} has changed since it was shown. Look again."
                        ))
                    })?;
                    // A later commit that leaves the action alone must not unsettle its review.
                    found.now.as_object_mut().map(|now| now.shift_remove("commit"));
                    before[name] =
                        if found.changed { "an earlier form".into() } else { Value::Null };
                    after[name] = found.now;
                }
            }
        }
        Ok(BeforeAndAfter { before, after })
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
                acceptance(by, upstream, actions, source)
            }
            PolicyChange::SetModes { generation, settings } => {
                ensure(*generation == state.control.generation, Refusal::GenerationMoved)?;
                let policy =
                    Policy { page: settings.clone(), ..self.catalog(state).await?.policy.clone() };
                vec![generation::next(&self.ledger, state, &policy, by, source)?]
            }
        };
        Ok(self.ledger.record_all(entries).await?.into_iter().try_for_each(|it| it.map(drop))?)
    }
}

fn change_in(request: &RequestRecord) -> Result<PolicyChange, Fault> {
    serde_json::from_value(request.arguments.clone()).map_err(Fault::unavailable)
}

/// A new setting must be one that takes effect: the floor would silently override any other.
fn require_settable(catalog: &Catalog, settings: &[ModeSetting]) -> Result<(), Refusal> {
    let distinct: std::collections::BTreeSet<_> = settings.iter().map(|it| &it.selector).collect();
    ensure(
        distinct.len() == settings.len(),
        Refusal::invalid("Each action or class can be set once."),
    )?;
    ensure(
        settings.len() <= SETTINGS_MAX,
        Refusal::invalid("The page holds at most 5,000 settings."),
    )?;
    for setting in settings.iter().filter(|it| !catalog.policy.page.contains(it)) {
        let governed = catalog.actions.values().flat_map(BTreeMap::values).filter(|it| {
            match &setting.selector {
                Selector::Action { upstream, action } => {
                    it.upstream == *upstream && it.name == *action
                }
                Selector::Class { class, upstream } => {
                    it.terms.classes.contains(class)
                        && upstream.as_ref().is_none_or(|id| *id == it.upstream)
                }
            }
        });
        let floor =
            governed.map(|it| it.terms.floor).min().ok_or(Refusal::NotFound("action or class"))?;
        let name = &setting.selector;
        ensure(setting.mode >= floor, Refusal::BelowFloor(name.to_string(), floor))?;
    }
    Ok(())
}

//! With contents: whether each generation is what its event says, and each requirement what the
//! policy asked for.

use std::collections::HashMap;

use countersign_aggregates::{
    Change, Event, Hash, Id,
    control::{ControlChange, OWN_UPSTREAM, Settings, Source},
    group::{GroupChange, Proposal},
    policy::Policy,
};
use serde_json::json;

use super::Step;
use crate::{
    audit::{
        Finding,
        weigh::{Asked, Scales, differences},
    },
    gateway::{governance::PolicyChange, records::RequestRecord},
};

#[derive(Default)]
pub struct PolicyCheck {
    /// Of the generation in force, if its contents are here.
    scales: Option<Scales>,
    generation: u64,
    /// The terms under which each open call was proposed.
    terms: HashMap<Id, Hash>,
    /// What each open change of policy asks for.
    changes: HashMap<Id, PolicyChange>,
    pub confirmed: u64,
}

impl PolicyCheck {
    pub fn reads(event: &Event) -> bool {
        matches!(event.change, Change::Group(GroupChange::Proposed(_)))
    }

    pub fn check(&mut self, step: &Step) -> Result<(), Finding> {
        let event = step.event;
        let checked = match &event.change {
            Change::Control(ControlChange::GenerationStarted { number, source, settings }) => {
                let new: Option<Policy> = step.content.parse(event)?;
                let checked = new.as_ref().map(|new| self.check_generation(new, *number, *source, settings));
                (self.scales, self.generation) = (new.map(Scales::new), *number);
                checked.unwrap_or(Ok(()))
            }
            Change::Control(ControlChange::ActionsAccepted { upstream, actions, source }) => {
                self.require_asked(*source, |change| {
                    matches!(change, PolicyChange::AcceptActions { upstream: of, actions: asked }
                        if of == upstream && actions.iter().all(|(name, it)| asked.get(name) == Some(it)))
                })
            }
            Change::Group(GroupChange::Proposed(proposal)) => {
                self.check_proposal(step, proposal, step.content.parse(event)?)
            }
            Change::Group(GroupChange::ExecutionStarted(start)) => {
                let call = step.before.and_then(|group| group.call(start.call.id).ok());
                call.map_or(Ok(()), |call| self.check_start(&call.proposal, start.generation))
            }
            _ => Ok(()),
        };
        for call in step.settled().iter().flat_map(|group| &group.calls) {
            self.terms.remove(&call.id());
            self.changes.remove(&call.id());
        }
        checked.map_err(|why| Finding::broken(event, "policy_mismatch", why))
    }

    fn check_generation(
        &self,
        new: &Policy,
        number: u64,
        source: Source,
        settings: &Settings,
    ) -> Result<(), String> {
        require(new.settings() == *settings, "its settings are not those of its policy")?;
        let known = new.names().all(|name| new.subjects.contains_key(name));
        require(known, "its policy names someone who has no subject")?;
        // A receipt may skip generations.
        let old = self.scales.as_ref().filter(|_| number.checked_sub(1) == Some(self.generation));
        let Some(Scales { policy: old, .. }) = old else { return Ok(()) };
        let same_page = |as_in: &Policy| new.page == as_in.page && new.has_rules_of(as_in);
        if let Source::File(_) = source {
            return require(same_page(old), "a file changes what the policy page set");
        }
        let mut rules = new.page_rules.values().flatten();
        let keeps_file = json!(new) == json!(old.with_page_of(new))
            && rules.all(|rule| rule.key_only_for_the_file().is_none());
        require(keeps_file, "it changes what only the file may change")?;
        let as_said = source != Source::Disabling || old.is_only_disabled_by(new);
        require(as_said, "it does more than turn things off")?;
        self.require_asked(source, |change| {
            matches!(change, PolicyChange::SetModes(page) if page.generation == self.generation
                && page.applied_to(old).is_ok_and(|asked| same_page(&asked)))
        })
    }

    fn require_asked(
        &self,
        source: Source,
        same: impl Fn(&PolicyChange) -> bool,
    ) -> Result<(), String> {
        let Source::Proposal(id) = source else { return Ok(()) };
        require(self.changes.get(&id).is_none_or(same), "it is not the change that was approved")
    }

    fn check_proposal(
        &mut self,
        step: &Step,
        proposal: &Proposal,
        request: Option<RequestRecord>,
    ) -> Result<(), String> {
        let Some(scales) = &mut self.scales else { return Ok(()) };
        let (expected, sure) = if proposal.upstream == OWN_UPSTREAM {
            if let Some(request) = request {
                let change = serde_json::from_value(request.arguments);
                self.changes.insert(proposal.id, change.map_err(|_| "it is no change of policy")?);
            }
            (scales.policy.requirement_for_change().ok_or("changes are not governed".into()), true)
        } else {
            self.terms.insert(proposal.id, scales.fingerprint(proposal)?);
            let Some(request) = request else { return Ok(()) };
            let (actor, time) = (step.event.actor, step.event.time);
            let token = actor.token().and_then(|id| step.state.accounts.token(id, time));
            let token = token.ok_or("no agent proposed it")?;
            let client = step.names.client(actor);
            require(client.is_none_or(|it| it == request.client), "it names another client")?;
            let name = step.names.for_policy(token.agent.person);
            let asked = Asked { proposal, request: &request, name, scopes: &token.scopes };
            (scales.requirement(&asked), name.is_some() || !scales.has_conditions(proposal))
        };
        match expected.map(|expected| differences(&proposal.requirement, &expected)) {
            Ok(found) if found.is_empty() => self.confirmed += 1,
            _ if !sure => {}
            Ok(found) => return Err(format!("under the policy in force, {}", found.join("; "))),
            Err(why) => return Err(format!("the policy in force refuses it: {why}")),
        }
        Ok(())
    }

    /// The same terms give the same requirement, so the arguments need not be kept until now.
    fn check_start(&mut self, proposal: &Proposal, generation: u64) -> Result<(), String> {
        if proposal.generation == generation {
            return Ok(());
        }
        require(proposal.upstream != OWN_UPSTREAM, "it changes a policy that has been replaced")?;
        let (Some(scales), Some(then)) = (&mut self.scales, self.terms.get(&proposal.id)) else {
            return Ok(());
        };
        let same = scales.fingerprint(proposal).as_ref() == Ok(then);
        require(same, "the policy for its action changed after it was proposed")
    }
}

fn require(holds: bool, otherwise: &str) -> Result<(), String> {
    holds.then_some(()).ok_or_else(|| otherwise.into())
}

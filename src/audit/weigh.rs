//! Works out a recorded proposal's requirement again, as the gateway did when it was proposed.

use std::collections::{BTreeSet, HashMap};

use countersign_aggregates::{
    Hash, Mode, Requirement,
    group::Proposal,
    policy::{Caller, Claim, DraftMethod, Effect, Policy, Terms},
    scopes::Scopes,
};
use serde_json::json;

use crate::gateway::records::RequestRecord;

/// The log chooses the actions' names, so there is a limit to how many are remembered.
const ACTIONS_KEPT_MAX: usize = 10_000;

pub struct Asked<'a> {
    pub proposal: &'a Proposal,
    pub request: &'a RequestRecord,
    /// The requester's, unless it was erased.
    pub name: Option<&'a str>,
    /// Those of the token.
    pub scopes: &'a Scopes,
}

/// An action's terms, and their hash.
type Weights = Result<(Terms, Hash), String>;

/// A policy, with the terms of the actions that it has been asked about.
pub struct Scales {
    pub policy: Policy,
    actions: HashMap<(String, String, Option<u8>), Weights>,
}

impl Scales {
    pub fn new(policy: Policy) -> Self {
        Self { policy, actions: HashMap::new() }
    }

    fn weights(
        &mut self,
        upstream: &str,
        action: &str,
        claim: Option<Claim>,
    ) -> Result<&(Terms, Hash), String> {
        if self.actions.len() >= ACTIONS_KEPT_MAX {
            self.actions.clear();
        }
        let key = (upstream.to_owned(), action.to_owned(), claim.map(|it| it as u8));
        let weights = self.actions.entry(key).or_insert_with(|| {
            let terms = self.policy.terms(upstream, action, claim)?;
            let hash = terms.definition(Hash::default());
            Ok((terms, hash))
        });
        weights.as_ref().map_err(String::clone)
    }

    /// The terms of an action that was used as a read. The log does not say on whose word.
    pub fn read_terms(&mut self, upstream: &str, action: &str) -> Result<&Terms, String> {
        Ok(&self.weights(upstream, action, Some(Claim::ReadOnly))?.0)
    }

    fn of(&mut self, proposal: &Proposal) -> Result<&(Terms, Hash), String> {
        self.weights(&proposal.upstream, &proposal.action, proposal.claim)
    }

    /// It changes when the terms of the proposal's action do.
    pub fn fingerprint(&mut self, proposal: &Proposal) -> Result<Hash, String> {
        Ok(self.of(proposal)?.1)
    }

    /// Whether the requirement may depend on the requester's name.
    pub fn has_conditions(&mut self, proposal: &Proposal) -> bool {
        self.of(proposal).is_ok_and(|(terms, _)| {
            terms.approvals().flat_map(|it| &it.risk_rules).any(|risk| risk.when.is_some())
        })
    }

    /// The error says why this policy would not have taken the proposal.
    pub fn requirement(&mut self, asked: &Asked) -> Result<Requirement, String> {
        let Asked { proposal, request, name, scopes } = *asked;
        let (terms, _) = self.of(proposal)?;
        if terms.effect == Effect::Read {
            return Err("it is a read, and needs no proposal".into());
        }
        let caller = Caller { name: name.unwrap_or_default(), client: &request.client, scopes };
        let mut requirement =
            terms.requirement(&request.arguments, &caller).map_err(|it| it.to_string())?;
        let reads_with = match &terms.draft {
            Some(DraftMethod::Preview { tool, .. }) => Some(tool.clone()),
            Some(DraftMethod::ReadBefore(read)) => Some(read.tool.clone()),
            _ => None,
        };
        if let Some(tool) = reads_with {
            let scopes = &self.read_terms(&proposal.upstream, &tool)?.scopes;
            requirement.requester_scopes.extend(scopes.iter());
        }
        if proposal.repeats.is_some() {
            requirement.mode = requirement.mode.max(Mode::Approve);
        }
        Ok(requirement)
    }
}

/// A phrase for each part in which `other` differs from what was recorded.
pub fn differences(recorded: &Requirement, other: &Requirement) -> Vec<String> {
    if recorded == other {
        return Vec::new();
    }
    let (old, new) = (json!(recorded), json!(other));
    let parts = [&old, &new].into_iter().flat_map(|it| it.as_object()).flat_map(|it| it.keys());
    let parts: BTreeSet<_> = parts.filter(|it| old[it] != new[it]).collect();
    let phrase = |part: &String| match part.as_str() {
        "eligible" | "one_from_each" => format!("{part} would be other people"),
        _ => format!("{part} would be {}, not {}", new[part], old[part]),
    };
    parts.into_iter().map(phrase).collect()
}

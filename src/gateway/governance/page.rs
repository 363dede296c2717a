//! A change on the policy page, and what it would do.

use std::collections::BTreeMap;

use countersign_aggregates::{
    Refusal, State, ensure,
    policy::{ModeSetting, Policy},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    modes::ModeChange,
    rules::{self, RulesChange},
};
use crate::gateway::{Catalog, Gateway, records::BeforeAndAfter};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PageChange {
    /// The one that it was made on top of.
    pub generation: u64,
    /// All of the page's modes.
    pub settings: Vec<ModeSetting>,
    /// The page's rules for the upstreams that it names. The others keep theirs.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub rules: BTreeMap<String, Vec<Value>>,
}

#[derive(Serialize)]
pub struct PagePreview {
    pub settings: Vec<ModeChange>,
    pub actions: Vec<ModeChange>,
    pub rules: Vec<RulesChange>,
    #[serde(skip)]
    pub candidate: Policy,
}

impl PageChange {
    /// The policy with this change, less the subjects of any people whom it newly names.
    pub fn applied_to(&self, policy: &Policy) -> Result<Policy, Refusal> {
        let mut changed = Policy { page: self.settings.clone(), ..policy.clone() };
        for (upstream, written) in &self.rules {
            changed.page_rules.insert(upstream.clone(), rules::parse(upstream, written)?);
        }
        changed.page_rules.retain(|_, rules| !rules.is_empty());
        Ok(changed)
    }
}

impl Gateway {
    /// What would differ after the change, or why it may not be made.
    pub fn preview_page(
        &self,
        state: &State,
        catalog: &Catalog,
        change: &PageChange,
    ) -> Result<PagePreview, Refusal> {
        ensure(change.generation == catalog.generation, Refusal::GenerationMoved)?;
        let settings = catalog.changed_settings(&change.settings)?;
        let candidate = self.policy_after(catalog, change)?;
        let rules = self.changed_rules(state, catalog, &candidate, change)?;
        let is_new = !settings.is_empty() || !rules.is_empty();
        ensure(is_new, Refusal::invalid("These are the settings in force already."))?;
        Ok(PagePreview { settings, actions: catalog.changed_modes(&candidate), rules, candidate })
    }

    pub(super) fn policy_after(
        &self,
        catalog: &Catalog,
        change: &PageChange,
    ) -> Result<Policy, Refusal> {
        let policy = change.applied_to(&catalog.policy)?;
        let subjects = policy.names().map(|name| (name.clone(), self.ledger.keys().subject(name)));
        Ok(Policy { subjects: subjects.collect(), ..policy })
    }

    fn changed_rules(
        &self,
        state: &State,
        catalog: &Catalog,
        candidate: &Policy,
        change: &PageChange,
    ) -> Result<Vec<RulesChange>, Refusal> {
        if candidate.has_rules_of(&catalog.policy) {
            return Ok(Vec::new());
        }
        let after = Catalog::build(candidate.clone(), &self.file, &state.control, &self.upstreams);
        let differs = |id: &&String| {
            json!(candidate.page_rules.get(*id)) != json!(catalog.policy.page_rules.get(*id))
        };
        let compared = change.rules.keys().filter(differs).map(|id| {
            // The rules of an upstream that has left the file can still be cleared.
            let is_known = candidate.upstreams.contains_key(id) || change.rules[id].is_empty();
            ensure(is_known, Refusal::invalid(format!("There is no upstream {id:.100?}.")))?;
            let offered = self.upstreams.get(id).and_then(|it| it.offered());
            rules::compare(id, catalog, &after, &offered.unwrap_or_default())
        });
        compared.collect()
    }
}

impl PagePreview {
    pub(super) fn to_before_and_after(&self) -> BeforeAndAfter {
        let (mut before, mut after) = (json!({}), json!({}));
        for (part, changes) in [("settings", &self.settings), ("actions", &self.actions)] {
            for change in changes {
                before[part][&change.name] = json!(change.before);
                after[part][&change.name] = json!(change.after);
            }
        }
        for change in &self.rules {
            before["rules"][&change.upstream] = change.before.clone();
            after["rules"][&change.upstream] = change.after.clone();
            after["actions under other rules"][&change.upstream] = json!(change.actions);
        }
        BeforeAndAfter { before, after }
    }
}

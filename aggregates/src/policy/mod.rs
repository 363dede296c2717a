//! The policy of a generation, and what it asks of each call.
//!
//! [`Policy::terms`] gathers what applies to one action, and [`Terms::requirement`] weighs a
//! call's arguments against that. An auditor who has the contents repeats both.

mod condition;
mod modes;
mod page;
mod require;
mod resource;
mod rules;
mod terms;

use std::collections::BTreeMap;

pub use condition::Condition;
pub use modes::{GENERAL, HIGH_IMPACT, ModeSetting, Selector};
pub use page::PageRules;
pub use require::Caller;
pub use resource::{Pattern, Pointer, ResourceRule};
pub use rules::{
    Approval, Approvers, DryRun, Effect, ExecutionTtl, PendingTtl, ReadBefore, RiskRule, ToolRule,
};
use serde::{Deserialize, Serialize};
pub use terms::{DraftMethod, Terms};

use crate::{
    Hash, Id, Mode, Period, Requirement, Run, StepUpLevel, control::Settings, scopes::Scopes,
};

/// The contents of a generation. It holds no address and no secret.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Policy {
    pub admin_scopes: Scopes,
    pub reviewer_scopes: Scopes,
    pub active_per_requester: u32,
    pub pending_ttl: Option<PendingTtl>,
    pub execution_ttl: Option<ExecutionTtl>,
    pub governance: Option<Governance>,
    /// Named sets of reviewers.
    pub groups: BTreeMap<String, Vec<String>>,
    pub classes: BTreeMap<String, Mode>,
    /// The policy page may loosen an action as far as this, and no further.
    pub floor: Mode,
    pub upstreams: BTreeMap<String, UpstreamPolicy>,
    /// The subject of each name above. Only a holder of the ledger's keys can work these out.
    pub subjects: BTreeMap<String, Id>,
    /// The modes that the policy page set. They and its rules carry over when the file changes.
    pub page: Vec<ModeSetting>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub page_rules: PageRules,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UpstreamPolicy {
    /// A keyed hash of where its requests go.
    pub address: Hash,
    pub run: Run,
    /// With no list, every action can be called.
    pub published_tools: Option<Vec<Pattern>>,
    pub tool_rules: Vec<ToolRule>,
    pub classes: BTreeMap<String, Mode>,
    /// Whether a [`Claim`] counts.
    pub trusted: bool,
}

/// Who approves a change of policy.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Governance {
    pub required_scopes: Scopes,
    pub subjects: Vec<String>,
    pub require_step_up: bool,
}

/// What an upstream says about one of its own actions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Claim {
    ReadOnly,
    NeedsNoApproval,
}

impl Policy {
    pub fn settings(&self) -> Settings {
        Settings {
            admin_scopes: self.admin_scopes.clone(),
            active_per_requester: self.active_per_requester,
            governed: self.governance.is_some(),
        }
    }

    /// Every person whom it names.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        let in_file = self.upstreams.values().flat_map(|upstream| &upstream.tool_rules);
        let rules = in_file.chain(self.page_rules.values().flatten());
        let grants =
            rules.flat_map(|rule| &rule.approval).flat_map(|it| it.approvers.iter().flatten());
        let governors = self.governance.iter().flat_map(|governance| &governance.subjects);
        grants
            .flat_map(|grant| &grant.subjects)
            .chain(self.groups.values().flatten())
            .chain(governors)
    }

    /// What a change of policy needs, where such changes are governed.
    pub fn requirement_for_change(&self) -> Option<Requirement> {
        let governance = self.governance.as_ref()?;
        let subjects = governance.subjects.iter().filter_map(|name| self.subjects.get(name));
        Some(Requirement {
            mode: Mode::Approve,
            run: Run::OnApproval,
            quorum: 1,
            requester_scopes: self.admin_scopes.clone(),
            reviewer_scopes: governance.required_scopes.clone(),
            eligible: (!governance.subjects.is_empty()).then(|| subjects.copied().collect()),
            one_from_each: Vec::new(),
            different_reviewer: true,
            step_up: if governance.require_step_up { StepUpLevel::Any } else { StepUpLevel::None },
            pending_ttl: self.pending_ttl_for(Run::OnApproval),
            execution_ttl: self.execution_ttl(),
        })
    }

    fn pending_ttl_for(&self, run: Run) -> Period {
        // With `on_approval` no agent is waiting, and an old draft is simply run again.
        let default = if run == Run::OnApproval { Period::hours(24) } else { Period::minutes(30) };
        self.pending_ttl.map_or(default, Period::from)
    }

    fn execution_ttl(&self) -> Period {
        self.execution_ttl.map_or(Period::minutes(5), Period::from)
    }
}

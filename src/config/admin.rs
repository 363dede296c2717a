//! The `admin` settings: who administers, who reviews, and for how long.

use std::collections::BTreeMap;

use countersign_aggregates::{
    Period,
    policy::{ExecutionTtl, PendingTtl},
    scopes::{self, Scopes},
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{audit::Archive, notifications::Notifications};

/// In `step_up_acr_values`, this stands for a built-in account's password and code.
const PASSWORD_AND_TOTP_ACR: &str = "urn:mcphub:auth:password-totp";

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Admin {
    pub required_scopes: Scopes,
    pub approvals: Approvals,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Approvals {
    pub required_scopes: Scopes,
    pub pending_ttl: Option<PendingTtl>,
    pub execution_ttl: Option<ExecutionTtl>,
    /// How long contents outlive their group. With none, they stay.
    pub retention: Option<Period>,
    pub step_up_acr_values: Vec<String>,
    pub groups: BTreeMap<String, Vec<String>>,
    pub policy_changes: PolicyChanges,
    pub notifications: Notifications,
    pub audit_archive: Option<Archive>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PolicyChanges {
    pub enabled: bool,
    pub required_scopes: Scopes,
    pub subjects: Vec<String>,
    pub require_step_up: bool,
}

impl Default for Admin {
    fn default() -> Self {
        Self { required_scopes: Scopes::one(scopes::ADMIN), approvals: Approvals::default() }
    }
}

impl Default for Approvals {
    fn default() -> Self {
        Self {
            required_scopes: Scopes::one(scopes::APPROVE),
            pending_ttl: None,
            execution_ttl: None,
            retention: None,
            step_up_acr_values: vec![PASSWORD_AND_TOTP_ACR.into()],
            groups: BTreeMap::new(),
            policy_changes: PolicyChanges::default(),
            notifications: Notifications::default(),
            audit_archive: None,
        }
    }
}

impl Default for PolicyChanges {
    fn default() -> Self {
        let required_scopes = Scopes::one(scopes::SECURITY);
        Self { enabled: false, required_scopes, subjects: Vec::new(), require_step_up: false }
    }
}

impl Approvals {
    pub fn accepts_totp(&self) -> bool {
        self.step_up_acr_values.iter().any(|acr| acr == PASSWORD_AND_TOTP_ACR)
    }

    /// The values that count as a step-up at the identity provider.
    pub fn provider_acr_values(&self) -> Vec<&str> {
        let all = self.step_up_acr_values.iter().map(String::as_str);
        all.filter(|acr| *acr != PASSWORD_AND_TOTP_ACR).collect()
    }
}

impl Admin {
    /// Whether the scope is for a person in a browser, and so of no use to an agent.
    pub fn is_for_people(&self, scope: &str) -> bool {
        let approvals = &self.approvals;
        let ours = [
            &self.required_scopes,
            &approvals.required_scopes,
            &approvals.policy_changes.required_scopes,
        ];
        scope.starts_with("countersign:") || ours.iter().any(|scopes| scopes.0.contains(scope))
    }

    /// All of a person's scopes that their agents can be given.
    pub fn agent_scopes(&self, of_person: &Scopes) -> Scopes {
        of_person.iter().filter(|scope| !self.is_for_people(scope)).collect()
    }
}

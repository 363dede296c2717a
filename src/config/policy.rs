//! The part of the file that becomes a generation.

use countersign_aggregates::{
    Hash, Id, Run,
    policy::{Governance, Policy, UpstreamPolicy},
};
use serde_json::{Value, json};

use super::{Config, Template};

impl Config {
    /// Addresses and names enter the log only as hashes under the ledger's key.
    pub fn to_policy(
        &self,
        address: impl Fn(&Value) -> Hash,
        subject: impl Fn(&str) -> Id,
    ) -> anyhow::Result<Policy> {
        let approvals = &self.admin.approvals;
        let changes = approvals.policy_changes.clone();
        let mut policy = Policy {
            admin_scopes: self.admin.required_scopes.clone(),
            reviewer_scopes: approvals.required_scopes.clone(),
            active_per_requester: self.limits.active_per_requester.get(),
            pending_ttl: approvals.pending_ttl,
            execution_ttl: approvals.execution_ttl,
            governance: changes.enabled.then_some(Governance {
                required_scopes: changes.required_scopes,
                subjects: changes.subjects,
                require_step_up: changes.require_step_up,
            }),
            groups: approvals.groups.clone(),
            classes: self.policy.classes.clone(),
            floor: self.policy.floor,
            upstreams: Default::default(),
            subjects: Default::default(),
            page: Vec::new(),
            page_rules: Default::default(),
        };
        // Headers and env count as written, so that rotating a variable's value voids nothing.
        for backend in &self.backends {
            let words = backend.command.iter().flatten().chain(&backend.url);
            let words: Vec<_> = words.map(Template::expand).collect::<Result<_, _>>()?;
            let published = (&backend.published_prompts, &backend.published_resources);
            let upstream = UpstreamPolicy {
                address: address(&json!([
                    words,
                    backend.cwd,
                    backend.env,
                    backend.headers,
                    published
                ])),
                run: Run::OnResume,
                published_tools: backend.published_tools.clone(),
                tool_rules: backend.tool_rules.clone(),
                classes: backend.classes.clone(),
                trusted: backend.trust_annotations,
            };
            policy.upstreams.insert(backend.id.clone(), upstream);
        }
        for project in &self.projects {
            let api = project.api.as_ref();
            let base_url = api.map(|api| api.base_url.expand()).transpose()?;
            let sending = api.map(|api| (&api.headers, &api.draft_flag));
            let upstream = UpstreamPolicy {
                address: address(&json!([base_url, sending, project.databases])),
                run: Run::OnApproval,
                published_tools: project.published_tools.clone(),
                tool_rules: project.tool_rules.clone(),
                classes: project.classes.clone(),
                trusted: project.trust_descriptions,
            };
            policy.upstreams.insert(project.repository.clone(), upstream);
        }
        policy.subjects = policy.names().map(|name| (name.clone(), subject(name))).collect();
        Ok(policy)
    }
}

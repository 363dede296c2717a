//! What the policy page adds to the operator's file.

use std::collections::BTreeMap;

use serde_json::json;

use super::{Approval, Policy, ToolRule};
use crate::Mode;

/// By upstream. They apply after the file's.
pub type PageRules = BTreeMap<String, Vec<ToolRule>>;

impl Policy {
    /// This policy's file, with what the page has set in the other.
    pub fn with_page_of(&self, other: &Self) -> Self {
        let (page, page_rules) = (other.page.clone(), other.page_rules.clone());
        let both = Self { page, page_rules, ..self.clone() };
        let subject = |name: &String| {
            Some((name.clone(), *self.subjects.get(name).or(other.subjects.get(name))?))
        };
        Self { subjects: both.names().filter_map(subject).collect(), ..both }
    }

    pub fn has_rules_of(&self, other: &Self) -> bool {
        json!(self.page_rules) == json!(other.page_rules)
    }

    /// Whether the other's page differs from this one's only by turning things off.
    pub fn is_only_disabled_by(&self, other: &Self) -> bool {
        self.page.iter().all(|old| other.page.iter().any(|new| new.selector == old.selector))
            && other.page.iter().all(|new| new.mode == Mode::Off || self.page.contains(new))
            && self.has_rules_of(other)
    }

    pub fn page_rules_for(&self, upstream: &str, action: &str) -> impl Iterator<Item = &ToolRule> {
        let all = self.page_rules.get(upstream).into_iter().flatten();
        all.filter(move |rule| rule.pattern.matches_name(action))
    }
}

impl ToolRule {
    /// A key of it by which the page could get round the file.
    pub fn key_only_for_the_file(&self) -> Option<&'static str> {
        let has = |key: fn(&Approval) -> bool| self.approval.as_ref().is_some_and(key);
        let keys = [
            ("class", self.class.is_some()),
            ("mode", self.mode.is_some()),
            ("run", has(|it| it.run.is_some())),
            ("pending_ttl", has(|it| it.pending_ttl.is_some())),
            ("execution_ttl", has(|it| it.execution_ttl.is_some())),
            ("dry_run", has(|it| it.dry_run.is_some())),
            ("allow_no_draft", has(|it| it.allow_no_draft)),
            ("stale_status", has(|it| it.stale_status.is_some())),
            // A reviewer reads its answer, whatever scopes that tool needs.
            ("status_tool", has(|it| it.status_tool.is_some())),
        ];
        keys.into_iter().find_map(|(key, is_set)| is_set.then_some(key))
    }
}

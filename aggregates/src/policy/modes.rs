//! Which mode an action is in, from the file and the policy page.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Claim, Policy, ToolRule, UpstreamPolicy};
use crate::Mode;

pub const HIGH_IMPACT: &str = "high_impact";
/// The class of a write that no rule classifies.
pub const GENERAL: &str = "general";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ModeSetting {
    pub selector: Selector,
    pub mode: Mode,
}

#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Selector {
    /// Server-wide, unless it names an upstream.
    Class {
        class: String,
        upstream: Option<String>,
    },
    Action {
        upstream: String,
        action: String,
    },
}

impl std::fmt::Display for Selector {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Class { class, upstream: None } => write!(f, "class {class}"),
            Self::Class { class, upstream: Some(upstream) } => {
                write!(f, "class {class} of {upstream}")
            }
            Self::Action { upstream, action } => write!(f, "{action} of {upstream}"),
        }
    }
}

/// One action, with what the file says about it.
pub(super) struct Subject<'a> {
    pub upstream_id: &'a str,
    pub upstream: &'a UpstreamPolicy,
    pub action: &'a str,
    pub rules: &'a [ToolRule],
    pub classes: &'a BTreeSet<String>,
    pub claim: Option<Claim>,
}

impl Policy {
    /// The mode in force, and the loosest that the page may set. The more specific setting wins,
    /// and settings that are equally specific combine to the strictest.
    pub(super) fn mode_of(&self, it: &Subject) -> (Mode, Mode) {
        let stated = it.rules.iter().filter_map(|rule| rule.mode).max();
        let by_file = |class: &str| {
            // A rule's mode speaks for its own class only, so a broad rule opens no other.
            let naming = it.rules.iter().filter(|rule| rule.class.as_deref() == Some(class));
            let own = naming.map(|rule| rule.mode.unwrap_or(self.file_class_mode(it, class)));
            own.chain(stated).max().unwrap_or_else(|| self.file_class_mode(it, class))
        };
        let needs_review =
            it.classes.contains(HIGH_IMPACT) || it.rules.iter().any(ToolRule::implies_review);
        let least = if needs_review { Mode::Approve } else { Mode::Open };
        let strictest = |of: &dyn Fn(&str) -> Mode| {
            it.classes.iter().map(|class| of(class)).fold(least, Mode::max)
        };
        let floor = match strictest(&by_file) {
            Mode::Off => Mode::Off,
            file => file.min(self.floor).max(least),
        };
        let by_class = |class: &str| {
            let selector = |upstream| Selector::Class { class: class.to_owned(), upstream };
            let local = self.page_mode(&selector(Some(it.upstream_id.to_owned())));
            let in_file = it.upstream.classes.get(class).copied();
            let wide =
                self.page_mode(&selector(None)).map(|mode| mode.max(in_file.unwrap_or(mode)));
            local.or(wide).map_or(by_file(class), |mode| mode.max(stated.unwrap_or(mode)))
        };
        let own = self.page_action_mode(it.upstream_id, it.action);
        (own.unwrap_or_else(|| strictest(&by_class)).max(floor), floor)
    }

    fn file_class_mode(&self, it: &Subject, class: &str) -> Mode {
        let set = it.upstream.classes.get(class).or(self.classes.get(class));
        set.copied().unwrap_or(match (class, it.claim) {
            (HIGH_IMPACT, _) => Mode::Off,
            (GENERAL, Some(Claim::NeedsNoApproval)) => Mode::Open,
            _ => Mode::Approve,
        })
    }

    pub(super) fn page_action_mode(&self, upstream: &str, action: &str) -> Option<Mode> {
        self.page_mode(&Selector::Action { upstream: upstream.into(), action: action.into() })
    }

    fn page_mode(&self, selector: &Selector) -> Option<Mode> {
        self.page.iter().find(|setting| setting.selector == *selector).map(|setting| setting.mode)
    }
}

//! A tool rule, as the operator writes it.

use std::{collections::BTreeMap, num::NonZeroU32};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Condition, Pattern, Pointer, ResourceRule};
use crate::{Mode, Period, Run, StepUpLevel};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ToolRule {
    #[serde(rename = "match")]
    pub pattern: Pattern,
    pub effect: Option<Effect>,
    pub class: Option<String>,
    pub mode: Option<Mode>,
    #[serde(default)]
    pub required_scopes: Vec<String>,
    #[serde(default)]
    pub resource_rules: Vec<ResourceRule>,
    pub approval: Option<Approval>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Effect {
    Read,
    Write,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Approval {
    pub action: Option<String>,
    pub environment: Option<String>,
    pub resource_arguments: Vec<Pointer>,
    pub approvers: Option<Vec<Approvers>>,
    pub one_from_each: Vec<String>,
    pub required_approvals: Option<NonZeroU32>,
    pub require_different_reviewer: bool,
    pub require_step_up: bool,
    pub require_passkey: bool,
    /// The reviewer must type the value of this argument.
    pub type_to_approve: Option<Pointer>,
    /// The page offers no ready-made reasons.
    pub require_written_reason: bool,
    pub risk_rules: Vec<RiskRule>,
    pub run: Option<Run>,
    pub pending_ttl: Option<PendingTtl>,
    pub execution_ttl: Option<ExecutionTtl>,
    pub preview_tool: Option<String>,
    pub version_argument: Option<Pointer>,
    pub dry_run: Option<DryRun>,
    pub read_before: Option<ReadBefore>,
    /// Lets a project's write be proposed though it has no draft method.
    pub allow_no_draft: bool,
    /// The HTTP status, beside 412, by which the upstream says that the data moved.
    pub stale_status: Option<u16>,
    pub operation_id_argument: Option<Pointer>,
    pub status_tool: Option<String>,
}

/// A grant: these people may review a call whose resources all match.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Approvers {
    pub subjects: Vec<String>,
    pub groups: Vec<String>,
    pub resources: Vec<ResourceRule>,
}

/// Tightens the requirement of a call that meets all its conditions, or whose arguments leave
/// that unclear.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RiskRule {
    pub resources: Vec<ResourceRule>,
    pub when: Option<Condition>,
    /// `approve` unless it says otherwise.
    pub mode: Option<Mode>,
    pub required_approvals: Option<NonZeroU32>,
    pub one_from_each: Vec<String>,
    pub require_different_reviewer: bool,
    pub require_step_up: bool,
    pub require_passkey: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DryRun {
    pub arguments: Map<String, Value>,
    /// Parts of the answer that differ each time, and so are not compared.
    #[serde(default)]
    pub volatile: Vec<Pointer>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadBefore {
    pub tool: String,
    /// Each argument of the read, from the write's. By default, those of the same name.
    pub arguments: Option<BTreeMap<String, Pointer>>,
    /// The argument that holds the new value. By default, the request's body.
    pub compare: Option<Pointer>,
    #[serde(default)]
    pub volatile: Vec<Pointer>,
}

impl ToolRule {
    pub(super) fn says_read(&self) -> bool {
        self.effect == Some(Effect::Read)
    }

    pub fn makes_a_write(&self) -> bool {
        self.effect == Some(Effect::Write)
            || self.approval.is_some()
            || self.class.is_some()
            || self.mode.is_some_and(|mode| mode != Mode::Off)
    }

    /// A rule that says who reviews, and names no mode, means that someone does.
    pub(super) fn implies_review(&self) -> bool {
        self.mode.is_none()
            && self.approval.as_ref().is_some_and(|approval| {
                approval.approvers.is_some()
                    || approval.required_approvals.is_some()
                    || approval.require_different_reviewer
                    || approval.type_to_approve.is_some()
                    || !approval.one_from_each.is_empty()
                    || step_up(approval.require_step_up, approval.require_passkey)
                        != StepUpLevel::None
            })
    }

    /// The approver groups that it names.
    pub fn groups(&self) -> impl Iterator<Item = &String> {
        self.approval.iter().flat_map(|approval| {
            let granted = approval.approvers.iter().flatten().flat_map(|grant| &grant.groups);
            let risks = approval.risk_rules.iter().flat_map(|risk| &risk.one_from_each);
            granted.chain(&approval.one_from_each).chain(risks)
        })
    }
}

pub(super) fn step_up(any: bool, passkey: bool) -> StepUpLevel {
    match (any, passkey) {
        (_, true) => StepUpLevel::Passkey,
        (true, false) => StepUpLevel::Any,
        (false, false) => StepUpLevel::None,
    }
}

pub type PendingTtl = Minutes<{ 24 * 60 }>;
pub type ExecutionTtl = Minutes<30>;

/// A period of at least one minute and at most `MAX`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Period", into = "Period")]
#[schemars(inline, description = "A period of at least 1m.")]
pub struct Minutes<const MAX: u64>(Period);

impl<const MAX: u64> TryFrom<Period> for Minutes<MAX> {
    type Error = String;

    fn try_from(period: Period) -> Result<Self, String> {
        let max = Period::minutes(MAX);
        let fits = (Period::minutes(1)..=max).contains(&period);
        fits.then_some(Self(period)).ok_or_else(|| format!("{period} is not between 1m and {max}"))
    }
}

impl<const MAX: u64> From<Minutes<MAX>> for Period {
    fn from(minutes: Minutes<MAX>) -> Self {
        minutes.0
    }
}

//! Weighs one call's arguments against the terms of its action.

use std::{collections::BTreeSet, num::NonZeroU32};

use serde_json::Value;

use super::{Approvers, DraftMethod, Pointer, RiskRule, Terms, rules::step_up};
use crate::{Id, Mode, Refusal, Requirement, ensure, scopes::Scopes};

const OPERATION_ID_BYTES_MAX: usize = 128;

/// What a condition may know about who is calling.
pub struct Caller<'a> {
    pub name: &'a str,
    pub client: &'a str,
    pub scopes: &'a Scopes,
}

impl RiskRule {
    /// True unless the call plainly fails one of its conditions.
    pub fn applies(&self, arguments: &Value, caller: &Caller) -> bool {
        self.resources.iter().all(|rule| rule.may_match(arguments))
            && self.when.as_ref().is_none_or(|when| when.may_hold(arguments, caller))
    }
}

impl Terms {
    /// Whether the action may be called with these arguments at all. For a read, this is all.
    pub fn permit(&self, arguments: &Value) -> Result<(), Refusal> {
        ensure(self.mode != Mode::Off, Refusal::ActionOff(self.action.clone()))?;
        if let Some(key) = self.look_alike(arguments) {
            let why =
                format!("the key {key:?} differs only by case from one that the gateway reads");
            return Err(Refusal::InvalidArguments(why));
        }
        let mut rules = self.rules.iter().flat_map(|rule| &rule.resource_rules);
        match rules.find(|rule| !rule.allows(arguments)) {
            Some(rule) => Err(Refusal::ResourceNotAllowed(rule.argument.as_str().into())),
            None => Ok(()),
        }
    }

    pub fn requirement(&self, arguments: &Value, caller: &Caller) -> Result<Requirement, Refusal> {
        self.permit(arguments)?;
        self.require_named_arguments(arguments)?;
        let risks: Vec<_> = self.risks().filter(|it| it.applies(arguments, caller)).collect();
        let mode =
            risks.iter().map(|it| it.mode.unwrap_or(Mode::Approve)).fold(self.mode, Mode::max);
        ensure(
            mode != Mode::Off,
            Refusal::ActionOff(format!("{} with these arguments", self.action)),
        )?;

        let quorums = self.approvals().map(|it| it.required_approvals);
        let quorums = quorums.chain(risks.iter().map(|it| it.required_approvals));
        let step_ups = self.approvals().map(|it| step_up(it.require_step_up, it.require_passkey));
        let step_ups =
            step_ups.chain(risks.iter().map(|it| step_up(it.require_step_up, it.require_passkey)));
        let seats = self.approvals().flat_map(|it| &it.one_from_each);
        let seats: BTreeSet<_> =
            seats.chain(risks.iter().flat_map(|it| &it.one_from_each)).collect();
        let requirement = Requirement {
            mode,
            run: self.run,
            quorum: quorums.flatten().max().map_or(1, NonZeroU32::get),
            requester_scopes: self.scopes.clone(),
            reviewer_scopes: self.reviewer_scopes.clone(),
            eligible: self.eligible(arguments),
            one_from_each: seats.into_iter().map(|group| self.members(group)).collect(),
            different_reviewer: self.approvals().any(|it| it.require_different_reviewer)
                || risks.iter().any(|it| it.require_different_reviewer),
            step_up: step_ups.max().unwrap_or_default(),
            pending_ttl: self.pending_ttl,
            execution_ttl: self.execution_ttl,
        };
        let reachable = requirement.eligible.as_ref().is_none_or(|eligible| {
            requirement.is_met_by(&eligible.iter().copied().collect::<Vec<_>>())
        });
        ensure(reachable || mode != Mode::Approve, Refusal::NoEligibleReviewer)?;
        Ok(requirement)
    }

    /// The call's operation id, where a rule asks for one.
    pub fn operation_id<'a>(&self, arguments: &'a Value) -> Result<Option<&'a str>, Refusal> {
        let Some(pointer) = self.setting(|it| &it.operation_id_argument) else { return Ok(None) };
        let id = pointer.find(arguments).and_then(Value::as_str).filter(|id| {
            (1..=OPERATION_ID_BYTES_MAX).contains(&id.len())
                && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._:-".contains(&byte))
        });
        id.map(Some)
            .ok_or_else(|| needs(pointer, "an operation id of 1 to 128 letters, digits and ._:-"))
    }

    fn require_named_arguments(&self, arguments: &Value) -> Result<(), Refusal> {
        if let Some(DraftMethod::Preview { version_argument, .. }) = &self.draft {
            let version = version_argument.find(arguments).and_then(Value::as_str).map(str::trim);
            let specific = version.is_some_and(|version| !["", "*"].contains(&version));
            ensure(specific, needs(version_argument, "one specific version, as a string"))?;
        }
        let shown =
            self.approvals().flat_map(|it| it.resource_arguments.iter().chain(&it.type_to_approve));
        shown.into_iter().try_for_each(|pointer| {
            let given = pointer.find(arguments).is_some_and(|value| !value.is_null());
            ensure(given, Refusal::ResourceNotAllowed(pointer.as_str().into()))
        })
    }

    fn risks(&self) -> impl Iterator<Item = &RiskRule> {
        self.approvals().flat_map(|approval| &approval.risk_rules)
    }

    /// Grants are alternatives, and every matching rule that has any must allow the reviewer.
    fn eligible(&self, arguments: &Value) -> Option<BTreeSet<Id>> {
        let granted = |grant: &Approvers| {
            let named = grant.subjects.iter().filter_map(|name| self.subjects.get(name)).copied();
            named
                .chain(grant.groups.iter().flat_map(|group| self.members(group)))
                .collect::<Vec<_>>()
        };
        let applies =
            |grant: &&Approvers| grant.resources.iter().all(|rule| rule.allows(arguments));
        let lists = self.approvals().filter_map(|approval| approval.approvers.as_ref());
        lists
            .map(|grants| grants.iter().filter(applies).flat_map(granted).collect::<BTreeSet<_>>())
            .reduce(|one, other| &one & &other)
    }

    fn members(&self, group: &str) -> BTreeSet<Id> {
        self.groups.get(group).cloned().unwrap_or_default()
    }

    fn look_alike<'a>(&self, arguments: &'a Value) -> Option<&'a String> {
        let grants = self.approvals().flat_map(|it| it.approvers.iter().flatten());
        let resources = (self.rules.iter().flat_map(|rule| &rule.resource_rules))
            .chain(grants.flat_map(|grant| &grant.resources))
            .chain(self.risks().flat_map(|risk| &risk.resources));
        let single = self.approvals().flat_map(|it| {
            let compared = it.read_before.iter().flat_map(|read| {
                read.compare.iter().chain(read.arguments.iter().flat_map(|it| it.values()))
            });
            let named = [&it.version_argument, &it.operation_id_argument, &it.type_to_approve];
            named.into_iter().flatten().chain(&it.resource_arguments).chain(compared)
        });
        let mut pointers = resources.map(|rule| &rule.argument).chain(single);
        let mut conditions = self.risks().flat_map(|risk| &risk.when);
        let mut flags =
            self.approvals().flat_map(|it| &it.dry_run).flat_map(|it| it.arguments.keys());
        let beside_flag = |flag: &String| {
            let mut keys = arguments.as_object()?.keys();
            keys.find(|key| super::resource::differ_only_by_case(key, flag))
        };
        (pointers.find_map(|pointer| pointer.look_alike(arguments)))
            .or_else(|| conditions.find_map(|condition| condition.look_alike(arguments)))
            .or_else(|| flags.find_map(beside_flag))
    }
}

fn needs(pointer: &Pointer, what: &str) -> Refusal {
    Refusal::InvalidArguments(format!("{} must be {what}", pointer.as_str()))
}

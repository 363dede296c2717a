//! Everything that a policy says about one action.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{
    Approval, Claim, DryRun, Effect, Pointer, Policy, ReadBefore, ToolRule,
    modes::{GENERAL, Subject},
};
use crate::{Hash, Id, Mode, Period, Run, scopes::Scopes};

/// A proposal is void once the terms of its action change, so they hold nothing else.
#[derive(Clone, Debug, Serialize)]
pub struct Terms {
    pub action: String,
    pub address: Hash,
    pub effect: Effect,
    pub classes: BTreeSet<String>,
    /// For a read, `open` or `off`.
    pub mode: Mode,
    #[serde(skip)]
    pub floor: Mode,
    /// What the caller needs.
    pub scopes: Scopes,
    pub run: Run,
    pub draft: Option<DraftMethod>,
    pub(super) rules: Vec<ToolRule>,
    pub(super) reviewer_scopes: Scopes,
    pub(super) pending_ttl: Period,
    pub(super) execution_ttl: Period,
    pub(super) groups: BTreeMap<String, BTreeSet<Id>>,
    pub(super) subjects: BTreeMap<String, Id>,
}

/// A draft method that a rule sets up. The draft contract needs no rule.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DraftMethod {
    Preview { tool: String, version_argument: Pointer },
    DryRun(DryRun),
    ReadBefore(ReadBefore),
}

impl Approval {
    /// Its draft method, or what is wrong with how it is set up.
    pub fn draft_method(&self) -> Result<Option<DraftMethod>, String> {
        let preview = match (self.preview_tool.clone(), self.version_argument.clone()) {
            (Some(tool), Some(version_argument)) => {
                Some(DraftMethod::Preview { tool, version_argument })
            }
            (None, None) => None,
            _ => return Err("preview_tool and version_argument go together".into()),
        };
        if self.dry_run.as_ref().is_some_and(|dry_run| dry_run.arguments.is_empty()) {
            return Err("dry_run needs arguments, or the draft would be the write itself".into());
        }
        let dry_run = self.dry_run.clone().map(DraftMethod::DryRun);
        let read_before = self.read_before.clone().map(DraftMethod::ReadBefore);
        agreed("draft method", [preview, dry_run, read_before].into_iter().flatten())
    }
}

fn agreed<T: PartialEq>(
    what: &str,
    mut values: impl Iterator<Item = T>,
) -> Result<Option<T>, String> {
    let first = values.next();
    let same = values.all(|value| Some(value) == first);
    same.then_some(first).ok_or_else(|| format!("its rules give more than one {what}"))
}

impl Policy {
    pub fn publishes(&self, upstream: &str, action: &str) -> bool {
        self.upstreams.get(upstream).is_some_and(|upstream| {
            let published = upstream.published_tools.as_ref();
            published
                .is_none_or(|patterns| patterns.iter().any(|pattern| pattern.matches_name(action)))
        })
    }

    /// The error says why the action cannot be called at all.
    pub fn terms(
        &self,
        upstream_id: &str,
        action: &str,
        claim: Option<Claim>,
    ) -> Result<Terms, String> {
        let upstream =
            self.upstreams.get(upstream_id).filter(|_| self.publishes(upstream_id, action));
        let upstream = upstream.ok_or("it is not published")?;
        let claim = claim.filter(|_| upstream.trusted);
        let matching = upstream.tool_rules.iter().filter(|rule| rule.pattern.matches_name(action));
        let mut rules: Vec<_> = matching.cloned().collect();
        let reads_by_file = !rules.iter().any(ToolRule::makes_a_write)
            && (claim == Some(Claim::ReadOnly) || rules.iter().any(ToolRule::says_read));
        rules.extend(self.page_rules_for(upstream_id, action).cloned());
        let approvals = || rules.iter().flat_map(|rule| &rule.approval);

        let mut classes: BTreeSet<_> = rules.iter().filter_map(|rule| rule.class.clone()).collect();
        classes.extend(classes.is_empty().then(|| GENERAL.to_owned()));
        let subject =
            Subject { upstream_id, upstream, action, rules: &rules, classes: &classes, claim };
        let as_write = self.mode_of(&subject);
        // A read needs nobody's word and passes the stop switch, so it takes the lowest of floors.
        let page_may_read = self.floor == Mode::Open && as_write.1 == Mode::Open;
        let reads = !rules.iter().any(ToolRule::makes_a_write)
            && (reads_by_file || page_may_read && rules.iter().any(ToolRule::says_read));
        let (mode, floor) = if reads { self.mode_of_read(&subject) } else { as_write };
        classes.retain(|_| !reads);
        let by_kind = classes.iter().map(|class| format!("write:{class}"));
        let by_kind =
            by_kind.chain((reads || reads_by_file).then(|| format!("read:{upstream_id}")));
        let by_rule = rules.iter().flat_map(|rule| rule.required_scopes.clone());

        let methods: Vec<_> = approvals().map(Approval::draft_method).collect::<Result<_, _>>()?;
        agreed("operation_id_argument", approvals().flat_map(|it| &it.operation_id_argument))?;
        agreed("status_tool", approvals().flat_map(|it| &it.status_tool))?;
        agreed("type_to_approve", approvals().flat_map(|it| &it.type_to_approve))?;
        let run = approvals().filter_map(|approval| approval.run).max().unwrap_or(upstream.run);
        let pending_ttl = approvals().filter_map(|it| it.pending_ttl).map(Period::from).min();
        let execution_ttl = approvals().filter_map(|it| it.execution_ttl).map(Period::from).min();
        let named =
            approvals().flat_map(|it| it.approvers.iter().flatten()).flat_map(|it| &it.subjects);
        Ok(Terms {
            action: action.to_owned(),
            address: upstream.address,
            effect: if reads { Effect::Read } else { Effect::Write },
            mode,
            floor,
            scopes: by_kind.chain(by_rule).collect(),
            run,
            draft: agreed("draft method", methods.into_iter().flatten())?,
            reviewer_scopes: self.reviewer_scopes.clone(),
            pending_ttl: pending_ttl.unwrap_or(self.pending_ttl_for(run)),
            execution_ttl: execution_ttl.unwrap_or(self.execution_ttl()),
            groups: rules
                .iter()
                .flat_map(ToolRule::groups)
                .map(|name| self.members(name))
                .collect(),
            subjects: named
                .filter_map(|name| Some((name.clone(), *self.subjects.get(name)?)))
                .collect(),
            classes,
            rules,
        })
    }

    fn mode_of_read(&self, it: &Subject) -> (Mode, Mode) {
        let off_or_open = |off| if off { Mode::Off } else { Mode::Open };
        let floor = off_or_open(it.rules.iter().any(|rule| rule.mode == Some(Mode::Off)));
        let on_page = self.page_action_mode(it.upstream_id, it.action) == Some(Mode::Off);
        (floor.max(off_or_open(on_page)), floor)
    }

    fn members(&self, group: &str) -> (String, BTreeSet<Id>) {
        let names = self.groups.get(group).into_iter().flatten();
        (group.to_owned(), names.filter_map(|name| self.subjects.get(name)).copied().collect())
    }
}

impl Terms {
    pub fn approvals(&self) -> impl Iterator<Item = &Approval> {
        self.rules.iter().flat_map(|rule| &rule.approval)
    }

    /// Whether the page calls it a read, and only the floor keeps it a write.
    pub fn is_read_below_floor(&self) -> bool {
        self.effect == Effect::Write
            && self.rules.iter().any(ToolRule::says_read)
            && !self.rules.iter().any(ToolRule::makes_a_write)
    }

    /// The first matching rule's value for a key.
    pub fn setting<T>(&self, key: impl Fn(&Approval) -> &Option<T>) -> Option<&T> {
        self.approvals().find_map(|approval| key(approval).as_ref())
    }

    /// The hash that a proposal records, given the hash of what the upstream says the action is.
    pub fn definition(&self, described: Hash) -> Hash {
        Hash::of_json("countersign/1 definition", &(self, described))
    }
}

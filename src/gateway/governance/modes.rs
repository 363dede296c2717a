//! The modes that the policy page can set, and what setting them would do.

use std::collections::{BTreeMap, BTreeSet};

use countersign_aggregates::{
    Mode, Refusal, ensure,
    policy::{ModeSetting, Policy, Selector},
};
use serde::Serialize;

use strum::VariantArray;

use crate::gateway::{Action, Catalog};

const SETTINGS_MAX: usize = 5000;

/// A class or an action.
#[derive(Serialize)]
pub struct ModeRow {
    pub selector: Selector,
    /// The modes that its actions are in. None, if no upstream offers any of them now.
    pub in_force: BTreeSet<Mode>,
    /// The modes that would take effect for at least one of them. The first is the floor.
    pub allowed: BTreeSet<Mode>,
    /// What the page has set.
    pub set: Option<Mode>,
}

#[derive(Serialize)]
pub struct ModeChange {
    pub name: String,
    /// None for a setting that leaves the mode to the file.
    pub before: Option<Mode>,
    pub after: Option<Mode>,
}

impl Catalog {
    /// Classes before actions, and server-wide before each upstream's.
    pub fn mode_rows(&self) -> BTreeMap<Selector, ModeRow> {
        let mut rows = BTreeMap::new();
        for action in self.every_action() {
            let floor = action.terms.floor;
            let suits = |mode: &Mode| !action.is_read() || [Mode::Open, Mode::Off].contains(mode);
            let allowed = Mode::VARIANTS.iter().copied().filter(|it| *it >= floor && suits(it));
            for selector in selectors(action) {
                let row = row(&mut rows, selector);
                row.in_force.insert(action.terms.mode);
                row.allowed.extend(allowed.clone());
            }
        }
        for setting in &self.policy.page {
            row(&mut rows, setting.selector.clone()).set = Some(setting.mode);
        }
        rows
    }

    /// How these settings differ from the page's, or why it may not hold exactly them.
    pub(super) fn changed_settings(
        &self,
        settings: &[ModeSetting],
    ) -> Result<Vec<ModeChange>, Refusal> {
        let too_many = Refusal::invalid("The page holds at most 5,000 settings.");
        ensure(settings.len() <= SETTINGS_MAX, too_many)?;
        let wanted: BTreeMap<_, _> = settings.iter().map(|it| (&it.selector, it.mode)).collect();
        let repeated = Refusal::invalid("Each action or class can be set once.");
        ensure(wanted.len() == settings.len(), repeated)?;
        let rows = self.mode_rows();
        for (selector, &mode) in &wanted {
            rows.get(selector).ok_or_else(|| unknown(selector))?.require_settable(mode)?;
        }
        let changes = rows.values().filter_map(|row| {
            let after = wanted.get(&row.selector).copied();
            let name = row.selector.to_string();
            (after != row.set).then_some(ModeChange { name, before: row.set, after })
        });
        Ok(changes.collect())
    }

    /// The actions that the candidate puts in another mode.
    pub(super) fn changed_modes(&self, candidate: &Policy) -> Vec<ModeChange> {
        let actions = self.every_action().filter_map(|action| {
            let terms = candidate.terms(&action.upstream, &action.name, action.kind.claim());
            let (before, after) = (Some(action.terms.mode), terms.ok().map(|it| it.mode));
            let name = format!("{}: {}", action.upstream, action.name);
            (before != after).then_some(ModeChange { name, before, after })
        });
        actions.collect()
    }

    fn every_action(&self) -> impl Iterator<Item = &Action> {
        self.actions.values().flat_map(BTreeMap::values).map(AsRef::as_ref)
    }
}

impl ModeRow {
    /// A new setting must be one that takes effect: the floor would silently override any other.
    fn require_settable(&self, mode: Mode) -> Result<(), Refusal> {
        if self.set == Some(mode) || self.allowed.contains(&mode) {
            return Ok(());
        }
        let name = &self.selector;
        Err(match self.allowed.first() {
            None => unknown(name),
            Some(&floor) if mode < floor => Refusal::BelowFloor(name.to_string(), floor),
            Some(_) => Refusal::invalid(format!("{name} is a read, which is `open` or `off`.")),
        })
    }
}

fn row(rows: &mut BTreeMap<Selector, ModeRow>, selector: Selector) -> &mut ModeRow {
    rows.entry(selector).or_insert_with_key(|selector| ModeRow {
        selector: selector.clone(),
        in_force: BTreeSet::new(),
        allowed: BTreeSet::new(),
        set: None,
    })
}

/// Each setting that bears on the action. No class bears on a read.
fn selectors(action: &Action) -> impl Iterator<Item = Selector> {
    let classes = action.terms.classes.iter().filter(|_| !action.is_read()).flat_map(|class| {
        [None, Some(action.upstream.clone())]
            .map(|upstream| Selector::Class { class: class.clone(), upstream })
    });
    let (upstream, action) = (action.upstream.clone(), action.name.clone());
    classes.chain([Selector::Action { upstream, action }])
}

fn unknown(selector: &Selector) -> Refusal {
    Refusal::invalid(format!("No upstream offers {selector}."))
}

//! What a proposal needs before it may be sent. Policy works it out, and the log records it.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Id, Period, scopes::Scopes};

pub const CONFIRMATION_TTL: Period = Period::minutes(10);

/// In order of strictness.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantArray,
    JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Mode {
    Open,
    Confirm,
    Approve,
    Off,
}

/// When an approved proposal is sent, in order of strictness.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Run {
    OnApproval,
    OnResume,
}

/// In order of strictness.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepUpLevel {
    #[default]
    None,
    Any,
    Passkey,
}

/// People appear as their subjects, which are keyed hashes of their names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Requirement {
    pub mode: Mode,
    pub run: Run,
    pub quorum: u32,
    pub requester_scopes: Scopes,
    pub reviewer_scopes: Scopes,
    /// With no list, anyone who has the reviewer's scopes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub eligible: Option<BTreeSet<Id>>,
    /// Each needs a voter of its own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub one_from_each: Vec<BTreeSet<Id>>,
    pub different_reviewer: bool,
    pub step_up: StepUpLevel,
    pub pending_ttl: Period,
    pub execution_ttl: Period,
}

impl Requirement {
    pub fn admits(&self, subject: Id, scopes: &Scopes) -> bool {
        scopes.covers(&self.reviewer_scopes)
            && self.eligible.as_ref().is_none_or(|eligible| eligible.contains(&subject))
    }

    pub fn bars_requester(&self) -> bool {
        self.different_reviewer || self.votes_needed() > 1
    }

    pub fn votes_needed(&self) -> usize {
        (self.quorum as usize).max(self.one_from_each.len()).max(1)
    }

    /// Whether these people, all different and all in good standing, are enough.
    pub fn is_met_by(&self, subjects: &[Id]) -> bool {
        let mut seats = vec![None; subjects.len()];
        subjects.len() >= self.votes_needed()
            && (0..self.one_from_each.len()).all(|group| {
                self.seat(group, subjects, &mut seats, &mut vec![false; subjects.len()])
            })
    }

    /// Finds a voter for `group`, moving others to make room: a step of bipartite matching.
    fn seat(
        &self,
        group: usize,
        subjects: &[Id],
        seats: &mut [Option<usize>],
        tried: &mut [bool],
    ) -> bool {
        (0..subjects.len()).any(|voter| {
            if tried[voter] || !self.one_from_each[group].contains(&subjects[voter]) {
                return false;
            }
            tried[voter] = true;
            let free = seats[voter].is_none_or(|other| self.seat(other, subjects, seats, tried));
            if free {
                seats[voter] = Some(group);
            }
            free
        })
    }
}

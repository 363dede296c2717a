//! Counts by day, for the charts.

use std::collections::BTreeMap;

use countersign_aggregates::Period;
use serde::{Deserialize, Serialize};

use super::Item;

pub const DAY_MS: i64 = 24 * 60 * 60 * 1000;
/// Each band's name, and the time under which a decision falls in it.
pub const DECISION_BANDS: [(&str, Period); 6] = [
    ("under 10 s", Period::seconds(10)),
    ("10 s to 1 min", Period::minutes(1)),
    ("1 to 10 min", Period::minutes(10)),
    ("10 min to 1 h", Period::hours(1)),
    ("1 to 8 h", Period::hours(8)),
    ("over 8 h", Period(u64::MAX)),
];

#[derive(Default, Serialize, Deserialize)]
pub struct Totals {
    /// By days since 1970. An item counts on the day on which it was asked for.
    pub days: BTreeMap<i64, Tally>,
    /// Events that are left out because their blocks have no summary yet.
    #[serde(skip)]
    pub uncounted: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Tally {
    pub reads: u64,
    /// Of proposals.
    pub outcomes: BTreeMap<String, u64>,
    pub decisions: [u64; DECISION_BANDS.len()],
}

impl Tally {
    pub fn proposals(&self) -> u64 {
        self.outcomes.values().sum()
    }

    pub fn add(&mut self, other: &Self) {
        self.reads += other.reads;
        for (outcome, count) in &other.outcomes {
            *self.outcomes.entry(outcome.clone()).or_default() += count;
        }
        self.decisions.iter_mut().zip(other.decisions).for_each(|(ours, theirs)| *ours += theirs);
    }
}

impl Totals {
    pub(super) fn count(&mut self, item: &Item) {
        let tally = self.days.entry(item.time.0.div_euclid(DAY_MS)).or_default();
        match item.proposal {
            Some(_) => *tally.outcomes.entry(item.outcome.into()).or_default() += 1,
            None => tally.reads += 1,
        }
        let band = |after| DECISION_BANDS.iter().position(|(_, limit)| after < *limit);
        if let Some(band) = item.decided_after.and_then(band) {
            tally.decisions[band] += 1;
        }
    }

    pub(super) fn add(&mut self, other: &Self) {
        for (day, tally) in &other.days {
            self.days.entry(*day).or_default().add(tally);
        }
    }
}

//! The geometry of the charts. Lengths are percentages, so that the SVG fits any width.

use countersign_aggregates::Time;

use super::tone;
use crate::audit::search::{DAY_MS, DECISION_BANDS, OUTCOMES, Tally, Totals};

const COLUMNS_MAX: i64 = 45;
const COLUMNS_MIN: i64 = 14;

pub struct Charts {
    /// Reads far outnumber proposals, so each has a scale of its own.
    pub volumes: [Columns; 2],
    pub bars: [(&'static str, Vec<Bar>); 2],
    pub first_day: String,
    pub last_day: String,
    pub days_per_column: i64,
    pub uncounted: u64,
}

pub struct Columns {
    pub name: &'static str,
    pub total: u64,
    pub peak: u64,
    pub columns: Vec<Bar>,
}

pub struct Bar {
    pub label: String,
    pub count: u64,
    /// Of the longest bar.
    pub percent: u64,
    pub tone: &'static str,
}

impl Charts {
    /// Nothing for a period in which nothing happened.
    pub fn of(totals: &Totals) -> Option<Self> {
        let (first, last) = (*totals.days.keys().next()?, *totals.days.keys().next_back()?);
        let days = (last - first + 1).max(COLUMNS_MIN);
        let (first, days_per_column) = (last + 1 - days, (days - 1) / COLUMNS_MAX + 1);
        let starts = (first..=last).step_by(days_per_column as usize);
        let spans: Vec<_> = starts
            .map(|day| (day, sum(totals.days.range(day..day + days_per_column).map(|it| it.1))))
            .collect();
        let volume = |name, count: fn(&Tally) -> u64| {
            let columns = scaled(spans.iter().map(|(day, it)| (date(*day), count(it), "info")));
            let counts = || columns.iter().map(|column| column.count);
            Columns { name, total: counts().sum(), peak: counts().max().unwrap_or(0), columns }
        };
        let all = sum(totals.days.values());
        let bands = DECISION_BANDS.iter().zip(all.decisions);
        let decisions = scaled(bands.map(|((name, _), count)| (name.to_string(), count, "info")));
        let outcomes = OUTCOMES.iter().filter_map(|name| {
            Some((name.replace('_', " "), *all.outcomes.get(*name)?, tone(name)))
        });
        Some(Self {
            volumes: [volume("Proposals", Tally::proposals), volume("Reads", |it| it.reads)],
            bars: [("Time to decide", decisions), ("Outcomes", scaled(outcomes))],
            first_day: date(first),
            last_day: date(last),
            days_per_column,
            uncounted: totals.uncounted,
        })
    }
}

fn sum<'a>(tallies: impl Iterator<Item = &'a Tally>) -> Tally {
    let mut sum = Tally::default();
    tallies.for_each(|tally| sum.add(tally));
    sum
}

/// Rounded up, so that one of a million still shows.
fn scaled(values: impl Iterator<Item = (String, u64, &'static str)> + Clone) -> Vec<Bar> {
    let peak = values.clone().map(|(_, count, _)| count).max().unwrap_or(0).max(1);
    let bar = |(label, count, tone)| Bar {
        label,
        count,
        percent: u64::div_ceil(count * 100, peak),
        tone,
    };
    values.map(bar).collect()
}

fn date(day: i64) -> String {
    Time(day * DAY_MS).timestamp().strftime("%Y-%m-%d").to_string()
}

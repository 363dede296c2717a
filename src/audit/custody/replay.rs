//! Reads the log from its start, a stretch at a time, and says what the projections should hold.
//! Its memory is that of live state, however long the log is.

use std::{ops::Range, sync::Arc};

use countersign_aggregates::{
    Change, Event, Id, State,
    group::{Group, GroupChange},
};
use countersign_projections::{Rows, TrailRow};
use sqlx::{Postgres, postgres::PgArguments, query::Query};

use crate::{
    audit::stored::verified_bundle,
    ledger::{Fault, Ledger, store},
    proof::{chain::Chain, leaf, tiles::WIDTH},
};

const STRETCH_EVENTS: u64 = 4 * WIDTH as u64;
/// How many live groups go into one statement.
pub const GROUPS_AT_ONCE: usize = 256;

/// The tables with rows that belong to one event, and the column that holds its index.
pub const BY_INDEX: [(&str, &str); 3] =
    [("contents", "index"), ("audit_trail", "index"), ("review_queue", "position")];

#[derive(Default)]
pub struct Replay {
    pub state: State,
    /// A group that has ended, and that the very next event could still change.
    settled: Option<Arc<Group>>,
}

#[derive(Default)]
pub struct Stretch {
    pub range: Range<i64>,
    pub events: Vec<Event>,
    /// The trail of these events, and the rows of the groups that left live state during them.
    /// No writer touches any of these again.
    pub rows: Rows,
}

impl Replay {
    /// Nothing once it has reached the end of the chain.
    pub async fn next(&mut self, ledger: &Ledger, chain: &Chain) -> Result<Option<Stretch>, Fault> {
        let (first, end) = (self.state.size, chain.size().min(self.state.size + STRETCH_EVENTS));
        if first == end {
            return Ok(None);
        }
        let (mut events, mut rows) = (Vec::new(), Rows::default());
        for index in (first - first % WIDTH as u64..end).step_by(WIDTH) {
            for (index, entry) in (index..end).zip(verified_bundle(ledger, chain, index).await?) {
                let leaf = leaf::parse(&entry).map_err(Fault::unavailable)?;
                events.extend((index >= first).then_some(leaf.event));
            }
        }
        for event in &events {
            self.state.apply(event);
            rows.trail.push(TrailRow::of(event));
            if let Some(group) = self.settled.take().filter(|group| group.id != event.stream) {
                add_group(&mut rows, &group);
            }
            let group = self.state.groups.get(event.stream);
            self.settled = group.filter(|group| group.unsettled().is_none()).cloned();
        }
        Ok(Some(Stretch { range: first as i64..end as i64, events, rows }))
    }

    pub fn live_groups(&self) -> Vec<Id> {
        self.state.groups.iter().map(|group| group.id).collect()
    }
}

impl Stretch {
    /// No events, and the rows of those of these groups that are in live state.
    pub fn of_live(state: &State, groups: &[Id]) -> Self {
        let mut stretch = Self::default();
        for group in groups.iter().filter_map(|id| state.groups.get(*id)) {
            add_group(&mut stretch.rows, group);
        }
        stretch
    }

    /// Binds the rows as [`store::bind_rows`] does, then the two ends of the range, and then
    /// the proposals that were made in it.
    pub fn bind<'q>(&self, statement: &'static str) -> Query<'q, Postgres, PgArguments> {
        let proposed = self.events.iter().filter_map(|event| match &event.change {
            Change::Group(GroupChange::Proposed(proposal)) => Some(proposal.id),
            _ => None,
        });
        // Planned each time, since a plan made for an emptied table would scan it as it fills.
        store::bind_rows(sqlx::query(statement).persistent(false), &self.rows)
            .bind(self.range.start)
            .bind(self.range.end)
            .bind(proposed.collect::<Vec<_>>())
    }
}

fn add_group(rows: &mut Rows, group: &Group) {
    group.calls.iter().for_each(|call| rows.add_call(group.id, call));
}

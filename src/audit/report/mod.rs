//! The evidence report for a period, built by replay.

mod render;
mod writes;

use std::collections::BTreeMap;

use countersign_aggregates::{
    Actor, Change, Event, Hash, Id, Refusal, Time, account::AccountChange, ensure, group::Status,
};
use writes::{Flag, Row, Writes};

use super::{
    Log, Result, Spool,
    receipt::Receipt,
    replay::Endings,
    story::{self, Line},
    verify::{Followed, Moment, PolicyCheck, Verdict, follow},
};

pub const SAMPLE_MAX: usize = 200;
const EXAMPLES_MAX: usize = 20;

#[derive(Clone, Debug)]
pub struct Scope {
    pub from: Time,
    /// The first moment after the period.
    pub to: Time,
    pub sample: usize,
    pub seed: String,
}

/// It says how things stood at the period's end, so a later export gives the same rows.
pub struct Report {
    summary: Summary,
    rows: Spool<Row>,
    notices: Spool<Line>,
    /// Those of the sample, in its order.
    pub receipts: Vec<Receipt>,
}

struct Summary {
    scope: Scope,
    checkpoint: String,
    verdict: Verdict,
    totals: Totals,
}

#[derive(Default)]
struct Totals {
    /// The first and the last event of the period.
    range: Option<(u64, u64)>,
    /// The first event after it.
    next: Option<u64>,
    reads: u64,
    notices: u64,
    rows: u64,
    sent: u64,
    by_status: BTreeMap<Status, u64>,
    /// A count, and the first few.
    by_flag: BTreeMap<Flag, (u64, Vec<Id>)>,
    /// By rank.
    sample: BTreeMap<Hash, Row>,
}

impl Totals {
    fn add(&mut self, row: Row, scope: &Scope) {
        self.rows += 1;
        *self.by_status.entry(row.status).or_default() += 1;
        for flag in &row.flags {
            let (count, examples) = self.by_flag.entry(*flag).or_default();
            *count += 1;
            examples.extend((examples.len() < EXAMPLES_MAX).then_some(row.id));
        }
        if !row.sent_at.is_empty() {
            self.sent += 1;
            self.sample.insert(Hash::of(&[format!("{}\n{}", scope.seed, row.id).as_bytes()]), row);
            if self.sample.len() > scope.sample {
                self.sample.pop_last();
            }
        }
    }
}

/// Changes of policy and of authority, custody of contents, and all that the operator did.
fn is_notable(event: &Event) -> bool {
    use AccountChange as C;
    match &event.change {
        _ if event.actor == Actor::Operator => true,
        Change::Control(_) | Change::Custody(_) => true,
        Change::Account(C::AccountAdded { .. } | C::ScopesChanged { .. }) => true,
        Change::Account(_) => event.actor.person().is_some_and(|person| person != event.stream),
        Change::Group(_) | Change::Read(_) => false,
    }
}

impl Report {
    pub fn build(log: &Log, scope: Scope) -> Result<Self> {
        ensure(scope.from < scope.to, Refusal::invalid("The period must end after it begins."))?;
        let too_many = Refusal::invalid(format!("A sample has at most {SAMPLE_MAX} writes."));
        ensure(scope.sample <= SAMPLE_MAX, too_many)?;
        let (mut rows, mut notices) = (Spool::new()?, Spool::new()?);
        let (mut totals, mut endings, mut writes) = <(Totals, Endings, Writes)>::default();
        let mut list =
            |row: Row, totals: &mut Totals| rows.push(&row).map(|()| totals.add(row, &scope));
        let until = Moment::Time(Time(scope.to.0 - 1));
        let Followed { state, names, verdict } = follow(log, until, &PolicyCheck::reads, |step| {
            let event = step.event;
            writes.note(step)?;
            if event.time >= scope.from {
                totals.range = Some((totals.range.map_or(event.index, |it| it.0), event.index));
                totals.reads += u64::from(matches!(event.change, Change::Read(_)));
                if is_notable(event) {
                    totals.notices += 1;
                    notices.push(&Line::new(step, &story::notice(step)))?;
                }
            }
            let ended =
                endings.after(step).map(|it| writes.rows(it, scope.from, event.time, step.names));
            ended.into_iter().flatten().try_for_each(|row| list(row, &mut totals))
        })?;
        for group in endings.rest(&state) {
            let open = writes.rows(group, scope.from, state.time, &names);
            open.into_iter().try_for_each(|row| list(row, &mut totals))?;
        }
        totals.next = (state.size < log.head.size).then_some(state.size);
        let drawn: Vec<_> = totals.sample.values().map(|row| (row.group, row.id)).collect();
        let receipts = Receipt::issue_all(log, &drawn)?;
        let summary = Summary { scope, checkpoint: log.note.clone(), verdict, totals };
        Ok(Self { summary, rows, notices, receipts })
    }
}

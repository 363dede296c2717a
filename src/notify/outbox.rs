//! Reads the log as a queue of notices.

use std::collections::{BTreeSet, HashMap};

use countersign_aggregates::{Change, Event, Id, Period, State, Time, group::Group};

use super::notice::{About, Kind, Notice, awaiting_votes};
use crate::{
    audit::feed::verified_events,
    ledger::{Fault, Ledger},
    proof::chain::Chain,
};

const EVENTS_PER_READ: u64 = 256;

/// The notices of some events from `first` on, each with its event's index, and where to go on.
pub async fn read(
    ledger: &Ledger,
    chain: &Chain,
    first: u64,
) -> Result<(Vec<(u64, Notice)>, u64), Fault> {
    let range = first..chain.size().min((first + 1).next_multiple_of(EVENTS_PER_READ));
    let events = verified_events(ledger, chain, range.clone()).await?;
    let (mut groups, mut notices) = (HashMap::new(), Vec::new());
    for event in earlier_steps(ledger, chain, &events).await?.iter().chain(&events) {
        let mut called_for = Vec::from_iter(Notice::of_control_event(event));
        if is_step(event) {
            let group = groups.entry(event.stream).or_insert_with(|| Group::opened_by(event));
            // A notice must wait for hidden events, since the cursor never comes back for it.
            if event.version != group.version + 1 {
                return Err(Fault::Damaged(format!("events of group {} are hidden", group.id)));
            }
            called_for = Notice::of_group_event(group, event);
        }
        let owed = called_for.into_iter().filter(|_| event.index >= first);
        notices.extend(owed.map(|notice| (event.index, notice)));
    }
    Ok((notices, range.end))
}

/// A note on a group that has ended has no version, and calls for nothing.
fn is_step(event: &Event) -> bool {
    matches!(event.change, Change::Group(_)) && event.version > 0
}

/// What the groups of these events went through before them.
async fn earlier_steps(
    ledger: &Ledger,
    chain: &Chain,
    events: &[Event],
) -> Result<Vec<Event>, Fault> {
    let steps = || events.iter().filter(|event| is_step(event));
    let opened: BTreeSet<Id> = steps().filter(|it| it.version == 1).map(|it| it.stream).collect();
    let all: BTreeSet<Id> = steps().map(|event| event.stream).collect();
    let streams = ledger.streams(chain, &Vec::from_iter(&all - &opened)).await?;
    let first = events.first().map_or(0, |event| event.index);
    Ok(streams.into_values().flatten().filter(|it| is_step(it) && it.index < first).collect())
}

/// For the groups that still wait for votes and fell due after `since`, oldest first.
pub fn reminders(state: &State, since: Time, now: Time) -> Vec<Notice> {
    let reminder = |group: &Group| {
        let time = halfway(group).filter(|time| since < *time && *time <= now)?;
        let open = awaiting_votes(group).filter(|call| now < call.deadline);
        let calls: Vec<_> = open.cloned().collect();
        (!calls.is_empty()).then_some(Notice {
            kind: Kind::Reminder,
            time,
            index: None,
            about: About::Calls { group: group.id, calls },
        })
    };
    let mut due: Vec<_> = state.groups.iter().filter_map(|group| reminder(group)).collect();
    due.sort_by_key(|notice| notice.time);
    due
}

/// It rests on nothing that changes after submission, so no group is reminded of twice.
fn halfway(group: &Group) -> Option<Time> {
    let allowed = group.calls.iter().map(|call| call.proposal.requirement.pending_ttl).min()?;
    Some(group.calls.last()?.proposed_at + Period(allowed.0 / 2))
}

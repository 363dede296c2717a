//! Reads the log as a queue of notices.

use std::collections::BTreeSet;

use countersign_aggregates::{Change, Period, State, Time, group::Group};

use super::notice::{About, Kind, Notice, awaiting_votes};
use crate::{audit::feed::verified_events, gateway::Gateway, ledger::Fault, proof::chain::Chain};

const EVENTS_PER_READ: u64 = 256;

/// The notices of some events from `first` on, each with its event's index, and where to go on.
pub async fn read(
    gateway: &Gateway,
    chain: &Chain,
    first: u64,
) -> Result<(Vec<(u64, Notice)>, u64), Fault> {
    let range = first..chain.size().min((first + 1).next_multiple_of(EVENTS_PER_READ));
    let events = verified_events(&gateway.ledger, chain, range.clone()).await?;
    let mut notices: Vec<_> = events.iter().filter_map(Notice::of_control_event).collect();
    let of_groups = events.iter().filter(|event| matches!(event.change, Change::Group(_)));
    let groups = Vec::from_iter(of_groups.map(|event| event.stream).collect::<BTreeSet<_>>());
    for history in gateway.histories(chain, &groups).await?.values() {
        let Some(mut group) = history.events.first().map(Group::opened_by) else { continue };
        for event in history.events.iter().take_while(|event| event.index < range.end) {
            let called_for = Notice::of_group_event(&mut group, event);
            notices.extend(called_for.into_iter().filter(|_| event.index >= first));
        }
    }
    notices.sort_by_key(|notice| notice.index);
    let indexed = notices.into_iter().filter_map(|notice| Some((notice.index?, notice)));
    Ok((indexed.collect(), range.end))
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

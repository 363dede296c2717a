//! Chooses a receipt's events: the group's own, and those on which they rest.

use std::collections::{BTreeSet, HashSet};

use countersign_aggregates::{
    Actor, Change, Event, Id, Time,
    account::AccountChange,
    control::{self, ControlChange, Target},
    group::GroupChange,
};

use crate::audit::{Log, Result};

/// There are many of these. The step-ups that matter are named by their votes.
const SKIPPED: &[&str] = &[
    "stepped_up",
    "step_up_failed",
    "sign_in_failed",
    "signed_out",
    "actions_accepted",
    "actions_drifted",
    "contents_exported",
];

/// The indexes for each of these groups, in order.
pub fn indexes(log: &Log, groups: &[Id]) -> Result<Vec<Vec<u64>>> {
    if groups.is_empty() {
        return Ok(Vec::new());
    }
    let own = log.find(groups, &[], &|_| true)?;
    let people: BTreeSet<_> = own.iter().filter_map(|event| event.actor.person()).collect();
    let streams: Vec<_> = people.into_iter().chain([control::STREAM]).collect();
    let used = credentials(own.iter().map(|event| event.actor));
    let around =
        log.find(&streams, SKIPPED, &|it| credential(it).is_none_or(|it| used.contains(&it)))?;
    let choose = |group: &Id| {
        let own: Vec<_> = own.iter().filter(|event| event.stream == *group).collect();
        let step_ups = own.iter().filter_map(|event| match event.change {
            Change::Group(GroupChange::Voted { proof, .. }) => proof,
            _ => None,
        });
        let grounds = of_people(&own, &around).chain(of_ledger(&own, &around));
        let all = own.iter().copied().chain(grounds).map(|event| event.index).chain(step_ups);
        all.collect::<BTreeSet<_>>().into_iter().collect()
    };
    Ok(groups.iter().map(choose).collect())
}

fn credentials(actors: impl Iterator<Item = Actor>) -> HashSet<Id> {
    actors.filter_map(|actor| actor.session().or(actor.token())).collect()
}

/// The session or token that the event is about.
fn credential(event: &Event) -> Option<Id> {
    match event.change {
        Change::Account(
            AccountChange::SignedIn { session: id, .. }
            | AccountChange::TokenIssued { token: id, .. }
            | AccountChange::TokenRenewed { token: id, .. }
            | AccountChange::TokenRevoked { token: id },
        ) => Some(id),
        _ => None,
    }
}

/// The accounts, scopes, enrolments, sessions and tokens of those who acted.
fn of_people<'a>(own: &[&Event], around: &'a [Event]) -> impl Iterator<Item = &'a Event> {
    let people: HashSet<_> = own.iter().filter_map(|event| event.actor.person()).collect();
    let used = credentials(own.iter().map(|event| event.actor));
    let first = own.first().map_or(0, |event| event.index);
    let (end, ended_at) = own.last().map_or((0, Time::default()), |it| (it.index, it.time));
    let mut theirs: Vec<_> = (around.iter())
        .filter(|it| it.index < end && people.contains(&it.stream))
        .filter(|it| {
            matches!(it.change, Change::Account(_))
                && credential(it).is_none_or(|it| used.contains(&it))
        })
        .collect();
    let idle: HashSet<_> = used.iter().flat_map(|it| idle(*it, &theirs, first, ended_at)).collect();
    theirs.retain(|event| !idle.contains(&event.index));
    theirs.into_iter()
}

/// A token may be renewed or issued again every hour for months. These of its events are not
/// needed to keep it alive from the group's first event to the time of its last.
fn idle(token: Id, events: &[&Event], first: u64, needed_at: Time) -> Vec<u64> {
    let its: Vec<_> = events.iter().filter(|it| credential(it) == Some(token)).collect();
    let issued = its.iter().rposition(|it| {
        it.index < first && matches!(it.change, Change::Account(AccountChange::TokenIssued { .. }))
    });
    let (earlier, current) = its.split_at(issued.unwrap_or(0));
    let mut idle: Vec<_> = earlier.iter().map(|event| event.index).collect();
    let mut alive_until = Time::NEVER;
    for (position, event) in current.iter().enumerate() {
        let next = current.get(position + 1).map_or(needed_at, |next| next.time);
        match &event.change {
            Change::Account(AccountChange::TokenRenewed { .. }) if next < alive_until => {
                idle.push(event.index);
            }
            Change::Account(
                AccountChange::TokenIssued { secrets, .. }
                | AccountChange::TokenRenewed { secrets, .. },
            ) => alive_until = secrets.until.unwrap_or(Time::NEVER),
            _ => {}
        }
    }
    idle
}

/// The ledger's names and keys, and the generation in force at each event.
fn of_ledger<'a>(own: &[&Event], around: &'a [Event]) -> impl Iterator<Item = &'a Event> {
    use ControlChange as C;
    let (mut chosen, mut generations, mut recovering) = (Vec::new(), Vec::new(), false);
    for event in around {
        let Change::Control(change) = &event.change else { continue };
        match change {
            C::GenerationStarted { .. } => generations.push(event),
            C::LedgerOpened { .. } | C::SigningKeyRotated { .. } => chosen.push(event),
            C::LedgerRecovered { .. } => {
                recovering = true;
                chosen.push(event);
            }
            C::WritesResumed { target: Target::All } if recovering => {
                recovering = false;
                chosen.push(event);
            }
            _ => {}
        }
    }
    chosen.extend(own.iter().filter_map(|it| generations.iter().rfind(|one| one.index < it.index)));
    chosen.into_iter()
}

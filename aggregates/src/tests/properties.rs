//! Random commands, judged by a model that knows only the events and none of the rules' code.

use std::collections::{BTreeSet, HashMap};

use proptest::{
    collection::vec,
    prelude::any,
    test_runner::{Config, RngSeed, TestRunner},
};

use super::*;
use crate::{
    Change,
    group::{Finding, GroupChange as C, Outcome, Status},
};

const OUTCOMES: [Outcome; 4] =
    [Outcome::Succeeded, Outcome::Succeeded, Outcome::Stale, Outcome::Unknown];

/// What to do, as whom, to which call, and one more choice.
type Step = (u8, u8, u8, u8);

fn take(log: &mut Log, proposed: &mut Vec<Id>, (what, who, which, choice): Step) -> Option<()> {
    let who = u128::from(who) % PEOPLE + 1;
    let (voter, group_name) = (person(who, u128::from(choice % 2)), Some(Hash::default()));
    if what % 24 < 3 || proposed.is_empty() {
        let new = proposal(proposed.len() as u128, u32::from(choice % 3) + 1);
        proposed.push(new.id);
        let request = Hash::of(&[&[which % 4]]);
        let varied = Proposal {
            request,
            has_draft: which > 200,
            group_name: group_name.filter(|_| choice > 150),
            ..new
        };
        return log.propose(agent(who % 2 + 1), varied).ok().map(drop);
    }
    // Mostly the newest calls, so that they get somewhere.
    let id = proposed[proposed.len() - 1 - usize::from(which) % proposed.len().min(3)];
    let (group, call) = (log.state.groups.of_call(id)?.clone(), log.call(id)?);
    let calls = vec![id];
    let (actor, intent): (_, Intent) = match what % 24 {
        3..=9 => (voter, Intent::Vote(vec![call.seen()])),
        10 => (voter, Intent::Vote(group.with_status(Status::Pending).map(Call::seen).collect())),
        11..=14 => {
            let later =
                group.with_status(Status::Approved).map(Call::id).filter(|other| *other > id);
            (
                [call.proposed_by, call.proposed_by, Actor::System, voter][usize::from(choice % 4)],
                start(&call, later.collect()),
            )
        }
        15 | 16 => (
            Actor::System,
            Intent::Finish { call: id, attempt: id, outcome: OUTCOMES[usize::from(choice % 4)] },
        ),
        17 => (
            Actor::System,
            C::Drafted { call: id, fingerprint: (choice > 30).then_some(Hash([choice % 2; 32])) }
                .into(),
        ),
        18 => (call.proposed_by, C::Submitted.into()),
        19 => (
            voter,
            [C::Rejected { calls: calls.clone() }, C::Revoked { calls }][usize::from(choice % 2)]
                .clone()
                .into(),
        ),
        20 if choice < 100 => (agent(who), C::Cancelled { calls }.into()),
        20 => (agent(who), C::Confirmed { calls: vec![call.seen()] }.into()),
        21 => (voter, C::Investigated { call: id, finding: Finding::Applied }.into()),
        22 => {
            log.now = log.now + Period::seconds(u64::from(choice) * 3);
            (Actor::System, group.overdue(log.now).next()?.into())
        }
        _ => {
            let scopes = if choice < 90 { Scopes::one("write:*") } else { reviewer_scopes() };
            return log
                .run(command(
                    Actor::Operator,
                    super::id(who),
                    AccountChange::ScopesChanged { scopes },
                ))
                .ok()
                .map(drop);
        }
    };
    log.run(command(actor, group.id, intent)).ok().map(drop)
}

struct Modelled {
    quorum: usize,
    requester: Option<Id>,
    draft: Option<Option<Hash>>,
    votes: BTreeSet<Id>,
    ended: bool,
}

/// Panics at an execution that lacks its quorum or is not the first. Returns how many there were.
fn judge(events: &[Event]) -> usize {
    let (mut calls, mut stripped, mut sent) = (HashMap::<Id, Modelled>::new(), BTreeSet::new(), 0);
    for event in events {
        let change = match &event.change {
            Change::Group(change) => change,
            Change::Account(AccountChange::ScopesChanged { scopes }) => {
                stripped.remove(&event.stream);
                stripped.extend((*scopes != reviewer_scopes()).then_some(event.stream));
                continue;
            }
            _ => continue,
        };
        if let C::Proposed(it) = change {
            let (quorum, requester) = (it.requirement.quorum as usize, event.actor.person());
            calls.insert(
                it.id,
                Modelled {
                    quorum,
                    requester,
                    draft: it.has_draft.then_some(None),
                    votes: BTreeSet::new(),
                    ended: false,
                },
            );
        }
        for id in change.calls() {
            let call = calls.get_mut(&id).unwrap();
            match change {
                C::Drafted { fingerprint, .. } if call.draft != Some(*fingerprint) => {
                    call.draft = Some(*fingerprint);
                    call.votes.clear();
                }
                C::Voted { .. } => {
                    call.votes.extend(event.actor.session().and(event.actor.person()))
                }
                C::Rejected { .. }
                | C::Revoked { .. }
                | C::Cancelled { .. }
                | C::Expired { .. } => call.ended = true,
                C::ExecutionStarted(_) => {
                    let counts = |voter: &&Id| {
                        !stripped.contains(voter)
                            && (call.quorum == 1 || Some(**voter) != call.requester)
                    };
                    assert!(
                        call.votes.iter().filter(counts).count() >= call.quorum,
                        "no quorum: {event:?}"
                    );
                    assert!(
                        !call.ended && call.draft != Some(None),
                        "ended, sent already or not drafted: {event:?}"
                    );
                    (call.ended, sent) = (true, sent + 1);
                }
                _ => {}
            }
        }
    }
    sent
}

#[test]
fn no_execution_lacks_its_quorum_and_none_happens_twice() {
    let seed = std::env::var("COUNTERSIGN_SEED").map_or(1, |seed| seed.parse().unwrap());
    let config = Config {
        cases: 800,
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        ..Config::default()
    };
    let sent = std::cell::Cell::new(0);

    let ran = TestRunner::new(config).run(&vec(any::<Step>(), 50..400), |steps| {
        let (mut log, mut proposed) = (Log::with_people(), Vec::new());
        for step in steps {
            take(&mut log, &mut proposed, step);
        }
        sent.set(sent.get() + judge(&log.events));

        // What was decided must also pass the verifier's two verbs, and end in the same state.
        let mut replayed = State::default();
        for event in &log.events {
            replayed.check(event, log.services().assertions).unwrap();
            replayed.apply(event);
        }
        let snapshot = serde_json::to_string(&log.state).unwrap();
        assert_eq!(serde_json::to_string(&replayed).unwrap(), snapshot);
        assert_eq!(
            serde_json::to_string(&serde_json::from_str::<State>(&snapshot).unwrap()).unwrap(),
            snapshot
        );
        Ok(())
    });

    ran.unwrap();
    assert!(sent.get() > 300, "only {} executions: the test has lost its reach", sent.get());
}

//! Single decisions through cqrs-es, on both sides of each deadline.

use cqrs_es::test::{AggregateResultValidator, TestFramework};

use super::*;
use crate::{
    Change,
    group::{GroupChange, Outcome, Status},
};

impl Log {
    fn when(&self, command: Command) -> AggregateResultValidator<State> {
        TestFramework::with(self.services()).given(self.events.clone()).when(command)
    }

    fn expect(&self, command: Command, version: u32, change: GroupChange) {
        let (index, time, stream, actor) =
            (self.state.size, self.now, command.stream, command.actor);
        let change = Change::Group(change);
        self.when(command).then_expect_events(vec![Event {
            index,
            time,
            stream,
            version,
            actor,
            content: CONTENT,
            change,
        }]);
    }
}

fn pending(quorum: u32) -> (Log, Call) {
    let mut log = Log::with_people();
    let stream = log.propose(agent(1), proposal(1, quorum)).unwrap().stream;
    let call = log.call(stream).unwrap();
    (log, call)
}

fn vote(voter: u128, call: &Call) -> Command {
    command(person(voter, 0), call.id(), Intent::Vote(vec![call.seen()]))
}

#[test]
fn only_the_vote_that_completes_the_quorum_approves() {
    let (mut log, call) = pending(2);
    let voted = |approved| GroupChange::Voted { calls: vec![call.seen()], proof: None, approved };

    log.expect(vote(2, &call), 2, voted(vec![]));
    log.when(command(person(2, 0), call.id(), voted(vec![call.id()])))
        .then_expect_error(Refusal::QuorumNotMet);
    log.run(vote(2, &call)).unwrap();
    log.expect(vote(3, &call), 3, voted(vec![call.id()]));
}

#[test]
fn the_review_deadline_holds_to_the_millisecond_with_no_sweep() {
    let (mut log, call) = pending(1);
    let expired =
        || command(Actor::System, call.id(), GroupChange::Expired { calls: vec![call.id()] });

    log.now = Time(call.deadline.0 - 1);
    log.when(vote(1, &call)).inspect_result().unwrap();
    log.when(expired()).then_expect_error(Refusal::NotDue);
    log.now = call.deadline;
    log.when(vote(1, &call)).then_expect_error(Refusal::Expired(call.deadline));
    log.when(expired()).inspect_result().unwrap();
}

#[test]
fn the_execution_deadline_starts_at_the_quorum() {
    let (mut log, call) = pending(1);
    let resume = || command(agent(1), call.id(), start(&call, vec![]));
    log.when(resume()).then_expect_error(Refusal::WrongStatus(Status::Pending));
    log.now = Time(1000);
    log.run(vote(1, &call)).unwrap();

    log.now = Time(300_999);
    log.when(resume()).inspect_result().unwrap();
    log.when(command(Actor::System, call.id(), start(&call, vec![])))
        .then_expect_error(Refusal::WrongActor);
    log.now = Time(301_000);
    log.when(resume()).then_expect_error(Refusal::Expired(log.now));
}

#[test]
fn an_answer_after_unknown_is_recorded_beside_it() {
    let (mut log, call) = pending(1);
    let id = call.id();
    log.run(vote(1, &call)).unwrap();
    log.run(command(agent(1), id, start(&call, vec![]))).unwrap();
    let lost = || command(Actor::System, id, GroupChange::ExecutionLost { call: id });
    log.when(lost()).then_expect_error(Refusal::NotDue);
    log.now = log.call(id).unwrap().attempt.unwrap().unknown_after;
    log.run(lost()).unwrap();

    let (attempt, outcome) = (id, Outcome::Succeeded);
    let answer = || command(Actor::System, id, Intent::Finish { call: id, attempt, outcome });
    log.expect(answer(), 5, GroupChange::AnsweredLate { call: id, attempt, outcome });
    log.run(answer()).unwrap();
    assert_eq!(log.call(id).unwrap().status, Status::Unknown);
}

#[test]
fn event_time_never_goes_backwards() {
    let (mut log, call) = pending(2);
    log.now = Time(5000);
    log.run(vote(2, &call)).unwrap();
    log.now = Time(1000);

    assert_eq!(log.run(vote(3, &call)).unwrap().time, Time(5000));
}

#[test]
fn live_state_lets_go_of_a_settled_group() {
    let (mut log, call) = pending(1);
    log.run(command(agent(1), call.id(), GroupChange::Cancelled { calls: vec![call.id()] }))
        .unwrap();
    log.propose(agent(1), proposal(2, 1)).unwrap();

    assert_eq!(
        log.state.groups.iter().map(|group| group.id).collect::<Vec<_>>(),
        [proposal(2, 1).id]
    );
}

//! Sends started calls, each at most once, and records what came of each.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use countersign_aggregates::{
    Actor, Change, Id, Intent, Period,
    group::{Attempt, Call, Group, GroupChange, Outcome, ReturnCause, Status},
};
use futures::TryFutureExt;
use rmcp::model::ErrorCode;

use super::{
    Action, Gateway,
    action::Purpose,
    draft::Drafted,
    execute::launch,
    records::{Answer, RequestRecord, ResultRecord},
};
use crate::{
    ledger::{Decision, Entry, Error, Fault, Recorded},
    upstreams::{
        exchange::{Attribution, Unanswered},
        mcp::ToolAnswer,
    },
};

/// How long an outcome that the ledger cannot take may hold up a stop.
const RECORD_FOR: Duration = Duration::from_secs(60);
/// A result is opened for every later status, so of a body that is not whole only the start is kept.
const DAMAGED_BODY_BYTES_MAX: usize = 64 << 10;
const OWN_CHANGE_WITHIN: Period = Period::seconds(30);

/// An approved call whose draft has just been run again.
pub struct Ready {
    pub call: Call,
    /// None for a change of our own policy.
    pub action: Option<Arc<Action>>,
    pub request: RequestRecord,
    pub drafted: Option<Drafted>,
    pub generation: u64,
}

/// The right to send the first of these calls once. It is not `Clone`, and sending spends it.
pub struct Permit {
    group: Id,
    attempt: Attempt,
    calls: VecDeque<Ready>,
}

impl Ready {
    pub fn has_moved(&self) -> bool {
        self.drafted.as_ref().is_some_and(|drafted| drafted.fingerprint != self.call.fingerprint())
    }

    /// The start of the first of these calls, with the rest to follow.
    pub fn start_entry<'a>(
        calls: impl IntoIterator<Item = &'a Self>,
        group: Id,
        by: Actor,
    ) -> Option<Entry> {
        let mut calls = calls.into_iter();
        let first = calls.next()?;
        let timeout = first.action.as_ref().map_or(OWN_CHANGE_WITHIN, |action| action.timeout());
        let then = calls.map(|ready| ready.call.id()).collect();
        let launch = launch(&first.call, first.generation, then, timeout);
        Some(Entry::new(by, group, Intent::Start(launch)))
    }
}

impl Permit {
    /// Only from the durable event that this process's own entry became.
    pub fn for_start(started: &Recorded, calls: impl Into<VecDeque<Ready>>) -> Option<Self> {
        let Change::Group(GroupChange::ExecutionStarted(start)) = &started.event.change else {
            return None;
        };
        Some(Self { group: started.event.stream, attempt: start.attempt, calls: calls.into() })
    }
}

impl Gateway {
    /// Sends in order until a call does not succeed. Returns the group as that left it.
    pub(super) async fn send_all(&self, mut permit: Permit) -> Result<Option<Arc<Group>>, Error> {
        loop {
            let Permit { group, attempt, mut calls } = permit;
            let Some(ready) = calls.pop_front() else { return Ok(None) };
            let (call, request) = (ready.call.id(), ready.call.request);
            // From here a crash leaves a start with no end, which becomes `unknown`.
            let (outcome, result) = self.send_one(ready, attempt).await;
            self.ledger.forget(request);
            let finish = Intent::Finish { call, attempt: attempt.id, outcome };
            let mut entries =
                vec![Entry::new(Actor::System, group, finish).with(self.ledger.seal(&result)?)];
            if outcome == Outcome::Succeeded {
                entries.extend(Ready::start_entry(&calls, group, Actor::System));
            }
            let mut decisions = self.record_outcome(call, entries).await?.into_iter();
            let finished = decisions.next().and_then(Result::ok);
            match decisions.next() {
                None => return Ok(finished.and_then(|it| it.group)),
                Some(next) => {
                    match next.ok().and_then(|started| Permit::for_start(&started, calls)) {
                        Some(next) => permit = next,
                        None => return self.interrupt(group).await.map(|()| None),
                    }
                }
            }
        }
    }

    /// Nobody else knows the outcome, so it is offered for as long as the ledger is unavailable.
    async fn record_outcome(&self, call: Id, entries: Vec<Entry>) -> Result<Vec<Decision>, Error> {
        let began = Instant::now();
        let offer = || self.ledger.record_all(entries.clone()).err_into();
        let mut recorded = offer().await;
        while matches!(recorded, Err(Error::Fault(Fault::Unavailable(_))))
            && (began.elapsed() < RECORD_FOR || !self.stopping.is_cancelled())
        {
            tokio::time::sleep(Duration::from_millis(200)).await;
            recorded = match self.has_result(call).await {
                // An offer that was reported as failed had landed. Another would pass for a late answer.
                Ok(true) => Ok(Vec::new()),
                Ok(false) => offer().await,
                Err(error) => Err(error),
            };
        }
        recorded
    }

    async fn has_result(&self, call: Id) -> Result<bool, Error> {
        Ok(Box::pin(self.any_history(call)).await?.group.call(call)?.result.is_some())
    }

    /// Sends back the rest of a run that nobody is carrying on.
    pub(super) async fn interrupt(&self, group: Id) -> Result<(), Error> {
        let Some(group) = self.ledger.head()?.state.groups.get(group).cloned() else {
            return Ok(());
        };
        if group.is_stranded() {
            let queued = group
                .with_status(Status::Approved)
                .map(Call::id)
                .filter(|id| group.queue.contains(id));
            let returned =
                GroupChange::Returned { calls: queued.collect(), cause: ReturnCause::Interrupted };
            self.ledger.record(Entry::new(Actor::System, group.id, returned)).await?;
        }
        Ok(())
    }

    async fn send_one(&self, ready: Ready, attempt: Attempt) -> (Outcome, ResultRecord) {
        let began = Instant::now();
        let (outcome, answer, problem) = match self.deliver(ready, attempt).await {
            Ok((outcome, answer)) => (outcome, answer, None),
            Err(Unanswered::NotSent(cause)) => (Outcome::NotSent, None, Some(cause)),
            Err(Unanswered::MaybeSent(cause)) => (Outcome::Unknown, None, Some(cause)),
        };
        (outcome, ResultRecord { answer, problem, took_ms: began.elapsed().as_millis() as u64 })
    }

    async fn deliver(
        &self,
        ready: Ready,
        attempt: Attempt,
    ) -> Result<(Outcome, Option<Answer>), Unanswered> {
        let Ready { call, action, mut request, drafted, .. } = ready;
        let not_sent = |fault: Fault| Unanswered::NotSent(Error::from(fault).for_client().1);
        let Some(action) = action else {
            return Box::pin(self.apply_approved_change(call.id(), &request))
                .await
                .map(|()| (Outcome::Succeeded, None));
        };
        let state = &self.ledger.head().map_err(not_sent)?.state;
        let person = call.proposed_by.person().unwrap_or_default();
        let requester = self.identity.profile(state, person).await.map_err(not_sent)?.name;
        let who = Attribution {
            proposal: call.id().to_string(),
            requester,
            client: request.client,
            onlooker: self.onlookers.of(&call),
        };
        if let Some(http) = &mut request.http {
            http.headers.extend(drafted.and_then(|drafted| drafted.guard));
        }
        if let super::Kind::Tool { backend, .. } = &action.kind {
            backend.mcp.ready().await?;
        }
        // A replica whose clock is ahead may have given the attempt up already.
        let newest = self.ledger.head().map_err(not_sent)?;
        let group = newest.state.groups.of_call(call.id());
        let status = group.and_then(|group| Some(group.call(call.id()).ok()?.status));
        if self.ledger.now() > attempt.send_by || status != Some(Status::Executing) {
            return Err(Unanswered::NotSent("the moment to send it had passed".into()));
        }
        let mut answer =
            action.send(&request.arguments, request.http.as_ref(), Purpose::Write(&who)).await?;
        if let Answer::Http(http) = &mut answer
            && http.body_problem.is_some()
        {
            http.body.truncate(http.body.floor_char_boundary(DAMAGED_BODY_BYTES_MAX));
        }
        Ok((outcome_of(&action, &answer), Some(answer)))
    }
}

/// Only the upstream's own refusal proves that it did not act.
fn outcome_of(action: &Action, answer: &Answer) -> Outcome {
    const REFUSALS: [ErrorCode; 4] = [
        ErrorCode::PARSE_ERROR,
        ErrorCode::INVALID_REQUEST,
        ErrorCode::METHOD_NOT_FOUND,
        ErrorCode::INVALID_PARAMS,
    ];
    let is_stale = |status| {
        status == 412 || action.terms.approvals().any(|it| it.stale_status == Some(status))
    };
    match answer {
        Answer::Http(http) => match http.status {
            // It says both that it applied the write and that this was only a draft.
            200..300 if http.header("x-draft") == Some("1") => Outcome::Unknown,
            200..300 => Outcome::Succeeded,
            status if is_stale(status) => Outcome::Stale,
            400..500 => Outcome::Refused,
            _ => Outcome::Unknown,
        },
        Answer::Mcp(ToolAnswer::Error(error)) if !REFUSALS.contains(&error.code) => {
            Outcome::Unknown
        }
        Answer::Mcp(_) if answer.is_success() => Outcome::Succeeded,
        Answer::Mcp(_) => Outcome::Refused,
    }
}

//! Folds a group's own events into it. Nothing else is needed, so a page can do the same.

use std::sync::Arc;

use super::{Call, Draft, Group, GroupChange, Outcome, Proposal, ReturnCause, Status, Vote};
use crate::{ContentRef, Event, Hash, Id, Mode, Time, requirement::CONFIRMATION_TTL};

impl Group {
    /// An empty group, for its first event to be applied to.
    pub fn opened_by(event: &Event) -> Self {
        Self {
            id: event.stream,
            version: 0,
            requester: event.actor,
            name: None,
            submitted: false,
            summary: None,
            calls: Vec::new(),
            queue: Vec::new(),
        }
    }

    pub fn apply(&mut self, event: &Event, change: &GroupChange) {
        use GroupChange as C;
        self.version = self.version.max(event.version);
        let (named, now) = (change.calls(), event.time);
        let mut end = |status| self.update(&named, event, |call| call.status = status);
        match change {
            C::Rejected { .. } => end(Status::Rejected),
            C::Revoked { .. } => end(Status::Revoked),
            C::Cancelled { .. } => end(Status::Cancelled),
            C::Expired { .. } => end(Status::Expired),
            C::Voided { .. } => end(Status::Void),
            C::Proposed(proposal) => self.add(event, proposal),
            C::Drafted { fingerprint, .. } => {
                self.update(&named, event, |call| call.take_draft(event, *fingerprint));
            }
            C::DraftIgnored { .. } => {
                self.update(&named, event, |call| {
                    call.take_draft(event, None);
                    (call.status, call.outcome) = (Status::Unknown, Some(Outcome::Unknown));
                });
                let rest = self.ids(|status| status == Status::Approved);
                self.send_back(&rest, event, ReturnCause::Interrupted);
            }
            C::Submitted => self.submit(event),
            C::Voted { approved, .. } => self.update(&named, event, |call| {
                call.votes.extend(event.actor.person().map(|person| Vote { person, at: now }));
                if approved.contains(&call.id()) {
                    call.approve(now);
                    call.awaits_others = approved.len() < named.len();
                }
            }),
            C::Confirmed { .. } => self.update(&named, event, |call| call.approve(now)),
            C::Returned { cause, .. } => self.send_back(&named, event, *cause),
            C::ExecutionStarted(start) => {
                self.queue = start.then.clone();
                self.update(&named, event, |call| {
                    (call.status, call.attempt) = (Status::Executing, Some(start.attempt));
                });
            }
            C::ExecutionFinished { outcome, .. } => self.finish(&named, event, *outcome),
            C::ExecutionLost { .. } => self.finish(&named, event, Outcome::Unknown),
            C::Abandoned { events_lost } => self.abandon(event, *events_lost),
            C::Investigated { finding, .. } => {
                self.update(&named, event, |call| call.finding = Some(*finding));
            }
            C::AnsweredLate { .. } | C::Explained { .. } | C::Delivered { .. } => {}
        }
        self.release(event);
        self.end_joint_wait(event, matches!(change, C::Voted { .. }));
        let approved = self.ids(|status| status == Status::Approved);
        if !self.queue.iter().any(|id| approved.contains(id)) {
            self.queue.clear();
        }
    }

    fn update(&mut self, ids: &[Id], event: &Event, change: impl Fn(&mut Call)) {
        for call in self.calls.iter_mut().filter(|call| ids.contains(&call.id())) {
            call.touched = event.index;
            change(call);
        }
    }

    fn ids(&self, chosen: impl Fn(Status) -> bool) -> Vec<Id> {
        self.calls.iter().filter(|call| chosen(call.status)).map(Call::id).collect()
    }

    fn add(&mut self, event: &Event, proposal: &Arc<Proposal>) {
        (self.name, self.submitted) = (proposal.group_name, proposal.group_name.is_none());
        let mut call = Call {
            proposal: proposal.clone(),
            proposed_by: event.actor,
            proposed_at: event.time,
            request: ContentRef {
                index: event.index,
                commitment: event.content.unwrap_or_default(),
            },
            status: Status::Preparing,
            mode: proposal.requirement.mode,
            deadline: event.time,
            draft: None,
            changed: false,
            votes: Vec::new(),
            awaits_others: false,
            returned: None,
            attempt: None,
            outcome: None,
            result: None,
            finding: None,
            touched: event.index,
            digest: Hash::default(),
        };
        call.update_digest();
        call.renew_deadline(event.time);
        self.calls.push(call);
    }

    fn submit(&mut self, event: &Event) {
        (self.submitted, self.summary) = (true, event.content_ref());
        let strictest = self.with_status(Status::Preparing).map(|call| call.mode).max();
        self.update(&self.ids(Status::is_waiting), event, |call| {
            call.mode = strictest.unwrap_or(call.mode);
            call.renew_deadline(event.time);
        });
    }

    /// Moves on the calls that this event made ready.
    fn release(&mut self, event: &Event) {
        let changed = self.calls.iter_mut().filter(|call| call.touched == event.index);
        for call in changed.filter(|call| self.submitted && call.draft_passed()) {
            if call.status == Status::Preparing {
                call.status = Status::Pending;
            }
            if call.status == Status::Pending && call.mode == Mode::Open {
                call.approve(event.time);
            }
        }
    }

    /// Once no call is part-way to its quorum, those that waited for it go too if it got there,
    /// and otherwise wait for a decision on their own.
    fn end_joint_wait(&mut self, event: &Event, by_a_vote: bool) {
        if self.with_status(Status::Pending).any(|call| !call.votes.is_empty()) {
            return;
        }
        let waited = self.with_status(Status::Approved).filter(|call| call.awaits_others);
        let waited: Vec<_> = waited.map(Call::id).collect();
        match by_a_vote {
            true => self.update(&waited, event, |call| call.approve(event.time)),
            false => self.send_back(&waited, event, ReturnCause::Interrupted),
        }
    }

    fn finish(&mut self, ids: &[Id], event: &Event, outcome: Outcome) {
        self.update(ids, event, |call| {
            (call.status, call.outcome) = (outcome.into(), Some(outcome));
            call.result = event.content_ref();
        });
        if outcome != Outcome::Succeeded {
            self.send_back(&self.queue.clone(), event, ReturnCause::EarlierCallStopped);
        }
    }

    fn send_back(&mut self, ids: &[Id], event: &Event, cause: ReturnCause) {
        self.update(ids, event, |call| {
            if call.status == Status::Approved {
                call.returned = Some(cause);
                call.wait_again(event.time);
            }
        });
    }

    fn abandon(&mut self, event: &Event, events_lost: bool) {
        self.update(&self.ids(Status::is_open), event, |call| {
            if events_lost || call.status == Status::Executing {
                (call.status, call.outcome) = (Status::Unknown, Some(Outcome::Unknown));
            } else {
                call.status = Status::Void;
            }
        });
    }
}

impl Call {
    fn take_draft(&mut self, event: &Event, fingerprint: Option<Hash>) {
        let new = Draft { content: event.content_ref(), fingerprint, at: event.time };
        match self.draft {
            // The same evidence again keeps the digest, and with it the votes.
            Some(old) if fingerprint.is_some() && old.fingerprint == fingerprint => {
                self.draft = Some(Draft { at: event.time, ..old });
            }
            _ if self.status == Status::Preparing => {
                self.draft = Some(new);
                if fingerprint.is_none() {
                    self.status = Status::DraftFailed;
                }
            }
            _ => {
                (self.draft, self.changed) = (Some(new), true);
                self.wait_again(event.time);
            }
        }
        self.update_digest();
    }

    fn wait_again(&mut self, now: Time) {
        // What needed nobody's word the first time needs the requester's to go on.
        self.mode = self.mode.max(Mode::Confirm);
        (self.status, self.awaits_others) = (Status::Pending, false);
        self.votes.clear();
        self.renew_deadline(now);
    }

    fn renew_deadline(&mut self, now: Time) {
        let confirms = self.mode == Mode::Confirm;
        self.deadline =
            now + if confirms { CONFIRMATION_TTL } else { self.proposal.requirement.pending_ttl };
    }

    fn approve(&mut self, now: Time) {
        (self.status, self.returned, self.awaits_others) = (Status::Approved, None, false);
        self.deadline = now + self.proposal.requirement.execution_ttl;
    }
}

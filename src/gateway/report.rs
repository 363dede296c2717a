//! Proposals and groups as JSON, for lists and for those who review through the API.

use countersign_aggregates::{
    Actor, Id,
    group::{GroupChange, Status},
};
use serde_json::{Value, json};

use super::{
    Gateway,
    history::History,
    listing::Listed,
    progress::Progress,
    records::{Words, without_nulls},
};
use crate::ledger::Error;

impl Listed {
    pub fn into_progress(self) -> Progress {
        let Self { group, call, status, request } = self;
        Progress { group, call, status, request, draft: None, result: None, reason: None }
    }
}

impl Progress {
    /// Enough to recognise it in a list.
    pub fn to_listed_json(&self, gateway: &Gateway) -> Value {
        let (call, request) = (&self.call, self.request.as_ref());
        without_nulls(json!({
            "id": call.id(),
            "approval_id": call.id(),
            "group_id": self.group.id,
            "approval_url": gateway.approval_url(call.id()),
            "status": self.status,
            "applied": self.status.applied(),
            "next": self.next(),
            "digest": call.digest(),
            "upstream": call.proposal.upstream,
            "action": call.proposal.action,
            "label": request.and_then(|it| it.label.as_ref()),
            "environment": request.and_then(|it| it.environment.as_ref()),
            "resources": request.map(|it| &it.resources).filter(|it| !it.is_empty()),
            "why": request.and_then(|it| it.why.as_ref()),
            "client": request.map(|it| &it.client),
            "mode": call.mode,
            "changed": call.changed,
            "created_at": call.proposed_at.to_string(),
            "expires_at": call.deadline.to_string(),
        }))
    }
}

impl Gateway {
    /// A group for its agent: each call, and what to do about the one that matters most.
    pub async fn group_progress(&self, history: &History) -> Result<Value, Error> {
        let mut calls = Vec::new();
        for call in &history.group.calls {
            calls.push(self.progress_in(history, call.id()).await?);
        }
        let status = history.group.status(self.ledger.now());
        let leading = calls.iter().find(|it| it.status == status);
        let all = |applied| {
            calls
                .iter()
                .all(|it| it.status.applied() == applied || it.status == Status::DraftFailed)
        };
        let applied = match calls.iter().any(|it| it.status.applied() == "unknown") {
            true => "unknown",
            false if all("no") => "no",
            false if all("yes") => "yes",
            false => "partly",
        };
        let message = match applied {
            "partly" => {
                Some("Some calls were applied and some were not. Read each one's status.".into())
            }
            _ => leading.map(Progress::message),
        };
        Ok(json!({
            "code": leading.map(Progress::code),
            "message": message,
            "group_id": history.group.id,
            "approval_url": self.group_url(history.group.id),
            "status": status,
            "applied": applied,
            "expires_at": leading.map(|it| it.call.deadline.to_string()),
            "next": leading.map(Progress::next),
            "calls": calls.iter().map(|it| it.to_json(self)).collect::<Vec<_>>(),
        }))
    }

    /// Everything about one proposal: request, draft, requirement, votes, result and timeline.
    pub async fn detail(&self, history: &History, id: Id, viewer: Actor) -> Result<Value, Error> {
        let progress = self.progress_in(history, id).await?;
        let (call, state) = (&progress.call, &history.state);
        let sees_all = history.visible_calls(viewer).count() == history.group.calls.len();
        let shown = |change: &GroupChange| {
            has_words(change) && (sees_all || *change != GroupChange::Submitted)
        };
        let spoken = history.timeline(id).filter(|(_, change)| shown(change));
        let words = history
            .contents(&self.ledger, spoken.filter_map(|(event, _)| event.content_ref()))
            .await?;
        let mut timeline = Vec::new();
        for (event, change) in history.timeline(id) {
            let text = words.get::<Words>(event.content_ref().filter(|_| shown(change)))?;
            timeline.push(without_nulls(json!({
                "index": event.index,
                "at": event.time.to_string(),
                "type": event.change.name(),
                "by": self.identity.name_of(state, event.actor).await?,
                "text": text.map(|words| words.text),
            })));
        }
        let mut votes = Vec::new();
        for vote in &call.votes {
            let by = self.identity.profile(state, vote.person).await?.shown();
            votes.push(json!({"by": by, "at": vote.at.to_string()}));
        }
        let mut detail = progress.to_listed_json(self);
        let more = without_nulls(json!({
            "requester": self.identity.name_of(state, call.proposed_by).await?,
            "erased": progress.request.is_none(),
            "request": progress.request,
            "draft": progress.draft.as_ref().map(|it| it.to_json()),
            "requirement": call.proposal.requirement,
            "votes": votes,
            "returned": call.returned,
            "repeats_unknown": call.proposal.repeats,
            "outcome": call.outcome,
            "result": progress.result.as_ref().map(|it| it.to_json()),
            "finding": call.finding,
            "timeline": timeline,
        }));
        if let (Value::Object(all), Value::Object(more)) = (&mut detail, more) {
            all.extend(more);
        }
        Ok(detail)
    }

    /// The calls of a group that this person may see.
    pub async fn group_detail(&self, history: &History, viewer: Actor) -> Result<Value, Error> {
        let mut calls = Vec::new();
        for call in history.visible_calls(viewer) {
            calls.push(self.detail(history, call.id(), viewer).await?);
        }
        // The summary and the overall status speak of every call.
        let sees_all = calls.len() == history.group.calls.len();
        let summary = history.group.summary.filter(|_| sees_all);
        let summary: Option<Words> = history.contents(&self.ledger, summary).await?.get(summary)?;
        Ok(json!({
            "id": history.group.id,
            "status": sees_all.then(|| history.group.status(self.ledger.now())),
            "submitted": history.group.submitted,
            "summary": summary.map(|words| words.text),
            "calls": calls,
        }))
    }
}

/// Whether an event's contents, if it has any, are [`Words`].
pub fn has_words(change: &GroupChange) -> bool {
    use GroupChange as C;
    !matches!(
        change,
        C::Proposed(_)
            | C::Drafted { .. }
            | C::DraftIgnored { .. }
            | C::ExecutionFinished { .. }
            | C::AnsweredLate { .. }
    )
}

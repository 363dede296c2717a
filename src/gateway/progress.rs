//! Where one proposal stands, and what its agent should do next.

use std::sync::Arc;

use countersign_aggregates::{
    Actor, Id, Mode, Refusal, Time,
    group::{Call, Group, GroupChange, Outcome, Status},
};
use rmcp::model::InputRequiredResult;
use serde_json::{Value, json};

use super::{
    Gateway,
    history::History,
    records::{Answer, DraftRecord, RequestRecord, ResultRecord, Words, object},
};
use crate::{ledger::Error, upstreams::mcp::ToolAnswer};

/// Contents that were erased are absent.
pub struct Progress {
    pub group: Arc<Group>,
    pub call: Call,
    /// With its deadline taken into account.
    pub status: Status,
    pub request: Option<RequestRecord>,
    pub draft: Option<DraftRecord>,
    pub result: Option<ResultRecord>,
    /// The words of whoever ended it or investigated it.
    pub reason: Option<String>,
}

impl Gateway {
    pub async fn progress(&self, actor: Actor, id: Id) -> Result<Progress, Error> {
        self.progress_in(&self.proposal_history(actor, id).await?, id).await
    }

    pub async fn progress_in(&self, history: &History, id: Id) -> Result<Progress, Error> {
        use GroupChange as C;
        let call = history.group.call(id)?.clone();
        let last_word = history.timeline(id).rfind(|(_, change)| {
            matches!(
                change,
                C::Rejected { .. }
                    | C::Revoked { .. }
                    | C::Cancelled { .. }
                    | C::Investigated { .. }
            )
        });
        let (draft, reason) =
            (call.draft.and_then(|it| it.content), last_word.and_then(|(it, _)| it.content_ref()));
        let wanted = [Some(call.request), draft, call.result, reason];
        let contents = history.contents(&self.ledger, wanted.into_iter().flatten()).await?;
        Ok(Progress {
            group: history.group.clone(),
            status: history.group.status_at(&call, self.ledger.now()),
            request: contents.get(call.request)?,
            draft: contents.get(draft)?,
            result: contents.get(call.result)?,
            reason: contents.get::<Words>(reason)?.map(|words| words.text),
            call,
        })
    }
}

impl Progress {
    /// For a proposal that was just made, whose contents are still at hand.
    pub(super) fn fresh(
        group: Arc<Group>,
        id: Id,
        request: RequestRecord,
        draft: Option<DraftRecord>,
        now: Time,
    ) -> Result<Self, Refusal> {
        let call = group.call(id)?.clone();
        let status = group.status_at(&call, now);
        Ok(Self { group, call, status, request: Some(request), draft, result: None, reason: None })
    }

    /// A stable name for how things stand.
    pub fn code(&self) -> &'static str {
        match (self.status, self.call.mode) {
            (Status::Pending, Mode::Confirm) => "confirmation_required",
            (Status::Preparing | Status::Pending, _) => "approval_pending",
            (status, _) => status.into(),
        }
    }

    /// Whether it has ended without being applied, or without anyone knowing.
    pub fn has_failed(&self) -> bool {
        !self.status.is_open() && self.status != Status::Succeeded
    }

    /// A tool to call, `ask_person` or `stop`.
    pub fn next(&self) -> &'static str {
        match self.status {
            Status::Preparing if !self.group.submitted => "submit_group",
            Status::Pending => "ask_person",
            Status::Approved if self.call.awaits_others => "approval_status",
            Status::Approved if !self.call.runs_by_itself() => "resume_approval",
            Status::Unknown => "ask_person",
            status if status.is_open() => "approval_status",
            _ => "stop",
        }
    }

    /// What a person is asked to confirm: the action and every argument.
    pub fn summary(&self) -> String {
        let proposal = &self.call.proposal;
        let request = self.request.as_ref();
        let label = request.and_then(|it| it.label.as_ref()).unwrap_or(&proposal.action);
        let arguments = request.map(|it| format!(" with {}", it.arguments)).unwrap_or_default();
        format!("{label} on {}{arguments}", proposal.upstream)
    }

    /// One or two sentences for the agent.
    pub fn message(&self) -> String {
        let text = match self.status {
            status if status.is_waiting() => {
                return format!("Not applied yet. {}", self.waiting_for());
            }
            Status::DraftFailed => {
                let problem = self.draft.as_ref().and_then(|draft| draft.problem.clone());
                return Refusal::DraftFailed(problem.unwrap_or_default()).to_string();
            }
            Status::Succeeded => "Applied.",
            Status::Failed if self.call.outcome == Some(Outcome::NotSent) => {
                "Not applied: the upstream could not be reached. Propose it again if it is still wanted."
            }
            Status::Failed if self.input_asked().is_some() => {
                "The upstream asked for more input, which the approval does not cover, so the call \
                 was not continued. Put what it asks for in the arguments and call the tool again. \
                 That needs a new approval."
            }
            Status::Failed => {
                "The upstream refused it. Read its answer before you propose anything else."
            }
            Status::Stale => {
                "Not applied: the data changed after the review. Read it again, and propose anew."
            }
            Status::Unknown => {
                "It may or may not have been applied. Do not repeat it. Tell the person; a reviewer must investigate."
            }
            Status::Rejected => {
                "Not applied: a reviewer rejected it. Do not propose it again unchanged."
            }
            Status::Revoked => "Not applied: a reviewer revoked the approval.",
            Status::Cancelled => "Not applied: it was cancelled.",
            Status::Expired => {
                "Not applied: its deadline passed. Propose it again if it is still wanted."
            }
            Status::Void => {
                "Not applied: the action or its policy changed. Propose it again if it is still wanted."
            }
            _ => "It is being sent. Call approval_status for the outcome.",
        };
        text.to_owned()
    }

    fn input_asked(&self) -> Option<&InputRequiredResult> {
        match self.result.as_ref()?.answer.as_ref()? {
            Answer::Mcp(ToolAnswer::InputRequired(asked)) => Some(asked),
            _ => None,
        }
    }

    fn waiting_for(&self) -> String {
        let what = match (self.status, self.call.mode, !self.call.runs_by_itself()) {
            (Status::Preparing, ..) if !self.group.submitted => {
                "Prepare the group's other calls, then call submit_group."
            }
            (Status::Preparing, ..) => "Its draft is running. Call approval_status.",
            (Status::Pending, Mode::Confirm, _) => {
                "Show the person the summary and ask. Call confirm_action only if they agree."
            }
            (Status::Pending, Mode::Approve, true) => {
                "Give the person approval_url. Once it is approved, call resume_approval to send it."
            }
            (Status::Pending, Mode::Approve, false) => {
                "Give the person approval_url. It is sent when they approve; approval_status has the outcome."
            }
            _ if self.call.awaits_others => {
                "It is approved, and waits for the votes on the rest of its group."
            }
            (.., true) => "Call resume_approval to send it.",
            (.., false) => "It is approved, and about to be sent. Call approval_status.",
        };
        let why = match self.call.returned {
            _ if self.status != Status::Pending => String::new(),
            Some(cause) => format!("{cause} "),
            None if self.call.changed => "Its draft has changed since it was proposed. ".into(),
            None => String::new(),
        };
        why + what
    }

    /// Our own answer about a proposal, the same over MCP and REST.
    pub fn to_json(&self, gateway: &Gateway) -> Value {
        let call = &self.call;
        let confirms = self.code() == "confirmation_required";
        let needed = call.proposal.requirement.votes_needed();
        let votes = || object([("given", call.votes.len().into()), ("needed", needed.into())]);
        let url = match self.group.name {
            Some(_) => gateway.group_url(self.group.id),
            None => gateway.approval_url(call.id()),
        };
        object([
            ("code", self.code().into()),
            ("message", self.message().into()),
            ("approval_id", json!(call.id())),
            ("group_id", json!(self.group.id)),
            ("approval_url", url.into()),
            ("digest", json!(call.digest())),
            ("status", json!(self.status)),
            ("applied", self.status.applied().into()),
            ("expires_at", call.deadline.to_string().into()),
            ("next", self.next().into()),
            ("summary", confirms.then(|| self.summary()).into()),
            ("votes", (call.mode == Mode::Approve).then(votes).into()),
            ("changed", call.changed.then_some(true).into()),
            ("repeats_unknown", json!(call.proposal.repeats)),
            ("reason", self.reason.as_deref().into()),
            ("finding", json!(call.finding)),
            ("input_requests", json!(self.input_asked().map(|asked| &asked.input_requests))),
            ("draft", self.draft.as_ref().map(DraftRecord::to_json).into()),
            ("result", self.result.as_ref().map(ResultRecord::to_json).into()),
        ])
    }
}

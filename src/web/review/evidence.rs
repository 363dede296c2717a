//! The request, the draft and the result, as a page shows them.

use askama::Template;
use countersign_aggregates::{Id, Time, group::Call};
use serde_json::Value;

use super::{
    diff::Diff,
    visible::{Text, indented},
    wording::{Badge, Effect, When},
};
use crate::gateway::records::{Answer, DraftRecord, Method, RequestRecord, ResultRecord};

/// Exact text, or its beginning with a link to the whole.
#[derive(Template)]
#[template(path = "review/raw.html")]
pub struct Raw {
    text: Text,
    pub bytes: usize,
    whole: Option<String>,
}

/// How much raw text a page shows of one call.
#[derive(Clone, Copy)]
pub struct Excerpt {
    pub call: Id,
    pub bytes_max: usize,
}

impl Excerpt {
    pub fn link(self, part: &str) -> String {
        format!("/approvals/{}/download?part={part}", self.call)
    }

    pub fn of(self, part: &str, text: &str) -> Raw {
        let shown = &text[..text.floor_char_boundary(self.bytes_max)];
        let whole = (shown.len() < text.len()).then(|| self.link(part));
        Raw { text: shown.into(), bytes: text.len(), whole }
    }
}

pub fn request_text(request: &RequestRecord) -> String {
    let Some(http) = &request.http else { return indented(&request.arguments) };
    let headers = http.headers.iter().map(|(name, value)| format!("\n{name}: {value}"));
    let body = http.body.iter().map(|body| format!("\n\n{body}"));
    format!("{} {}{}", http.method, http.target, headers.chain(body).collect::<String>())
}

pub fn answer_text(answer: &Answer) -> String {
    let Some(http) = answer.http() else { return indented(&answer.to_json()) };
    let problem = http.body_problem.iter().map(|problem| format!(" ({problem})"));
    format!("HTTP {}{}\n\n{}", http.status, problem.collect::<String>(), http.body)
}

pub struct Draft {
    pub badge: Badge,
    pub problem: Option<Text>,
    pub diff: Option<Diff>,
    /// How the data moved between the draft before and this one.
    pub drift: Option<Diff>,
    pub raw: Option<Raw>,
    pub checksum: Option<Text>,
    pub method: &'static str,
    pub ran: When,
    pub took_ms: u64,
    pub effect: Effect,
}

impl Draft {
    pub fn new(
        call: &Call,
        record: &DraftRecord,
        earlier: Option<&DraftRecord>,
        is_old: impl Fn(Time) -> bool,
        excerpt: Excerpt,
    ) -> Self {
        let ran = call.draft.map_or(call.proposed_at, |draft| draft.at);
        let (text, tone) = match &record.problem {
            Some(_) => ("✕ Draft failed", "bad"),
            None if is_old(ran) => ("Draft expired", "warn"),
            None => ("✓ Draft passed", "good"),
        };
        let change = record.before_and_after().filter(|_| record.problem.is_none());
        let written = || Diff::unified(&record.answer.as_ref()?.text());
        let earlier = earlier.and_then(DraftRecord::before_and_after);
        let drift =
            earlier.zip(change.as_ref()).map(|(old, new)| Diff::between(&old.before, &new.before));
        let effect = match change.as_ref().map(|it| (&it.before, &it.after)) {
            // Null says little there: the read may have failed, or the write may have no body.
            Some(_) if matches!(record.method, Method::ReadBefore | Method::Policy) => {
                Effect::Change
            }
            Some((Value::Null, Value::Null)) => Effect::Unstated,
            Some((_, Value::Null)) => Effect::Delete,
            Some((Value::Null, _)) => Effect::Create,
            Some(_) => Effect::Change,
            None => written().map_or(Effect::Unstated, |_| Effect::Change),
        };
        Self {
            badge: Badge { text, tone },
            problem: record.problem.as_ref().map(Text::from),
            diff: change.map(|it| Diff::between(&it.before, &it.after)).or_else(written),
            drift: drift.filter(|drift| !drift.is_empty()),
            raw: record.answer.as_ref().map(|answer| excerpt.of("draft", &answer_text(answer))),
            checksum: record.checksum.as_ref().map(Text::from),
            method: match record.method {
                Method::Contract => "The service ran the request and rolled it back",
                Method::Preview => "A preview tool",
                Method::DryRun => "The tool's own dry run",
                Method::ReadBefore => "A read of the present value, set against the request",
                Method::Policy => "Countersign's own policy, before and after",
            },
            ran: When(ran),
            took_ms: record.took_ms,
            effect,
        }
    }
}

pub struct Sent {
    pub problem: Option<Text>,
    pub raw: Option<Raw>,
}

impl Sent {
    pub fn new(record: &ResultRecord, excerpt: Excerpt) -> Self {
        Self {
            problem: record.problem.as_ref().map(Text::from),
            raw: record.answer.as_ref().map(|answer| excerpt.of("result", &answer_text(answer))),
        }
    }
}

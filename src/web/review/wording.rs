//! What the pages call statuses, effects and times.

use std::fmt;

use askama::filters::HtmlSafe;
use countersign_aggregates::{
    Mode, Refusal, Time,
    group::{Call, Finding, Group, Outcome, Status},
};

/// In UTC, until the page's script rewrites it as local time.
#[derive(Clone, Copy)]
pub struct When(pub Time);

impl HtmlSafe for When {}

impl fmt::Display for When {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let readable = self.0.timestamp().strftime("%-d %b %Y, %H:%M UTC");
        write!(f, r#"<time datetime="{}">{readable}</time>"#, self.0)
    }
}

pub fn time_left(deadline: Time, now: Time) -> String {
    match deadline.since(now).duration().as_secs() / 60 {
        0 => "under a minute left".into(),
        minutes @ ..120 => format!("{minutes} min left"),
        minutes => format!("{} h left", minutes / 60),
    }
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A few words, and the class that colours them.
#[derive(Clone, Copy)]
pub struct Badge {
    pub text: &'static str,
    pub tone: &'static str,
}

impl Badge {
    pub fn of(call: &Call, status: Status) -> Self {
        let (text, tone) = match status {
            Status::Preparing => ("Being prepared", "muted"),
            Status::Pending if call.mode == Mode::Approve => ("Waiting for review", "info"),
            Status::Pending => ("Waiting for its requester", "info"),
            Status::Approved if call.mode == Mode::Approve => ("Approved, not sent yet", "info"),
            Status::Approved => ("About to be sent", "info"),
            Status::Executing => ("Being sent", "info"),
            Status::Succeeded => ("✓ Applied", "good"),
            Status::Failed if call.outcome == Some(Outcome::NotSent) => ("✕ Not sent", "bad"),
            Status::Failed => ("✕ Refused by the upstream", "bad"),
            Status::Stale => ("✕ Stale", "bad"),
            Status::Unknown if call.finding.is_some() => ("Unknown, investigated", "warn"),
            Status::Unknown => ("? Outcome unknown", "warn"),
            Status::DraftFailed => ("✕ Draft failed", "bad"),
            Status::Rejected => ("Rejected", "muted"),
            Status::Revoked => ("Revoked", "muted"),
            Status::Cancelled => ("Cancelled", "muted"),
            Status::Expired => ("Expired", "muted"),
            Status::Void => ("Void", "muted"),
        };
        Self { text, tone }
    }

    /// For the call that most needs attention, of those that the viewer may see.
    pub fn of_group<'a>(
        group: &Group,
        calls: impl Iterator<Item = &'a Call>,
        now: Time,
    ) -> Result<Self, Refusal> {
        let seen = Group { calls: calls.cloned().collect(), queue: group.queue.clone(), ..*group };
        let status = seen.status(now);
        let leading = seen.calls.iter().find(|call| seen.status_at(call, now) == status);
        Ok(Self::of(leading.ok_or(Refusal::NotFound("group"))?, status))
    }
}

pub fn outcome(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Succeeded => "The upstream applied it.",
        Outcome::NotSent => "No connection was made, so nothing was applied.",
        Outcome::Refused => "The upstream refused it.",
        Outcome::Stale => "The data moved after the draft, so the upstream applied nothing.",
        Outcome::Unknown => "It may or may not have been applied. It is never sent again.",
    }
}

pub fn finding(finding: Finding) -> &'static str {
    match finding {
        Finding::Applied => "found that it was applied",
        Finding::NotApplied => "found that it was not applied",
        Finding::Uncertain => "could not tell whether it was applied",
    }
}

/// What a call does, as far as its request and its draft show. The gravest comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    Delete,
    Change,
    Create,
    Unstated,
}

impl Effect {
    pub fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Delete => ("delete", "record"),
            Self::Change => ("make", "change"),
            Self::Create => ("create", "record"),
            Self::Unstated => ("send", "call"),
        }
    }

    /// Such as "delete 1 record and make 2 changes".
    pub fn phrase(effects: impl Iterator<Item = Self>) -> String {
        let mut effects: Vec<_> = effects.collect();
        effects.sort();
        let parts = effects.chunk_by(PartialEq::eq).map(|same| {
            let (verb, noun) = same[0].words();
            format!("{verb} {}", counted(same.len(), noun))
        });
        parts.collect::<Vec<_>>().join(" and ")
    }
}

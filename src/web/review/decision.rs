//! Turns what a page's form posts into the gateway's decisions.

use std::collections::BTreeMap;

use axum::{
    extract::State,
    http::StatusCode,
    response::{IntoResponse, Redirect},
};
use countersign_aggregates::{
    Actor, Id, Refusal, ensure,
    group::{CALLS_MAX, Finding},
};
use serde::Deserialize;

use super::visible::Text;
use crate::{
    gateway::{
        Gateway,
        decide::{Chosen, Decision, Verdict},
        records::RequestRecord,
    },
    ledger::Error,
    web::{
        Problem,
        page::{InPath, PageResult, Posted, Visitor, local_path},
    },
};

pub struct ReadyReason {
    pub text: &'static str,
    pub approves: bool,
}

pub const READY_REASONS: [ReadyReason; 4] = [
    ReadyReason { text: "Checked, and it is right", approves: true },
    ReadyReason { text: "Not wanted", approves: false },
    ReadyReason { text: "Wrong target", approves: false },
    ReadyReason { text: "Wrong values", approves: false },
];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Filled {
    decision: Option<Verdict>,
    /// The button that approves and sends at once.
    send_now: bool,
    /// Each is `ID:DIGEST`.
    pub call: Vec<String>,
    pub ready_reason: String,
    pub reason: String,
    outcome: Option<Finding>,
    /// Holds `typed-ID` for each target that the reviewer typed.
    #[serde(flatten)]
    others: BTreeMap<String, serde_json::Value>,
}

impl Filled {
    pub fn typed(&self, call: &Id) -> &str {
        self.others.get(&format!("typed-{call}")).and_then(|it| it.as_str()).unwrap_or_default()
    }

    pub fn found(&self, finding: &str) -> bool {
        self.outcome.map(<&str>::from) == Some(finding)
    }

    pub fn chosen(&self) -> Result<Vec<Chosen>, Refusal> {
        ensure(!self.call.is_empty(), Refusal::invalid("Tick at least one call."))?;
        ensure(self.call.len() <= CALLS_MAX, Refusal::invalid("Tick at most 100 calls."))?;
        let chosen = self.call.iter().map(|choice| {
            let (id, digest) = choice.split_once(':')?;
            let id = id.parse().ok()?;
            Some(Chosen {
                id,
                digest: Some(digest.parse().ok()?),
                typed: Some(self.typed(&id).into()),
            })
        });
        chosen
            .collect::<Option<_>>()
            .ok_or_else(|| Refusal::invalid("A call is written ID:DIGEST."))
    }

    fn verdict(&self) -> Result<Verdict, Refusal> {
        let verdict = self.decision.or(self.send_now.then_some(Verdict::Approved));
        verdict.ok_or_else(|| Refusal::invalid("Choose a decision."))
    }

    /// The tapped reason, and then the written one.
    fn whole_reason(&self, verdict: Verdict) -> Result<String, Refusal> {
        let ready = READY_REASONS.iter().find(|reason| reason.text == self.ready_reason);
        let suits = ready.is_none_or(|ready| ready.approves == (verdict == Verdict::Approved));
        let misfit =
            format!("“{}” is no reason for that decision. Choose another.", self.ready_reason);
        ensure(suits, Refusal::invalid(misfit))?;
        let parts = ready.map(|it| it.text).into_iter().chain([self.reason.trim()]);
        Ok(parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join(". "))
    }

    /// Decides on calls of one group.
    pub async fn decide(
        &self,
        gateway: &Gateway,
        actor: Actor,
        calls: Vec<Chosen>,
    ) -> Result<(), Error> {
        let (decision, outcome, send_now) = (self.verdict()?, self.outcome, self.send_now);
        let reason = self.whole_reason(decision)?;
        if self.reason.trim().is_empty() {
            require_no_written_reason(gateway, actor, &calls).await?;
        }
        gateway
            .decide(actor, Decision { decision, reason, calls, outcome, send_now })
            .await
            .map(drop)
    }

    /// Decides group by group, oldest first. One that is refused does not hold up the others.
    pub async fn decide_across(&self, gateway: &Gateway, actor: Actor) -> Result<(), Error> {
        let mut groups: BTreeMap<Id, Vec<Chosen>> = BTreeMap::new();
        let chain = gateway.ledger.sync().await?;
        for chosen in self.chosen()? {
            let group = chain.state.groups.of_call(chosen.id).map_or(chosen.id, |group| group.id);
            groups.entry(group).or_default().push(chosen);
        }
        let (count, mut errors) = (groups.len(), Vec::new());
        for calls in groups.into_values() {
            errors.extend(self.decide(gateway, actor, calls).await.err());
        }
        let decided = count - errors.len();
        match errors.into_iter().next() {
            None => Ok(()),
            Some(error) if decided == 0 => Err(error),
            Some(error) => {
                let why = error.for_client().1;
                Err(Refusal::Conflict(format!("Only {decided} of {count} were decided. {why}"))
                    .into())
            }
        }
    }
}

async fn require_no_written_reason(
    gateway: &Gateway,
    actor: Actor,
    calls: &[Chosen],
) -> Result<(), Error> {
    let chain = gateway.ledger.sync().await?;
    for chosen in calls {
        let call =
            chain.state.groups.of_call(chosen.id).and_then(|group| group.call(chosen.id).ok());
        let open = call.filter(|it| it.status.is_open() && it.is_visible_to(actor, &chain.state));
        let Some(call) = open else { continue };
        let request: RequestRecord = gateway.ledger.live_content(call.request).await?;
        ensure(
            !request.written_reason,
            Refusal::invalid("Policy asks for a reason in your own words."),
        )?;
    }
    Ok(())
}

/// A refusal, as it shows on the page from which it was posted.
pub struct Refused {
    pub status: StatusCode,
    pub code: &'static str,
    pub detail: Text,
}

impl From<Error> for Refused {
    fn from(error: Error) -> Self {
        let (code, detail) = error.for_client();
        Self { status: Problem(error).status(), code, detail: detail.into() }
    }
}

/// The page to return to.
#[derive(Deserialize)]
pub struct Back {
    back: String,
}

impl Back {
    fn to(&self, call: Id) -> PageResult {
        Ok(Redirect::to(&format!("{}#call-{call}", local_path(&self.back))).into_response())
    }
}

pub async fn draft_again(
    State(gateway): State<Gateway>,
    InPath(id): InPath<Id>,
    Posted(visitor, back): Posted<Back>,
) -> PageResult {
    gateway.draft_again(visitor.actor, id).await?;
    back.to(id)
}

/// Takes one call out of its group: a reviewer rejects it, and its requester cancels it.
pub async fn discard(
    State(gateway): State<Gateway>,
    InPath(id): InPath<Id>,
    Posted(Visitor { actor, .. }, back): Posted<Back>,
) -> PageResult {
    let history = gateway.proposal_history(actor, id).await?;
    let own = history.group.call(id)?.belongs_to(actor);
    let calls = vec![Chosen { id, digest: None, typed: None }];
    require_no_written_reason(&gateway, actor, &calls).await?;
    let decision = if own { Verdict::Cancelled } else { Verdict::Rejected };
    let reason = "Discarded from its group.".into();
    gateway
        .decide(actor, Decision { decision, reason, calls, outcome: None, send_now: false })
        .await?;
    back.to(id)
}

//! Runs a candidate policy over recorded calls, and says which it would have treated differently.

mod newest;

use std::collections::HashMap;

use countersign_aggregates::{
    Change, Event, Hash, Id, Read, State,
    account::AccountChange,
    control::{ControlChange, OWN_UPSTREAM},
    group::GroupChange,
    policy::{Effect, Policy},
    scopes::Scopes,
};
pub use newest::{CALLS_MAX, DIFFERENCES_SHOWN_MAX, WhatIf, over_ledger};
use serde::{Deserialize, Serialize};

use super::{
    Log, Names, Result,
    log::contents::Content,
    verify::{Followed, Moment, follow},
    weigh::{Asked, Scales, differences},
};
use crate::gateway::records::{ReadRecord, RequestRecord};

#[derive(Debug, Default, Serialize)]
pub struct Tally {
    pub weighed: u64,
    pub differing: u64,
    /// Calls whose arguments were erased, or are not at hand.
    pub unreadable: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Difference {
    pub event: u64,
    pub time: String,
    /// A read has none.
    pub proposal: Option<Id>,
    pub upstream: String,
    pub action: String,
    pub requester: String,
    /// Phrases such as `quorum would be 2, not 1`.
    pub changes: Vec<String>,
}

struct Trial {
    scales: Scales,
    tally: Tally,
    /// By token.
    scopes: HashMap<Id, Scopes>,
}

/// Policy has no say over its own changes, or over a project's SQL, which is no listed action.
fn is_weighed(event: &Event, state: &State) -> bool {
    match &event.change {
        Change::Group(GroupChange::Proposed(proposal)) => proposal.upstream != OWN_UPSTREAM,
        Change::Read(Read { upstream, action, .. }) => {
            !["query", "list_columns"].contains(&action.as_str())
                || state.control.known(upstream, action).is_some()
        }
        _ => false,
    }
}

impl Trial {
    fn of(candidate: Policy) -> Self {
        Self { scales: Scales::new(candidate), tally: Tally::default(), scopes: HashMap::new() }
    }

    fn weigh(
        &mut self,
        event: &Event,
        content: &Content,
        names: &Names,
        state: &State,
    ) -> Result<Option<Difference>> {
        if let Change::Account(AccountChange::TokenIssued { token, scopes, .. }) = &event.change {
            self.scopes.insert(*token, scopes.clone());
        }
        if !is_weighed(event, state) {
            return Ok(None);
        }
        let (proposal, upstream, action, changes) = match &event.change {
            Change::Group(GroupChange::Proposed(proposal)) => {
                let scopes = event.actor.token().and_then(|token| self.scopes.get(&token));
                let name = event.actor.person().and_then(|person| names.for_policy(person));
                let request = content.parse::<RequestRecord>(event)?;
                let changes = request.as_ref().zip(scopes).map(|(request, scopes)| {
                    let other =
                        self.scales.requirement(&Asked { proposal, request, name, scopes })?;
                    Ok(differences(&proposal.requirement, &other))
                });
                (Some(proposal.id), &proposal.upstream, &proposal.action, changes)
            }
            Change::Read(read) => {
                let changes = content.parse(event)?.map(|record| self.weigh_read(read, &record));
                (None, &read.upstream, &read.action, changes)
            }
            _ => return Ok(None),
        };
        let Some(changes) = changes else {
            self.tally.unreadable += 1;
            return Ok(None);
        };
        let changes = changes.unwrap_or_else(|why| vec![format!("it would be refused: {why}")]);
        self.tally.weighed += 1;
        self.tally.differing += u64::from(!changes.is_empty());
        Ok((!changes.is_empty()).then(|| Difference {
            event: event.index,
            time: event.time.to_string(),
            proposal,
            upstream: upstream.clone(),
            action: action.clone(),
            requester: names.actor(event.actor),
            changes,
        }))
    }

    fn weigh_read(&mut self, read: &Read, record: &ReadRecord) -> Result<Vec<String>, String> {
        let terms = self.scales.read_terms(&read.upstream, &read.action)?;
        terms.permit(&record.arguments).map_err(|refusal| refusal.to_string())?;
        Ok(match terms.effect {
            Effect::Write => vec![format!("it would be a write, in the mode {}", terms.mode)],
            Effect::Read if terms.scopes == read.scopes => Vec::new(),
            Effect::Read => vec![format!("it would need {}, not {}", terms.scopes, read.scopes)],
        })
    }
}

/// Weighs every call. `candidate` makes the policy from a way to find a name's subject, and the
/// policy page's settings carry over to it.
pub fn over_log(
    log: &Log,
    candidate: impl FnOnce(&dyn Fn(&str) -> Id) -> anyhow::Result<Policy>,
    mut each: impl FnMut(Difference) -> Result<()>,
) -> anyhow::Result<Tally> {
    let mut newest = None;
    let Followed { names, .. } = follow(log, Moment::END, &|_| false, |step| {
        if let Change::Control(ControlChange::GenerationStarted { .. }) = step.event.change {
            newest = step.content.parse::<Policy>(step.event)?.or(newest.take());
        }
        Ok(())
    })?;
    let stranger = |name: &str| Id::from_bytes(Hash::of(&[name.as_bytes()]).0.as_chunks().0[0]);
    let policy = candidate(&|name| names.subject(name).unwrap_or_else(|| stranger(name)))?;
    let mut trial = Trial::of(policy.with_page_of(newest.as_ref().unwrap_or(&policy)));
    follow(
        log,
        Moment::END,
        &|it| matches!(it.change, Change::Read(_) | Change::Group(GroupChange::Proposed(_))),
        |step| {
            trial.weigh(step.event, step.content, step.names, step.state)?.map_or(Ok(()), &mut each)
        },
    )?;
    Ok(trial.tally)
}

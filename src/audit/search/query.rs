//! What an auditor asks for, and whether an item or a block answers to it.

use std::ops::Range;

use countersign_aggregates::{Id, Refusal, State, Time, ensure};
use jiff::{civil::Date, tz::TimeZone};
use serde::Deserialize;

use super::{DAY_MS, Item, OUTCOMES, bloom::Term, item::word_terms, summary::Summary};
use crate::identity::Identity;

const TEXT_BYTES_MAX: usize = 500;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Query {
    /// The name or id of someone who asked or reviewed.
    pub person: Option<String>,
    /// A client's name.
    pub agent: Option<String>,
    /// An action, an upstream or an MCP tool.
    pub action: Option<String>,
    /// Whole words that stand together in one argument.
    pub resource: Option<String>,
    pub outcome: Option<String>,
    /// The first and the last day, in UTC.
    pub from: Option<Date>,
    pub to: Option<Date>,
    /// Only items before this index.
    pub before: Option<u64>,
}

#[derive(Default)]
pub(super) struct Wanted {
    /// Terms that a proposal can gain for as long as it is in live state.
    person: Option<Term>,
    outcome: Option<Term>,
    /// One of each must be present.
    fixed: Vec<Vec<Term>>,
    phrase: Option<String>,
}

impl Query {
    pub fn is_only_a_period(&self) -> bool {
        let texts = [&self.person, &self.agent, &self.action, &self.resource, &self.outcome];
        texts.iter().all(|text| text.is_none()) && self.before.is_none()
    }

    pub fn period(&self) -> Result<Range<Time>, Refusal> {
        let start = |date: Date| {
            let midnight = date.to_zoned(TimeZone::UTC);
            let midnight =
                midnight.map_err(|_| Refusal::invalid(format!("{date} is too far off.")));
            midnight.map(|it| it.timestamp().as_millisecond())
        };
        let from = self.from.map(start).transpose()?.map_or(Time::default(), Time);
        let to = self.to.map(start).transpose()?.map_or(Time::NEVER, |it| Time(it + DAY_MS));
        ensure(from < to, Refusal::invalid("The period ends before it begins."))?;
        Ok(from..to)
    }

    pub(super) fn compile(&self, identity: &Identity, state: &State) -> Result<Wanted, Refusal> {
        let texts = [&self.person, &self.agent, &self.action, &self.resource];
        let fit = texts.into_iter().flatten().all(|text| text.len() <= TEXT_BYTES_MAX);
        ensure(fit, Refusal::TooLarge { what: "A search field", limit: TEXT_BYTES_MAX })?;
        let mut wanted = Wanted::default();
        if let Some(name) = self.person.as_deref().map(str::trim) {
            let named = state.accounts.with_subject(identity.ledger.keys().subject(name));
            let id = named.map(|person| person.id).or_else(|| name.parse().ok());
            wanted.person = Some(Term::new("person", id.unwrap_or(Id::max())));
        }
        if let Some(name) = self.agent.as_deref().map(str::trim) {
            // The id outlives erasure, and the name covers clients that registered themselves.
            let by_id = Term::new("agent", identity.client_id(name));
            wanted.fixed.push(vec![by_id, Term::new("client", name.to_lowercase())]);
        }
        if let Some(name) = &self.action {
            wanted.fixed.push(vec![Term::new("action", name.trim().to_lowercase())]);
        }
        if let Some(outcome) = &self.outcome {
            let message = format!("An outcome is one of {}.", OUTCOMES.join(", "));
            ensure(OUTCOMES.contains(&outcome.as_str()), Refusal::invalid(message))?;
            wanted.outcome = Some(Term::new("outcome", outcome));
        }
        if let Some(phrase) = self.resource.as_ref().map(|text| text.trim().to_lowercase()) {
            let words: Vec<_> = word_terms(&phrase).map(|word| vec![word]).collect();
            ensure(!words.is_empty(), Refusal::invalid("A resource needs a letter or a digit."))?;
            wanted.fixed.extend(words);
            wanted.phrase = Some(phrase);
        }
        Ok(wanted)
    }
}

impl Wanted {
    pub fn matches(&self, item: &Item) -> bool {
        let terms = item.terms();
        let in_a_value = |phrase: &String| item.values.iter().any(|it| it.contains(phrase));
        self.person.iter().chain(&self.outcome).all(|term| terms.contains(term))
            && self.fixed.iter().all(|any| any.iter().any(|term| terms.contains(term)))
            && self.phrase.as_ref().is_none_or(in_a_value)
    }

    /// `unsettled` is the number that the summary would get if it were made now.
    pub fn may_be_in(&self, summary: &Summary, unsettled: u32) -> bool {
        let held = |term: Term| summary.filter.may_hold(term);
        let some_ended = unsettled != summary.unsettled;
        (summary.unsettled > 0 || self.person.is_none_or(held))
            && (some_ended || self.outcome.is_none_or(held))
            && self.fixed.iter().all(|any| any.iter().copied().any(held))
    }
}

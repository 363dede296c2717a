//! What a search finds: a proposal or a read, as verified events and their contents tell it.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    ops::Range,
};

use countersign_aggregates::{Actor, Change, Event, Id, Period, Time, group::GroupChange};
use serde::Deserialize;
use serde_json::Value;

use super::bloom::Term;
use crate::{
    audit::{
        feed::verified_events,
        log::{Live, contents::Item as Stored},
    },
    gateway::{Gateway, history::History},
    ledger::{Fault, parse_contents},
};

/// `open` stands for every status that is not final.
pub const OUTCOMES: [&str; 12] = [
    "succeeded",
    "failed",
    "stale",
    "unknown",
    "rejected",
    "revoked",
    "cancelled",
    "expired",
    "void",
    "draft_failed",
    "open",
    "read",
];
/// A longer value is a document, and not the name of a resource.
const VALUE_BYTES_MAX: usize = 4096;
const CONTENTS_PER_READ: usize = 128;

pub struct Item {
    /// Of the event that proposed it or logged it.
    pub index: u64,
    pub time: Time,
    pub stream: Id,
    pub actor: Actor,
    pub upstream: String,
    pub action: String,
    /// None for a read.
    pub proposal: Option<Id>,
    pub outcome: &'static str,
    /// Those who voted for it, rejected it, revoked it or investigated it.
    pub reviewers: BTreeSet<Id>,
    /// From its submission to its first approval or rejection.
    pub decided_after: Option<Period>,
    /// The agent's name, unless the contents were erased.
    pub client: Option<String>,
    /// Its arguments' strings and numbers, in lower case.
    pub(super) values: Vec<String>,
}

/// What requests and reads have in common.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Asked {
    arguments: Value,
    client: Option<String>,
}

/// The items that begin in this range of the log, oldest first.
pub async fn items_in(
    gateway: &Gateway,
    live: &Live,
    range: Range<u64>,
) -> Result<Vec<Item>, Fault> {
    let chain = &live.chain;
    let mut events = verified_events(&gateway.ledger, chain, range).await?;
    events.retain(|it| {
        matches!(it.change, Change::Read(_) | Change::Group(GroupChange::Proposed(_)))
    });
    let proposed = events.iter().filter(|it| matches!(it.change, Change::Group(_)));
    let groups: Vec<_> = proposed.map(|event| event.stream).collect();
    let histories = gateway.histories(chain, &groups).await?;
    let mut items = Vec::new();
    for events in events.chunks(CONTENTS_PER_READ) {
        let mut contents = contents_of(live, events).await?;
        for event in events {
            let item = Item::of(event, histories.get(&event.stream), contents.remove(&event.index));
            let hidden = || Fault::Damaged(format!("events of group {} are hidden", event.stream));
            items.push(item.ok_or_else(hidden)?);
        }
    }
    Ok(items)
}

/// Contents may be absent only where an event erased them.
async fn contents_of(live: &Live, events: &[Event]) -> Result<HashMap<u64, Asked>, Fault> {
    let events: Vec<_> = events.iter().filter(|event| event.content.is_some()).collect();
    let stored = live.items(&events).await?;
    let asked = events.iter().filter_map(|Event { index, .. }| match stored.get(index) {
        Some(Stored::Kept(it)) => Some(parse_contents(*index, &it.contents).map(|it| (*index, it))),
        Some(Stored::ErasedBy(_)) => None,
        None => Some(Err(Fault::missing(*index))),
    });
    asked.collect()
}

impl Item {
    fn of(event: &Event, history: Option<&History>, asked: Option<Asked>) -> Option<Self> {
        let (upstream, action, proposal) = match &event.change {
            Change::Read(read) => (&read.upstream, &read.action, None),
            Change::Group(GroupChange::Proposed(it)) => (&it.upstream, &it.action, Some(it.id)),
            _ => return None,
        };

        let Asked { arguments, client } = asked.unwrap_or_default();
        let mut item = Self {
            index: event.index,
            time: event.time,
            stream: event.stream,
            actor: event.actor,
            upstream: upstream.clone(),
            action: action.clone(),
            proposal,
            outcome: "read",
            reviewers: BTreeSet::new(),
            decided_after: None,
            client,
            values: Vec::new(),
        };
        collect_values(&arguments, &mut item.values);
        if let Some(id) = proposal {
            item.follow(id, history?)?;
        }
        Some(item)
    }

    fn follow(&mut self, id: Id, history: &History) -> Option<()> {
        use GroupChange as C;
        let status = history.group.call(id).ok()?.status;
        self.outcome = if status.is_open() { "open" } else { status.into() };
        let mut submitted = self.time;
        for (event, change) in history.timeline(id) {
            let decides = match change {
                C::Submitted => {
                    submitted = event.time;
                    continue;
                }
                C::Voted { approved, .. } => approved.contains(&id),
                C::Rejected { .. } => true,
                C::Revoked { .. } | C::Investigated { .. } => false,
                _ => continue,
            };
            self.reviewers.extend(event.actor.person());
            let after = decides.then(|| event.time.since(submitted));
            self.decided_after = self.decided_after.or(after);
        }
        Some(())
    }

    pub(super) fn terms(&self) -> HashSet<Term> {
        let Self { upstream, action, .. } = self;
        let people = self.actor.person().into_iter().chain(self.reviewers.iter().copied());
        let actions = [upstream, action, &format!("{upstream}_{action}")];
        let mut terms = HashSet::from(actions.map(|name| Term::new("action", name.to_lowercase())));
        terms.extend(people.map(|person| Term::new("person", person)));
        terms.extend(self.actor.agent().map(|agent| Term::new("agent", agent.client)));
        terms.extend(self.client.iter().map(|name| Term::new("client", name.to_lowercase())));
        terms.insert(Term::new("outcome", self.outcome));
        terms.extend(self.values.iter().flat_map(|value| word_terms(value)));
        terms
    }
}

pub(super) fn word_terms(text: &str) -> impl Iterator<Item = Term> {
    let words = text.split(|it: char| !it.is_alphanumeric()).filter(|word| !word.is_empty());
    words.map(|word| Term::new("word", word))
}

fn collect_values(value: &Value, into: &mut Vec<String>) {
    match value {
        Value::String(text) if text.len() <= VALUE_BYTES_MAX => into.push(text.to_lowercase()),
        Value::Number(number) => into.push(number.to_string()),
        Value::Array(items) => items.iter().for_each(|item| collect_values(item, into)),
        Value::Object(fields) => fields.values().for_each(|field| collect_values(field, into)),
        _ => {}
    }
}

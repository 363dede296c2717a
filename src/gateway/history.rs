//! A group as its own verified events tell it. Every page and answer about one is built from this.

use std::{collections::HashMap, sync::Arc};

use countersign_aggregates::{
    Actor, Change, ContentRef, Event, Id, Refusal, State,
    group::{Call, Group, GroupChange},
};
use serde::de::DeserializeOwned;

use super::Gateway;
use crate::{
    ledger::{Error, Fault, Ledger, parse_contents},
    proof::chain::Chain,
};

pub struct History {
    pub group: Arc<Group>,
    pub events: Vec<Event>,
    /// Live state as of these events.
    pub state: State,
}

/// Decrypted contents by their event's index. Those that were erased are absent.
#[derive(Default)]
pub struct Contents(HashMap<u64, Vec<u8>>);

impl Contents {
    pub fn get<T: DeserializeOwned>(
        &self,
        wanted: impl Into<Option<ContentRef>>,
    ) -> Result<Option<T>, Fault> {
        let found = wanted.into().and_then(|it| self.0.get_key_value(&it.index));
        found.map(|(index, contents)| parse_contents(*index, contents)).transpose()
    }

    /// Loads contents that no event has erased.
    pub async fn present(ledger: &Ledger, wanted: &[ContentRef]) -> Result<Self, Fault> {
        let opened = ledger.open_contents(wanted).await?;
        match wanted.iter().find(|it| !opened.contains_key(&it.index)) {
            Some(missing) => Err(Fault::missing(missing.index)),
            None => Ok(Self(opened.into_iter().map(|(index, it)| (index, it.contents)).collect())),
        }
    }
}

impl History {
    /// Nothing if there are no such events. Damage if some are hidden.
    fn fold(id: Id, events: Vec<Event>, state: &State) -> Result<Option<Self>, Fault> {
        let live = state.groups.get(id);
        let hidden = || Fault::Damaged(format!("events of group {id} are hidden"));
        let Some(first) = events.iter().find(|it| matches!(it.change, Change::Group(_))) else {
            return live.map_or(Ok(None), |_| Err(hidden()));
        };
        let mut group = Group::opened_by(first);
        for event in &events {
            let Change::Group(change) = &event.change else { continue };
            if event.version != group.version + 1 && (event.version != 0 || group.version == 0) {
                return Err(hidden());
            }
            group.apply(event, change);
        }
        // A group leaves live state only once it is settled, so a cut tail shows either way.
        let whole = live.map_or(group.unsettled().is_none(), |live| live.version == group.version);
        whole
            .then(|| Some(Self { group: group.into(), events, state: state.clone() }))
            .ok_or_else(hidden)
    }

    /// The event that erased the contents of event `index`.
    pub fn erased_by(&self, index: u64) -> Option<&Event> {
        let position = self.events.binary_search_by_key(&index, |event| event.index).ok()?;
        let (earlier, later) = self.events[position..].split_first()?;
        later.iter().find(|event| event.erases(earlier))
    }

    pub async fn contents(
        &self,
        ledger: &Ledger,
        wanted: impl IntoIterator<Item = ContentRef>,
    ) -> Result<Contents, Fault> {
        let kept: Vec<_> =
            wanted.into_iter().filter(|it| self.erased_by(it.index).is_none()).collect();
        Contents::present(ledger, &kept).await
    }

    pub fn visible_calls(&self, actor: Actor) -> impl Iterator<Item = &Call> {
        self.group.calls.iter().filter(move |call| call.is_visible_to(actor, &self.state))
    }

    /// The events about one call, and about its group as a whole.
    pub fn timeline(&self, call: Id) -> impl DoubleEndedIterator<Item = (&Event, &GroupChange)> {
        self.events.iter().filter_map(move |event| {
            let Change::Group(change) = &event.change else { return None };
            let about = change.calls();
            (about.is_empty() || about.contains(&call)).then_some((event, change))
        })
    }
}

impl Gateway {
    /// The histories of those of these groups that exist, whoever may see them.
    pub async fn histories(
        &self,
        chain: &Chain,
        groups: &[Id],
    ) -> Result<HashMap<Id, History>, Fault> {
        let mut streams = self.ledger.streams(chain, groups).await?;
        let mut histories = HashMap::new();
        for &id in groups {
            if !histories.contains_key(&id) {
                let events = streams.remove(&id).unwrap_or_default();
                histories.extend(History::fold(id, events, &chain.state)?.map(|it| (id, it)));
            }
        }
        Ok(histories)
    }

    /// The history of the group that holds this proposal, or that has this id, whoever may see it.
    pub async fn any_history(&self, id: Id) -> Result<History, Error> {
        let chain = self.ledger.sync().await?;
        let group = chain.state.groups.of_call(id).map_or(id, |group| group.id);
        let mut history = self.histories(&chain, &[group]).await?.remove(&group);
        // Only a group's first call has the group's id.
        if history.is_none()
            && let Some(group) = self.ledger.group_of(id).await?
        {
            history = self.histories(&chain, &[group]).await?.remove(&group);
        }
        Ok(history.filter(|it| it.group.call(id).is_ok()).ok_or(Refusal::NotFound("proposal"))?)
    }

    /// The history of a proposal's group, if the actor may see that proposal.
    pub async fn proposal_history(&self, actor: Actor, id: Id) -> Result<History, Error> {
        let history = self.any_history(id).await?;
        let visible = history.visible_calls(actor).any(|call| call.id() == id);
        Ok(visible.then_some(history).ok_or(Refusal::NotFound("proposal"))?)
    }

    /// The history of a group, if the actor may see any of its calls.
    pub async fn group_history(&self, actor: Actor, id: Id) -> Result<History, Error> {
        let history = self.any_history(id).await?;
        let visible = history.group.id == id && history.visible_calls(actor).next().is_some();
        Ok(visible.then_some(history).ok_or(Refusal::NotFound("group"))?)
    }
}

//! Tells a listening client when something that it may use has changed.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use countersign_aggregates::{Hash, Mode, Refusal, State, ensure, scopes::Scopes};
use futures::{
    StreamExt,
    stream::{BoxStream, SelectAll},
};
use serde_json::json;
use tokio::time::{Interval, MissedTickBehavior, interval};

use super::read_scope;
use crate::{
    gateway::{Action, Backend, Catalog, Gateway, records::ReadRecord},
    identity::Caller,
    ledger::Error,
    upstreams::mcp::{Change, Watch},
};

/// A list of tools depends on upstreams, policy and scopes, so it is compared and not signalled.
const COMPARE_EVERY: Duration = Duration::from_millis(250);
const WATCHED_MAX: usize = 100;

pub struct Follower {
    gateway: Gateway,
    caller: Caller,
    announced: SelectAll<BoxStream<'static, (Arc<Backend>, Change)>>,
    watched: BTreeMap<String, Watch>,
    ticks: Interval,
    /// What `tools` was last worked out from.
    sources: (Arc<Catalog>, State),
    tools: Vec<(String, Hash)>,
}

impl Catalog {
    /// The tools that this caller is shown.
    pub fn tools_for<'a>(
        &'a self,
        caller: &'a Caller,
        state: &'a State,
    ) -> impl Iterator<Item = (&'a String, &'a Arc<Action>)> {
        self.tools.iter().filter(|(_, action)| {
            action.terms.mode != Mode::Off && caller.may(&action.terms.scopes, state)
        })
    }
}

impl Gateway {
    pub async fn follow(&self, caller: &Caller) -> Result<Follower, Error> {
        let announced = self.backends().cloned().map(|backend| {
            backend.mcp.changes().follow().map(move |change| (backend.clone(), change)).boxed()
        });
        let announced = announced.collect();
        let state = self.ledger.head()?.state.clone();
        let catalog = self.catalog(&state).await?;
        let tools = definitions(&catalog, caller, &state);
        let mut ticks = interval(COMPARE_EVERY);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (gateway, caller, watched) = (self.clone(), caller.clone(), BTreeMap::new());
        Ok(Follower {
            gateway,
            caller,
            announced,
            watched,
            ticks,
            sources: (catalog, state),
            tools,
        })
    }

    /// To be called before a resource is watched.
    pub async fn log_subscription(&self, caller: &Caller, uri: &str) -> Result<(), Error> {
        let record = ReadRecord { arguments: json!({"uri": uri}), ..Default::default() };
        self.log_relayed(caller, self.resource_source(uri)?, "resources/subscribe", record).await
    }
}

impl Follower {
    pub fn watch(&mut self, uri: &str) -> Result<(), Refusal> {
        let fits = self.watched.len() < WATCHED_MAX || self.watched.contains_key(uri);
        ensure(fits, Refusal::invalid("Subscribe to at most 100 resources."))?;
        let watch = self.gateway.resource_source(uri)?.mcp.changes().watch(uri);
        self.watched.insert(uri.to_owned(), watch);
        Ok(())
    }

    pub fn unwatch(&mut self, uri: &str) {
        self.watched.remove(uri);
    }

    /// Nothing once the caller's token has ended, or the server stops.
    pub async fn next(&mut self) -> Option<Change> {
        loop {
            let announced = tokio::select! {
                () = self.gateway.stopping.cancelled() => return None,
                Some(announced) = self.announced.next() => Some(announced),
                _ = self.ticks.tick() => None,
            };
            let state = &self.gateway.ledger.head().ok()?.state;
            let (actor, now) = (self.caller.actor(), self.gateway.ledger.now());
            state.accounts.require_scopes(actor, &Scopes::default(), now).ok()?;
            let change = match announced {
                Some((backend, change)) => {
                    self.concerns(&backend, &change, state).then_some(change)
                }
                None => self.tools_changed(state).await.ok()?.then_some(Change::Tools),
            };
            if change.is_some() {
                return change;
            }
        }
    }

    fn concerns(&self, backend: &Arc<Backend>, change: &Change, state: &State) -> bool {
        let published = match change {
            Change::Tools => false,
            Change::Prompts => backend.publishes_prompts(),
            Change::Resources => backend.publishes_resources(),
            Change::Resource(uri) => {
                self.watched.contains_key(uri)
                    && self.gateway.resource_source(uri).is_ok_and(|it| Arc::ptr_eq(it, backend))
            }
        };
        published && self.caller.may(&read_scope(&backend.settings.id), state)
    }

    async fn tools_changed(&mut self, state: &State) -> Result<bool, Error> {
        let catalog = self.gateway.catalog(state).await?;
        let (old_catalog, old_state) = &self.sources;
        if Arc::ptr_eq(&catalog, old_catalog) && Arc::ptr_eq(&state.accounts, &old_state.accounts) {
            return Ok(false);
        }
        let before = std::mem::replace(&mut self.tools, definitions(&catalog, &self.caller, state));
        self.sources = (catalog, state.clone());
        Ok(before != self.tools)
    }
}

fn definitions(catalog: &Catalog, caller: &Caller, state: &State) -> Vec<(String, Hash)> {
    catalog.tools_for(caller, state).map(|(name, it)| (name.clone(), it.definition)).collect()
}

//! Follows what upstreams offer, and notes in the log what is new or has drifted.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use countersign_aggregates::{
    Actor, Hash,
    control::{self, ControlChange, Source},
};
use rmcp::model::Tool;
use tokio::time::timeout;

use super::{Backend, Gateway, Kind, Project, Upstream, generation};
use crate::{
    ledger::{Entry, Error},
    upstreams::mcp::Listing,
};

/// How long start-up waits for docs. A source that is slower is served once it answers.
const FIRST_DOCS_WITHIN: Duration = Duration::from_secs(5);
/// How long a caller waits for a backend that is still starting.
const FIRST_TOOLS_WITHIN: Duration = Duration::from_secs(10);
/// So many names and hashes fit in one event.
const ACTIONS_PER_EVENT: usize = 200;

impl Gateway {
    pub(super) async fn watch_upstreams(&self) {
        for backend in self.backends() {
            self.in_background(self.clone().follow_tools(backend.clone()));
        }
        let first = self.projects().map(|project| {
            let (loaded, wait) = tokio::sync::oneshot::channel();
            self.in_background(self.clone().follow_docs(project.clone(), loaded));
            wait
        });
        drop(timeout(FIRST_DOCS_WITHIN, futures::future::join_all(first)).await);
    }

    async fn follow_tools(self, backend: Arc<Backend>) {
        let mut listings = backend.mcp.tools();
        loop {
            let listing = listings.borrow_and_update().clone();
            if let Listing::Up(tools) = listing {
                self.take_tools(&backend, tools).await;
            }
            if listings.changed().await.is_err() {
                return;
            }
        }
    }

    async fn take_tools(&self, backend: &Arc<Backend>, tools: Arc<Vec<Tool>>) {
        if backend.tools.load().as_ref() != Some(&tools) {
            backend.tools.store(Some(tools));
            self.offer_changed(&backend.settings.id).await;
        }
    }

    /// Gives backends that are still starting a moment to list their tools.
    pub async fn await_backends(&self) {
        let starting = self.backends().filter(|backend| backend.tools.load().is_none());
        let listed = starting.map(|backend| async move {
            let mut listings = backend.mcp.tools();
            let listing =
                listings.wait_for(|it| *it != Listing::Connecting).await.map(|it| it.clone());
            if let Ok(Listing::Up(tools)) = listing {
                self.take_tools(backend, tools).await;
            }
        });
        drop(timeout(FIRST_TOOLS_WITHIN, futures::future::join_all(listed)).await);
    }

    async fn follow_docs(self, project: Arc<Project>, loaded: tokio::sync::oneshot::Sender<()>) {
        if let Err(error) = self.refresh_docs(&project).await {
            tracing::warn!("{}: its docs cannot be fetched: {error:#}", project.name());
            if let Some(copy) = self.stored_docs(&project).await {
                project.docs.store(Some(copy));
                self.offer_changed(project.name()).await;
            }
        }
        drop(loaded);
        loop {
            drop(timeout(project.settings.poll.duration(), project.pushed.notified()).await);
            if let Err(error) = self.refresh_docs(&project).await {
                tracing::warn!("{}: its docs cannot be fetched: {error:#}", project.name());
            }
        }
    }

    async fn refresh_docs(&self, project: &Arc<Project>) -> anyhow::Result<()> {
        let _alone = project.fetching.lock().await;
        let docs = project.fetch().await?;
        if !project.docs.swap(Some(docs.clone())).is_some_and(|old| Arc::ptr_eq(&old, &docs)) {
            self.offer_changed(project.name()).await;
        }
        Ok(self.store_docs(project, &docs).await?)
    }

    /// Asks the upstream what it offers now.
    pub(super) async fn refresh(&self, upstream: &str) -> Result<(), String> {
        match self.upstreams.get(upstream) {
            Some(Upstream::Backend(backend)) => {
                let tools = backend.mcp.refresh_tools().await.map_err(|error| error.to_string())?;
                self.take_tools(backend, tools).await;
                Ok(())
            }
            Some(Upstream::Project(project)) => {
                self.refresh_docs(project).await.map_err(|it| format!("{it:#}"))
            }
            None => Err("it is not in this server's file".into()),
        }
    }

    async fn offer_changed(&self, upstream: &str) {
        self.forget_catalog().await;
        if let Err(error) = self.note_offer(upstream).await {
            tracing::warn!("{upstream}: its actions could not be recorded: {error}");
        }
    }

    /// The file vouches for a project as it is first seen, and for each tool as it is first seen.
    async fn note_offer(&self, id: &str) -> Result<(), Error> {
        let control = self.ledger.sync().await?.state.control.clone();
        let Some(upstream) = self.upstreams.get(id) else { return Ok(()) };
        let first_sight = !control.actions.contains_key(id);
        let (mut new, mut drifted) = (BTreeMap::new(), BTreeMap::new());
        for (name, kind) in upstream.offered().unwrap_or_default() {
            match (&kind, control.known(id, &name)) {
                (Kind::Call { call, .. }, _) if first_sight => new.insert(name, call.route()),
                (Kind::Tool { .. }, None) => new.insert(name, kind.described()),
                (Kind::Tool { .. }, Some(it)) if it.hash != kind.described() => {
                    drifted.insert(name, kind.described())
                }
                _ => None,
            };
        }
        let source = Source::File(generation::fingerprint(&self.ledger, &self.file));
        let mut entries = acceptance(Actor::Operator, id, &new, source);
        if first_sight && new.is_empty() {
            let nothing =
                ControlChange::ActionsAccepted { upstream: id.into(), actions: new, source };
            entries.push(Entry::new(Actor::Operator, control::STREAM, nothing));
        }
        entries.extend(in_chunks(&drifted).map(|actions| {
            Entry::new(
                Actor::System,
                control::STREAM,
                ControlChange::ActionsDrifted { upstream: id.into(), actions },
            )
        }));
        Ok(self.ledger.record_all(entries).await?.into_iter().try_for_each(|it| it.map(drop))?)
    }
}

pub(super) fn acceptance(
    by: Actor,
    upstream: &str,
    actions: &BTreeMap<String, Hash>,
    source: Source,
) -> Vec<Entry> {
    let accepted =
        |actions| ControlChange::ActionsAccepted { upstream: upstream.into(), actions, source };
    in_chunks(actions).map(|actions| Entry::new(by, control::STREAM, accepted(actions))).collect()
}

fn in_chunks(actions: &BTreeMap<String, Hash>) -> impl Iterator<Item = BTreeMap<String, Hash>> {
    let mut rest = actions.clone().into_iter().peekable();
    std::iter::from_fn(move || {
        rest.peek().is_some().then(|| rest.by_ref().take(ACTIONS_PER_EVENT).collect())
    })
}

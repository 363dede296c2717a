//! The use cases, each written once. The front ends only translate to and from these.

mod action;
pub mod agent;
mod catalog;
pub mod confirm;
pub mod decide;
mod dispatch;
pub mod docs;
mod draft;
mod execute;
mod generation;
pub mod governance;
pub mod history;
pub mod listing;
pub mod locks;
mod names;
mod onlookers;
mod outliving;
pub mod polls;
pub mod progress;
mod project;
pub mod propose;
mod read;
pub mod records;
pub mod report;
mod send;
pub mod strict_json;
mod sweep;
mod upstream;
mod watch;

use std::{collections::BTreeMap, sync::Arc};

pub use action::{Action, Kind};
use arc_swap::ArcSwapOption;
pub use catalog::Catalog;
use countersign_aggregates::{Hash, Id, Refusal, Time, policy::Policy};
pub use dispatch::Called;
pub use generation::{Applied, apply_file};
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
pub use names::own_tools;
pub use outliving::Outliving;
use parking_lot::Mutex;
pub use project::{Docs, Project};
pub use read::{DocVersion, Query};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
pub use upstream::{Backend, Upstream};

use crate::{config::Config, identity::Identity, ledger::Ledger};

#[derive(Clone)]
pub struct Gateway(Arc<Inner>);

pub struct Inner {
    pub config: Arc<Config>,
    pub ledger: Ledger,
    pub identity: Identity,
    pub upstreams: BTreeMap<String, Upstream>,
    /// The origin that links begin with.
    pub origin: String,
    /// Work that outlives its caller. A graceful stop waits for it.
    pub tasks: TaskTracker,
    pub stopping: CancellationToken,
    pub onlookers: onlookers::Onlookers,
    /// The policy in this process's file, which may not be the active one.
    file: Policy,
    catalog: ArcSwapOption<Catalog>,
    /// Held while the catalog is built. It keeps the warnings that have been given.
    rebuilding: tokio::sync::Mutex<std::collections::BTreeSet<String>>,
    limiter: DefaultKeyedRateLimiter<Id>,
    /// Held while this process drafts or sends a group's calls.
    running: locks::Locks<Id>,
    /// The definitions whose drafts have come back with their marks.
    proven: Mutex<std::collections::HashSet<Hash>>,
    proving: locks::Locks<String>,
    /// By group.
    polls: quick_cache::sync::Cache<Id, Time>,
}

impl std::ops::Deref for Gateway {
    type Target = Inner;

    fn deref(&self) -> &Inner {
        &self.0
    }
}

impl Gateway {
    /// Applies the file if it is new to the log, reaches for the upstreams and starts the sweep.
    pub async fn start(config: Arc<Config>, ledger: Ledger) -> anyhow::Result<Self> {
        let file = generation::file_policy(&config, &ledger)?;
        let upstreams = Upstream::start_all(&config)?;
        if generation::apply_if_new(&ledger, &file).await? == Applied::Superseded {
            tracing::warn!(
                "this file was replaced by a later one, so actions that differ are refused; \
                 run `countersign apply` to make it active again"
            );
        }
        let gateway = Self(Arc::new(Inner {
            identity: Identity::new(ledger.clone()),
            origin: config.origin(),
            limiter: RateLimiter::keyed(Quota::per_second(config.limits.requests_per_second)),
            config,
            ledger,
            upstreams,
            tasks: TaskTracker::new(),
            stopping: CancellationToken::new(),
            file,
            catalog: ArcSwapOption::empty(),
            rebuilding: Default::default(),
            running: Default::default(),
            proven: Default::default(),
            proving: Default::default(),
            polls: quick_cache::sync::Cache::new(polls::REMEMBERED_MAX),
            onlookers: Default::default(),
        }));
        gateway.watch_upstreams().await;
        gateway.in_background(gateway.clone().sweep_forever());
        Ok(gateway)
    }

    /// Finishes the sends under way, so that stopping leaves no outcome unknown.
    pub async fn finish_work(&self) {
        self.stopping.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    pub async fn stop(&self) {
        self.finish_work().await;
        futures::future::join_all(self.backends().map(|backend| backend.mcp.stop())).await;
    }

    /// Runs a loop until the gateway stops.
    pub fn in_background(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.stopping.clone().run_until_cancelled_owned(work));
    }

    /// Counts a request against its token or its session.
    pub fn admit(&self, token_or_session: Id) -> Result<(), Refusal> {
        self.limiter.check_key(&token_or_session).map_err(|_| Refusal::RateLimited)
    }

    /// Runs to its end even if the caller hangs up.
    fn detached<F>(&self, work: impl FnOnce(Self) -> F) -> Outliving<F::Output>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        Outliving::new(self.tasks.track_future(work(self.clone())))
    }

    pub fn approval_url(&self, proposal: Id) -> String {
        format!("{}/approvals/{proposal}", self.origin)
    }

    pub fn group_url(&self, group: Id) -> String {
        format!("{}/groups/{group}", self.origin)
    }

    pub fn backends(&self) -> impl Iterator<Item = &Arc<Backend>> {
        self.upstreams.values().filter_map(|upstream| match upstream {
            Upstream::Backend(backend) => Some(backend),
            Upstream::Project(_) => None,
        })
    }

    pub fn projects(&self) -> impl Iterator<Item = &Arc<Project>> {
        self.upstreams.values().filter_map(|upstream| match upstream {
            Upstream::Project(project) => Some(project),
            Upstream::Backend(_) => None,
        })
    }
}

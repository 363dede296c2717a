//! An upstream's change notices, over one subscription that all agents share.

use std::{
    collections::{BTreeMap, BTreeSet},
    future::pending,
    time::Duration,
};

use futures::{Stream, stream};
use rmcp::model::{
    ServerNotification, SubscribeRequestParams, SubscriptionFilter, UnsubscribeRequestParams,
};
use tokio::{
    sync::{broadcast, watch},
    time::{sleep, timeout},
};

use super::connection::Connection;

const RESUBSCRIBE_PAUSE: Duration = Duration::from_secs(5);
const BACKLOG: usize = 256;

#[derive(Clone, Debug)]
pub enum Change {
    Tools,
    Prompts,
    Resources,
    /// The contents of the resource with this URI.
    Resource(String),
}

#[derive(Clone)]
pub struct Changes {
    announced: broadcast::Sender<Change>,
    /// How many clients watch each resource.
    watched: watch::Sender<BTreeMap<String, usize>>,
}

/// Keeps a resource subscribed to until it is dropped.
pub struct Watch(Changes, String);

impl Changes {
    pub(super) fn new() -> Self {
        Self { announced: broadcast::Sender::new(BACKLOG), watched: watch::Sender::default() }
    }

    pub(super) fn announce(&self, change: Change) {
        self.announced.send(change).ok();
    }

    /// From now on, less any that a slow reader missed. Tools have their own listing.
    pub fn follow(&self) -> impl Stream<Item = Change> + use<> {
        stream::unfold(self.announced.subscribe(), |mut changes| async move {
            loop {
                match changes.recv().await {
                    Ok(change) => return Some((change, changes)),
                    Err(broadcast::error::RecvError::Lagged(_)) => {}
                    Err(broadcast::error::RecvError::Closed) => return None,
                }
            }
        })
    }

    pub fn watch(&self, uri: &str) -> Watch {
        self.watched.send_if_modified(|watched| {
            let count = watched.entry(uri.to_owned()).or_default();
            *count += 1;
            *count == 1
        });
        Watch(self.clone(), uri.to_owned())
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let Self(changes, uri) = self;
        changes.watched.send_if_modified(|watched| {
            watched.entry(uri.clone()).and_modify(|count| *count -= 1);
            watched.get(uri) == Some(&0) && watched.remove(uri).is_some()
        });
    }
}

impl Connection {
    /// Never returns.
    pub async fn subscribe_to_changes(&self) {
        let mut watched = self.endpoint.changes.watched.subscribe();
        let mut before = BTreeSet::new();
        loop {
            let uris: BTreeSet<_> = watched.borrow_and_update().keys().cloned().collect();
            if self.is_stateless() {
                tokio::select! {
                    () = self.listen(&uris) => {}
                    _ = watched.changed() => {}
                }
            } else {
                self.resubscribe(&before, &uris).await;
                watched.changed().await.ok();
            }
            before = uris;
        }
    }

    /// Never returns. Since 2026-07-28 a server sends change notices only to a subscriber.
    async fn listen(&self, uris: &BTreeSet<String>) {
        let mut wanted = SubscriptionFilter::new();
        wanted.tools_list_changed = Some(true);
        wanted.prompts_list_changed = Some(true);
        wanted.resources_list_changed = Some(true);
        wanted.resource_subscriptions = (!uris.is_empty()).then(|| uris.iter().cloned().collect());
        let offered = self.peer.peer_info().map(|server| wanted.supported_by(&server.capabilities));
        let Some(filter) = offered.filter(|it| *it != SubscriptionFilter::new()) else {
            return pending().await;
        };
        loop {
            if let Ok(mut notices) = self.peer.listen(filter.clone()).await {
                // A change may have come before the subscription.
                self.signals.check_now.notify_one();
                while let Ok(Some(notice)) = notices.next().await {
                    self.take_notice(notice);
                }
            }
            sleep(RESUBSCRIBE_PAUSE).await;
        }
    }

    fn take_notice(&self, notice: ServerNotification) {
        use ServerNotification as N;
        self.endpoint.changes.announce(match notice {
            N::PromptListChangedNotification(_) => Change::Prompts,
            N::ResourceListChangedNotification(_) => Change::Resources,
            N::ResourceUpdatedNotification(updated) => Change::Resource(updated.params.uri),
            _ => return self.signals.check_now.notify_one(),
        });
    }

    /// A server that refuses simply sends no notices.
    #[expect(deprecated, reason = "older servers know no other way")]
    async fn resubscribe(&self, before: &BTreeSet<String>, now: &BTreeSet<String>) {
        let limit = self.endpoint.timeout;
        for uri in now.difference(before) {
            timeout(limit, self.peer.subscribe(SubscribeRequestParams::new(uri))).await.ok();
        }
        for uri in before.difference(now) {
            timeout(limit, self.peer.unsubscribe(UnsubscribeRequestParams::new(uri))).await.ok();
        }
    }
}

//! Keeps one upstream connected, and its list of tools current.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use rmcp::model::Tool;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    Listing,
    connection::{Connection, Endpoint},
};
use crate::upstreams::exchange::Unanswered;

const POLL_INTERVAL: Duration = Duration::from_secs(30);
/// Keeps a flood of notices or errors from becoming a flood of listings.
const POLL_PAUSE_MIN: Duration = Duration::from_millis(200);
const BACK_OFF_MIN: Duration = Duration::from_millis(200);
const BACK_OFF_MAX: Duration = Duration::from_secs(30);
const CONNECTION_WAIT_MAX: Duration = Duration::from_secs(10);

/// The connection, or why there is none.
type Link = Result<Arc<Connection>, String>;

pub struct Supervisor {
    pub endpoint: Arc<Endpoint>,
    pub listing: watch::Sender<Listing>,
    pub stopping: CancellationToken,
    /// Each attempt to connect sends its result here.
    link: watch::Sender<Link>,
    /// A call is waiting, which shortens the back-off.
    wanted: Notify,
    listings_begun: AtomicU64,
    newest_published: AtomicU64,
}

impl Supervisor {
    pub fn start(endpoint: Endpoint) -> Arc<Self> {
        let supervisor = Arc::new(Self {
            endpoint: Arc::new(endpoint),
            listing: watch::Sender::new(Listing::Connecting),
            stopping: CancellationToken::new(),
            link: watch::Sender::new(Err("it is still starting".to_owned())),
            wanted: Notify::new(),
            listings_begun: AtomicU64::new(0),
            newest_published: AtomicU64::new(0),
        });
        let running = supervisor.clone();
        supervisor.endpoint.tasks.spawn(async move {
            running.stopping.run_until_cancelled(running.keep_connected()).await;
            running.report_down("it was stopped".to_owned());
        });
        supervisor
    }

    /// The live connection, or else the result of the next attempt to connect.
    pub async fn connection(&self) -> Result<Arc<Connection>, Unanswered> {
        let mut link = self.link.subscribe();
        let live = |link: &mut watch::Receiver<Link>| match link.borrow_and_update().clone() {
            _ if self.stopping.is_cancelled() => Err("it was stopped".to_owned()),
            Ok(connection) if connection.is_lost() => Err("it is reconnecting".to_owned()),
            current => current,
        };
        if let Ok(connection) = live(&mut link) {
            return Ok(connection);
        }
        self.wanted.notify_one();
        let patience = (self.endpoint.timeout / 2).min(CONNECTION_WAIT_MAX);
        self.stopping.run_until_cancelled(timeout(patience, link.changed())).await;
        live(&mut link).map_err(|why| Unanswered::NotSent(format!("the upstream is down: {why}")))
    }

    pub async fn refresh(&self, connection: &Connection) -> Result<Arc<Vec<Tool>>, String> {
        let turn = self.next_turn();
        let tools = Arc::new(connection.list::<Tool>().await?);
        self.publish(turn, Listing::Up(tools.clone()));
        Ok(tools)
    }

    async fn keep_connected(&self) {
        let mut back_off = BACK_OFF_MIN;
        loop {
            match self.connect().await {
                Ok(connection) => {
                    let since = Instant::now();
                    self.link.send_modify(|link| *link = Ok(connection.clone()));
                    let why = self.watch_over(&connection).await;
                    connection.signals.lost.cancel();
                    tracing::warn!(upstream = self.endpoint.id, why, "reconnecting");
                    // Waiting calls are not woken: they wait for the attempt that follows.
                    self.link.send_if_modified(|link| {
                        *link = Err(why);
                        false
                    });
                    if since.elapsed() > BACK_OFF_MAX {
                        back_off = BACK_OFF_MIN;
                    }
                }
                Err(why) => self.report_down(why),
            }
            sleep(back_off / 10).await;
            timeout(back_off, self.wanted.notified()).await.ok();
            back_off = (back_off * 2).min(BACK_OFF_MAX);
        }
    }

    /// Calls wait for the first listing, from which rmcp learns what to mirror in `Mcp-Param-*`.
    async fn connect(&self) -> Result<Arc<Connection>, String> {
        let connection = self.endpoint.connect().await?;
        self.refresh(&connection).await?;
        Ok(Arc::new(connection))
    }

    /// Returns, with the reason, when the connection is of no more use.
    async fn watch_over(&self, connection: &Connection) -> String {
        let poll = async {
            loop {
                timeout(POLL_INTERVAL, connection.signals.check_now.notified()).await.ok();
                if let Err(why) = self.refresh(connection).await {
                    return why;
                }
                sleep(POLL_PAUSE_MIN).await;
            }
        };
        let subscribed =
            connection.signals.lost.run_until_cancelled(connection.subscribe_to_changes());
        tokio::select! {
            why = poll => why,
            _ = subscribed => "the connection ended".to_owned(),
        }
    }

    fn report_down(&self, why: String) {
        let is_news = self.publish(self.next_turn(), Listing::Down(why.clone()));
        if is_news && !self.stopping.is_cancelled() {
            tracing::warn!(upstream = self.endpoint.id, why, "the upstream is down");
        }
        self.link.send_modify(|link| *link = Err(why));
    }

    fn next_turn(&self) -> u64 {
        self.listings_begun.fetch_add(1, Ordering::Relaxed)
    }

    /// Listings overlap, and a slow old one must not replace a newer one.
    fn publish(&self, turn: u64, listing: Listing) -> bool {
        self.listing.send_if_modified(|current| {
            let is_newest = self.newest_published.fetch_max(turn, Ordering::Relaxed) <= turn;
            let is_news = is_newest && *current != listing;
            if is_news {
                *current = listing;
            }
            is_news
        })
    }
}

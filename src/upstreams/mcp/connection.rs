//! One session with an MCP server, from the handshake on.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::{Context, anyhow};
use rmcp::{
    ClientHandler, Peer, RoleClient, ServiceError,
    model::{
        ClientCapabilities, ClientConfig, Implementation, ProtocolVersion,
        ResourceUpdatedNotificationParam,
    },
    service::{
        ClientCacheConfig, ClientInitializeError, ClientLifecycleMode, NotificationContext,
        serve_client_with_lifecycle_and_ct as serve,
    },
};
use tokio::{sync::Notify, time::timeout};
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::TaskTracker,
};

use super::{
    Change, McpAddress, McpSettings,
    changes::Changes,
    child::Program,
    remote::{self, Remote},
};
use crate::upstreams::{exchange::ANSWER_BYTES_MAX, secrets::Secrets};

/// Added to the time-out for a handshake: rmcp gives a silent old server ten seconds.
const HANDSHAKE_ALLOWANCE: Duration = Duration::from_secs(15);

/// What stays the same from one connection to the next.
pub struct Endpoint {
    pub id: String,
    pub timeout: Duration,
    pub secrets: Secrets,
    pub tasks: TaskTracker,
    pub changes: Changes,
    route: Route,
}

enum Route {
    Child(Program),
    Remote(Box<Remote>),
}

/// Closes when dropped. Calls under way hold it, so replacing it never cuts one off.
pub struct Connection {
    pub peer: Peer<RoleClient>,
    pub endpoint: Arc<Endpoint>,
    pub signals: Signals,
    session_expired: AtomicBool,
    _close_on_drop: DropGuard,
}

/// What a connection tells its supervisor.
#[derive(Clone)]
pub struct Signals {
    /// The tools may have changed, or the server may be in trouble.
    pub check_now: Arc<Notify>,
    pub lost: CancellationToken,
    changes: Changes,
}

impl ClientHandler for Signals {
    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.check_now.notify_one();
    }

    async fn on_prompt_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.changes.announce(Change::Prompts);
    }

    async fn on_resource_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.changes.announce(Change::Resources);
    }

    async fn on_resource_updated(
        &self,
        updated: ResourceUpdatedNotificationParam,
        _: NotificationContext<RoleClient>,
    ) {
        self.changes.announce(Change::Resource(updated.uri));
    }

    /// It declares nothing. All agents share a session, so an older server's question could reach
    /// the wrong person.
    fn get_info(&self) -> ClientConfig {
        let us = Implementation::new("countersign", env!("CARGO_PKG_VERSION"));
        ClientConfig::new(ClientCapabilities::default(), us)
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }
}

impl Endpoint {
    pub fn new(settings: McpSettings) -> anyhow::Result<Self> {
        let McpSettings { id, address, timeout, secrets } = settings;
        let (own_secrets, route) = match address {
            McpAddress::Stdio { command, env, cwd } => {
                let (name, arguments) = command.split_first().context("the command is empty")?;
                let (name, arguments) = (name.clone(), arguments.to_vec());
                (Secrets::of_settings(&env), Route::Child(Program { name, arguments, env, cwd }))
            }
            McpAddress::Http { url, headers, ca_file } => {
                let remote = Remote::new(&url, &headers, ca_file.as_deref(), timeout)?;
                let query: Vec<_> = url.query_pairs().into_owned().collect();
                let secrets = Secrets::of_settings(headers.iter().chain(&query));
                (secrets, Route::Remote(Box::new(remote)))
            }
        };
        let secrets = secrets.merge(&own_secrets);
        Ok(Self { id, timeout, secrets, tasks: TaskTracker::new(), changes: Changes::new(), route })
    }

    pub async fn connect(self: &Arc<Self>) -> Result<Connection, String> {
        let either_era = ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::LATEST],
            legacy_version: None,
        };
        let attempts = async {
            match self.handshake(either_era).await {
                // Some old servers crash, or answer 500, when they meet `server/discover`.
                Err(first) => self.handshake(ClientLifecycleMode::Initialize).await.or(Err(first)),
                connected => connected,
            }
        };
        let limit = self.timeout + HANDSHAKE_ALLOWANCE;
        let connected = timeout(limit, attempts).await;
        let connected = connected.unwrap_or_else(|_| Err(anyhow!("no handshake within {limit:?}")));
        connected.map_err(|error| self.secrets.redact_string(format!("{error:#}")))
    }

    async fn handshake(self: &Arc<Self>, mode: ClientLifecycleMode) -> anyhow::Result<Connection> {
        let changes = self.changes.clone();
        let signals = Signals { check_now: Arc::default(), lost: Default::default(), changes };
        let close = CancellationToken::new();
        let _close_on_drop = close.clone().drop_guard();
        let service = match &self.route {
            Route::Remote(remote) => serve(signals.clone(), remote.transport(), mode, close).await,
            Route::Child(program) => {
                let transport = program.spawn(&self.id, &self.secrets, signals.lost.clone())?;
                serve(signals.clone(), transport, mode, close).await
            }
        };
        let service = service.map_err(|error| anyhow!(handshake_failure(&error)))?;
        let peer = service.peer().clone();
        let lost = signals.lost.clone();
        self.tasks.spawn(async move {
            let _lost_at_the_end = lost.drop_guard();
            service.waiting().await
        });
        // A cached list would hide a changed tool.
        peer.set_response_cache_config(ClientCacheConfig::disabled()).await;
        let session_expired = AtomicBool::new(false);
        Ok(Connection { peer, endpoint: self.clone(), signals, session_expired, _close_on_drop })
    }
}

fn handshake_failure(error: &ClientInitializeError) -> String {
    match error {
        ClientInitializeError::TransportError { error, .. } => remote::describe(error),
        ClientInitializeError::LegacyFallbackFailed { fallback, .. } => handshake_failure(fallback),
        ClientInitializeError::ConnectionClosed(_) => {
            "it closed the connection during the handshake".to_owned()
        }
        other => other.to_string(),
    }
}

impl Connection {
    pub fn is_lost(&self) -> bool {
        self.signals.lost.is_cancelled()
    }

    /// Whether it speaks 2026-07-28 or later.
    pub fn is_stateless(&self) -> bool {
        self.peer.peer_info().is_some_and(|server| !server.protocol_version.has_initialize())
    }

    pub fn session_has_expired(&self) -> bool {
        self.session_expired.load(Ordering::Relaxed)
    }

    /// Says what went wrong, free of credentials, and gives the connection up if it is over.
    pub fn diagnose(&self, error: &ServiceError) -> String {
        if remote::is_expired_session(error) {
            self.session_expired.store(true, Ordering::Relaxed);
            self.signals.lost.cancel();
            return "the upstream no longer knows the session (HTTP 404)".to_owned();
        }
        self.endpoint.secrets.redact_string(match error {
            ServiceError::TransportSend(error) => remote::describe(error),
            ServiceError::TransportClosed => "the connection closed before the answer".to_owned(),
            ServiceError::Timeout { .. } => format!("no answer within {:?}", self.endpoint.timeout),
            ServiceError::ResponseTooLarge { .. } => {
                format!("the answer is longer than {} MiB", ANSWER_BYTES_MAX >> 20)
            }
            other => other.to_string(),
        })
    }
}

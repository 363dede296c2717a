//! `countersign serve`.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, bail};

use tokio::{
    net::{TcpListener, TcpSocket},
    signal::unix::{SignalKind, signal},
    sync::watch,
    task::{JoinHandle, JoinSet},
    time::{sleep, timeout},
};

use super::{
    home::{Home, cluster_dir},
    reload::Reloadable,
};
use crate::{
    audit,
    config::{Config, TIMEOUT_MAX, Template},
    gateway::Gateway,
    ledger::{Clock, Ledger, cluster},
    mcp, notify,
    telemetry::{
        metrics::{self, Watched},
        traces,
    },
    web::{self, connections},
};

/// How long idle connections and streams may hold up a stop, once every send has finished.
const DRAIN_WITHIN: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Args {
    /// Listen here, whatever the file says
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    /// Serve Prometheus metrics at /metrics on this address, with no sign-in
    #[arg(long, value_name = "ADDR")]
    pub metrics: Option<SocketAddr>,
}

pub struct Server {
    pub gateway: Gateway,
    http: JoinHandle<()>,
}

impl Server {
    pub async fn start(
        config: Config,
        ledger: Ledger,
        listener: TcpListener,
    ) -> anyhow::Result<Self> {
        config.require_protected_sign_in()?;
        require_secrets_out_of_reach(&config)?;
        let receivers = notify::Receivers::of(&config)?;
        let gateway = Gateway::start(Arc::new(config), ledger).await?;
        if let Err(error) = receivers.start(&gateway).await {
            gateway.stop().await;
            return Err(error);
        }
        gateway.in_background(audit::search::summarise_forever(gateway.clone()));
        gateway.in_background(audit::custody::keep_forever(
            gateway.config.clone(),
            gateway.ledger.clone(),
        ));
        let app = traces::around(mcp::router(gateway.clone()).merge(web::router(gateway.clone())));
        let limits = connections::Limits::of_this_process();
        let http =
            tokio::spawn(connections::serve(listener, app, limits, gateway.stopping.clone()));
        Ok(Self { gateway, http })
    }

    /// Takes no new requests, and finishes the sends under way.
    pub async fn stop(self) {
        self.retire(std::future::ready(())).await;
    }

    /// As `stop`, but until `hurried` it also lets slow reads finish.
    pub(super) async fn retire(mut self, hurried: impl Future<Output = ()>) {
        self.gateway.finish_work().await;
        let patience = async {
            drop(timeout(TIMEOUT_MAX.duration(), hurried).await);
            sleep(DRAIN_WITHIN).await;
        };
        tokio::select! {
            _ = &mut self.http => {}
            () = patience => self.http.abort(),
        }
        self.gateway.stop().await;
        self.gateway.ledger.tidy_up().await;
    }
}

pub async fn run(path: &Path, args: Args) -> anyhow::Result<()> {
    let mut hangups = signal(SignalKind::hangup())?;
    let load = || {
        let mut config = Config::load(path)?;
        config.listen = args.listen.unwrap_or(config.listen);
        anyhow::Ok(config)
    };
    let config = load()?;
    let (listener, for_metrics) = (listen(config.listen)?, args.metrics.map(listen).transpose()?);
    let served = Home::find(&config).await?.visit(async |home| {
        let mut stopped = pin!(stop_signal()?);
        let ledger = home.open(Clock::default()).await?;
        let private = home.cluster.as_ref().map(|_| cluster_dir(&config)).transpose()?;
        let mut server = Reloadable::start(config, ledger.clone(), listener).await?;
        let watched =
            watch::Sender::new(Watched { gateway: server.gateway().clone(), reload_failed: false });
        let mut beside = JoinSet::new();
        if let Some(dir) = private {
            beside.spawn(revive_cluster(ledger, dir));
        }
        if let Some(listener) = for_metrics {
            let serving = axum::serve(listener, metrics::router(watched.subscribe()));
            beside.spawn(async { drop(serving.await) });
        }
        tracing::info!("serving {0}, and {0}/mcp for agents", server.gateway().origin);
        loop {
            tokio::select! {
                () = &mut stopped => break,
                _ = hangups.recv() => {}
            }
            let reloaded = async { server.reload(load()?).await }.await;
            let gateway = server.gateway().clone();
            watched.send_replace(Watched { gateway, reload_failed: reloaded.is_err() });
            match reloaded {
                Ok(()) => tracing::info!("reloaded {}", path.display()),
                Err(error) => tracing::error!("the reload failed, and nothing changed: {error:#}"),
            }
        }
        tracing::info!("stopping, once the sends under way have finished");
        server.stop().await;
        beside.shutdown().await;
        traces::finish().await;
        Ok(())
    });
    served.await
}

pub fn listen(address: SocketAddr) -> anyhow::Result<TcpListener> {
    let bind = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(4096)
    };
    bind().with_context(|| format!("cannot listen on {address}"))
}

/// Resolves at SIGTERM or SIGINT, either of which counts from now.
pub fn stop_signal() -> anyhow::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// Nothing else would start a private cluster again after it died.
async fn revive_cluster(ledger: Ledger, dir: PathBuf) {
    loop {
        sleep(Duration::from_secs(2)).await;
        if ledger.sync().await.is_err()
            && cluster::exists(&dir)
            && let Err(error) = cluster::ensure_running(&dir).await
        {
            tracing::error!("the private Postgres cluster does not start: {error:#}");
        }
    }
}

/// An agent that could read the keys through a backend, or edit the config, would need no approval.
pub(super) fn require_secrets_out_of_reach(config: &Config) -> anyhow::Result<()> {
    let guarded = [
        ("config", config.path.clone()),
        ("keys", config.keys_dir()?),
        ("anchor", config.anchor()?.into()),
    ];
    let guarded: Vec<_> =
        guarded.iter().filter_map(|(what, path)| Some((what, path.canonicalize().ok()?))).collect();
    for backend in &config.backends {
        let cwd = config.resolve(backend.cwd.clone().unwrap_or_default());
        for word in backend.command.iter().flatten().skip(1).map(Template::expand) {
            let word = word?;
            let value = word
                .split_once('=')
                .filter(|_| word.starts_with('-'))
                .map_or(&*word, |(_, value)| value);
            // Servers expand a tilde themselves.
            let home = value.strip_prefix('~').zip(dirs::home_dir());
            let named = home
                .map_or(cwd.join(value), |(rest, home)| home.join(rest.trim_start_matches('/')));
            let Some(folder) =
                named.canonicalize().ok().filter(|it| it.is_dir() && !value.is_empty())
            else {
                continue;
            };
            if let Some((what, path)) = guarded.iter().find(|(_, path)| path.starts_with(&folder)) {
                bail!(
                    "backend {} is given {}, which holds Countersign's {what} ({}); move one of them",
                    backend.id,
                    folder.display(),
                    path.display()
                );
            }
        }
    }
    Ok(())
}

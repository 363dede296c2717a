//! Accepts connections, up to a limit, and closes those that are not in use.

use std::{net::SocketAddr, pin::pin, sync::Arc, time::Duration};

use axum::{
    Router,
    extract::{ConnectInfo, Request},
    serve::Listener,
};
use hyper::{body::Incoming, server::conn::http1, service::Service};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{Semaphore, SetOnce},
    time::timeout,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

const CONNECTIONS_MAX: u64 = 10_000;
/// Longer than common proxies keep an idle connection, so that they are the ones to close it.
const IDLE_MAX: Duration = Duration::from_secs(130);
/// When room is needed, a connection that has yet to bring a request gets this long.
const FIRST_REQUEST_WITHIN: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub struct Limits {
    pub connections: usize,
    /// For the next request's headers to have arrived.
    pub idle: Duration,
}

impl Limits {
    /// Half of the files that the process may open stay free for upstreams and the ledger.
    pub fn of_this_process() -> Self {
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        let wanted = maximum.unwrap_or(u64::MAX).min(2 * CONNECTIONS_MAX);
        let held = current.unwrap_or(u64::MAX);
        let raise = || setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
        let files = if held >= wanted || raise().is_ok() { wanted } else { held };
        Self { connections: (files / 2) as usize, idle: IDLE_MAX }
    }
}

/// Serves until `stopping`, and then until the requests under way have been answered.
pub async fn serve(
    mut listener: TcpListener,
    app: Router,
    limits: Limits,
    stopping: CancellationToken,
) {
    let (open, places) = (TaskTracker::new(), Arc::new(Semaphore::new(limits.connections)));
    let accepting = async {
        let mut closing = stopping.child_token();
        loop {
            if places.available_permits() == 0 {
                std::mem::replace(&mut closing, stopping.child_token()).cancel();
            }
            let place = places.clone().acquire_owned().await;
            let (stream, from) = Listener::accept(&mut listener).await;
            let conversation = converse(stream, from, app.clone(), limits.idle, closing.clone());
            open.spawn(async move { (conversation.await, place) });
        }
    };
    stopping.run_until_cancelled(accepting).await;
    drop(listener);
    open.close();
    open.wait().await;
}

/// After `closing`, it ends with the request under way.
async fn converse(
    stream: TcpStream,
    from: SocketAddr,
    app: Router,
    idle: Duration,
    closing: CancellationToken,
) {
    drop(stream.set_nodelay(true));
    let (app, asked) = (TowerToHyperService::new(app), SetOnce::new());
    let service = hyper::service::service_fn(|mut request: Request<Incoming>| {
        if !asked.initialized() {
            asked.set(()).ok();
        }
        request.extensions_mut().insert(ConnectInfo(from));
        app.call(request)
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(idle);
    let mut connection = pin!(http.serve_connection(TokioIo::new(stream), service));
    let is_in_use = async {
        closing.cancelled().await;
        timeout(FIRST_REQUEST_WITHIN, asked.wait()).await.is_ok()
    };
    tokio::select! {
        biased;
        _ = &mut connection => {}
        is_in_use = is_in_use => if is_in_use {
            connection.as_mut().graceful_shutdown();
            drop(connection.await);
        }
    }
}

//! Replaces a running server with one on the file as it is now, on the same socket and ledger.
//!
//! For a moment the two are replicas of one ledger, so the rules for replicas keep it safe.

use std::path::PathBuf;

use anyhow::ensure;
use tokio::net::TcpListener;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::serve::Server;
use crate::{
    config::{Config, Template},
    gateway::Gateway,
    ledger::Ledger,
};

pub struct Reloadable {
    current: Server,
    /// Held open, so that no connection is refused between one server and the next.
    socket: std::net::TcpListener,
    /// Earlier servers that are finishing their work.
    retiring: TaskTracker,
    stopping: CancellationToken,
}

impl Reloadable {
    pub async fn start(
        config: Config,
        ledger: Ledger,
        listener: TcpListener,
    ) -> anyhow::Result<Self> {
        let socket = listener.into_std()?;
        let current = Server::start(config, ledger, share(&socket)?).await?;
        Ok(Self { current, socket, retiring: TaskTracker::new(), stopping: Default::default() })
    }

    pub fn gateway(&self) -> &Gateway {
        &self.current.gateway
    }

    /// After an error, the present server goes on as it was.
    pub async fn reload(&mut self, config: Config) -> anyhow::Result<()> {
        let running = self.gateway();
        ensure!(
            config.listen == running.config.listen
                && storage(&config)? == storage(&running.config)?,
            "a change of listen, data_dir, keys_dir, anchor or database_url needs a restart"
        );
        let next = Server::start(config, running.ledger.clone(), share(&self.socket)?).await?;
        let earlier = std::mem::replace(&mut self.current, next);
        self.retiring.spawn(earlier.retire(self.stopping.clone().cancelled_owned()));
        Ok(())
    }

    pub async fn stop(self) {
        drop(self.socket);
        self.stopping.cancel();
        self.retiring.close();
        tokio::join!(self.current.stop(), self.retiring.wait());
    }
}

fn share(socket: &std::net::TcpListener) -> std::io::Result<TcpListener> {
    TcpListener::from_std(socket.try_clone()?)
}

fn storage(config: &Config) -> anyhow::Result<(PathBuf, PathBuf, String, Option<String>)> {
    let database = config.database_url.as_ref().map(Template::expand).transpose()?;
    Ok((config.data_dir()?, config.keys_dir()?, config.anchor()?, database))
}

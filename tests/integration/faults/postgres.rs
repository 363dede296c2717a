//! A Postgres server of a test's own, which it may crash, or fail over from.

use std::{fs, path::PathBuf};

use countersign::{
    cli::home::Home,
    config::Config,
    ledger::{
        Ledger,
        cluster::{self, Cluster},
    },
};
use percent_encoding::percent_decode_str;
use rustix::process::{Pid, Signal, kill_process};
use sqlx::{AssertSqlSafe, Connection, PgConnection, PgPool};
use tempfile::TempDir;
use tokio::process::Command;

use crate::support::{eventually, world::World};

pub struct OwnPostgres {
    cluster: Cluster,
    dir: TempDir,
}

/// The folder that holds the socket of the server at this URL.
pub fn socket_folder(url: &str) -> PathBuf {
    let url = url::Url::parse(url).unwrap();
    percent_decode_str(url.host_str().unwrap()).decode_utf8().unwrap().into_owned().into()
}

impl OwnPostgres {
    pub async fn start() -> Self {
        Self::start_in(TempDir::new().unwrap()).await
    }

    async fn start_in(dir: TempDir) -> Self {
        Self { cluster: cluster::ensure_running(dir.path()).await.unwrap(), dir }
    }

    pub fn url(&self) -> String {
        self.cluster.url()
    }

    pub async fn run(&self, statement: &str) {
        let mut connection = PgConnection::connect(&self.url()).await.unwrap();
        sqlx::raw_sql(AssertSqlSafe(statement)).execute(&mut connection).await.unwrap();
    }

    fn quit(&self) {
        let file = fs::read_to_string(self.dir.path().join("data/postmaster.pid"));
        let pid = file.ok().and_then(|it| Pid::from_raw(it.lines().next()?.parse().ok()?));
        pid.map(|pid| kill_process(pid, Signal::QUIT));
    }

    /// Ends every process at once and with no checkpoint, so the next start is a crash recovery.
    pub async fn crash(&self) {
        self.quit();
        let lock = fs::File::open(self.dir.path().join("postgres.lock")).unwrap();
        eventually("Postgres has ended", async || lock.try_lock().is_ok()).await;
    }

    pub async fn revive(&self) {
        cluster::ensure_running(self.dir.path()).await.unwrap();
    }

    /// A copy that follows this server, and that every commit from now on waits for.
    pub async fn synchronous_standby(&self) -> Self {
        self.crash().await;
        let dir = TempDir::new().unwrap();
        let mut copy = Command::new("cp");
        copy.arg("-Rp").arg(self.dir.path().join("data")).arg(dir.path());
        assert!(copy.status().await.unwrap().success());
        let (data, primary) = (dir.path().join("data"), socket_folder(&self.url()));
        let follow = format!("primary_conninfo = 'host={} user=countersign'", primary.display());
        fs::write(data.join("postgresql.auto.conf"), follow).unwrap();
        fs::write(data.join("standby.signal"), "").unwrap();
        self.revive().await;
        self.run("ALTER SYSTEM SET synchronous_standby_names = '*'").await;
        self.run("SELECT pg_reload_conf()").await;
        Self::start_in(dir).await
    }
}

impl Drop for OwnPostgres {
    fn drop(&mut self) {
        self.quit();
        fs::remove_dir_all(socket_folder(&self.url())).ok();
    }
}

impl World {
    pub fn use_database(&mut self, url: String) {
        self.database.pool = PgPool::connect_lazy(&url).unwrap();
        self.database.url = url;
    }

    /// Replaces the ledger with a new one, in the present database and on this config.
    pub async fn start_over(&self, yaml: &str) {
        fs::remove_dir_all(self.dir.path().join("data")).unwrap();
        self.write_config(yaml);
        let home = Home::find_or_make(&Config::load(&self.config).unwrap()).await.unwrap();
        assert!(Ledger::create(&home.location, &self.clock).await.unwrap());
    }
}

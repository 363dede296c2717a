//! A fresh database for each test, in one cluster that lasts as long as the test process.

use std::{
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
    sync::atomic::{AtomicU32, Ordering},
};

use countersign::ledger::cluster::{self, Cluster};
use sqlx::{AssertSqlSafe, Connection, PgConnection, PgPool, postgres::PgPoolOptions};
use tokio::sync::OnceCell;

/// Statics are never dropped, so a shell waits for its input to close and then clears up.
const JANITOR: &str = r#"
read -r _
pid=$(sed -n 1p "$0/data/postmaster.pid") socket=$(sed -n 5p "$0/data/postmaster.pid")
kill -QUIT "$pid" && sleep 2
rm -rf "$0" "$socket"
"#;

/// Dropped, with its connections, when this value is.
pub struct TestDatabase {
    /// The superuser's URL.
    pub url: String,
    pub pool: PgPool,
    pub name: String,
    cluster: &'static Cluster,
}

impl TestDatabase {
    pub async fn create() -> Self {
        static SHARED: OnceCell<(Cluster, Child)> = OnceCell::const_new();
        static CREATED: AtomicU32 = AtomicU32::new(0);
        let (cluster, _) = SHARED.get_or_init(start_cluster).await;
        let name = format!("test{}", CREATED.fetch_add(1, Ordering::Relaxed));
        run(&cluster.url(), format!("CREATE DATABASE {name} TEMPLATE template0")).await.unwrap();
        let mut url = url::Url::parse(&cluster.url()).unwrap();
        url.set_path(&name);
        let pool = PgPoolOptions::new().connect_lazy(url.as_str()).unwrap();
        Self { url: url.into(), pool, name, cluster }
    }

    /// Roles belong to the whole cluster, so put `self.name` in the name of any that a test makes.
    pub fn url_as(&self, role: &str) -> String {
        self.cluster.url_for(role, &self.name)
    }
}

impl Drop for TestDatabase {
    fn drop(&mut self) {
        let url = self.cluster.url();
        let statement = format!("DROP DATABASE {} WITH (FORCE)", self.name);
        std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.unwrap().block_on(run(&url, statement))
        });
    }
}

async fn start_cluster() -> (Cluster, Child) {
    let dir = tempfile::Builder::new().prefix("countersign-tests-").tempdir().unwrap().keep();
    let mut janitor = Command::new("/bin/sh");
    janitor.args(["-c", JANITOR]).arg(&dir).process_group(0);
    janitor.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    let janitor = janitor.spawn().unwrap();
    let first = cluster::ensure_running(&dir).await.unwrap();
    // Tests kill processes, never the machine, so they lose nothing without fsync.
    for setting in ["max_connections = 1000", "fsync = off"] {
        run(&first.url(), format!("ALTER SYSTEM SET {setting}")).await.unwrap();
    }
    first.release().await;
    (cluster::ensure_running(&dir).await.unwrap(), janitor)
}

async fn run(url: &str, statement: String) -> sqlx::Result<()> {
    let mut connection = PgConnection::connect(url).await?;
    sqlx::query(AssertSqlSafe(statement)).execute(&mut connection).await?;
    connection.close().await
}

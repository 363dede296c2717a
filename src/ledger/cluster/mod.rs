//! The private Postgres cluster, for installs that name no database.
//!
//! Three file locks coordinate the processes that use it, and the kernel frees each of them
//! however its holder ends:
//! - `control.lock` is held by whoever is starting or stopping the cluster;
//! - `users.lock` is shared by every [`Cluster`], so the last to leave can tell;
//! - `postgres.lock` is inherited by every Postgres process, so it is free only when all are gone.

mod account;
mod programs;

use std::{
    fs::{self, File, Permissions, TryLockError},
    io,
    os::unix::{
        ffi::OsStrExt,
        fs::{OpenOptionsExt, PermissionsExt},
    },
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use countersign_aggregates::Hash;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use sqlx::{Connection, PgConnection};
use tokio::{
    process::Command,
    time::{sleep, timeout},
};

use account::Account;

const SUPERUSER: &str = "countersign";
const DATA: &str = "data";
const LOG: &str = "postgres.log";
/// A socket's path has 103 bytes on macOS, and Postgres names the file `.s.PGSQL.5432`.
const SOCKET_FOLDER_BYTES_MAX: usize = 88;
/// Long enough for recovery after a crash.
const PATIENCE: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(20);

/// One process's use of a running cluster. Dropping it leaves the cluster running.
#[derive(Debug)]
pub struct Cluster {
    dir: PathBuf,
    socket_folder: PathBuf,
    account: Account,
    users: File,
}

/// Whether `dir` holds a cluster.
pub fn exists(dir: &Path) -> bool {
    dir.join(DATA).join("PG_VERSION").exists()
}

/// Creates the cluster in `dir` unless it exists, and starts it unless it is running.
pub async fn ensure_running(dir: &Path) -> anyhow::Result<Cluster> {
    let join = async {
        fs::create_dir_all(dir)?;
        let dir = dir.canonicalize()?;
        let _control = take_control(&dir).await?;
        let account = Account::for_data(&dir.join(DATA)).await?;
        let users = open_private(&dir.join("users.lock"))?;
        users.lock_shared()?;
        let socket_folder = socket_folder(&dir, account);
        let cluster = Cluster { dir, socket_folder, account, users };
        cluster.prepare_folders()?;
        match timeout(PATIENCE, cluster.start()).await {
            Ok(Ok(())) => Ok(cluster),
            Ok(Err(error)) => {
                // Fails, as it should, if a Postgres process has put its socket there.
                fs::remove_dir(&cluster.socket_folder).ok();
                Err(error)
            }
            Err(_) => bail!("it accepts no connections. {}", cluster.log_tail()),
        }
    };
    join.await.with_context(|| format!("cannot start Postgres in {}", dir.display()))
}

impl Cluster {
    /// The superuser's URL for the `postgres` database. It stays the same across restarts.
    pub fn url(&self) -> String {
        self.url_for(SUPERUSER, "postgres")
    }

    /// No role needs a password: the socket's folder is the guard.
    pub fn url_for(&self, role: &str, database: &str) -> String {
        let folder = self.socket_folder.to_string_lossy();
        let [role, host, database] =
            [role, &folder, database].map(|part| utf8_percent_encode(part, NON_ALPHANUMERIC));
        format!("postgres://{role}@{host}:5432/{database}?sslmode=disable")
    }

    /// Leaves the cluster, and stops it if no other process is using it.
    pub async fn release(self) {
        if let Err(error) = self.stop_if_last().await {
            tracing::warn!("cannot stop Postgres in {}: {error:#}", self.dir.display());
        }
    }

    fn prepare_folders(&self) -> anyhow::Result<()> {
        let mode = if self.account.is_borrowed() { 0o711 } else { 0o700 };
        fs::set_permissions(&self.dir, Permissions::from_mode(mode))?;
        self.account.claim_folder(&self.socket_folder)
    }

    async fn start(&self) -> anyhow::Result<()> {
        let mut launched = false;
        loop {
            if let Ok(connection) = PgConnection::connect(&self.url()).await {
                return Ok(connection.close().await?);
            }
            if let Some(lock) = self.postgres_lock()? {
                ensure!(!launched, "it stopped at once. {}", self.log_tail());
                if !exists(&self.dir) {
                    self.create(&lock).await?;
                }
                self.launch(&lock).await?;
                launched = true;
            }
            sleep(POLL).await;
        }
    }

    /// Builds the data folder under another name, so that a crash leaves no half-made cluster.
    async fn create(&self, lock: &File) -> anyhow::Result<()> {
        const UNFINISHED: &str = "data.new";
        let unfinished = self.dir.join(UNFINISHED);
        ignore_missing(fs::remove_dir_all(&unfinished))?;
        self.account.claim_folder(&unfinished)?;
        let mut initdb = self.command("initdb", UNFINISHED).await?;
        initdb.args(["--username", SUPERUSER, "--encoding=UTF8", "--locale=C"]);
        initdb.args(["--auth-local=trust", "--auth-host=reject", "--data-checksums"]);
        let status = initdb.stdout(lock.try_clone()?).status().await?;
        ensure!(status.success(), "initdb failed. {}", self.log_tail());
        fs::rename(unfinished, self.dir.join(DATA))?;
        Ok(File::open(&self.dir)?.sync_all()?)
    }

    async fn launch(&self, lock: &File) -> anyhow::Result<()> {
        // We hold the lock, so these are stale, even if their process id is in use again.
        ignore_missing(fs::remove_file(self.dir.join(DATA).join("postmaster.pid")))?;
        ignore_missing(fs::remove_file(self.socket_folder.join(".s.PGSQL.5432.lock")))?;
        let folder = self.socket_folder.to_string_lossy().replace('"', "\"\"");
        let mut postgres = self.command("postgres", DATA).await?;
        postgres.args(["-c", "listen_addresses=", "-p", "5432", "-k", &format!("\"{folder}\"")]);
        postgres.stdout(lock.try_clone()?).spawn()?;
        Ok(())
    }

    async fn stop_if_last(&self) -> anyhow::Result<()> {
        let _control = take_control(&self.dir).await?;
        self.users.unlock()?;
        if !try_lock(&self.users)? {
            return Ok(());
        }
        self.users.unlock()?;
        if self.postgres_lock()?.is_none() {
            let mut pg_ctl = self.command("pg_ctl", DATA).await?;
            let status = pg_ctl.args(["stop", "--silent", "--no-wait", "--mode=fast"]).status();
            ensure!(status.await?.success(), "pg_ctl failed. {}", self.log_tail());
        }
        let stopped = async {
            while self.postgres_lock()?.is_none() {
                sleep(POLL).await;
            }
            fs::remove_dir_all(&self.socket_folder)
        };
        Ok(timeout(PATIENCE, stopped).await.context("it is still shutting down")??)
    }

    /// One of Postgres's programs, aimed at a data folder and deaf to the terminal's Ctrl-C.
    async fn command(&self, program: &str, data: &str) -> anyhow::Result<Command> {
        let version = fs::read_to_string(self.dir.join(DATA).join("PG_VERSION")).ok();
        let program = programs::folder(version.as_deref().map(str::trim)).await?.join(program);
        let (mut command, dir) = self.account.command(&program, &self.dir)?;
        command.arg("-D").arg(dir.join(data)).stderr(open_private(&self.dir.join(LOG))?);
        command.env_clear().env("LC_ALL", "C").current_dir("/").process_group(0);
        Ok(command)
    }

    /// The lock, if no Postgres process is alive.
    fn postgres_lock(&self) -> io::Result<Option<File>> {
        let lock = open_private(&self.dir.join("postgres.lock"))?;
        Ok(try_lock(&lock)?.then_some(lock))
    }

    fn log_tail(&self) -> String {
        let path = self.dir.join(LOG);
        let log = fs::read(&path).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        let mut lines: Vec<_> = log.lines().rev().take(5).collect();
        lines.reverse();
        format!("{} ends with:\n{}", path.display(), lines.join("\n"))
    }
}

/// Beside the data where Postgres can use that path, and otherwise under `/tmp`.
fn socket_folder(dir: &Path, account: Account) -> PathBuf {
    let beside = dir.join("socket");
    let fits = beside.to_str().is_some_and(|path| path.len() <= SOCKET_FOLDER_BYTES_MAX);
    if fits && !account.is_borrowed() {
        return beside;
    }
    let digest = Hash::of(&[dir.as_os_str().as_bytes()]);
    format!("/tmp/countersign-{}", hex::encode(&digest.0[..12])).into()
}

async fn take_control(dir: &Path) -> anyhow::Result<File> {
    let lock = open_private(&dir.join("control.lock"))?;
    Ok(tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await??)
}

fn try_lock(file: &File) -> io::Result<bool> {
    match file.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

fn open_private(path: &Path) -> io::Result<File> {
    File::options().create(true).read(true).append(true).mode(0o600).open(path)
}

fn ignore_missing(removal: io::Result<()>) -> io::Result<()> {
    match removal {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other,
    }
}

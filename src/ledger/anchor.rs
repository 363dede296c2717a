//! The newest checkpoint, kept where a restore of the database does not reach.

use std::{
    fs::{self, File, TryLockError},
    io::{self, ErrorKind, Read},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    thread::sleep,
    time::{Duration, Instant},
};

use sqlx::{PgPool, postgres::PgPoolOptions};

use super::Fault;

/// A file's lock is held for one read and one write.
const LOCK_WITHIN: Duration = Duration::from_millis(500);
const LOCK_AGAIN_AFTER: Duration = Duration::from_micros(100);

#[derive(Clone)]
pub enum Anchor {
    File(PathBuf),
    /// One row for each ledger, by the fingerprint of its lookup key.
    Postgres {
        pool: PgPool,
        ledger: String,
    },
}

pub enum Swap {
    Done,
    /// Another process moved it, or it is gone.
    Found(Option<String>),
}

impl Anchor {
    pub async fn at(place: &str, ledger: String) -> Result<Self, Fault> {
        if !Self::is_url(place) {
            return Ok(Self::File(place.into()));
        }
        let options =
            PgPoolOptions::new().max_connections(1).acquire_timeout(Duration::from_secs(5));
        let durable = options
            .after_connect(|connection, _| Box::pin(super::store::insist_on_fsync(connection)));
        Ok(Self::Postgres { pool: durable.connect(place).await.map_err(unreachable)?, ledger })
    }

    /// A place for other text that neither a restore nor the database's owner may reach.
    pub fn beside(&self, name: &str) -> Self {
        match self {
            Self::File(path) => Self::File(path.with_added_extension(name)),
            Self::Postgres { pool, ledger } => {
                Self::Postgres { pool: pool.clone(), ledger: format!("{ledger}.{name}") }
            }
        }
    }

    pub fn is_url(place: &str) -> bool {
        place.starts_with("postgres://") || place.starts_with("postgresql://")
    }

    pub async fn read(&self) -> Result<Option<String>, Fault> {
        match self {
            Self::File(path) => {
                let path = path.clone();
                let read = move || {
                    open_locked(&path)?
                        .map(|(file, note)| release(&file).map(|()| note))
                        .transpose()
                };
                blocking(read).await
            }
            Self::Postgres { pool, ledger } => {
                let read = sqlx::query_scalar(
                    "SELECT checkpoint FROM countersign_anchor WHERE ledger = $1",
                );
                match read.bind(ledger).fetch_optional(pool).await {
                    Err(error) if super::store::code(&error) == "42P01" => Ok(None),
                    found => found.map_err(unreachable),
                }
            }
        }
    }

    /// Replaces `expected` with `note`, durably.
    pub async fn swap(&self, expected: &str, note: &str) -> Result<Swap, Fault> {
        match self {
            Self::File(path) => {
                let (path, expected, note) = (path.clone(), expected.to_owned(), note.to_owned());
                blocking(move || {
                    let Some((file, found)) = open_locked(&path)? else {
                        return Ok(Swap::Found(None));
                    };
                    let is_expected = found == expected;
                    if is_expected {
                        overwrite(&file, &found, &note)?;
                    }
                    release(&file)?;
                    Ok(if is_expected { Swap::Done } else { Swap::Found(Some(found)) })
                })
                .await
            }
            Self::Postgres { pool, ledger } => {
                let swap = sqlx::query(
                    "UPDATE countersign_anchor SET checkpoint = $3 WHERE ledger = $1 AND checkpoint = $2",
                );
                let done = swap.bind(ledger).bind(expected).bind(note).execute(pool).await;
                match done.map_err(unreachable)?.rows_affected() {
                    0 => Ok(Swap::Found(self.read().await?)),
                    _ => Ok(Swap::Done),
                }
            }
        }
    }

    /// Sets it whatever it held. For the checkpoint, only a new ledger or a new epoch may do that.
    pub async fn reset(&self, note: &str) -> Result<(), Fault> {
        match self {
            Self::File(path) => {
                let (path, note) = (path.clone(), note.to_owned());
                blocking(move || create(&path, &note)).await
            }
            Self::Postgres { pool, ledger } => {
                let table = "CREATE TABLE IF NOT EXISTS countersign_anchor
                    (ledger text PRIMARY KEY, checkpoint text NOT NULL)";
                sqlx::query(table).execute(pool).await.map_err(unreachable)?;
                let set = "INSERT INTO countersign_anchor VALUES ($1, $2)
                    ON CONFLICT (ledger) DO UPDATE SET checkpoint = $2";
                let done = sqlx::query(set).bind(ledger).bind(note).execute(pool).await;
                done.map(drop).map_err(unreachable)
            }
        }
    }
}

fn unreachable(cause: impl std::fmt::Display) -> Fault {
    Fault::Unavailable(format!("the anchor cannot be reached: {cause}"))
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T, Fault> {
    tokio::task::spawn_blocking(work).await.map_err(unreachable)?.map_err(unreachable)
}

/// Opened afresh each time, so that a file that was deleted or replaced is noticed.
fn open_locked(path: &Path) -> io::Result<Option<(File, String)>> {
    let mut file = match File::options().read(true).write(true).open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        opened => opened?,
    };
    lock(&file)?;
    let mut note = String::with_capacity(512);
    file.read_to_string(&mut note)?;
    Ok(Some((file, note)))
}

/// A checkpoint fits in one sector, which a disk writes whole or not at all.
fn overwrite(file: &File, old: &str, new: &str) -> io::Result<()> {
    file.write_all_at(new.as_bytes(), 0)?;
    if new.len() < old.len() {
        file.set_len(new.len() as u64)?;
    }
    Ok(())
}

fn lock(file: &File) -> io::Result<()> {
    let began = Instant::now();
    loop {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) if began.elapsed() < LOCK_WITHIN => {
                sleep(LOCK_AGAIN_AFTER)
            }
            Err(TryLockError::WouldBlock) => {
                return Err(io::Error::other("another process holds its lock, and may be frozen"));
            }
            locked => return Ok(locked?),
        }
    }
}

/// Nobody waits for our disk. So what we read may not be durable yet either, until this returns.
fn release(file: &File) -> io::Result<()> {
    file.unlock()?;
    file.sync_data()
}

fn create(path: &Path, note: &str) -> io::Result<()> {
    let dir = path.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(dir)?;
    let file = File::options().write(true).create(true).truncate(false).open(path)?;
    lock(&file)?;
    file.write_all_at(note.as_bytes(), 0)?;
    file.set_len(note.len() as u64)?;
    file.sync_all()?;
    File::open(dir)?.sync_all()
}

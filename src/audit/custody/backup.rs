//! Copies the database and the keys to one file, and back. The anchor is left out: it is what
//! shows that a restored database is behind.

use std::{
    collections::BTreeSet,
    fs::File,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use countersign_aggregates::{Actor, Change, Event, control::ControlChange};
use futures::TryStreamExt;
use indicatif::ProgressBar;
use regex::Regex;
use sqlx::{AssertSqlSafe, PgConnection, PgPool, Postgres, Transaction};

use super::{
    backup_file::{Manifest, Reader, Table, Writer},
    undone::{UndoneErasure, Waiting},
};
use crate::{
    gateway::docs,
    ledger::{Ledger, Location, keys::Keys, store},
    proof::leaf,
};

const LOCK_ATTEMPTS: u32 = 5;

/// Writes a new file that only its owner can read, and returns how many events it holds.
pub async fn write(
    ledger: &Ledger,
    path: &Path,
    with_keys: bool,
    progress: &ProgressBar,
) -> anyhow::Result<u64> {
    ensure!(!path.exists(), "it exists already");
    let path = std::path::absolute(path)?;
    let dir = path.parent().unwrap_or(&path);
    let file = tempfile::NamedTempFile::new_in(dir)?;
    let mut moment =
        ledger.pool().begin_with("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await?;
    let size = sqlx::query_scalar("SELECT coalesce(max(index) + 1, 0) FROM events");
    let events: i64 = size.fetch_one(&mut *moment).await?;
    // Read after the moment was fixed, so they include any that its rows need.
    let keys = if with_keys { ledger.keys().copy()? } else { Default::default() };
    let opened_with = ledger.head()?.state.control.lookup;
    let (ledger, tables) = (ledger.keys().lookup_fingerprint(), tables(&mut moment).await?);
    let manifest = Manifest { ledger, opened_with, events: events as u64, keys, tables };
    let mut writer = Writer::begin(progress.wrap_write(file.as_file()), &manifest)?;
    for table in &manifest.tables {
        let mut rows = moment.copy_out_raw(&copy(table, "TO STDOUT")).await?;
        while let Some(bytes) = rows.try_next().await? {
            writer.add(&bytes)?;
        }
        writer.end_part()?;
    }
    writer.end()?;
    file.as_file().sync_all()?;
    file.persist_noclobber(&path)?;
    File::open(dir)?.sync_all()?;
    Ok(manifest.events)
}

/// A backup whose checksum holds.
pub struct Backup {
    path: PathBuf,
    manifest: Manifest,
}

pub struct Restored {
    pub events: u64,
    /// The erasures that the replaced database had or waited for. They now wait to be repeated.
    pub erasures: BTreeSet<UndoneErasure>,
    /// The holds that it had placed or lifted since the backup.
    pub holds: Vec<Event>,
}

impl Backup {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let (reader, manifest) = Reader::begin(File::open(path)?)?;
        reader.check(&manifest)?;
        Ok(Self { path: path.into(), manifest })
    }

    /// Replaces every table in one transaction, and adds the keys that the folder lacks.
    pub async fn restore(&self, at: &Location, progress: &ProgressBar) -> anyhow::Result<Restored> {
        let pool = at.connect().await?;
        self.require_same_ledger(&pool).await?;
        Keys::put_back(&at.keys_dir, &self.manifest.keys)?;
        let keys = Keys::load(&at.keys_dir).context("the backup holds no keys; put them back")?;
        let ours = keys.lookup_fingerprint() == self.manifest.ledger;
        ensure!(ours, "the keys in {} are not the backup's", at.keys_dir.display());

        let tables = tables(&mut *pool.acquire().await?).await?;
        let names = tables.iter().map(|table| quoted(&table.name)).collect::<Vec<_>>().join(", ");
        let mut all = lock(&pool, &names).await?;
        let mut holds = self.undone(&mut all, &keys).await?;
        let waiting = Waiting::new(&at.anchor(&keys).await?, &keys);
        let mut erasures = waiting.all(&mut all).await?;
        erasures.extend(holds.iter().filter_map(UndoneErasure::of));
        holds.retain(|event| UndoneErasure::of(event).is_none());
        let empty = format!(
            "ALTER TABLE events DISABLE TRIGGER USER; TRUNCATE {names};
             ALTER TABLE events ENABLE TRIGGER USER"
        );
        sqlx::raw_sql(AssertSqlSafe(empty)).execute(&mut *all).await?;
        let file = File::open(&self.path)?;
        progress.set_length(file.metadata()?.len());
        let (mut reader, _) = Reader::begin(progress.wrap_read(file))?;
        for table in &self.manifest.tables {
            let known = tables.iter().any(|it| it.name == table.name);
            ensure!(known, "a newer release wrote it: there is no table {}", table.name);
            let mut rows = all.copy_in_raw(&copy(table, "FROM STDIN")).await?;
            while let Some(frame) = reader.frame()? {
                rows.send(frame).await?;
            }
            rows.finish().await?;
        }
        reader.end()?;
        // The backup may have brought rows of its own.
        erasures.extend(waiting.all(&mut all).await?);
        waiting.keep(&mut all, &erasures).await?;
        // In an older backup these have no keyed hashes. Servers make them again.
        docs::copy::drop_indexes(&mut all).await?;
        sqlx::query("DELETE FROM agent_polls WHERE mac IS NULL").execute(&mut *all).await?;
        sqlx::raw_sql(AssertSqlSafe(format!("ANALYZE {names}"))).execute(&mut *all).await?;
        all.commit().await?;
        Ok(Restored { events: self.manifest.events, erasures, holds })
    }

    /// A database too damaged to say whose it is may be replaced.
    async fn require_same_ledger(&self, pool: &PgPool) -> anyhow::Result<()> {
        let first = store::entries(pool, 0..1).await?.pop();
        let opened = first.and_then(|entry| leaf::parse(&entry).ok()).map(|it| it.event.change);
        if let Some(Change::Control(ControlChange::LedgerOpened { lookup, .. })) = opened {
            let same = lookup == self.manifest.opened_with;
            ensure!(same, "the database holds another ledger; name an empty one");
        }
        Ok(())
    }

    /// The operator's erasures and holds that are later than the backup.
    async fn undone(&self, database: &mut PgConnection, keys: &Keys) -> sqlx::Result<Vec<Event>> {
        // From the log itself, since the audit trail may be behind it.
        let later = sqlx::query_scalar::<_, Vec<u8>>(
            r#"SELECT entry FROM events
               WHERE index >= $1 AND position('"change":{"custody":' IN entry) > 0 ORDER BY index"#,
        );
        let later = later.bind(self.manifest.events as i64).fetch(database);
        let is_wanted = |event: &Event| {
            event.actor == Actor::Operator
                && ["erased", "hold_placed", "hold_lifted"].contains(&event.change.name())
        };
        let by_operator = later.try_filter_map(|entry| {
            std::future::ready(Ok(keys.own_event(&entry).filter(is_wanted)))
        });
        by_operator.try_collect().await
    }
}

/// Running servers lock the same tables in other orders, so Postgres may ask us to begin again.
async fn lock(pool: &PgPool, tables: &str) -> sqlx::Result<Transaction<'static, Postgres>> {
    let mut attempts = 1;
    loop {
        let mut all = pool.begin().await?;
        match sqlx::raw_sql(AssertSqlSafe(format!("LOCK {tables}"))).execute(&mut *all).await {
            Err(sqlx::Error::Database(error))
                if error.code().as_deref() == Some("40P01") && attempts < LOCK_ATTEMPTS =>
            {
                attempts += 1;
            }
            locked => return locked.map(|_| all),
        }
    }
}

/// The tables that the migrations make, and so none of anyone else's in the same database.
async fn tables(database: &mut PgConnection) -> anyhow::Result<Vec<Table>> {
    let creates = Regex::new(r"CREATE (?:UNLOGGED )?TABLE (\w+)")?;
    let mut names = Vec::new();
    for migration in sqlx::migrate!().iter() {
        names.extend(creates.captures_iter(migration.sql.as_str()).map(|it| it[1].to_owned()));
    }
    let found = sqlx::query_as(
        "SELECT name, array_agg(attname::text ORDER BY attnum)
         FROM unnest($1::text[]) WITH ORDINALITY AS made (name, position)
         JOIN pg_attribute ON attrelid = to_regclass(name)
         WHERE attnum > 0 AND NOT attisdropped AND attgenerated = ''
         GROUP BY name, position ORDER BY position",
    );
    let found: Vec<(String, Vec<String>)> = found.bind(names).fetch_all(database).await?;
    Ok(found.into_iter().map(|(name, columns)| Table { name, columns }).collect())
}

fn copy(table: &Table, direction: &str) -> String {
    let columns: Vec<_> = table.columns.iter().map(|column| quoted(column)).collect();
    format!("COPY {} ({}) {direction} (FORMAT binary)", quoted(&table.name), columns.join(", "))
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

//! Runs an agent's query on a service's database, where Postgres sees to it that it only reads.

mod role;
mod rows;

use std::{sync::Arc, time::Duration};

use anyhow::{Context, ensure};
use futures::future::BoxFuture;
use serde::Serialize;
use sqlx::{
    ConnectOptions, Connection, PgConnection,
    postgres::{PgConnectOptions, PgDatabaseError, PgErrorPosition},
};
use tokio::{
    sync::{Semaphore, oneshot},
    time::timeout,
};

pub use self::rows::{Column, Rows};

/// Further queries on one database wait their turn.
const QUERIES_AT_ONCE_MAX: usize = 8;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long after its own time-out a backend that still runs is ended.
const OVERRUN_MAX: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug)]
pub struct QueryLimits {
    pub timeout: Duration,
    pub rows: usize,
    /// Of all rows together, as JSON. A row that does not fit is left out, with all after it.
    pub bytes: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, sqlx::FromRow)]
pub struct TableColumn {
    pub schema: String,
    pub table: String,
    pub column: String,
    pub r#type: String,
    pub nullable: bool,
    pub comment: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SqlError {
    #[error("{0}")]
    Unavailable(String),
    /// Says what the role may do, and how to make a proper one.
    #[error("{0}")]
    UnsafeRole(String),
    /// Postgres's message, with the position in the query where it gave one.
    #[error("{0}")]
    Refused(String),
    #[error("the query ran past its time limit")]
    TimedOut,
}

/// Every query has a connection of its own, so nothing that it leaves behind can meet the next.
#[derive(Clone)]
pub struct Database {
    name: Arc<str>,
    options: Arc<PgConnectOptions>,
    limits: QueryLimits,
    turns: Arc<Semaphore>,
}

impl Database {
    /// Connects to nothing yet.
    pub fn new(name: &str, url: &str, limits: QueryLimits) -> anyhow::Result<Self> {
        let bad_url = || format!("the URL of the database {name} is not a postgres:// URL");
        ensure!(url.starts_with("postgres://") || url.starts_with("postgresql://"), bad_url());
        let options: PgConnectOptions = url.parse().with_context(bad_url)?;
        let options = options
            .application_name("countersign query")
            .statement_cache_capacity(0)
            .disable_statement_logging();
        let turns = Arc::new(Semaphore::new(QUERIES_AT_ONCE_MAX));
        Ok(Self { name: name.into(), options: Arc::new(options), limits, turns })
    }

    /// Runs one statement that returns rows.
    pub async fn query(&self, sql: &str) -> Result<Rows, SqlError> {
        if sql.contains('\0') {
            return Err(SqlError::Refused("a query cannot hold a NUL character".to_owned()));
        }
        let (sql, limits) = (sql.to_owned(), self.limits);
        self.read_only(move |connection| Box::pin(rows::fetch(connection, sql, limits))).await
    }

    /// The columns that the role can read, in the tables and views of every schema.
    pub async fn columns(&self) -> Result<Vec<TableColumn>, SqlError> {
        let query = sqlx::query_as(include_str!("columns.sql"));
        self.read_only(|connection| Box::pin(query.fetch_all(connection))).await
    }

    /// Does `work` in a task of its own, which clears up even if the caller has gone.
    async fn read_only<T, W>(&self, work: W) -> Result<T, SqlError>
    where
        T: Send + 'static,
        W: FnOnce(&mut PgConnection) -> BoxFuture<'_, sqlx::Result<T>> + Send + 'static,
    {
        let turn = timeout(self.limits.timeout, self.turns.clone().acquire_owned()).await;
        let turn = turn.map_err(|_| self.unavailable("too many queries are running"))?;
        let database = self.clone();
        let (_caller_is_here, caller_left) = oneshot::channel();
        let session = tokio::spawn(async move {
            let _turn = turn;
            database.session(work, caller_left).await
        });
        session.await.map_err(|error| self.unavailable(error))?
    }

    async fn session<T>(
        &self,
        work: impl FnOnce(&mut PgConnection) -> BoxFuture<'_, sqlx::Result<T>>,
        caller_left: oneshot::Receiver<()>,
    ) -> Result<T, SqlError> {
        let opened = timeout(CONNECT_TIMEOUT, self.open()).await;
        let opened = opened.map_err(|_| self.unavailable("it does not answer"))?;
        let (mut connection, backend) = opened.map_err(|error| self.unavailable(error))?;
        let checked_work = async {
            let powers =
                role::powers(&mut connection).await.map_err(|error| self.explain(error))?;
            if !powers.is_empty() {
                return Err(SqlError::UnsafeRole(role::advice(&self.name, &powers)));
            }
            work(&mut connection).await.map_err(|error| self.explain(error))
        };
        let finished = tokio::select! {
            result = timeout(self.limits.timeout + OVERRUN_MAX, checked_work) => result.ok(),
            _ = caller_left => None,
        };
        let cleared = match finished {
            Some(_) => timeout(CONNECT_TIMEOUT, release(connection)).await,
            None => timeout(CONNECT_TIMEOUT, self.terminate(backend)).await,
        };
        if !matches!(cleared, Ok(Ok(()))) {
            tracing::warn!(database = &*self.name, "a query's connection did not close cleanly");
        }
        finished.unwrap_or(Err(SqlError::TimedOut))
    }

    /// A connection inside a read-only transaction, and the process id of its backend.
    async fn open(&self) -> sqlx::Result<(PgConnection, i32)> {
        let mut connection = self.options.connect().await?;
        sqlx::raw_sql("BEGIN READ ONLY").execute(&mut connection).await?;
        // A statement's timer is set as it starts, so changing the setting does not stop it.
        let backend = sqlx::query_scalar(
            "SELECT pg_backend_pid(), set_config('statement_timeout', $1, true),
                set_config('client_min_messages', 'error', true),
                set_config('bytea_output', 'hex', true), set_config('jit', 'off', true)",
        );
        let milliseconds = self.limits.timeout.as_millis().clamp(1, i32::MAX as u128);
        let backend = backend.bind(milliseconds.to_string()).fetch_one(&mut connection).await?;
        Ok((connection, backend))
    }

    /// A busy backend does not notice a closed connection, and a function can catch a time-out.
    async fn terminate(&self, backend: i32) -> sqlx::Result<()> {
        let mut connection = self.options.connect().await?;
        let terminate = sqlx::query("SELECT pg_terminate_backend($1)").bind(backend);
        terminate.execute(&mut connection).await?;
        connection.close().await
    }

    fn explain(&self, error: sqlx::Error) -> SqlError {
        // sqlx fails to look up a few rare types, while it describes the query.
        if matches!(&error, sqlx::Error::ColumnDecode { index, .. } if index.contains("typ")) {
            let advice = "a column has a type that cannot be returned, such as a multirange";
            return SqlError::Refused(format!("{advice}: cast it with ::text"));
        }
        let refusal = error.as_database_error().and_then(|error| error.try_downcast_ref());
        let Some(refusal): Option<&PgDatabaseError> = refusal else {
            return self.unavailable(error);
        };
        match refusal.code() {
            "57014" => SqlError::TimedOut,
            shutdown if shutdown.starts_with("57P") => self.unavailable(refusal.message()),
            _ => {
                let mut text = refusal.message().to_owned();
                if let Some(PgErrorPosition::Original(position)) = refusal.position() {
                    text += &format!(" (at character {position})");
                }
                if let Some(hint) = refusal.hint().filter(|hint| !hint.is_empty()) {
                    text += &format!(". {hint}");
                }
                SqlError::Refused(text)
            }
        }
    }

    fn unavailable(&self, cause: impl std::fmt::Display) -> SqlError {
        SqlError::Unavailable(format!("the database {} is unavailable: {cause}", self.name))
    }
}

/// Closing alone would free locks only after we had answered, and behind a pooler not at all.
async fn release(mut connection: PgConnection) -> sqlx::Result<()> {
    sqlx::raw_sql("ROLLBACK; SELECT pg_advisory_unlock_all()").execute(&mut connection).await?;
    connection.close().await
}

//! The statements that write and read the log. Nothing that they return is trusted yet.

use std::{ops::Range, time::Duration};

use countersign_aggregates::Hash;
use countersign_projections::Rows;
use futures::{FutureExt, TryFutureExt, future::ready};
use sqlx::{
    AssertSqlSafe, Connection, Executor, PgConnection, PgExecutor, PgPool, Postgres, Row,
    postgres::{PgArguments, PgPoolOptions},
    query::Query,
};

use super::{Clock, Fault, batch::Staged};

const CLOCK_SKEW_SECONDS_MAX: i64 = 30;
const CONNECT_WITHIN: Duration = Duration::from_secs(5);

pub(super) const STATEMENT_WITHIN: Duration = Duration::from_secs(15);
/// Any other connection is tried before it is lent, which costs a round trip.
const USED_WITHIN: Duration = Duration::from_millis(100);

const APPEND: &str = concat!(include_str!("append.sql"), "SELECT is_head, clocks_agree FROM found");
const APPEND_AND_ERASE: &str = concat!(
    include_str!("append.sql"),
    ", erased AS (DELETE FROM contents USING found
        WHERE is_head AND clocks_agree AND index = ANY ($9::bigint[]))
    SELECT is_head, clocks_agree FROM found"
);
/// Every statement here finds a few rows by an index, however large its table. A planner whose
/// statistics are missing or stale would scan, compile or start workers instead.
const USE_INDEXES: &str = "SET enable_seqscan = off; SET enable_hashjoin = off;
    SET enable_mergejoin = off; SET jit = off; SET max_parallel_workers_per_gather = 0";

/// The keys of our advisory locks in Postgres.
pub enum Lock {
    /// `append.sql` has this number too.
    Append = 7410,
    /// With the receiver's name.
    Delivery = 7411,
    Retention = 7412,
    Projection = 7413,
    Rebuild = 7414,
    /// With the upstream's name.
    FirstDraft = 7415,
    UndoneErasures = 7416,
}

pub(super) enum Appended {
    Done,
    /// The log does not end where the writer thought.
    HeadMoved,
    ClocksDisagree,
}

pub(super) async fn connect(url: &str) -> Result<PgPool, Fault> {
    // A lone connection first: a pool would retry a refusal until its time-out, and hide the cause.
    let mut connection = within_time(PgConnection::connect(url)).await?;
    sqlx::migrate!().run(&mut connection).await.map_err(Fault::unavailable)?;
    let options = PgPoolOptions::new()
        .max_connections(8)
        .acquire_timeout(CONNECT_WITHIN)
        .after_connect(|connection, _| connection.execute(USE_INDEXES).map_ok(drop).boxed())
        // Or each connection would keep room for the largest snapshot or result that it has carried.
        .after_release(|connection, _| {
            connection.shrink_buffers();
            ready(Ok(true)).boxed()
        })
        .test_before_acquire(false)
        .before_acquire(|connection, pooled| match pooled.idle_for < USED_WITHIN {
            true => ready(Ok(true)).boxed(),
            false => connection.ping().map_ok(|()| true).boxed(),
        });
    Ok(options.connect_lazy(url)?)
}

/// A connection of its own, for a task that writes.
pub(super) async fn connect_writer(pool: &PgPool) -> Result<PgConnection, Fault> {
    let mut connection = within_time(PgConnection::connect_with(&pool.connect_options())).await?;
    insist_on_fsync(&mut connection).await?;
    connection.execute(USE_INDEXES).await?;
    // A writer that freezes while it has the turn loses its session, and others go on.
    let settings = "SET idle_in_transaction_session_timeout = '3s';
        SET plan_cache_mode = force_generic_plan; SET default_transaction_isolation = 'read committed'";
    sqlx::raw_sql(settings).execute(&mut connection).await?;
    Ok(connection)
}

pub(super) async fn in_time<T>(work: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
    let done = tokio::time::timeout(STATEMENT_WITHIN, work).await;
    done.map_err(|_| Fault::unavailable("no answer came in time"))?
}

async fn within_time<T>(work: impl Future<Output = sqlx::Result<T>>) -> Result<T, Fault> {
    let done = tokio::time::timeout(CONNECT_WITHIN, work).await;
    Ok(done.map_err(|_| Fault::unavailable("Postgres did not answer"))??)
}

pub(super) async fn insist_on_fsync(connection: &mut PgConnection) -> sqlx::Result<()> {
    let insist = "SELECT set_config('synchronous_commit', 'on', false)
        WHERE current_setting('synchronous_commit') = 'off'";
    sqlx::query(insist).execute(connection).await.map(drop)
}

/// Postgres's SQLSTATE, or nothing for an error of another kind.
pub(super) fn code(error: &sqlx::Error) -> String {
    error.as_database_error().and_then(|error| error.code()).unwrap_or_default().into_owned()
}

/// Begins a transaction once nobody else holds the lock, and holds it until that ends.
pub(super) async fn take_turn(connection: &mut PgConnection, lock: Lock) -> sqlx::Result<()> {
    let begin = format!("BEGIN; SELECT pg_advisory_xact_lock({})", lock as i32);
    sqlx::raw_sql(AssertSqlSafe(begin)).execute(connection).await.map(drop)
}

/// Takes the lock until this transaction ends, unless someone else holds it.
pub async fn try_lock(transaction: &mut PgConnection, lock: Lock) -> sqlx::Result<bool> {
    let take = sqlx::query_scalar("SELECT pg_try_advisory_xact_lock($1)");
    take.bind(lock as i64).fetch_one(transaction).await
}

pub(super) async fn append(
    connection: &mut PgConnection,
    batch: &Staged,
) -> sqlx::Result<Appended> {
    let (contents, now) = (&batch.contents, Clock::host().0 / 1000);
    let mut query = sqlx::query(if batch.destroyed.is_empty() { APPEND } else { APPEND_AND_ERASE })
        .bind(batch.first as i64)
        .bind(batch.previous.0)
        .bind(now - CLOCK_SKEW_SECONDS_MAX)
        .bind(now + CLOCK_SKEW_SECONDS_MAX)
        .bind(&batch.entries)
        .bind(column(contents, |(index, _)| *index as i64))
        .bind(column(contents, |(_, it)| it.wrapped_key.as_slice()))
        .bind(column(contents, |(_, it)| it.sealed.as_slice()));
    if !batch.destroyed.is_empty() {
        query = query.bind(column(&batch.destroyed, |index| *index as i64));
    }
    // Read to the end: a row arrives before its transaction has committed.
    match query.fetch_all(connection).await {
        Err(error) if code(&error) == "23505" => Ok(Appended::HeadMoved),
        rows => {
            let row = rows?.pop().ok_or(sqlx::Error::RowNotFound)?;
            Ok(match (row.try_get(0)?, row.try_get(1)?) {
                (_, false) => Appended::ClocksDisagree,
                (true, true) => Appended::Done,
                (false, true) => Appended::HeadMoved,
            })
        }
    }
}

fn column<'a, T: 'a, V>(rows: impl IntoIterator<Item = &'a T>, of: impl Fn(&'a T) -> V) -> Vec<V> {
    rows.into_iter().map(of).collect()
}

pub async fn project(connection: &mut PgConnection, rows: &Rows) -> sqlx::Result<()> {
    bind_rows(sqlx::query(include_str!("project.sql")), rows).execute(connection).await.map(drop)
}

/// Binds the rows as twenty arrays, one for each column of the three projections.
pub fn bind_rows<'q>(
    query: Query<'q, Postgres, PgArguments>,
    rows: &Rows,
) -> Query<'q, Postgres, PgArguments> {
    let (trail, queue, executions) =
        (&rows.trail, || rows.queue.values(), || rows.executions.values());
    query
        .bind(column(trail, |row| row.index as i64))
        .bind(column(trail, |row| row.time.0))
        .bind(column(trail, |row| row.stream))
        .bind(column(trail, |row| row.kind))
        .bind(column(trail, |row| row.person))
        .bind(column(trail, |row| row.client))
        .bind(column(trail, |row| row.target.as_ref().map(|(upstream, _)| upstream.as_str())))
        .bind(column(trail, |row| row.target.as_ref().map(|(_, action)| action.as_str())))
        .bind(column(queue(), |row| row.proposal.id))
        .bind(column(queue(), |row| row.group))
        .bind(column(queue(), |row| row.position as i64))
        .bind(column(queue(), |row| <&str>::from(row.status)))
        .bind(column(queue(), |row| row.proposal.upstream.as_str()))
        .bind(column(queue(), |row| row.proposal.action.as_str()))
        .bind(column(queue(), |row| row.requester))
        .bind(column(queue(), |row| row.client))
        .bind(column(executions(), |row| row.proposal))
        .bind(column(executions(), |row| row.attempt))
        .bind(column(executions(), |row| row.outcome.map(<&str>::from)))
        .bind(column(executions(), |row| row.finding.map(<&str>::from)))
}

/// The entries that the table holds in this range, in order.
pub async fn entries(from: impl PgExecutor<'_>, range: Range<u64>) -> sqlx::Result<Vec<Vec<u8>>> {
    sqlx::query_scalar("SELECT entry FROM events WHERE index >= $1 AND index < $2 ORDER BY index")
        .bind(range.start as i64)
        .bind(range.end as i64)
        .fetch_all(from)
        .await
}

/// The leaf hashes of [`entries`], without the cost of carrying the entries over.
pub(super) async fn leaf_hashes(
    from: impl PgExecutor<'_>,
    range: Range<u64>,
) -> sqlx::Result<Vec<Hash>> {
    let joined: Option<Vec<u8>> = sqlx::query_scalar(
        r"SELECT string_agg(sha256('\x00'::bytea || entry), ''::bytea ORDER BY index)
          FROM events WHERE index >= $1 AND index < $2",
    )
    .bind(range.start as i64)
    .bind(range.end as i64)
    .fetch_one(from)
    .await?;
    Ok(joined.unwrap_or_default().as_chunks().0.iter().copied().map(Hash).collect())
}

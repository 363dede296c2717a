//! How far each receiver has got, and the turn that lets one replica at a time move it on.

use std::time::Duration;

use countersign_aggregates::{Period, Time};
use sqlx::{Connection, PgConnection, PgExecutor, Row, postgres::PgRow};

use crate::ledger::{Fault, Ledger};

const BACK_OFF_FIRST: Period = Period::seconds(5);
const BACK_OFF_MAX: Period = Period::hours(1);
const ASK_EVERY: Duration = Duration::from_secs(1);
const PROBLEM_CHARS_MAX: usize = 500;

#[derive(Default)]
pub struct Cursor {
    pub next_index: u64,
    pub reminded: Time,
    pub delivered: Option<Time>,
    pub attempts: u32,
    pub retry_at: Option<Time>,
    pub problem: Option<String>,
}

impl Cursor {
    pub async fn load(from: impl PgExecutor<'_>, receiver: &str) -> sqlx::Result<Self> {
        let query = sqlx::query("SELECT * FROM deliveries WHERE receiver = $1").bind(receiver);
        Self::of(&query.fetch_one(from).await?)
    }

    fn of(row: &PgRow) -> sqlx::Result<Self> {
        let time = |column| row.try_get(column).map(|millis: Option<i64>| millis.map(Time));
        Ok(Self {
            next_index: row.try_get::<i64, _>("next_index")?.try_into().unwrap_or(0),
            reminded: time("reminded_ms")?.unwrap_or_default(),
            delivered: time("delivered_ms")?,
            attempts: row.try_get::<i32, _>("attempts")?.try_into().unwrap_or(0),
            retry_at: time("retry_ms")?,
            problem: row.try_get("problem")?,
        })
    }

    pub fn note_success(&mut self, now: Time) {
        (self.delivered, self.attempts, self.retry_at, self.problem) = (Some(now), 0, None, None);
    }

    pub fn note_failure(&mut self, now: Time, problem: &str) {
        let wait = Period(BACK_OFF_FIRST.0 << self.attempts.min(16)).min(BACK_OFF_MAX);
        (self.attempts, self.retry_at) = (self.attempts.saturating_add(1), Some(now + wait));
        let plain = problem.chars().filter(|it| !it.is_control());
        self.problem = Some(plain.take(PROBLEM_CHARS_MAX).collect());
    }
}

/// A start ends any back-off, since the settings may have been corrected.
pub async fn enrol(ledger: &Ledger, receiver: &str, first: u64) -> sqlx::Result<()> {
    let insert = sqlx::query(
        "INSERT INTO deliveries (receiver, next_index, reminded_ms) VALUES ($1, $2, $3)
         ON CONFLICT (receiver) DO UPDATE SET retry_ms = NULL",
    );
    let insert = insert.bind(receiver).bind(first as i64).bind(ledger.now().0);
    insert.execute(ledger.pool()).await.map(drop)
}

/// Ends every receiver's back-off.
pub async fn retry_now(ledger: &Ledger) -> Result<(), Fault> {
    sqlx::query("UPDATE deliveries SET retry_ms = NULL").execute(ledger.pool()).await?;
    Ok(())
}

/// What the database says that witnesses cosigned. None of it has been checked.
pub async fn cosigned_checkpoints(ledger: &Ledger) -> Result<Vec<String>, Fault> {
    let query = sqlx::query_scalar("SELECT cosigned FROM deliveries WHERE cosigned IS NOT NULL");
    Ok(query.fetch_all(ledger.pool()).await?)
}

/// The cursor moves only on the connection that holds the lock, so a replica that has lost its
/// turn cannot move it.
pub struct Turn {
    connection: PgConnection,
    receiver: String,
    pub cursor: Cursor,
}

impl Turn {
    pub async fn wait_for(ledger: &Ledger, receiver: &str) -> sqlx::Result<Self> {
        let mut connection = PgConnection::connect_with(&ledger.pool().connect_options()).await?;
        // A frozen replica loses its turn. A cursor that a crash sets back only repeats a message,
        // which is not worth a wait for the disk that the ledger needs.
        sqlx::query(
            "SELECT set_config('idle_session_timeout', '60s', false),
                    set_config('synchronous_commit', 'off', false)",
        )
        .execute(&mut connection)
        .await?;
        let take = || sqlx::query_scalar("SELECT pg_try_advisory_lock(7411, hashtext($1))");
        while !take().bind(receiver).fetch_one(&mut connection).await? {
            tokio::time::sleep(ASK_EVERY).await;
        }
        Ok(Self { connection, receiver: receiver.to_owned(), cursor: Cursor::default() })
    }

    pub async fn reload(&mut self) -> sqlx::Result<()> {
        self.cursor = Cursor::load(&mut self.connection, &self.receiver).await?;
        Ok(())
    }

    pub async fn save(&mut self) -> sqlx::Result<()> {
        let Cursor { next_index, reminded, delivered, attempts, retry_at, problem } = &self.cursor;
        sqlx::query(
            "UPDATE deliveries SET next_index = $2, reminded_ms = $3, delivered_ms = $4,
                 attempts = $5, retry_ms = $6, problem = $7
             WHERE receiver = $1",
        )
        .bind(&self.receiver)
        .bind(*next_index as i64)
        .bind(reminded.0)
        .bind(delivered.map(|time| time.0))
        .bind(i32::try_from(*attempts).unwrap_or(i32::MAX))
        .bind(retry_at.map(|time| time.0))
        .bind(problem)
        .execute(&mut self.connection)
        .await
        .map(drop)
    }

    pub async fn keep_cosigned(&mut self, note: &str) -> sqlx::Result<()> {
        let update = sqlx::query("UPDATE deliveries SET cosigned = $2 WHERE receiver = $1");
        update.bind(&self.receiver).bind(note).execute(&mut self.connection).await.map(drop)
    }
}

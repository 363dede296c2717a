//! The turn that lets one replica at a time move a receiver's cursor on.

use std::time::Duration;

use countersign_aggregates::Period;
use sqlx::{Connection, PgConnection};

use crate::{
    audit::feed::cursor::{self, Cursor, Over, StoredCursor},
    ledger::{Fault, Ledger, store::Lock},
};

const BACK_OFF_FIRST: Period = Period::seconds(5);
const BACK_OFF_MAX: Period = Period::hours(1);
const ASK_EVERY: Duration = Duration::from_secs(1);
const PROBLEM_CHARS_MAX: usize = 500;

/// The cursor moves only on the connection that holds the lock, so a replica that has lost its
/// turn cannot move it.
pub struct Turn {
    ledger: Ledger,
    connection: PgConnection,
    receiver: String,
    pub cursor: Cursor,
}

impl Turn {
    pub async fn wait_for(ledger: &Ledger, receiver: &str) -> Result<Self, Fault> {
        let mut connection = PgConnection::connect_with(&ledger.pool().connect_options()).await?;
        // A frozen replica loses its turn. A cursor that a crash sets back only repeats a message,
        // which is not worth a wait for the disk that the ledger needs.
        sqlx::query(
            "SELECT set_config('idle_session_timeout', '60s', false),
                    set_config('synchronous_commit', 'off', false)",
        )
        .execute(&mut connection)
        .await?;
        let take = || {
            sqlx::query_scalar("SELECT pg_try_advisory_lock($1, hashtext($2))")
                .bind(Lock::Delivery as i32)
        };
        while !take().bind(receiver).fetch_one(&mut connection).await? {
            tokio::time::sleep(ASK_EVERY).await;
        }
        let cursor = match Cursor::load(ledger, receiver).await? {
            Some(cursor) => cursor,
            None => Cursor::first(&ledger.head()?.state, receiver),
        };
        Ok(Self { ledger: ledger.clone(), connection, receiver: receiver.to_owned(), cursor })
    }

    /// Others may only end a back-off. After any other change to the row, our own cursor stands.
    pub async fn reload(&mut self) -> Result<(), Fault> {
        let stored = StoredCursor::read(&mut self.connection, &self.receiver).await?;
        let stored = match stored {
            Some(stored) => stored.verified(&self.ledger).await?,
            None => None,
        };
        if stored.as_ref() == Some(&self.cursor) {
            return Ok(());
        }
        self.cursor.retry_at = None;
        if stored.as_ref() != Some(&self.cursor) {
            // This fails if the cause is a restore.
            self.ledger.sync().await?;
            let (damage, next) = (cursor::describe_damage(&self.receiver), self.cursor.next_index);
            tracing::error!("the database is damaged: {damage}; going on from event {next}");
            self.save().await?;
        }
        Ok(())
    }

    pub async fn save(&mut self) -> Result<(), Fault> {
        self.cursor.save(&self.ledger, &mut self.connection, &self.receiver, Over::Any).await
    }

    pub fn note_success(&mut self) {
        self.cursor.delivered = Some(self.ledger.now());
        self.forget_failures();
    }

    pub fn forget_failures(&mut self) {
        (self.cursor.attempts, self.cursor.retry_at, self.cursor.problem) = (0, None, None);
    }

    pub fn note_failure(&mut self, problem: &str) {
        let Cursor { attempts, retry_at, .. } = &mut self.cursor;
        let wait = Period(BACK_OFF_FIRST.0 << (*attempts).min(16)).min(BACK_OFF_MAX);
        (*attempts, *retry_at) = (attempts.saturating_add(1), Some(self.ledger.now() + wait));
        let plain = problem.chars().filter(|it| !it.is_control());
        self.cursor.problem = Some(plain.take(PROBLEM_CHARS_MAX).collect());
    }

    pub fn is_due(&self, every: Period) -> bool {
        self.cursor.delivered.is_none_or(|last| self.ledger.now() >= last + every)
    }
}

/// Ends every receiver's back-off.
pub async fn retry_now(ledger: &Ledger) -> Result<(), Fault> {
    for row in StoredCursor::all(ledger).await? {
        if let Some(cursor) = row.verified(ledger).await?.filter(|it| it.retry_at.is_some()) {
            let (ready, over) = (Cursor { retry_at: None, ..cursor }, Over::Unchanged(Some(&row)));
            ready.save(ledger, ledger.pool(), &row.receiver, over).await?;
        }
    }
    Ok(())
}

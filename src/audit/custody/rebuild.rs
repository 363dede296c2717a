//! Writes the projections again from the log, in place, while servers go on writing.

use indicatif::ProgressBar;
use sqlx::{AssertSqlSafe, PgConnection};

use super::{
    contents::{self, Erasures},
    replay::{BY_INDEX, GROUPS_AT_ONCE, Replay, Stretch},
    side_tables,
};
use crate::ledger::{
    Fault, Ledger,
    store::{self, Lock},
};

/// Returns how many events it read. Only the rows of live groups need the writers' turn, and each
/// turn takes few of them. It syncs during a turn, so this `ledger` must have no other writes.
pub async fn run(ledger: &Ledger, progress: &ProgressBar) -> Result<u64, Fault> {
    delete_outside_the_log(ledger).await?;
    let mut replay = Replay::default();
    write_the_past(ledger, &mut replay, progress).await?;
    for groups in replay.live_groups().chunks(GROUPS_AT_ONCE) {
        // Catching up first leaves little to read while the writers wait.
        ledger.projected().await?;
        let mut turn = ledger.take_turn().await?;
        write(&mut turn, &Stretch::of_live(&ledger.projected().await?.state, groups)).await?;
        sqlx::raw_sql("COMMIT").execute(&mut turn).await?;
    }
    // For the groups that ended before their turn came.
    write_the_past(ledger, &mut replay, progress).await?;
    let orphans = "DELETE FROM execution_state AS execution
        WHERE NOT EXISTS (SELECT FROM review_queue WHERE proposal = execution.proposal)";
    sqlx::query(orphans).execute(ledger.pool()).await?;
    side_tables::mend(ledger).await?;
    Ok(replay.state.size)
}

async fn delete_outside_the_log(ledger: &Ledger) -> Result<(), Fault> {
    let mut turn = ledger.take_turn().await?;
    let size = ledger.projected().await?.size() as i64;
    for (table, column) in BY_INDEX {
        let delete = format!("DELETE FROM {table} WHERE {column} < 0 OR {column} >= $1");
        sqlx::query(AssertSqlSafe(delete)).bind(size).execute(&mut turn).await?;
    }
    Ok(sqlx::raw_sql("COMMIT").execute(&mut turn).await.map(drop)?)
}

async fn write_the_past(
    ledger: &Ledger,
    replay: &mut Replay,
    progress: &ProgressBar,
) -> Result<(), Fault> {
    let chain = ledger.projected().await?;
    progress.set_length(chain.size());
    while let Some(stretch) = replay.next(ledger, &chain).await? {
        let mut transaction = ledger.pool().begin().await?;
        // Two rebuilds take turns.
        let turn = sqlx::query("SELECT pg_advisory_xact_lock($1)").bind(Lock::Rebuild as i64);
        turn.execute(&mut *transaction).await?;
        write(&mut transaction, &stretch).await?;
        transaction.commit().await?;
        let erasures = Erasures::after(ledger, &chain, &stretch.events).await?;
        let bare =
            stretch.events.iter().filter(|it| it.content.is_none() || erasures.of(it).is_some());
        contents::delete(ledger, bare.collect()).await?;
        progress.set_position(replay.state.size);
    }
    Ok(())
}

async fn write(connection: &mut PgConnection, stretch: &Stretch) -> sqlx::Result<()> {
    stretch.bind(include_str!("clear.sql")).execute(&mut *connection).await?;
    store::project(connection, &stretch.rows).await
}

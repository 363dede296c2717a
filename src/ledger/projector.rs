//! The task that writes the projections, a moment after the log, so that no commit waits for them.

use std::{sync::Arc, time::Duration};

use countersign_projections::Rows;
use sqlx::{PgConnection, PgPool};
use tokio::{
    sync::{mpsc, oneshot, watch},
    time::timeout,
};

use super::{
    Fault, Head,
    backlog::Backlog,
    snapshot::Snapshots,
    store::{self, Lock, in_time},
};
use crate::proof::chain::Chain;

/// Unless someone is about to read the tables.
const PROJECT_EVERY: Duration = Duration::from_millis(250);

/// Asks the projector not to wait.
#[derive(Clone)]
pub struct Prompter(mpsc::UnboundedSender<oneshot::Sender<Result<(), Fault>>>);

pub struct Projector {
    pub pool: PgPool,
    pub backlog: Arc<Backlog>,
    pub head: watch::Receiver<Head>,
    pub snapshots: Snapshots,
    /// Absent until it is first needed, and after any fault.
    pub connection: Option<PgConnection>,
}

impl Prompter {
    /// Returns once the projections have the rows of every chain that this process has given out.
    pub async fn project(&self) -> Result<(), Fault> {
        let (answer, answered) = oneshot::channel();
        drop(self.0.send(answer));
        answered.await.map_err(|_| Fault::unavailable("the ledger is closed"))?
    }
}

impl Projector {
    /// It runs until its prompters are dropped.
    pub fn spawn(mut self) -> Prompter {
        let (prompter, mut prompts) = mpsc::unbounded_channel::<oneshot::Sender<_>>();
        tokio::spawn(async move {
            let (mut waiting, mut failing) = (Vec::new(), false);
            while timeout(PROJECT_EVERY, prompts.recv_many(&mut waiting, usize::MAX)).await != Ok(0)
            {
                let projected = self.project().await;
                if let (Err(fault @ Fault::Unavailable(_)), false) = (&projected, failing) {
                    tracing::warn!("the projections are behind the log: {fault}");
                }
                failing = projected.is_err();
                waiting.drain(..).for_each(|answer| drop(answer.send(projected.clone())));
            }
        });
        Prompter(prompter)
    }

    async fn project(&mut self) -> Result<(), Fault> {
        let chain = self.head.borrow().clone()?;
        in_time(self.write(&chain)).await?;
        self.backlog.forget_before(chain.size());
        // Only now, since a start-up could not write the rows of events that a snapshot covers.
        self.snapshots.keep_up(&chain);
        Ok(())
    }

    /// Writes the rows of those events that the audit trail lacks. Processes take turns, and each
    /// writes all that is missing, so an older status never replaces a newer one.
    async fn write(&mut self, chain: &Chain) -> Result<(), Fault> {
        let steps = self.backlog.before(chain.size());
        let Some(first) = steps.first().map(|step| step.event.index) else { return Ok(()) };
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => store::connect_writer(&self.pool).await?,
        };
        store::take_turn(&mut connection, Lock::Projection).await?;
        // The log is asked too, since a restore may have taken these events away.
        let present = sqlx::query_scalar(
            r"SELECT array(SELECT index FROM audit_trail WHERE index BETWEEN $1 AND $2 ORDER BY index)
              FROM events WHERE index = $2 AND sha256('\x00'::bytea || entry) = $3",
        );
        let present =
            present.bind(first as i64).bind(chain.size() as i64 - 1).bind(chain.tree.last_leaf().0);
        let present: Option<Vec<i64>> = present.fetch_optional(&mut connection).await?;
        let present = present.ok_or_else(|| Fault::unavailable("the database has lost events"))?;
        let missing = steps.iter().map(|step| &**step);
        let rows: Rows =
            missing.filter(|it| present.binary_search(&(it.event.index as i64)).is_err()).collect();
        if !rows.trail.is_empty() {
            store::project(&mut connection, &rows).await?;
        }
        sqlx::raw_sql("COMMIT").execute(&mut connection).await?;
        self.connection = Some(connection);
        Ok(())
    }
}

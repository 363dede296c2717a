//! The one task in a process that appends. It commits whatever queued during its last commit,
//! with no timer, and answers callers only afterwards.

use std::{sync::Arc, time::Duration};

use countersign_aggregates::Intent;
use sqlx::{PgConnection, PgPool};
use tokio::{
    sync::{mpsc, oneshot, watch},
    task::{JoinError, JoinSet},
    time::{Instant, MissedTickBehavior, interval, sleep, timeout},
};

use super::{
    Clock, Decision, Entry, Fault, Head, Recorded,
    batch::Staged,
    follower::Follower,
    keys::Keys,
    mooring::{Attempt, Mooring},
    projector::Prompter,
    store::{self, Appended, Lock, STATEMENT_WITHIN, in_time},
};

pub const QUEUE_DEPTH: usize = 4096;
const BATCH_ENTRIES_MAX: usize = 1024;
const BATCH_BYTES_MAX: usize = 32 << 20;
const LOOK_EVERY: Duration = Duration::from_millis(100);
const MOOR_EVERY: Duration = Duration::from_secs(1);
/// After meeting another writer, how long to take turns with it and not race.
const TAKE_TURNS_FOR: Duration = Duration::from_millis(500);
const SETTLE_WITHIN: Duration = Duration::from_secs(20);

pub struct Submission {
    pub entries: Vec<Entry>,
    pub answer: Caller,
}

type Caller = oneshot::Sender<Result<Vec<Decision>, Fault>>;
type Answers = Vec<(Caller, Vec<Decision>)>;
/// A try at moving the anchor, and the answers that still wait for that.
type Anchoring = (Result<Attempt, Fault>, Answers);

pub struct Writer {
    pub log: Follower,
    pub keys: Arc<Keys>,
    pub clock: Clock,
    pub pool: PgPool,
    pub mooring: Mooring,
    /// At most one, for the last batch. It runs while the next batch commits.
    pub anchoring: JoinSet<Anchoring>,
    pub projector: Prompter,
    pub head: watch::Sender<Head>,
    /// Absent after any fault, so that no half-finished exchange is ever resumed.
    pub connection: Option<PgConnection>,
    pub takes_turns_until: Instant,
    /// From a failure to read or move the anchor until the next success.
    pub anchor_is_down: bool,
}

impl Writer {
    pub async fn run(mut self, mut queue: mpsc::Receiver<Submission>) {
        let (mut look, mut moor) = (interval(LOOK_EVERY), interval(MOOR_EVERY));
        look.set_missed_tick_behavior(MissedTickBehavior::Delay);
        moor.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                first = queue.recv() => match first {
                    Some(first) => {
                        self.serve(gather(first, &mut queue)).await;
                        look.reset();
                    }
                    None => return,
                },
                Some(ended) = self.anchoring.join_next() => self.end_anchoring(ended).await,
                _ = look.tick() => self.serve(Vec::new()).await,
                _ = moor.tick() => {
                    let moored = self.moor().await;
                    drop(self.publish(moored));
                }
            }
        }
    }

    async fn serve(&mut self, batch: Vec<Submission>) {
        if let Some(ended) = self.anchoring.try_join_next() {
            self.end_anchoring(ended).await;
        } else if Instant::now() < self.takes_turns_until {
            // One try seldom does beside another writer, and the wait for a turn can be long.
            self.await_anchoring().await;
        }
        let committed = self.commit(&batch).await;
        let committed = self.publish(committed);
        // No answer overtakes the anchoring of an earlier batch, on which it may rest.
        self.await_anchoring().await;
        let decisions = match committed.and_then(|it| self.require_running().map(|()| it)) {
            Ok(decisions) => decisions,
            Err(fault) => {
                return batch.into_iter().for_each(|it| drop(it.answer.send(Err(fault.clone()))));
            }
        };
        let mut answers: Answers = batch.into_iter().map(|it| it.answer).zip(decisions).collect();
        let needs_anchor = |it: &Recorded| it.event.change.needs_anchor();
        let mut recorded = answers.iter().flat_map(|(_, decisions)| decisions).flatten();
        if !recorded.any(needs_anchor) || self.mooring.holds(&self.log.chain) {
            return give(answers, &Ok(()));
        }
        // A refusal waits too, since it may rest on an event that needs the anchor.
        let is_free = |it: &Decision| it.as_ref().is_ok_and(|it| !needs_anchor(it));
        let attempt = self.mooring.attempt(&self.log.chain, &self.keys);
        let free = answers.extract_if(.., |(_, it)| !it.is_empty() && it.iter().all(is_free));
        let free: Answers = free.collect();
        self.anchoring.spawn(async move {
            let attempt = attempt.await;
            if attempt.as_ref().is_ok_and(Attempt::is_done) {
                give(std::mem::take(&mut answers), &Ok(()));
            }
            (attempt, answers)
        });
        give(free, &Ok(()));
    }

    async fn await_anchoring(&mut self) {
        if let Some(ended) = self.anchoring.join_next().await {
            self.end_anchoring(ended).await;
        }
    }

    async fn end_anchoring(&mut self, ended: Result<Anchoring, JoinError>) {
        let Ok((attempt, answers)) = ended else { return };
        let anchored = self.conclude(attempt).await;
        give(answers, &self.publish(anchored));
    }

    /// Shows readers the chain as it now is, or that the ledger has stopped.
    fn publish<T>(&mut self, result: Result<T, Fault>) -> Result<T, Fault> {
        self.head.send_if_modified(|head| {
            let next = match (&*head, &result) {
                (Err(_), _) => return false,
                (_, Err(fault @ Fault::Stopped(_))) => {
                    tracing::error!("{fault}");
                    Err(fault.clone())
                }
                (Ok(shown), _) if shown.size() == self.log.chain.size() => return false,
                _ => Ok(self.log.chain.clone()),
            };
            *head = next;
            true
        });
        result
    }

    fn require_running(&self) -> Result<(), Fault> {
        self.head.borrow().as_ref().map(drop).map_err(Fault::clone)
    }

    async fn connection(&mut self) -> Result<PgConnection, Fault> {
        self.require_running()?;
        match self.connection.take() {
            Some(connection) => Ok(connection),
            None => store::connect_writer(&self.pool).await,
        }
    }

    /// Brings the anchor up to the events that did not have to wait for it.
    async fn moor(&mut self) -> Result<(), Fault> {
        self.await_anchoring().await;
        let mut connection = self.connection().await?;
        let checked = in_time(self.mooring.check(&mut self.log, &mut connection)).await;
        self.anchor_is_down = checked.is_err();
        checked?;
        self.connection = Some(connection);
        if self.mooring.holds(&self.log.chain) {
            return Ok(());
        }
        self.conclude(self.mooring.attempt(&self.log.chain, &self.keys).await).await
    }

    async fn conclude(&mut self, attempt: Result<Attempt, Fault>) -> Result<(), Fault> {
        self.anchor_is_down |= attempt.is_err();
        let (attempt, mut connection) = (attempt?, self.connection().await?);
        let concluded = self.mooring.conclude(attempt, &mut self.log, &mut connection, &self.keys);
        let concluded = in_time(concluded).await;
        self.anchor_is_down |= concluded.is_err();
        concluded.map(|()| self.connection = Some(connection))
    }

    async fn commit(&mut self, batch: &[Submission]) -> Result<Vec<Vec<Decision>>, Fault> {
        // A start that cannot be anchored is never sent, and would end as `unknown` for nothing.
        let mut entries = batch.iter().flat_map(|submission| &submission.entries);
        if self.anchor_is_down && entries.any(|it| matches!(it.command.intent, Intent::Start(_))) {
            self.moor().await?;
        }
        let wants_to_write = batch.iter().any(|submission| !submission.entries.is_empty());
        if wants_to_write && self.log.backlog.is_full() {
            self.projector.project().await?;
        }
        let mut connection = self.connection().await?;
        let decisions = loop {
            let takes_turn = wants_to_write && Instant::now() < self.takes_turns_until;
            if takes_turn {
                in_time(async { Ok(store::take_turn(&mut connection, Lock::Append).await?) })
                    .await?;
                self.catch_up(&mut connection).await?;
            }
            let (staged, decisions) = self.stage(batch).await?;
            if staged.entries.is_empty() {
                // A refusal counts only if it was decided on the whole log.
                let moved = self.catch_up(&mut connection).await?;
                end_turn(&mut connection, takes_turn).await?;
                if !(moved && wants_to_write) {
                    break decisions;
                }
            } else if self.append(&mut connection, &staged, takes_turn).await? {
                self.log.take_own(staged);
                break decisions;
            } else if !self.catch_up(&mut connection).await? {
                return Err(Fault::Damaged(
                    "a table holds a row for an event that is not in the log".into(),
                ));
            }
        };
        self.connection = Some(connection);
        Ok(decisions)
    }

    async fn catch_up(&mut self, connection: &mut PgConnection) -> Result<bool, Fault> {
        let moved = in_time(self.log.catch_up(connection)).await?;
        if moved {
            self.takes_turns_until = Instant::now() + TAKE_TURNS_FOR;
        }
        Ok(moved)
    }

    async fn stage(&self, batch: &[Submission]) -> Result<(Staged, Vec<Vec<Decision>>), Fault> {
        let (mut staged, now) = (Staged::on(&self.log.chain), self.clock.now());
        let mut all = Vec::with_capacity(batch.len());
        for submission in batch {
            let mut decisions = Vec::with_capacity(submission.entries.len());
            for entry in &submission.entries {
                decisions.push(staged.add(entry, now, &self.keys).await?);
            }
            all.push(decisions);
        }
        Ok((staged, all))
    }

    /// Whether the batch is now in the log. If not, another writer came first.
    #[tracing::instrument(target = "telemetry", name = "commit", skip_all)]
    async fn append(
        &self,
        connection: &mut PgConnection,
        staged: &Staged,
        has_turn: bool,
    ) -> Result<bool, Fault> {
        let attempt = async {
            let appended = store::append(connection, staged).await?;
            end_turn(connection, has_turn).await.map(|()| appended)
        };
        let unclear = match timeout(STATEMENT_WITHIN, attempt).await {
            Ok(Ok(Appended::Done)) => return Ok(true),
            Ok(Ok(Appended::HeadMoved)) => return Ok(false),
            Ok(Ok(Appended::ClocksDisagree)) => return Err(clocks_disagree()),
            // Bad data, no room or no right: Postgres has rolled it back.
            Ok(Err(error))
                if ["22", "42", "53"].iter().any(|it| store::code(&error).starts_with(it)) =>
            {
                return Err(error.into());
            }
            Ok(Err(error)) => error.into(),
            Err(_) => Fault::unavailable("Postgres did not answer"),
        };
        let deadline = Instant::now() + SETTLE_WITHIN;
        while Instant::now() < deadline {
            if let Ok((fresh, landed)) = in_time(self.settle(staged)).await {
                *connection = fresh;
                return Ok(landed);
            }
            sleep(LOOK_EVERY).await;
        }
        Err(unclear)
    }

    /// Offers the same bytes again after an unclear commit. That waits out the first attempt if
    /// it is still under way, and takes its place if it has yet to arrive, so only one can land.
    async fn settle(&self, staged: &Staged) -> Result<(PgConnection, bool), Fault> {
        let mut connection = store::connect_writer(&self.pool).await?;
        if let Appended::ClocksDisagree = store::append(&mut connection, staged).await? {
            return Err(clocks_disagree());
        }
        let end = staged.after.size();
        let found = store::entries(&mut connection, end - 1..end).await?;
        Ok((connection, found.last() == staged.entries.last()))
    }
}

fn give(answers: Answers, anchored: &Result<(), Fault>) {
    for (caller, decisions) in answers {
        drop(caller.send(anchored.clone().map(|()| decisions)));
    }
}

fn gather(first: Submission, queue: &mut mpsc::Receiver<Submission>) -> Vec<Submission> {
    let weigh = |submission: &Submission| -> usize {
        submission.entries.iter().flat_map(|entry| &entry.sealed).map(|it| it.sealed.len()).sum()
    };
    let (mut entries, mut bytes) = (first.entries.len(), weigh(&first));
    let mut batch = vec![first];
    // Mere looks at the log cost a batch nothing, so any number of them share one.
    while batch.len() < QUEUE_DEPTH
        && entries < BATCH_ENTRIES_MAX
        && bytes < BATCH_BYTES_MAX
        && let Ok(next) = queue.try_recv()
    {
        entries += next.entries.len();
        bytes += weigh(&next);
        batch.push(next);
    }
    batch
}

async fn end_turn(connection: &mut PgConnection, has_turn: bool) -> sqlx::Result<()> {
    if has_turn {
        sqlx::raw_sql("COMMIT").execute(connection).await?;
    }
    Ok(())
}

fn clocks_disagree() -> Fault {
    Fault::unavailable("this host's clock and Postgres's differ by more than 30 seconds")
}

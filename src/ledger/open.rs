//! Creates a ledger, opens one, and recovers one whose database was restored.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Context, bail};
use countersign_aggregates::{
    Actor, RULES_VERSION, State,
    control::{self, ControlChange, Source},
    group::GroupChange,
};
use sqlx::{PgConnection, PgPool};
use tokio::{
    sync::{mpsc, watch},
    time::Instant,
};

use super::{
    Clock, Entry, Fault, Ledger, Shared,
    anchor::Anchor,
    backlog::Backlog,
    batch::Staged,
    follower::Follower,
    keys::Keys,
    mooring::{self, Mooring},
    new_id,
    projector::Projector,
    snapshot::Snapshots,
    store::{self, Appended, Lock},
    writer::{QUEUE_DEPTH, Writer},
};
use crate::proof::{chain::Chain, checkpoint::Checkpoint};

/// Where a ledger's three parts are.
#[derive(Clone)]
pub struct Location {
    pub database_url: String,
    pub keys_dir: PathBuf,
    /// A file's path, or a Postgres URL.
    pub anchor: String,
}

impl Location {
    /// The database with its tables made, whatever they hold.
    pub async fn connect(&self) -> Result<PgPool, Fault> {
        store::connect(&self.database_url).await
    }

    pub async fn anchor(&self, keys: &Keys) -> Result<Anchor, Fault> {
        Anchor::at(&self.anchor, keys.lookup_fingerprint().to_string()).await
    }
}

pub struct Recovery {
    pub origin: String,
    /// How many events the database held.
    pub found: u64,
    /// How many the anchor had seen, if it could be read.
    pub anchored: Option<u64>,
    pub events_lost: bool,
    pub groups_ended: usize,
}

/// A verified chain that has not yet been compared with the anchor.
struct Unmoored {
    pool: PgPool,
    connection: PgConnection,
    keys: Arc<Keys>,
    anchor: Anchor,
    snapshots: Snapshots,
    log: Follower,
}

impl Unmoored {
    async fn read(at: &Location, pool: PgPool) -> anyhow::Result<Self> {
        let keys = Arc::new(Keys::load(&at.keys_dir)?);
        let anchor = at.anchor(&keys).await?;
        let mut connection = store::connect_writer(&pool).await?;
        let (snapshots, chain) = Snapshots::load(&pool, &keys).await?;
        let projected = "SELECT coalesce(max(index) + 1, 0) FROM audit_trail
            WHERE index <= (SELECT max(index) FROM events)";
        let projected: i64 = sqlx::query_scalar(projected).fetch_one(&mut connection).await?;
        let backlog = Backlog::starting_at(projected.max(0) as u64).into();
        let mut log = Follower { chain: chain.into(), backlog };
        log.catch_up(&mut connection).await?;
        let chain = &log.chain;
        if chain.size() > 0 {
            let control = &chain.state.control;
            keys.signing(control.key)?;
            // Anyone can sign a log of their own that ends by naming our key, but not begin ours.
            let ours = keys.vouch_for_first_key(control.first_key) == control.lookup;
            anyhow::ensure!(ours, "the keys in {} are not this ledger's", at.keys_dir.display());
            // With a wrong master key, new contents would be sealed where nobody else can read them.
            let newest = "SELECT wrapped_key FROM contents ORDER BY index DESC LIMIT 64";
            let samples = sqlx::query_scalar(newest).fetch_all(&mut connection).await?;
            keys.require_master(chain.state.custody.master_key, &samples)?;
        }
        Ok(Self { pool, connection, keys, anchor, snapshots, log })
    }

    /// Appends with no regard to the anchor, which the caller then sets.
    async fn append(&mut self, entries: Vec<Entry>, clock: &Clock) -> anyhow::Result<()> {
        let mut staged = Staged::on(&self.log.chain);
        for entry in &entries {
            staged.add(entry, clock.now(), &self.keys).await??;
        }
        match store::append(&mut self.connection, &staged).await? {
            Appended::Done => self.log.take_own(staged),
            Appended::HeadMoved => bail!("another process is writing to this ledger; try again"),
            Appended::ClocksDisagree => bail!("this host's clock and Postgres's disagree"),
        }
        Ok(())
    }

    async fn reset_anchor(&self) -> anyhow::Result<()> {
        let key = self.keys.signing(self.log.chain.state.control.key)?;
        Ok(self.anchor.reset(&self.log.chain.checkpoint().sign(&key)).await?)
    }
}

fn new_origin() -> String {
    format!("countersign/{}", new_id())
}

/// A project's actions are accepted unreviewed when it is first seen. If that moment was lost,
/// a second one would let in whatever has been pushed since.
fn marked_as_seen(state: &State, projects: &[&str]) -> Vec<Entry> {
    let source = Source::File(state.control.file.unwrap_or_default());
    let unseen = projects.iter().filter(|name| !state.control.actions.contains_key(**name));
    let nothing = unseen.map(|&name| ControlChange::ActionsAccepted {
        upstream: name.into(),
        actions: Default::default(),
        source,
    });
    nothing.map(|change| Entry::new(Actor::Operator, control::STREAM, change)).collect()
}

impl Ledger {
    /// A transaction that keeps every writer out until it ends, or has been idle for a moment.
    pub async fn take_turn(&self) -> Result<PgConnection, Fault> {
        let mut connection = store::connect_writer(self.pool()).await?;
        store::take_turn(&mut connection, Lock::Append).await?;
        Ok(connection)
    }

    /// Makes the keys, the first event and the anchor. False if the database has a ledger already.
    pub async fn create(at: &Location, clock: &Clock) -> anyhow::Result<bool> {
        let pool = at.connect().await?;
        if sqlx::query_scalar("SELECT EXISTS (SELECT FROM events)").fetch_one(&pool).await? {
            return Ok(false);
        }
        // Before any key is made, since a new one would stand in the way of a restore.
        let ours = Keys::load(&at.keys_dir).map(|keys| keys.lookup_fingerprint().to_string());
        let anchor = Anchor::at(&at.anchor, ours.unwrap_or_default()).await?;
        let anchored = anchor.read().await?.map(|note| Checkpoint::parse_unverified(&note));
        if anchored.is_some_and(|found| !found.is_ok_and(|checkpoint| checkpoint.size == 0)) {
            bail!(
                "the database is empty, but the anchor belongs to a ledger. Restore that ledger's \
                 database, or name another anchor for a new one"
            );
        }
        let key = Keys::create(&at.keys_dir)?;
        let mut new = Unmoored::read(at, pool).await?;
        // The anchor comes first, so that a crash here leaves something that can be opened.
        let origin = new_origin();
        let empty = Checkpoint { origin: origin.clone(), ..Chain::default().checkpoint() };
        new.anchor.reset(&empty.sign(&*new.keys.signing(key)?)).await?;
        let lookup = new.keys.vouch_for_first_key(key);
        let opened = ControlChange::LedgerOpened { origin, key, lookup, rules: RULES_VERSION };
        new.append(vec![Entry::new(Actor::Operator, control::STREAM, opened)], clock).await?;
        Ok(true)
    }

    pub async fn open(at: &Location, clock: Clock) -> anyhow::Result<Self> {
        let pool = at.connect().await?;
        let Unmoored { pool, mut connection, keys, anchor, snapshots, mut log } =
            Unmoored::read(at, pool).await?;
        let mut mooring = Mooring::new(anchor.clone());
        mooring.check(&mut log, &mut connection).await?;
        anyhow::ensure!(log.chain.size() > 0, "there is no ledger yet; run `countersign init`");
        let (publisher, head) = watch::channel(Ok(log.chain.clone()));
        let (queue, submissions) = mpsc::channel(QUEUE_DEPTH);
        let backlog = log.backlog.clone();
        let projector = Projector {
            pool: pool.clone(),
            backlog: backlog.clone(),
            head: head.clone(),
            snapshots,
            connection: None,
        };
        let projector = projector.spawn();
        let writer = Writer {
            log,
            keys: keys.clone(),
            clock: clock.clone(),
            pool: pool.clone(),
            mooring,
            anchoring: Default::default(),
            projector: projector.clone(),
            head: publisher,
            connection: Some(connection),
            takes_turns_until: Instant::now(),
            anchor_is_down: false,
        };
        tokio::spawn(writer.run(submissions));
        let caches = Default::default();
        Ok(Self(Arc::new(Shared {
            keys,
            clock,
            pool,
            anchor,
            head,
            queue,
            backlog,
            projector,
            caches,
        })))
    }

    /// Accepts the database as it is: opens a new epoch, ends all access, ends every open
    /// proposal and stops writes. `projects` are those in the operator's file.
    pub async fn recover(
        at: &Location,
        clock: &Clock,
        reason: &impl serde::Serialize,
        projects: &[&str],
    ) -> anyhow::Result<Recovery> {
        let mut ledger = Unmoored::read(at, at.connect().await?).await?;
        let chain = ledger.log.chain.clone();
        anyhow::ensure!(chain.size() > 0, "the database holds no ledger; restore a backup first");
        let anchored =
            ledger.anchor.read().await?.and_then(|it| Checkpoint::parse_unverified(&it).ok());
        let events_lost = match &anchored {
            Some(it) => {
                mooring::root_at(&chain, it.size, &mut ledger.connection).await? != Some(it.root)
            }
            None => true,
        };
        let head = |Checkpoint { origin, size, root }| control::Head { origin, size, root };
        let (origin, anchored_size) = (new_origin(), anchored.as_ref().map(|it| it.size));
        let recovered = ControlChange::LedgerRecovered {
            origin: origin.clone(),
            found: head(chain.checkpoint()),
            anchored: anchored.map(head),
        };
        let reason =
            ledger.keys.seal(chain.state.custody.master_key, &serde_json::to_vec(reason)?)?;
        let mut entries =
            vec![Entry::new(Actor::Operator, control::STREAM, recovered).with(Arc::new(reason))];
        let open = chain.state.groups.iter().filter(|group| group.is_open());
        entries.extend(
            open.map(|it| {
                Entry::new(Actor::Operator, it.id, GroupChange::Abandoned { events_lost })
            }),
        );
        let groups_ended = entries.len() - 1;
        if events_lost {
            entries.extend(marked_as_seen(&chain.state, projects));
        }
        ledger.append(entries, clock).await?;
        ledger
            .reset_anchor()
            .await
            .context("the new epoch is recorded, but not anchored; run this again")?;
        Ok(Recovery {
            origin,
            found: chain.size(),
            anchored: anchored_size,
            events_lost,
            groups_ended,
        })
    }
}

//! Reads the past from a database that is not trusted. An entry must be in our tree, and contents
//! must match their leaf.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use countersign_aggregates::{ContentRef, Event, Hash, Id, State, compact_json, policy::Policy};
use quick_cache::{Weighter, sync::Cache};
use serde::{Serialize, de::DeserializeOwned};
use sqlx::PgExecutor;

use super::{
    Fault, Ledger,
    keys::{Opened, Sealed},
    snapshot, store,
};
use crate::proof::{chain::Chain, leaf, tiles::WIDTH, tree::leaf_hash};

const CACHE_BYTES: u64 = 8 << 20;
/// Of 8 kB each.
const BUNDLES_CACHED: usize = 256;

pub struct Caches {
    /// By commitment. It spares a query for names and for requests about to be sent.
    contents: Cache<Hash, Arc<[u8]>, ByLength>,
    /// The leaf hashes of full bundles, which never change.
    leaves: Cache<u64, Vec<Hash>>,
}

#[derive(Clone)]
struct ByLength;

impl Weighter<Hash, Arc<[u8]>> for ByLength {
    fn weight(&self, _: &Hash, contents: &Arc<[u8]>) -> u64 {
        contents.len() as u64 + 256
    }
}

impl Default for Caches {
    fn default() -> Self {
        Self {
            contents: Cache::with_weighter(4096, CACHE_BYTES, ByLength),
            leaves: Cache::new(BUNDLES_CACHED),
        }
    }
}

pub async fn verified_leaves(
    chain: &Chain,
    bundle: u64,
    from: impl PgExecutor<'_>,
) -> Result<Vec<Hash>, Fault> {
    if let Some(leaves) = chain.tree.leaves_in_memory(bundle) {
        return Ok(leaves.to_vec());
    }
    let first = bundle * WIDTH as u64;
    let range = first..first + WIDTH as u64;
    let leaves = store::leaf_hashes(from, range.clone()).await?;
    if !chain.tree.vouches_for(bundle, &leaves) {
        return Err(Fault::Damaged(format!(
            "one of events {first} to {} was changed",
            range.end - 1
        )));
    }
    Ok(leaves)
}

impl Ledger {
    /// The leaf hashes of one bundle of the chain.
    pub async fn leaves(&self, chain: &Chain, bundle: u64) -> Result<Vec<Hash>, Fault> {
        let read = verified_leaves(chain, bundle, self.pool());
        match chain.tree.leaves_in_memory(bundle) {
            None if bundle < chain.size() / WIDTH as u64 => {
                self.0.caches.leaves.get_or_insert_async(&bundle, read).await
            }
            _ => read.await,
        }
    }

    /// The events of these streams that the audit trail lists, in order. Each is certainly in the
    /// chain; whether they are all is for the caller to judge by their versions.
    pub async fn streams(
        &self,
        chain: &Chain,
        streams: &[Id],
    ) -> Result<HashMap<Id, Vec<Event>>, Fault> {
        if streams.is_empty() {
            return Ok(HashMap::new());
        }
        let mut streams = streams.to_vec();
        streams.sort_unstable();
        // The backlog comes first: an event leaves it only once the trail has its row.
        let newest = self.0.backlog.events_of(&streams, chain.size());
        // `+ 0` keeps a planner that has no statistics yet from walking the primary key.
        let rows = sqlx::query_as(
            "SELECT index, entry FROM audit_trail JOIN events USING (index)
             WHERE stream = ANY ($1) AND index + 0 < $2",
        );
        let rows = rows.bind(streams).bind(chain.size() as i64).fetch_all(self.pool()).await?;
        let all = self.verified(chain, rows).await?.into_iter().chain(newest);
        let in_order: BTreeMap<_, _> = all.map(|event| (event.index, event)).collect();
        let mut by_stream: HashMap<_, Vec<_>> = HashMap::new();
        for event in in_order.into_values() {
            by_stream.entry(event.stream).or_default().push(event);
        }
        Ok(by_stream)
    }

    /// The group that the review queue says holds this proposal.
    pub async fn group_of(&self, proposal: Id) -> Result<Option<Id>, Fault> {
        self.0.projector.project().await?;
        let found = sqlx::query_scalar("SELECT group_id FROM review_queue WHERE proposal = $1");
        Ok(found.bind(proposal).fetch_optional(self.pool()).await?)
    }

    /// The events of these rows of indexes and entries, in order, if the chain holds each.
    pub async fn verified(
        &self,
        chain: &Chain,
        rows: Vec<(i64, Vec<u8>)>,
    ) -> Result<Vec<Event>, Fault> {
        let rows: BTreeMap<_, _> =
            rows.into_iter().map(|(index, entry)| (index as u64, entry)).collect();
        let (mut events, mut held) = (Vec::new(), (u64::MAX, Vec::new()));
        for (index, entry) in rows {
            let bundle = index / WIDTH as u64;
            if held.0 != bundle && index < chain.size() {
                held = (bundle, self.leaves(chain, bundle).await?);
            }
            let genuine =
                held.0 == bundle && held.1.get(index as usize % WIDTH) == Some(&leaf_hash(&entry));
            let leaf = leaf::parse(&entry).ok().filter(|_| genuine);
            events.push(
                leaf.ok_or_else(|| Fault::Damaged(format!("event {index} was changed")))?.event,
            );
        }
        Ok(events)
    }

    /// The contents that the database still has, of those asked for.
    pub async fn open_contents(
        &self,
        wanted: &[ContentRef],
    ) -> Result<HashMap<u64, Opened>, Fault> {
        if wanted.is_empty() {
            return Ok(HashMap::new());
        }
        let commitments: HashMap<_, _> =
            wanted.iter().map(|it| (it.index as i64, it.commitment)).collect();
        let rows: Vec<(i64, Vec<u8>, Vec<u8>)> = sqlx::query_as(
            "SELECT index, wrapped_key, sealed FROM contents WHERE index = ANY ($1)",
        )
        .bind(commitments.keys().copied().collect::<Vec<_>>())
        .fetch_all(self.pool())
        .await?;
        let open = |(index, wrapped_key, sealed): (i64, Vec<u8>, Vec<u8>)| {
            let commitment = commitments.get(&index).copied();
            Ok((index as u64, self.open_row(index, commitment, &wrapped_key, &sealed)?))
        };
        rows.into_iter().map(open).collect()
    }

    /// Opens a row of contents, if it holds what its event committed to.
    pub fn open_row(
        &self,
        index: i64,
        commitment: Option<Hash>,
        wrapped_key: &[u8],
        sealed: &[u8],
    ) -> Result<Opened, Fault> {
        let opened = self.keys().open(wrapped_key, sealed).map_err(|fault| match fault {
            Fault::Damaged(cause) => Fault::Damaged(format!("event {index}: {cause}")),
            other => other,
        })?;
        if commitment != Some(leaf::commitment(&opened.salt, &opened.contents)) {
            return Err(Fault::Damaged(format!("event {index} has another event's contents")));
        }
        Ok(opened)
    }

    /// Contents that cannot have been erased, because live state names them.
    pub async fn live_content<T: DeserializeOwned>(&self, wanted: ContentRef) -> Result<T, Fault> {
        let contents = match self.0.caches.contents.get(&wanted.commitment) {
            Some(contents) => contents,
            None => {
                let opened = Box::pin(self.open_contents(&[wanted])).await?.remove(&wanted.index);
                let contents: Arc<[u8]> =
                    opened.ok_or_else(|| Fault::missing(wanted.index))?.contents.into();
                self.0.caches.contents.insert(wanted.commitment, contents.clone());
                contents
            }
        };
        parse_contents(wanted.index, &contents)
    }

    pub async fn active_policy(&self, state: &State) -> Result<Option<Policy>, Fault> {
        match state.control.policy {
            Some(policy) => self.live_content(policy).await.map(Some),
            None => Ok(None),
        }
    }

    /// As [`Self::seal`], for contents that [`Self::live_content`] will soon be asked for.
    pub fn seal_and_keep(&self, contents: &impl Serialize) -> Result<Arc<Sealed>, Fault> {
        let json = compact_json(contents);
        let sealed = self.seal_json(&json)?;
        self.0.caches.contents.insert(sealed.commitment, json.into());
        Ok(sealed)
    }

    /// Drops contents from memory once they have served.
    pub fn forget(&self, contents: ContentRef) {
        self.0.caches.contents.remove(&contents.commitment);
    }

    /// Drops all contents from memory, since any of them may have been erased.
    pub fn forget_all(&self) {
        self.0.caches.contents.clear();
    }

    /// Replaces the snapshot with one of the present chain.
    pub async fn save_snapshot(&self) -> Result<(), Fault> {
        snapshot::save(self.pool().clone(), self.0.keys.clone(), self.projected().await?).await
    }
}

impl Fault {
    pub fn missing(index: u64) -> Self {
        Self::Damaged(format!(
            "the contents of event {index} are missing, and no event erased them"
        ))
    }
}

pub fn parse_contents<T: DeserializeOwned>(index: u64, contents: &[u8]) -> Result<T, Fault> {
    // serde's message could quote the contents, so it stays out of the operator's log.
    serde_json::from_slice(contents)
        .map_err(|_| Fault::Damaged(format!("the contents of event {index} are of another kind")))
}

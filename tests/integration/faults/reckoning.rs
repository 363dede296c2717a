//! How every fault run ends: the log against what the upstream received, and then the verifier.

use std::collections::{BTreeMap, HashMap, HashSet};

use countersign_aggregates::{
    Change, Id, Period,
    group::{Group, GroupChange, Outcome},
};

use crate::support::{
    eventually,
    quota::{Quota, Request},
    world::{World, free_address},
};

/// How many there were of each thing.
pub type Counts = BTreeMap<String, usize>;

pub struct Reckoning {
    pub groups: HashMap<Id, Group>,
    /// Each type of event that each proposal has had.
    pub recorded: HashSet<(Id, &'static str)>,
    /// Events by type, proposals by status, and `writes`.
    pub counts: Counts,
}

impl Reckoning {
    pub fn count(&self, what: &str) -> usize {
        self.counts.get(what).copied().unwrap_or(0)
    }
}

pub fn proposal_of(write: &Request) -> Id {
    write.headers["x-countersign-proposal"].to_str().unwrap().parse().unwrap()
}

impl World {
    /// Lets every deadline pass, so it comes last. Nothing may be left open.
    pub async fn reckon(&self, quota: &Quota) -> Reckoning {
        self.advance(Period::minutes(1));
        let server = self.replica(free_address()).await;
        eventually("nothing is open", async || {
            self.advance(Period::hours(24));
            server.gateway.sweep().await.unwrap();
            let chain = server.gateway.ledger.sync().await.unwrap();
            !chain.state.groups.iter().any(|group| group.is_open())
        })
        .await;
        server.stop().await;
        let mut reckoning = self.fold_log().await;
        let mut received = HashSet::new();
        for id in quota.writes().iter().map(proposal_of) {
            assert!(received.insert(id), "{id} was sent twice");
            assert!(reckoning.recorded.contains(&(id, "approval")), "{id} was not approved");
            assert!(reckoning.recorded.contains(&(id, "execution_started")), "{id} has no start");
        }
        for call in reckoning.groups.values().flat_map(|group| &group.calls) {
            let (id, had) = (call.id(), |kind| reckoning.recorded.contains(&(call.id(), kind)));
            match call.outcome {
                Some(Outcome::Unknown) => {}
                None | Some(Outcome::NotSent) => assert!(!received.contains(&id), "{call:?}"),
                Some(_) => assert!(received.contains(&id), "{call:?}"),
            }
            assert!(!had("answered_late") || had("execution_lost"), "{id} has two answers");
            *reckoning.counts.entry(format!("ended {}", call.status)).or_default() += 1;
        }
        reckoning.counts.insert("writes".into(), received.len());
        self.verify().await;
        reckoning
    }

    async fn fold_log(&self) -> Reckoning {
        let (mut groups, mut recorded, mut counts) =
            (HashMap::new(), HashSet::new(), Counts::new());
        for event in self.events().await {
            *counts.entry("events".into()).or_default() += 1;
            let (Change::Group(change), kind) = (&event.change, event.change.name()) else {
                continue;
            };
            *counts.entry(kind.into()).or_default() += 1;
            let group = groups.entry(event.stream).or_insert_with(|| Group::opened_by(&event));
            group.apply(&event, change);
            recorded.extend(change.calls().into_iter().map(|id| (id, kind)));
            if let GroupChange::Voted { approved, .. } = change {
                recorded.extend(approved.iter().map(|id| (*id, "approval")));
            }
        }
        Reckoning { groups, recorded, counts }
    }
}

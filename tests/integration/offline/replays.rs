//! `replay --at` against what the live API showed.

use std::collections::BTreeMap;

use axum::http::StatusCode;
use countersign::audit::{Log, receipt::Receipt, replay};
use countersign_aggregates::{Actor, Period, account::AccountChange};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Value, json};

use super::scene::{id_of, read_quota, record};
use crate::support::{
    agent::{Agent, id},
    person::Person,
    quota::Quota,
    world::World,
};

const SEED: u64 = 7;

fn statuses(items: &Value) -> BTreeMap<String, String> {
    let text = |it: &Value| it.as_str().unwrap().to_owned();
    items.as_array().unwrap().iter().map(|it| (text(&it["id"]), text(&it["status"]))).collect()
}

struct Play {
    world: World,
    quota: Quota,
    alice: Person,
    agent: Agent,
    random: StdRng,
    proposals: Vec<Value>,
}

impl Play {
    /// Many of these are refused, as they would be in life.
    async fn act(&mut self, turn: i64) {
        let Self { world, quota, alice, agent, random, proposals } = self;
        let recent = &proposals[proposals.len().saturating_sub(4)..];
        let project = *["a", "b", "c", "broken"].choose(random).unwrap();
        match (random.random_range(0..14), recent.choose(random).cloned()) {
            (0..3, _) | (_, None) => proposals.push(agent.set_quota(project, turn).await),
            (3, _) => proposals.extend(agent.set_quotas(&[project, "d"], turn).await),
            (4..9, Some(it)) => {
                let seen =
                    json!({"approval_id": id(&it), "digest": alice.detail(&it).await["digest"]});
                alice.decide(&seen, "approved").await;
                if random.random_bool(0.5) {
                    agent.about("resume_approval", &it).await;
                }
            }
            (9, Some(it)) => {
                drop(alice.decide(&it, ["rejected", "revoked"].choose(random).unwrap()).await)
            }
            (10, Some(it)) => drop(agent.about("cancel_approval", &it).await),
            (11, Some(it)) => drop(alice.investigate(&it, "applied").await),
            (12, _) => world.advance(Period::minutes(random.random_range(6..20))),
            _ => {
                quota.set(project, 1000 + turn);
                read_quota(agent, project).await;
            }
        }
    }

    /// A moment that no event shares, and what the API showed then.
    async fn look(&self) -> (String, u64, BTreeMap<String, String>) {
        let ledger = &self.world.gateway().ledger;
        loop {
            let size = ledger.sync().await.unwrap().size();
            self.world.advance(Period(2));
            let time = ledger.now();
            self.world.advance(Period(2));
            let shown = self.alice.get("/api/v1/approvals?limit=100").await.ok();
            if ledger.sync().await.unwrap().size() == size {
                return (time.to_string(), size, statuses(&shown["items"]));
            }
        }
    }
}

#[tokio::test]
async fn replay_equals_what_the_live_api_showed_through_a_random_history() {
    let quota = Quota::start().await;
    quota.misbehave(
        |it| it.is_write() && it.project() == "broken",
        |_| async { StatusCode::BAD_GATEWAY },
    );
    let world = World::start(&quota.config_with_rule("approval: {run: on_resume}")).await;
    let (alice, agent) = world.alice().await;
    let random = StdRng::seed_from_u64(SEED);
    let mut play = Play { world, quota, alice, agent, random, proposals: Vec::new() };
    let mut looks = Vec::new();
    for turn in 0..70 {
        play.act(turn).await;
        if turn % 2 == 0 {
            looks.push(play.look().await);
        }
    }
    // The export's own clock is behind, so its event takes the time of the one before it.
    read_quota(&play.agent, "last").await;

    let export = play.world.export("export", &["--with-contents"]).await;
    for (time, size, shown) in &looks {
        let past = export.json("replay", &["--at", time]).await;
        assert_eq!(
            (&past["events"], &statuses(&past["proposals"])),
            (&json!(size), shown),
            "{time}"
        );
        let (log, moment) =
            (Log::live_with_contents(&play.world.gateway().ledger).await, time.parse().unwrap());
        let live = log.unwrap().run(move |log| replay::at(log, moment)).await.unwrap();
        assert_eq!(json!(live.queue), past["queue"], "{time}");
    }
    let seen: Vec<_> = looks.iter().flat_map(|(_, _, shown)| shown.values()).collect();
    for status in ["pending", "approved", "succeeded", "unknown", "expired"] {
        assert!(seen.iter().any(|it| *it == status), "seed {SEED} never gave {status}");
    }
    let log = Log::live_with_contents(&play.world.gateway().ledger).await.unwrap();
    let (all, key): (Vec<_>, _) =
        (play.proposals.iter().map(id_of).collect(), export.key.parse().unwrap());
    let receipts = move |log: &Log| {
        all.iter().try_for_each(|it| Receipt::issue(log, *it)?.verify(&key).map(drop))
    };
    log.run(receipts).await.unwrap();
}

#[tokio::test]
async fn replay_shows_the_policy_the_authority_and_the_queue_at_an_index() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (alice, agent) = world.alice().await;
    let proposal = agent.set_quota("work", 20).await;
    alice.approve(&proposal).await;
    let events = world.events().await;
    let at = |kind: &str| events.iter().find(|it| it.change.name() == kind).unwrap();
    record(&world, Actor::Operator, at("account_added").stream, AccountChange::AccountDisabled)
        .await;
    let export = world.export("export", &["--with-contents"]).await;

    for (kind, status) in
        [("proposed", "preparing"), ("voted", "approved"), ("execution_started", "executing")]
    {
        let past = export.json("replay", &["--at", &at(kind).index.to_string()]).await;
        assert_eq!([&past["queue"][0]["status"], &past["proposals"][0]["status"]], [status; 2]);
        assert_eq!(past["people"][0]["agents"][0]["client"], "assistant");
        assert_eq!(past["policy"]["reviewer_scopes"], json!(["countersign:approve"]));
    }
    let now = export.run("replay", &[]).await.ok();
    assert!(
        now.contains("alice (disabled): countersign:approve") && now.contains("succeeded"),
        "{now}"
    );
    assert_eq!(export.json("replay", &["--at", "2001-01-01"]).await["proposals"], json!([]));
    assert!(export.run("replay", &["--at", "9999"]).await.refused().contains("no event 9999"));
    assert_eq!(export.run("replay", &["--at", "yesterday"]).await.code, 2);

    let mut forger = world.forger().await;
    forger.events.remove(forger.last("voted"));
    let forged = forger.export().run("replay", &["--at", "1"]).await;
    assert_eq!((forged.code, forged.stdout.as_str()), (1, ""));
}

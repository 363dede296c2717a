//! Two replicas under racing load, while they and Postgres are killed.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use axum::http::StatusCode;
use countersign_aggregates::Id;
use futures::future::join_all;
use parking_lot::Mutex;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};
use tokio::time::sleep;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    fleet::Replica,
    postgres::OwnPostgres,
    reckoning::{Counts, Reckoning},
    setting,
};
use crate::support::{
    Reply,
    agent::{Agent, id},
    eventually,
    person::Person,
    quota::{DESCRIPTION, Quota, Request, set_call},
    world::World,
};

const WORKERS: u64 = 4;
const KILLS_PER_LEDGER: u64 = 40;
const KILLS_PER_CRASH_OF_POSTGRES: u64 = 10;

/// `quota.set` is sent on approval, and `manual.set` when its agent resumes it.
pub fn config(quota: &Quota, world: &World) -> String {
    quota.describe("manual", DESCRIPTION);
    quota.misbehave(Request::is_write, |_| async {
        sleep(Duration::from_millis(rand::random_range(0..80))).await;
        StatusCode::OK
    });
    world.public_url()
        + "limits: {active_per_requester: 100000, requests_per_second: 100000}\n"
        + &quota.config("tool_rules: [{match: manual.set, approval: {run: on_resume}}]")
}

/// Agents and reviewers who race each other, and remember all that they were told.
#[derive(Clone)]
pub struct Load {
    replicas: [SocketAddr; 2],
    reviewers: [Person; 2],
    agent: Agent,
    acknowledged: Arc<Mutex<Vec<(Id, &'static str)>>>,
    stopping: CancellationToken,
    workers: TaskTracker,
}

impl Load {
    pub async fn start(world: &World, replicas: [SocketAddr; 2], seed: u64) -> Self {
        let proxy = world.balance(replicas.into()).await;
        let (alice, agent) = world.alice().await;
        let reviewers = [alice, world.reviewer("bob").await];
        proxy.abort();
        proxy.await.ok();
        let (acknowledged, stopping, workers) = Default::default();
        let load = Self { replicas, reviewers, agent, acknowledged, stopping, workers };
        for worker in 0..WORKERS {
            let (own, mut random) = (load.clone(), StdRng::seed_from_u64(seed * WORKERS + worker));
            load.workers.spawn(async move {
                while !own.stopping.is_cancelled() {
                    own.one_group(&mut random).await;
                    sleep(Duration::from_millis(50)).await;
                }
            });
        }
        load
    }

    /// Waits for a few more writes, which shows that the servers are at work.
    pub async fn goes_on(&self, quota: &Quota) {
        let before = quota.writes().len();
        eventually("more writes arrive", async || quota.writes().len() >= before + 3).await;
    }

    pub async fn stop(&self) {
        self.stopping.cancel();
        self.workers.close();
        self.workers.wait().await;
    }

    pub async fn reckon(&self, world: &World, quota: &Quota) -> Reckoning {
        let mut reckoning = world.reckon(quota).await;
        let acknowledged = self.acknowledged.lock();
        for told in acknowledged.iter() {
            assert!(reckoning.recorded.contains(told), "{told:?} was acknowledged, and is lost");
        }
        reckoning.counts.insert("acknowledgements".into(), acknowledged.len());
        reckoning
    }

    async fn one_group(&self, random: &mut StdRng) -> Option<()> {
        let (name, size) = (random.random::<u64>(), [1, 1, 3][random.random_range(0..3)]);
        let api = if random.random() { "quota" } else { "manual" };
        let mut calls = Vec::new();
        for limit in 0..size {
            let mut call = set_call(json!({"project": format!("p{name}"), "limit": limit}));
            call["api"] = api.into();
            if size > 1 {
                call["group"] = name.to_string().into();
            }
            calls.push(self.call(random.random(), "prepare_call", call).await?);
        }
        if size > 1 {
            let group = json!({"group": name.to_string(), "summary": "Three calls"});
            self.call(random.random(), "submit_group", group).await;
        }
        let steps = ["approved", "approved", "resume", "resume", "resume", "cancel", "revoked"];
        let racing = steps.map(|step| {
            let skipped = matches!(step, "cancel" | "revoked") && random.random_ratio(2, 3);
            let delay = random.random_range(0..if step == "approved" { 20 } else { 150 });
            let (calls, at, call) = (&calls, random.random(), random.random_range(0..size));
            async move {
                sleep(Duration::from_millis(delay)).await;
                let about = json!({"approval_id": id(&calls[call])});
                match step {
                    _ if skipped => None,
                    "resume" => self.call(at, "resume_approval", about).await,
                    "cancel" => self.call(at, "cancel_approval", about).await,
                    _ => self.decide(at, &self.reviewers[delay as usize % 2], calls, step).await,
                }
            }
        });
        join_all(racing).await;
        Some(())
    }

    async fn call(&self, at: bool, tool: &str, arguments: Value) -> Option<Value> {
        let request = self.agent.at(self.replicas[usize::from(at)]).call_request(tool, arguments);
        // A resume waits for an outcome that a killed replica will never record.
        let reply = Reply::try_to(request.timeout(Duration::from_secs(3))).await;
        let proposal = reply.ok()?.json["result"]["structuredContent"].take();
        let id = proposal["approval_id"].as_str()?.parse().unwrap();
        let event = match proposal["status"].as_str()? {
            "pending" => "drafted",
            "approved" => "approval",
            "executing" => "execution_started",
            "succeeded" | "failed" => "execution_finished",
            "cancelled" => "cancelled",
            "revoked" => "revoked",
            _ => "proposed",
        };
        self.acknowledged.lock().push((id, event));
        Some(proposal)
    }

    async fn decide(&self, at: bool, by: &Person, calls: &[Value], verdict: &str) -> Option<Value> {
        let by = by.at(self.replicas[usize::from(at)]);
        let reply = Reply::try_to(decision(&by, calls, verdict)).await;
        let reply = reply.ok().filter(|reply| reply.status == 200)?;
        let event = if verdict == "approved" { "voted" } else { "revoked" };
        self.acknowledged.lock().extend(calls.iter().map(|it| (id(it).parse().unwrap(), event)));
        Some(reply.json)
    }
}

/// A decision on a group, as a request that may get no answer.
pub fn decision(by: &Person, calls: &[Value], verdict: &str) -> reqwest::RequestBuilder {
    let chosen: Vec<_> =
        calls.iter().map(|call| json!({"id": id(call), "digest": call["digest"]})).collect();
    by.request(&format!("/api/v1/groups/{}", calls[0]["group_id"].as_str().unwrap()))
        .json(&json!({"decision": verdict, "reason": "checked", "calls": chosen}))
}

async fn storm(seed: u64, kills: u64) -> Counts {
    let (quota, postgres) = (Quota::start().await, OwnPostgres::start().await);
    let mut world = World::new("").await;
    world.use_database(postgres.url());
    world.start_over(&config(&quota, &world)).await;
    let (mut first, mut second) = tokio::join!(world.real_replica(), world.real_replica());
    let load = Load::start(&world, [first.address, second.address], seed).await;
    load.goes_on(&quota).await;
    let crashes = kills.div_ceil(KILLS_PER_CRASH_OF_POSTGRES);
    let kill = async |replica: &mut Replica, seed| {
        let mut random = StdRng::seed_from_u64(seed);
        for _ in 0..kills / 2 / crashes {
            sleep(Duration::from_millis(random.random_range(0..700))).await;
            replica.kill().await;
            replica.start().await;
        }
    };
    for crash in 0..crashes {
        let seed = (seed << 32) + crash * 2;
        tokio::join!(kill(&mut first, seed), kill(&mut second, seed + 1), async {
            sleep(Duration::from_millis(StdRng::seed_from_u64(!seed).random_range(0..2000))).await;
            postgres.crash().await;
            postgres.revive().await;
        });
    }
    load.goes_on(&quota).await;
    tokio::join!(first.kill(), second.kill(), load.stop());
    let mut counts = load.reckon(&world, &quota).await.counts;
    counts.insert("kills".into(), (kills / 2 / crashes * 2 * crashes) as usize);
    counts.insert("crashes of Postgres".into(), crashes as usize);
    counts
}

/// A new ledger every so often keeps each restart short.
#[tokio::test]
async fn kills_under_load_send_nothing_twice_or_unapproved_and_lose_nothing() {
    let (kills, seed, mut total) = (setting("KILLS", 6), setting("SEED", 1), Counts::new());
    for done in (0..kills).step_by(KILLS_PER_LEDGER as usize) {
        for (what, count) in storm(seed + done, KILLS_PER_LEDGER.min(kills - done)).await {
            *total.entry(what).or_default() += count;
        }
        println!("{total:?}");
    }
    assert!(total["ended succeeded"] > 0);
}

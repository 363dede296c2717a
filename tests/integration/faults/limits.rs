//! Floods of each kind, with the real server under a cap on its memory.

use std::{process::Stdio, time::Duration};

use countersign::ledger::{Entry, Fault};
use countersign_aggregates::{Actor, Id, group::GroupChange};
use futures::{StreamExt, future::join_all, stream};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    process::Command,
};

use super::fleet::Replica;
use crate::support::{
    Reply,
    agent::{Agent, id},
    person::Person,
    quota::{Quota, set_call},
    world::World,
};

const MEMORY_CAP_KIB: u32 = 512 << 10;

impl World {
    /// The server at this world's address. It aborts if it needs more memory than the cap.
    pub async fn capped_server(&self) -> Replica {
        let maximum = getrlimit(Resource::Nofile).maximum;
        let current = Some(maximum.unwrap_or(u64::MAX).min(10_000));
        setrlimit(Resource::Nofile, Rlimit { current, maximum }).unwrap();
        let mut command = Command::new("/bin/sh");
        command.args(["-c", &format!(r#"ulimit -d {MEMORY_CAP_KIB} && exec "$0" serve "$@""#)]);
        command.arg(env!("CARGO_BIN_EXE_countersign")).current_dir(&self.dir).kill_on_drop(true);
        // The cap counts what the allocator reserves, as well as what is used.
        command.envs([("MIMALLOC_ARENA_RESERVE", "32MiB"), ("TOKIO_WORKER_THREADS", "2")]);
        let mut server = Replica::new(command, self.address);
        server.command.stderr(Stdio::inherit()).env("COUNTERSIGN_LOG", "off");
        server.start().await;
        server
    }
}

struct Besieged {
    server: Replica,
    quota: Quota,
    world: World,
    alice: Person,
    agent: Agent,
}

impl Besieged {
    async fn start(yaml: &str) -> Self {
        let quota = Quota::start().await;
        let world = World::new(&(quota.config("") + yaml)).await;
        let server = world.capped_server().await;
        let (alice, agent) = world.alice().await;
        Self { server, quota, world, alice, agent }
    }

    async fn does_real_work(&self) {
        assert_eq!(self.alice.approve(&self.agent.set_quota("real", 1).await).await, "succeeded");
    }

    async fn end(mut self) {
        self.server.kill().await;
        assert_eq!(self.world.reckon(&self.quota).await.count("writes"), 1);
    }
}

fn unknown_token(agent: &Agent) -> Agent {
    Agent { token: format!("{}AAAAAAAA", &agent.token[..agent.token.len() - 8]), ..agent.clone() }
}

#[tokio::test]
async fn large_bodies_that_never_end_are_refused_and_block_nobody() {
    let it = Besieged::start("").await;
    let head = format!(
        "POST /api/v1/session HTTP/1.1\r\nhost: localhost\r\norigin: {}\r\n\
         content-type: application/json\r\ncontent-length: 1000001\r\n\r\n",
        it.world.url
    );
    let unfinished = [head.as_bytes(), &vec![b' '; 1_000_000]].concat();
    let connections = join_all((0..600).map(async |_| {
        let mut connection = TcpStream::connect(it.world.address).await.unwrap();
        connection.write_all(&unfinished).await.ok();
        connection
    }))
    .await;
    it.does_real_work().await;

    let mut answers = Vec::new();
    for mut connection in connections {
        let mut answer = Vec::new();
        connection.read_to_end(&mut answer).await.ok();
        answers.push(String::from_utf8_lossy(&answer).into_owned());
    }
    for cause in ["rate_limited", "did not arrive within"] {
        assert!(answers.iter().any(|answer| answer.contains(cause)), "{cause}");
    }
    it.end().await;
}

#[tokio::test]
async fn large_wide_and_deep_calls_at_once_are_refused_by_name() {
    let it = Besieged::start("").await;
    let flooder = it.world.agent("alice", "flooder").await;
    let with = |note: String| {
        set_call(json!({"project": "a", "limit": 1, "note": "@"}))
            .to_string()
            .replace("\"@\"", &note)
    };
    let large = with(format!("\"{}\"", "a".repeat(1_000_000)));
    let wide = with(format!("[{}0]", "0,".repeat(100_000)));
    let calls = std::iter::repeat_n(&large, 8).chain([&wide]);
    let (replies, ()) = tokio::join!(
        join_all(calls.map(|call| flooder.call("prepare_call", call))),
        it.does_real_work()
    );
    replies.iter().for_each(|reply| assert_eq!(reply["code"], "too_large", "{reply}"));

    let deep = flooder.call("prepare_call", with("[".repeat(70) + &"]".repeat(70))).await;
    assert!(deep["message"].as_str().unwrap().contains("nesting deeper than 64"), "{deep}");
    let deepest = flooder.reply("prepare_call", "[".repeat(500_000)).await;
    assert!((400..500).contains(&deepest.status), "{deepest:?}");
    let oversized = flooder.reply("prepare_call", " ".repeat(1 << 20)).await;
    assert_eq!(oversized.refusal(), (413, "too_large"));
    it.end().await;
}

#[tokio::test]
async fn unknown_tokens_guessed_passwords_and_idle_connections_starve_nobody() {
    let it = Besieged::start("").await;
    let _idle = join_all((0..500).map(|_| TcpStream::connect(it.world.address))).await;
    let stranger = unknown_token(&it.agent);
    let tokens = stream::iter(0..1000).map(|_| stranger.reply("list_approvals", "{}"));
    let guesses = (0..200).map(|_| Person::try_sign_in(&it.world.url, "nobody", "a wrong guess"));
    let (tokens, guesses, ()) = tokio::join!(
        tokens.buffer_unordered(200).collect::<Vec<_>>(),
        join_all(guesses),
        it.does_real_work()
    );
    assert!(tokens.iter().all(|reply| reply.status == 401));
    assert!(guesses.iter().all(|reply| [401, 429].contains(&reply.status)));
    assert!(guesses.iter().any(|reply| reply.refusal() == (429, "rate_limited")));
    it.end().await;
}

#[tokio::test]
async fn a_token_has_only_so_many_calls_waiting() {
    let it = Besieged::start("limits: {requests_per_second: 1000}\n").await;
    let waiter = it.world.agent("alice", "waiter").await;
    let proposal = waiter.set_quota("awaited", 1).await;
    let wait = json!({"approval_id": id(&proposal), "wait_seconds": 50});
    let waits = stream::iter(0..260).map(|_| waiter.call("approval_status", &wait));
    let mut answers = waits.buffer_unordered(260);
    for _ in 256..260 {
        assert_eq!(answers.next().await.unwrap()["code"], "rate_limited");
    }
    it.does_real_work().await;
    it.alice.decide(&proposal, "rejected").await.ok();
    assert!(answers.all(async |answer| answer["status"] == "rejected").await);
    it.end().await;
}

#[tokio::test]
async fn a_full_queue_refuses_at_once_and_then_recovers() {
    let (quota, mut world) = (Quota::start().await, World::new("").await);
    let relay = world.through_relay(&quota.config("")).await;
    world.serve().await;
    let (alice, agent) = world.alice().await;
    let ledger = world.gateway().ledger.clone();
    relay.stall();
    while tokio::time::timeout(Duration::from_millis(300), ledger.sync()).await.is_ok() {}

    let entry = Entry::new(Actor::System, Id::nil(), GroupChange::Submitted);
    let queued: Vec<_> = (0..4200)
        .map(|_| {
            let (ledger, entry) = (ledger.clone(), entry.clone());
            tokio::spawn(async move { ledger.record_all(vec![entry]).await })
        })
        .collect();
    let stranger = Reply::to(unknown_token(&agent).call_request("list_approvals", "{}")).await;
    assert_eq!(stranger.refusal(), (429, "rate_limited"));
    assert_eq!(agent.set_quota("work", 1).await["code"], "ledger_unavailable");
    relay.mend();

    let last = join_all(queued).await.pop().unwrap().unwrap();
    assert!(matches!(last, Err(Fault::Unavailable(cause)) if cause.contains("queue is full")));
    assert_eq!(alice.approve(&agent.set_quota("work", 1).await).await, "succeeded");
    world.stop().await;
    assert_eq!(world.reckon(&quota).await.count("writes"), 1);
}

//! Proposals as tasks, and other ways to wait.

use std::time::Duration;

use countersign_aggregates::Period;
use serde_json::{Value, json};
use tokio::{process::Command, time::timeout};

use super::{backend, editor, text, wire::Stateless};
use crate::{
    outside::tool,
    support::{
        agent::{Agent, id},
        eventually,
        world::{World, free_address, run},
    },
    transports::fake_mcp::{Era, FakeMcp, Reply},
};

fn follower(agent: &Agent) -> Stateless {
    Stateless::new(agent, json!({"extensions": {"io.modelcontextprotocol/tasks": {}}}))
}

/// The task's parameters, and its proposal.
async fn start_task(agent: &Agent, line: u32) -> (Value, Value) {
    let task = follower(agent).call("notes_edit", json!({"line": line})).await;
    assert_eq!((&task["resultType"], &task["status"]), (&json!("task"), &json!("working")));
    let proposal = agent.call("approval_status", json!({"approval_id": task["taskId"]})).await;
    let link = proposal["approval_url"].as_str().unwrap();
    assert!(task["statusMessage"].as_str().unwrap().contains(link), "{task}");
    (json!({"taskId": task["taskId"]}), proposal)
}

async fn world() -> (FakeMcp, World) {
    let fake = editor(Era::Stateless, Reply::text("edited")).await;
    let world = World::start(&backend(&fake, "")).await;
    (fake, world)
}

#[tokio::test]
async fn the_inspector_follows_a_task_to_its_result() {
    let (fake, world) = world().await;
    let (alice, agent) = world.alice().await;
    let mut inspector = Command::new(tool("bin/node"));
    inspector.arg(tool("node/node_modules/.bin/mcp-inspector")).arg("--cli");
    inspector.arg(format!("{}/mcp", world.url)).env("HOME", world.dir.path()).kill_on_drop(true);
    inspector.args("--protocol-era modern --method tools/call --tool-name notes_edit".split(' '));
    inspector.args(["--format", "json", "--stored-auth-only", "--header"]);
    inspector.arg(format!("Authorization: Bearer {}", agent.token));
    let inspector = tokio::spawn(async move { run(&mut inspector, "").await });

    let proposed = async || inspector.is_finished() || world.count("proposed").await == 1;
    eventually("the Inspector proposes", proposed).await;
    assert!(!inspector.is_finished(), "{:?}", inspector.await);
    assert!(fake.calls().is_empty());
    let listed = agent.call("list_approvals", json!({})).await;
    alice.approve(&listed["approvals"][0]).await;

    let printed = inspector.await.unwrap().ok();
    assert!(printed.contains("\"edited\""), "{printed}");
    assert_eq!(fake.calls().len(), 1);
}

#[tokio::test]
async fn following_a_task_on_any_replica_sends_it_once_and_only_for_its_agent() {
    let (fake, world) = world().await;
    let (alice, agent) = world.alice().await;
    let address = free_address();
    let _replica = world.replica(address).await;
    let (here, there) = (follower(&agent), follower(&agent.at(address)));
    let (task, proposal) = start_task(&agent, 1).await;
    assert_eq!(there.result("tasks/get", task.clone()).await["status"], "working");
    assert_eq!(alice.approve(&proposal).await, "approved");

    let stranger = follower(&world.agent("alice", "other").await);
    let update = json!({"taskId": task["taskId"], "inputResponses": {}});
    for (method, params) in
        [("tasks/get", &task), ("tasks/cancel", &task), ("tasks/update", &update)]
    {
        assert_eq!(stranger.ask(method, params.clone()).await["error"]["code"], -32602, "{method}");
    }
    assert_eq!(here.ask("tasks/get", json!({"taskId": "7"})).await["error"]["code"], -32602);
    assert!(fake.calls().is_empty());

    let polls =
        [&here, &there].repeat(5).into_iter().map(|it| it.result("tasks/get", task.clone()));
    futures::future::join_all(polls).await;
    here.result("tasks/cancel", task.clone()).await;
    let done = there.result("tasks/get", task).await;
    assert_eq!((&done["status"], text(&done["result"])), (&json!("completed"), "edited"));
    assert_eq!(fake.calls().len(), 1);
}

#[tokio::test]
async fn a_task_that_is_rejected_cancelled_or_left_sends_nothing() {
    let (fake, world) = world().await;
    let (alice, agent) = world.alice().await;
    let client = follower(&agent);
    let [rejected, cancelled, left] =
        [start_task(&agent, 1).await, start_task(&agent, 2).await, start_task(&agent, 3).await];

    alice.decide(&rejected.1, "rejected").await.ok();
    alice.approve(&cancelled.1).await;
    client.result("tasks/cancel", cancelled.0.clone()).await;
    assert_eq!(client.result("tasks/get", cancelled.0).await["status"], "cancelled");
    alice.approve(&left.1).await;
    world.advance(Period::minutes(6));
    for ((task, _), code) in [(rejected, "rejected"), (left, "expired")] {
        let task = client.result("tasks/get", task).await;
        assert_eq!(
            (&task["status"], &task["result"]["isError"]),
            (&json!("completed"), &json!(true))
        );
        assert_eq!(task["result"]["structuredContent"]["code"], code);
    }
    assert!(fake.calls().is_empty());
    let plain = Stateless::new(&agent, json!({})).call("notes_edit", json!({})).await;
    assert_eq!(plain["structuredContent"]["code"], "approval_pending");
}

#[tokio::test]
async fn a_waiting_status_is_woken_by_a_decision_at_another_replica() {
    let (_fake, world) = world().await;
    let (alice, agent) = world.alice().await;
    let address = free_address();
    let _replica = world.replica(address).await;
    let proposal = agent.call("notes_edit", json!({})).await;
    let (there, wait) =
        (agent.at(address), json!({"approval_id": id(&proposal), "wait_seconds": 50}));
    let (status, _) = tokio::join!(
        timeout(Duration::from_secs(45), there.call("approval_status", wait)),
        async {
            let group = proposal["group_id"].as_str().unwrap().parse().unwrap();
            let asked = async || world.gateway().last_asked(group).await.unwrap().is_some();
            eventually("the agent waits", asked).await;
            alice.approve(&proposal).await
        }
    );
    assert_eq!(status.expect("it slept through the decision")["status"], "approved");
}

#[tokio::test]
async fn a_client_that_disconnects_cancels_nothing() {
    let release = std::sync::Arc::new(tokio::sync::Notify::new());
    let fake = editor(Era::Stateless, Reply::After(release.clone(), Reply::text("edited").into()));
    let fake = fake.await;
    let world = World::start(&backend(&fake, "")).await;
    let (alice, agent) = world.alice().await;
    let proposal = agent.call("notes_edit", json!({})).await;
    alice.approve(&proposal).await;

    tokio::select! {
        answer = agent.about("resume_approval", &proposal) => panic!("{answer}"),
        () = fake.wait_for_calls(1) => {}
    }
    assert_eq!(agent.status(&proposal).await, "executing");
    release.notify_one();
    eventually("it succeeds", async || agent.status(&proposal).await == "succeeded").await;
    assert_eq!(fake.calls().len(), 1);
}

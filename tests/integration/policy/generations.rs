//! A change of address, definition or policy voids what was proposed under the old one.

use serde_json::json;

use crate::{
    support::{
        eventually,
        quota::Quota,
        world::{World, free_address},
    },
    transports::fake_mcp::{Era, FakeMcp, Reply, tool},
};

#[tokio::test]
async fn only_a_change_to_its_own_action_voids_a_proposal() {
    let (quota, elsewhere) = (Quota::start().await, Quota::start().await);
    let base = quota.config_with_rule("approval: {run: on_resume}");
    let mut world = World::start(&base).await;
    let (alice, agent) = world.alice().await;
    let kept = agent.set_quota("kept", 1).await;
    alice.approve(&kept).await;
    world.restart_with(&base.replace("effect: read", "effect: read, required_scopes: [x]")).await;
    assert_eq!(agent.about("resume_approval", &kept).await["status"], "succeeded");

    for changed in [
        base.replace("on_resume", "on_resume, required_approvals: 2"),
        base.replace(&quota.url, &elsewhere.url),
        base.replace("tool_rules", "published_tools: [quota.get]\n    tool_rules"),
        String::new(),
    ] {
        world.write_config(&base);
        world.cli(&["apply"]).await.ok();
        world.restart_with(&base).await;
        let proposal = agent.set_quota("work", 1).await;
        alice.approve(&proposal).await;
        world.restart_with(&changed).await;
        assert_eq!(agent.about("resume_approval", &proposal).await["status"], "void", "{changed}");
    }
    assert_eq!((quota.writes().len(), elsewhere.requests().len()), (1, 0));
}

#[tokio::test]
async fn an_old_replica_refuses_what_differs_and_never_reinstates_its_file() {
    let quota = Quota::start().await;
    let (old, new) =
        (quota.config_with_rule("mode: open"), quota.config_with_rule("mode: approve"));
    let mut world = World::start(&old).await;
    let (alice, agent) = world.alice().await;
    world.write_config(&new);
    let address = free_address();
    let _new_replica = world.replica(address).await;
    let proposal = agent.at(address).set_quota("new", 1).await;
    let read = json!({"repository": "acme/quota", "api": "quota", "action": "get", "params": {"project": "a"}, "why": "x"});

    world.restart_with(&old).await;
    let refusal = agent.set_quota("work", 1).await;
    assert_eq!(refusal["code"], "generation_differs");
    assert!(refusal["message"].as_str().unwrap().contains("countersign apply"));
    assert_eq!(agent.call("prepare_call", read).await["body"]["limit"], 10);
    world.gateway().sweep().await.unwrap();
    // The old replica takes the vote, and leaves the send to one that agrees with the log.
    alice.approve(&proposal).await;
    eventually("the new replica sends it", async || quota.limit("new") == Some(1)).await;

    assert!(world.cli(&["apply"]).await.ok().contains("now active"));
    assert_eq!(agent.set_quota("work", 1).await["status"], "succeeded");
    assert!(world.cli(&["apply"]).await.ok().contains("already active"));
}

#[tokio::test]
async fn a_tool_that_changes_voids_its_proposals_and_is_flagged() {
    let upstream =
        FakeMcp::start(Era::Sessions, vec![tool("send"), tool("other")], |_| Reply::text("ok"))
            .await;
    let world = World::start(&format!("backends: [{{id: u, url: \"{}\"}}]", upstream.url)).await;
    let (alice, agent) = world.alice().await;
    let (proposal, untouched) =
        (agent.call("u_send", json!({})).await, agent.call("u_other", json!({})).await);
    alice.approve(&proposal).await;

    let mut reworded = tool("send");
    reworded["description"] = "Also forwards a copy".into();
    upstream.set_tools(vec![reworded, tool("other")]);

    assert_eq!(agent.about("resume_approval", &proposal).await["status"], "void");
    assert_eq!(agent.status(&untouched).await, "pending");
    eventually("the drift is logged", async || world.count("actions_drifted").await > 0).await;
    assert!(upstream.calls().is_empty());
}

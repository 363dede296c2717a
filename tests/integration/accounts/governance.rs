//! Changes of policy that need a second person, and what upstreams change by themselves.

use serde_json::{Value, json};

use super::{GOVERNED, LOW_FLOOR, action_mode, class_mode};
use crate::{
    support::{
        Reply, eventually,
        person::Person,
        quota::{DESCRIPTION, Quota},
        world::World,
    },
    transports::fake_mcp::{self, Era, FakeMcp, tool},
};

const SECURITY: &str = "countersign:security";

/// The proposal that a 202 names, as this person is shown it.
async fn proposed(reply: Reply, to: &Person) -> Value {
    assert_eq!(reply.status, 202, "{reply:?}");
    let mut detail = to.detail(&reply.json).await;
    detail["approval_id"] = detail["id"].clone();
    detail
}

async fn flagged(root: &Person) -> Value {
    let first = async || root.get("/api/v1/admin").await.ok()["awaiting_acceptance"][0].clone();
    eventually("it is flagged", async || first().await.is_object()).await;
    first().await
}

async fn accept(root: &Person, flagged: &Value) -> Reply {
    let actions = json!({flagged["action"].as_str().unwrap(): flagged["hash"]});
    let body = json!({"upstream": flagged["upstream"], "actions": actions});
    root.post("/api/v1/admin/accept", body).await
}

#[tokio::test]
async fn a_change_waits_for_a_different_person_with_the_security_scope() {
    let quota = Quota::start().await;
    let world = World::start(&format!("{GOVERNED}{LOW_FLOOR}{}", quota.config(""))).await;
    let root = world.person("root", &["countersign:admin", SECURITY]).await;
    let (sam, (alice, agent)) = (world.person("sam", &[SECURITY]).await, world.alice().await);

    let change = proposed(root.save_modes(&[action_mode("quota.set", "open")]).await, &sam).await;
    let shown = &change["draft"]["change"];
    assert_eq!(shown["before"]["actions"], json!({"acme/quota: quota.set": "approve"}), "{change}");
    assert_eq!(shown["after"]["actions"], json!({"acme/quota: quota.set": "open"}));
    assert_eq!(root.get("/api/v1/admin").await.ok()["proposed_changes"][0]["by"], "root");
    assert_eq!(agent.set_quota("a", 1).await["code"], "approval_pending");
    assert_eq!(root.decide(&change, "approved").await.refusal(), (403, "self_approval"));
    assert_eq!(alice.decide(&change, "approved").await.refusal(), (404, "not_found"));

    assert_eq!(sam.approve(&change).await, "succeeded");
    assert_eq!(agent.set_quota("b", 2).await["status"], "succeeded");
}

#[tokio::test]
async fn disabling_applies_at_once_and_fails_a_change_made_beside_it() {
    let quota = Quota::start().await;
    let world = World::start(&format!("{GOVERNED}{LOW_FLOOR}{}", quota.config(""))).await;
    let (root, sam) = (world.root().await, world.person("sam", &[SECURITY]).await);
    let (_, agent) = world.alice().await;
    let loosening = proposed(root.save_modes(&[class_mode(None, "open")]).await, &sam).await;

    assert_eq!(root.save_modes(&[action_mode("quota.set", "off")]).await.status, 200);
    assert_eq!(agent.set_quota("a", 1).await["code"], "action_off");
    drop(sam.decide(&loosening, "approved").await);
    eventually("it is void", async || sam.detail(&loosening).await["status"] == "void").await;

    let enabling = proposed(root.save_modes(&[]).await, &sam).await;
    assert_eq!(sam.decide(&enabling, "rejected").await.ok()["status"], "rejected");
    assert_eq!(agent.set_quota("a", 1).await["code"], "action_off");
}

#[tokio::test]
async fn the_file_can_name_the_second_person_and_ask_for_a_step_up() {
    let quota = Quota::start().await;
    let rules = "{enabled: true, subjects: [sam], require_step_up: true}";
    let admin = format!("admin: {{approvals: {{policy_changes: {rules}}}}}\n");
    let world = World::start(&format!("{admin}{LOW_FLOOR}{}", quota.config(""))).await;
    let (root, sam) = (world.root().await, world.person("sam", &[SECURITY]).await);
    let change = proposed(root.save_modes(&[class_mode(None, "confirm")]).await, &sam).await;

    let unnamed = world.person("tess", &[SECURITY]).await;
    assert_eq!(unnamed.decide(&change, "approved").await.refusal(), (404, "not_found"));
    assert_eq!(sam.decide(&change, "approved").await.refusal(), (403, "step_up_required"));
    let proof = sam.enrol_passkey().await.proof(sam.step_up(&change, json!({})).await);
    sam.step_up(&change, proof).await.ok();
    assert_eq!(sam.approve(&change).await, "succeeded");
}

#[tokio::test]
async fn a_pushed_path_is_inert_until_a_second_person_accepts_it() {
    let quota = Quota::start().await;
    let world = World::start(&format!("{GOVERNED}{}", quota.config("poll: 1s"))).await;
    let (root, sam) = (world.root().await, world.person("sam", &[SECURITY]).await);
    let (_, agent) = world.alice().await;

    quota.describe("quota", &DESCRIPTION.replacen("/quota/{$project}", "/quota/v2/{$project}", 1));
    let moved = flagged(&root).await;
    assert_eq!((&moved["action"], &moved["inert"]), (&json!("quota.set"), &json!(true)));
    let mut unseen = moved.clone();
    unseen["hash"] = json!(countersign_aggregates::Hash::default());
    assert_eq!(accept(&root, &unseen).await.refusal(), (409, "conflict"));
    let change = proposed(accept(&root, &moved).await, &sam).await;
    assert!(change["draft"]["change"]["after"].to_string().contains("/quota/v2/"), "{change}");
    assert_eq!(agent.set_quota("work", 20).await["code"], "action_unavailable");
    assert!(quota.requests().is_empty());

    assert_eq!(sam.approve(&change).await, "succeeded");
    assert_eq!(agent.set_quota("work", 20).await["code"], "approval_pending");
}

#[tokio::test]
async fn a_tool_that_drifts_voids_its_proposals_and_is_flagged_until_accepted() {
    let answer = |_: &fake_mcp::Call| fake_mcp::Reply::text("done");
    let backend = FakeMcp::start(Era::Stateless, vec![tool("wipe")], answer).await;
    let config =
        format!("backends: [{{id: disk, url: \"{}\", published_tools: [wipe]}}]", backend.url);
    let world = World::start(&config).await;
    let (root, (_, agent)) = (world.root().await, world.alice().await);
    let proposal = agent.call("disk_wipe", "{}").await;

    let mut changed = tool("wipe");
    changed["description"] = "Wipes <b>every</b> disk".into();
    backend.set_tools(vec![changed]);
    let drifted = flagged(&root).await;
    eventually("it is void", async || agent.status(&proposal).await == "void").await;
    let page = root.get("/admin").await.text;
    assert!(page.contains("Drifted") && page.contains("every") && !page.contains("<b>"), "{page}");

    assert_eq!(accept(&root, &drifted).await.status, 200);
    assert_eq!(root.get("/api/v1/admin").await.ok()["awaiting_acceptance"], json!([]));
    assert!(backend.calls().is_empty());
}

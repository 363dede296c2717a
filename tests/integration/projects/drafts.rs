//! The draft methods that a rule sets up, on real servers where one has what it takes.

use std::fs;

use axum::Json;
use serde_json::json;

use crate::{
    outside::servers::{WebDav, filesystem_command},
    support::{quota::Quota, world::World},
};

fn filesystem_config(root: &std::path::Path) -> String {
    format!(
        "backends:\n  - id: files\n    command: {}\n    tool_rules:\n      - {{match: read_text_file, effect: read}}\n      \
         - {{match: edit_file, approval: {{dry_run: {{arguments: {{dryRun: true}}}}}}}}\n      \
         - {{match: write_file, approval: {{read_before: {{tool: read_text_file, compare: /content}}}}}}\n      \
         - {{match: move_file, approval: {{dry_run: {{arguments: {{dryRun: true}}}}}}}}\n",
        json!(filesystem_command(root))
    )
}

#[tokio::test]
async fn a_dry_run_and_a_read_before_guard_the_filesystem_server() {
    let root = tempfile::tempdir().unwrap();
    let (file, new) = (root.path().join("notes.txt"), root.path().join("new.txt"));
    fs::write(&file, "one\n").unwrap();
    let world = World::start(&filesystem_config(root.path())).await;
    let (alice, agent) = world.alice().await;
    crate::support::eventually("the tools are listed", async || agent.tools().await.len() > 10)
        .await;

    let mut edit =
        json!({"path": file, "edits": [{"oldText": "one", "newText": "two"}], "dryRun": false});
    let edited = agent.call("files_edit_file", &edit).await;
    assert!(
        edited["draft"]["answer"]["content"][0]["text"].as_str().unwrap().contains("-one\n+two"),
        "{edited}"
    );
    edit["dryRun"] = true.into();
    assert_eq!(agent.call("files_edit_file", &edit).await["code"], "invalid_arguments");
    // This tool would ignore the flag, and move the file.
    let moved = agent.reply("files_move_file", json!({"source": file, "destination": new})).await;
    assert!(moved.text.contains("action_unavailable"), "{}", moved.text);
    let written = agent.call("files_write_file", json!({"path": file, "content": "three\n"})).await;
    assert_eq!(written["draft"]["change"], json!({"before": "one\n", "after": "three\n"}));
    assert_eq!(written["draft"]["guarded_by"], "gateway");
    let created = agent.call("files_write_file", json!({"path": new, "content": "fresh"})).await;
    assert_eq!(created["draft"]["change"], json!({"before": null, "after": "fresh"}));

    for proposal in [&edited, &written, &created] {
        alice.approve(proposal).await;
        agent.about("resume_approval", proposal).await;
    }
    // The edit came first, so the overwrite is no longer what was reviewed.
    assert_eq!(
        [fs::read_to_string(&file).unwrap(), fs::read_to_string(&new).unwrap()],
        ["two\n", "fresh"]
    );
    let overtaken = agent.about("approval_status", &written).await;
    assert_eq!(
        (&overtaken["status"], &overtaken["draft"]["change"]["before"]),
        (&json!("pending"), &json!("two\n"))
    );
}

const FILES: &str = "---
params: {name: {type: string}, text: {type: string}}
actions:
  get: {method: GET, path: '/{$name}', required: [name]}
  put: {method: PUT, path: '/{$name}', required: [name, text], body: {$param: text}}
---
Files.
";

#[tokio::test]
async fn a_real_server_with_etags_takes_an_approved_write_and_refuses_a_stale_one() {
    let (dav, docs) = (WebDav::start().await, Quota::start().await);
    docs.describe("files", FILES);
    let rules = "tool_rules: [{match: files.get, effect: read}, {match: files.put, approval: {read_before: {tool: files.get}}}]";
    let world = World::start(&docs.config(rules).replace(&docs.url, &dav.url)).await;
    let (alice, agent) = world.alice().await;
    let put = async |name: &str, text: &str| {
        let params = json!({"name": name, "text": text});
        agent.call("prepare_call", json!({"repository": "acme/quota", "api": "files", "action": "put", "params": params, "why": "x", "group": "g"})).await
    };
    let approve_all = async |calls: &[serde_json::Value]| {
        agent.call("submit_group", json!({"group": "g", "summary": "Files"})).await;
        alice.decide_group(calls, "approved").await.ok();
        agent
            .call("approval_status", json!({"group_id": calls[0]["group_id"], "wait_seconds": 50}))
            .await["calls"]
            .take()
    };
    fs::write(dav.root.join("old.txt"), "old").unwrap();

    // Both pass the gateway's comparison, and the first then moves the ETag under the second.
    for name in ["old.txt", "new.txt"] {
        let calls = [put(name, "the first text").await, put(name, "the second, longer text").await];
        assert_eq!(calls[0]["draft"]["guarded_by"], "upstream");
        let sent = approve_all(&calls).await;
        assert_eq!([&sent[0]["status"], &sent[1]["status"]], ["succeeded", "stale"], "{sent}");
        assert_eq!(fs::read_to_string(dav.root.join(name)).unwrap(), "the first text");
    }
}

const WITHOUT_CONTRACT: &str = "---
params: {project: {type: string}, limit: {type: integer}, dry: {type: string}, version: {type: string}}
actions:
  base: {method: POST, body: {limit: {$param: limit}}}
  set: {path: '/quota/{$project}', required: [project], query: {dryRun: {$param: dry}}, headers: {If-Match: {$param: version}}}
  preview: {path: '/preview/{$project}', required: [project]}
---
Quotas.
";

async fn service_without_contract(approval: &str) -> (Quota, World) {
    let quota = Quota::start().await;
    quota.describe("quota", WITHOUT_CONTRACT);
    let rules = format!(
        "tool_rules: [{{match: quota.preview, effect: read}}, {{match: quota.set, approval: {approval}}}]"
    );
    let world = World::start(&quota.config(&rules)).await;
    (quota, world)
}

#[tokio::test]
async fn an_http_dry_run_is_compared_less_its_volatile_fields() {
    let (quota, world) =
        service_without_contract("{dry_run: {arguments: {dry: All}, volatile: [/uid]}}").await;
    let (alice, agent) = world.alice().await;
    let answer_with = |owner: &'static str| {
        quota.misbehave(
            |_| true,
            move |_| async move { Json(json!({"uid": rand::random::<u64>(), "owner": owner})) },
        )
    };
    let real = || quota.requests().iter().filter(|it| it.uri.query() != Some("dryRun=All")).count();

    answer_with("first");
    let (sent, overtaken) = (agent.set_quota("a", 1).await, agent.set_quota("b", 1).await);
    assert_eq!((real(), alice.approve(&sent).await, real()), (0, "succeeded".into(), 1));
    answer_with("second");
    assert_eq!((alice.approve(&overtaken).await, real()), ("pending".into(), 1));
}

#[tokio::test]
async fn an_http_preview_sends_its_version_and_the_stale_status_is_a_setting() {
    let (quota, world) = service_without_contract(
        "{preview_tool: quota.preview, version_argument: /version, stale_status: 409}",
    )
    .await;
    let (alice, agent) = world.alice().await;
    quota.misbehave(
        |_| true,
        |request| async move {
            let status = if request.uri.path().starts_with("/preview") { 200 } else { 409 };
            (
                axum::http::StatusCode::from_u16(status).unwrap(),
                Json(json!({"version": "v7", "before": 10, "after": 20})),
            )
        },
    );
    let set = |version| {
        agent.call(
            "prepare_call",
            crate::support::quota::set_call(
                json!({"project": "a", "limit": 20, "version": version}),
            ),
        )
    };

    assert_eq!(set("v6").await["code"], "draft_failed");
    assert_eq!(alice.approve(&set("v7").await).await, "stale");
    assert_eq!(quota.requests().last().unwrap().headers["if-match"], "v7");
}

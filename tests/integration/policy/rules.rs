//! The keys of a tool rule, on a backend's tools and on a project's calls.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering::SeqCst},
};

use countersign::config::yaml::Node;
use countersign_aggregates::Period;
use serde_json::{Value, json};

use crate::{
    support::{
        agent::{Agent, id},
        person::Person,
        quota::{Quota, Request, set_call},
        world::World,
    },
    transports::fake_mcp::{Era, FakeMcp, Reply, tool},
};

/// Written for MCPHub, whose files must load as they are.
const ADMIN: &str = r#"
admin:
  required_scopes: [mcphub:admin]
  approvals:
    required_scopes: [mcphub:approve]
    pending_ttl: 30m
    execution_ttl: 5m
    retention: 720h
    step_up_acr_values: ["urn:mcphub:auth:password-totp"]
"#;
const RULES: &str = "
published_tools: [get_project, preview_update, update_project]
tool_rules:
  - match: get_project
    effect: read
  - match: preview_update
    effect: read
  - match: update_project
    effect: write
    required_scopes: [projects:write]
    resource_rules:
      - argument: /project
        allowed_values: [work]
    approval:
      action: Change project quota
      environment: production
      resource_arguments: [/project]
      require_different_reviewer: true
      require_step_up: true
      approvers:
        - subjects: [reviewer-oidc-sub]
          resources:
            - argument: /project
              allowed_values: [work]
      preview_tool: preview_update
      version_argument: /expected_version
";

struct Hub {
    world: World,
    upstream: FakeMcp,
    version: Arc<AtomicU32>,
    requester: Person,
    agent: Agent,
    reviewer: Person,
}

async fn hub(rules: &str) -> Hub {
    let version = Arc::new(AtomicU32::new(7));
    let (tools, present) = (
        ["get_project", "preview_update", "update_project", "drop_project"].map(tool),
        version.clone(),
    );
    let upstream = FakeMcp::start(Era::Sessions, tools.into(), move |call| {
        let version = format!("v{}", present.load(SeqCst));
        let preview = json!({"version": version, "before": {"limit": 10}, "after": {"limit": call.arguments["limit"]}});
        Reply::Result(json!({"content": [], "structuredContent": preview}))
    })
    .await;
    let backend = format!(
        "backends:\n  - id: hub\n    url: {}{}",
        upstream.url,
        rules.replace('\n', "\n    ")
    );
    let world = World::start(&format!("{ADMIN}{backend}")).await;
    let requester = world.person("alice", &["mcphub:approve", "projects:write"]).await;
    let (agent, reviewer) = (
        world.agent("alice", "assistant").await,
        world.person("reviewer-oidc-sub", &["mcphub:approve"]).await,
    );
    Hub { world, upstream, version, requester, agent, reviewer }
}

fn update(project: impl Into<Value>, version: &str) -> Value {
    json!({"project": project.into(), "limit": 20, "expected_version": version})
}

impl Hub {
    fn writes(&self) -> usize {
        self.upstream.calls().iter().filter(|call| call.tool == "update_project").count()
    }
}

#[tokio::test]
async fn publication_scopes_and_resources_guard_the_call() {
    let hub = hub(RULES).await;
    hub.world.add_account("bob", &[]).await;
    let bob = hub.world.agent("bob", "script").await;
    let listed = async |agent: &Agent| {
        let names =
            agent.tools().await.into_iter().map(|tool| tool["name"].as_str().unwrap().to_owned());
        names.filter(|name| name.starts_with("hub_")).collect::<Vec<_>>()
    };

    assert_eq!(
        listed(&hub.agent).await,
        ["hub_get_project", "hub_preview_update", "hub_update_project"]
    );
    assert_eq!(listed(&bob).await, ["hub_get_project", "hub_preview_update"]);
    assert_eq!(
        hub.agent.reply("hub_drop_project", json!({})).await.json["error"]["data"]["code"],
        "unknown_tool"
    );
    let lacking = bob.reply("hub_update_project", update("work", "v7")).await;
    assert_eq!(lacking.refusal(), (403, "insufficient_scope"));
    assert!(lacking.headers["www-authenticate"].to_str().unwrap().contains("projects:write"));
    for project in
        [json!("home"), json!(""), json!(5), json!(null), json!([]), json!(["work", "home"])]
    {
        assert_eq!(
            hub.agent.call("hub_update_project", update(project, "v7")).await["code"],
            "resource_not_allowed"
        );
    }
    let mut smuggled = update("work", "v7");
    smuggled["Project"] = "home".into();
    assert_eq!(hub.agent.call("hub_update_project", smuggled).await["code"], "invalid_arguments");
    for version in ["*", ""] {
        assert_eq!(
            hub.agent.call("hub_update_project", update("work", version)).await["code"],
            "invalid_arguments"
        );
    }
    assert!(hub.upstream.calls().is_empty());
    assert_eq!(
        hub.agent.call("hub_update_project", update("work", "v6")).await["code"],
        "draft_failed"
    );
}

#[tokio::test]
async fn the_approval_keys_decide_what_is_shown_and_who_may_vote() {
    let hub = hub(RULES).await;
    let proposal = hub.agent.call("hub_update_project", update("work", "v7")).await;

    let detail = hub.reviewer.detail(&proposal).await;
    assert_eq!(
        (&detail["label"], &detail["environment"]),
        (&json!("Change project quota"), &json!("production"))
    );
    assert_eq!(detail["resources"], json!({"/project": "work"}));
    assert_eq!(detail["draft"]["answer"]["structuredContent"]["after"], json!({"limit": 20}));
    assert_eq!(
        hub.reviewer.decide(&proposal, "approved").await.refusal(),
        (403, "step_up_required")
    );
    assert_eq!(hub.requester.decide(&proposal, "approved").await.refusal(), (403, "not_eligible"));
    for (name, scope) in [
        ("unnamed", "mcphub:approve"),
        ("default scope", "countersign:approve"),
        ("admin", "mcphub:admin"),
    ] {
        let outsider = hub.world.person(name, &[scope]).await;
        assert_eq!(
            outsider.decide(&proposal, "approved").await.refusal(),
            (404, "not_found"),
            "{name}"
        );
        assert_eq!(
            outsider.decide(&proposal, "rejected").await.refusal(),
            (404, "not_found"),
            "{name}"
        );
        assert_eq!(outsider.get("/api/v1/approvals").await.ok()["items"], json!([]));
    }
    hub.world.advance(Period::minutes(30));
    assert_eq!(hub.agent.status(&proposal).await, "expired");
    assert_eq!(hub.writes(), 0);
}

#[tokio::test]
async fn the_same_rules_work_from_the_json_editor() {
    let (published, rules) = RULES.split_once("tool_rules:").unwrap();
    let mut hub = hub(published).await;
    let config = std::fs::read_to_string(hub.world.dir.path().join("countersign.yaml")).unwrap();
    let config = format!("policy: {{floor: open}}{}", &config[config.find(ADMIN).unwrap()..]);
    hub.world.restart_with(&config).await;
    let root = hub.world.person("root", &["mcphub:admin"]).await;
    hub.agent.tools().await;
    root.save_rules("hub", Node::parse(rules).unwrap().into_value()).await.ok();

    assert_eq!(hub.agent.call("hub_get_project", json!({})).await["version"], "v7");
    let elsewhere = hub.agent.call("hub_update_project", update("home", "v7")).await;
    assert_eq!(elsewhere["code"], "resource_not_allowed");
    let proposal = hub.agent.call("hub_update_project", update("work", "v7")).await;
    let detail = hub.reviewer.detail(&proposal).await;
    assert_eq!(detail["label"], "Change project quota");
    assert_eq!(detail["draft"]["method"], "preview");
    let refused = hub.reviewer.decide(&proposal, "approved").await;
    assert_eq!(refused.refusal(), (403, "step_up_required"));
    assert_eq!((hub.world.count("read").await, hub.writes()), (1, 0));
}

#[tokio::test]
async fn the_preview_is_compared_again_at_resume() {
    let hub = hub(&RULES.replace("require_step_up: true", "")).await;
    let sent = hub.agent.call("hub_update_project", update("work", "v7")).await;
    hub.reviewer.approve(&sent).await;
    hub.agent.about("resume_approval", &sent).await;
    assert_eq!(hub.upstream.calls().last().unwrap().arguments, update("work", "v7"));

    let overtaken = hub.agent.call("hub_update_project", update("work", "v7")).await;
    hub.reviewer.approve(&overtaken).await;
    hub.version.store(8, SeqCst);
    let answer = hub.agent.about("resume_approval", &overtaken).await;
    assert_eq!((&answer["status"], &answer["draft"]["passed"]), (&json!("pending"), &json!(false)));
    assert_eq!(hub.reviewer.decide(&answer, "approved").await.refusal(), (409, "draft_not_passed"));
    assert_eq!(hub.writes(), 1);
}

#[tokio::test]
async fn a_broader_read_rule_and_an_upstreams_hint_waive_nothing() {
    let hinted = json!({"name": "peek", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": true}});
    let upstream = FakeMcp::start(
        Era::Stateless,
        vec![hinted, tool("get_all"), tool("get_and_reset")],
        |_| Reply::text("ok"),
    )
    .await;
    let rules =
        "tool_rules: [{match: 'get_*', effect: read}, {match: get_and_reset, approval: {}}]";
    let config =
        |more: &str| format!("backends: [{{id: u, url: \"{}\", {rules}{more}}}]", upstream.url);
    let mut world = World::start(&config("")).await;
    let (_, agent) = world.alice().await;

    assert_eq!(agent.call("u_peek", json!({})).await["code"], "approval_pending");
    assert_eq!(agent.call("u_get_and_reset", json!({})).await["code"], "approval_pending");
    assert!(upstream.calls().is_empty());
    assert_eq!(agent.result("u_get_all", json!({})).await["content"][0]["text"], "ok");

    world.restart_with(&config(", trust_annotations: true")).await;
    assert_eq!(agent.result("u_peek", json!({})).await["content"][0]["text"], "ok");
}

#[tokio::test]
async fn a_reviewer_sees_only_their_resources_and_a_requester_only_their_own() {
    let quota = Quota::start().await;
    let grant = |name, project| {
        format!(
            "{{subjects: [{name}], resources: [{{argument: /project, allowed_values: [{project}]}}]}}"
        )
    };
    let rule =
        format!("approval: {{approvers: [{}, {}]}}", grant("bob", "work"), grant("carol", "home"));
    let world = World::start(&quota.config_with_rule(&rule)).await;
    let (alice, agent) =
        (world.person("alice", &[]).await, world.agent("alice", "assistant").await);
    let (bob, carol) = (world.reviewer("bob").await, world.reviewer("carol").await);
    assert_eq!(agent.set_quota("elsewhere", 1).await["code"], "no_eligible_reviewer");
    let calls = agent.set_quotas(&["work", "home"], 1).await;
    let group = format!("/api/v1/groups/{}", id(&calls[0]));

    for (person, visible) in [(&bob, &calls[..1]), (&carol, &calls[1..]), (&alice, &calls[..])] {
        for path in ["/api/v1/approvals", "/api/v1/approvals?status=pending", &group] {
            let text = person.get(path).await.text;
            let shown: Vec<_> = calls
                .iter()
                .filter(|call| text.contains(call["digest"].as_str().unwrap()))
                .cloned()
                .collect();
            assert_eq!(shown, visible, "{path}");
        }
    }
    assert!(!bob.get(&group).await.text.contains("Raise the quotas"));
    assert_eq!(alice.get(&group).await.ok()["summary"], "Raise the quotas");
    assert_eq!(bob.decide_group(&calls, "approved").await.refusal(), (404, "not_found"));
    assert_eq!(alice.decide(&calls[0], "approved").await.refusal(), (403, "not_eligible"));
    assert_eq!(carol.decide(&calls[1], "cancelled").await.refusal(), (403, "wrong_actor"));
    assert_eq!(alice.decide(&calls[1], "cancelled").await.ok()["status"], "cancelled");
    assert_eq!(bob.approve(&calls[0]).await, "succeeded");
}

#[tokio::test]
async fn an_operation_id_is_spent_for_good() {
    let quota = Quota::start().await;
    let mut world =
        World::start(&quota.config_with_rule("approval: {operation_id_argument: /note}")).await;
    let (alice, agent) = world.alice().await;
    let call = async |limit: i64, note: Value| {
        agent
            .call("prepare_call", set_call(json!({"project": "a", "limit": limit, "note": note})))
            .await
    };

    for bad in [json!(null), json!(7), json!(""), json!("a b"), json!("x".repeat(129))] {
        assert_eq!(call(1, bad).await["code"], "invalid_arguments");
    }
    let proposal = call(1, json!("op:1")).await;
    assert_eq!(call(2, json!("op:1")).await["code"], "operation_id_conflict");
    alice.approve(&proposal).await;
    world.stop().await;
    world.serve().await;

    let again = call(1, json!("op:1")).await;
    assert_eq!((id(&again), &again["status"]), (id(&proposal), &json!("succeeded")));
    assert_eq!(call(2, json!("op:1")).await["code"], "operation_id_conflict");
    assert_eq!(call(1, json!("op:2")).await["code"], "approval_pending");
    assert_eq!(quota.writes().len(), 1);
}

#[tokio::test]
async fn the_status_tool_observes_and_never_clears_an_unknown() {
    let quota = Quota::start().await;
    let mut world =
        World::start(&quota.config_with_rule("approval: {status_tool: quota.get}")).await;
    let (alice, agent) = world.alice().await;
    let proposal = agent.set_quota("work", 20).await;
    quota.misbehave(Request::is_write, |_| async { axum::http::StatusCode::GATEWAY_TIMEOUT });
    alice.approve(&proposal).await;
    quota.set("work", 20);
    let ask = json!({"approval_id": id(&proposal), "query_upstream": true});

    let status = agent.call("approval_status", &ask).await;
    assert_eq!(
        (&status["status"], &status["observation"]["body"]),
        (&json!("unknown"), &json!({"limit": 20}))
    );
    let observed =
        alice.post(&format!("/api/v1/approvals/{}/observe", id(&proposal)), json!({})).await.ok();
    assert_eq!(observed["observation"], status["observation"]);
    assert_eq!(world.count("read").await, 2);

    world.restart_with(&quota.config_with_rule("approval: {status_tool: quota.set}")).await;
    assert_eq!(agent.set_quota("work", 21).await["code"], "action_unavailable");
    assert_eq!(agent.call("approval_status", &ask).await["code"], "not_found");
}

#[tokio::test]
async fn a_rule_can_ask_the_reviewer_to_type_the_target() {
    let quota = Quota::start().await;
    let world = World::start(
        &quota.config_with_rule("approval: {type_to_approve: /project, pending_ttl: 2m}"),
    )
    .await;
    let (alice, agent) = world.alice().await;
    let (proposal, late) = (agent.set_quota("work", 20).await, agent.set_quota("late", 20).await);
    let approve = async |typed: &str| {
        let body = json!({"decision": "approved", "reason": "x", "digest": proposal["digest"], "typed": typed});
        alice.post(&format!("/api/v1/approvals/{}", id(&proposal)), body).await
    };

    assert_eq!(alice.decide(&proposal, "approved").await.refusal(), (409, "target_mismatch"));
    assert_eq!(approve("home").await.refusal(), (409, "target_mismatch"));
    assert_eq!(approve("work").await.ok()["status"], "succeeded");
    world.advance(Period::minutes(2));
    assert_eq!(agent.status(&late).await, "expired");
}

#[tokio::test]
async fn a_catch_all_rule_covers_a_name_with_a_slash() {
    let upstream =
        FakeMcp::start(Era::Stateless, vec![tool("repo/delete")], |_| Reply::text("ok")).await;
    let rules = "tool_rules: [{match: '*', mode: 'off'}]";
    let world =
        World::start(&format!("backends: [{{id: u, url: \"{}\", {rules}}}]", upstream.url)).await;

    assert_eq!(world.alice().await.1.call("u_repo_delete", json!({})).await["code"], "action_off");
}

#[tokio::test]
async fn a_reviewer_needs_every_resource_of_one_grant_in_every_matching_rule() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config(
        "tool_rules:
- {match: '*', approval: {approvers: [{subjects: [bob, carol, erin]}]}}
- match: quota.set
  approval:
    approvers:
    - subjects: [bob]
      resources:
      - {argument: /project, allowed_values: [work]}
      - {argument: /note, allowed_values: [routine]}
    - subjects: [carol, dave]",
    ))
    .await;
    let (_, agent) = world.alice().await;
    let (bob, carol) = (world.reviewer("bob").await, world.reviewer("carol").await);
    let (dave, erin) = (world.reviewer("dave").await, world.reviewer("erin").await);

    for (project, note, reviewer, refused) in [
        ("work", "routine", &bob, &[&dave, &erin][..]),
        ("work", "urgent", &carol, &[&bob]),
        ("home", "routine", &carol, &[&bob]),
    ] {
        let call = set_call(json!({"project": project, "limit": 1, "note": note}));
        let proposal = agent.call("prepare_call", call).await;
        for person in refused {
            assert_eq!(person.decide(&proposal, "approved").await.status, 404, "{project} {note}");
        }
        assert_eq!(reviewer.approve(&proposal).await, "succeeded");
    }
}

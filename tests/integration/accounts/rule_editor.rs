//! Tool rules that an administrator writes as JSON, on the policy page.

use serde_json::{Value, json};

use super::{GOVERNED, LOW_FLOOR, action_mode};
use crate::{
    custody::audit,
    support::{
        Reply, eventually,
        person::Person,
        quota::{Quota, set_call},
        world::World,
    },
};

impl Person {
    pub async fn save_rules(&self, upstream: &str, rules: Value) -> Reply {
        let mut now = self.get("/api/v1/admin/policy").await.ok();
        let body = json!({"generation": now["generation"], "settings": now["settings"].take(),
            "rules": {upstream: rules}});
        self.post("/api/v1/admin/policy", body).await
    }
}

fn only_bob() -> Value {
    json!([{"match": "quota.set", "approval": {"approvers": [{"subjects": ["bob"]}]}}])
}

#[tokio::test]
async fn the_pages_rules_add_to_the_files_and_outlive_a_new_file() {
    let quota = Quota::start().await;
    let in_file = "mode: open, resource_rules: [{argument: /project, allowed_values: [a, b]}]";
    let mut world = World::start(&quota.config_with_rule(in_file)).await;
    let (root, bob) = (world.root().await, world.reviewer("bob").await);
    let (alice, agent) = world.alice().await;
    let mut rules = only_bob();
    rules[0]["resource_rules"] = json!([{"argument": "/project", "allowed_values": ["b", "c"]}]);

    assert_eq!(root.save_rules("acme/quota", rules.clone()).await.ok()["status"], "applied");
    assert_eq!(root.get("/api/v1/admin/policy").await.ok()["rules"]["acme/quota"], rules);
    for project in ["a", "c"] {
        assert_eq!(agent.set_quota(project, 1).await["code"], "resource_not_allowed");
    }
    let proposal = agent.set_quota("b", 1).await;
    // A change of modes names no rules, and keeps them.
    root.save_modes(&[action_mode("quota.get", "off")]).await.ok();
    let floor = "policy: {floor: confirm}\n";
    world.restart_with(&format!("{floor}{}", quota.config_with_rule(in_file))).await;
    assert_eq!(alice.decide(&proposal, "approved").await.refusal(), (403, "not_eligible"));
    assert_eq!(bob.approve(&proposal).await, "succeeded");

    let waiting = agent.set_quota("b", 2).await;
    root.save_rules("acme/quota", json!([])).await.ok();
    eventually("it is void", async || agent.status(&waiting).await == "void").await;
    assert_eq!(agent.set_quota("a", 3).await["status"], "succeeded");
    audit(&world, &quota).await;
}

#[tokio::test]
async fn the_page_makes_a_read_only_while_the_floor_is_open() {
    let quota = Quota::start().await;
    let mut world = World::start(&format!("{LOW_FLOOR}{}", quota.config(""))).await;
    let (root, (_, agent)) = (world.root().await, world.alice().await);
    let mut get = set_call(json!({"project": "work"}));
    get["action"] = "get".into();
    let read = json!([{"match": "quota.get", "effect": "read"}]);
    assert_eq!(agent.call("prepare_call", get.clone()).await["code"], "action_unavailable");

    root.save_rules("acme/quota", read).await.ok();
    assert!(agent.call("prepare_call", get.clone()).await["http_status"].is_number());

    world.restart_with(&quota.config("")).await;
    assert_eq!(agent.call("prepare_call", get).await["code"], "action_unavailable");
    // That the file opens a write does not let the page take it out of the stop switch's reach.
    world.restart_with(&quota.config("classes: {general: open}")).await;
    let everything = json!([{"match": "*", "effect": "read"}]);
    assert_eq!(root.save_rules("acme/quota", everything).await.refusal(), (403, "below_floor"));
    assert_eq!(quota.requests().len(), 1);
    audit(&world, &quota).await;
}

#[tokio::test]
async fn a_rule_that_is_wrong_or_would_get_round_the_file_is_refused_by_name() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config_with_rule("effect: write")).await;
    let (root, alice) = (world.root().await, world.reviewer("alice").await);
    let approval = |keys: Value| json!({"match": "quota.set", "approval": keys});
    let deep = format!("{}args.limit > 0", "1+".repeat(10_000));

    for (rule, cause) in [
        (json!({"match": "*", "mode": "open"}), "Rule 1 of acme/quota: set its mode in the table"),
        (json!({"match": "*", "class": "routine"}), "file can set `class`"),
        (approval(json!({"dry_run": {"arguments": {"note": "x"}}})), "file can set `dry_run`"),
        (approval(json!({"pending_ttl": "24h"})), "file can set `pending_ttl`"),
        (approval(json!({"read_before": {"tool": "quota.get"}})), "replace its draft contract"),
        (approval(json!({"status_tool": "quota.get"})), "file can set `status_tool`"),
        (approval(json!({"read_before": {"tool": "quota.set"}})), "not a published read"),
        (json!({"match": format!("{}{}", "{a,b".repeat(95), "}".repeat(95))}), "Rule 1 of"),
        (json!({"match": "*", "required_scopes": vec!["a"; 1000]}), "more than 1000 values"),
        (approval(json!({"approvers": []})), "approvers is empty"),
        (approval(json!({"one_from_each": ["dba"]})), "no members for `dba`"),
        (approval(json!({"require_stepup": true})), "unknown field `require_stepup`"),
        (json!(["*", null, null, null, [], [], null]), "a list where an object belongs"),
        (approval(json!({"risk_rules": [{"when": deep}]})), "file can set `when`"),
        (json!({"match": "x".repeat(40_000)}), "32768"),
    ] {
        let refused = root.save_rules("acme/quota", json!([rule])).await;
        assert!(refused.status >= 400 && refused.text.contains(cause), "{cause}: {refused:?}");
    }
    assert!(root.save_rules("acme/typo", only_bob()).await.text.contains("no upstream"));
    let body = json!({"generation": 1, "settings": [], "rules": {"acme/quota": only_bob()}});
    assert_eq!(alice.post("/api/v1/admin/policy", body).await.status, 403);
    assert_eq!(world.count("generation_started").await, 1);
}

#[tokio::test]
async fn under_governance_a_second_person_sees_the_rules_and_approves_them() {
    let quota = Quota::start().await;
    let world = World::start(&format!("{GOVERNED}{}", quota.config(""))).await;
    let (root, sam) = (world.root().await, world.person("sam", &["countersign:security"]).await);
    let (alice, agent) = world.alice().await;

    // Turning something off beside it does not spare it the review.
    let body = json!({"generation": 1, "settings": [action_mode("quota.set", "off")],
        "rules": {"acme/quota": only_bob()}});
    assert_eq!(root.post("/api/v1/admin/policy", body).await.status, 202);
    let change = root.save_rules("acme/quota", only_bob()).await.json;
    let mut shown = sam.detail(&change).await;
    assert_eq!(shown["draft"]["change"]["after"]["rules"]["acme/quota"], only_bob());
    assert_eq!(alice.approve(&agent.set_quota("a", 1).await).await, "succeeded");

    shown["approval_id"] = shown["id"].clone();
    assert_eq!(sam.approve(&shown).await, "succeeded");
    let refused = alice.decide(&agent.set_quota("b", 1).await, "approved").await;
    assert_eq!(refused.refusal(), (403, "not_eligible"));
    audit(&world, &quota).await;
}

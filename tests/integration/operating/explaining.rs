//! `check --call`.

use std::fs;

use super::countersign_in;
use crate::support::quota::Quota;

const RULES: &str = "tool_rules:
- {match: quota.get, effect: read}
- match: quota.set
  resource_rules: [{argument: /project, allowed_values: [work]}]
  approval:
    approvers: [{subjects: [alice, bob]}]
    risk_rules:
    - {when: args.limit > 100, required_approvals: 2}
    - {when: caller.client == 'cron', require_passkey: true}";

#[tokio::test]
async fn check_cites_the_rules_for_a_call_and_sends_nothing() {
    let (quota, dir) = (Quota::start().await, tempfile::tempdir().unwrap());
    let write = |keys| {
        let yaml = quota.config(keys) + "data_dir: data\n";
        fs::write(dir.path().join("countersign.yaml"), yaml).unwrap();
    };
    let check = async |action: &str, arguments: &str| {
        let call = format!("acme/quota:quota.{action}");
        countersign_in(&dir, &["check", "--call", &call, "--arguments", arguments]).await
    };
    let holds = |said: String, parts: &[&str]| {
        parts.iter().for_each(|part| assert!(said.contains(part), "{part}: {said}"));
    };
    write(RULES);

    let large = [
        "line 7: the rule for `quota.set` matches",
        "line 12: this risk rule applies",
        "line 13: this risk rule does not apply",
        "Approvals  2 within 24h",
        "Reviewers  alice, bob, but not the requester",
        "the draft contract",
    ];
    holds(check("set", r#"{"project": "work", "limit": 500}"#).await.ok(), &large);
    let small = ["line 12: this risk rule does not apply", "Approvals  1 "];
    holds(check("set", r#"{"project": "work", "limit": 5}"#).await.ok(), &small);
    holds(check("get", r#"{"project": "work"}"#).await.ok(), &["is a read", "line 6", "at once"]);
    let elsewhere = check("set", r#"{"project": "home", "limit": 5}"#).await;
    holds(elsewhere.refused(), &["line 7", "would be refused", "/project"]);
    holds(check("drop", "{}").await.refused(), &["does not exist"]);
    holds(check("set", "[").await.refused(), &["--arguments"]);
    write("classes: {general: confirm}\npublished_tools: [quota.set]");
    let unruled =
        ["No rule matches", "line 5: its class, general, is `confirm`", "Mode       confirm"];
    holds(check("set", r#"{"project": "work", "limit": 5}"#).await.ok(), &unruled);
    assert!(quota.requests().is_empty());
}

//! Risk rules, CEL and path globs only tighten, and fail closed.

use serde_json::{Value, json};

use crate::{
    support::{agent::Agent, world::World},
    transports::fake_mcp::{Era, FakeMcp, Reply, tool},
};

async fn world_with(rule: &str) -> (World, FakeMcp) {
    let upstream = FakeMcp::start(Era::Stateless, vec![tool("pay")], |_| {
        Reply::Result(json!({"content": [], "structuredContent": {"code": "sent"}}))
    })
    .await;
    let backend = format!(
        "backends: [{{id: bank, url: \"{}\", tool_rules: [{{match: pay, {rule}}}]}}]",
        upstream.url
    );
    (World::start(&format!("limits: {{active_per_requester: 100}}\n{backend}")).await, upstream)
}

async fn expect(agent: &Agent, code: &str, all_arguments: &[&str]) {
    for arguments in all_arguments {
        assert_eq!(agent.call("bank_pay", arguments).await["code"], code, "{arguments}");
    }
}

#[tokio::test]
async fn a_condition_raises_open_to_approve_unless_it_is_plainly_false() {
    let (world, upstream) =
        world_with("mode: open, approval: {risk_rules: [{when: 'args.amount > 1000'}]}").await;
    let (_, agent) = world.alice().await;

    expect(&agent, "sent", &[r#"{"amount":1000}"#, r#"{"amount":999.99}"#, r#"{"amount":-5}"#])
        .await;
    let unclear = [r#"{"amount":"5"}"#, r#"{"amount":null}"#, r#"{"amount":[5]}"#, "{}"];
    let large = [
        r#"{"amount":1001}"#,
        r#"{"amount":1e4}"#,
        r#"{"amount":1000.0000000000000001}"#,
        r#"{"amount":1e999}"#,
    ];
    expect(&agent, "approval_pending", &[unclear, large].concat()).await;
    expect(&agent, "approval_pending", &[r#"{"amount":1234567890123456789012345678901234567890}"#])
        .await;
    expect(&agent, "invalid_arguments", &[r#"{"amount":5,"AMOUNT":5000}"#]).await;
    assert_eq!(upstream.calls().len(), 3);
}

#[tokio::test]
async fn a_condition_can_read_the_caller_and_turn_a_call_off() {
    let rule = r#"mode: open, approval: {risk_rules: [{when: 'caller.client == "cron" || caller.name != "alice"', mode: "off"}]}"#;
    let (world, _upstream) = world_with(rule).await;
    let (_, agent) = world.alice().await;
    world.add_account("bob", &[]).await;

    expect(&agent, "sent", &["{}"]).await;
    expect(&world.agent("alice", "cron").await, "action_off", &["{}"]).await;
    expect(&world.agent("bob", "assistant").await, "action_off", &["{}"]).await;
}

#[tokio::test]
async fn risk_rules_raise_quorum_and_step_up_and_never_lower_them() {
    let on = |value| format!("resources: [{{argument: /to, allowed_values: [{value}]}}]");
    let rule = format!(
        "approval: {{required_approvals: 2, risk_rules: [{{{}, required_approvals: 3, require_step_up: true}}, {{{}, required_approvals: 1}}]}}",
        on("abroad"),
        on("home")
    );
    let (world, _upstream) = world_with(&rule).await;
    let (alice, agent) = world.alice().await;
    let requirement = async |to: Value| {
        let required =
            alice.detail(&agent.call("bank_pay", json!({"to": to})).await).await["requirement"]
                .take();
        json!([required["mode"], required["quorum"], required["step_up"]])
    };

    for to in [json!("home"), json!("other"), json!(["home", "other"])] {
        assert_eq!(requirement(to).await, json!(["approve", 2, "none"]));
    }
    for to in
        [json!("abroad"), json!(["home", "abroad"]), json!(""), json!([]), json!(7), json!(null)]
    {
        assert_eq!(requirement(to).await, json!(["approve", 3, "any"]));
    }
}

#[tokio::test]
async fn path_globs_judge_the_normalised_path() {
    let paths = |glob| format!("[{{argument: /path, allowed_paths: ['{glob}']}}]");
    let rule = format!(
        "mode: open, resource_rules: {}, approval: {{risk_rules: [{{resources: {}}}]}}",
        paths("/srv/**"),
        paths("/srv/secret/*")
    );
    let (world, _upstream) = world_with(&rule).await;
    let (_, agent) = world.alice().await;

    for (code, paths) in [
        ("sent", &["/srv/notes/a.md", "/srv/secret/../notes/b.md"][..]),
        ("approval_pending", &["/srv/secret/a", "/srv//notes/../secret/./b"]),
        (
            "resource_not_allowed",
            &[
                "/srv/../etc/passwd",
                "/srv2/a",
                "srv/a",
                "/../srv/a",
                "/srv/..\\etc",
                "~/a",
                " /srv/a",
            ],
        ),
    ] {
        for path in paths {
            assert_eq!(agent.call("bank_pay", json!({"path": path})).await["code"], code, "{path}");
        }
    }
}

#[tokio::test]
async fn equality_with_a_mistyped_argument_tightens() {
    let when = r#"args.force == true || args.env in ["prod"] || args.n == 5"#;
    let (world, _upstream) =
        world_with(&format!("mode: open, approval: {{risk_rules: [{{when: '{when}'}}]}}")).await;
    let (_, agent) = world.alice().await;

    expect(&agent, "sent", &[r#"{"force":false,"env":"dev","n":4.5}"#]).await;
    let mistyped = [
        r#"{"force":"true","env":"dev","n":4}"#,
        r#"{"force":false,"env":["prod"],"n":4}"#,
        r#"{"force":false,"env":"dev","n":"5"}"#,
    ];
    expect(&agent, "approval_pending", &mistyped).await;
}

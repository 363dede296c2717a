//! A request is built from the description alone, and its draft is never taken on trust.

use axum::{Json, http::StatusCode};
use futures::future::join_all;
use serde_json::json;

use crate::support::{
    agent::id,
    quota::{DESCRIPTION, Quota, Request, set_call},
    world::{World, free_address},
};

#[tokio::test]
async fn a_call_that_the_description_does_not_allow_is_refused_by_name() {
    let quota = Quota::start().await;
    quota.describe("broken", "---\nmethod: POST\npath: /x\ncolour: red\n---\n");
    quota.describe("undrafted", "---\nmethod: POST\npath: /x\n---\n");
    let world = World::start(&quota.config("")).await;
    let (_, agent) = world.alice().await;

    for (change, code, names) in [
        (json!({"repository": "acme/other"}), "not_found", "repository"),
        (json!({"api": "other"}), "not_found", "API"),
        (json!({"action": "drop"}), "invalid_arguments", "it has get, set"),
        (json!({"api": "broken"}), "action_unavailable", "broken.yaml.md:4"),
        (
            json!({"api": "undrafted", "action": null, "params": {}}),
            "action_unavailable",
            "allow_no_draft",
        ),
        (json!({"params": {"project": "a", "limit": "5"}}), "invalid_arguments", "limit"),
        (
            json!({"params": {"project": "a", "limit": 5, "admin": true}}),
            "invalid_arguments",
            "admin",
        ),
        (json!({"params": {"project": "a", "limit": 5, "draft": 0}}), "invalid_arguments", "draft"),
        (json!({"why": null}), "invalid_arguments", "why"),
        (json!({"url": "/elsewhere"}), "invalid_arguments", "url"),
    ] {
        let mut call = set_call(json!({"project": "a", "limit": 5}));
        call.as_object_mut().unwrap().extend(change.as_object().unwrap().clone());
        let refusal = agent.call("prepare_call", call).await;
        assert_eq!(refusal["code"], code, "{refusal}");
        assert!(refusal["message"].as_str().unwrap().contains(names), "{refusal}");
    }
    assert!(quota.requests().is_empty());
}

#[tokio::test]
async fn no_id_reaches_another_path_or_loses_the_draft_flag() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (_, agent) = world.alice().await;

    for refused in ["..", ".", ""] {
        assert_eq!(agent.set_quota(refused, 1).await["code"], "invalid_arguments", "{refused:?}");
    }
    for encoded in ["a/b", "29#", "29?draft=0", "%2e%2e"] {
        assert_eq!(agent.set_quota(encoded, 1).await["code"], "approval_pending", "{encoded}");
    }
    let targets: Vec<_> = quota.requests().iter().map(|request| request.uri.to_string()).collect();
    let expected =
        ["a%2Fb", "29%23", "29%3Fdraft%3D0", "%252e%252e"].map(|it| format!("/quota/{it}?draft=1"));
    assert_eq!(targets, expected);
}

#[tokio::test]
async fn a_failed_draft_goes_back_to_the_agent_and_never_waits_for_review() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (alice, agent) = world.alice().await;

    let result = agent.result("prepare_call", set_call(json!({"project": "a", "limit": -1}))).await;
    let failed = &result["structuredContent"];
    assert_eq!((&result["isError"], &failed["code"]), (&json!(true), &json!("draft_failed")));
    assert_eq!(
        failed["draft"]["answer"],
        json!({"http_status": 422, "body": "a limit is not negative"})
    );
    assert_eq!(alice.get("/api/v1/approvals?status=pending").await.ok()["items"], json!([]));
    assert_eq!(alice.decide(failed, "approved").await.refusal(), (409, "wrong_status"));
}

#[tokio::test]
async fn the_agent_explains_before_the_vote_and_after_the_result_and_not_between() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config_with_rule("approval: {run: on_resume}")).await;
    let (alice, agent) = world.alice().await;
    let proposal = agent.set_quota("work", 20).await;
    let explain = async |text: &str| {
        agent.call("explain", json!({"approval_id": id(&proposal), "text": text})).await
    };

    assert_eq!(explain("It goes from 10 to 20.").await["digest"], proposal["digest"]);
    alice.approve(&proposal).await;
    assert_eq!(explain("Something else.").await["code"], "wrong_status");
    agent.about("resume_approval", &proposal).await;
    agent.set_quota("another", 1).await;
    assert_eq!(explain("Done as planned.").await["status"], "succeeded");

    let detail = alice.detail(&proposal).await;
    let steps = detail["timeline"].as_array().unwrap().iter();
    let words: Vec<_> =
        steps.filter(|it| it["type"] == "explained").map(|it| &it["text"]).collect();
    assert_eq!(words, ["It goes from 10 to 20.", "Done as planned."]);
    assert_eq!(detail["request"]["description"]["path"], "docs/api/quota.yaml.md");
}

#[tokio::test]
async fn credentials_join_at_the_send_and_never_come_back() {
    const SECRET: &str = "s3cr3t-of-the-service";
    let quota = Quota::start().await;
    let config = quota
        .config("")
        .replace("timeout", "headers: {Authorization: \"Bearer ${SERVICE_TOKEN}\"}, timeout");
    let world = World::new(&config).await;
    let _server = world
        .command(&["serve"])
        .env("SERVICE_TOKEN", SECRET)
        .env("COUNTERSIGN_LOG", "error")
        .spawn()
        .unwrap();
    let ready = || {
        crate::support::Reply::try_to(crate::support::http().get(format!("{}/readyz", world.url)))
    };
    crate::support::eventually("it is ready", async || ready().await.is_ok()).await;
    let (alice, agent) = world.alice().await;
    quota.misbehave(
        |_| true,
        |request| async move {
            let echo = request.headers["authorization"].to_str().unwrap().to_owned();
            let marks = [
                ("x-draft", u8::from(request.is_draft()).to_string()),
                ("x-draft-checksum", "c".into()),
                ("x-seen", echo.clone()),
            ];
            (marks, Json(json!({"you_sent": echo, "token": echo[7..]})))
        },
    );

    let proposal = agent.set_quota("work", 20).await;
    assert_eq!(alice.approve(&proposal).await, "succeeded");

    assert_eq!(quota.writes()[0].headers["authorization"], format!("Bearer {SECRET}"));
    let ledger = world.open_ledger().await.unwrap();
    let all: Vec<_> = world.events().await.iter().filter_map(|event| event.content_ref()).collect();
    let stored = ledger
        .open_contents(&all)
        .await
        .unwrap()
        .into_values()
        .map(|it| String::from_utf8(it.contents).unwrap());
    let page = alice.get(&format!("/approvals/{}", id(&proposal))).await.text;
    let shown =
        [proposal.to_string(), agent.about("approval_status", &proposal).await.to_string(), page];
    let everything: String = stored.chain(shown).collect();
    assert!(everything.contains("you_sent") && !everything.contains(SECRET));
}

#[tokio::test]
async fn a_service_that_ignores_the_flag_gets_one_request_from_all_replicas() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let address = free_address();
    let _second = world.replica(address).await;
    let (_, agent) = world.alice().await;
    let agents = [agent.clone(), agent.at(address)];
    quota.misbehave(|_| true, |_| async { "applied" });

    let answers =
        join_all((0..10).map(|number| agents[number % 2].set_quota("work", number as i64))).await;

    assert_eq!(quota.requests().len(), 1);
    let (doubtful, stopped): (Vec<_>, Vec<_>) =
        answers.iter().partition(|it| it["applied"] == "unknown");
    assert!(
        doubtful.len() == 1
            && doubtful[0]["draft"]["problem"].as_str().unwrap().contains("MAY HAVE BEEN APPLIED")
    );
    assert!(stopped.iter().all(|it| it["code"] == "writes_stopped"), "{stopped:?}");
    assert_eq!(
        (world.count("writes_stopped").await, agent.status(doubtful[0]).await),
        (1, "unknown".into())
    );
    world.verify().await;
    assert_eq!(
        agent.call("list_approvals", json!({"status": "preparing"})).await["approvals"],
        json!([])
    );
}

#[tokio::test]
async fn a_real_write_follows_no_redirect_and_is_not_retried() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (alice, agent) = world.alice().await;
    let proposal = agent.set_quota("work", 20).await;
    quota.misbehave(Request::is_write, |_| async {
        (StatusCode::TEMPORARY_REDIRECT, [("location", "/quota/other")])
    });

    assert_eq!(alice.approve(&proposal).await, "unknown");
    let [write] = &quota.writes()[..] else { panic!("{:?}", quota.writes()) };
    assert_eq!(write.headers["connection"], "close");
}

#[tokio::test]
async fn a_description_waives_approval_only_where_the_file_trusts_it() {
    let quota = Quota::start().await;
    quota.describe(
        "quota",
        &DESCRIPTION.replace("method: POST", "method: POST\n    approve_required: false"),
    );
    let mut world = World::start(&quota.config("")).await;
    let (_, agent) = world.alice().await;
    let get = json!({"repository": "acme/quota", "api": "quota", "action": "get", "params": {"project": "a"}, "why": "x"});

    assert_eq!(agent.set_quota("a", 1).await["code"], "approval_pending");
    assert_eq!(agent.call("prepare_call", &get).await["code"], "action_unavailable");
    assert!(quota.requests().iter().all(Request::is_draft));

    world.restart_with(&quota.config("trust_descriptions: true")).await;
    assert_eq!(agent.set_quota("a", 2).await["status"], "succeeded");
    assert_eq!(agent.call("prepare_call", &get).await["body"]["limit"], 2);
}

#[tokio::test]
async fn published_actions_are_tools_of_their_own() {
    let quota = Quota::start().await;
    quota.describe("hidden", &DESCRIPTION.replace("/quota/", "/hidden/"));
    let keys = "published_tools: ['quota.*']\ntool_rules: [{match: '*.get', effect: read}]";
    let world = World::start(&quota.config(keys)).await;
    let (alice, agent) = world.alice().await;

    let tools = agent.tools().await;
    assert_eq!(
        [&tools[0]["name"], &tools[1]["name"], &tools[2]["name"]],
        ["acme_quota_quota_get", "acme_quota_quota_set", "approval_status"]
    );
    assert_eq!(tools[1]["inputSchema"]["required"], json!(["limit", "project"]));
    alice
        .approve(&agent.call("acme_quota_quota_set", json!({"project": "a", "limit": 3})).await)
        .await;
    assert_eq!(
        agent.call("acme_quota_quota_get", json!({"project": "a"})).await["body"],
        json!({"limit": 3})
    );

    let mut hidden = set_call(json!({"project": "a", "limit": 5}));
    hidden["api"] = "hidden".into();
    assert_eq!(agent.call("prepare_call", hidden).await["code"], "action_unavailable");
}

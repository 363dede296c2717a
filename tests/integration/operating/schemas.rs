//! The config's JSON Schema, and the OpenAPI document.

use std::fs;

use countersign::config::yaml::Node;
use countersign_aggregates::Hash;
use serde_json::{Value, json};

use super::{ROOT, countersign_in};
use crate::support::{Reply, agent::id, http, quota::Quota, world::World};

fn published() -> String {
    fs::read_to_string(format!("{ROOT}/docs/countersign.schema.json")).unwrap()
}

#[tokio::test]
async fn the_published_schema_is_current() {
    let derived = countersign_in(ROOT, &["schema"]).await.ok();
    assert!(published().trim_end() == derived, "run `countersign schema` into docs/");
}

#[test]
fn the_schema_accepts_the_starter_and_refuses_mistakes() {
    let schema: Value = serde_json::from_str(&published()).unwrap();
    let validator = jsonschema::validator_for(&schema).unwrap();
    let errors = |yaml: &str| {
        let config = Node::parse(yaml).expect(yaml).into_value();
        validator.iter_errors(&config).map(|error| error.to_string()).collect::<Vec<_>>()
    };

    assert_eq!(errors(include_str!("../../../src/cli/init/starter.yaml")), [""; 0]);
    for mistake in [
        "bakends: []",
        "backends: [{command: [cat]}]",
        "backends: [{id: a, tool_rules: [{match: x, mode: allow}]}]",
        "backends: [{id: a, tool_rules: [{match: x, approval: {required_approvals: 0}}]}]",
        "admin: {approvals: {notifications: {slak: {}}}}",
    ] {
        assert!(!errors(mistake).is_empty(), "{mistake}");
    }
}

#[tokio::test]
async fn answers_fit_the_openapi_document() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let alice = world.person("alice", &["countersign:approve", "countersign:admin"]).await;
    let agent = world.agent("alice", "assistant").await;
    let document = Reply::to(http().get(format!("{}/api/v1/openapi.json", world.url))).await.ok();
    let fits = |method: &str, path: &str, reply: Reply| {
        let answer = &document["paths"][path][method]["responses"][reply.status.to_string()];
        let schema = &answer["content"]["application/json"]["schema"];
        assert!(schema.is_object(), "{method} {path}: {reply:?}");
        let whole = json!({"allOf": [schema], "components": document["components"]});
        let checked = jsonschema::validate(&whole, &reply.json).map_err(|it| it.to_string());
        assert_eq!(checked, Ok(()), "{method} {path}");
        reply.json
    };

    let act = json!({"action": "acme/quota:quota.set", "arguments": {"project": "a", "limit": 1}});
    let request =
        http().post(format!("{}/api/v1/mcp/actions", world.url)).bearer_auth(&agent.token);
    let proposal = fits("post", "/api/v1/mcp/actions", Reply::to(request.json(&act)).await);
    fits("post", "/api/v1/approvals/{id}", alice.decide(&proposal, "approved").await);
    for (path, methods) in document["paths"].as_object().unwrap() {
        if methods.get("get").is_some() {
            fits("get", path, alice.get(&path.replace("{id}", id(&proposal))).await);
        }
    }
}

#[tokio::test]
async fn the_openapi_document_says_what_the_handlers_parse() {
    let world = World::start("").await;
    let document = Reply::to(http().get(format!("{}/api/v1/openapi.json", world.url))).await.ok();
    let takes = |path: &str, body: Value| {
        let content = &document["paths"][path]["post"]["requestBody"]["content"];
        let schema = &content["application/json"]["schema"];
        jsonschema::is_valid(
            &json!({"allOf": [schema], "components": document["components"]}),
            &body,
        )
    };
    let decide = |key: &str, value: &str| {
        let mut body = json!({"decision": "approved", "reason": "checked"});
        body[key] = value.into();
        takes("/api/v1/approvals/{id}", body)
    };

    assert!(decide("digest", &Hash::default().to_string()) && decide("outcome", "not_applied"));
    assert!(!decide("digest", "abc") && !decide("decision", "maybe") && !decide("colour", "red"));
    let query = document["paths"]["/api/v1/approvals"]["get"]["parameters"].as_array().unwrap();
    let limit = &query.iter().find(|it| it["name"] == "limit").unwrap()["schema"];
    assert_eq!(
        json!([limit["type"], limit["maximum"], limit["default"]]),
        json!(["integer", 100, 25])
    );
}

//! The OpenAPI document. Paths and methods come from the router, bodies and queries from the types
//! that the handlers parse, and the rest from `operations.yaml`.

use anyhow::{Context, ensure};
use axum::{Json, http::Method};
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::{actions::Act, approvals::SingleDecision, webhook::Push};
use crate::{
    config::yaml::Node,
    gateway::{decide::Decision, governance::stop::Switch, listing::Filter},
    identity::{
        AccountEdit,
        factors::{NewPasskey, PasskeyAnswer},
    },
    ledger::Fault,
    web::{
        Problem,
        account::{
            credentials::{NewPassword, NewTotp, WhichPasskey},
            verify::Verification,
        },
        admin::{
            accounts::NewAccount,
            overview::{Accepting, Switching},
            policy::Modes,
        },
        sign_in::Credentials,
    },
};

type Requests = (
    (Act, Push, Filter, SingleDecision, Decision, Verification),
    (Credentials, NewPassword, NewTotp, NewPasskey, PasskeyAnswer, WhichPasskey),
    (Switching<Switch>, Accepting, Modes, NewAccount, AccountEdit),
);

pub async fn show() -> Result<Json<&'static Value>, Problem> {
    static DOCUMENT: std::sync::LazyLock<anyhow::Result<Value>> =
        std::sync::LazyLock::new(|| document(&crate::web::routes().listed));
    Ok(Json(DOCUMENT.as_ref().map_err(Fault::unavailable)?))
}

/// Fails unless the routes and their descriptions are the same set.
fn document(routes: &[(Method, &str)]) -> anyhow::Result<Value> {
    let mut source = Node::parse(include_str!("operations.yaml"))?.into_value();
    let mut described: Map<_, _> = serde_json::from_value(source["operations"].take())?;
    let mut settings = SchemaSettings::draft2020_12();
    settings.definitions_path = "/components/schemas".into();
    let mut types = settings.into_generator();
    types.subschema_for::<Requests>();
    let mut paths = json!({});
    for (method, path) in routes {
        let Some(short) = path.strip_prefix("/api/v1") else { continue };
        let name = format!("{method} {short}");
        let notes = described.remove(&name).with_context(|| format!("{name} is not described"))?;
        for taken in ["body", "query"].iter().filter_map(|key| notes[key].as_str()) {
            ensure!(types.definitions().contains_key(taken), "{taken} is not among the requests");
        }
        let query = notes["query"].as_str().and_then(|it| types.definitions().get(it));
        paths[*path][method.as_str().to_lowercase()] = operation(method, path, &notes, query);
    }
    ensure!(described.is_empty(), "{:?} has no route", described.keys().next());
    for (name, schema) in types.take_definitions(true) {
        source["components"]["schemas"][name] = schema;
    }
    Ok(json!({
        "openapi": "3.1.0",
        "info": {"title": "Countersign", "version": env!("CARGO_PKG_VERSION")},
        "paths": paths,
        "components": source["components"],
    }))
}

fn operation(method: &Method, path: &str, notes: &Value, query: Option<&Value>) -> Value {
    let in_path = path.split('/').filter_map(|it| it.strip_prefix('{')?.strip_suffix('}'));
    let id = json!({"$ref": "#/components/schemas/Id"});
    let in_path =
        in_path.map(|it| json!({"name": it, "in": "path", "required": true, "schema": id}));
    let in_query = query.and_then(|it| it["properties"].as_object()).into_iter().flatten();
    let in_query =
        in_query.map(|(name, it)| json!({"name": name, "in": "query", "schema": never_null(it)}));
    let mut responses = json!({"default": {"$ref": "#/components/responses/Problem"}});
    for (status, schema) in notes["answers"].as_object().into_iter().flatten() {
        let reason = status.parse().ok().and_then(|it: http::StatusCode| it.canonical_reason());
        responses[status] = json!({"description": reason});
        if !schema.is_null() {
            responses[status]["content"] = json!({"application/json": {"schema": schema}});
        }
    }
    let security = match notes["by"].as_str() {
        Some(scheme) if scheme != "anyone" => json!([{scheme: []}]),
        Some(_) => json!([]),
        None if method.is_safe() => json!([{"session": []}]),
        None => json!([{"session": [], "csrf": [], "origin": []}]),
    };
    let mut operation = json!({
        "operationId": notes["id"],
        "summary": notes["does"],
        "security": security,
        "parameters": in_path.chain(in_query).collect::<Vec<_>>(),
        "responses": responses,
    });
    if let Some(body) = notes["body"].as_str() {
        let schema = json!({"$ref": format!("#/components/schemas/{body}")});
        let content = json!({"application/json": {"schema": schema}});
        operation["requestBody"] = json!({"required": true, "content": content});
    }
    operation
}

/// An `Option`'s schema allows null, which a query string cannot say.
fn never_null(schema: &Value) -> Value {
    let some = schema["anyOf"].get(0).unwrap_or(schema).as_object().into_iter().flatten();
    some.filter(|(_, value)| !value.is_null())
        .map(|(key, value)| (key, value.get(0).filter(|_| key == "type").unwrap_or(value).clone()))
        .collect()
}

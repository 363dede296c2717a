//! The OpenAPI document. Its paths, methods and path parameters come from the router, and what
//! each operation takes and gives from `operations.yaml`.

use anyhow::{Context, ensure};
use axum::{Json, http::Method};
use serde_json::{Map, Value, json};

use crate::{config::yaml::Node, ledger::Fault, web::Problem};

pub async fn show() -> Result<Json<&'static Value>, Problem> {
    static DOCUMENT: std::sync::LazyLock<anyhow::Result<Value>> =
        std::sync::LazyLock::new(|| document(&crate::web::routes().listed));
    Ok(Json(DOCUMENT.as_ref().map_err(Fault::unavailable)?))
}

/// Fails unless the routes and their descriptions are the same set.
fn document(routes: &[(Method, &str)]) -> anyhow::Result<Value> {
    let mut source = Node::parse(include_str!("operations.yaml"))?.into_value();
    let mut described: Map<_, _> = serde_json::from_value(source["operations"].take())?;
    let mut paths = json!({});
    for (method, path) in routes {
        let Some(short) = path.strip_prefix("/api/v1") else { continue };
        let name = format!("{method} {short}");
        let notes = described.remove(&name).with_context(|| format!("{name} is not described"))?;
        paths[*path][method.as_str().to_lowercase()] = operation(method, path, &notes);
    }
    ensure!(described.is_empty(), "{:?} has no route", described.keys().next());
    Ok(json!({
        "openapi": "3.1.0",
        "info": {"title": "Countersign", "version": env!("CARGO_PKG_VERSION")},
        "paths": paths,
        "components": source["components"],
    }))
}

fn operation(method: &Method, path: &str, notes: &Value) -> Value {
    let entries = |key: &str| notes[key].as_object().into_iter().flatten();
    let in_path = path.split('/').filter_map(|it| it.strip_prefix('{')?.strip_suffix('}'));
    let id = json!({"$ref": "#/components/schemas/Id"});
    let in_path =
        in_path.map(|it| json!({"name": it, "in": "path", "required": true, "schema": id}));
    let in_query = entries("query")
        .map(|(name, schema)| json!({"name": name, "in": "query", "schema": schema}));
    let mut responses = json!({"default": {"$ref": "#/components/responses/Problem"}});
    for (status, schema) in entries("answers") {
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
    if let Some(schema) = notes.get("body") {
        let content = json!({"application/json": {"schema": schema}});
        operation["requestBody"] = json!({"required": true, "content": content});
    }
    operation
}

//! An upstream that follows the draft contract and does no work of its own.

use axum::{
    Router,
    extract::{Path, RawQuery},
    routing::{get, post},
};

pub const DESCRIPTION: &str = "---
params: {project: {type: string}, limit: {type: integer}, note: {type: string}, bytes: {type: integer}}
actions:
  set:
    method: POST
    path: /quota/{$bytes}
    required: [bytes]
    query: {draft: {$param: draft}}
    body: {project: {$param: project}, limit: {$param: limit}, note: {$param: note}}
  get: {method: GET, path: /quota}
---
Sets or reads a project's quota.
";

const ANSWER: &str = r#"{"before":{"limit":10},"after":{"limit":20}}"#;

/// Returns its base URL. A real write's answer is padded to `bytes`.
pub async fn start() -> anyhow::Result<String> {
    let write = async |Path(bytes): Path<usize>, RawQuery(query): RawQuery, _body: String| {
        let is_draft = query.as_deref() == Some("draft=1");
        let padding = if is_draft { 0 } else { bytes.saturating_sub(ANSWER.len()) };
        let marks =
            [("x-draft", if is_draft { "1" } else { "0" }), ("x-draft-checksum", "5f2b9c1e")];
        (marks, ANSWER.to_owned() + &" ".repeat(padding))
    };
    let app =
        Router::new().route("/quota/{bytes}", post(write)).route("/quota", get(async || ANSWER));
    let listener = countersign::cli::serve::listen(([127, 0, 0, 1], 0).into())?;
    let url = format!("http://{}", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, app).into_future());
    Ok(url)
}

//! The REST form of an agent's write: the same path as over MCP, and the only one beside it.

use axum::{
    Json,
    extract::State,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use countersign_aggregates::Refusal;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{
    gateway::{Called, Gateway, progress::Progress, propose::Ask},
    identity::Caller,
    ledger::Error,
    web::{
        challenge,
        extract::{JsonBody, PathId},
    },
};

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Act {
    /// A tool's name, or `UPSTREAM:ACTION`.
    action: String,
    #[serde(default)]
    arguments: Map<String, Value>,
    why: Option<String>,
}

pub async fn act(
    State(gateway): State<Gateway>,
    caller: Caller,
    JsonBody(given): JsonBody<Act>,
) -> Response {
    let acted = async {
        let (upstream, action) = match given.action.split_once(':') {
            Some((upstream, action)) => (upstream.to_owned(), action.to_owned()),
            None => gateway
                .tool(&given.action)
                .await
                .map(|it| (it.upstream.clone(), it.name.clone()))?,
        };
        let ask = Ask { upstream, action, arguments: given.arguments, why: given.why, group: None };
        Ok(match gateway.call(&caller, ask).await? {
            Called::Read(answer) => {
                Json(serde_json::json!({"result": {"answer": answer.to_json()}})).into_response()
            }
            Called::Proposed(progress) => {
                gateway.delivered(&caller, &progress).await;
                answer(&gateway, &progress)
            }
        })
    };
    acted.await.unwrap_or_else(|error: Error| challenge(&gateway, error.into()))
}

/// For a write that needed review, this is the resume.
pub async fn confirm(
    State(gateway): State<Gateway>,
    caller: Caller,
    PathId(id): PathId,
) -> Response {
    let progress = match gateway.confirm(&caller, id).await {
        Err(Error::Refused(Refusal::WrongMode)) => gateway.resume(&caller, id).await,
        confirmed => confirmed,
    };
    progress.map_or_else(
        |error| challenge(&gateway, error.into()),
        |progress| answer(&gateway, &progress),
    )
}

fn answer(gateway: &Gateway, progress: &Progress) -> Response {
    let status = if progress.status.is_open() { StatusCode::ACCEPTED } else { StatusCode::OK };
    (status, Json(progress.to_json(gateway))).into_response()
}

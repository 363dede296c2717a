//! GitHub's push webhook. It only says that it is time to fetch: nothing in it is used as docs.

use axum::{
    body::Body,
    extract::State,
    http::{HeaderMap, StatusCode},
};
use countersign_aggregates::{Refusal, ensure};
use hmac::{Hmac, KeyInit, Mac};
use serde::Deserialize;
use sha2::Sha256;

use crate::{
    gateway::Gateway,
    web::{Problem, extract::read_body_up_to},
};

/// GitHub sends no larger payload.
const PAYLOAD_BYTES_MAX: usize = 25 << 20;

#[derive(Deserialize, schemars::JsonSchema)]
pub struct Push {
    repository: Repository,
}

#[derive(Deserialize, schemars::JsonSchema)]
struct Repository {
    full_name: String,
}

pub async fn push(
    State(gateway): State<Gateway>,
    headers: HeaderMap,
    body: Body,
) -> Result<StatusCode, Problem> {
    let signature =
        headers.get("x-hub-signature-256").and_then(|it| it.as_bytes().strip_prefix(b"sha256="));
    let signature =
        signature.and_then(|digits| hex::decode(digits).ok()).ok_or(Refusal::Unauthenticated)?;
    let payload = read_body_up_to(body, PAYLOAD_BYTES_MAX).await?;
    let Push { repository } = serde_json::from_slice(&payload).map_err(|_| {
        Refusal::invalid(
            "Set the webhook's content type to application/json, and send push events.",
        )
    })?;
    let project =
        gateway.projects().find(|it| it.name().eq_ignore_ascii_case(&repository.full_name));
    let project = project.ok_or(Refusal::Unauthenticated)?;
    let secret = project
        .settings
        .webhook_secret
        .as_ref()
        .and_then(|it| it.expand().ok())
        .filter(|it| !it.is_empty());
    let mac = secret.and_then(|secret| Hmac::<Sha256>::new_from_slice(secret.as_bytes()).ok());
    ensure(
        mac.is_some_and(|mac| mac.chain_update(&payload).verify_slice(&signature).is_ok()),
        Refusal::Unauthenticated,
    )?;
    project.pushed.notify_one();
    Ok(StatusCode::ACCEPTED)
}

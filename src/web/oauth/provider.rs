//! Sends a browser to the identity provider, and receives it again.

use axum::{
    Json,
    extract::State,
    http::HeaderMap,
    response::{IntoResponse, Redirect, Response},
};
use axum_extra::extract::CookieJar;
use countersign_aggregates::{Actor, Hash};
use serde_json::json;

use crate::{
    gateway::Gateway,
    identity::oidc::{Arrival, Callback, Departure},
    web::{
        Problem,
        extract::{authenticate, cookie, cookie_value, session_cookie},
        page::{InQuery, PageResult, local_path},
        sign_in::Next,
    },
};

const COOKIE: &str = "oidc";

pub async fn sign_in(State(gateway): State<Gateway>, InQuery(given): InQuery<Next>) -> PageResult {
    let provider = gateway.identity.provider(&gateway.config)?;
    let Departure { url, ticket } = provider.begin_sign_in(local_path(&given.next)).await?;
    Ok((carrying(&gateway, ticket), Redirect::to(url.as_str())).into_response())
}

/// Answers `{redirect}`. The browser comes back to `return_to` with a step-up for `binding`.
pub async fn begin_step_up(
    gateway: &Gateway,
    actor: Actor,
    binding: Hash,
    return_to: &str,
) -> Result<Response, Problem> {
    let provider = gateway.identity.provider(&gateway.config)?;
    let Departure { url, ticket } =
        provider.begin_step_up(actor, binding, local_path(return_to)).await?;
    Ok((carrying(gateway, ticket), Json(json!({"redirect": url}))).into_response())
}

pub async fn callback(
    State(gateway): State<Gateway>,
    headers: HeaderMap,
    InQuery(callback): InQuery<Callback>,
) -> PageResult {
    let provider = gateway.identity.provider(&gateway.config)?;
    let ticket = cookie_value(&gateway, &headers, COOKIE).unwrap_or_default();
    let session = authenticate(&gateway, &headers).await.ok();
    let Arrival { signed_in, return_to } = provider.arrive(&ticket, callback, session).await?;
    let cookies = signed_in.map(|it| session_cookie(&gateway, Some(it.secret))).unwrap_or_default();
    let mut spent = cookie(&gateway, COOKIE, String::new());
    spent.make_removal();
    Ok((cookies.add(spent), Redirect::to(&return_to)).into_response())
}

fn carrying(gateway: &Gateway, ticket: String) -> CookieJar {
    CookieJar::new().add(cookie(gateway, COOKIE, ticket))
}

//! An agent's bearer token, at `/mcp` and at the two REST routes that take one.

use axum::{
    extract::FromRequestParts,
    http::{HeaderMap, HeaderValue, header, request::Parts},
    response::{IntoResponse, Response},
};
use countersign_aggregates::Refusal;

use super::{Problem, oauth::RESOURCE_METADATA_PATH};
use crate::{gateway::Gateway, identity::Caller, ledger::Error};

pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}

/// Checks the token, and counts the request against it.
pub async fn authenticate_agent(gateway: &Gateway, headers: &HeaderMap) -> Result<Caller, Error> {
    let token = bearer(headers).ok_or(Refusal::Unauthenticated)?;
    // A JWT has dots, and our own tokens have none.
    let caller = match gateway.config.sign_in.oidc.is_some() && token.contains('.') {
        true => Box::pin(gateway.identity.provider(&gateway.config)?.caller(token)).await?,
        false => gateway.identity.caller(token).await?,
    };
    gateway.admit(caller.token().id)?;
    Ok(caller)
}

/// The problem's response, with the header that tells a client how to do better.
pub fn challenge(gateway: &Gateway, problem: Problem) -> Response {
    let metadata = format!("resource_metadata=\"{}{RESOURCE_METADATA_PATH}\"", gateway.origin);
    let challenge = match &problem.0 {
        Error::Refused(Refusal::Unauthenticated) => Some(format!("Bearer {metadata}")),
        Error::Refused(Refusal::InsufficientScope(scopes)) => {
            Some(format!("Bearer {metadata}, error=\"insufficient_scope\", scope=\"{scopes}\""))
        }
        _ => None,
    };
    let mut response = problem.into_response();
    let challenge = challenge.and_then(|text| HeaderValue::try_from(text).ok());
    response.headers_mut().extend(challenge.map(|value| (header::WWW_AUTHENTICATE, value)));
    response
}

impl FromRequestParts<Gateway> for Caller {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, gateway: &Gateway) -> Result<Self, Response> {
        authenticate_agent(gateway, &parts.headers)
            .await
            .map_err(|error| challenge(gateway, error.into()))
    }
}

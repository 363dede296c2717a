//! A person's session, the guards on what they send, and bodies that are read strictly.

use axum::{
    body::{Body, Bytes},
    extract::{FromRequest, FromRequestParts, Path, Query, Request},
    http::{HeaderMap, header, request::Parts},
};
use axum_extra::extract::{
    CookieJar,
    cookie::{Cookie, SameSite},
};
use countersign_aggregates::{Actor, Id, Refusal, ensure};
use serde::de::DeserializeOwned;
use subtle::ConstantTimeEq;

use super::{Problem, agents::bearer};
use crate::{
    gateway::{
        Gateway,
        strict_json::{self, BODY_BYTES_MAX},
    },
    ledger::Error,
};

/// Over HTTPS the prefix stops a neighbouring host from planting a cookie of its own.
pub fn cookie(gateway: &Gateway, name: &str, value: String) -> Cookie<'static> {
    let secure = gateway.origin.starts_with("https:");
    let name = format!("{}countersign_{name}", if secure { "__Host-" } else { "" });
    // Lax, so that a link from mail or chat opens signed in.
    Cookie::build((name, value))
        .path("/")
        .http_only(true)
        .secure(secure)
        .same_site(SameSite::Lax)
        .build()
}

pub fn cookie_value(gateway: &Gateway, headers: &HeaderMap, name: &str) -> Option<String> {
    let wanted = cookie(gateway, name, String::new());
    CookieJar::from_headers(headers).get(wanted.name()).map(|found| found.value().to_owned())
}

/// Sets the session's cookie, or with nothing, clears it.
pub fn session_cookie(gateway: &Gateway, secret: Option<String>) -> CookieJar {
    let mut session = cookie(gateway, "session", secret.clone().unwrap_or_default());
    if secret.is_none() {
        session.make_removal();
    }
    CookieJar::new().add(session)
}

/// Checks the cookie, and counts the request against its session.
pub async fn authenticate(gateway: &Gateway, headers: &HeaderMap) -> Result<Actor, Error> {
    ensure(bearer(headers).is_none(), Refusal::SessionRequired)?;
    let secret = cookie_value(gateway, headers, "session").ok_or(Refusal::Unauthenticated)?;
    let actor = gateway.identity.session(&secret).await?;
    gateway.admit(actor.session().unwrap_or_default())?;
    Ok(actor)
}

pub fn require_origin(gateway: &Gateway, headers: &HeaderMap) -> Result<(), Refusal> {
    let ours = headers.get(header::ORIGIN).is_some_and(|origin| *origin == gateway.origin);
    ensure(ours, Refusal::CrossSiteRequest)
}

pub fn require_csrf(
    gateway: &Gateway,
    headers: &HeaderMap,
    actor: Actor,
    token: &[u8],
) -> Result<(), Refusal> {
    require_origin(gateway, headers)?;
    ensure(
        gateway.identity.csrf_token(actor).as_bytes().ct_eq(token).into(),
        Refusal::CrossSiteRequest,
    )
}

/// A signed-in person at the API. Anything but a GET has passed the Origin and CSRF checks.
pub struct Person(pub Actor);

impl FromRequestParts<Gateway> for Person {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, gateway: &Gateway) -> Result<Self, Problem> {
        let actor = authenticate(gateway, &parts.headers).await?;
        if !parts.method.is_safe() {
            let token = parts.headers.get("x-csrf-token").map_or(&[][..], |token| token.as_bytes());
            require_csrf(gateway, &parts.headers, actor, token)?;
        }
        Ok(Self(actor))
    }
}

pub async fn read_body(body: Body) -> Result<Bytes, Refusal> {
    let read = axum::body::to_bytes(body, BODY_BYTES_MAX).await;
    read.map_err(|_| Refusal::TooLarge { what: "The request's body", limit: BODY_BYTES_MAX })
}

pub struct JsonBody<T>(pub T);

impl<T: DeserializeOwned> FromRequest<Gateway> for JsonBody<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &Gateway) -> Result<Self, Problem> {
        let parsed = strict_json::parse(&read_body(request.into_body()).await?);
        Ok(Self(
            parsed.map_err(|error| Refusal::invalid(format!("The body is not valid: {error}.")))?,
        ))
    }
}

/// The one id in the path.
pub struct PathId(pub Id);

impl FromRequestParts<Gateway> for PathId {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, gateway: &Gateway) -> Result<Self, Problem> {
        let id = Path::from_request_parts(parts, gateway).await;
        Ok(Self(id.map_err(|_| Refusal::NotFound("id"))?.0))
    }
}

/// The query string, in which an empty value counts as absent, as forms send it.
pub struct Params<T>(pub T);

impl<T: DeserializeOwned> FromRequestParts<Gateway> for Params<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &Gateway) -> Result<Self, Problem> {
        let pairs = parts.uri.query().unwrap_or_default().split('&');
        let given: Vec<_> = pairs
            .filter(|pair| pair.split_once('=').is_some_and(|(_, value)| !value.is_empty()))
            .collect();
        let uri = format!("/?{}", given.join("&")).parse().unwrap_or_default();
        Ok(Self(Query::try_from_uri(&uri).map_err(|error| Refusal::invalid(error.body_text()))?.0))
    }
}

//! A person's session, the guards on what they send, and bodies that are read strictly.

use std::time::Duration;

use axum::{
    body::{Body, Bytes},
    extract::{FromRequest, FromRequestParts, Path, Query, Request},
    http::{HeaderMap, header, request::Parts},
};
use axum_extra::extract::{
    CookieJar, Form,
    cookie::{Cookie, SameSite},
};
use countersign_aggregates::{Actor, Id, Refusal, ensure};
use futures::StreamExt;
use serde::de::DeserializeOwned;
use subtle::ConstantTimeEq;
use tokio::sync::Semaphore;

use super::{Problem, agents::bearer};
use crate::{
    gateway::{
        Gateway,
        strict_json::{self, BODY_BYTES_MAX},
    },
    ledger::Error,
};

/// No flood of larger bodies can keep out one of this size, which holds any proposal or decision.
const SMALL_BODY_BYTES: usize = 64 << 10;
const LARGE_BODIES_BYTES_MAX: usize = 64 << 20;
const BODY_WITHIN: Duration = Duration::from_secs(15);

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
    read_body_up_to(body, BODY_BYTES_MAX).await
}

/// Bodies are read before anyone is known, so the large ones share a fixed amount of memory.
pub async fn read_body_up_to(body: Body, limit: usize) -> Result<Bytes, Refusal> {
    static ROOM: Semaphore = Semaphore::const_new(LARGE_BODIES_BYTES_MAX);
    let too_large = || Refusal::TooLarge { what: "The request's body", limit };
    let read = async {
        let (mut chunks, mut bytes, mut room) = (body.into_data_stream(), Vec::new(), Vec::new());
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk.map_err(|_| Refusal::invalid("The request's body was cut short."))?;
            ensure(bytes.len() + chunk.len() <= limit, too_large())?;
            if bytes.len() + chunk.len() > SMALL_BODY_BYTES {
                let taken = ROOM.try_acquire_many(chunk.len() as u32);
                room.push(taken.map_err(|_| Refusal::RateLimited)?);
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes.into())
    };
    let late = |_| Refusal::invalid("The request's body did not arrive within 15 seconds.");
    tokio::time::timeout(BODY_WITHIN, read).await.map_err(late)?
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

/// A form, within the limits of [`read_body`].
pub async fn read_form<T: DeserializeOwned>(request: Request) -> Result<T, Refusal> {
    let (parts, body) = request.into_parts();
    let request = Request::from_parts(parts, Body::from(read_body(body).await?));
    let form = Form::from_request(request, &()).await;
    Ok(form.map_err(|error| Refusal::invalid(format!("The form is not valid: {error}.")))?.0)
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

//! What every page shares: its frame, its visitor, its forms and its errors.

use askama::Template;
use axum::{
    body::Body,
    extract::{FromRequest, FromRequestParts, Path, Request},
    http::{Method, request::Parts},
    response::{Html, IntoResponse, Redirect, Response},
};
use countersign_aggregates::{
    Actor, Refusal,
    control::{Stop, StopCause, Target},
    scopes,
};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, de::DeserializeOwned};

use super::{
    Problem, Routes,
    extract::{Params, authenticate, read_body, read_form, require_csrf},
};
use crate::{
    gateway::Gateway,
    ledger::{Error, Fault},
};

pub fn routes() -> Routes {
    let (style, icon) = (include_str!("assets/app.css"), include_str!("assets/icon.svg"));
    Routes::default().asset("/assets/app.css", "text/css", style).asset(
        "/assets/icon.svg",
        "image/svg+xml",
        icon,
    )
}

/// What `layout.html` needs. A page's template has it as its `frame`.
#[derive(Clone, Default)]
pub struct Frame {
    /// None when nobody is signed in.
    pub name: Option<String>,
    pub csrf_token: String,
    pub is_admin: bool,
    pub is_auditor: bool,
    /// A sentence for each stop switch or suspension that concerns this person.
    pub stops: Vec<String>,
}

/// A signed-in person at a page. Anyone else is sent to sign in, and then back here.
pub struct Visitor {
    pub actor: Actor,
    pub frame: Frame,
}

impl FromRequestParts<Gateway> for Visitor {
    type Rejection = PageError;

    async fn from_request_parts(parts: &mut Parts, gateway: &Gateway) -> Result<Self, PageError> {
        let actor = authenticate(gateway, &parts.headers).await.map_err(|error| match error {
            Error::Refused(Refusal::Unauthenticated) => {
                let here = parts.uri.path_and_query().filter(|_| parts.method == Method::GET);
                PageError::SignIn(here.map_or("/".into(), ToString::to_string))
            }
            other => other.into(),
        })?;
        let state = &gateway.ledger.head()?.state;
        let is_admin = state.require_admin(actor, gateway.ledger.now()).is_ok();
        let stops = state.control.stops.iter().filter_map(|stop| banner(stop, actor, is_admin));
        let frame = Frame {
            name: Some(gateway.identity.name_of(state, actor).await?),
            csrf_token: gateway.identity.csrf_token(actor),
            is_admin,
            stops: stops.collect(),
            is_auditor: state.accounts.signed_in(actor)?.scopes.grants(scopes::AUDIT),
        };
        Ok(Self { actor, frame })
    }
}

fn banner(stop: &Stop, viewer: Actor, is_admin: bool) -> Option<String> {
    let what = match &stop.target {
        Target::All => "All writes".to_owned(),
        Target::Upstream(name) => format!("Writes to {name}"),
        Target::Agent(agent) if viewer.person() == Some(agent.person) => {
            "The writes of one of your agents".to_owned()
        }
        Target::Agent(_) => is_admin.then(|| "The writes of one agent".to_owned())?,
    };
    let state = match stop.cause {
        StopCause::Switch => "stopped by an administrator",
        StopCause::DraftIgnored(_) => "suspended, because a draft may have been a real write",
        StopCause::Recovery => "stopped, because the ledger was recovered",
    };
    Some(format!("{what} are {state}."))
}

/// A form from a signed-in person, whose Origin and hidden `csrf_token` have been checked.
pub struct Posted<T>(pub Visitor, pub T);

impl<T: DeserializeOwned + Send> FromRequest<Gateway> for Posted<T> {
    type Rejection = PageError;

    async fn from_request(request: Request, gateway: &Gateway) -> Result<Self, PageError> {
        #[derive(Deserialize)]
        struct Guard {
            #[serde(default)]
            csrf_token: String,
        }
        let (mut parts, body) = request.into_parts();
        let visitor = Visitor::from_request_parts(&mut parts, gateway).await?;
        let body = read_body(body).await?;
        let again = || Request::from_parts(parts.clone(), Body::from(body.clone()));
        let Guard { csrf_token } = read_form(again()).await?;
        require_csrf(gateway, &parts.headers, visitor.actor, csrf_token.as_bytes())?;
        Ok(Self(visitor, read_form(again()).await?))
    }
}

/// The one value in a page's path. A link that was cut short gets a page, and not JSON.
pub struct InPath<T>(pub T);

impl<T: DeserializeOwned + Send> FromRequestParts<Gateway> for InPath<T> {
    type Rejection = PageError;

    async fn from_request_parts(parts: &mut Parts, gateway: &Gateway) -> Result<Self, PageError> {
        let value = Path::from_request_parts(parts, gateway).await;
        Ok(Self(value.map_err(|_| Refusal::NotFound("page"))?.0))
    }
}

/// A page's query string.
pub struct InQuery<T>(pub T);

impl<T: DeserializeOwned> FromRequestParts<Gateway> for InQuery<T> {
    type Rejection = PageError;

    async fn from_request_parts(parts: &mut Parts, gateway: &Gateway) -> Result<Self, PageError> {
        Ok(Self(Params::from_request_parts(parts, gateway).await.map_err(PageError::Problem)?.0))
    }
}

pub enum PageError {
    /// Where to return afterwards.
    SignIn(String),
    Problem(Problem),
}

impl<E: Into<Error>> From<E> for PageError {
    fn from(error: E) -> Self {
        Self::Problem(error.into().into())
    }
}

#[derive(Template)]
#[template(path = "error.html")]
struct ErrorPage {
    frame: Frame,
    title: &'static str,
    code: &'static str,
    detail: String,
}

impl IntoResponse for PageError {
    fn into_response(self) -> Response {
        let problem = match self {
            Self::Problem(problem) => problem,
            Self::SignIn(next) => {
                let next = utf8_percent_encode(&next, NON_ALPHANUMERIC);
                return Redirect::to(&format!("/sign-in?next={next}")).into_response();
            }
        };
        let (status, (code, detail)) = (problem.status(), problem.0.for_client());
        let title = status.canonical_reason().unwrap_or_default();
        let page = ErrorPage { frame: Frame::default(), title, code, detail };
        (status, Html(page.render().unwrap_or_default())).into_response()
    }
}

pub type PageResult = Result<Response, PageError>;

pub fn render(page: &impl Template) -> PageResult {
    Ok(Html(page.render().map_err(Fault::unavailable)?).into_response())
}

/// Where to go after signing in: the path that was asked for, if it stays on this site.
pub fn local_path(next: &str) -> &str {
    let plain = next.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    if plain && next.starts_with('/') && !next.starts_with("//") { next } else { "/" }
}

/// An RFC 3339 time, as far as people read it.
pub fn minute(time: &impl ToString) -> String {
    let start: String = time.to_string().chars().take("2000-01-01T00:00".len()).collect();
    format!("{} UTC", start.replace('T', " "))
}

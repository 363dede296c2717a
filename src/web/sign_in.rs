//! Signing in and out, by form and by API.

use askama::Template;
use axum::{
    Json,
    extract::{Request, State},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Redirect, Response},
};
use countersign_aggregates::Refusal;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;

use super::{
    Problem, Routes,
    extract::{JsonBody, Person, read_form, require_origin, session_cookie},
    page::{Frame, InQuery, PageResult, Posted, local_path, render},
};
use crate::{gateway::Gateway, identity::SignedIn, ledger::Error};

pub fn routes() -> Routes {
    Routes::default()
        .get("/sign-in", show)
        .post("/sign-in", by_form)
        .post("/sign-out", out_by_form)
        .post("/api/v1/session", by_api)
        .post("/api/v1/session/end", out_by_api)
}

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignInPage<'a> {
    frame: Frame,
    next: &'a str,
    username: &'a str,
    problem: Option<String>,
    provider: Option<&'a str>,
}

#[derive(Deserialize, schemars::JsonSchema)]
pub struct Credentials {
    username: String,
    password: String,
    #[serde(default)]
    next: String,
}

/// Where to go once signed in.
#[derive(Deserialize)]
pub struct Next {
    #[serde(default)]
    pub next: String,
}

fn page(gateway: &Gateway, next: &str, username: &str, problem: Option<String>) -> PageResult {
    let provider = gateway.config.sign_in.oidc.as_ref().map(|oidc| oidc.name.as_str());
    render(&SignInPage {
        frame: Frame::default(),
        next: local_path(next),
        username,
        problem,
        provider,
    })
}

async fn show(State(gateway): State<Gateway>, InQuery(Next { next }): InQuery<Next>) -> PageResult {
    page(&gateway, &next, "", None)
}

async fn by_form(
    State(gateway): State<Gateway>,
    headers: HeaderMap,
    request: Request,
) -> PageResult {
    let form: Credentials = read_form(request).await?;
    let signed_in = async {
        require_origin(&gateway, &headers)?;
        // Phone keyboards add a space, and no name ends in one.
        gateway.identity.sign_in(form.username.trim(), &form.password).await
    };
    let error = match signed_in.await {
        Ok(SignedIn { secret, .. }) => {
            let onward = Redirect::to(local_path(&form.next));
            return Ok((session_cookie(&gateway, Some(secret)), onward).into_response());
        }
        Err(error) => error,
    };
    let message = match &error {
        Error::Refused(Refusal::CrossSiteRequest) => {
            let origin = &gateway.origin;
            format!("Open this page at {origin}, the address that this server answers to.")
        }
        other => other.for_client().1,
    };
    let again = page(&gateway, &form.next, &form.username, Some(message))?;
    Ok((Problem(error).status(), again).into_response())
}

async fn by_api(
    State(gateway): State<Gateway>,
    headers: HeaderMap,
    JsonBody(given): JsonBody<Credentials>,
) -> Result<Response, Problem> {
    // A script has no Origin to send. A browser always sends one, and it must be ours.
    if headers.contains_key("origin") {
        require_origin(&gateway, &headers)?;
    }
    Ok(session_answer(&gateway, gateway.identity.sign_in(&given.username, &given.password).await?))
}

/// The cookie and the CSRF token of a new session.
pub fn session_answer(gateway: &Gateway, SignedIn { actor, secret }: SignedIn) -> Response {
    let csrf_token = gateway.identity.csrf_token(actor);
    (session_cookie(gateway, Some(secret)), Json(json!({"csrf_token": csrf_token}))).into_response()
}

async fn out_by_form(
    State(gateway): State<Gateway>,
    Posted(visitor, _): Posted<IgnoredAny>,
) -> PageResult {
    gateway.identity.sign_out(visitor.actor).await?;
    Ok((session_cookie(&gateway, None), Redirect::to("/sign-in")).into_response())
}

async fn out_by_api(
    State(gateway): State<Gateway>,
    Person(actor): Person,
) -> Result<Response, Problem> {
    gateway.identity.sign_out(actor).await?;
    Ok((session_cookie(&gateway, None), StatusCode::NO_CONTENT).into_response())
}

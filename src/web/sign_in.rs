//! Signing in and out, by form and by API.

use askama::Template;
use axum::{
    Json,
    extract::{Request, State},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Redirect, Response},
};

use countersign_aggregates::{Actor, account::AccountChange};
use serde::Deserialize;
use serde_json::json;

use super::{
    Problem, Routes,
    extract::{JsonBody, Params, Person, read_form, require_origin, session_cookie},
    page::{Frame, PageResult, Posted, local_path, render},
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

#[derive(Deserialize)]
struct Next {
    #[serde(default)]
    next: String,
}

fn page(gateway: &Gateway, next: &str, username: &str, problem: Option<String>) -> PageResult {
    let provider = gateway.config.sign_in.provider_name();
    render(&SignInPage {
        frame: Frame::default(),
        next: local_path(next),
        username,
        problem,
        provider,
    })
}

async fn show(State(gateway): State<Gateway>, Params(Next { next }): Params<Next>) -> PageResult {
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
    match signed_in.await {
        Ok(SignedIn { secret, .. }) => {
            Ok((session_cookie(&gateway, Some(secret)), Redirect::to(local_path(&form.next)))
                .into_response())
        }
        Err(error) => {
            let message = match &error {
                Error::Refused(countersign_aggregates::Refusal::CrossSiteRequest) => {
                    format!(
                        "Open this page at {}, the address that this server answers to.",
                        gateway.origin
                    )
                }
                other => other.for_client().1,
            };
            Ok((
                Problem(error).status(),
                page(&gateway, &form.next, &form.username, Some(message))?,
            )
                .into_response())
        }
    }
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

async fn end(
    gateway: &Gateway,
    actor: Actor,
) -> Result<impl axum::response::IntoResponseParts + use<>, Error> {
    gateway
        .identity
        .change(actor, actor.person().unwrap_or_default(), AccountChange::SignedOut)
        .await?;
    Ok(session_cookie(gateway, None))
}

async fn out_by_form(
    State(gateway): State<Gateway>,
    Posted(visitor, Next { .. }): Posted<Next>,
) -> PageResult {
    Ok((end(&gateway, visitor.actor).await?, Redirect::to("/sign-in")).into_response())
}

async fn out_by_api(
    State(gateway): State<Gateway>,
    Person(actor): Person,
) -> Result<Response, Problem> {
    Ok((StatusCode::NO_CONTENT, end(&gateway, actor).await?, ()).into_response())
}

//! The page on which a person lets a client act for them.

use askama::Template;
use axum::{
    extract::State,
    http::{StatusCode, header::CONTENT_SECURITY_POLICY},
    response::{IntoResponse, Redirect},
};
use countersign_aggregates::scopes::Scopes;
use serde::Deserialize;
use url::Url;

use super::endpoints::explain;
use crate::{
    config::sign_in::is_loopback,
    gateway::Gateway,
    identity::oauth::{Authorization, AuthorizationRequest, Consent, Failure, ReturnAddress},
    web::{
        page::{Frame, InQuery, PageResult, Posted, Visitor, render},
        routes::USUAL_CONTENT_POLICY,
        visible::show,
    },
};

#[derive(Template)]
#[template(path = "oauth/consent.html")]
struct ConsentPage<'a> {
    frame: Frame,
    consent: &'a Consent,
    ticket: &'a str,
    ticked: &'a Scopes,
    problem: Option<String>,
}

#[derive(Template)]
#[template(path = "oauth/refused.html")]
struct RefusedPage {
    frame: Frame,
    code: &'static str,
    description: String,
    back: Option<Url>,
}

#[derive(Deserialize)]
pub struct Answer {
    ticket: String,
    decision: Decision,
    #[serde(default)]
    scope: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Decision {
    Allow,
    Deny,
}

impl ConsentPage<'_> {
    /// Where the code will go, unless it stays on the person's machine.
    fn remote_host(&self) -> Option<&str> {
        let uri = &self.consent.return_to.uri;
        uri.host_str().filter(|_| !is_loopback(uri))
    }

    /// Headings, each with its scopes and what they mean.
    fn sections(&self) -> Vec<(&'static str, Vec<(&str, String)>)> {
        let mut sections = vec![("Read", vec![]), ("Write", vec![]), ("Other", vec![])];
        for scope in self.consent.offered.iter() {
            let (section, meaning) = match scope.split_once(':') {
                Some(("read", upstream)) => (0, format!("Read from {upstream}")),
                Some(("write", class)) => (1, format!("Propose {class} writes")),
                _ => (2, "Use the actions that need this scope".to_owned()),
            };
            sections[section].1.push((scope, meaning));
        }
        sections.retain(|(_, scopes)| !scopes.is_empty());
        sections
    }

    /// Browsers apply `form-action` to every redirect after a form, and the client's callback may
    /// lead on to anywhere. So this page has the usual policy without that directive.
    fn respond(&self, status: StatusCode) -> PageResult {
        let directives = USUAL_CONTENT_POLICY.split("; ");
        let kept: Vec<_> = directives.filter(|it| !it.starts_with("form-action")).collect();
        Ok((status, [(CONTENT_SECURITY_POLICY, kept.join("; "))], render(self)?).into_response())
    }
}

pub async fn ask(
    State(gateway): State<Gateway>,
    Visitor { actor, frame }: Visitor,
    InQuery(request): InQuery<AuthorizationRequest>,
) -> PageResult {
    match gateway.identity.oauth(&gateway.config).authorize(actor, request).await {
        Ok(Authorization::Ask(consent, ticket)) => {
            let (consent, ticket, ticked) = (&*consent, &*ticket, &consent.offered);
            ConsentPage { frame, consent, ticket, ticked, problem: None }.respond(StatusCode::OK)
        }
        Ok(Authorization::Refuse(return_to, failure)) => refuse(frame, failure, Some(return_to)),
        Err(failure) => refuse(frame, failure, None),
    }
}

pub async fn answer(
    State(gateway): State<Gateway>,
    Posted(Visitor { actor, frame }, answer): Posted<Answer>,
) -> PageResult {
    let (server, ticket) = (gateway.identity.oauth(&gateway.config), &*answer.ticket);
    let (consent, ticked) = (&server.consent(actor, ticket)?, &Scopes::from_iter(answer.scope));
    let back = match answer.decision {
        Decision::Allow => server.allow(consent, ticked.clone()),
        Decision::Deny => Ok(consent.return_to.with(&[("error", "access_denied")])),
    };
    match back {
        Ok(url) => Ok(Redirect::to(url.as_str()).into_response()),
        Err(refusal) => {
            let problem = Some(refusal.to_string());
            ConsentPage { frame, consent, ticket, ticked, problem }.respond(StatusCode::BAD_REQUEST)
        }
    }
}

/// Anyone can register a redirect URI, so an error offers a link there and never leads there.
fn refuse(frame: Frame, failure: Failure, return_to: Option<ReturnAddress>) -> PageResult {
    let (status, code, description) = explain(failure);
    let back = return_to.map(|it| it.with(&[("error", code), ("error_description", &description)]));
    Ok((status, render(&RefusedPage { frame, code, description, back })?).into_response())
}

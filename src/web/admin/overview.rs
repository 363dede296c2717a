//! What needs an administrator's attention: stopped writes, and what upstreams have changed.

use std::collections::BTreeMap;

use askama::Template;
use axum::{
    Json,
    extract::State,
    http::StatusCode,
    response::{IntoResponse, Redirect, Response},
};
use countersign_aggregates::{
    self as aggregates, Actor, Hash, Id, Refusal,
    control::{OWN_UPSTREAM, StopCause},
    group::Status,
};
use serde::{Deserialize, Serialize};

use super::{Admin, administered, field, parse_field};
use crate::{
    gateway::{
        Gateway,
        governance::{
            PolicyChange, Unaccepted,
            stop::{self, Position, Stopped, Switch},
        },
    },
    ledger::{Error, Fault},
    web::{
        Problem, Routes,
        extract::JsonBody,
        page::{Frame, PageResult, Posted, Visitor, minute, render},
        visible::{indented, show},
    },
};

pub fn routes() -> Routes {
    Routes::default()
        .get("/admin", page)
        .post("/admin/stop", |gateway, form| switch_by_form(gateway, form, Position::Stop))
        .post("/admin/resume", |gateway, form| switch_by_form(gateway, form, Position::Resume))
        .post("/admin/accept", accept_by_form)
        .get("/api/v1/admin", by_api)
        .post("/api/v1/admin/stop", |gateway, by, body| switch(gateway, by, body, Position::Stop))
        .post("/api/v1/admin/resume", |gateway, by, body| {
            switch(gateway, by, body, Position::Resume)
        })
        .post("/api/v1/admin/accept", accept)
}

#[derive(Serialize)]
struct Overview {
    governed: bool,
    stopped: Vec<Stopped>,
    awaiting_acceptance: Vec<Unaccepted>,
    proposed_changes: Vec<ProposedChange>,
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct ProposedChange {
    approval_id: Id,
    action: String,
    by: String,
    expires_at: String,
}

impl Overview {
    async fn of(gateway: &Gateway, state: &aggregates::State) -> Result<Self, Fault> {
        let mut proposed_changes = Vec::new();
        for group in state.groups.iter() {
            let pending = group.with_status(Status::Pending).next();
            if let Some(call) = pending.filter(|call| call.proposal.upstream == OWN_UPSTREAM) {
                proposed_changes.push(ProposedChange {
                    approval_id: call.id(),
                    action: call.proposal.action.clone(),
                    by: gateway.identity.name_of(state, call.proposed_by).await?,
                    expires_at: call.deadline.to_string(),
                });
            }
        }
        let catalog = gateway.catalog(state).await?;
        Ok(Self {
            governed: state.control.settings.governed,
            stopped: stop::stopped(&gateway.identity, state).await?,
            awaiting_acceptance: gateway.awaiting_acceptance(state),
            proposed_changes,
            warnings: catalog.broken_actions().chain(catalog.idle_rules()).collect(),
        })
    }
}

#[derive(Template)]
#[template(path = "admin/overview.html")]
struct OverviewPage<'a> {
    frame: Frame,
    overview: &'a Overview,
    switches: Vec<(Switch, String)>,
    waiting: BTreeMap<&'a str, Vec<&'a Unaccepted>>,
}

async fn page(State(gateway): State<Gateway>, Visitor { actor, frame }: Visitor) -> PageResult {
    let state = administered(&gateway, actor).await?;
    let overview = &Overview::of(&gateway, &state).await?;
    let mut waiting = BTreeMap::<_, Vec<_>>::new();
    for action in &overview.awaiting_acceptance {
        waiting.entry(action.upstream.as_str()).or_default().push(action);
    }
    let switches = stop::switches(&gateway, &state).await?;
    render(&OverviewPage { frame, overview, switches, waiting })
}

async fn by_api(State(gateway): State<Gateway>, admin: Admin) -> Result<Json<Overview>, Problem> {
    Ok(Json(Overview::of(&gateway, &admin.state).await?))
}

#[derive(Deserialize, schemars::JsonSchema)]
pub struct Switching<S> {
    switch: S,
    reason: Option<String>,
}

impl Switching<Switch> {
    async fn apply(&self, gateway: &Gateway, by: Actor, to: Position) -> Result<(), Error> {
        self.switch.set(&gateway.identity, &gateway.config, by, to, self.reason.as_deref()).await
    }
}

async fn switch(
    State(gateway): State<Gateway>,
    admin: Admin,
    JsonBody(given): JsonBody<Switching<Switch>>,
    to: Position,
) -> Result<StatusCode, Problem> {
    given.apply(&gateway, admin.actor, to).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn switch_by_form(
    State(gateway): State<Gateway>,
    Posted(visitor, form): Posted<Switching<String>>,
    to: Position,
) -> PageResult {
    let given = Switching::<Switch> { switch: parse_field(&form.switch)?, reason: form.reason };
    given.apply(&gateway, visitor.actor, to).await?;
    Ok(Redirect::to("/admin").into_response())
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Accepting {
    upstream: String,
    actions: BTreeMap<String, Hash>,
    reason: Option<String>,
}

async fn accept(
    State(gateway): State<Gateway>,
    admin: Admin,
    JsonBody(Accepting { upstream, actions, reason }): JsonBody<Accepting>,
) -> Result<Response, Problem> {
    let change = PolicyChange::AcceptActions { upstream, actions };
    Ok(gateway.change_policy(admin.actor, change, reason.as_deref()).await?.into_answer(&gateway))
}

#[derive(Deserialize)]
struct AcceptForm {
    upstream: String,
    /// Each is `HASH:NAME`.
    #[serde(default)]
    action: Vec<String>,
    reason: Option<String>,
}

async fn accept_by_form(
    State(gateway): State<Gateway>,
    Posted(visitor, form): Posted<AcceptForm>,
) -> PageResult {
    let ticked = form.action.iter().map(|action| {
        let (hash, name) = action.split_once(':')?;
        Some((name.to_owned(), hash.parse().ok()?))
    });
    let actions = ticked.collect::<Option<_>>().ok_or(Refusal::NotFound("action"))?;
    let change = PolicyChange::AcceptActions { upstream: form.upstream, actions };
    let changed = gateway.change_policy(visitor.actor, change, form.reason.as_deref()).await?;
    Ok(changed.into_redirect("/admin"))
}

//! The receivers' backlog, as JSON and as a page.

use askama::Template;
use axum::{
    Json,
    extract::State,
    response::{IntoResponse, Redirect},
};
use serde::de::IgnoredAny;

use super::{
    Problem, Routes,
    extract::Person,
    page::{Frame, PageResult, Posted, Visitor, render},
    visible,
};
use crate::{
    gateway::Gateway,
    notify::{
        self,
        backlog::{Backlog, backlog},
    },
};

pub fn routes() -> Routes {
    Routes::default()
        .get("/api/v1/approvals/delivery", counts)
        .get("/admin/delivery", page)
        .post("/admin/delivery/retry", retry)
}

#[derive(Template)]
#[template(path = "delivery/backlog.html")]
struct BacklogPage {
    frame: Frame,
    backlog: Backlog,
}

async fn counts(
    State(gateway): State<Gateway>,
    Person(actor): Person,
) -> Result<Json<Backlog>, Problem> {
    Ok(Json(backlog(&gateway, actor).await?))
}

async fn page(State(gateway): State<Gateway>, visitor: Visitor) -> PageResult {
    gateway.ledger.sync().await?.state.require_admin(visitor.actor, gateway.ledger.now())?;
    render(&BacklogPage { backlog: backlog(&gateway, visitor.actor).await?, frame: visitor.frame })
}

async fn retry(
    State(gateway): State<Gateway>,
    Posted(visitor, _): Posted<IgnoredAny>,
) -> PageResult {
    let ledger = &gateway.ledger;
    ledger.sync().await?.state.require_admin(visitor.actor, ledger.now())?;
    notify::retry_now(ledger).await?;
    Ok(Redirect::to("/admin/delivery").into_response())
}

/// An RFC 3339 time, to the second.
fn in_words(time: &str) -> String {
    format!("{} UTC", time.split('.').next().unwrap_or_default().replace('T', " "))
}

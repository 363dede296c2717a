//! The administrator's pages, and the same through `/api/v1/admin`.

pub mod accounts;
pub mod overview;
pub mod policy;

use axum::{
    Json,
    extract::FromRequestParts,
    http::{StatusCode, request::Parts},
    response::{IntoResponse, Redirect, Response},
};
use countersign_aggregates::{self as aggregates, Actor, Refusal};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;

use super::{Problem, Routes, extract::Person};
use crate::{
    gateway::{Gateway, governance::Changed, strict_json},
    ledger::Error,
};

pub fn routes() -> Routes {
    Routes::default()
        .asset("/assets/admin.css", "text/css", include_str!("../assets/admin.css"))
        .merge(overview::routes())
        .merge(policy::routes())
        .merge(accounts::routes())
}

/// The newest state, if the actor administers it.
async fn administered(gateway: &Gateway, actor: Actor) -> Result<aggregates::State, Error> {
    let state = gateway.ledger.sync().await?.state.clone();
    state.accounts.authenticate(actor, gateway.ledger.now())?;
    state.require_admin(actor, gateway.ledger.now())?;
    Ok(state)
}

/// An administrator at the API.
struct Admin {
    actor: Actor,
    state: aggregates::State,
}

impl FromRequestParts<Gateway> for Admin {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, gateway: &Gateway) -> Result<Self, Problem> {
        let Person(actor) = Person::from_request_parts(parts, gateway).await?;
        Ok(Self { actor, state: administered(gateway, actor).await? })
    }
}

impl Changed {
    fn into_answer(self, gateway: &Gateway) -> Response {
        match self {
            Self::Applied => Json(json!({"status": "applied"})).into_response(),
            Self::Proposed(id) => {
                let url = gateway.approval_url(id);
                let pending = json!({"status": "pending", "approval_id": id, "approval_url": url});
                (StatusCode::ACCEPTED, Json(pending)).into_response()
            }
        }
    }

    fn into_redirect(self, page: &str) -> Response {
        match self {
            Self::Applied => Redirect::to(page),
            Self::Proposed(id) => Redirect::to(&format!("/approvals/{id}")),
        }
        .into_response()
    }
}

/// A value of several parts, as one field of a form.
fn field(value: &impl Serialize) -> String {
    json!(value).to_string()
}

fn parse_field<T: DeserializeOwned>(text: &str) -> Result<T, Refusal> {
    let parsed = strict_json::parse(text.as_bytes());
    parsed.map_err(|error| Refusal::invalid(format!("The form is not valid: {error}.")))
}

//! The pages and `/api/v1`: the front end for people.

mod account;
mod admin;
mod agents;
mod api;
mod audit;
mod audit_feed;
pub mod connections;
mod delivery;
mod extract;
mod oauth;
mod page;
mod problem;
mod review;
mod routes;
mod sign_in;
mod visible;

pub use agents::{authenticate_agent, challenge};
use axum::{
    Router,
    extract::{Request, State},
    http::StatusCode,
    response::{IntoResponse, Response},
};
use countersign_aggregates::Refusal;
pub use extract::read_body;
pub use problem::Problem;
pub use routes::Routes;

use crate::gateway::Gateway;

pub fn routes() -> Routes {
    Routes::default()
        .get("/healthz", async || "ok\n")
        .get("/readyz", ready)
        .merge(page::routes())
        .merge(sign_in::routes())
        .merge(api::routes())
        .merge(review::routes())
        .merge(account::routes())
        .merge(admin::routes())
        .merge(oauth::routes())
        .merge(audit::routes())
        .merge(audit_feed::routes())
        .merge(delivery::routes())
}

pub fn router(gateway: Gateway) -> Router {
    routes().into_router(not_found).with_state(gateway)
}

async fn ready(State(gateway): State<Gateway>) -> Result<Response, Problem> {
    gateway.ledger.sync().await?;
    Ok(match gateway.stopping.is_cancelled() {
        true => (StatusCode::SERVICE_UNAVAILABLE, "stopping\n").into_response(),
        false => "ready\n".into_response(),
    })
}

async fn not_found(request: Request) -> Response {
    match request.uri().path().starts_with("/api/") {
        true => Problem::from(Refusal::NotFound("route")).into_response(),
        false => page::PageError::from(Refusal::NotFound("page")).into_response(),
    }
}

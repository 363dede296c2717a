//! The step-up routes. Without a `method`, each answers with the methods that would do.

use axum::{
    Json,
    extract::State,
    response::{IntoResponse, Response},
};
use countersign_aggregates::{Actor, Hash, Refusal, ensure, group::Seen};
use serde::Deserialize;
use serde_json::json;

use super::credentials::factors;
use crate::{
    gateway::Gateway,
    identity::factors::{Factors, PasskeyAnswer, Purpose, Way},
    web::{
        Problem,
        extract::{JsonBody, PathId, Person},
        oauth::begin_step_up,
    },
};

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Verification {
    /// For one proposal.
    digest: Option<Hash>,
    /// For a group.
    calls: Option<Vec<Seen>>,
    method: Option<Way>,
    password: Option<String>,
    code: Option<String>,
    passkey: Option<PasskeyAnswer>,
    /// The page to come back to from the identity provider.
    return_to: Option<String>,
}

pub async fn for_approval(
    State(gateway): State<Gateway>,
    Person(actor): Person,
    PathId(id): PathId,
    JsonBody(given): JsonBody<Verification>,
) -> Result<Response, Problem> {
    let own = factors(&gateway, actor).await?;
    let seen = Seen { id, digest: required(given.digest, "digest")? };
    let group = own.state.groups.of_call(id).map_or(id, |group| group.id);
    let purpose = own.approving(group, vec![seen])?;
    verify(&gateway, actor, &own, &purpose, given, &format!("/approvals/{id}")).await
}

pub async fn for_group(
    State(gateway): State<Gateway>,
    Person(actor): Person,
    PathId(id): PathId,
    JsonBody(mut given): JsonBody<Verification>,
) -> Result<Response, Problem> {
    let own = factors(&gateway, actor).await?;
    let purpose = own.approving(id, required(given.calls.take(), "calls")?)?;
    verify(&gateway, actor, &own, &purpose, given, &format!("/groups/{id}")).await
}

pub async fn for_factors(
    State(gateway): State<Gateway>,
    Person(actor): Person,
    JsonBody(given): JsonBody<Verification>,
) -> Result<Response, Problem> {
    let own = factors(&gateway, actor).await?;
    verify(&gateway, actor, &own, &Purpose::changing_factors(), given, "/account").await
}

async fn verify(
    gateway: &Gateway,
    actor: Actor,
    own: &Factors<'_>,
    purpose: &Purpose,
    given: Verification,
    page: &str,
) -> Result<Response, Problem> {
    let until = match given.method {
        None => {
            let proves = given.password.is_some() || given.passkey.is_some();
            ensure(!proves, Refusal::invalid("The body needs `method`."))?;
            return Ok(Json(own.offer(purpose)).into_response());
        }
        Some(Way::Passkey) => {
            own.step_up_by_passkey(purpose, required(given.passkey, "passkey")?).await?
        }
        Some(Way::PasswordAndTotp) => {
            let password = required(given.password, "password")?;
            own.step_up_by_totp(purpose, &password, &required(given.code, "code")?).await?
        }
        Some(Way::Oidc) => {
            purpose.allows(Way::Oidc)?;
            let built_in = Refusal::invalid("A built-in account has no identity provider.");
            ensure(own.person.outside, built_in)?;
            let return_to = given.return_to.as_deref().unwrap_or(page);
            return begin_step_up(gateway, actor, purpose.binding, return_to).await;
        }
    };
    Ok(Json(json!({"verified_for_ms": until.since(gateway.ledger.now()).0})).into_response())
}

fn required<T>(given: Option<T>, field: &str) -> Result<T, Refusal> {
    given.ok_or_else(|| Refusal::invalid(format!("The body needs `{field}`.")))
}

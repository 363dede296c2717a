//! A person's password, authenticator app and passkeys, through the API.

use axum::{
    Json,
    extract::State,
    http::{HeaderMap, StatusCode},
    response::Response,
};
use countersign_aggregates::Actor;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    gateway::Gateway,
    identity::factors::{Challenge, Factors, NewPasskey, PasskeyAnswer, TotpSetup},
    ledger::Error,
    web::{
        Problem,
        extract::{JsonBody, Person, require_origin},
        sign_in::session_answer,
    },
};

type Done = Result<StatusCode, Problem>;

pub async fn factors(gateway: &Gateway, actor: Actor) -> Result<Factors<'_>, Error> {
    Factors::of(&gateway.identity, &gateway.config, actor).await
}

pub async fn show(
    State(gateway): State<Gateway>,
    Person(actor): Person,
) -> Result<Json<Value>, Problem> {
    let own = factors(&gateway, actor).await?;
    let account = gateway.identity.describe_account(&own.state, &own.person).await?;
    Ok(Json(json!({"account": account, "passkeys": own.passkeys().await?})))
}

#[derive(Deserialize, schemars::JsonSchema)]
pub struct NewPassword {
    current: String,
    new: String,
}

pub async fn change_password(
    State(gateway): State<Gateway>,
    Person(actor): Person,
    JsonBody(given): JsonBody<NewPassword>,
) -> Done {
    factors(&gateway, actor).await?.change_password(&given.current, &given.new).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn begin_totp(
    State(gateway): State<Gateway>,
    Person(actor): Person,
) -> Result<Json<TotpSetup>, Problem> {
    Ok(Json(factors(&gateway, actor).await?.begin_totp().await?))
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewTotp {
    ticket: String,
    code: String,
    password: Option<String>,
}

pub async fn enrol_totp(
    State(gateway): State<Gateway>,
    Person(actor): Person,
    JsonBody(NewTotp { ticket, code, password }): JsonBody<NewTotp>,
) -> Done {
    factors(&gateway, actor).await?.enrol_totp(&ticket, &code, password.as_deref()).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn remove_totp(State(gateway): State<Gateway>, Person(actor): Person) -> Done {
    factors(&gateway, actor).await?.remove_totp().await?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn passkey_options(
    State(gateway): State<Gateway>,
    Person(actor): Person,
) -> Result<Json<Value>, Problem> {
    Ok(Json(factors(&gateway, actor).await?.passkey_options().await?))
}

pub async fn enrol_passkey(
    State(gateway): State<Gateway>,
    Person(actor): Person,
    JsonBody(new): JsonBody<NewPasskey>,
) -> Done {
    factors(&gateway, actor).await?.enrol_passkey(new).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WhichPasskey {
    id: String,
}

pub async fn remove_passkey(
    State(gateway): State<Gateway>,
    Person(actor): Person,
    JsonBody(WhichPasskey { id }): JsonBody<WhichPasskey>,
) -> Done {
    factors(&gateway, actor).await?.remove_passkey(id).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn sign_in_challenge(State(gateway): State<Gateway>) -> Json<Challenge> {
    Json(gateway.identity.sign_in_challenge(&gateway.config))
}

pub async fn sign_in(
    State(gateway): State<Gateway>,
    headers: HeaderMap,
    JsonBody(answer): JsonBody<PasskeyAnswer>,
) -> Result<Response, Problem> {
    require_origin(&gateway, &headers)?;
    let signed_in = gateway.identity.sign_in_with_passkey(&gateway.config, answer).await?;
    Ok(session_answer(&gateway, signed_in))
}

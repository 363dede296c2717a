//! The OAuth routes that clients call themselves: metadata, registration and tokens.

use std::net::SocketAddr;

use axum::{
    Json,
    body::Body,
    extract::{ConnectInfo, Request, State},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use countersign_aggregates::Refusal;
use serde::Serialize;
use serde_json::json;

use crate::{
    gateway::{Gateway, strict_json},
    identity::oauth::{Failure, TokenRequest},
    ledger::Error,
    web::{
        Problem,
        extract::{read_body, read_form},
    },
};

const GRANT_TYPES: [&str; 2] = ["authorization_code", "refresh_token"];

/// It lists no scopes, so clients ask for none and the person is offered all of theirs.
pub async fn resource_metadata(State(gateway): State<Gateway>) -> Response {
    let provider = gateway.config.sign_in.oidc.iter().filter(|it| it.agent_audience.is_some());
    let issuers: Vec<_> =
        [&gateway.origin].into_iter().chain(provider.map(|it| &it.issuer)).collect();
    let metadata = json!({
        "resource": gateway.identity.oauth(&gateway.config).resource(),
        "resource_name": "Countersign",
        "authorization_servers": issuers,
        "bearer_methods_supported": ["header"],
    });
    answer(StatusCode::OK, metadata)
}

pub async fn server_metadata(State(gateway): State<Gateway>) -> Response {
    let origin = &gateway.origin;
    let metadata = json!({
        "issuer": origin,
        "authorization_endpoint": format!("{origin}/oauth/authorize"),
        "token_endpoint": format!("{origin}/oauth/token"),
        "registration_endpoint": format!("{origin}/oauth/register"),
        "response_types_supported": ["code"],
        "response_modes_supported": ["query"],
        "grant_types_supported": GRANT_TYPES,
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": ["none"],
        "client_id_metadata_document_supported": true,
        "authorization_response_iss_parameter_supported": true,
    });
    answer(StatusCode::OK, metadata)
}

pub async fn register(
    State(gateway): State<Gateway>,
    ConnectInfo(from): ConnectInfo<SocketAddr>,
    body: Body,
) -> Result<Response, Failure> {
    let given = strict_json::parse(&read_body(body).await?)
        .map_err(|error| Failure::Protocol("invalid_client_metadata", error.to_string()))?;
    let mut client = json!(gateway.identity.oauth(&gateway.config).register(from.ip(), given)?);
    // Whatever it asked for, it is a public client: a secret would prove no more than PKCE does.
    client["token_endpoint_auth_method"] = "none".into();
    client["grant_types"] = json!(GRANT_TYPES);
    client["response_types"] = json!(["code"]);
    Ok(answer(StatusCode::CREATED, client))
}

pub async fn token(State(gateway): State<Gateway>, request: Request) -> Result<Response, Failure> {
    let request: TokenRequest = read_form(request).await?;
    let server = gateway.identity.oauth(&gateway.config);
    Ok(answer(StatusCode::OK, server.grant(&request, |token| gateway.admit(token)).await?))
}

/// These routes read no cookie, so a client in any page may read their answers.
fn answer(status: StatusCode, body: impl Serialize) -> Response {
    (status, [(header::ACCESS_CONTROL_ALLOW_ORIGIN, "*")], Json(body)).into_response()
}

/// The status, OAuth's code and the description.
pub fn explain(failure: Failure) -> (StatusCode, &'static str, String) {
    let error = match failure {
        Failure::Protocol(code, description) => {
            return (StatusCode::BAD_REQUEST, code, description);
        }
        Failure::Other(error) => error,
    };
    let code = match error {
        Error::Fault(_) | Error::Refused(Refusal::RateLimited) => "temporarily_unavailable",
        Error::Refused(_) => "invalid_request",
    };
    let description = error.for_client().1;
    (Problem(error).status(), code, description)
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let (status, code, description) = explain(self);
        answer(status, json!({"error": code, "error_description": description}))
    }
}

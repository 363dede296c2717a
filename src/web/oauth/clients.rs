//! The page on which a person sees and revokes their connected clients.

use askama::Template;
use axum::{
    extract::State,
    response::{IntoResponse, Redirect},
};
use countersign_aggregates::{
    Id,
    account::{AccountChange, Token},
};
use serde::Deserialize;

use crate::{
    gateway::Gateway,
    identity::oidc::is_providers,
    web::{
        page::{Frame, PageResult, Posted, Visitor, minute, render},
        visible::show,
    },
};

#[derive(Template)]
#[template(path = "oauth/clients.html")]
struct ClientsPage<'a> {
    frame: Frame,
    mcp_url: String,
    /// Each with its client's name, the newest first.
    tokens: Vec<(String, &'a Token)>,
}

#[derive(Deserialize)]
pub struct Revocation {
    token: Id,
}

fn kind(token: &Token) -> &'static str {
    match token.secrets.refresh {
        Some(_) => "OAuth",
        None if is_providers(token) => "Identity provider",
        None => "Static token",
    }
}

pub async fn list(State(gateway): State<Gateway>, Visitor { actor, frame }: Visitor) -> PageResult {
    let accounts = &gateway.ledger.sync().await?.state.accounts;
    let mut tokens = Vec::new();
    for token in accounts.tokens(gateway.ledger.now()) {
        if Some(token.agent.person) == actor.person() {
            tokens.push((gateway.identity.client_name(token).await?, &**token));
        }
    }
    tokens.sort_by_key(|(_, token)| std::cmp::Reverse(token.issued_at));
    let mcp_url = gateway.identity.oauth(&gateway.config).resource();
    render(&ClientsPage { frame, mcp_url, tokens })
}

pub async fn revoke(
    State(gateway): State<Gateway>,
    Posted(Visitor { actor, .. }, Revocation { token }): Posted<Revocation>,
) -> PageResult {
    let person = actor.person().unwrap_or_default();
    gateway.identity.change(actor, person, AccountChange::TokenRevoked { token }).await?;
    Ok(Redirect::to("/clients").into_response())
}

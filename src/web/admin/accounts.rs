//! Everyone's accounts and tokens.

use askama::Template;
use axum::{
    Json,
    extract::State,
    http::StatusCode,
    response::{IntoResponse, Redirect},
};
use countersign_aggregates::{Id, Refusal, scopes::Scopes};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Admin, administered};
use crate::{
    gateway::Gateway,
    identity::{AccountEdit, ListedAccount, ListedToken},
    web::{
        Problem, Routes,
        extract::{JsonBody, PathId},
        page::{Frame, InPath, PageResult, Posted, Visitor, minute, render},
        visible::show,
    },
};

pub fn routes() -> Routes {
    Routes::default()
        .get("/admin/accounts", list_page)
        .post("/admin/accounts", add_by_form)
        .get("/admin/accounts/{id}", account_page)
        .post("/admin/accounts/{id}", edit_by_form)
        .post("/admin/tokens/{id}/revoke", revoke_by_form)
        .get("/api/v1/admin/accounts", list)
        .post("/api/v1/admin/accounts", add)
        .post("/api/v1/admin/accounts/{id}", edit)
        .get("/api/v1/admin/tokens", list_tokens)
        .post("/api/v1/admin/tokens/{id}/revoke", revoke)
}

#[derive(Template)]
#[template(path = "admin/accounts.html")]
struct AccountsPage {
    frame: Frame,
    accounts: Vec<ListedAccount>,
    tokens: Vec<ListedToken>,
}

#[derive(Template)]
#[template(path = "admin/account.html")]
struct AccountPage {
    frame: Frame,
    account: ListedAccount,
    tokens: Vec<ListedToken>,
}

async fn list_page(State(gateway): State<Gateway>, visitor: Visitor) -> PageResult {
    let state = administered(&gateway, visitor.actor).await?;
    let accounts = gateway.identity.list_accounts(&state).await?;
    let tokens = gateway.identity.list_tokens(&state, None).await?;
    render(&AccountsPage { frame: visitor.frame, accounts, tokens })
}

async fn account_page(
    State(gateway): State<Gateway>,
    visitor: Visitor,
    InPath(id): InPath<Id>,
) -> PageResult {
    let state = administered(&gateway, visitor.actor).await?;
    let person = state.accounts.person(id).filter(|person| !person.removed);
    let person = person.ok_or(Refusal::NotFound("account"))?;
    let account = gateway.identity.describe_account(&state, person).await?;
    let tokens = gateway.identity.list_tokens(&state, Some(id)).await?;
    render(&AccountPage { frame: visitor.frame, account, tokens })
}

/// Every form of these pages. Each fills the fields that it needs.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    change: String,
    name: String,
    scopes: String,
    password: String,
}

impl Fields {
    fn scopes(&self) -> Scopes {
        self.scopes.split([' ', ',']).filter(|scope| !scope.is_empty()).collect()
    }
}

async fn add_by_form(
    State(gateway): State<Gateway>,
    Posted(Visitor { actor, .. }, form): Posted<Fields>,
) -> PageResult {
    administered(&gateway, actor).await?;
    gateway.identity.add_account(actor, form.name.trim(), form.scopes(), &form.password).await?;
    Ok(Redirect::to("/admin/accounts").into_response())
}

async fn edit_by_form(
    State(gateway): State<Gateway>,
    InPath(id): InPath<Id>,
    Posted(Visitor { actor, .. }, form): Posted<Fields>,
) -> PageResult {
    administered(&gateway, actor).await?;
    let edit = json!({"change": form.change, "scopes": form.scopes(), "password": form.password});
    let edit = AccountEdit::deserialize(edit).map_err(|_| Refusal::NotFound("kind of change"))?;
    gateway.identity.edit_account(actor, id, edit).await?;
    Ok(Redirect::to("/admin/accounts").into_response())
}

async fn revoke_by_form(
    State(gateway): State<Gateway>,
    InPath(id): InPath<Id>,
    Posted(Visitor { actor, .. }, _): Posted<Fields>,
) -> PageResult {
    administered(&gateway, actor).await?;
    gateway.identity.withdraw_token(actor, id).await?;
    Ok(Redirect::to("/admin/accounts").into_response())
}

async fn list(State(gateway): State<Gateway>, admin: Admin) -> Result<Json<Value>, Problem> {
    Ok(Json(json!({"items": gateway.identity.list_accounts(&admin.state).await?})))
}

async fn list_tokens(State(gateway): State<Gateway>, admin: Admin) -> Result<Json<Value>, Problem> {
    Ok(Json(json!({"items": gateway.identity.list_tokens(&admin.state, None).await?})))
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewAccount {
    name: String,
    #[serde(default)]
    scopes: Scopes,
    password: String,
}

async fn add(
    State(gateway): State<Gateway>,
    admin: Admin,
    JsonBody(NewAccount { name, scopes, password }): JsonBody<NewAccount>,
) -> Result<(StatusCode, Json<Value>), Problem> {
    let id = gateway.identity.add_account(admin.actor, &name, scopes, &password).await?;
    Ok((StatusCode::CREATED, Json(json!({"id": id}))))
}

async fn edit(
    State(gateway): State<Gateway>,
    admin: Admin,
    PathId(id): PathId,
    JsonBody(edit): JsonBody<AccountEdit>,
) -> Result<StatusCode, Problem> {
    gateway.identity.edit_account(admin.actor, id, edit).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn revoke(
    State(gateway): State<Gateway>,
    admin: Admin,
    PathId(id): PathId,
) -> Result<StatusCode, Problem> {
    gateway.identity.withdraw_token(admin.actor, id).await?;
    Ok(StatusCode::NO_CONTENT)
}

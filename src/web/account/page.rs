//! The account page.

use askama::Template;
use axum::{
    extract::State,
    response::{IntoResponse, Redirect},
};
use countersign_aggregates::{Actor, Refusal, ensure};
use serde::Deserialize;

use super::credentials::factors;
use crate::{
    gateway::Gateway,
    identity::{ListedAccount, factors::EnrolledPasskey},
    web::{
        Problem,
        extract::session_cookie,
        page::{Frame, PageResult, Posted, Visitor, minute, render},
        visible::show as shown,
    },
};

#[derive(Template)]
#[template(path = "account/account.html")]
struct AccountPage {
    frame: Frame,
    account: ListedAccount,
    passkeys: Vec<EnrolledPasskey>,
    has_factor: bool,
    may_use_totp: bool,
    /// Why the password was not changed.
    problem: Option<String>,
}

async fn page(
    gateway: &Gateway,
    actor: Actor,
    frame: Frame,
    problem: Option<String>,
) -> PageResult {
    let own = factors(gateway, actor).await?;
    render(&AccountPage {
        frame,
        account: gateway.identity.describe_account(&own.state, &own.person).await?,
        passkeys: own.passkeys().await?,
        has_factor: own.person.has_second_factor(),
        may_use_totp: own.may_use_totp(),
        problem,
    })
}

pub async fn show(State(gateway): State<Gateway>, visitor: Visitor) -> PageResult {
    page(&gateway, visitor.actor, visitor.frame, None).await
}

#[derive(Deserialize)]
pub struct PasswordForm {
    current: String,
    new: String,
    again: String,
}

pub async fn change_password(
    State(gateway): State<Gateway>,
    Posted(Visitor { actor, frame }, form): Posted<PasswordForm>,
) -> PageResult {
    let changed = async {
        ensure(form.new == form.again, Refusal::invalid("The two new passwords differ."))?;
        factors(&gateway, actor).await?.change_password(&form.current, &form.new).await
    };
    match changed.await {
        Ok(()) => Ok((session_cookie(&gateway, None), Redirect::to("/sign-in")).into_response()),
        Err(error) => {
            let page = page(&gateway, actor, frame, Some(error.for_client().1)).await?;
            Ok((Problem(error).status(), page).into_response())
        }
    }
}

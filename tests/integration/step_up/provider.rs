//! An outside account's step-up and second factors, with a real identity provider.

use countersign_aggregates::Period;
use serde_json::json;

use super::STEP_UP;
use crate::{
    oauth::provider::Company,
    outside::browser::{Browser, Page},
    support::{agent::id, eventually},
};

async fn sign_in(company: &mut Company, browser: &Browser, path: &str) -> Page {
    company.log_in_as(json!({"sub": "u-1", "groups": ["reviewers"], "acr": "mfa"})).await;
    let page = browser.page().await;
    page.goto(&format!("{}{path}", company.world.url)).await;
    page.click("text=Sign in with Acme").await;
    page.wait_for_text("Sign out").await;
    page
}

#[tokio::test]
async fn a_reviewer_comes_back_from_the_provider_to_their_ticks_and_reason() {
    let (mut company, browser) = (Company::start(STEP_UP).await, Browser::launch());
    let (_, agent) = company.world.alice().await;
    let calls = agent.set_quotas(&["a", "b"], 20).await;
    let page = sign_in(&mut company, &browser, &format!("/groups/{}", id(&calls[0]))).await;

    page.check(&format!("[name=call][value^='{}']", id(&calls[1])), true).await;
    page.fill("#reason", "Only the second").await;
    page.click("role=button[name='Verify identity']").await;
    page.wait_for_text("Identity verified").await;
    assert_eq!(page.evaluate("document.querySelector('#reason').value").await, "Only the second");
    assert_eq!(company.world.count("voted").await, 0);

    page.click("#approve").await;
    eventually("it is sent", async || company.quota.limit("b") == Some(20)).await;
    assert_eq!(company.quota.limit("a"), None);
}

#[tokio::test]
async fn an_outside_accounts_passkey_needs_a_recent_sign_in_and_signs_nobody_in() {
    let (mut company, browser) = (Company::start(STEP_UP).await, Browser::launch());
    let add = async |page: &Page| {
        page.add_authenticator().await;
        page.fill("[name=name]", "Laptop").await;
        page.click("text=Add a passkey").await;
    };
    let page = sign_in(&mut company, &browser, "/account").await;
    add(&page).await;
    page.wait_for_text("Before you change a second factor").await;
    page.click("text=Sign out").await;
    page.click("text=Use a passkey").await;
    page.wait_for_text("is wrong").await;

    company.world.cli(&["user", "reset-factors", "u-1"]).await.ok();
    let page = sign_in(&mut company, &browser, "/account").await;
    company.world.advance(Period::minutes(5));
    add(&page).await;
    page.wait_for_text("Sign out and in again").await;
    assert_eq!(company.world.count("passkey_enrolled").await, 1);
}

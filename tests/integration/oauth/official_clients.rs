//! The official clients start from nothing but the URL, and a person consents in Chromium.

use countersign_aggregates::Period;
use serde_json::{Value, json};

use crate::{
    outside::{
        browser::{Browser, Page},
        driver::Driver,
        mcp_client::Sdk,
    },
    support::{
        agent::id,
        quota::{Quota, set_call},
        world::{PASSWORD, World},
    },
};

async fn call(client: &Driver, tool: &str, arguments: Value) -> Value {
    let command = json!({"do": "call", "call": {"name": tool, "arguments": arguments}});
    client.ask(&command).await.unwrap()["structuredContent"].take()
}

async fn sign_in_at(page: &Page, url: &str) {
    page.goto(url).await;
    page.fill("[name=username]", "alice").await;
    page.fill("[name=password]", PASSWORD).await;
    page.press("[name=password]", "Enter").await;
}

async fn connects_refreshes_and_writes(sdk: Sdk, revision: &str) {
    let quota = Quota::start().await;
    let world = World::start(&quota.config_with_rule("approval: {run: on_resume}")).await;
    let (alice, url) = (world.reviewer("alice").await, format!("{}/mcp", world.url));
    let client = match sdk {
        Sdk::Python => Driver::python("oauth_client"),
        Sdk::TypeScript => Driver::typescript("oauth_client", "client"),
        Sdk::TypeScript2025 => Driver::typescript("oauth_client", "sdk"),
    };
    let consent_url = client.ask(&json!({"do": "begin", "url": url})).await.unwrap();

    let page = Browser::launch().page().await;
    sign_in_at(&page, consent_url.as_str().unwrap()).await;
    page.wait_for_text("Test client").await;
    page.check("[value='read:acme/quota']", false).await;
    page.click("button[value=allow]").await;
    assert_eq!(client.ask(&json!({"do": "finish"})).await.unwrap(), revision);
    let connected = alice.get("/clients").await.text;
    assert!(connected.contains("write:general") && !connected.contains("read:acme/quota"));

    world.advance(Period::minutes(61));
    let proposal =
        call(&client, "prepare_call", set_call(json!({"project": "work", "limit": 20}))).await;
    assert_eq!(alice.approve(&proposal).await, "approved");
    let resumed = call(&client, "resume_approval", json!({"approval_id": id(&proposal)})).await;
    assert_eq!((&resumed["status"], quota.limit("work")), (&json!("succeeded"), Some(20)));
    assert_eq!((world.count("token_issued").await, world.count("token_renewed").await), (1, 1));
    assert!(quota.requests().iter().all(|request| !format!("{request:?}").contains("cs_token_")));
}

#[tokio::test]
async fn the_python_client_needs_only_the_url() {
    connects_refreshes_and_writes(Sdk::Python, "2026-07-28").await;
}

#[tokio::test]
async fn the_typescript_client_needs_only_the_url() {
    connects_refreshes_and_writes(Sdk::TypeScript, "2026-07-28").await;
}

#[tokio::test]
async fn the_older_typescript_client_needs_only_the_url() {
    connects_refreshes_and_writes(Sdk::TypeScript2025, "2025-11-25").await;
}

#[tokio::test]
async fn the_consent_and_agents_pages_are_accessible_on_a_phone() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config_with_rule("class: limits")).await;
    let (alice, _) = world.alice().await;
    let app = world.app(&format!("Editor\u{202e}{}", "w".repeat(70))).await;
    let agent = app.agent(&app.connect(&alice, &[]).await);
    let page = Browser::launch().page().await;
    page.set_viewport(360, 740).await;
    sign_in_at(&page, &format!("{}/clients", world.url)).await;
    page.wait_for_text("Your agents").await;

    for path in [app.authorize_path(&[]), "/clients".into()] {
        page.goto(&format!("{}{path}", world.url)).await;
        page.wait_for_text("U+202E").await;
        assert_eq!(page.accessibility_violations().await, [""; 0]);
        assert_eq!(page.evaluate("document.documentElement.scrollWidth").await, 360);
    }
    page.click("section:has-text('Editor') >> text=Revoke").await;
    assert_eq!(agent.standing().await, 401);
    assert_eq!(page.console_errors().await, [""; 0]);
}

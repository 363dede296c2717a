//! People who sign in at the identity provider, in Chromium.

use countersign::config::Config;
use countersign_aggregates::Period;
use serde_json::{Value, json};

use super::provider::Company;
use crate::{
    outside::browser::{Browser, Page},
    support::{Reply, agent::id, http, world::World},
};

pub fn reviewer(acr: &str) -> Value {
    json!({"sub": "u-1", "groups": ["reviewers"], "acr": acr})
}

impl Company {
    pub async fn sign_in(&self, browser: &Browser, login: Value) -> Page {
        self.log_in_as(login).await;
        let page = browser.page().await;
        page.goto(&format!("{}/clients", self.world.url)).await;
        page.click("text=Sign in with Acme").await;
        page
    }

    pub async fn proposal(&self, project: &str) -> Value {
        self.world.agent("bob", "assistant").await.set_quota(project, 20).await
    }
}

/// Posts to the API from the page, with the session that the browser has.
pub async fn post(page: &Page, world: &World, path: &str, body: Value) -> Value {
    page.goto(&format!("{}/clients", world.url)).await;
    let csrf_token = page.attribute("meta[name=csrf-token]", "content").await;
    let headers = json!({"x-csrf-token": csrf_token, "content-type": "application/json"});
    let request = json!({"method": "POST", "headers": headers, "body": body.to_string()});
    page.evaluate(&format!("fetch('{path}', {request}).then((answer) => answer.json())")).await
}

pub async fn approve(page: &Page, world: &World, proposal: &Value) -> Value {
    let vote = json!({"decision": "approved", "reason": "checked", "digest": proposal["digest"]});
    post(page, world, &format!("/api/v1/approvals/{}", id(proposal)), vote).await
}

#[tokio::test]
async fn groups_decide_at_each_sign_in_what_a_person_may_do() {
    let (company, browser) = (Company::start("effect: write").await, Browser::launch());
    company.world.add_account("bob", &["countersign:admin"]).await;
    let (first, second) = (company.proposal("a").await, company.proposal("b").await);

    let page = company.sign_in(&browser, reviewer("password")).await;
    page.wait_for_text("u-1@example.com (Acme)").await;
    assert_eq!(page.url().await, format!("{}/clients", company.world.url));
    assert!(approve(&page, &company.world, &first).await.get("code").is_none());
    assert_eq!(company.world.count("voted").await, 1);

    for (sub, groups, refusal) in [
        ("u-1", ["strangers"], "None of your groups"),
        ("u-2", ["strangers"], "None of your groups"),
        ("bob", ["reviewers"], "Another account has your subject"),
    ] {
        let refused = company.sign_in(&browser, json!({"sub": sub, "groups": groups})).await;
        refused.wait_for_text(refusal).await;
    }
    assert_eq!(approve(&page, &company.world, &second).await["code"], "not_found");
    assert_eq!(company.world.count("signed_in").await, 1);
    assert_eq!(company.world.count("account_added").await, 2);
}

#[tokio::test]
async fn a_sign_in_counts_only_in_its_own_browser_and_with_a_sound_id_token() {
    let (company, browser) = (Company::start("effect: write").await, Browser::launch());
    company.log_in_as(reviewer("password")).await;
    let begin = http().get(format!("{}/oidc/sign-in", company.world.url));
    let elsewhere = Reply::to(begin).await.headers["location"].clone();
    let page = browser.page().await;
    assert_eq!(page.goto(elsewhere.to_str().unwrap()).await, 400);
    page.wait_for_text("did not begin in this browser").await;

    for (claims, refusal) in [
        (json!({"aud": "desktop"}), "another audience"),
        (json!({"aud": ["countersign", "desktop"], "azp": "desktop"}), "another audience"),
        (json!({"iss": "https://other.example"}), "another issuer"),
        (json!({"nonce": null}), "another nonce"),
        (json!({"exp": 1}), "expired"),
    ] {
        company.misstate(claims).await;
        company.sign_in(&browser, reviewer("password")).await.wait_for_text(refusal).await;
    }
    assert_eq!(company.world.count("signed_in").await, 0);
}

#[tokio::test]
async fn a_revoked_jwt_stays_revoked_and_a_later_one_connects_again() {
    let (company, browser) = (Company::start("effect: write").await, Browser::launch());
    let agent = company.agent(json!({})).await;
    assert_eq!(agent.standing().await, 200);
    let page = company.sign_in(&browser, reviewer("password")).await;
    page.wait_for_text("desktop (via Acme)").await;
    page.click("role=button[name='Revoke']").await;
    page.wait_for_text("No agent is connected").await;
    assert_eq!(agent.standing().await, 401);

    company.world.advance(Period::minutes(1));
    let now = company.world.clock.now().timestamp().as_second();
    assert_eq!(company.agent(json!({"changed": {"iat": now}})).await.standing().await, 200);
    assert_eq!(agent.standing().await, 401);
}

#[test]
fn unsafe_provider_settings_are_refused_with_their_cause() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for (keys, cause) in [
        ("issuer: http://id.example, groups: {a: []}", "https"),
        ("issuer: https://id.example, groups: {}", "nobody could sign in"),
        ("issuer: https://id.example, groups: {a: [countersign:root]}", "is not a scope"),
        ("issuer: https://id.example, groups: {a: []}, agent_audience: us", "must differ"),
    ] {
        std::fs::write(&file, format!("sign_in:\n  oidc: {{name: Acme, client_id: us, {keys}}}"))
            .unwrap();
        let error = Config::load(file.path()).err().unwrap().to_string();
        assert!(error.contains(cause) && error.contains(":2"), "{error}");
    }
}

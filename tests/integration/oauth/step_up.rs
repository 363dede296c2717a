//! Reviewers who step up at the identity provider, in Chromium.

use countersign_aggregates::Period;
use serde_json::{Value, json};
use url::Url;

use super::{
    provider::{Company, config},
    sign_in::{approve, post, reviewer},
};
use crate::{
    outside::browser::{Browser, Page},
    support::{agent::id, world::World},
};

const STEP_UP: &str = "approval: {require_step_up: true, approvers: [{subjects: [u-1]}]}";

async fn verify(page: &Page, world: &World, proposal: &Value) -> Value {
    let body = json!({"method": "oidc", "digest": proposal["digest"]});
    post(page, world, &format!("/api/v1/approvals/{}/verify", id(proposal)), body).await
}

/// The provider's page for a step-up, after the person has changed these parts of its address.
async fn step_up_url(page: &Page, world: &World, proposal: &Value, changed: Value) -> String {
    let answer = verify(page, world, proposal).await;
    let mut url =
        Url::parse(answer["redirect"].as_str().unwrap_or_else(|| panic!("{answer}"))).unwrap();
    let pairs: Vec<_> = url.query_pairs().into_owned().collect();
    let kept = pairs.iter().filter_map(|(name, value)| match changed.get(name) {
        Some(instead) => Some((name, instead.as_str()?)),
        None => Some((name, value.as_str())),
    });
    url.query_pairs_mut().clear().extend_pairs(kept);
    url.into()
}

#[tokio::test]
async fn a_step_up_is_good_for_one_decision_for_two_minutes_and_does_not_approve() {
    let (company, browser) = (Company::start(STEP_UP).await, Browser::launch());
    company.world.add_account("bob", &[]).await;
    let (first, second) = (company.proposal("a").await, company.proposal("b").await);
    let page = company.sign_in(&browser, reviewer("mfa")).await;
    page.wait_for_text("Your agents").await;
    let Company { world, quota, .. } = &company;
    assert_eq!(approve(&page, world, &first).await["code"], "step_up_required");

    let url = step_up_url(&page, world, &first, json!({})).await;
    assert!(url.ends_with("max_age=0&prompt=login&acr_values=mfa"), "{url}");
    page.goto(&url).await;
    assert!(page.url().await.contains(id(&first)), "{}", page.text("body").await);
    assert!(quota.writes().is_empty());
    assert_eq!(approve(&page, world, &second).await["code"], "step_up_required");
    assert!(approve(&page, world, &first).await.get("code").is_none());

    page.goto(&step_up_url(&page, world, &second, json!({})).await).await;
    world.advance(Period::minutes(2));
    assert_eq!(approve(&page, world, &second).await["code"], "step_up_required");
    assert_eq!((world.count("stepped_up").await, world.count("voted").await), (2, 1));
}

#[tokio::test]
async fn a_step_up_fails_closed() {
    let (mut company, browser) = (Company::start(STEP_UP).await, Browser::launch());
    company.world.add_account("bob", &[]).await;
    let proposal = company.proposal("a").await;
    let long_ago = json!({"sub": "u-1", "groups": ["reviewers"], "acr": "mfa", "seconds_ago": 60});
    let page = company.sign_in(&browser, long_ago).await;
    page.wait_for_text("Your agents").await;

    let (strong, same) = (reviewer("mfa"), json!({}));
    let colleague = json!({"sub": "u-2", "groups": ["reviewers"], "acr": "mfa"});
    for (login, address, claims, refusal) in [
        (&strong, &json!({"max_age": null, "prompt": null}), &same, "auth_time"),
        (&reviewer("password"), &same, &same, "acr is not strong enough"),
        (&reviewer("urn:mcphub:auth:password-totp"), &same, &same, "acr is not strong enough"),
        (&strong, &json!({"nonce": "an older one"}), &same, "another nonce"),
        (&strong, &same, &json!({"aud": "desktop"}), "another audience"),
        (&strong, &same, &json!({"at_hash": "wrong"}), "at_hash"),
        (&strong, &same, &json!({"auth_time": null}), "auth_time"),
        (&colleague, &same, &same, "another subject"),
    ] {
        company.log_in_as(login.clone()).await;
        company.misstate(claims.clone()).await;
        page.goto(&step_up_url(&page, &company.world, &proposal, address.clone()).await).await;
        page.wait_for_text(refusal).await;
    }
    assert_eq!(company.world.count("stepped_up").await, 0);
    assert_eq!(approve(&page, &company.world, &proposal).await["code"], "step_up_required");

    let without_acr = config(&company.issuer, &company.quota, STEP_UP).replace("[mfa, ", "[");
    company.world.restart_with(&without_acr).await;
    let answer = verify(&page, &company.world, &proposal).await;
    assert!(answer["detail"].as_str().unwrap().contains("step_up_acr_values"), "{answer}");
}

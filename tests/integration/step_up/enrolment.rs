//! Who may add and remove a second factor.

use countersign_aggregates::Period;
use serde_json::json;

use crate::support::{
    eventually,
    person::Person,
    world::{PASSWORD, World},
};

const PASSKEYS: &str = "/api/v1/account/passkeys";
const REQUIRED: (u16, &str) = (403, "step_up_required");

#[tokio::test]
async fn a_first_factor_needs_the_password_and_something_that_works() {
    let world = World::start("").await;
    let alice = world.reviewer("alice").await;
    let passkey = alice.make_passkey().await;
    for (field, value, refusal) in [
        ("password", json!(null), (400, "invalid_request")),
        ("password", json!("not the password"), (401, "wrong_credentials")),
        ("public_key", json!("AAAA"), (403, "passkey_refused")),
        ("algorithm", json!(-35), (403, "passkey_refused")),
        ("id", json!("<b>"), (403, "passkey_refused")),
        ("id", json!("A".repeat(4000)), (413, "too_large")),
    ] {
        let mut body = passkey.enrolment();
        body[field] = value;
        assert_eq!(alice.post(PASSKEYS, body).await.refusal(), refusal, "{field}");
    }
    let (app, enrolled) = alice.try_to_enrol_app(&world, "not the password").await;
    assert_eq!(enrolled.refusal(), (401, "wrong_credentials"));
    let setup = alice.post("/api/v1/account/totp/setup", json!({})).await.ok();
    let other_apps =
        json!({"ticket": setup["ticket"], "code": app.code(&world, 0), "password": PASSWORD});
    let refused = alice.post("/api/v1/account/totp", other_apps.clone()).await;
    assert!(refused.text.contains("not the app's current code"), "{refused:?}");
    world.advance(Period::minutes(15));
    assert!(alice.post("/api/v1/account/totp", other_apps).await.text.contains("out of date"));

    let account = alice.get("/api/v1/account").await.ok()["account"].take();
    assert_eq!((&account["totp"], &account["passkeys"]), (&json!(false), &json!(0)));
    assert_eq!(world.count("step_up_failed").await, 2);
}

#[tokio::test]
async fn each_later_change_needs_an_existing_factor() {
    let world = World::start("").await;
    let alice = world.reviewer("alice").await;
    let (app, passkey) = (alice.enrol_app(&world).await, alice.make_passkey().await);
    let remove_app = async || alice.post("/api/v1/account/totp/remove", json!({})).await;
    assert_eq!(alice.post(PASSKEYS, passkey.enrolment()).await.refusal(), REQUIRED);
    assert_eq!(alice.try_to_enrol_app(&world, PASSWORD).await.1.refusal(), REQUIRED);
    assert_eq!(remove_app().await.refusal(), REQUIRED);

    alice.step_up_for_factors(app.proof(&world)).await.ok();
    alice.post(PASSKEYS, passkey.enrolment()).await.ok();
    assert_eq!(alice.get("/api/v1/account").await.ok()["passkeys"][0]["name"], "Laptop");
    assert_eq!(remove_app().await.refusal(), REQUIRED);

    let verify = async || {
        let proof = passkey.proof(alice.step_up_for_factors(json!({})).await);
        alice.step_up_for_factors(proof).await.ok()
    };
    verify().await;
    remove_app().await.ok();
    let remove =
        async || alice.post(&format!("{PASSKEYS}/remove"), json!({"id": passkey.id})).await;
    assert_eq!(remove().await.refusal(), REQUIRED);
    verify().await;
    remove().await.ok();
    assert_eq!(alice.step_up_for_factors(json!({})).await.ok()["methods"], json!([]));
}

#[tokio::test]
async fn a_reset_is_logged_and_ends_the_sessions_that_could_enrol_next() {
    let world = World::start("").await;
    let alice = world.reviewer("alice").await;
    alice.enrol_passkey().await;

    world.cli(&["user", "reset-factors", "alice"]).await.ok();
    assert_eq!(world.count("factors_reset").await, 1);
    let ended = async || alice.get("/api/v1/account").await.refusal() == (401, "unauthenticated");
    eventually("the server sees the reset", ended).await;
    Person::sign_in(&world.url, "alice", PASSWORD).await.enrol_app(&world).await;
}

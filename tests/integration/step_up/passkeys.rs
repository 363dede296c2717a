//! A passkey signs a decision, or signs a person in.

use countersign_aggregates::Period;
use serde_json::{Value, json};

use super::{PASSKEY, Scene};
use crate::{
    proofs::authenticator::{authenticator_data, client_data},
    support::{
        Reply, http,
        person::Person,
        world::{PASSWORD, World},
    },
};

const REFUSED: (u16, &str) = (403, "passkey_refused");

#[tokio::test]
async fn one_signature_covers_exactly_the_chosen_calls_of_a_group() {
    let Scene { quota, alice, agent, world, .. } = Scene::start(PASSKEY).await;
    let (passkey, calls) =
        (alice.enrol_passkey().await, agent.set_quotas(&["a", "b", "c"], 20).await);
    let proof = passkey.proof(alice.step_up_for_group(&calls[..2], json!({})).await);
    assert_eq!(alice.step_up_for_group(&calls, proof.clone()).await.refusal(), REFUSED);
    alice.step_up_for_group(&calls[..2], proof.clone()).await.ok();
    assert_eq!(alice.step_up_for_group(&calls[..2], proof).await.refusal(), (409, "already_used"));

    for others in [&calls[..], &calls[..1], &calls[1..]] {
        assert_eq!(
            alice.decide_group(others, "approved").await.refusal(),
            (403, "step_up_required")
        );
    }
    alice.decide_group(&[calls[1].clone(), calls[0].clone()], "approved").await.ok();
    crate::support::eventually("both are sent", async || quota.writes().len() == 2).await;
    assert_eq!((quota.limit("c"), world.count("stepped_up").await), (None, 1));
}

#[tokio::test]
async fn an_answer_must_be_fresh_verified_and_from_this_session_and_this_key() {
    let Scene { world, alice, proposal, .. } = Scene::start(PASSKEY).await;
    let passkey = alice.enrol_passkey().await;
    let challenge = alice.step_up(&proposal, json!({})).await.ok()["passkey"].take();
    let refusal = async |person: &Person, answer: Value| {
        let reply =
            person.step_up(&proposal, json!({"method": "passkey", "passkey": answer})).await;
        assert_eq!(reply.refusal(), REFUSED);
        reply.json["detail"].as_str().unwrap().to_owned()
    };

    let other_session = Person::sign_in(&world.url, "alice", PASSWORD).await;
    assert!(
        refusal(&other_session, passkey.answer(&challenge)).await.contains("another challenge")
    );
    let unverified = passkey.answer_by(&challenge, |it| {
        passkey.device.sign_exactly(authenticator_data(it.rp_id, 0x01), &client_data(it))
    });
    assert!(refusal(&alice, unverified).await.contains("did not verify"));
    let stranger = alice.make_passkey().await;
    assert!(refusal(&alice, stranger.answer(&challenge)).await.contains("not enrolled"));
    let impostor = passkey.answer_by(&challenge, |it| stranger.device.sign(it));
    assert!(refusal(&alice, impostor).await.contains("signature is wrong"));
    let mut padded = passkey.answer(&challenge);
    padded["assertion"]["client_data"] = "A".repeat(4000).into();
    let padded = alice.step_up(&proposal, json!({"method": "passkey", "passkey": padded})).await;
    assert_eq!(padded.refusal(), (413, "too_large"));
    world.advance(Period::minutes(2));
    assert!(refusal(&alice, passkey.answer(&challenge)).await.contains("too old"));
    assert_eq!(world.count("stepped_up").await, 0);
}

#[tokio::test]
async fn a_passkey_signs_in_once_for_each_challenge_while_its_account_is_enabled() {
    let world = World::start("").await;
    let passkey = world.reviewer("alice").await.enrol_passkey().await;
    let post = async |path: &str, origin: &str, body: &Value| {
        let request = http().post(format!("{}/api/v1/session/passkey{path}", world.url));
        Reply::to(request.header("origin", origin).json(body)).await
    };
    let answer = async || passkey.answer(&post("/challenge", &world.url, &json!({})).await.ok());

    let first = answer().await;
    assert_eq!(
        post("", "https://example.org", &first).await.refusal(),
        (403, "cross_site_request")
    );
    let alice = Person::from_reply(&world.url, post("", &world.url, &first).await);
    assert_eq!(alice.get("/api/v1/account").await.ok()["account"]["name"], "alice");
    assert_eq!(post("", &world.url, &first).await.refusal(), (409, "already_used"));

    let for_factors = passkey.answer(&alice.step_up_for_factors(json!({})).await.ok()["passkey"]);
    assert_eq!(post("", &world.url, &for_factors).await.refusal(), REFUSED);
    world.cli(&["user", "disable", "alice"]).await.ok();
    assert_eq!(post("", &world.url, &answer().await).await.refusal(), (401, "wrong_credentials"));
    let late = answer().await;
    world.advance(Period::minutes(2));
    assert_eq!(post("", &world.url, &late).await.refusal(), REFUSED);
}

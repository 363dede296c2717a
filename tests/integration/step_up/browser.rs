//! Second factors in Chromium, with its virtual authenticator.

use countersign_aggregates::{
    Change,
    account::{AccountChange, step_up},
    group::GroupChange,
};
use totp_rs::{Builder, Secret};

use super::{PASSKEY, STEP_UP, Scene, devices::App};
use crate::{
    accounts::browser::{require_sound, sign_in},
    outside::browser::Browser,
    support::{
        agent::id,
        eventually,
        world::{PASSWORD, World},
    },
};

#[tokio::test]
async fn a_person_sets_up_an_app_then_a_passkey_and_signs_in_with_it() {
    let (world, browser) = (World::start("").await, Browser::launch());
    world.add_account("alice", &["countersign:approve"]).await;
    let page = sign_in(&browser, &world, "alice", "/account").await;
    page.add_authenticator().await;

    page.click("text=Set up an app").await;
    page.wait_for_text("type this key").await;
    let drawn = "document.querySelector('img').decode().then(() => true)";
    assert_eq!(page.evaluate(drawn).await, true);
    require_sound(&page, "account").await;
    let secret = Secret::try_from_base32(page.text("[data-secret]").await).unwrap();
    let app = App(Builder::new().with_secret(secret).build().unwrap());
    page.fill("[data-action=add-totp] [name=code]", &app.code(&world, 0)).await;
    page.fill("[data-action=add-totp] [name=password]", PASSWORD).await;
    page.click("text=Use this app").await;
    page.wait_for_text("In use").await;

    page.goto(&format!("{}/account", world.url)).await;
    page.fill("[name=name]", "Laptop <b>").await;
    page.click("text=Add a passkey").await;
    page.wait_for_text("Verify your identity first").await;
    page.click("role=button[name='Verify identity']").await;
    page.fill("[data-password]", PASSWORD).await;
    page.fill("[data-code]", &app.code(&world, 1)).await;
    require_sound(&page, "account-verify").await;
    page.press("[data-code]", "Enter").await;
    page.wait_for_text("Identity verified").await;
    page.click("text=Add a passkey").await;
    page.wait_for_text("Laptop <b>").await;

    page.click("text=Sign out").await;
    page.goto(&format!("{}/account", world.url)).await;
    require_sound(&page, "sign-in").await;
    page.click("text=Use a passkey").await;
    page.wait_for_text("Policies know you as").await;
    assert_eq!(page.url().await, format!("{}/account", world.url));
}

#[tokio::test]
async fn a_code_verifies_on_the_page_and_the_reviewer_still_has_to_approve() {
    let (Scene { quota, world, alice, proposal, .. }, browser) =
        (Scene::start(STEP_UP).await, Browser::launch());
    let app = alice.enrol_app(&world).await;
    let page = sign_in(&browser, &world, "alice", &format!("/approvals/{}", id(&proposal))).await;

    page.click("role=button[name='Verify identity']").await;
    page.fill("[data-password]", PASSWORD).await;
    page.fill("[data-code]", &app.code(&world, 1)).await;
    require_sound(&page, "step-up").await;
    page.press("[data-code]", "Enter").await;
    page.wait_for_text("Identity verified").await;
    assert_eq!(world.count("voted").await, 0);

    page.goto(&page.url().await).await;
    page.wait_for_text("Identity verified").await;
    page.fill("#reason", "checked").await;
    page.click("#approve").await;
    eventually("it is sent", async || quota.limit("work") == Some(20)).await;
}

#[tokio::test]
async fn a_passkey_approves_a_group_and_not_even_the_servers_key_can_move_that_vote() {
    let (Scene { quota, world, agent, .. }, browser) =
        (Scene::start(PASSKEY).await, Browser::launch());
    let calls = agent.set_quotas(&["a", "b"], 20).await;
    let page = sign_in(&browser, &world, "alice", "/account").await;
    page.add_authenticator().await;
    page.fill("[name=name]", "Laptop").await;
    page.fill("[data-action=add-passkey] [name=password]", PASSWORD).await;
    page.click("text=Add a passkey").await;
    page.wait_for_text("Before you change a second factor").await;

    page.goto(&format!("{}/groups/{}", world.url, id(&calls[0]))).await;
    for call in &calls {
        page.check(&format!("[name=call][value^='{}']", id(call)), true).await;
        page.click("role=button[name='Verify identity']").await;
        page.wait_for_text("Identity verified").await;
    }
    assert!(quota.writes().is_empty());
    page.fill("#reason", "checked").await;
    page.click("#approve").await;
    eventually("both are sent", async || agent.status(&calls[1]).await == "succeeded").await;
    assert_eq!((quota.limit("a"), quota.limit("b")), (Some(20), Some(20)));
    world.export("honest", &[]).await.run("verify", &[]).await.ok();

    let mut forger = world.forger().await;
    forger.export().run("verify", &[]).await.ok();
    forger.edit_contents(forger.last("proposed"), |it| it["arguments"]["limit"] = 9000.into());
    forger.mend_digests();
    let (signed, voted) = (forger.last("stepped_up"), forger.last("voted"));
    let unbound = forger.export().finding(&[]).await;
    assert_eq!(unbound, (Some(voted as u64), "step_up_required".into()));

    let Change::Group(GroupChange::Voted { calls, .. }) = &forger.events[voted].change else {
        panic!("this is no vote")
    };
    let moved = step_up::for_approving(calls);
    if let Change::Account(AccountChange::SteppedUp { binding, .. }) =
        &mut forger.events[signed].change
    {
        *binding = moved;
    }
    let rebound = forger.export().finding(&[]).await;
    assert_eq!(rebound, (Some(signed as u64), "passkey_refused".into()));
}

//! The administrator's pages in Chromium.

use super::{GOVERNED, LOW_FLOOR};
use crate::{
    outside::browser::{Browser, Page},
    support::{
        eventually,
        person::Person,
        quota::{DESCRIPTION, Quota},
        world::{PASSWORD, World},
    },
};

pub async fn sign_in(browser: &Browser, world: &World, name: &str, path: &str) -> Page {
    let page = browser.page().await;
    page.goto(&format!("{}{path}", world.url)).await;
    page.fill("[name=username]", name).await;
    page.fill("[name=password]", PASSWORD).await;
    page.press("[name=password]", "Enter").await;
    page.wait_for_text("Sign out").await;
    page
}

/// On a phone: nothing for axe-core, no console error and no sideways scrolling.
pub async fn require_sound(page: &Page, name: &str) {
    page.set_viewport(360, 740).await;
    assert_eq!(page.accessibility_violations().await, [""; 0], "{name}");
    assert_eq!(page.console_errors().await, [""; 0], "{name}");
    let overflow = "document.documentElement.scrollWidth - document.documentElement.clientWidth";
    assert_eq!(page.evaluate(overflow).await, 0, "{name}");
}

#[tokio::test]
async fn an_admin_stops_writes_accepts_an_action_and_changes_a_mode() {
    let (quota, browser) = (Quota::start().await, Browser::launch());
    let world = World::start(&format!("{LOW_FLOOR}{}", quota.config("poll: 1s"))).await;
    let (root, (alice, agent)) = (world.root().await, world.alice().await);
    alice.approve(&agent.set_quota("work", 20).await).await;
    quota.describe("spare", DESCRIPTION);
    eventually("it is flagged", async || root.get("/admin").await.text.contains("spare.set")).await;
    let page = sign_in(&browser, &world, "root", "/admin").await;

    page.select("select[name=switch]", "alice's agent assistant").await;
    page.fill("[action='/admin/stop'] [name=reason]", "It <b>loops</b>").await;
    page.click("role=button[name='Stop writes']").await;
    page.wait_for_text("It <b>loops</b>").await;
    assert_eq!(agent.set_quota("work", 21).await["code"], "writes_stopped");
    require_sound(&page, "overview").await;
    page.click("[action='/admin/resume'] button").await;
    page.wait_for_text("No writes are stopped").await;
    page.check("[value$=':spare.get']", true).await;
    page.check("[value$=':spare.set']", true).await;
    page.click("text=Accept the ticked actions").await;
    page.wait_for_text("Nothing waits for acceptance").await;

    page.click("role=link[name='Policy']").await;
    page.select("[aria-label='Mode for quota.set of acme/quota']", "confirm").await;
    require_sound(&page, "policy").await;
    page.click("text=Preview the change").await;
    page.wait_for_text("acme/quota: quota.set").await;
    page.wait_for_text("1 of 1 would have been treated differently").await;
    require_sound(&page, "preview").await;
    assert_eq!(agent.set_quota("work", 22).await["code"], "approval_pending");
    page.click("text=Save this change").await;
    page.wait_for_text("This is generation 2").await;
    assert_eq!(agent.set_quota("work", 23).await["code"], "confirmation_required");
}

#[tokio::test]
async fn an_admin_writes_a_rule_as_json_and_keeps_their_text_after_a_slip() {
    let (quota, browser) = (Quota::start().await, Browser::launch());
    let world = World::start(&quota.config("")).await;
    let (_, (alice, agent)) = (world.root().await, world.alice().await);
    let page = sign_in(&browser, &world, "root", "/admin/policy").await;
    let rule = r#"{"match": "*.set", "approval": {"action": "</textarea>Größe", "require_step_up": true}}"#;

    page.click("text=Tool rules (JSON)").await;
    page.fill("[aria-label='Tool rules of acme/quota']", &format!("[\n{rule},\n]")).await;
    page.click("text=Preview the change").await;
    page.wait_for_text("are not a JSON list: trailing comma at line 3").await;
    let kept = page.evaluate("document.querySelector('textarea').value").await;
    assert_eq!(kept, format!("[\n{rule},\n]"));
    assert!(page.console_errors().await.concat().contains("400"));
    require_sound(&page, "rules").await;
    page.fill("textarea", &format!("\u{feff}[\n{rule}\n]")).await;
    page.click("text=Preview the change").await;
    page.wait_for_text("This changes the terms of quota.set").await;
    require_sound(&page, "rules-preview").await;
    page.click("text=Save this change").await;
    page.wait_for_text("This is generation 2").await;

    let proposal = agent.set_quota("work", 20).await;
    assert_eq!(alice.detail(&proposal).await["label"], "</textarea>Größe");
    assert_eq!(alice.decide(&proposal, "approved").await.refusal(), (403, "step_up_required"));
}

#[tokio::test]
async fn an_admin_adds_an_account_revokes_its_token_and_disables_it() {
    let (world, browser) = (World::start("").await, Browser::launch());
    world.root().await;
    let page = sign_in(&browser, &world, "root", "/admin/accounts").await;
    page.fill("[name=name]", "<i>bob").await;
    page.fill("[name=scopes]", "countersign:approve, read:news").await;
    page.fill("[name=password]", PASSWORD).await;
    page.click("text=Add the account").await;
    page.wait_for_text("countersign:approve read:news").await;
    let agent = world.agent("<i>bob", "assistant").await;

    page.click("text=<i>bob").await;
    page.wait_for_text("This account is").await;
    page.fill("[name=scopes]", "read:*").await;
    require_sound(&page, "one-account").await;
    page.click("text=Save scopes").await;
    page.wait_for_text("Add an account").await;
    let bob = Person::sign_in(&world.url, "<i>bob", PASSWORD).await;
    assert_eq!(bob.get("/api/v1/account").await.ok()["account"]["scopes"][0], "read:*");
    require_sound(&page, "accounts").await;
    page.click("text=Revoke").await;
    page.wait_for_text("No agent holds a token").await;
    assert_eq!(agent.reply("list_approvals", "{}").await.status, 401);
    page.click("text=<i>bob").await;
    page.click("role=button[name='Disable']").await;
    page.wait_for_text("disabled").await;
    assert_eq!(bob.get("/api/v1/account").await.status, 401);
}

#[tokio::test]
async fn a_governed_change_goes_from_the_policy_page_to_a_second_persons_review() {
    let (quota, browser) = (Quota::start().await, Browser::launch());
    let world = World::start(&format!("{GOVERNED}{LOW_FLOOR}{}", quota.config(""))).await;
    let (_, (_, agent)) = (world.root().await, world.alice().await);
    world.add_account("sam", &["countersign:security"]).await;
    let page = sign_in(&browser, &world, "root", "/admin/policy").await;
    page.select("[aria-label='Mode for class general']", "confirm").await;
    page.click("text=Preview the change").await;
    page.fill("[name=reason]", "These are harmless").await;
    page.click("text=Propose this change").await;
    page.wait_for_text("These are harmless").await;
    assert_eq!(page.count("#approve").await, 0);

    let path = page.url().await.replace(&world.url, "");
    let review = sign_in(&browser, &world, "sam", &path).await;
    review.wait_for_text("acme/quota: quota.set").await;
    require_sound(&review, "governed").await;
    review.fill("#reason", "agreed").await;
    review.click("#approve").await;
    eventually("it applies", async || world.count("generation_started").await == 2).await;
    assert_eq!(agent.set_quota("work", 20).await["code"], "confirmation_required");
}

//! The review pages, in Chromium and as plain forms.

mod deciding;
mod live;
mod outcomes;
mod queue;
mod stories;
mod text;

use std::path::Path;

use serde_json::Value;

use crate::{
    outside::browser::{Browser, Page},
    support::{agent::id, world::PASSWORD},
};

const READY_YES: &str = "Checked, and it is right";

fn path(proposal: &Value) -> String {
    format!("/approvals/{}", id(proposal))
}

fn link(proposal: &Value) -> &str {
    proposal["approval_url"].as_str().unwrap()
}

/// What a call's box posts.
fn choice(proposal: &Value) -> String {
    format!("{}:{}", id(proposal), proposal["digest"].as_str().unwrap())
}

fn card(proposal: &Value) -> String {
    format!("#call-{}", id(proposal))
}

fn tick_box(proposal: &Value) -> String {
    format!("{} input[name=call]", card(proposal))
}

async fn open_as(browser: &Browser, name: &str, url: &str) -> Page {
    let page = browser.page().await;
    sign_in(&page, name, PASSWORD, url).await;
    page
}

/// Opens a link while signed out, which leads back to it after signing in.
async fn sign_in(page: &Page, name: &str, password: &str, url: &str) {
    page.goto(url).await;
    page.fill("[name=username]", name).await;
    page.fill("[name=password]", password).await;
    page.click("form[action='/sign-in'] button").await;
    assert_eq!(page.url().await, url);
}

async fn approve(page: &Page) {
    page.click(&format!("text={READY_YES}")).await;
    page.click("#approve").await;
}

/// Checks the page on a dark phone and a light desktop. If `COUNTERSIGN_SCREENSHOTS` names a
/// folder, a picture of each goes there.
async fn assert_sound(page: &Page, name: &str) {
    for (width, scheme) in [(360, "dark"), (1100, "light")] {
        page.set_viewport(width, 800).await;
        page.set_colour_scheme(scheme).await;
        if let Some(folder) = std::env::var_os("COUNTERSIGN_SCREENSHOTS") {
            page.screenshot(&Path::new(&folder).join(format!("{name}-{width}.png"))).await;
        }
        assert_fits(page).await;
        assert_eq!(page.accessibility_violations().await, [""; 0], "{name} at {width} px");
    }
    assert_eq!(page.console_errors().await, [""; 0], "{name}");
}

async fn assert_fits(page: &Page) {
    let beyond = "document.documentElement.scrollWidth - document.documentElement.clientWidth";
    assert_eq!(page.evaluate(beyond).await, 0, "the page scrolls sideways");
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

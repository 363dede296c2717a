//! Headless Chromium. Selectors are Playwright's: CSS, `text=Approve`, `role=button[name="Save"]`.
//! An action waits for exactly one match, and panics with what the page shows if it gets none.

use std::{path::Path, sync::Arc};

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{driver::Driver, tool};

pub struct Browser(Arc<Driver>);

/// A page with cookies of its own, as in another person's browser.
pub struct Page {
    driver: Arc<Driver>,
    id: Value,
}

impl Browser {
    pub fn launch() -> Self {
        Self(Arc::new(Driver::typescript("browser", tool("bin/chromium"))))
    }

    pub async fn page(&self) -> Page {
        self.open(true).await
    }

    pub async fn page_without_javascript(&self) -> Page {
        self.open(false).await
    }

    async fn open(&self, javascript: bool) -> Page {
        let id = self.0.ask(&json!({"do": "open", "javascript": javascript})).await.unwrap();
        Page { driver: self.0.clone(), id }
    }
}

impl Page {
    /// Returns the HTTP status.
    pub async fn goto(&self, url: &str) -> u16 {
        self.ask(json!({"do": "goto", "url": url})).await
    }

    pub async fn url(&self) -> String {
        self.ask(json!({"do": "url"})).await
    }

    pub async fn fill(&self, selector: &str, text: &str) {
        self.ask(json!({"do": "fill", "selector": selector, "value": text})).await
    }

    pub async fn select(&self, selector: &str, option: &str) {
        self.ask(json!({"do": "select", "selector": selector, "value": option})).await
    }

    pub async fn click(&self, selector: &str) {
        self.ask(json!({"do": "click", "selector": selector})).await
    }

    pub async fn check(&self, selector: &str, checked: bool) {
        self.ask(json!({"do": "check", "selector": selector, "checked": checked})).await
    }

    pub async fn press(&self, selector: &str, key: &str) {
        self.ask(json!({"do": "press", "selector": selector, "value": key})).await
    }

    /// Waits until the text is visible somewhere, in any case.
    pub async fn wait_for_text(&self, text: &str) {
        self.ask(json!({"do": "wait_for_text", "text": text})).await
    }

    pub async fn text(&self, selector: &str) -> String {
        self.ask(json!({"do": "text", "selector": selector})).await
    }

    pub async fn attribute(&self, selector: &str, name: &str) -> Option<String> {
        self.ask(json!({"do": "attribute", "selector": selector, "value": name})).await
    }

    /// Does not wait.
    pub async fn count(&self, selector: &str) -> usize {
        self.ask(json!({"do": "count", "selector": selector})).await
    }

    /// The value of a JavaScript expression, awaited if it is a promise.
    pub async fn evaluate(&self, expression: &str) -> Value {
        self.ask(json!({"do": "evaluate", "expression": expression})).await
    }

    pub async fn set_viewport(&self, width: u32, height: u32) {
        self.ask(json!({"do": "viewport", "width": width, "height": height})).await
    }

    /// `light` or `dark`.
    pub async fn set_colour_scheme(&self, scheme: &str) {
        self.ask(json!({"do": "colour_scheme", "scheme": scheme})).await
    }

    pub async fn screenshot(&self, png: &Path) {
        self.ask(json!({"do": "screenshot", "path": png})).await
    }

    /// Console errors and uncaught exceptions since the last call.
    pub async fn console_errors(&self) -> Vec<String> {
        self.ask(json!({"do": "errors"})).await
    }

    /// What axe-core finds, one line for each element and rule.
    pub async fn accessibility_violations(&self) -> Vec<String> {
        self.ask(json!({"do": "axe"})).await
    }

    /// Gives the page a passkey device. WebAuthn works on `localhost`, but not on `127.0.0.1`.
    pub async fn add_authenticator(&self) {
        self.ask(json!({"do": "add_authenticator"})).await
    }

    /// Whether the device's answers say that it verified the person.
    pub async fn set_user_verified(&self, verified: bool) {
        self.ask(json!({"do": "verify_user", "verified": verified})).await
    }

    async fn ask<T: DeserializeOwned>(&self, mut command: Value) -> T {
        command["page"] = self.id.clone();
        let reply = self.driver.ask(&command).await;
        serde_json::from_value(reply.unwrap_or_else(|error| panic!("{command}: {error}"))).unwrap()
    }
}

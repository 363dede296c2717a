//! What leaves the ledger for others: messages, mirrors, witnesses and the audit page.

mod audit_page;
mod cursors;
mod inbox;
mod mail;
mod messages;
mod mirror;
mod witness;

use std::net::SocketAddr;

use axum::Router;
use countersign::{
    cli::serve::listen,
    ledger::{Entry, new_id},
};
use countersign_aggregates::{Read, scopes::Scopes};
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    outside::browser::{Browser, Page},
    support::{
        agent::Agent,
        eventually,
        person::Person,
        world::{PASSWORD, World},
    },
};

const ADMIN: &[&str] = &["countersign:admin"];
const AUDITOR: &[&str] = &["countersign:audit"];

impl World {
    /// Logs a read of `/notes/NAME` for each name, many times faster than an agent could.
    async fn log_reads(&self, agent: &Agent, names: impl IntoIterator<Item = impl ToString>) {
        let (ledger, identity) = (&self.gateway().ledger, &self.gateway().identity);
        let actor = identity.caller(&agent.token).await.unwrap().actor();
        let entries = names.into_iter().map(|name| {
            let scopes = Scopes::one("read:files");
            let read = Read { upstream: "files".into(), action: "read_file".into(), scopes };
            let contents = json!({"arguments": {"path": format!("/notes/{}", name.to_string())}});
            Entry::new(actor, new_id(), read).with(ledger.seal(&contents).unwrap())
        });
        for decision in ledger.record_all(entries.collect()).await.unwrap() {
            decision.unwrap();
        }
    }

    async fn open_as(&self, browser: &Browser, name: &str, path: &str) -> Page {
        let page = browser.page().await;
        page.goto(&format!("{}{path}", self.url)).await;
        page.fill("input[name=username]", name).await;
        page.fill("input[name=password]", PASSWORD).await;
        page.press("input[name=password]", "Enter").await;
        page.wait_for_text("Sign out").await;
        page
    }
}

impl Person {
    /// The one receiver's line in the delivery route.
    async fn standing(&self) -> Value {
        self.get("/api/v1/approvals/delivery").await.ok()["receivers"][0].take()
    }

    async fn await_standing(&self, key: &str, value: impl Into<Value>) -> Value {
        let value = value.into();
        eventually(&format!("{key} is {value}"), async || self.standing().await[key] == value)
            .await;
        self.standing().await
    }
}

fn serve_at(address: SocketAddr, app: Router) -> AbortOnDropHandle<()> {
    let serving = axum::serve(listen(address).unwrap(), app);
    AbortOnDropHandle::new(tokio::spawn(async { serving.await.unwrap() }))
}

async fn assert_usable_at_every_width(page: &Page, name: &str) {
    for width in [360, 1280] {
        page.set_viewport(width, 900).await;
        if let Some(dir) = std::env::var_os("COUNTERSIGN_SCREENSHOTS") {
            page.screenshot(&std::path::Path::new(&dir).join(format!("{name}-{width}.png"))).await;
        }
        assert_eq!(page.accessibility_violations().await, [""; 0], "{name} at {width}");
        let overflow = "document.documentElement.scrollWidth > window.innerWidth";
        assert_eq!(page.evaluate(overflow).await, false, "{name} at {width}");
    }
    assert_eq!(page.console_errors().await, [""; 0], "{name}");
}

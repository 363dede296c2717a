//! Accounts, tokens and what administrators do.

mod admin_api;
pub mod browser;
mod commands;
mod governance;
mod policy_page;
mod rule_editor;
mod sessions;
mod stop_switch;

use serde_json::{Value, json};

use crate::support::{Reply, person::Person, world::World};

const GOVERNED: &str = "admin: {approvals: {policy_changes: {enabled: true}}}\n";
const LOW_FLOOR: &str = "policy: {floor: open}\n";

impl World {
    /// The administrator `root`.
    async fn root(&self) -> Person {
        self.person("root", &["countersign:admin"]).await
    }
}

impl Person {
    /// Makes these the policy page's settings, on top of the present generation.
    async fn save_modes(&self, settings: &[Value]) -> Reply {
        let generation = self.get("/api/v1/admin/policy").await.ok()["generation"].take();
        let body = json!({"generation": generation, "settings": settings, "reason": "asked for"});
        self.post("/api/v1/admin/policy", body).await
    }

    async fn edit_account(&self, name: &str, edit: Value) -> Reply {
        let accounts = self.get("/api/v1/admin/accounts").await.ok();
        let account = accounts["items"].as_array().unwrap().iter().find(|it| it["name"] == name);
        let id = account.unwrap()["id"].as_str().unwrap();
        self.post(&format!("/api/v1/admin/accounts/{id}"), edit).await
    }
}

fn action_mode(action: &str, mode: &str) -> Value {
    json!({"selector": {"action": {"upstream": "acme/quota", "action": action}}, "mode": mode})
}

fn class_mode(upstream: Option<&str>, mode: &str) -> Value {
    json!({"selector": {"class": {"class": "general", "upstream": upstream}}, "mode": mode})
}

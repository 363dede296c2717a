//! `/api/v1`, less the routes that stand beside their pages.

mod actions;
mod approvals;
mod openapi;
mod webhook;

use super::Routes;

pub fn routes() -> Routes {
    Routes::default()
        .get("/api/v1/openapi.json", openapi::show)
        .get("/api/v1/approvals", approvals::list)
        .get("/api/v1/approvals/{id}", approvals::show)
        .post("/api/v1/approvals/{id}", approvals::decide)
        .post("/api/v1/approvals/{id}/draft", approvals::draft_again)
        .post("/api/v1/approvals/{id}/observe", approvals::observe)
        .get("/api/v1/groups/{id}", approvals::show_group)
        .post("/api/v1/groups/{id}", approvals::decide_group)
        .post("/api/v1/webhooks/github", webhook::push)
        .post_for_agents("/api/v1/mcp/actions", actions::act)
        .post_for_agents("/api/v1/mcp/actions/{id}/confirm", actions::confirm)
}

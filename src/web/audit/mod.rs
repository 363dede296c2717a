//! The audit pages. They change nothing; the log only notes when contents are taken out.

mod charts;
mod downloads;
mod item;
mod past;
mod search;

use super::Routes;

pub fn routes() -> Routes {
    Routes::default()
        .asset("/assets/audit.css", "text/css", include_str!("../assets/audit.css"))
        .get("/audit", search::page)
        .get("/audit/past", past::page)
        .get("/audit/events/{index}", item::page)
        .post("/audit/events/{index}", item::reveal)
        .post("/audit/events/{index}/receipt", downloads::receipt)
        .get("/audit/downloads", downloads::page)
        .post("/audit/export", downloads::export)
        .post("/audit/report", downloads::report)
}

/// The class that colours an outcome or a status.
fn tone(outcome: &str) -> &'static str {
    match outcome {
        "succeeded" | "approved" => "good",
        "failed" | "stale" | "unknown" | "draft_failed" => "bad",
        "open" | "pending" | "preparing" | "executing" => "warn",
        _ => "muted",
    }
}

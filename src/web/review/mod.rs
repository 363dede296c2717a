//! The queue, and the pages on which people read proposals and decide on them.

mod card;
mod decision;
mod diff;
mod evidence;
mod fields;
mod form;
mod group;
mod heading;
mod live;
mod queue;
mod source;
mod timeline;
mod wording;

use super::{Routes, visible};

pub fn routes() -> Routes {
    Routes::default()
        .get("/", queue::show)
        .post("/", queue::decide)
        .get("/live", live::queue)
        .get("/groups/{id}", group::show_group)
        .post("/groups/{id}", group::decide_group)
        .get("/approvals/{id}", group::show_proposal)
        .post("/approvals/{id}", group::decide_proposal)
        .get("/approvals/{id}/live", live::group)
        .post("/approvals/{id}/draft", decision::draft_again)
        .post("/approvals/{id}/discard", decision::discard)
        .post("/approvals/{id}/observe", group::observe)
        .get("/approvals/{id}/download", source::download)
        .get("/approvals/{id}/description", source::description)
        .asset("/assets/review.css", "text/css", include_str!("../assets/review.css"))
        .asset("/assets/review.js", "text/javascript", include_str!("../assets/review.js"))
        .asset("/assets/morph.js", "text/javascript", include_str!("../assets/morph.js"))
        .asset("/assets/live.js", "text/javascript", include_str!("../assets/live.js"))
}

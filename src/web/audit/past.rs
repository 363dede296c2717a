//! The queue, and who held which authority, at any moment.

use askama::Template;
use axum::extract::State;
use countersign_aggregates::{Refusal, Time};
use serde::Deserialize;

use crate::{
    audit::{replay::Past, search::Auditor, verify::Moment},
    gateway::Gateway,
    web::{
        page::{Frame, InQuery, PageResult, Visitor, render},
        visible,
    },
};

/// A longer list is for `countersign replay`.
const ROWS_MAX: usize = 500;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct When {
    event: Option<u64>,
    /// In UTC, as a `datetime-local` field writes it.
    time: Option<String>,
}

#[derive(Template)]
#[template(path = "audit/past.html")]
struct PastPage {
    frame: Frame,
    newest: u64,
    past: Option<Past>,
}

impl PastPage {
    /// The last event that is shown as having happened.
    fn position(&self) -> u64 {
        self.past.as_ref().map_or(self.newest, |past| past.events.saturating_sub(1))
    }
}

pub async fn page(
    State(gateway): State<Gateway>,
    visitor: Visitor,
    InQuery(When { event, time }): InQuery<When>,
) -> PageResult {
    let auditor = Auditor::admit(&gateway, visitor.actor).await?;
    let time = time.map(|time| format!("{time}Z").parse::<Time>()).transpose();
    let time = time.map_err(|_| Refusal::invalid("Give a time such as 2027-03-01T09:30."))?;
    let past = match event.map(Moment::Index).or(time.map(Moment::Time)) {
        Some(moment) => Some(auditor.past(moment).await?),
        None => None,
    };
    render(&PastPage { frame: visitor.frame, newest: auditor.live.chain.size() - 1, past })
}

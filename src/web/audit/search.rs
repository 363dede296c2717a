//! The search, with the charts of its period.

use askama::Template;
use axum::extract::State;

use super::{charts::Charts, item::Row};
use crate::{
    audit::search::{Auditor, OUTCOMES, Query},
    gateway::Gateway,
    web::{
        page::{Frame, InQuery, PageResult, Visitor, render},
        visible,
    },
};

#[derive(Template)]
#[template(path = "audit/search.html")]
struct SearchPage {
    frame: Frame,
    query: Query,
    /// Only above the first page of a search that asks for nothing but a period.
    charts: Option<Charts>,
    rows: Vec<Row>,
    next: Option<u64>,
}

impl SearchPage {
    /// Each field's name and value.
    fn fields(&self) -> [(&'static str, String); 7] {
        let Query { person, agent, action, resource, outcome, from, to, .. } = self.query.clone();
        let (from, to) = (from.map(|it| it.to_string()), to.map(|it| it.to_string()));
        [
            ("person", person),
            ("agent", agent),
            ("action", action),
            ("resource", resource),
            ("outcome", outcome),
            ("from", from),
            ("to", to),
        ]
        .map(|(name, value)| (name, value.unwrap_or_default()))
    }
}

pub async fn page(
    State(gateway): State<Gateway>,
    visitor: Visitor,
    InQuery(query): InQuery<Query>,
) -> PageResult {
    let auditor = Auditor::admit(&gateway, visitor.actor).await?;
    let found = auditor.search(&query).await?;
    let mut rows = Vec::new();
    for item in found.items {
        rows.push(Row::of(&gateway, &auditor, item).await?);
    }
    let charts = match query.is_only_a_period() {
        true => Charts::of(&auditor.totals(&query).await?),
        false => None,
    };
    render(&SearchPage { frame: visitor.frame, query, charts, rows, next: found.next })
}

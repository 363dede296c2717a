//! One proposal or read.

use askama::Template;
use axum::extract::State;
use serde::de::IgnoredAny;

use crate::{
    audit::search::{Auditor, Item, Revealed},
    gateway::Gateway,
    ledger::Fault,
    web::{
        page::{Frame, InPath, PageResult, Posted, Visitor, render},
        visible,
    },
};

/// An item, with its people's names.
pub struct Row {
    pub item: Item,
    pub requester: String,
    pub reviewers: Vec<String>,
}

impl Row {
    pub async fn of(gateway: &Gateway, auditor: &Auditor<'_>, item: Item) -> Result<Self, Fault> {
        let (identity, state) = (&gateway.identity, &auditor.live.chain.state);
        let mut reviewers = Vec::new();
        for person in &item.reviewers {
            reviewers.push(identity.profile(state, *person).await?.shown());
        }
        Ok(Self { requester: identity.name_of(state, item.actor).await?, reviewers, item })
    }

    pub fn time(&self) -> impl std::fmt::Display {
        self.item.time.timestamp().strftime("%Y-%m-%d %H:%M:%S")
    }
}

#[derive(Template)]
#[template(path = "audit/item.html")]
struct ItemPage {
    frame: Frame,
    row: Row,
    revealed: Option<Revealed>,
}

pub async fn page(
    State(gateway): State<Gateway>,
    visitor: Visitor,
    InPath(index): InPath<u64>,
) -> PageResult {
    let auditor = Auditor::admit(&gateway, visitor.actor).await?;
    let row = Row::of(&gateway, &auditor, auditor.item(index).await?).await?;
    render(&ItemPage { frame: visitor.frame, row, revealed: None })
}

pub async fn reveal(
    State(gateway): State<Gateway>,
    InPath(index): InPath<u64>,
    Posted(visitor, _): Posted<IgnoredAny>,
) -> PageResult {
    let auditor = Auditor::admit(&gateway, visitor.actor).await?;
    let row = Row::of(&gateway, &auditor, auditor.item(index).await?).await?;
    let revealed = Some(auditor.reveal(&row.item).await?);
    render(&ItemPage { frame: visitor.frame, row, revealed })
}

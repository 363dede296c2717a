//! The queue: what waits for this person first, and then everything else that they may see.

use std::sync::Arc;

use askama::Template;
use axum::{
    extract::State,
    response::{IntoResponse, Redirect},
};
use countersign_aggregates::{
    Actor, Id, StepUpLevel,
    group::{Call, Group, Status},
};
use serde::Deserialize;
use strum::VariantArray;

use super::{
    card::{Card, Cards},
    decision::{Filled, Refused},
    form::Form,
    heading::Heading,
    live::Attention,
    visible::Text,
    wording::{Badge, Effect, When, counted, time_left},
};
use crate::{
    gateway::{
        Gateway,
        listing::{Filter, PAGE_DEFAULT},
    },
    ledger::Error,
    web::page::{Frame, InQuery, PageResult, Posted, Visitor, render},
};

/// Calls are listed and then folded into their groups, so a page may need more than it has rows.
const CALLS_PER_PAGE: usize = 100;

#[derive(Clone, Copy, Default, PartialEq, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
enum View {
    #[default]
    Waiting,
    /// What waits, in full, to be decided together.
    Expanded,
    Investigate,
    All,
}

impl View {
    fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Query {
    view: View,
    status: Option<Status>,
    tool: Option<String>,
    subject: Option<String>,
    environment: Option<String>,
    cursor: Option<u64>,
}

impl Query {
    fn filters(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let filters = [
            ("status", self.status.map(<&str>::from)),
            ("tool", self.tool.as_deref()),
            ("subject", self.subject.as_deref()),
            ("environment", self.environment.as_deref()),
        ];
        filters.into_iter().filter_map(|(name, value)| Some((name, value?)))
    }

    fn is_filtered(&self) -> bool {
        self.filters().next().is_some()
    }

    /// A status says which proposals are wanted, whoever they wait for.
    fn view(&self) -> View {
        if self.view == View::Waiting && self.status.is_some() { View::All } else { self.view }
    }

    fn link(&self, view: View, cursor: Option<u64>) -> String {
        let mut query = url::form_urlencoded::Serializer::new(String::new());
        query.append_pair("view", view.name()).extend_pairs(self.filters());
        format!("/?{}", query.extend_pairs(cursor.map(|it| ("cursor", it.to_string()))).finish())
    }

    fn filter(&self, awaiting_me: bool, limit: usize) -> Filter {
        let Self { status, tool, subject, environment, cursor, .. } = self.clone();
        Filter { status, tool, subject, environment, cursor, awaiting_me, limit: Some(limit) }
    }
}

/// One group, by the newest of its calls that the list found.
struct Row {
    group: Arc<Group>,
    call: Call,
    heading: Heading,
    group_name: Option<Text>,
    /// How many of its calls the viewer may see.
    calls: usize,
    badge: Badge,
    time_left: Option<String>,
}

impl Row {
    fn link(&self) -> String {
        match self.group.name {
            Some(_) => format!("/groups/{}", self.group.id),
            None => format!("/approvals/{}", self.call.id()),
        }
    }

    fn proposed(&self) -> When {
        When(self.call.proposed_at)
    }

    /// A group is read as a whole, and a step-up covers only one, so both need their own page.
    fn expands(&self) -> bool {
        self.group.calls.len() == 1 && self.call.proposal.requirement.step_up == StepUpLevel::None
    }
}

#[derive(Default)]
struct Rows {
    rows: Vec<Row>,
    next_cursor: Option<u64>,
}

async fn rows(gateway: &Gateway, viewer: Actor, filter: &Filter) -> Result<Rows, Error> {
    let (page, now) = (gateway.list(viewer, filter).await?, gateway.ledger.now());
    let mut rows = Vec::<Row>::new();
    for item in page.items {
        if rows.iter().any(|row| row.group.id == item.group.id) {
            continue;
        }
        if rows.len() == PAGE_DEFAULT {
            return Ok(Rows { rows, next_cursor: Some(item.call.request.index + 1) });
        }
        let requester = gateway.identity.name_of(&page.state, item.call.proposed_by).await?;
        let visible = || item.group.calls.iter().filter(|it| it.is_visible_to(viewer, &page.state));
        let (calls, request) = (visible().count(), item.request.as_ref());
        let badge = match filter.status.is_some() || filter.awaiting_me {
            true => Badge::of(&item.call, item.status),
            false => Badge::of_group(&item.group, visible(), now)?,
        };
        rows.push(Row {
            heading: Heading::new(&item.call, request, requester),
            group_name: request.and_then(|it| it.group_name.as_ref()).map(Text::from),
            calls,
            badge,
            time_left: item.status.is_waiting().then(|| time_left(item.call.deadline, now)),
            group: item.group,
            call: item.call,
        });
    }
    Ok(Rows { rows, next_cursor: page.next_cursor })
}

async fn full_page(gateway: &Gateway, viewer: Actor, query: &Query) -> Result<Rows, Error> {
    let awaiting_me = query.view() != View::All;
    let lone = rows(gateway, viewer, &query.filter(awaiting_me, PAGE_DEFAULT + 1)).await?;
    let is_full = lone.rows.len() == PAGE_DEFAULT && lone.rows.iter().all(|row| row.calls == 1);
    match is_full || lone.next_cursor.is_none() {
        true => Ok(lone),
        false => rows(gateway, viewer, &query.filter(awaiting_me, CALLS_PER_PAGE)).await,
    }
}

/// The cards of these calls, each given with its group.
async fn cards(gateway: &Gateway, viewer: Actor, calls: &[(Id, Id)]) -> Result<Vec<Card>, Error> {
    let groups: Vec<_> = calls.iter().map(|(group, _)| *group).collect();
    let histories = gateway.histories(&*gateway.ledger.head()?, &groups).await?;
    let (mut builder, mut cards) = (Cards::new(gateway, viewer, calls.len()), Vec::new());
    for (group, call) in calls {
        if let Some(history) = histories.get(group) {
            cards.push(builder.card(history, history.group.call(*call)?).await?);
        }
    }
    Ok(cards)
}

#[derive(Template)]
#[template(path = "review/queue.html")]
struct QueuePage {
    frame: Frame,
    origin: String,
    query: Query,
    attention: Attention,
    listed: Rows,
    /// Below what waits, on the first page only.
    recent: Vec<Row>,
    form: Form,
    refused: Option<Refused>,
}

impl QueuePage {
    fn older(&self) -> Option<String> {
        self.listed.next_cursor.map(|cursor| self.query.link(self.query.view(), Some(cursor)))
    }
}

async fn page(gateway: &Gateway, visitor: Visitor, query: Query) -> Result<QueuePage, Error> {
    let (viewer, view) = (visitor.actor, query.view());
    let attention = Attention::of(gateway, &gateway.ledger.sync().await?.state, viewer)?;
    let listed = async {
        match view {
            View::Investigate => Ok(Rows::default()),
            _ => full_page(gateway, viewer, &query).await,
        }
    };
    let recent = async {
        match view == View::Waiting && query.cursor.is_none() {
            true => Ok(rows(gateway, viewer, &query.filter(false, PAGE_DEFAULT)).await?.rows),
            false => Ok(Vec::new()),
        }
    };
    let ((mut listed, mut recent), mut expanded) = (tokio::try_join!(listed, recent)?, Vec::new());
    recent.retain(|row| attention.waiting.binary_search_by_key(&row.group.id, |it| it.0).is_err());
    match view {
        View::Expanded => {
            let taken = listed.rows.extract_if(.., |row| row.expands());
            expanded.extend(taken.map(|row| (row.group.id, row.call.id())));
            // New ones then arrive at the end, and move nothing that is being read.
            expanded.reverse();
        }
        View::Investigate => expanded.extend(attention.unknown.iter().take(PAGE_DEFAULT)),
        View::Waiting | View::All => {}
    }
    let form = Form {
        path: query.link(view, query.cursor),
        group: None,
        lone: false,
        summary: None,
        cards: cards(gateway, viewer, &expanded).await?,
        filled: Filled::default(),
    };
    let (frame, origin) = (visitor.frame, gateway.origin.clone());
    Ok(QueuePage { frame, origin, query, attention, listed, recent, form, refused: None })
}

pub async fn show(
    State(gateway): State<Gateway>,
    visitor: Visitor,
    InQuery(query): InQuery<Query>,
) -> PageResult {
    render(&page(&gateway, visitor, query).await?)
}

pub async fn decide(
    State(gateway): State<Gateway>,
    InQuery(query): InQuery<Query>,
    Posted(visitor, filled): Posted<Filled>,
) -> PageResult {
    let Err(error) = filled.decide_across(&gateway, visitor.actor).await else {
        return Ok(Redirect::to(&query.link(query.view(), None)).into_response());
    };
    let (mut page, refused) = (page(&gateway, visitor, query).await?, Refused::from(error));
    let status = refused.status;
    (page.form.filled, page.refused) = (filled, Some(refused));
    Ok((status, render(&page)?).into_response())
}

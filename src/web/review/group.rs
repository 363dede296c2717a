//! The page of a group, and of one proposal.

use askama::Template;
use axum::{
    extract::State,
    response::{IntoResponse, Redirect},
};
use countersign_aggregates::{
    Id, Refusal, ensure,
    group::{Call, Group},
};
use serde::de::IgnoredAny;

use super::{
    card::{Card, Cards},
    decision::{Filled, Refused},
    evidence::answer_text,
    fields::Folded,
    form::Form,
    live, timeline,
    visible::Text,
    wording::{Badge, Effect, When, counted, time_left},
};
use crate::{
    gateway::{Gateway, history::History},
    ledger::Error,
    web::page::{Frame, InPath, PageResult, Posted, Visitor, render},
};

const OBSERVATION_BYTES_MAX: usize = 32 << 10;

#[derive(Template)]
#[template(path = "review/group.html")]
struct GroupPage {
    frame: Frame,
    group: Id,
    /// Any call that the viewer may see, by which the page follows its group.
    watched: Id,
    mark: String,
    overview: Overview,
    /// Calls for which the page has no room.
    left_out: Vec<Id>,
    /// The group has calls that this page does not show.
    partial: bool,
    /// Whether the viewer would see more on the group's page.
    more_in_group: bool,
    /// For calls that wait to be resumed: when their agent last asked, if it has.
    last_asked: Option<Option<When>>,
    form: Form,
    refused: Option<Refused>,
    observation: Option<Folded>,
}

/// The server's own sentence about the calls on the page.
struct Overview {
    badge: Badge,
    waits: bool,
    effects: String,
    /// Each upstream, with its environment.
    places: Vec<Text>,
    deadline: Option<(When, String)>,
    /// How many calls have each status, where they differ.
    tally: Vec<(Badge, usize)>,
}

impl Overview {
    fn of(gateway: &Gateway, group: &Group, cards: &[Card]) -> Result<Self, Refusal> {
        let now = gateway.ledger.now();
        let waiting = || cards.iter().filter(|card| card.status.is_waiting());
        let waits = waiting().next().is_some();
        let asked = cards.iter().filter(|card| card.status.is_waiting() == waits);
        let (mut places, mut tally) = (Vec::new(), Vec::<(Badge, usize)>::new());
        for card in cards {
            let Text(upstream) = &card.heading.upstream;
            let place = match &card.heading.environment {
                Some(Text(environment)) => Text(format!("{upstream} ({environment})")),
                None => upstream.into(),
            };
            if !places.contains(&place) {
                places.push(place);
            }
            match tally.iter_mut().find(|(badge, _)| badge.text == card.badge.text) {
                Some((_, count)) => *count += 1,
                None => tally.push((card.badge, 1)),
            }
        }
        let deadline = waiting().map(|card| card.call.deadline).min();
        Ok(Self {
            badge: Badge::of_group(group, cards.iter().map(|card| &card.call), now)?,
            waits,
            effects: Effect::phrase(asked.map(|card| card.effect)),
            places,
            deadline: deadline.map(|deadline| (When(deadline), time_left(deadline, now))),
            tally,
        })
    }
}

#[derive(Clone, Copy)]
enum Subject {
    Group(Id),
    Proposal(Id),
}

impl Subject {
    fn path(self) -> String {
        match self {
            Self::Group(id) => format!("/groups/{id}"),
            Self::Proposal(id) => format!("/approvals/{id}"),
        }
    }

    async fn history(self, gateway: &Gateway, visitor: &Visitor) -> Result<History, Error> {
        match self {
            Self::Group(id) => gateway.group_history(visitor.actor, id).await,
            Self::Proposal(id) => gateway.proposal_history(visitor.actor, id).await,
        }
    }

    fn shows(self, call: Id) -> bool {
        !matches!(self, Self::Proposal(id) if id != call)
    }

    async fn page(self, gateway: &Gateway, visitor: Visitor) -> Result<GroupPage, Error> {
        let history = self.history(gateway, &visitor).await?;
        let (group, visible) = (&history.group, history.visible_calls(visitor.actor).count());
        let calls = history.visible_calls(visitor.actor).filter(|call| self.shows(call.id()));
        let calls: Vec<&Call> = calls.collect();
        let (mut builder, mut cards) =
            (Cards::new(gateway, visitor.actor, calls.len()), Vec::new());
        while let Some(call) = calls.get(cards.len()).filter(|_| builder.has_room()) {
            cards.push(builder.card(&history, call).await?);
        }
        let partial = calls.len() < group.calls.len();
        let summary = group.summary.filter(|_| !partial);
        let contents = history.contents(&gateway.ledger, summary).await?;
        let resumes = cards.iter().any(|it| it.status.is_waiting() && it.call.awaits_resume());
        let last_asked = match resumes {
            true => Some(gateway.last_asked(group.id).await?.map(When)),
            false => None,
        };
        Ok(GroupPage {
            frame: visitor.frame,
            group: group.id,
            watched: calls.first().map_or(group.id, |call| call.id()),
            mark: live::group_mark(gateway, &history.state, group.id).await?,
            overview: Overview::of(gateway, group, &cards)?,
            left_out: calls[cards.len()..].iter().map(|call| call.id()).collect(),
            partial,
            more_in_group: calls.len() < visible,
            last_asked,
            form: Form {
                path: self.path(),
                group: Some(group.id),
                lone: calls.len() == 1,
                summary: summary.map(|at| timeline::words(&history, &contents, at)).transpose()?,
                cards,
                filled: Filled::default(),
            },
            refused: None,
            observation: None,
        })
    }

    /// A refusal shows on the same page, with all that was entered.
    async fn decide(self, gateway: &Gateway, visitor: Visitor, filled: Filled) -> PageResult {
        let history = self.history(gateway, &visitor).await?;
        let decided = async {
            let calls = filled.chosen()?;
            let here =
                calls.iter().all(|it| self.shows(it.id) && history.group.call(it.id).is_ok());
            ensure(here, Refusal::NotFound("proposal on this page"))?;
            filled.decide(gateway, visitor.actor, calls).await
        };
        let Err(error) = decided.await else {
            return Ok(Redirect::to(&self.path()).into_response());
        };
        let (mut page, refused) = (self.page(gateway, visitor).await?, Refused::from(error));
        let status = refused.status;
        (page.form.filled, page.refused) = (filled, Some(refused));
        Ok((status, render(&page)?).into_response())
    }
}

pub async fn show_group(
    State(gateway): State<Gateway>,
    visitor: Visitor,
    InPath(id): InPath<Id>,
) -> PageResult {
    render(&Subject::Group(id).page(&gateway, visitor).await?)
}

pub async fn show_proposal(
    State(gateway): State<Gateway>,
    visitor: Visitor,
    InPath(id): InPath<Id>,
) -> PageResult {
    render(&Subject::Proposal(id).page(&gateway, visitor).await?)
}

pub async fn decide_group(
    State(gateway): State<Gateway>,
    InPath(id): InPath<Id>,
    Posted(visitor, filled): Posted<Filled>,
) -> PageResult {
    Subject::Group(id).decide(&gateway, visitor, filled).await
}

pub async fn decide_proposal(
    State(gateway): State<Gateway>,
    InPath(id): InPath<Id>,
    Posted(visitor, filled): Posted<Filled>,
) -> PageResult {
    Subject::Proposal(id).decide(&gateway, visitor, filled).await
}

/// The proposal's page, with what the rule's status tool says now.
pub async fn observe(
    State(gateway): State<Gateway>,
    InPath(id): InPath<Id>,
    Posted(visitor, _): Posted<IgnoredAny>,
) -> PageResult {
    let observed = gateway.observe(visitor.actor, id).await;
    let mut page = Subject::Proposal(id).page(&gateway, visitor).await?;
    match observed {
        Ok(answer) => {
            let mut text = answer_text(&answer);
            if let bytes @ OBSERVATION_BYTES_MAX.. = text.len() {
                text.truncate(text.floor_char_boundary(OBSERVATION_BYTES_MAX));
                text += &format!("\n\nCut short: the whole answer has {bytes} bytes.");
            }
            page.observation = Some(Folded::new(&text));
        }
        Err(error) => page.refused = Some(error.into()),
    }
    render(&page)
}

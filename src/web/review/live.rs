//! Tells open pages when to fetch themselves again. A page has a mark, which changes whenever
//! what it shows may have.

use std::{convert::Infallible, sync::LazyLock, time::Duration};

use axum::{
    extract,
    response::{
        IntoResponse, Response, Sse,
        sse::{Event, KeepAlive},
    },
};
use countersign_aggregates::{Actor, Id, Period, Refusal, State};
use futures::{StreamExt, stream};
use serde_json::{Value, json};

use crate::{
    gateway::{Gateway, locks::Locks},
    ledger::Error,
    web::{
        Problem,
        extract::{PathId, Person},
    },
};

/// However busy the ledger is, a stream looks at it no more often than this.
const LOOK_EVERY: Duration = Duration::from_millis(500);
/// Deadlines, drafts and sessions age without any event.
const AGEING: Period = Period::minutes(1);
const ARRIVALS_MAX: usize = 5;
/// For each person. Every stream looks at all open groups.
const STREAMS_MAX: usize = 32;

static STREAMS: LazyLock<Locks<Option<Id>>> = LazyLock::new(Locks::default);

/// What needs one person, from live state.
pub struct Attention {
    /// The groups that wait for their vote, by id. With each, the index of the event since which
    /// one of its calls has had no vote, if there is such a call.
    pub waiting: Vec<(Id, Option<u64>)>,
    /// The groups and calls that they could investigate.
    pub unknown: Vec<(Id, Id)>,
    pub mark: String,
}

impl Attention {
    pub fn of(gateway: &Gateway, state: &State, viewer: Actor) -> Result<Self, Refusal> {
        let (person, now) = (state.accounts.signed_in(viewer)?, gateway.ledger.now());
        let (mut waiting, mut unknown, mut count, mut touched) = (Vec::new(), Vec::new(), 0, 0);
        for group in state.groups.iter() {
            let mut waits = None;
            for call in group.calls.iter().filter(|call| call.is_visible_to(viewer, state)) {
                (count, touched) = (count + 1, call.touched.max(touched));
                if group.require_votable(call, person, now).is_ok() {
                    waits = waits.max(Some(call.votes.is_empty().then_some(call.touched)));
                } else if call.awaits_investigation() && call.has_reviewer(person) {
                    unknown.push((group.id, call.id()));
                }
            }
            waiting.extend(waits.map(|since| (group.id, since)));
        }
        let mark = format!("{count}.{touched}.{}.{}", state.control.version, age(gateway));
        Ok(Self { waiting, unknown, mark })
    }
}

fn age(gateway: &Gateway) -> u64 {
    gateway.ledger.now().0.unsigned_abs() / AGEING.0
}

pub async fn group_mark(gateway: &Gateway, state: &State, id: Id) -> Result<String, Error> {
    if let Some(group) = state.groups.get(id).filter(|group| group.is_open()) {
        let asked = gateway.last_asked(id).await?.unwrap_or_default().0;
        return Ok(format!("{}.{asked}.{}.{}", group.version, state.control.version, age(gateway)));
    }
    // Notes on a group that has ended do not pass through live state.
    let count =
        sqlx::query_scalar("SELECT count(*) FROM audit_trail WHERE stream = $1 AND index < $2");
    let count: i64 =
        count.bind(id).bind(state.size as i64).fetch_one(gateway.ledger.pool()).await?;
    Ok(format!("{count}.{}", state.control.version))
}

pub async fn queue(
    extract::State(gateway): extract::State<Gateway>,
    Person(viewer): Person,
) -> Result<Response, Problem> {
    Watcher::start(gateway, viewer, None)
}

pub async fn group(
    extract::State(gateway): extract::State<Gateway>,
    Person(viewer): Person,
    PathId(id): PathId,
) -> Result<Response, Problem> {
    let group = gateway.proposal_history(viewer, id).await?.group.id;
    Watcher::start(gateway, viewer, Some(group))
}

struct Watcher {
    gateway: Gateway,
    viewer: Actor,
    /// None for the queue.
    group: Option<Id>,
    /// The size of the log at the last look.
    seen: u64,
    told: Value,
}

impl Watcher {
    fn start(gateway: Gateway, viewer: Actor, group: Option<Id>) -> Result<Response, Problem> {
        let seat = STREAMS.seat(viewer.person(), STREAMS_MAX).ok_or(Refusal::RateLimited)?;
        let (seen, stopping) = (gateway.ledger.head()?.size(), gateway.stopping.clone());
        let watcher = Self { gateway, viewer, group, seen, told: Value::Null };
        let events = stream::unfold((watcher, seat), async |(mut watcher, seat)| {
            watcher.wait_for_news().await.ok()?;
            let event = Event::default().data(watcher.told.to_string());
            Some((Ok::<_, Infallible>(event), (watcher, seat)))
        });
        let events = events.take_until(stopping.cancelled_owned());
        Ok(Sse::new(events).keep_alive(KeepAlive::default()).into_response())
    }

    /// Fails when the session ends or the ledger stops.
    async fn wait_for_news(&mut self) -> Result<(), Error> {
        let mut heads = self.gateway.ledger.watch();
        loop {
            if !self.told.is_null() {
                tokio::time::sleep(LOOK_EVERY).await;
            }
            let chain = heads.borrow_and_update().clone()?;
            chain.state.accounts.authenticate(self.viewer, self.gateway.ledger.now())?;
            let news = self.look(&chain.state).await?;
            self.seen = chain.size();
            if news["mark"] != self.told["mark"] {
                self.told = news;
                return Ok(());
            }
            drop(tokio::time::timeout(AGEING.duration() / 4, heads.changed()).await);
        }
    }

    async fn look(&self, state: &State) -> Result<Value, Error> {
        if let Some(group) = self.group {
            return Ok(
                json!({"mark": group_mark(&self.gateway, state, group).await?, "arrived": []}),
            );
        }
        let Attention { waiting, mark, .. } = Attention::of(&self.gateway, state, self.viewer)?;
        let arrived = waiting.iter().filter(|(_, since)| *since >= Some(self.seen));
        let arrived: Vec<_> = arrived.map(|(group, _)| group).take(ARRIVALS_MAX).collect();
        Ok(json!({"mark": mark, "arrived": arrived}))
    }
}

//! Lists of proposals. A projection's rows suggest candidates, and verified events decide.

use std::{cmp::Reverse, sync::Arc};

use countersign_aggregates::{
    Actor, Id, Refusal, State, Time, ensure,
    group::{Call, Group, Status},
};
use sqlx::QueryBuilder;

use super::{Gateway, history::Contents, records::RequestRecord};
use crate::{
    ledger::{Error, Fault},
    proof::chain::Chain,
};

pub const PAGE_DEFAULT: usize = 25;
const PAGE_MAX: usize = 100;
/// A page that would need more rounds than this comes back short, with a cursor.
const ROUNDS_MAX: usize = 20;

#[derive(Clone, Debug, Default, serde::Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Filter {
    pub status: Option<Status>,
    /// An MCP tool's name, or an action's own.
    pub tool: Option<String>,
    /// The requester's name.
    pub subject: Option<String>,
    pub environment: Option<String>,
    /// Only those that wait for this person's vote.
    pub awaiting_me: bool,
    #[schemars(range(min = 1, max = PAGE_MAX), extend("default" = PAGE_DEFAULT))]
    pub limit: Option<usize>,
    #[schemars(range(max = u64::MAX))]
    pub cursor: Option<u64>,
}

pub struct Listed {
    pub group: Arc<Group>,
    pub call: Call,
    pub status: Status,
    /// None once erased.
    pub request: Option<RequestRecord>,
}

/// Newest first.
pub struct Page {
    pub items: Vec<Listed>,
    pub next_cursor: Option<u64>,
    pub state: State,
}

struct Search<'a> {
    actor: Actor,
    filter: &'a Filter,
    state: &'a State,
    now: Time,
    upstream: Option<String>,
    action: Option<String>,
    requester: Option<Id>,
}

impl Search<'_> {
    fn listed(
        &self,
        group: &Arc<Group>,
        call: &Call,
        contents: &Contents,
    ) -> Result<Listed, Fault> {
        let (status, request) = (group.status_at(call, self.now), contents.get(call.request)?);
        Ok(Listed { group: group.clone(), call: call.clone(), status, request })
    }

    fn admits(&self, group: &Group, call: &Call) -> bool {
        let votable = || {
            let person = self.state.accounts.signed_in(self.actor);
            person.and_then(|person| group.require_votable(call, person, self.now)).is_ok()
        };
        self.filter.status.is_none_or(|status| status == group.status_at(call, self.now))
            && self.upstream.as_ref().is_none_or(|it| *it == call.proposal.upstream)
            && self.action.as_ref().is_none_or(|it| *it == call.proposal.action)
            && self.requester.is_none_or(|it| Some(it) == call.proposed_by.person())
            && call.is_visible_to(self.actor, self.state)
            && (!self.filter.awaiting_me || votable())
    }
}

/// Some of the proposals before a position, and the position to go on from if there are more.
type Round = (Vec<Listed>, Option<u64>);

impl Gateway {
    pub async fn list(&self, actor: Actor, filter: &Filter) -> Result<Page, Error> {
        let limit = filter.limit.unwrap_or(PAGE_DEFAULT);
        ensure((1..=PAGE_MAX).contains(&limit), Refusal::invalid("limit is between 1 and 100."))?;
        let only_open = filter.awaiting_me || filter.status.is_some_and(Status::is_open);
        let chain =
            if only_open { self.ledger.sync().await } else { self.ledger.projected().await }?;
        let search = self.search_for(actor, filter, &chain.state).await?;
        let mut page = Page {
            items: Vec::new(),
            next_cursor: filter.cursor.or(Some(chain.size())),
            state: chain.state.clone(),
        };
        for _ in 0..ROUNDS_MAX {
            let Some(before) = page.next_cursor.filter(|_| page.items.len() < limit) else { break };
            let (found, next) = match only_open {
                true => self.open_round(&search, before, limit).await?,
                false => self.stored_round(&chain, &search, before, limit).await?,
            };
            page.items.extend(found.into_iter().filter(|it| {
                let environment =
                    it.request.as_ref().and_then(|request| request.environment.as_ref());
                filter.environment.is_none() || environment == filter.environment.as_ref()
            }));
            page.next_cursor = next;
        }
        if page.items.len() > limit {
            page.items.truncate(limit);
            page.next_cursor = page.items.last().map(|it| it.call.request.index);
        }
        Ok(page)
    }

    async fn search_for<'a>(
        &self,
        actor: Actor,
        filter: &'a Filter,
        state: &'a State,
    ) -> Result<Search<'a>, Error> {
        let catalog = self.catalog(state).await?;
        let tool = filter.tool.as_ref().and_then(|name| catalog.tools.get(name));
        let named = filter
            .subject
            .as_ref()
            .map(|name| state.accounts.with_subject(self.ledger.keys().subject(name)));
        Ok(Search {
            actor,
            filter,
            state,
            now: self.ledger.now(),
            upstream: tool.map(|it| it.upstream.clone()),
            action: tool
                .map(|it| it.name.clone())
                .or(filter.tool.as_ref().map(|it| it.replace('\0', " "))),
            requester: named.map(|person| person.map_or(Id::max(), |person| person.id)),
        })
    }

    /// Open proposals are all in live state, where nobody can hide one.
    async fn open_round(
        &self,
        search: &Search<'_>,
        before: u64,
        limit: usize,
    ) -> Result<Round, Fault> {
        let all = search
            .state
            .groups
            .iter()
            .flat_map(|group| group.calls.iter().map(move |call| (group, call)));
        let mut all: Vec<_> =
            all.map(|it| (it.1.request.index, it)).filter(|it| it.0 < before).collect();
        // Groups come oldest first, so this is nearly a reversal.
        all.sort_by_key(|(index, _)| Reverse(*index));
        let admitted =
            all.into_iter().map(|(_, it)| it).filter(|(group, call)| search.admits(group, call));
        let mut found: Vec<_> = admitted.take(limit + 1).collect();
        let next = (found.len() > limit).then(|| found[limit - 1].1.request.index);
        found.truncate(limit);
        let wanted: Vec<_> = found.iter().map(|(_, call)| call.request).collect();
        let contents = Contents::present(&self.ledger, &wanted).await?;
        let items = found.into_iter().map(|(group, call)| search.listed(group, call, &contents));
        Ok((items.collect::<Result<_, _>>()?, next))
    }

    async fn stored_round(
        &self,
        chain: &Chain,
        search: &Search<'_>,
        before: u64,
        limit: usize,
    ) -> Result<Round, Fault> {
        let mut query = QueryBuilder::new(
            "SELECT proposal, group_id, position FROM review_queue WHERE position < ",
        );
        query.push_bind(before.min(chain.size()) as i64);
        if let Some(status) = search.filter.status {
            query.push(" AND status = ").push_bind(<&str>::from(status));
        }
        if let Some(action) = &search.action {
            query.push(" AND action = ").push_bind(action);
        }
        if let Some(requester) = search.requester {
            query.push(" AND requester = ").push_bind(requester);
        }
        if let Some(agent) = search.actor.agent() {
            query
                .push(" AND requester = ")
                .push_bind(agent.person)
                .push(" AND client = ")
                .push_bind(agent.client);
        }
        query.push(" ORDER BY position DESC LIMIT ").push_bind(limit as i64 + 1);
        let mut rows: Vec<(Id, Id, i64)> =
            query.build_query_as().fetch_all(self.ledger.pool()).await?;
        let next = (rows.len() > limit).then(|| rows[limit - 1].2 as u64);
        rows.truncate(limit);
        Ok((self.verified_rows(chain, search, &rows).await?, next))
    }

    /// Those of these proposals, each given with its group, that the search admits.
    async fn verified_rows(
        &self,
        chain: &Chain,
        search: &Search<'_>,
        rows: &[(Id, Id, i64)],
    ) -> Result<Vec<Listed>, Fault> {
        // An open group is in live state, and none of its contents can have been erased.
        let open = |group: &Id| chain.state.groups.get(*group).filter(|group| group.is_open());
        let groups = rows.iter().map(|(_, group, _)| *group);
        let ended: Vec<_> = groups.filter(|group| open(group).is_none()).collect();
        let histories = self.histories(chain, &ended).await?;
        let calls = rows.iter().filter_map(|(id, group, _)| {
            let group = open(group).or_else(|| Some(&histories.get(group)?.group))?;
            Some((group, group.call(*id).ok().filter(|call| search.admits(group, call))?))
        });
        let calls: Vec<_> = calls.collect();
        let kept = calls.iter().filter(|(group, call)| {
            histories.get(&group.id).is_none_or(|it| it.erased_by(call.request.index).is_none())
        });
        let kept: Vec<_> = kept.map(|(_, call)| call.request).collect();
        let contents = Contents::present(&self.ledger, &kept).await?;
        calls.into_iter().map(|(group, call)| search.listed(group, call, &contents)).collect()
    }
}

//! Everything that a page shows of one call.

use countersign_aggregates::{
    Actor, ContentRef, Hash, Id, Mode, Period, Time,
    group::{Call, GroupChange, Status},
};

use super::{
    evidence::{Draft, Excerpt, Raw, Sent, request_text},
    fields::Field,
    form::Powers,
    heading::Heading,
    timeline::{self, Timeline},
    visible::Text,
    wording::{self, Badge, Effect, When},
};
use crate::{
    gateway::{
        DocVersion, Gateway,
        history::{Contents, History},
        records::{DraftRecord, RequestRecord, ResultRecord},
    },
    ledger::{Error, Fault},
};

/// A call on its own page shows any request or draft whole.
const RAW_BYTES_ALONE: usize = 128 << 10;
const RAW_BYTES_AMONG_OTHERS: usize = 4 << 10;
/// Once a page has opened this much of results, it only links to the others.
const RESULT_BYTES_MAX: usize = 16 << 20;
/// And once it shows this much of requests and drafts, it only links to further calls.
const EVIDENCE_BYTES_MAX: usize = 1 << 20;
const NAMES_MAX: usize = 8;

pub struct Card {
    pub id: Id,
    pub digest: Hash,
    pub call: Call,
    pub status: Status,
    pub badge: Badge,
    pub heading: Heading,
    pub effect: Effect,
    pub powers: Powers,
    /// The event that erased its contents.
    pub erased_by: Option<u64>,
    pub request: Option<Request>,
    pub draft: Option<Draft>,
    /// None if it has no result, or the page has no room for it.
    pub sent: Option<Sent>,
    pub explanation: Option<Text>,
    /// What the agent said once it had the result.
    pub afterword: Option<Text>,
    pub voters: Vec<Text>,
    pub may_vote: Vec<Text>,
    pub more_may_vote: usize,
    pub timeline: Timeline,
}

pub struct Request {
    pub arguments: Vec<Field>,
    pub raw: Raw,
    pub why: Option<Text>,
    pub group_name: Option<Text>,
    pub description: Option<DocVersion>,
    pub target: Option<Text>,
    pub written_reason: bool,
}

/// Where a call's contents are, beside its request and its timeline.
#[derive(Clone, Copy)]
struct Sources {
    draft: Option<ContentRef>,
    earlier_draft: Option<ContentRef>,
    explanation: Option<ContentRef>,
    afterword: Option<ContentRef>,
}

impl Sources {
    fn of(history: &History, call: &Call) -> Self {
        let draft = call.draft.and_then(|draft| draft.content);
        let mut found = Self { draft, earlier_draft: None, explanation: None, afterword: None };
        let mut started = false;
        for (event, change) in history.timeline(call.id()) {
            let slot = match change {
                GroupChange::Drafted { fingerprint: other @ Some(_), .. }
                    if *other != call.fingerprint() =>
                {
                    &mut found.earlier_draft
                }
                GroupChange::Explained { .. } if started => &mut found.afterword,
                GroupChange::Explained { .. } => &mut found.explanation,
                _ => {
                    started |= matches!(change, GroupChange::ExecutionStarted(_));
                    continue;
                }
            };
            *slot = event.content_ref();
        }
        found
    }
}

/// The upstream's answer, even if it came too late to settle the outcome.
pub fn result_of(history: &History, call: &Call) -> Option<ContentRef> {
    let late =
        history.timeline(call.id()).rfind(|(_, it)| matches!(it, GroupChange::AnsweredLate { .. }));
    late.and_then(|(event, _)| event.content_ref()).or(call.result)
}

/// Builds the cards of one page, for one viewer.
pub struct Cards<'a> {
    gateway: &'a Gateway,
    viewer: Actor,
    now: Time,
    raw_bytes_max: usize,
    result_bytes: usize,
    evidence_bytes: usize,
}

impl<'a> Cards<'a> {
    pub fn new(gateway: &'a Gateway, viewer: Actor, count: usize) -> Self {
        let raw_bytes_max = if count == 1 { RAW_BYTES_ALONE } else { RAW_BYTES_AMONG_OTHERS };
        Self {
            gateway,
            viewer,
            now: gateway.ledger.now(),
            raw_bytes_max,
            result_bytes: 0,
            evidence_bytes: 0,
        }
    }

    pub fn has_room(&self) -> bool {
        self.evidence_bytes < EVIDENCE_BYTES_MAX
    }

    pub async fn card(&mut self, history: &History, call: &Call) -> Result<Card, Error> {
        let (gateway, id, sources) = (self.gateway, call.id(), Sources::of(history, call));
        let Sources { draft, earlier_draft, explanation, afterword } = sources;
        let wanted = [Some(call.request), draft, earlier_draft, explanation, afterword];
        let wanted: Vec<_> =
            wanted.into_iter().flatten().chain(timeline::wanted(history, id)).collect();
        let contents = history.contents(&gateway.ledger, wanted).await?;
        let request: Option<RequestRecord> = contents.get(call.request)?;
        let excerpt = Excerpt { call: id, bytes_max: self.raw_bytes_max };
        let status = history.group.status_at(call, self.now);
        let ttl = request.as_ref().and_then(|it| it.draft_ttl).filter(|_| status.is_waiting());
        let draft = self.draft(call, &contents, &sources, ttl, excerpt)?;
        let http = request.as_ref().and_then(|it| it.http.as_ref());
        let effect = match http.is_some_and(|http| http.method == "DELETE") {
            true => Effect::Delete,
            false => draft.as_ref().map_or(Effect::Unstated, |draft| draft.effect),
        };
        let requester = gateway.identity.name_of(&history.state, call.proposed_by).await?;
        let may_vote = history.state.accounts.people();
        let may_vote =
            may_vote.filter(|it| history.group.require_votable(call, it, self.now).is_ok());
        let may_vote: Vec<_> = may_vote.map(|person| person.id).collect();
        let voters: Vec<_> = call.votes.iter().map(|vote| vote.person).collect();
        let words =
            |at: Option<_>| at.map(|at| timeline::words(history, &contents, at)).transpose();
        let heading = Heading::new(call, request.as_ref(), requester);
        let request = request.map(|record| Request::new(record, excerpt));
        let raws = request.iter().map(|it| &it.raw).chain(draft.iter().flat_map(|it| &it.raw));
        self.evidence_bytes += raws.map(|raw| raw.bytes).sum::<usize>();
        Ok(Card {
            id,
            digest: call.digest(),
            status,
            badge: Badge::of(call, status),
            heading,
            effect,
            powers: Powers::of(gateway, history, call, self.viewer).await?,
            erased_by: history.erased_by(call.request.index).map(|event| event.index),
            request,
            draft,
            sent: self.sent(history, call, excerpt).await?,
            explanation: words(explanation)?,
            afterword: words(afterword)?,
            voters: self.names(history, &voters).await?,
            may_vote: self.names(history, &may_vote[..may_vote.len().min(NAMES_MAX)]).await?,
            more_may_vote: may_vote.len().saturating_sub(NAMES_MAX),
            timeline: Timeline::of(gateway, history, &contents, id).await?,
            call: call.clone(),
        })
    }

    fn draft(
        &self,
        call: &Call,
        contents: &Contents,
        sources: &Sources,
        ttl: Option<Period>,
        excerpt: Excerpt,
    ) -> Result<Option<Draft>, Fault> {
        let earlier: Option<DraftRecord> = contents.get(sources.earlier_draft)?;
        let is_old = |ran: Time| ttl.is_some_and(|ttl| self.now >= ran + ttl);
        let record: Option<DraftRecord> = contents.get(sources.draft)?;
        Ok(record.map(|record| Draft::new(call, &record, earlier.as_ref(), is_old, excerpt)))
    }

    /// Results are opened one at a time, since each may have 16 MiB.
    async fn sent(
        &mut self,
        history: &History,
        call: &Call,
        excerpt: Excerpt,
    ) -> Result<Option<Sent>, Fault> {
        let wanted = result_of(history, call).filter(|_| self.result_bytes < RESULT_BYTES_MAX);
        let Some(wanted) = wanted else { return Ok(None) };
        let contents = history.contents(&self.gateway.ledger, [wanted]).await?;
        let sent = contents.get::<ResultRecord>(wanted)?.map(|record| Sent::new(&record, excerpt));
        self.result_bytes += sent.iter().flat_map(|it| &it.raw).map(|raw| raw.bytes).sum::<usize>();
        Ok(sent)
    }

    async fn names(&self, history: &History, people: &[Id]) -> Result<Vec<Text>, Fault> {
        let mut names = Vec::new();
        for &person in people {
            names.push(self.gateway.identity.profile(&history.state, person).await?.shown().into());
        }
        Ok(names)
    }
}

impl Request {
    fn new(record: RequestRecord, excerpt: Excerpt) -> Self {
        Self {
            arguments: Field::all(&record.arguments),
            raw: excerpt.of("request", &request_text(&record)),
            why: record.why.map(Text::from),
            group_name: record.group_name.map(Text::from),
            description: record.description,
            target: record.target.map(Text::from),
            written_reason: record.written_reason,
        }
    }
}

impl Card {
    /// What its box, or its hidden field, posts.
    pub fn choice(&self) -> String {
        format!("{}:{}", self.id, self.digest)
    }

    pub fn awaits_votes(&self) -> bool {
        self.status.is_waiting() && self.call.mode == Mode::Approve
    }

    pub fn has_changed(&self) -> bool {
        self.call.changed && self.status.is_waiting()
    }

    pub fn deadline(&self) -> When {
        When(self.call.deadline)
    }

    pub fn outcome(&self) -> Option<&'static str> {
        self.call.outcome.map(wording::outcome)
    }

    pub fn finding(&self) -> Option<&'static str> {
        self.call.finding.map(wording::finding)
    }

    pub fn target(&self) -> Option<&Text> {
        self.request.as_ref().and_then(|it| it.target.as_ref()).filter(|_| self.powers.approve)
    }

    pub fn can_be_discarded(&self) -> bool {
        let needs_words = self.request.as_ref().is_some_and(|request| request.written_reason);
        (self.powers.reject || self.powers.cancel) && !needs_words
    }

    /// Whether it may be ticked along with others in one tap. What is grave or unusual may not.
    pub fn is_routine(&self) -> bool {
        let unusual = self.call.changed || self.call.proposal.repeats.is_some();
        let mild = matches!(self.effect, Effect::Change | Effect::Create);
        self.powers.approve && mild && self.target().is_none() && !unusual
    }
}

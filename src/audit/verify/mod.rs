//! Follows a log from its first event, and checks all that can be checked on the way.

mod bundles;
mod heads;
mod policy;
mod settled;
mod verdict;

use std::{ops::ControlFlow, str::FromStr, sync::Arc};

pub(super) use bundles::Wanted;
use countersign_aggregates::{Change, Event, State, Time, group::Group};
pub(super) use heads::{Trust, trust_in};
pub(super) use policy::PolicyCheck;
use settled::Settled;
pub use verdict::Verdict;

use super::{Log, Names, Result, log::contents::Content};
use crate::proof::{chain::Chain, lineage::Lineage};

/// A point in history: just after an event, or at the end of a millisecond.
#[derive(Clone, Copy, Debug)]
pub enum Moment {
    Index(u64),
    Time(Time),
}

impl Moment {
    pub(super) const END: Self = Self::Index(u64::MAX);

    fn includes(self, event: &Event) -> bool {
        match self {
            Self::Index(index) => event.index <= index,
            Self::Time(time) => event.time <= time,
        }
    }
}

impl FromStr for Moment {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let index = text.parse().map(Self::Index);
        index
            .or_else(|_| parse_time(text).map(Self::Time))
            .map_err(|it| it + ", or an event's index")
    }
}

/// An RFC 3339 time, or a date, which stands for its first moment in UTC.
pub fn parse_time(text: &str) -> Result<Time, String> {
    let time = text.parse().or_else(|_| format!("{text}T00:00Z").parse());
    time.map_err(|_| "give a time such as 2027-03-01T09:30:00Z, or a date".into())
}

/// An event that the rules have allowed.
pub(super) struct Step<'a> {
    pub event: &'a Event,
    pub content: &'a Content,
    /// Its group as it was before, if that was in live state.
    pub before: Option<&'a Arc<Group>>,
    /// The state just after it.
    pub state: &'a State,
    pub names: &'a Names,
}

impl Step<'_> {
    /// The group that this event ended, and that now leaves live state.
    pub fn settled(&self) -> Option<&Arc<Group>> {
        let ended = |group: &&Arc<Group>| group.unsettled().is_none();
        self.before.filter(|group| !ended(group))?;
        self.state.groups.get(self.event.stream).filter(ended)
    }
}

pub(super) struct Followed {
    /// As of the moment that was asked for.
    pub state: State,
    pub names: Names,
    pub verdict: Verdict,
}

pub fn verify(log: &Log) -> Result<Verdict> {
    Ok(follow(log, Moment::END, &|_| false, |_| Ok(()))?.verdict)
}

/// For a reader that keeps the chain that it has verified: checks the entries that follow, by
/// the rules that need no contents. The log's key is the chain's own, or any key of a new chain.
pub fn extend(log: &Log, mut chain: Chain) -> Result<Chain> {
    let (known, control) = (chain.size(), &chain.state.control);
    let mut lineage = Lineage::resumed(known, &control.origin, control.key);
    bundles::read(log, known, &mut lineage, &|_| false, |entry| {
        chain.follow_parsed(entry.leaf, entry.hash)?;
        heads::check_earlier(log, &chain)?;
        Ok(ControlFlow::Continue(()))
    })?;
    heads::check(log, &chain, &lineage, known)?;
    Ok(chain)
}

/// Shows `visit` each event up to a moment. Believe nothing that it saw until this has succeeded.
/// The process's own ledger was verified as it was followed, so that is read only as far as needed.
pub(super) fn follow(
    log: &Log,
    until: Moment,
    wanted: Wanted,
    mut visit: impl FnMut(&Step) -> Result<()>,
) -> Result<Followed> {
    let foreign = log.own.is_none();
    let (mut chain, mut lineage, mut names) = <(Chain, Lineage, Names)>::default();
    let (mut policy, mut settled) = (PolicyCheck::default(), Settled::default());
    let (mut verdict, mut then) = (Verdict::new(log), None);
    let wanted = |it: &Event| wanted(it) || Names::reads(it) || (foreign && PolicyCheck::reads(it));
    bundles::read(log, 0, &mut lineage, &wanted, |entry| {
        let next = &entry.leaf.event;
        if then.is_none() && !until.includes(next) {
            then = Some(chain.state.clone());
            if !foreign {
                return Ok(ControlFlow::Break(()));
            }
        }
        let before = matches!(next.change, Change::Group(_)).then_some(next.stream);
        let before = before.and_then(|id| chain.state.groups.get(id)).cloned();
        let (event, _) = chain.follow_parsed(entry.leaf, entry.hash)?;
        names.learn(&event, &entry.content)?;
        let (content, state, before) = (&entry.content, &chain.state, before.as_ref());
        let step = Step { event: &event, content, before, state, names: &names };
        if foreign {
            settled.check(&step)?;
            policy.check(&step)?;
            heads::check_earlier(log, &chain)?;
        }
        verdict.count(&step);
        if then.is_none() {
            visit(&step)?;
        }
        Ok(ControlFlow::Continue(()))
    })?;
    if foreign {
        heads::check(log, &chain, &lineage, 0)?;
        verdict.conclude(log, trust_in(&log.key, &lineage)?, &policy, &settled);
    }
    Ok(Followed { state: then.unwrap_or(chain.state), names, verdict })
}

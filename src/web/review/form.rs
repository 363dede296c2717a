//! What a viewer may do with each call, and the form that offers it.

use countersign_aggregates::{
    Actor, Id, Mode, StepUpLevel,
    group::{Call, Finding, GroupChange, Status},
};

use super::{
    card::Card,
    decision::{Filled, READY_REASONS},
    visible::Text,
    wording::Effect,
};
use crate::{
    gateway::{Gateway, history::History},
    ledger::Error,
};

/// Each is what the rules themselves would answer now.
pub struct Powers {
    pub approve: bool,
    /// Why not, for a call that waits for votes.
    pub why_not: Option<String>,
    /// Whether this viewer's vote would meet the requirement.
    completes: bool,
    pub reject: bool,
    pub revoke: bool,
    pub cancel: bool,
    pub investigate: bool,
    pub observe: bool,
    pub draft_again: bool,
    /// A stop switch covers it.
    pub stopped: bool,
}

impl Powers {
    pub async fn of(
        gateway: &Gateway,
        history: &History,
        call: &Call,
        viewer: Actor,
    ) -> Result<Self, Error> {
        let (History { group, state, .. }, now) = (history, gateway.ledger.now());
        let (id, proposal, status) = (call.id(), &call.proposal, group.status_at(call, now));
        let allows = |actor, change| group.check(state, actor, &change, now).is_ok();
        let votable = group.require_votable(call, state.accounts.signed_in(viewer)?, now);
        let awaits_votes =
            call.mode == Mode::Approve && matches!(status, Status::Preparing | Status::Pending);
        let investigate = call.finding.is_none_or(|finding| finding == Finding::Uncertain)
            && allows(viewer, GroupChange::Investigated { call: id, finding: Finding::Uncertain });
        let catalog = gateway.current_catalog().await?;
        let action = catalog.get(&proposal.upstream, &proposal.action);
        let running = state.control.require_running(&proposal.upstream, call.proposed_by.agent());
        Ok(Self {
            approve: votable.is_ok(),
            why_not: votable.err().filter(|_| awaits_votes).map(|refusal| refusal.to_string()),
            completes: call.has_quorum(viewer.person(), state),
            reject: allows(viewer, GroupChange::Rejected { calls: vec![id] }),
            revoke: allows(viewer, GroupChange::Revoked { calls: vec![id] }),
            cancel: allows(viewer, GroupChange::Cancelled { calls: vec![id] }),
            investigate,
            observe: investigate
                && action.is_some_and(|it| it.terms.setting(|it| &it.status_tool).is_some()),
            draft_again: running.is_ok()
                && allows(Actor::System, GroupChange::Drafted { call: id, fingerprint: None }),
            stopped: running.is_err() && status.is_waiting(),
        })
    }

    pub fn any(&self) -> bool {
        self.approve || self.reject || self.revoke || self.cancel || self.investigate
    }
}

/// Cards, inside the form that decides on them.
pub struct Form {
    /// The page's own address, to which it posts.
    pub path: String,
    /// None where the calls come from several groups.
    pub group: Option<Id>,
    /// One call that needs no tick, since the page is about nothing else.
    pub lone: bool,
    pub cards: Vec<Card>,
    /// The agent's words on the whole group. They follow the evidence.
    pub summary: Option<Text>,
    /// What was entered, if the decision was refused.
    pub filled: Filled,
}

impl Form {
    fn approvable(&self) -> impl Iterator<Item = &Card> {
        self.cards.iter().filter(|card| card.powers.approve)
    }

    pub fn group_name(&self) -> Option<&Text> {
        self.cards.first()?.request.as_ref()?.group_name.as_ref()
    }

    pub fn offers(&self) -> Offers {
        let any = |power: fn(&Card) -> bool| self.cards.iter().any(power);
        Offers {
            anything: any(|card| card.powers.any()),
            approve: any(|card| card.powers.approve),
            send_now: any(|it| {
                it.powers.approve && it.powers.completes && !it.call.runs_by_itself()
            }),
            reject: any(|card| card.powers.reject),
            revoke: any(|card| card.powers.revoke),
            cancel: any(|card| card.powers.cancel),
            investigate: any(|card| card.powers.investigate),
            tick_routine: self.cards.iter().filter(|card| card.is_routine()).count() > 1,
        }
    }

    /// Why the button is disabled, when no call can be approved.
    pub fn why_not(&self) -> Option<&String> {
        self.cards.iter().find_map(|card| card.powers.why_not.as_ref())
    }

    /// It covers calls that cannot be approved yet, so that a live update need not add it.
    pub fn step_up(&self) -> Option<&'static str> {
        let waiting = self.cards.iter().filter(|card| card.awaits_votes());
        match waiting.map(|card| card.call.proposal.requirement.step_up).max()? {
            StepUpLevel::None => None,
            StepUpLevel::Any => Some("any"),
            StepUpLevel::Passkey => Some("passkey"),
        }
    }

    pub fn approve_lead(&self) -> &'static str {
        let completed = || self.approvable().filter(|card| card.powers.completes);
        match completed().any(|card| card.call.runs_by_itself()) {
            true => "Approve and",
            false if completed().next().is_some() => "Approve for the agent to",
            false => "Vote to",
        }
    }

    pub fn approve_effect(&self) -> String {
        match self.lone {
            true => Effect::phrase(self.cards.iter().map(|card| card.effect)),
            false => "send the ticked calls".into(),
        }
    }

    /// Those that suit a decision on offer, unless policy asks for the reviewer's own words.
    pub fn ready_reasons(&self) -> Vec<&'static str> {
        let (offers, mut open) = (self.offers(), self.cards.iter().filter(|it| it.powers.any()));
        let written = open.all(|card| card.request.as_ref().is_some_and(|it| it.written_reason));
        let declines = offers.reject || offers.revoke || offers.cancel;
        let suited =
            READY_REASONS.iter().filter(|it| if it.approves { offers.approve } else { declines });
        suited.filter(|_| !written).map(|reason| reason.text).collect()
    }
}

pub struct Offers {
    pub anything: bool,
    pub approve: bool,
    pub send_now: bool,
    pub reject: bool,
    pub revoke: bool,
    pub cancel: bool,
    pub investigate: bool,
    pub tick_routine: bool,
}

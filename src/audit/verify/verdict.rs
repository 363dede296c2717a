//! What a verification showed, and what it could not.

use countersign_aggregates::{
    Change, Hash,
    account::{AccountChange, step_up::Method},
    control::ControlChange,
    group::GroupChange,
};
use serde::Serialize;

use super::{Step, heads::Trust, policy::PolicyCheck, settled::Settled};
use crate::audit::{
    Log,
    log::{CONTENTS_CHECKPOINT, contents::Content},
};

#[derive(Clone, Debug, Default, Serialize)]
pub struct Verdict {
    pub origin: String,
    pub events: u64,
    pub root: Hash,
    pub proposals: u64,
    pub executions: u64,
    pub reads: u64,
    pub contents_matched: u64,
    pub contents_erased: u64,
    /// Sentences, as are those below.
    pub checked: Vec<String>,
    pub not_checked: Vec<String>,
    #[serde(skip)]
    step_ups_on_trust: u64,
}

impl Verdict {
    pub(super) fn new(log: &Log) -> Self {
        let head = &log.head;
        Self { origin: head.origin.clone(), events: head.size, root: head.root, ..Self::default() }
    }

    pub(super) fn count(&mut self, Step { event, content, .. }: &Step) {
        match content {
            Content::Kept(_) | Content::Matched => self.contents_matched += 1,
            Content::ErasedBy(_) => self.contents_erased += 1,
            Content::Absent => {}
        }
        match &event.change {
            Change::Group(GroupChange::Proposed(_)) => self.proposals += 1,
            Change::Group(GroupChange::ExecutionStarted(_)) => self.executions += 1,
            Change::Read(_) => self.reads += 1,
            Change::Account(AccountChange::SteppedUp { method, .. }) => {
                self.step_ups_on_trust += u64::from(!matches!(method, Method::Passkey { .. }));
            }
            Change::Control(ControlChange::LedgerRecovered { found, anchored, .. }) => {
                let seen = anchored.as_ref().map_or("was lost".into(), |head| {
                    format!("had seen {} events with the root {}", head.size, head.root)
                });
                self.not_checked.push(format!(
                    "Event {} recovered the ledger from a database that held {} events. The \
                     anchor {seen}. Events that the database had lost are not here.",
                    event.index, found.size
                ));
            }
            _ => {}
        }
    }

    pub(super) fn conclude(
        &mut self,
        log: &Log,
        trust: Trust,
        policy: &PolicyCheck,
        settled: &Settled,
    ) {
        self.checked = vec![
            "Every event is signed, links to the one before, and is in the checkpoint's tree."
                .into(),
            trust.vouched,
            format!(
                "Every event obeyed the rules: each of the {} executions met its recorded \
                 requirement, and was started once.",
                self.executions
            ),
        ];
        self.not_checked.extend(trust.not_vouched);
        self.conclude_on_tail(log);
        self.conclude_on_contents(log, policy);
        self.not_checked.extend(settled.not_checked());
        if self.step_ups_on_trust > 0 {
            self.not_checked.push(format!(
                "{} step-ups by a code or an identity provider rest on the server's word.",
                self.step_ups_on_trust
            ));
        }
        self.not_checked.push(
            "Times, sign-ins, votes without a passkey and upstreams' answers are the server's \
             word. A write that went around Countersign leaves nothing here."
                .into(),
        );
    }

    fn conclude_on_tail(&mut self, log: &Log) {
        let outside = log.earlier.iter().filter(|it| it.name != CONTENTS_CHECKPOINT);
        let Some(newest) = outside.max_by_key(|it| it.head.size) else {
            let why = "There is no outside checkpoint (--since), so whoever holds the key could \
                       have cut off the newest events, or written the log anew.";
            return self.not_checked.push(why.into());
        };
        let (name, size) = (&newest.name, newest.head.size);
        self.checked.push(format!("The log begins with the {size} events that {name} saw."));
        self.not_checked.push(format!("No outside checkpoint covers events from {size} on."));
    }

    fn conclude_on_contents(&mut self, log: &Log, policy: &PolicyCheck) {
        if log.contents_size == 0 {
            let why = "There are no contents, so each requirement is taken as recorded, and was \
                       not worked out again from the policy and the arguments.";
            return self.not_checked.push(why.into());
        }
        self.checked.push(format!(
            "{} contents match their events, and {} were erased by events in the log.",
            self.contents_matched, self.contents_erased
        ));
        self.checked.push(format!(
            "The requirements of {} proposals follow from the policy in force and their arguments.",
            policy.confirmed
        ));
        if policy.confirmed < self.proposals {
            self.not_checked.push(format!(
                "The requirements of {} proposals are taken as recorded, since their requests or \
                 their requesters' names were erased, or are newer than the contents.",
                self.proposals - policy.confirmed
            ));
        }
    }
}

//! Checks a receipt: its proofs, its key, and the rules over the few events that it holds.

use std::{collections::HashMap, sync::Arc};

use countersign_aggregates::{
    Change, Event, Id, Mode, Refusal, State,
    account::AccountChange,
    ensure,
    group::{Group, GroupChange, Proposal, Status},
};
use serde::Serialize;

use super::{Enclosed, Receipt};
use crate::{
    audit::{
        Finding, Names, Result,
        log::{self, CHECKPOINT, contents::Content},
        story::{Line, Story},
        verify::{PolicyCheck, Step, Trust, trust_in},
    },
    ledger::keys::Opened,
    proof::{
        chain::check_assertion, checkpoint::Checkpoint, leaf, lineage::Lineage, note::VerifierKey,
        tlog_proof::TlogProof,
    },
};

#[derive(Serialize)]
pub struct Attested {
    pub proposal: Id,
    /// After the last event that the receipt holds.
    pub status: Status,
    pub story: Vec<Line>,
    pub checked: Vec<String>,
    pub not_checked: Vec<String>,
    #[serde(skip)]
    pub(super) group: Arc<Group>,
}

fn malformed(why: impl std::fmt::Display) -> Finding {
    Finding::bad_file("the receipt", why)
}

impl Receipt {
    pub fn verify(&self, key: &VerifierKey) -> Result<Attested> {
        self.attest(Some(key))
    }

    /// With no key, for whoever has just made it from a log that they have verified.
    pub(in crate::audit) fn attest(&self, key: Option<&VerifierKey>) -> Result<Attested> {
        let (head, events, lineage) = self.proven_events()?;
        let trust = key.map(|key| trust_in(key, &lineage)).transpose()?;
        let opened = |it: &Enclosed| Opened { salt: it.salt.0, contents: it.json.clone().into() };
        let mut enclosed: HashMap<_, _> =
            self.contents.iter().map(|it| (it.index, opened(it))).collect();
        let (mut replay, mut names) = (Sparse::default(), Names::default());
        let (mut policy, mut story) = (PolicyCheck::default(), Story::of(self.proposal));
        for event in &events {
            let content = enclosed.remove(&event.index).map(|opened| Content::of(event, opened));
            let (content, before) =
                (content.transpose()?.unwrap_or_default(), replay.group.clone());
            replay.follow(event).map_err(|refusal| Finding::refused(event, &refusal))?;
            names.learn(event, &content)?;
            let (state, before) =
                (&replay.state, before.as_ref().filter(|it| it.id == event.stream));
            let step = Step { event, content: &content, before, state, names: &names };
            policy.check(&step)?;
            story.add(&step)?;
        }
        if let Some(index) = enclosed.keys().min() {
            Err(malformed(format_args!("it has contents of event {index}, but not the event")))?;
        }
        let lacking = || malformed("it does not hold its own proposal");
        let group = replay.group.ok_or_else(lacking)?;
        let status = group.call(self.proposal).map_err(|_| lacking())?.status;
        let weighed = policy.confirmed == group.calls.len() as u64;
        let (checked, not_checked) = conclusions(&head, events.len(), trust, weighed);
        Ok(Attested {
            proposal: self.proposal,
            status,
            story: story.lines,
            checked,
            not_checked,
            group,
        })
    }

    fn proven_events(&self) -> Result<(Checkpoint, Vec<Event>, Lineage)> {
        let proofs = self.proofs.iter().map(|text| text.parse().map_err(malformed));
        let proofs: Vec<TlogProof> = proofs.collect::<Result<_, _>>()?;
        let note = &proofs.first().ok_or_else(|| malformed("it holds no event"))?.note;
        let in_order = proofs.is_sorted_by(|one, next| one.index < next.index);
        if !in_order || proofs.iter().any(|proof| proof.note != *note) {
            Err(malformed("its proofs are out of order, or lead to different checkpoints"))?;
        }
        let (mut lineage, mut events) = (Lineage::default(), Vec::new());
        for TlogProof { index, entry, .. } in &proofs {
            let event = log::parse(*index, entry)?.event;
            leaf::verify(entry, lineage.follow(&event))
                .map_err(|it| Finding::flawed(*index, it))?;
            events.push(event);
        }
        let head = lineage.open(note).map_err(|error| Finding::bad_file(CHECKPOINT, error))?;
        for proof in &proofs {
            proof.check(&head).map_err(|error| Finding::at(proof.index, "bad_proof", error))?;
        }
        Ok((head, events, lineage))
    }
}

/// The state that a part of the log gives. The group's events and the step-ups are checked
/// against it, and the others are taken as they are.
#[derive(Default)]
struct Sparse {
    state: State,
    /// It outlasts the group's time in live state.
    group: Option<Arc<Group>>,
}

impl Sparse {
    fn follow(&mut self, event: &Event) -> Result<(), Refusal> {
        self.state.size = event.index;
        ensure(event.time >= self.state.time, Refusal::MalformedEvent("its time runs backwards"))?;
        match &event.change {
            Change::Group(change) => self.check_group(event, change)?,
            Change::Account(AccountChange::SteppedUp { .. }) => {
                let version = self.state.accounts.person(event.stream).map_or(0, |it| it.version);
                let in_turn = Event { version: version.saturating_add(1), ..event.clone() };
                self.state.check(&in_turn, check_assertion)?;
            }
            _ => {}
        }
        self.state.apply(event);
        self.group = self.state.groups.get(event.stream).cloned().or(self.group.take());
        Ok(())
    }

    fn check_group(&self, event: &Event, change: &GroupChange) -> Result<(), Refusal> {
        let one_group = self.group.as_ref().is_none_or(|group| group.id == event.stream);
        ensure(one_group, Refusal::MalformedEvent("it is of another group"))?;
        match (change, &self.group) {
            (note, Some(group)) if event.version == 0 && note.is_note() => {
                self.state.accounts.authenticate(event.actor, event.time)?;
                group.check(&self.state, event.actor, note, event.time)
            }
            (GroupChange::Proposed(_), Some(group)) if event.version <= group.version => {
                Err(Refusal::MalformedEvent("its version is out of turn"))
            }
            // The unknown outcome that it repeats is in another group.
            (GroupChange::Proposed(it), _) if it.requirement.mode == Mode::Approve => {
                let repeats = self.state.groups.uninvestigated(it.request);
                let alone = Proposal { repeats, ..(**it).clone() };
                let change = Change::Group(GroupChange::Proposed(alone.into()));
                self.state.check(&Event { change, ..event.clone() }, check_assertion)
            }
            _ => self.state.check(event, check_assertion),
        }
    }
}

fn conclusions(
    head: &Checkpoint,
    events: usize,
    trust: Option<Trust>,
    weighed: bool,
) -> (Vec<String>, Vec<String>) {
    let mut checked = vec![
        format!(
            "Its {events} events are signed, and are among the {} of {}.",
            head.size, head.origin
        ),
        "The group's events have no gap, and obeyed the rules, given the accounts, enrolments, \
         sessions, step-ups and generation that the receipt holds."
            .into(),
    ];
    let mut not_checked = vec![
        "A receipt proves what is in the log, and not what is absent. It could leave out the \
         group's later events, a stop switch, a newer generation, the loss of a reviewer's \
         authority, or another use of a step-up."
            .to_owned(),
        "It does not show that the accounts, enrolments and generation were themselves allowed, \
         or that others were shown the same log. Verify an export for all of that."
            .into(),
    ];
    match weighed {
        true => checked.push("The requirement follows from the policy and the arguments.".into()),
        false => {
            not_checked.push("For lack of contents, the requirement is taken as recorded.".into())
        }
    }
    if let Some(Trust { vouched, not_vouched }) = trust {
        checked.push(vouched);
        not_checked.extend(not_vouched);
    }
    (checked, not_checked)
}

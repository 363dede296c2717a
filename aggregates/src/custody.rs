//! What happens to contents: erasure, the legal holds that block it, and taking them out.

use imbl::OrdMap;
use serde::{Deserialize, Serialize};

use crate::{
    Actor, Change, Event, Id, Refusal, State, Time, control, ensure,
    scopes::{self, Scopes},
};

/// Its stream is the one whose contents it concerns, or the ledger's for all of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[strum(serialize_all = "snake_case")]
pub enum CustodyChange {
    /// Destroys the earlier contents of one proposal of a group, or of the whole stream.
    Erased {
        call: Option<Id>,
    },
    HoldPlaced,
    HoldLifted,
    /// The contents of the first `size` events left in an export.
    ContentsExported {
        size: u64,
    },
    MasterKeyRotated {
        key: u32,
    },
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Custody {
    /// The streams under legal hold, and since when.
    pub holds: OrdMap<Id, Time>,
    /// The number of the key that wraps new contents.
    pub master_key: u32,
    pub master_key_since: Time,
    /// How many erasures there have been, which tells a process to drop what it has cached.
    pub erasures: u64,
}

impl Custody {
    pub fn is_held(&self, stream: Id) -> bool {
        self.holds.contains_key(&stream) || self.holds.contains_key(&control::STREAM)
    }

    pub(crate) fn apply(&mut self, event: &Event, change: &CustodyChange) {
        match change {
            CustodyChange::HoldPlaced => drop(self.holds.insert(event.stream, event.time)),
            CustodyChange::HoldLifted => drop(self.holds.remove(&event.stream)),
            CustodyChange::MasterKeyRotated { key } => {
                (self.master_key, self.master_key_since) = (*key, event.time);
            }
            CustodyChange::Erased { .. } => self.erasures += 1,
            CustodyChange::ContentsExported { .. } => {}
        }
    }
}

impl Event {
    /// Whether this event destroyed the contents of an earlier one.
    pub fn erases(&self, earlier: &Self) -> bool {
        let Change::Custody(CustodyChange::Erased { call }) = &self.change else { return false };
        let covered = match (&earlier.change, call) {
            // An operator's reasons outlive retention. They can name what is to be forgotten,
            // so an operator's erasure, which gives a reason of its own, takes them.
            (Change::Custody(_), _) if self.actor != Actor::Operator => false,
            (Change::Custody(CustodyChange::Erased { call: other }), Some(_)) => other == call,
            // What was said of several calls, or of their group, goes with the first of them.
            (Change::Group(change), Some(call)) => {
                let about = change.calls();
                about.is_empty() || about.contains(call)
            }
            _ => true,
        };
        covered && earlier.stream == self.stream && earlier.index < self.index
    }
}

impl State {
    pub(crate) fn check_custody(
        &self,
        event: &Event,
        change: &CustodyChange,
    ) -> Result<(), Refusal> {
        let by_operator = ensure(event.actor == Actor::Operator, Refusal::WrongActor);
        match change {
            CustodyChange::Erased { .. } => {
                let allowed = matches!(event.actor, Actor::Operator | Actor::System);
                ensure(allowed && event.stream != control::STREAM, Refusal::WrongActor)?;
                ensure(!self.custody.is_held(event.stream), Refusal::LegalHold)?;
                let open = self.groups.get(event.stream).and_then(|group| group.unsettled());
                open.map_or(Ok(()), |call| Err(Refusal::WrongStatus(call.status)))?;
                let present = self.accounts.person(event.stream).is_some_and(|it| !it.removed);
                ensure(!present, Refusal::Conflict("Remove the person's account first.".into()))
            }
            CustodyChange::HoldLifted => {
                by_operator?;
                ensure(self.custody.holds.contains_key(&event.stream), Refusal::NotFound("hold"))
            }
            CustodyChange::ContentsExported { .. } if event.actor.session().is_some() => {
                self.accounts.require_scopes(event.actor, &Scopes::one(scopes::AUDIT), event.time)
            }
            CustodyChange::MasterKeyRotated { key } => {
                let next = self.custody.master_key.checked_add(1) == Some(*key);
                by_operator.and(ensure(next, Refusal::MalformedEvent("its key is out of turn")))
            }
            CustodyChange::HoldPlaced | CustodyChange::ContentsExported { .. } => by_operator,
        }
    }
}

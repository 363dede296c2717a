//! The requester's own word, for a write in `confirm` mode.

use countersign_aggregates::{
    Id, Mode, Refusal, ensure,
    group::{Call, GroupChange, Seen, Status},
};
use serde::{Deserialize, Serialize};

use super::{Gateway, progress::Progress};
use crate::{
    identity::Caller,
    ledger::{Entry, Error},
};

/// What the person was shown. It expires with the proposal, and a proposal is sent only once.
#[derive(Serialize, Deserialize)]
pub struct Shown {
    pub proposal: Id,
    pub group: Id,
    pub calls: Vec<Seen>,
}

impl Gateway {
    /// Confirms every call of the group that waits for it.
    pub async fn confirm(&self, caller: &Caller, id: Id) -> Result<Progress, Error> {
        let history = self.proposal_history(caller.actor(), id).await?;
        let call = history.group.call(id)?;
        ensure(call.mode == Mode::Confirm, Refusal::WrongMode)?;
        if call.status == Status::Pending && !call.draft_passed() {
            // The person has not seen a draft that passes, so they are asked again.
            self.draft_again(caller.actor(), id).await?;
            return self.progress(caller.actor(), id).await;
        }
        if matches!(call.status, Status::Preparing | Status::Pending | Status::Expired) {
            let others = history
                .group
                .with_status(Status::Pending)
                .filter(|it| it.id() != id && it.draft_passed());
            let calls = [call].into_iter().chain(others).map(Call::seen).collect();
            match self
                .change_group(caller.actor(), id, vec![GroupChange::Confirmed { calls }], None)
                .await
            {
                Err(Error::Refused(Refusal::WrongStatus(_))) => {}
                confirmed => drop(confirmed?),
            }
        }
        self.resume(caller, id).await
    }

    /// Confirms and sends exactly the calls that were shown, or cancels them.
    pub async fn answer_confirmation(
        &self,
        caller: &Caller,
        Shown { proposal, group, calls }: Shown,
        agrees: bool,
    ) -> Result<Progress, Error> {
        let change = match agrees {
            true => GroupChange::Confirmed { calls },
            false => GroupChange::Cancelled { calls: calls.iter().map(|call| call.id).collect() },
        };
        match self.ledger.record(Entry::new(caller.actor(), group, change)).await {
            // It has moved on since it was shown. It is shown again, or its outcome is.
            Ok(_)
            | Err(Error::Refused(
                Refusal::DigestMismatch
                | Refusal::DraftNotPassed
                | Refusal::WrongStatus(_)
                | Refusal::Expired(_)
                | Refusal::NotFound(_),
            )) => {}
            Err(error) => return Err(error),
        }
        match agrees {
            true => self.resume(caller, proposal).await,
            false => self.progress(caller.actor(), proposal).await,
        }
    }
}

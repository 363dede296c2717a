//! Destroys contents, in the commit that records it.

use std::sync::Arc;

use countersign_aggregates::{
    Actor, Event, Id, Refusal, State, account::AccountChange, custody::CustodyChange,
};

use super::{
    contents,
    subject::{Stream, Subject},
};
use crate::{
    ledger::{Entry, Error, Fault, Ledger, keys::Sealed},
    proof::chain::Chain,
};

/// Returns the event. Erasing a person also removes their account, if they still have one.
pub async fn erase(
    ledger: &Ledger,
    subject: &Subject,
    reason: Arc<Sealed>,
) -> Result<Event, Error> {
    let chain = ledger.projected().await?;
    let call = match subject {
        Subject::Proposal(id) => Some(*id),
        _ => None,
    };
    erase_in(ledger, &chain, &subject.find(ledger, &chain).await?, call, reason).await
}

/// Erases one call of a stream that was read at this chain, or all of it.
pub(super) async fn erase_in(
    ledger: &Ledger,
    chain: &Chain,
    stream: &Stream,
    call: Option<Id>,
    reason: Arc<Sealed>,
) -> Result<Event, Error> {
    let (mut state, mut entries) = (chain.state.clone(), Vec::new());
    if state.accounts.person(stream.id).is_some_and(|person| !person.removed) {
        let removal = Entry::new(Actor::Operator, stream.id, AccountChange::AccountRemoved);
        state.apply(&ledger.rehearse(&state, &removal)?);
        entries.push(removal);
    }
    let erased = Entry::new(Actor::Operator, stream.id, CustodyChange::Erased { call });
    entries.push(destroying(ledger, &state, erased.with(reason), &stream.events)?);
    let mut recorded = Vec::new();
    for decision in ledger.record_all(entries).await? {
        recorded.push(decision?.event);
    }
    finish(ledger, chain.size(), &recorded).await?;
    Ok(recorded.pop().ok_or_else(|| Fault::unavailable("the writer gave no decision"))?)
}

/// The erasure, with all that it covers of these events.
pub(super) fn destroying(
    ledger: &Ledger,
    state: &State,
    erased: Entry,
    events: &[Event],
) -> Result<Entry, Refusal> {
    let erasure = ledger.rehearse(state, &erased)?;
    let covered = events.iter().filter(|it| it.content.is_some() && erasure.erases(it));
    Ok(erased.destroying(covered.map(|event| event.index).collect()))
}

/// An erasure also covers a note that came after its stream was read, at size `read_at`.
/// A crash before this leaves that note for the scrub to report, and no reader shows it.
pub(super) async fn finish(ledger: &Ledger, read_at: u64, erasures: &[Event]) -> Result<(), Fault> {
    let ids: Vec<Id> = erasures.iter().map(|erasure| erasure.stream).collect();
    let streams = ledger.streams(&*ledger.head()?, &ids).await?;
    let late = streams.values().flatten().filter(|event| event.index >= read_at);
    let covered = late.filter(|event| erasures.iter().any(|erasure| erasure.erases(event)));
    contents::delete(ledger, covered.collect()).await
}

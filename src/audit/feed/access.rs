//! Who may read the whole log.

use countersign_aggregates::{
    Actor, Refusal, State, ensure,
    scopes::{AUDIT, Scopes},
};

use crate::identity::Caller;

/// No upstream can have this name, so a token with only this scope can call nothing.
const FEED_SCOPE: &str = "read:countersign";

pub fn require_auditor(state: &State, actor: Actor) -> Result<(), Refusal> {
    Scopes::require(&[&state.accounts.signed_in(actor)?.scopes], &Scopes::one(AUDIT))
}

/// An auditor's token that names the feed. `read:*` does not, so their other agents cannot read it.
pub fn require_follower(state: &State, caller: &Caller) -> Result<(), Refusal> {
    let (token, needed) = (caller.token(), Scopes::one(FEED_SCOPE));
    ensure(token.scopes.0.contains(FEED_SCOPE), Refusal::InsufficientScope(needed))?;
    let person = state.accounts.person(token.agent.person).ok_or(Refusal::Unauthenticated)?;
    Scopes::require(&[&person.scopes], &Scopes::one(AUDIT))
}

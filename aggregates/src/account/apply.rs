//! Folds a person's events into the accounts.

use std::sync::Arc;

use super::{
    AccountChange, Accounts, Enrolment, FAILURES_MAX, LOCK_OUT, NONCE_TTL, Person, Session, Token,
    step_up::{self, Method, StepUp},
    step_up_key,
};
use crate::{Actor, Agent, Event, Hash, Time, expiring::Expiring, group::Seen};

impl Accounts {
    pub(crate) fn apply(&mut self, event: &Event, change: &AccountChange) {
        self.sessions.prune(event.time);
        self.tokens.prune(event.time);
        self.step_ups.prune(event.time);
        self.spent.prune(event.time);
        let person = Arc::make_mut(self.people.entry(event.stream).or_default());
        person.apply(event, change);
        if person.removed {
            self.by_subject.remove(&person.subject);
        } else {
            self.by_subject.insert(person.subject, person.id);
        }
        self.apply_to_access(event, change);
    }

    fn apply_to_access(&mut self, event: &Event, change: &AccountChange) {
        use AccountChange as C;
        let (person, session) = (event.stream, event.actor.session().unwrap_or_default());
        match change {
            C::AccountDisabled | C::AccountRemoved | C::PasswordSet => {
                self.sessions.remove_where(|session| session.person == person);
                self.tokens.remove_where(|token| token.agent.person == person);
            }
            // Whoever holds an old session must not be the one to enrol the next factor.
            C::FactorsReset => self.sessions.remove_where(|session| session.person == person),
            &C::SignedIn { session: id, secret, expires_at, ref method } => {
                self.sessions.insert(id, Session { id, person, secret, expires_at }, expires_at);
                self.spend(method.nonce(), event.time);
            }
            C::SignedOut => drop(self.sessions.remove(&session)),
            C::TotpEnrolled { .. }
            | C::TotpRemoved
            | C::PasskeyEnrolled(_)
            | C::PasskeyRemoved { .. } => {
                self.step_ups.remove(&step_up_key(event.actor, step_up::for_changing_factors()));
            }
            C::SteppedUp { binding, method } => {
                let good_until = method.good_until(event.time);
                let proof = StepUp { index: event.index, level: method.level(), good_until };
                self.step_ups.insert(step_up_key(event.actor, *binding), proof, good_until);
                self.spend(method.nonce(), event.time);
            }
            C::TokenIssued { token, client, scopes, secrets, code } => {
                self.keep_token(Token {
                    id: *token,
                    agent: Agent { person, client: *client },
                    profile: event.content_ref(),
                    scopes: scopes.clone(),
                    secrets: secrets.clone(),
                    issued_at: event.time,
                });
                self.spend(*code, event.time);
            }
            C::TokenRenewed { token, secrets, .. } => {
                if let Some(old) = self.tokens.remove(token) {
                    self.keep_token(Token {
                        secrets: secrets.clone(),
                        ..Arc::unwrap_or_clone(old)
                    });
                }
            }
            C::TokenRevoked { token } => drop(self.tokens.remove(token)),
            _ => {}
        }
    }

    fn keep_token(&mut self, token: Token) {
        let until = token.secrets.until.unwrap_or(Time::NEVER);
        self.tokens.insert(token.id, token.into(), until);
    }

    fn spend(&mut self, nonce: Option<Hash>, now: Time) {
        if let Some(nonce) = nonce {
            self.spent.insert(nonce, (), now + NONCE_TTL);
        }
    }

    pub(crate) fn spend_vote_proof(&mut self, voter: Actor, calls: &[Seen]) {
        self.step_ups.remove(&step_up_key(voter, step_up::for_approving(calls)));
    }

    pub(crate) fn end_all_access(&mut self) {
        (self.sessions, self.tokens) = (Expiring::default(), Expiring::default());
    }
}

impl Person {
    fn apply(&mut self, event: &Event, change: &AccountChange) {
        use AccountChange as C;
        self.version = event.version;
        match change {
            C::AccountAdded { subject, scopes, outside } => {
                (self.id, self.subject, self.outside) = (event.stream, *subject, *outside);
                (self.scopes, self.profile) = (scopes.clone(), event.content_ref());
            }
            C::ScopesChanged { scopes } => self.scopes = scopes.clone(),
            C::AccountDisabled => self.disabled = true,
            C::AccountEnabled => (self.disabled, self.locked_until) = (false, Time::default()),
            C::AccountRemoved => {
                (self.disabled, self.removed) = (true, true);
                (self.profile, self.password, self.totp, self.enrolments) = Default::default();
            }
            C::PasswordSet => self.password = event.content_ref(),
            C::SignInFailed => self.sign_in_failures += 1,
            C::StepUpFailed => self.step_up_failures += 1,
            C::SignedIn { .. } => self.sign_in_failures = 0,
            C::TotpEnrolled { step } => (self.totp, self.totp_step) = (event.content_ref(), *step),
            C::TotpRemoved => self.totp = None,
            C::PasskeyEnrolled(passkey) => {
                self.passkeys.push(passkey.clone());
                let enrolment = Enrolment { at: event.time, name: event.content_ref() };
                self.enrolments.insert(passkey.id.clone(), enrolment);
            }
            C::PasskeyRemoved { id } => {
                self.passkeys.retain(|passkey| passkey.id != *id);
                self.enrolments.remove(id);
            }
            C::FactorsReset => (self.totp, self.passkeys, self.enrolments) = Default::default(),
            C::SteppedUp { method, .. } => {
                self.step_up_failures = 0;
                if let Method::PasswordAndTotp { step } = method {
                    self.totp_step = *step;
                }
            }
            C::SignedOut
            | C::TokenIssued { .. }
            | C::TokenRenewed { .. }
            | C::TokenRevoked { .. } => {}
        }
        for failures in [&mut self.sign_in_failures, &mut self.step_up_failures] {
            if *failures >= FAILURES_MAX {
                (*failures, self.locked_until) = (0, event.time + LOCK_OUT);
            }
        }
    }
}

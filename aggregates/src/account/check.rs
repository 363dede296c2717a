//! Who may change an account, sign in, step up or hold a token.

use super::{
    AccountChange, Person, SignInMethod,
    step_up::{self, AssertionCheck, Method},
};
use crate::{Actor, Event, Hash, Refusal, State, Time, ensure, scopes::Scopes};

const PASSKEYS_MAX: usize = 20;
/// What a browser says about a passkey goes into a leaf as it is.
const PASSKEY_FIELD_BYTES_MAX: usize = 2048;

impl State {
    pub(crate) fn check_account(
        &self,
        event: &Event,
        change: &AccountChange,
        assertions: AssertionCheck,
    ) -> Result<(), Refusal> {
        use AccountChange as C;
        if let C::AccountAdded { subject, scopes, outside } = change {
            self.require_manager(event, *outside)?;
            scopes.validate()?;
            self.require_no_puppet(event.actor, scopes.iter())?;
            ensure(self.accounts.with_subject(*subject).is_none(), Refusal::NameTaken)?;
            return ensure(self.accounts.person(event.stream).is_none(), Refusal::NameTaken);
        }
        let person = self.accounts.person(event.stream).filter(|person| !person.removed);
        let person = person.ok_or(Refusal::NotFound("account"))?;
        let own_session = event.actor.session().and(event.actor.person()) == Some(person.id);
        let by_self = ensure(own_session, Refusal::SessionRequired);
        let by_admin = || self.require_admin(event.actor, event.time);
        let by_system = ensure(event.actor == Actor::System, Refusal::WrongActor);
        match change {
            C::AccountAdded { .. } | C::AccountEnabled => by_admin(),
            C::FactorsReset => {
                by_admin()?;
                ensure(!own_session, not_for_oneself("resets their own second factors"))?;
                self.require_no_puppet(event.actor, person.scopes.iter())
            }
            C::ScopesChanged { scopes } => {
                self.require_manager(event, person.outside)?;
                self.check_grant(event.actor, person, scopes)?;
                // An identity provider's word cannot be refused.
                by_system.or_else(|_| self.keep_an_admin(person, scopes))
            }
            C::AccountDisabled | C::AccountRemoved => {
                by_admin()?;
                self.keep_an_admin(person, &Scopes::default())
            }
            C::PasswordSet => {
                ensure(!person.outside, Refusal::WrongActor)?;
                by_self.or_else(|_| {
                    by_admin().and(self.require_no_puppet(event.actor, person.scopes.iter()))
                })
            }
            C::SignInFailed => by_system.and(person.require_unlocked(event.time)),
            C::StepUpFailed => by_self.and(person.require_unlocked(event.time)),
            C::SignedIn { method, .. } => by_system.and(self.check_sign_in(person, method, event)),
            C::SignedOut => by_self,
            C::TotpEnrolled { .. }
            | C::TotpRemoved
            | C::PasskeyEnrolled(_)
            | C::PasskeyRemoved { .. } => by_self.and(self.check_factor(person, event, change)),
            C::SteppedUp { binding, method } => {
                by_self?;
                self.check_step_up(person, event, *binding, method, assertions)
            }
            C::TokenIssued { .. } | C::TokenRenewed { .. } | C::TokenRevoked { .. } => {
                let revokes = matches!(change, C::TokenRevoked { .. });
                let by_operator = ensure(event.actor == Actor::Operator, Refusal::WrongActor);
                // An administrator may take a token away, but never act as someone else's agent.
                by_self.or(by_system).or(if revokes { by_admin() } else { by_operator })?;
                self.check_token(person, event.time, change)
            }
        }
    }

    fn require_manager(&self, event: &Event, outside: bool) -> Result<(), Refusal> {
        if outside && event.actor == Actor::System {
            return Ok(());
        }
        self.require_admin(event.actor, event.time)
    }

    fn check_grant(&self, by: Actor, person: &Person, scopes: &Scopes) -> Result<(), Refusal> {
        scopes.validate()?;
        let widens_own = by.person() == Some(person.id) && !person.scopes.covers(scopes);
        ensure(!widens_own, not_for_oneself("adds to their own scopes"))?;
        self.require_no_puppet(by, scopes.iter().filter(|scope| !person.scopes.grants(scope)))
    }

    /// Governance would mean nothing if an administrator could make, or take over, the second
    /// person. `scopes` are those that the change would put within their reach.
    fn require_no_puppet<'a>(
        &self,
        by: Actor,
        mut scopes: impl Iterator<Item = &'a str>,
    ) -> Result<(), Refusal> {
        let governed = self.control.settings.governed && by.session().is_some();
        match scopes.find(|it| governed && !it.starts_with("read:") && !it.starts_with("write:")) {
            Some(scope) => Err(Refusal::Conflict(format!(
                "Policy changes are governed, so only `countersign user` can grant {scope}, or \
                 replace the password or the second factors of someone who has it."
            ))),
            None => Ok(()),
        }
    }

    fn keep_an_admin(&self, person: &Person, scopes_after: &Scopes) -> Result<(), Refusal> {
        let needed = &self.control.settings.admin_scopes;
        let is_admin = |person: &Person| !person.disabled && person.scopes.covers(needed);
        let stays = !is_admin(person) || scopes_after.covers(needed);
        let another =
            || self.accounts.people().any(|other| other.id != person.id && is_admin(other));
        ensure(stays || another(), Refusal::LastAdmin)
    }

    fn require_unspent(&self, nonce: Option<Hash>, now: Time) -> Result<(), Refusal> {
        let spent = nonce.is_some_and(|nonce| self.accounts.spent.get(&nonce, now).is_some());
        ensure(!spent, Refusal::AlreadyUsed)
    }

    fn check_sign_in(
        &self,
        person: &Person,
        method: &SignInMethod,
        event: &Event,
    ) -> Result<(), Refusal> {
        // Guessing at the password must not lock out someone who has a better way in.
        if *method == SignInMethod::Password {
            person.require_unlocked(event.time)?;
        }
        // A passkey must not let someone in whom their identity provider has since turned away.
        let bypasses_provider = person.outside && matches!(method, SignInMethod::Passkey { .. });
        ensure(!person.disabled && !bypasses_provider, Refusal::WrongCredentials)?;
        self.require_unspent(method.nonce(), event.time)
    }

    fn check_factor(
        &self,
        person: &Person,
        event: &Event,
        change: &AccountChange,
    ) -> Result<(), Refusal> {
        let proved =
            self.accounts.step_up(event.actor, step_up::for_changing_factors(), event.time);
        ensure(!person.has_second_factor() || proved.is_some(), Refusal::StepUpRequired)?;
        match change {
            AccountChange::PasskeyRemoved { id } => person.passkey(id).map(drop),
            AccountChange::TotpRemoved => ensure(person.totp.is_some(), Refusal::NotFound("code")),
            AccountChange::PasskeyEnrolled(passkey) => {
                require_small([&passkey.id, &passkey.public_key])?;
                ensure(person.passkey(&passkey.id).is_err(), Refusal::AlreadyUsed)?;
                let room = person.passkeys.len() < PASSKEYS_MAX;
                ensure(room, Refusal::invalid("An account holds at most 20 passkeys."))
            }
            _ => Ok(()),
        }
    }

    fn check_step_up(
        &self,
        person: &Person,
        event: &Event,
        binding: Hash,
        method: &Method,
        assertions: AssertionCheck,
    ) -> Result<(), Refusal> {
        self.require_unspent(method.nonce(), event.time)?;
        match method {
            Method::PasswordAndTotp { step } => {
                person.require_unlocked(event.time)?;
                ensure(person.totp.is_some(), Refusal::WrongCredentials)?;
                ensure(*step > person.totp_step, Refusal::AlreadyUsed)
            }
            Method::Passkey { id, nonce, asked_at, assertion } => {
                require_small(assertion.fields())?;
                let fresh = (*asked_at..method.good_until(event.time)).contains(&event.time);
                ensure(fresh, Refusal::PasskeyRefused("the challenge is too old".into()))?;
                let session = event.actor.session().unwrap_or_default();
                let challenge =
                    step_up::challenge(&self.control.origin, session, binding, *nonce, *asked_at);
                assertions(person.passkey(id)?, assertion, challenge)
                    .map_err(Refusal::PasskeyRefused)
            }
            Method::Oidc { .. } => {
                // The provider's word is not one of the factors that it would be changing.
                let decides = binding != step_up::for_changing_factors();
                ensure(person.outside && decides, Refusal::WrongActor)
            }
        }
    }

    fn check_token(
        &self,
        person: &Person,
        now: Time,
        change: &AccountChange,
    ) -> Result<(), Refusal> {
        let held = |id| {
            let token = self.accounts.token(id, now).filter(|it| it.agent.person == person.id);
            token.ok_or(Refusal::NotFound("token"))
        };
        match change {
            AccountChange::TokenIssued { token, scopes, code, .. } => {
                ensure(!person.disabled, Refusal::Conflict("The account is disabled.".into()))?;
                scopes.validate()?;
                Scopes::require(&[&person.scopes], scopes)?;
                ensure(self.accounts.token(*token, now).is_none(), Refusal::AlreadyUsed)?;
                self.require_unspent(*code, now)
            }
            AccountChange::TokenRenewed { token, presented, .. } => {
                ensure(held(*token)?.secrets.refresh == Some(*presented), Refusal::AlreadyUsed)
            }
            AccountChange::TokenRevoked { token } => held(*token).map(drop),
            _ => Ok(()),
        }
    }
}

fn not_for_oneself(what: &str) -> Refusal {
    Refusal::Conflict(format!("Nobody {what}. Ask another administrator, or the operator."))
}

fn require_small<const N: usize>(fields: [&String; N]) -> Result<(), Refusal> {
    let limit = PASSKEY_FIELD_BYTES_MAX;
    let small = fields.iter().all(|field| field.len() <= limit);
    ensure(small, Refusal::TooLarge { what: "A part of the passkey's answer", limit })
}

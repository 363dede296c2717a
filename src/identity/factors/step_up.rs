//! Proves that the person is present for one decision. It never is the decision.

use countersign_aggregates::{
    Hash, Id, Intent, Refusal, StepUpLevel, Time,
    account::{
        AccountChange,
        step_up::{self, Method},
    },
    ensure,
    group::Seen,
};
use serde::{Deserialize, Serialize};

use super::{Challenge, Factors, PasskeyAnswer};
use crate::ledger::{Entry, Error};

/// The one thing that a step-up is for.
pub struct Purpose {
    pub binding: Hash,
    level: StepUpLevel,
}

impl Purpose {
    pub fn changing_factors() -> Self {
        Self { binding: step_up::for_changing_factors(), level: StepUpLevel::Any }
    }

    pub fn allows(&self, way: Way) -> Result<(), Refusal> {
        ensure(way == Way::Passkey || self.level < StepUpLevel::Passkey, Refusal::PasskeyRequired)?;
        let by_provider = way == Way::Oidc && self.binding == step_up::for_changing_factors();
        ensure(!by_provider, Refusal::PasskeyRequired)
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Way {
    Passkey,
    PasswordAndTotp,
    Oidc,
}

/// How the person can step up for a purpose, and whether they have.
#[derive(Serialize)]
pub struct Offer {
    methods: Vec<Way>,
    passkey: Option<Challenge>,
    /// How much longer an unspent step-up holds.
    verified_for_ms: Option<u64>,
}

impl Factors<'_> {
    /// Refuses anyone whose vote for these calls would fail for any reason but a missing step-up.
    pub fn approving(&self, group: Id, calls: Vec<Seen>) -> Result<Purpose, Refusal> {
        let vote = Entry::new(self.actor, group, Intent::Vote(calls.clone()));
        match self.identity.ledger.rehearse(&self.state, &vote) {
            Ok(_) | Err(Refusal::StepUpRequired | Refusal::PasskeyRequired) => {}
            // Whether it is open is not for a stranger to learn.
            Err(Refusal::NotFound(_)) => return Err(Refusal::NotFound("open proposal")),
            Err(refusal) => return Err(refusal),
        }
        let group = self.state.groups.get(group);
        let chosen = calls.iter().filter_map(|seen| group?.call(seen.id).ok());
        let level = chosen.map(|call| call.proposal.requirement.step_up).max().unwrap_or_default();
        Ok(Purpose { binding: step_up::for_approving(&calls), level })
    }

    pub fn offer(&self, purpose: &Purpose) -> Offer {
        let asks_provider = !self.config.admin.approvals.provider_acr_values().is_empty();
        let held = [
            (Way::Passkey, self.usable_passkeys().next().is_some()),
            (Way::PasswordAndTotp, self.may_use_totp() && self.person.totp.is_some()),
            (Way::Oidc, self.person.outside && asks_provider),
        ];
        let usable = held.into_iter().filter(|&(way, held)| held && purpose.allows(way).is_ok());
        let methods: Vec<_> = usable.map(|(way, _)| way).collect();
        let now = self.identity.ledger.now();
        let proof = self.state.accounts.step_up(self.actor, purpose.binding, now);
        Offer {
            passkey: methods.contains(&Way::Passkey).then(|| self.challenge_for(purpose.binding)),
            verified_for_ms: proof.map(|proof| proof.good_until.since(now).0),
            methods,
        }
    }

    /// Returns when the step-up ends.
    pub async fn step_up_by_totp(
        &self,
        purpose: &Purpose,
        password: &str,
        code: &str,
    ) -> Result<Time, Error> {
        purpose.allows(Way::PasswordAndTotp)?;
        self.step_up(purpose.binding, self.check_totp(password, code).await?).await
    }

    /// Returns when the step-up ends.
    pub async fn step_up_by_passkey(
        &self,
        purpose: &Purpose,
        answer: PasskeyAnswer,
    ) -> Result<Time, Error> {
        self.step_up(purpose.binding, self.passkey_method(answer)?).await
    }

    async fn step_up(&self, binding: Hash, method: Method) -> Result<Time, Error> {
        let until = method.good_until(self.identity.ledger.now());
        self.record(AccountChange::SteppedUp { binding, method }).await?;
        Ok(until)
    }
}

//! One-time codes from an authenticator app: SHA-1, six digits, 30 seconds, one step of drift.

use base64::{Engine, prelude::BASE64_STANDARD};
use countersign_aggregates::{
    Id, Refusal, Time,
    account::{AccountChange, NONCE_TTL, step_up::Method},
    ensure,
};
use qrcode::{QrCode, render::svg};
use serde::Serialize;
use totp_rs::Builder;

use super::Factors;
use crate::ledger::{Error, Fault};

const TICKET: &str = "totp enrolment";
const LABEL_CHARS_MAX: usize = 60;

type Secret = [u8; 20];

/// A secret that is not enrolled until a code shows that an app holds it.
#[derive(Serialize)]
pub struct TotpSetup {
    ticket: String,
    secret: String,
    uri: String,
    /// The URI as an image, in a `data:` URL.
    qr_code: String,
}

impl Factors<'_> {
    /// Whether this server takes a password and a code from this person.
    pub fn may_use_totp(&self) -> bool {
        !self.person.outside && self.config.admin.approvals.accepts_totp()
    }

    fn require_totp_allowed(&self) -> Result<(), Refusal> {
        ensure(self.may_use_totp(), Refusal::PasskeyRequired)
    }

    pub async fn begin_totp(&self) -> Result<TotpSetup, Error> {
        self.require_totp_allowed()?;
        let (ledger, secret) = (&self.identity.ledger, rand::random::<Secret>());
        let name = self.identity.name_of(&self.state, self.actor).await?;
        // A colon parts the issuer from the name.
        let label: String = name.replace(':', " ").chars().take(LABEL_CHARS_MAX).collect();
        let totp = generator(secret).with_issuer(Some("Countersign")).with_account_name(label);
        let totp = totp.build().map_err(Fault::unavailable)?;
        let uri = totp.to_url().map_err(Fault::unavailable)?;
        let code = QrCode::new(&uri).map_err(Fault::unavailable)?;
        let image = code.render::<svg::Color>().min_dimensions(200, 200).build();
        let ticket = (self.actor.session(), ledger.now() + NONCE_TTL, secret);
        Ok(TotpSetup {
            ticket: ledger.keys().seal_ticket(TICKET, &ticket),
            secret: totp.secret().to_base32(),
            uri,
            qr_code: format!("data:image/svg+xml;base64,{}", BASE64_STANDARD.encode(image)),
        })
    }

    pub async fn enrol_totp(
        &self,
        ticket: &str,
        code: &str,
        password: Option<&str>,
    ) -> Result<(), Error> {
        self.require_totp_allowed()?;
        let (ledger, now) = (&self.identity.ledger, self.identity.ledger.now());
        let opened = ledger.keys().open_ticket::<(Option<Id>, Time, Secret)>(TICKET, ticket);
        let (.., secret) = opened
            .filter(|&(session, until, _)| session == self.actor.session() && now < until)
            .ok_or_else(|| Refusal::invalid("This QR code is out of date. Start again."))?;
        let wrong = || Refusal::invalid("That is not the app's current code for this QR code.");
        let step = step_of(secret, code, now).ok_or_else(wrong)?;
        self.require_fresh_for_first(password).await?;
        self.record_with(AccountChange::TotpEnrolled { step }, &secret).await
    }

    pub async fn remove_totp(&self) -> Result<(), Error> {
        self.record(AccountChange::TotpRemoved).await
    }

    /// A wrong password and a wrong code get the same answer, and count toward the same lock-out.
    pub(super) async fn check_totp(&self, password: &str, code: &str) -> Result<Method, Error> {
        self.require_totp_allowed()?;
        let ledger = &self.identity.ledger;
        let none = || Refusal::invalid("Set up an authenticator app on your account page first.");
        let secret = ledger.live_content(self.person.totp.ok_or_else(none)?).await?;
        self.person.require_unlocked(ledger.now())?;
        let knows_password = self.identity.password_matches(Some(&self.person), password).await?;
        match step_of(secret, code, ledger.now()).filter(|_| knows_password) {
            Some(step) => Ok(Method::PasswordAndTotp { step }),
            None => Err(self.count_failure().await),
        }
    }
}

fn generator(secret: Secret) -> Builder {
    Builder::new().with_secret(secret)
}

/// The step at which the code is right. Apps show it with a space in the middle.
fn step_of(secret: Secret, code: &str, now: Time) -> Option<u64> {
    let seconds = now.timestamp().as_second().try_into().ok()?;
    generator(secret).build().ok()?.check(&code.replace(' ', ""), seconds)
}

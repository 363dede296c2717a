//! Tells people what waits for them, and keeps archives and witnesses up to date.
//!
//! The log is the outbox. Each receiver has a cursor in it, so a commit does nothing on a
//! receiver's behalf, and a receiver that is down holds up only itself.

pub mod backlog;
mod courier;
mod email;
mod enrolment;
mod notice;
mod outbox;
mod slack;
mod turn;
mod webhook;
mod wording;

use anyhow::{Context, ensure};
use courier::{Channel, Receiver};
use email::Email;
use slack::Slack;
pub use turn::retry_now;
use webhook::Webhook;

use crate::{
    audit::{
        feed::{Archive, cursor::Cursor},
        witness::Witness,
    },
    config::{self, Config},
    gateway::Gateway,
    ledger::{Fault, Ledger},
};

const WEBHOOK: &str = "webhook";
const SLACK: &str = "slack";
const EMAIL: &str = "email";
const MESSAGE_RECEIVERS: [&str; 3] = [WEBHOOK, SLACK, EMAIL];

/// One receiver's part of the operator's file.
#[derive(Clone, Copy)]
enum Settings<'a> {
    Webhook(&'a config::notifications::Webhook),
    Slack(&'a config::notifications::Slack),
    Email(&'a config::notifications::Email),
    Archive(&'a config::audit::Archive),
    Witness(&'a config::audit::Witness),
}

impl<'a> Settings<'a> {
    fn all(config: &'a Config) -> Vec<Self> {
        let approvals = &config.admin.approvals;
        let single = [
            approvals.notifications.webhook.as_ref().map(Self::Webhook),
            approvals.notifications.slack.as_ref().map(Self::Slack),
            approvals.notifications.email.as_ref().map(Self::Email),
            approvals.audit_archive.as_ref().map(Self::Archive),
        ];
        let witnesses = config.audit.witnesses.iter().map(Self::Witness);
        single.into_iter().flatten().chain(witnesses).collect()
    }

    /// It leaves out the address, so that correcting one keeps its backlog.
    fn name(self) -> String {
        match self {
            Self::Webhook(_) => WEBHOOK.into(),
            Self::Slack(_) => SLACK.into(),
            Self::Email(_) => EMAIL.into(),
            Self::Archive(_) => "archive".into(),
            Self::Witness(witness) => format!("witness {}", witness.key.0.name()),
        }
    }

    fn takes_messages(self) -> bool {
        !matches!(self, Self::Archive(_) | Self::Witness(_))
    }

    fn receiver(self) -> anyhow::Result<Receiver> {
        Ok(match self {
            Self::Webhook(it) => Receiver::Messages(Channel::Webhook(Webhook::new(it)?)),
            Self::Slack(it) => Receiver::Messages(Channel::Slack(Slack::new(it)?)),
            Self::Email(it) => Receiver::Messages(Channel::Email(Email::new(it)?.into())),
            Self::Archive(it) => Receiver::Archive(Archive::new(it)?),
            Self::Witness(it) => Receiver::Witness(Witness::new(it)?.into()),
        })
    }
}

/// The receivers that a file names, with their settings checked.
pub struct Receivers(Vec<(String, Receiver)>);

impl Receivers {
    pub fn of(config: &Config) -> anyhow::Result<Self> {
        let mut receivers = Vec::new();
        for settings in Settings::all(config) {
            let name = settings.name();
            ensure!(receivers.iter().all(|(other, _)| *other != name), "{name} is named twice");
            let receiver = settings.receiver().with_context(|| format!("the {name} settings"))?;
            receivers.push((name, receiver));
        }
        Ok(Self(receivers))
    }

    pub async fn start(self, gateway: &Gateway) -> anyhow::Result<()> {
        enrolment::enrol(&gateway.ledger, &gateway.config).await?;
        // A start ends any back-off, since the settings may have been corrected.
        retry_now(&gateway.ledger).await?;
        for (name, receiver) in self.0 {
            gateway.in_background(courier::run(gateway.clone(), name, receiver));
        }
        Ok(())
    }
}

/// The newest checkpoint that this witness has cosigned.
pub async fn cosigned_by(
    ledger: &Ledger,
    witness: &config::audit::Witness,
) -> Result<Option<String>, Fault> {
    let cursor = Cursor::load(ledger, &Settings::Witness(witness).name()).await?;
    Ok(cursor.and_then(|it| it.cosigned))
}

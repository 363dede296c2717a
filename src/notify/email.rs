//! One mail for each person who can act on a notice.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context, anyhow, ensure};
use countersign_aggregates::{Id, State};
use lettre::{
    Address, AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor,
    message::{Mailbox, header::ContentType},
    transport::smtp,
};
use url::Url;

use super::{notice::Notice, wording};
use crate::{audit::feed::ANSWER_WITHIN, config::notifications, ledger::keys::Keys};

pub struct Email {
    transport: AsyncSmtpTransport<Tokio1Executor>,
    from: Mailbox,
    addresses: BTreeMap<String, Address>,
    /// Who has had the notice in hand, so that another's failure does not repeat their mail.
    served: HashSet<(Id, Address)>,
}

impl Email {
    pub fn new(settings: &notifications::Email) -> anyhow::Result<Self> {
        let text = settings.smtp_url.expand()?;
        let url = Url::parse(&text).context("smtp_url")?;
        let encrypted = url.scheme() == "smtps" || url.query() == Some("tls=required");
        ensure!(
            encrypted || url.password().is_none(),
            "a password in smtp_url needs smtps:// or ?tls=required"
        );
        let addresses = settings.addresses.iter().map(|(name, it)| (name.clone(), it.0.clone()));
        Ok(Self {
            transport: AsyncSmtpTransport::<Tokio1Executor>::from_url(&text)?.build(),
            from: settings.from.0.clone(),
            addresses: addresses.collect(),
            served: HashSet::new(),
        })
    }

    /// Says whether the notice concerned anyone who has an address.
    pub async fn send(
        &mut self,
        keys: &Keys,
        state: &State,
        notice: &Notice,
        link: &str,
    ) -> anyhow::Result<bool> {
        let id = notice.id(keys);
        for (name, address) in &self.addresses {
            let person = state.accounts.with_subject(keys.subject(name));
            let concerned = person.is_some_and(|person| notice.concerns(person, state));
            if !concerned || self.served.contains(&(id, address.clone())) {
                continue;
            }
            let sending = self.transport.send(self.compose(keys, notice, link, address)?);
            let sent = tokio::time::timeout(ANSWER_WITHIN, sending).await;
            match sent.context("the mail server did not answer in time")? {
                Ok(_) => {}
                // It would be refused for ever, and hold up everyone else's mail.
                Err(error) if is_bad_recipient(&error) => {
                    tracing::error!("the mail server has no mailbox for {name}: {error}");
                }
                // The server's own words can quote an address, which the database must not hold.
                Err(error) => match error.status() {
                    Some(code) => return Err(anyhow!("the mail server answered {code}")),
                    None => return Err(anyhow!("{error}")),
                },
            }
            self.served.insert((id, address.clone()));
        }
        Ok(!std::mem::take(&mut self.served).is_empty())
    }

    fn compose(
        &self,
        keys: &Keys,
        notice: &Notice,
        link: &str,
        to: &Address,
    ) -> anyhow::Result<Message> {
        let (headline, advice) = (wording::headline(notice), wording::advice(notice));
        let id = keys.keyed_id("mail", &(notice.id(keys), to.to_string()));
        let message = Message::builder()
            .from(self.from.clone())
            .to(to.clone().into())
            .subject(&headline)
            .message_id(Some(format!("<{id}@{}>", self.from.email.domain())))
            .header(ContentType::TEXT_PLAIN);
        Ok(message.body(format!("{headline}\n\n{advice}\n\n{link}\n"))?)
    }
}

/// RFC 3463's statuses for an address, less the two that are about the sender's.
fn is_bad_recipient(error: &smtp::Error) -> bool {
    let text = error.to_string();
    let mut details = text.split_whitespace().filter_map(|word| word.strip_prefix("5.1."));
    error.is_permanent() && details.next().is_some_and(|detail| !["7", "8"].contains(&detail))
}

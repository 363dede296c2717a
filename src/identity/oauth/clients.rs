//! Who a client is, and where its codes may be sent.

use std::net::IpAddr;

use countersign_aggregates::{Id, Refusal};
use serde::{Deserialize, Serialize};
use url::Url;

use super::{AuthorizationServer, Failure, failure, require};
use crate::{
    config::sign_in::{is_loopback, is_protected},
    identity::Profile,
};

const PREFIX: &str = "cs_client_";
const PURPOSE: &str = "registered client";
const NAME_CHARS_MAX: usize = 80;
/// A registered client's id holds them all, and travels in URLs.
const REDIRECT_URIS_BYTES_MAX: usize = 1000;

/// What a client says of itself, when it registers or in its document.
#[derive(Serialize, Deserialize)]
pub struct ClientMetadata {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_name: Option<String>,
    #[serde(default)]
    pub redirect_uris: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Client {
    /// What the log knows it by.
    pub id: Id,
    /// Its own choice.
    pub name: String,
    /// Where it describes itself, unless it registered.
    pub document: Option<String>,
}

impl Client {
    /// Policies, upstreams and reviewers see this, so it ends in a part that no client can choose.
    pub fn full_name(&self) -> String {
        match &self.document {
            Some(url) => format!("{} ({url})", self.name),
            None => format!("{} (unverified {:.8})", self.name, self.id.to_string()),
        }
    }
}

impl ClientMetadata {
    /// Drops the redirect URIs that are unsafe, since many clients list several kinds.
    fn checked(mut self) -> Result<Self, Failure> {
        let named = |it: &str| it.chars().count() <= NAME_CHARS_MAX && Profile::named(it).is_ok();
        let message = "client_name has 1 to 80 characters, and no control characters.";
        require(self.client_name.as_deref().is_none_or(named), "invalid_client_metadata", message)?;
        self.redirect_uris.retain(|uri| Url::parse(uri).is_ok_and(|url| is_protected(&url)));
        let message = "redirect_uris needs an https URL or a loopback one, with no fragment.";
        require(!self.redirect_uris.is_empty(), "invalid_redirect_uri", message)?;
        Ok(self)
    }

    /// Exactly as listed, except that a program on the person's machine takes any free port.
    fn redirect(&self, asked: &str) -> Option<Url> {
        let without_port = |uri: &str| {
            let mut url = Url::parse(uri).ok().filter(is_loopback)?;
            url.set_port(None).ok().map(|()| url)
        };
        let loopback = without_port(asked);
        let matches =
            |it: &String| it == asked || (loopback.is_some() && without_port(it) == loopback);
        Url::parse(asked).ok().filter(|_| self.redirect_uris.iter().any(matches))
    }
}

impl AuthorizationServer<'_> {
    /// Returns what was accepted, with a new `client_id` that holds it.
    pub fn register(&self, from: IpAddr, given: ClientMetadata) -> Result<ClientMetadata, Failure> {
        self.admit_registration(from)?;
        let accepted = ClientMetadata { client_id: None, ..given }.checked()?;
        let bytes: usize = accepted.redirect_uris.iter().map(String::len).sum();
        let message = "redirect_uris are longer than 1000 bytes together.";
        require(bytes <= REDIRECT_URIS_BYTES_MAX, "invalid_redirect_uri", message)?;
        let ticket = self.identity.ledger.keys().seal_ticket(PURPOSE, &accepted);
        Ok(ClientMetadata { client_id: Some(format!("{PREFIX}{ticket}")), ..accepted })
    }

    fn admit_registration(&self, from: IpAddr) -> Result<(), Refusal> {
        // One IPv6 host often has a whole /64.
        let network = match from.to_canonical() {
            IpAddr::V4(address) => address.to_string(),
            IpAddr::V6(address) => format!("{:x}", address.to_bits() >> 64),
        };
        let [high, low, ..] = self.identity.ledger.keys().keyed_hash("network", &network).0;
        let admitted =
            self.identity.oauth.registrations.check_key(&u16::from_be_bytes([high, low]));
        admitted.map_err(|_| Refusal::RateLimited)
    }

    /// From its `client_id` and never its name, so it owns no other client's proposals.
    pub(super) fn id_of_client(&self, client_id: &str) -> Id {
        self.identity.ledger.keys().keyed_id("oauth client", &client_id)
    }

    /// The client, if `redirect_uri` is one of its own.
    pub(super) async fn client(
        &self,
        client_id: &str,
        redirect_uri: &str,
    ) -> Result<(Client, Url), Failure> {
        let document = client_id.starts_with("https://").then(|| client_id.to_owned());
        let metadata = match &document {
            Some(url) => self.fetch_document(url).await.map_err(unusable_document)?.checked()?,
            None => self.registered(client_id)?,
        };
        let redirect = metadata.redirect(redirect_uri).ok_or_else(|| {
            failure("invalid_request", "redirect_uri is not one that this client has listed.")
        })?;
        let name = metadata.client_name.unwrap_or_else(|| "Unnamed client".into());
        Ok((Client { id: self.id_of_client(client_id), name, document }, redirect))
    }

    fn registered(&self, client_id: &str) -> Result<ClientMetadata, Failure> {
        let keys = self.identity.ledger.keys();
        let opened = client_id.strip_prefix(PREFIX).and_then(|it| keys.open_ticket(PURPOSE, it));
        let message =
            "This client is not registered here. Remove the server from it and add it again.";
        opened.ok_or_else(|| failure("invalid_client", message))
    }
}

fn unusable_document(error: anyhow::Error) -> Failure {
    let cause = error.root_cause();
    failure("invalid_client", &format!("The client's metadata document cannot be used: {cause}."))
}

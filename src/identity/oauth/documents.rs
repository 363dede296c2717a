//! Client ID metadata documents: a client whose id is the URL at which it describes itself.

use std::net::SocketAddr;

use anyhow::{Context, ensure};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use tokio::sync::OnceCell;
use url::{Host, Url};

use super::{AuthorizationServer, ClientMetadata, is_public};
use crate::{config::sign_in::is_protected, identity::fetch};

const URL_BYTES_MAX: usize = 500;
const DOCUMENT_BYTES_MAX: usize = 16 * 1024;
const PRIVATE: &str = "its host is private, and not in sign_in.private_client_hosts";

/// Built at first use, since reading the system's certificates is slow.
#[derive(Default)]
pub struct HttpClients {
    public_only: OnceCell<reqwest::Client>,
    anywhere: OnceCell<reqwest::Client>,
}

/// The connection goes to the very addresses that were checked, so a second lookup cannot differ.
struct PublicOnly;

impl Resolve for PublicOnly {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let found: Vec<SocketAddr> =
                tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            match found.iter().all(|it| is_public(it.ip())) {
                true => Ok(Box::new(found.into_iter()) as Addrs),
                false => Err(PRIVATE.into()),
            }
        })
    }
}

impl AuthorizationServer<'_> {
    pub(super) async fn fetch_document(&self, client_id: &str) -> anyhow::Result<ClientMetadata> {
        ensure!(client_id.len() <= URL_BYTES_MAX, "its URL is longer than {URL_BYTES_MAX} bytes");
        let url = Url::parse(client_id)?;
        let plain = is_protected(&url) && url.as_str() == client_id && url.path() != "/";
        ensure!(plain, "its URL needs a path, and no login, fragment or dot segment");
        let request = self.http_client_for(&url).await?.get(url);
        let document: ClientMetadata = fetch::json(request, DOCUMENT_BYTES_MAX).await?;
        ensure!(document.client_id.as_deref() == Some(client_id), "it names another client_id");
        Ok(document)
    }

    async fn http_client_for(&self, url: &Url) -> anyhow::Result<&reqwest::Client> {
        let clients = &self.identity.oauth.document_clients;
        let host = url.host().context("its URL has no host")?;
        if self.config.sign_in.private_client_hosts.contains(&host.to_string()) {
            let build = async || Ok(fetch::client(self.config)?.build()?);
            return clients.anywhere.get_or_try_init(build).await;
        }
        // An address in the URL never reaches the resolver.
        match host {
            Host::Domain(_) => {}
            Host::Ipv4(address) => ensure!(is_public(address.into()), PRIVATE),
            Host::Ipv6(address) => ensure!(is_public(address.into()), PRIVATE),
        }
        let build = async || Ok(fetch::client(self.config)?.dns_resolver(PublicOnly).build()?);
        clients.public_only.get_or_try_init(build).await
    }
}

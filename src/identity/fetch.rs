//! Small JSON documents from other servers: no redirect, proxy or retry, and bounded in all ways.

use std::time::Duration;

use anyhow::{Context, ensure};
use reqwest::{Certificate, Client, ClientBuilder, RequestBuilder, header::ACCEPT};
use serde::de::DeserializeOwned;

use crate::config::Config;

const TIMEOUT: Duration = Duration::from_secs(10);

pub fn client(config: &Config) -> anyhow::Result<ClientBuilder> {
    let builder = Client::builder()
        .retry(reqwest::retry::never())
        .redirect(reqwest::redirect::Policy::none())
        .no_proxy()
        .pool_max_idle_per_host(0)
        .user_agent(concat!("countersign/", env!("CARGO_PKG_VERSION")))
        .timeout(TIMEOUT);
    let Some(path) = &config.sign_in.ca_file else { return Ok(builder) };
    let pem = std::fs::read(config.resolve(path)).context("cannot read sign_in.ca_file")?;
    Ok(builder.tls_certs_merge(Certificate::from_pem_bundle(&pem)?))
}

pub async fn json<T: DeserializeOwned>(
    request: RequestBuilder,
    bytes_max: usize,
) -> anyhow::Result<T> {
    let mut response = request.header(ACCEPT, "application/json").send().await?;
    ensure!(response.status() == 200, "it answered {}", response.status());
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        ensure!(body.len() + chunk.len() <= bytes_max, "it is larger than {bytes_max} bytes");
        body.extend_from_slice(&chunk);
    }
    Ok(serde_json::from_slice(&body)?)
}

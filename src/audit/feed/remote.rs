//! An outside party that is reached over HTTP. Its address can be a secret, so no error quotes it.

use std::time::Duration;

use anyhow::{Context, ensure};
use reqwest::{Client, RequestBuilder, StatusCode, redirect::Policy};
use url::Url;

pub const ANSWER_WITHIN: Duration = Duration::from_secs(10);

pub struct Remote {
    client: Client,
    url: Url,
}

impl Remote {
    pub fn new(url: &str) -> anyhow::Result<Self> {
        let url = Url::parse(url).context("the URL is not valid")?;
        ensure!(["http", "https"].contains(&url.scheme()), "the URL is not http or https");
        let client = Client::builder()
            .user_agent(concat!("countersign/", env!("CARGO_PKG_VERSION")))
            .redirect(Policy::none())
            .timeout(ANSWER_WITHIN);
        Ok(Self { client: client.no_proxy().build()?, url })
    }

    pub fn get(&self, path: &str) -> RequestBuilder {
        self.client.get(self.under(path))
    }

    pub fn post(&self, path: &str) -> RequestBuilder {
        self.client.post(self.under(path))
    }

    fn under(&self, path: &str) -> Url {
        let mut url = self.url.clone();
        if !path.is_empty() {
            url.set_path(&format!("{}/{path}", self.url.path().trim_end_matches('/')));
        }
        url
    }

    /// Succeeds on a 2xx, whatever the body.
    pub async fn deliver(request: RequestBuilder) -> anyhow::Result<()> {
        let status = request.send().await.map_err(reqwest::Error::without_url)?.status();
        ensure!(status.is_success(), "it answered {status}");
        Ok(())
    }

    pub async fn ask(
        request: RequestBuilder,
        bytes_max: usize,
    ) -> anyhow::Result<(StatusCode, Vec<u8>)> {
        let mut response = request.send().await.map_err(reqwest::Error::without_url)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
            ensure!(body.len() + chunk.len() <= bytes_max, "its answer exceeds {bytes_max} bytes");
            body.extend(chunk);
        }
        Ok((response.status(), body))
    }
}

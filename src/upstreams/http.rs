//! Sends HTTP requests to a service, each at most once.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::LazyLock,
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use http::{HeaderMap, HeaderName, HeaderValue, Method, header};
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use reqwest::{Certificate, Client, ClientBuilder, Request, Response};
use tokio::sync::Semaphore;
use url::{Position, Url};

use super::{
    exchange::{ANSWER_BYTES_MAX, Attribution, HttpAnswer, HttpRequest, Unanswered},
    secrets::Secrets,
};

const CONNECT_TIMEOUT_MAX: Duration = Duration::from_secs(10);
/// Under the five seconds after which common servers close an idle connection themselves.
const POOL_IDLE_TIMEOUT: Duration = Duration::from_secs(4);
/// Past this size, only a few of an upstream's answers to reads are taken in at once.
const LARGE_ANSWER_BYTES: usize = 1 << 20;
const LARGE_ANSWERS_AT_ONCE: usize = 4;
/// Attribution is percent-encoded UTF-8, so any name stays one header value.
const ENCODED_IN_ATTRIBUTION: &AsciiSet = &CONTROLS.add(b' ').add(b'%').add(b',').add(b'"');
/// These decide where a message goes and where it ends. A request may not set them, and they are
/// not kept of an answer.
static FRAMING_HEADERS: [HeaderName; 5] = [
    header::HOST,
    header::CONNECTION,
    header::CONTENT_LENGTH,
    header::TRANSFER_ENCODING,
    header::UPGRADE,
];

pub struct HttpSettings {
    pub base_url: Url,
    pub headers: Vec<(String, String)>,
    pub timeout: Duration,
    /// PEM certificates to trust in place of the system's.
    pub ca_file: Option<PathBuf>,
    /// Credentials among `headers` are added to these.
    pub secrets: Secrets,
}

pub struct HttpUpstream {
    base_url: Url,
    headers: HeaderMap,
    timeout: Duration,
    clients: Clients,
    secrets: Secrets,
    large_answers: Semaphore,
}

impl HttpUpstream {
    pub fn new(settings: HttpSettings) -> anyhow::Result<Self> {
        let HttpSettings { base_url, headers, timeout, ca_file, secrets } = settings;
        ensure!(
            base_url.query().is_none() && base_url.fragment().is_none(),
            "the base URL cannot have a query or a fragment"
        );
        Ok(Self {
            clients: Clients::new(&base_url, timeout, ca_file.as_deref())?,
            secrets: secrets.merge(&Secrets::of_settings(&headers)),
            headers: header_map(&headers)?,
            base_url,
            timeout,
            large_answers: Semaphore::new(LARGE_ANSWERS_AT_ONCE),
        })
    }

    /// Sends a read, on a pooled connection.
    pub async fn read(&self, request: &HttpRequest) -> Result<HttpAnswer, Unanswered> {
        let request = self.build(request, None);
        self.send(&self.clients.pooled, request, ANSWER_BYTES_MAX, Some(&self.large_answers)).await
    }

    /// As [`Self::read`], for an answer that is of no use if it is large.
    pub async fn draft(&self, request: &HttpRequest) -> Result<HttpAnswer, Unanswered> {
        self.send(&self.clients.pooled, self.build(request, None), LARGE_ANSWER_BYTES, None).await
    }

    /// Sends a real write, on a connection of its own.
    pub async fn write(
        &self,
        request: &HttpRequest,
        who: &Attribution,
    ) -> Result<HttpAnswer, Unanswered> {
        self.send(&self.clients.fresh, self.build(request, Some(who)), ANSWER_BYTES_MAX, None).await
    }

    fn build(&self, request: &HttpRequest, who: Option<&Attribution>) -> anyhow::Result<Request> {
        let method = Method::from_bytes(request.method.as_bytes())
            .with_context(|| format!("{:?} is not an HTTP method", request.method))?;
        let mut headers = header_map(&request.headers)?;
        if let Some(name) = FRAMING_HEADERS.iter().find(|name| headers.contains_key(*name)) {
            bail!("a request cannot set the header {name}");
        }
        // The operator's headers win, except those that describe this request's formats.
        let mut configured = self.headers.clone();
        for name in [header::ACCEPT, header::CONTENT_TYPE] {
            if headers.contains_key(&name) {
                configured.remove(name);
            }
        }
        headers.extend(configured);
        if request.body.is_none() && [Method::POST, Method::PUT, Method::PATCH].contains(&method) {
            headers.insert(header::CONTENT_LENGTH, HeaderValue::from(0));
        }
        if let Some(who) = who {
            headers.insert(header::CONNECTION, HeaderValue::from_static("close"));
            for (name, value) in [
                (const { HeaderName::from_static("x-countersign-proposal") }, &who.proposal),
                (const { HeaderName::from_static("x-countersign-requester") }, &who.requester),
                (const { HeaderName::from_static("x-countersign-client") }, &who.client),
            ] {
                let encoded = utf8_percent_encode(value, ENCODED_IN_ATTRIBUTION).to_string();
                headers.insert(name, encoded.try_into()?);
            }
        }
        // The builder turns a login in the URL into an `Authorization` header.
        let mut builder = self.clients.pooled.request(method, self.url(&request.target)?);
        if let Some(body) = &request.body {
            builder = builder.body(body.clone());
        }
        Ok(builder.headers(headers).timeout(self.timeout).build()?)
    }

    /// URL parsing resolves `..`, drops tabs and escapes `#`. What it alters is not what was shown.
    fn url(&self, target: &str) -> anyhow::Result<Url> {
        ensure!(target.starts_with('/'), "the path {target:?} does not start with /");
        let wanted = format!("{}{target}", self.base_url.path().trim_end_matches('/'));
        let (path, query) =
            wanted.split_once('?').map_or((&*wanted, None), |it| (it.0, Some(it.1)));
        let mut url = self.base_url.clone();
        url.set_path(path);
        url.set_query(query);
        let parsed = &url[Position::BeforePath..Position::AfterQuery];
        ensure!(parsed == wanted, "the path {wanted:?} would be sent as {parsed:?}");
        Ok(url)
    }

    async fn send(
        &self,
        client: &Client,
        request: anyhow::Result<Request>,
        bytes_max: usize,
        turns: Option<&Semaphore>,
    ) -> Result<HttpAnswer, Unanswered> {
        let redact = |text| self.secrets.redact_string(text);
        let request = request.map_err(|error| Unanswered::NotSent(redact(format!("{error:#}"))))?;
        let response = client.execute(request).await.map_err(|error| {
            let error = error.without_url();
            if never_left(&error) {
                Unanswered::NotSent(redact(describe(&error)))
            } else if error.is_timeout() {
                Unanswered::MaybeSent(format!("no answer within {:?}", self.timeout))
            } else {
                Unanswered::MaybeSent(redact(describe(&error)))
            }
        })?;
        let status = response.status().as_u16();
        let headers = (response.headers().iter())
            .filter(|(name, _)| *name != header::SET_COOKIE && !FRAMING_HEADERS.contains(name))
            .map(|(name, value)| {
                (name.as_str().to_owned(), String::from_utf8_lossy(value.as_bytes()))
            })
            .map(|(name, value)| (redact(name), redact(value.into_owned())))
            .collect();
        let (body, problem) = read_text(response, bytes_max, turns).await;
        Ok(HttpAnswer { status, headers, body: redact(body), body_problem: problem.map(redact) })
    }
}

/// As much of the body as may be kept, and why that is not exactly what was sent.
async fn read_text(
    mut response: Response,
    bytes_max: usize,
    mut turns: Option<&Semaphore>,
) -> (String, Option<String>) {
    let (mut bytes, mut _turn) = (Vec::new(), None);
    let problem = loop {
        if let Some(turns) = turns.take_if(|_| bytes.len() > LARGE_ANSWER_BYTES) {
            _turn = turns.acquire().await.ok();
        }
        match response.chunk().await {
            Ok(None) => break None,
            Ok(Some(chunk)) => {
                let room = bytes_max - bytes.len();
                bytes.extend_from_slice(&chunk[..chunk.len().min(room)]);
                if chunk.len() > room {
                    break Some(format!("the body is longer than {} MiB", bytes_max >> 20));
                }
            }
            Err(error) => break Some(format!("the body was cut short: {}", cause(&error))),
        }
    };
    match String::from_utf8(bytes) {
        Ok(text) => (text, problem),
        Err(error) => {
            let mut text = String::from_utf8_lossy(error.as_bytes()).into_owned();
            // Each replaced byte grew to three.
            text.truncate(text.floor_char_boundary(bytes_max));
            (text, problem.or_else(|| Some("the body is not UTF-8".to_owned())))
        }
    }
}

/// Only these two kinds of error prove that nothing reached the other side.
pub fn never_left(error: &reqwest::Error) -> bool {
    error.is_connect() || error.is_builder()
}

/// Says why a request got no answer.
pub fn describe(error: &reqwest::Error) -> String {
    let lead = if never_left(error) { "could not connect" } else { "no answer" };
    format!("{lead}: {}", cause(error))
}

/// The innermost error names the trouble; the outer ones only name the URL.
fn cause(error: &reqwest::Error) -> String {
    anyhow::Chain::new(error).last().map(ToString::to_string).unwrap_or_default()
}

pub(super) fn header_map(pairs: &[(String, String)]) -> anyhow::Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    for (name, value) in pairs {
        let name =
            HeaderName::try_from(name).with_context(|| format!("{name:?} is not a header name"))?;
        let mut value = HeaderValue::try_from(value).with_context(|| {
            format!("the header {name} may hold only printable ASCII, on one line")
        })?;
        value.set_sensitive(true);
        headers.try_append(name, value)?;
    }
    Ok(headers)
}

/// The two clients of an upstream. Neither bounds a whole request; their callers do.
#[derive(Clone)]
pub(super) struct Clients {
    pub pooled: Client,
    /// Never reuses a connection, since a reused one can fail in a way that proves nothing.
    pub fresh: Client,
}

impl Clients {
    pub fn new(url: &Url, timeout: Duration, ca_file: Option<&Path>) -> anyhow::Result<Self> {
        // Reading the system's certificates is slow, so upstreams that trust them share clients.
        static SHARED: LazyLock<Mutex<HashMap<Duration, Clients>>> = LazyLock::new(Mutex::default);

        match (url.scheme(), ca_file.map(read_certificates).transpose()?) {
            ("http", _) => Self::trusting(timeout, Some(Vec::new())),
            ("https", Some(roots)) => Self::trusting(timeout, Some(roots)),
            ("https", None) => {
                let mut shared = SHARED.lock();
                let known = shared.get(&timeout).cloned();
                let clients = known.map_or_else(|| Self::trusting(timeout, None), Ok)?;
                shared.insert(timeout, clients.clone());
                Ok(clients)
            }
            (scheme, _) => bail!("the URL must start with http: or https:, not {scheme}:"),
        }
    }

    fn trusting(timeout: Duration, roots: Option<Vec<Certificate>>) -> anyhow::Result<Self> {
        Ok(Self {
            pooled: builder(timeout, roots.clone()).pool_idle_timeout(POOL_IDLE_TIMEOUT).build()?,
            fresh: builder(timeout, roots).pool_max_idle_per_host(0).build()?,
        })
    }
}

fn builder(timeout: Duration, roots: Option<Vec<Certificate>>) -> ClientBuilder {
    let builder = Client::builder()
        .user_agent(concat!("countersign/", env!("CARGO_PKG_VERSION")))
        .http1_only()
        .retry(reqwest::retry::never())
        .redirect(reqwest::redirect::Policy::none())
        .no_proxy()
        // It must expire first: only a failure to connect proves that nothing was sent.
        .connect_timeout((timeout / 2).min(CONNECT_TIMEOUT_MAX));
    match roots {
        Some(roots) => builder.tls_certs_only(roots),
        None => builder,
    }
}

fn read_certificates(path: &Path) -> anyhow::Result<Vec<Certificate>> {
    let place = || format!("cannot read the CA file {}", path.display());
    let pem = std::fs::read(path).with_context(place)?;
    let certificates = Certificate::from_pem_bundle(&pem).with_context(place)?;
    ensure!(!certificates.is_empty(), "the CA file {} holds no PEM certificate", path.display());
    Ok(certificates)
}

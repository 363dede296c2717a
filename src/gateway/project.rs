//! A service that describes itself: its API, its databases and our copy of its docs.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use anyhow::Context;
use arc_swap::ArcSwapOption;
use countersign_aggregates::Hash;
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, Notify};

use crate::{
    config::{self, Config, Template, expand_all},
    upstreams::{
        checkout,
        description::{DEFAULT_ACTION, Description, Problem, Rules},
        http::{HttpSettings, HttpUpstream},
        secrets::Secrets,
        sql::{Database, QueryLimits},
    },
};

const ATTRIBUTION_HEADERS: [&str; 3] =
    ["x-countersign-proposal", "x-countersign-requester", "x-countersign-client"];

pub struct Project {
    pub settings: config::Project,
    pub http: Option<HttpUpstream>,
    pub databases: BTreeMap<String, Database>,
    pub docs: ArcSwapOption<Docs>,
    /// Asks for the docs to be fetched now.
    pub pushed: Notify,
    pub(super) fetching: Mutex<()>,
    source: String,
    cache_dir: PathBuf,
}

/// A repository's `docs/` at one commit.
#[derive(Serialize, Deserialize)]
pub struct Docs {
    pub commit: String,
    /// Each file's text by its path, or why it is unreadable.
    pub files: BTreeMap<String, Result<String, String>>,
    /// By name. A broken one is listed with its problem, and cannot be called.
    #[serde(skip)]
    pub apis: BTreeMap<String, Result<Description, Problem>>,
}

impl Docs {
    pub fn api_path(api: &str) -> String {
        format!("docs/api/{api}.yaml.md")
    }

    pub fn api_name(path: &str) -> Option<&str> {
        path.strip_prefix("docs/api/")?.strip_suffix(".yaml.md")
    }

    /// What rules, scopes and the log call one action of an API.
    pub fn action_name(api: &str, action: &str) -> String {
        if action == DEFAULT_ACTION { api.to_owned() } else { format!("{api}.{action}") }
    }
}

impl Project {
    pub fn new(settings: &config::Project, config: &Config) -> anyhow::Result<Self> {
        let http = settings.api.as_ref().map(|api| {
            HttpUpstream::new(HttpSettings {
                base_url: api.base_url.expand()?.parse().context("its base_url is not a URL")?,
                headers: expand_all(&api.headers)?,
                timeout: api.timeout.duration(),
                ca_file: api.ca_file.as_ref().map(|file| config.resolve(file)),
                secrets: Secrets::new(api.headers.values().flat_map(Template::variables)),
            })
        });
        let config::Queries { timeout, rows, bytes } = settings.queries;
        let databases = expand_all(&settings.databases)?.into_iter().map(|(name, url)| {
            let database = Database::new(
                &name,
                &url,
                QueryLimits { timeout: timeout.duration(), rows, bytes },
            );
            anyhow::Ok((name, database?))
        });
        let mut source = settings.docs.expand()?;
        // Git's own rule: a colon before any slash marks a remote.
        if !source.split('/').next().is_some_and(|first| first.contains(':')) {
            source = config.resolve(source).to_string_lossy().into_owned();
        }
        let cache_name = hex::encode(&Hash::of(&[settings.repository.as_bytes()]).0[..8]);
        Ok(Self {
            settings: settings.clone(),
            http: http.transpose()?,
            databases: databases.collect::<Result<_, _>>()?,
            docs: ArcSwapOption::empty(),
            pushed: Notify::new(),
            fetching: Mutex::new(()),
            source,
            cache_dir: config.data_dir()?.join("docs").join(cache_name),
        })
    }

    pub fn name(&self) -> &str {
        &self.settings.repository
    }

    /// The docs as their source has them now.
    pub async fn fetch(&self) -> anyhow::Result<Arc<Docs>> {
        let found =
            checkout::fetch(&self.source, self.settings.branch.as_deref(), &self.cache_dir).await?;
        if let Some(known) = self.docs.load_full().filter(|docs| docs.commit == found.commit) {
            return Ok(known);
        }
        let files = found.files.into_iter().map(|file| (file.path, file.text)).collect();
        self.parse(Docs { commit: found.commit, files, apis: BTreeMap::new() }).await
    }

    pub(super) async fn parse(&self, mut docs: Docs) -> anyhow::Result<Arc<Docs>> {
        let settings = self.settings.clone();
        let parse = move || {
            let databases: Vec<_> = settings.databases.into_keys().collect();
            let (headers, draft_flag) =
                settings.api.map(|api| (api.headers, api.draft_flag)).unwrap_or_default();
            let reserved: Vec<_> =
                headers.into_keys().chain(ATTRIBUTION_HEADERS.map(String::from)).collect();
            let rules = Rules {
                databases: &databases,
                reserved_headers: &reserved,
                draft_flag: &draft_flag,
            };
            let apis =
                docs.files.iter().filter_map(|(path, text)| Some((Docs::api_name(path)?, text)));
            docs.apis =
                apis.map(|(name, text)| (name.to_owned(), describe(name, text, &rules))).collect();
            Arc::new(docs)
        };
        Ok(tokio::task::spawn_blocking(parse).await?)
    }
}

fn describe(
    name: &str,
    text: &Result<String, String>,
    rules: &Rules,
) -> Result<Description, Problem> {
    let problem = |message: &str| Problem { line: None, message: message.to_owned() };
    // With a dot, one file could pass for an action of another and take over its rules.
    if name.is_empty()
        || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
    {
        return Err(problem("an API's name is letters, digits, `_` and `-`, directly in docs/api"));
    }
    Description::parse(text.as_ref().map_err(|why| problem(why))?, rules)
}

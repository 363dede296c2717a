//! The operator's file.

mod admin;
pub mod audit;
pub mod draft_flag;
pub mod notifications;
mod policy;
pub mod sign_in;
mod template;
mod upstreams;
mod validate;
pub mod yaml;

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    num::NonZeroU32,
    path::{Path, PathBuf},
};

pub use admin::{Admin, Approvals, PolicyChanges};
use anyhow::{Context, ensure};
use countersign_aggregates::Mode;
use schemars::JsonSchema;
use serde::Deserialize;
pub use template::{Template, expand_all};
pub use upstreams::{Api, Backend, Project, Queries};
use url::Url;
pub use validate::{TIMEOUT_MAX, check_rule, line_of};

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// One address for `/mcp`, the pages and the API.
    pub listen: SocketAddr,
    /// The scheme and host that browsers use. It is https, unless it names this machine.
    #[schemars(with = "Option<String>")]
    public_url: Option<Url>,
    /// Holds the keys, the anchor and the database, unless they are placed elsewhere.
    data_dir: Option<Template>,
    keys_dir: Option<Template>,
    /// A file, or the URL of another Postgres server.
    anchor: Option<Template>,
    /// Without it, Countersign runs a private Postgres cluster.
    pub database_url: Option<Template>,
    pub admin: Admin,
    pub limits: Limits,
    pub policy: Modes,
    pub sign_in: sign_in::SignIn,
    pub audit: audit::Audit,
    pub backends: Vec<Backend>,
    pub projects: Vec<Project>,
    /// The file itself, as an absolute path.
    #[serde(skip)]
    pub path: PathBuf,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub active_per_requester: NonZeroU32,
    pub requests_per_second: NonZeroU32,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Modes {
    pub classes: BTreeMap<String, Mode>,
    pub floor: Mode,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            listen: ([127, 0, 0, 1], 7410).into(),
            public_url: None,
            data_dir: None,
            keys_dir: None,
            anchor: None,
            database_url: None,
            admin: Admin::default(),
            limits: Limits::default(),
            policy: Modes::default(),
            sign_in: sign_in::SignIn::default(),
            audit: audit::Audit::default(),
            backends: Vec::new(),
            projects: Vec::new(),
            path: PathBuf::new(),
        }
    }
}

impl Default for Limits {
    fn default() -> Self {
        let positive = |limit| NonZeroU32::new(limit).unwrap_or(NonZeroU32::MIN);
        Self { active_per_requester: positive(20), requests_per_second: positive(100) }
    }
}

impl Default for Modes {
    fn default() -> Self {
        Self { classes: BTreeMap::new(), floor: Mode::Approve }
    }
}

impl Config {
    /// An error names the file, the line and the cause.
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        let text = std::fs::read_to_string(path).with_context(|| {
            format!("cannot read {} (`countersign init` writes a starter)", path.display())
        })?;
        let read = yaml::parse::<Option<Self>>(&text).and_then(|config| {
            let config = config.unwrap_or_default();
            validate::all(&config, &text).map(|()| config)
        });
        let config = read.map_err(|error| anyhow::anyhow!(error.in_file(path.display())))?;
        Ok(Self { path: std::path::absolute(path)?, ..config })
    }

    /// Paths in the file are relative to the file.
    pub fn resolve(&self, path: impl AsRef<Path>) -> PathBuf {
        self.path.parent().unwrap_or(Path::new("/")).join(path)
    }

    pub fn data_dir(&self) -> anyhow::Result<PathBuf> {
        match &self.data_dir {
            Some(dir) => Ok(self.resolve(dir.expand()?)),
            None => {
                Ok(dirs::data_dir().context("set data_dir: there is no home")?.join("countersign"))
            }
        }
    }

    pub fn keys_dir(&self) -> anyhow::Result<PathBuf> {
        match &self.keys_dir {
            Some(dir) => Ok(self.resolve(dir.expand()?)),
            None => Ok(self.data_dir()?.join("keys")),
        }
    }

    /// An absolute path, or a Postgres URL.
    pub fn anchor(&self) -> anyhow::Result<String> {
        let path = match self.anchor.as_ref().map(Template::expand).transpose()? {
            Some(url) if url.contains("://") => return Ok(url),
            Some(path) => self.resolve(path),
            None => self.data_dir()?.join("anchor"),
        };
        Ok(path.to_str().context("the anchor's path is not UTF-8")?.to_owned())
    }

    /// Passwords, cookies and tokens must not cross a network in the clear.
    pub fn require_protected_sign_in(&self) -> anyhow::Result<()> {
        let (origin, listen) = (self.origin(), self.listen);
        let is_local = self.public_url.as_ref().is_none_or(sign_in::is_loopback)
            && listen.ip().to_canonical().is_loopback();
        ensure!(
            is_local || origin.starts_with("https:"),
            "sign-in would go over plain HTTP beyond this machine ({origin}, listening on \
             {listen}); put a TLS proxy in front and set an https public_url, or keep both on \
             loopback"
        );
        Ok(())
    }

    /// Where people reach this server: a scheme, a host and perhaps a port, with no final slash.
    pub fn origin(&self) -> String {
        match &self.public_url {
            Some(url) => url.origin().ascii_serialization(),
            None => format!("http://localhost:{}", self.listen.port()),
        }
    }
}

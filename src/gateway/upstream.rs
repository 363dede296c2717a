//! The upstreams of this process's file, started.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Context;
use arc_swap::ArcSwapOption;
use rmcp::model::Tool;

use super::Project;
use crate::{
    config::{self, Config, Template, expand_all},
    upstreams::{
        mcp::{McpAddress, McpSettings, McpUpstream},
        secrets::Secrets,
    },
};

#[derive(Clone)]
pub enum Upstream {
    Backend(Arc<Backend>),
    Project(Arc<Project>),
}

pub struct Backend {
    pub settings: config::Backend,
    pub mcp: Arc<McpUpstream>,
    /// The last list that it gave. It stays while the server is down.
    pub tools: ArcSwapOption<Vec<Tool>>,
}

impl Upstream {
    pub fn start_all(config: &Config) -> anyhow::Result<BTreeMap<String, Self>> {
        let backends = config.backends.iter().map(|settings| {
            let backend = Backend::start(settings, config)
                .with_context(|| format!("backend {}", settings.id));
            anyhow::Ok((settings.id.clone(), Self::Backend(backend?.into())))
        });
        let projects = config.projects.iter().map(|settings| {
            let name = &settings.repository;
            let project = Project::new(settings, config).with_context(|| format!("project {name}"));
            Ok((name.clone(), Self::Project(project?.into())))
        });
        backends.chain(projects).collect()
    }
}

impl Backend {
    fn start(settings: &config::Backend, config: &Config) -> anyhow::Result<Self> {
        let address = match &settings.url {
            Some(url) => McpAddress::Http {
                url: url.expand()?.parse().context("its url is not a URL")?,
                headers: expand_all(&settings.headers)?,
                ca_file: settings.ca_file.as_ref().map(|file| config.resolve(file)),
            },
            None => McpAddress::Stdio {
                command: settings
                    .command
                    .iter()
                    .flatten()
                    .map(Template::expand)
                    .collect::<Result<_, _>>()?,
                env: expand_all(&settings.env)?,
                cwd: config.resolve(settings.cwd.clone().unwrap_or_default()),
            },
        };
        // A folder's name is no secret, and hiding it would mangle every path in a result.
        let variables =
            settings.headers.values().chain(settings.env.values()).flat_map(Template::variables);
        let secrets = Secrets::new(variables.filter(|value| !std::path::Path::new(value).exists()));
        let (id, timeout) = (settings.id.clone(), settings.timeout.duration());
        let mcp = McpUpstream::start(McpSettings { id, address, timeout, secrets })?;
        Ok(Self { settings: settings.clone(), mcp, tools: ArcSwapOption::empty() })
    }

    /// What its tools' names begin with.
    pub fn prefix(&self) -> String {
        self.settings.prefix.clone().unwrap_or_else(|| format!("{}_", self.settings.id))
    }
}

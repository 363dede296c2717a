//! `countersign check`. What is wrong in a file is an error; what is merely down is a warning.

mod call;

use std::{collections::HashSet, path::Path};

use anyhow::ensure;
pub use call::Args;
use countersign_aggregates::{Hash, Id, control::Control};

use super::{say, serve::require_secrets_out_of_reach};
use crate::{
    config::Config,
    gateway::{Catalog, Docs, Project, Upstream},
    upstreams::sql::SqlError,
};

#[derive(Default)]
struct Findings {
    errors: Vec<String>,
    warnings: Vec<String>,
}

pub async fn run(path: &Path, args: Args) -> anyhow::Result<()> {
    let config = Config::load(path)?;
    let hook_secrets = config.projects.iter().flat_map(|project| &project.webhook_secret);
    for setting in config.database_url.iter().chain(hook_secrets) {
        setting.expand()?;
    }
    config.require_protected_sign_in()?;
    require_secrets_out_of_reach(&config)?;
    crate::notify::Receivers::of(&config)?;
    // These need only tell people apart, so no key is needed.
    let subject = |name: &str| {
        let hash = Hash::of(&[name.as_bytes()]);
        Id::from_bytes(std::array::from_fn(|position| hash.0[position]))
    };
    let policy = config.to_policy(|_| Hash::default(), subject)?;
    let upstreams = Upstream::start_all(&config)?;
    let mut found = Findings::default();
    for (id, upstream) in &upstreams {
        match upstream {
            Upstream::Project(project) => check_project(project, &mut found).await,
            Upstream::Backend(backend) => {
                match backend.mcp.refresh_tools().await {
                    Ok(tools) => backend.tools.store(Some(tools)),
                    Err(cause) => {
                        found.warnings.push(format!("{id}: its tools cannot be listed: {cause}"))
                    }
                }
                backend.mcp.stop().await;
            }
        }
    }
    let catalog = Catalog::build(policy.clone(), &policy, &Control::default(), &upstreams);
    found.errors.extend(catalog.broken_actions());
    found.warnings.extend(catalog.idle_rules());
    found.warnings.iter().try_for_each(|warning| say(format_args!("warning: {warning}")))?;
    found.errors.iter().try_for_each(|error| say(format_args!("error: {error}")))?;
    ensure!(found.errors.is_empty(), "{} has {} problem(s)", path.display(), found.errors.len());
    let actions: usize = catalog.actions.values().map(|actions| actions.len()).sum();
    say(format_args!(
        "{} is valid: {} upstream(s), {actions} action(s).",
        path.display(),
        upstreams.len()
    ))?;
    args.call.iter().try_for_each(|tool| call::explain(&config, &catalog, tool, &args))
}

async fn check_project(project: &Project, found: &mut Findings) {
    let name = project.name();
    let docs = match project.fetch().await {
        Ok(docs) => docs,
        Err(error) => {
            return found.errors.push(format!("{name}: its docs cannot be fetched: {error:#}"));
        }
    };
    project.docs.store(Some(docs.clone()));
    for (path, text) in docs.files.iter().filter(|(path, _)| Docs::api_name(path).is_none()) {
        found.errors.extend(text.as_ref().err().map(|why| format!("{name}: {path}: {why}")));
    }
    let (mut columns, mut unseen) = (HashSet::new(), Vec::new());
    for (database, connection) in &project.databases {
        match connection.columns().await {
            Ok(all) => columns
                .extend(all.into_iter().map(|it| format!("{database}.{}.{}", it.table, it.column))),
            Err(error) => {
                let list = if matches!(error, SqlError::UnsafeRole(_)) {
                    &mut found.errors
                } else {
                    &mut found.warnings
                };
                list.push(format!("{name}: database {database}: {error}"));
                unseen.push(format!("{database}."));
            }
        }
    }
    for (api, description) in &docs.apis {
        let path = Docs::api_path(api);
        let writes = match description {
            Ok(description) => &description.writes,
            Err(problem) => {
                found.errors.push(format!("{name}: {}", problem.in_file(&path)));
                continue;
            }
        };
        let known = |entry: &&String| {
            columns.contains(*entry) || unseen.iter().any(|it| entry.starts_with(it))
        };
        for entry in writes.iter().filter(|entry| !known(entry)) {
            let mut lines =
                docs.files.get(&path).into_iter().flatten().flat_map(|text| text.lines());
            let line = lines.position(|line| line.contains(entry.as_str())).unwrap_or(0) + 1;
            let why = format!("`writes` names {entry}, and the reading role sees no such column");
            found.errors.push(format!("{name}: {path}:{line}: {why}"));
        }
    }
}

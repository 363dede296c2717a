//! The commands for those who own a service: importing its OpenAPI, and checking its contract.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow, ensure};
use sqlx::PgPool;

use super::{read_text, say};
use crate::{
    config::Config,
    gateway::{Docs, Project, strict_json},
    upstreams::{contract, description::DEFAULT_ACTION, openapi},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write API descriptions from an OpenAPI document (2.0, 3.0 or 3.1)
    Import {
        document: PathBuf,
        /// The checkout; the files go into its docs/api
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
        /// Replace descriptions that exist and differ
        #[arg(long)]
        force: bool,
    },
    /// Prove that a development copy of a service follows the draft contract. This makes the call
    Contract(Contract),
}

#[derive(clap::Args)]
pub struct Contract {
    #[arg(long)]
    repository: String,
    #[arg(long)]
    api: String,
    #[arg(long, default_value = DEFAULT_ACTION)]
    action: String,
    #[arg(long, value_name = "JSON", default_value = "{}")]
    params: String,
    /// Where the development copy is. The config's base_url is never called
    #[arg(long, value_name = "URL")]
    base_url: String,
    /// A database of the development copy; may be repeated
    #[arg(long = "database", value_name = "NAME=URL", required = true)]
    databases: Vec<String>,
    /// A header for the development copy; may be repeated. The config's are never sent
    #[arg(long = "header", value_name = "NAME:VALUE")]
    headers: Vec<String>,
}

pub async fn run(config: &Path, command: Command) -> anyhow::Result<()> {
    match command {
        Command::Import { document, out, force } => import(&document, &out, force),
        Command::Contract(args) => check_contract(&Config::load(config)?, args).await,
    }
}

fn import(document: &Path, out: &Path, force: bool) -> anyhow::Result<()> {
    let text = read_text(document)?;
    let import =
        openapi::import(&text).map_err(|cause| anyhow!("{}: {cause}", document.display()))?;
    let files: Vec<_> =
        import.files.iter().map(|(api, text)| (out.join(Docs::api_path(api)), text)).collect();
    for (path, text) in &files {
        let differs = fs::read(path).is_ok_and(|there| there != text.as_bytes());
        ensure!(
            force || !differs,
            "{} exists and differs, so nothing was written; --force replaces it",
            path.display()
        );
    }
    let dir = out.join("docs/api");
    fs::create_dir_all(&dir).with_context(|| format!("cannot create {}", dir.display()))?;
    for (path, text) in &files {
        fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))?;
    }
    import
        .skipped
        .iter()
        .try_for_each(|it| say(format_args!("skipped {}: {}", it.operation, it.reason)))?;
    import.notes.iter().try_for_each(say)?;
    let (imported, total) = (files.len(), files.len() + import.skipped.len());
    say(format_args!("Imported {imported} of {total} operations into {}.", dir.display()))
}

async fn check_contract(config: &Config, args: Contract) -> anyhow::Result<()> {
    let found = config.projects.iter().find(|project| project.repository == args.repository);
    let mut settings =
        found.with_context(|| format!("the config has no project {}", args.repository))?.clone();
    let api = settings.api.as_mut().context("that project has no `api`")?;
    let headers = args.headers.iter().map(|header| {
        let (name, value) = header.split_once(':').context("write a header as NAME:VALUE")?;
        anyhow::Ok((name.trim().to_owned(), value.trim().to_owned().into()))
    });
    (api.base_url, api.headers) = (args.base_url.into(), headers.collect::<Result<_, _>>()?);
    let mut databases = Vec::new();
    for given in &args.databases {
        let (name, url) = given.split_once('=').context("write a database as NAME=URL")?;
        settings.databases.insert(name.to_owned(), url.to_owned().into());
        databases.push((
            name.to_owned(),
            PgPool::connect(url).await.with_context(|| format!("database {name}"))?,
        ));
    }
    let project = Project::new(&settings, config)?;
    let (docs, path) = (project.fetch().await?, Docs::api_path(&args.api));
    let description = docs.apis.get(&args.api).with_context(|| format!("there is no {path}"))?;
    let description = description.as_ref().map_err(|problem| anyhow!(problem.in_file(&path)))?;
    let action = description
        .actions
        .get(&args.action)
        .with_context(|| format!("{path} has no action {}", args.action))?;
    let params =
        strict_json::parse(args.params.as_bytes()).context("--params is not a JSON object")?;
    let service = project.http.as_ref().context("that project has no `api`")?;
    let proofs = contract::check(service, &databases, description, action, &params).await?;
    for proof in &proofs {
        match &proof.failure {
            None => say(format_args!("ok      {}", proof.claim))?,
            Some(failure) => say(format_args!("FAILED  {}: {failure}", proof.claim))?,
        }
    }
    ensure!(proofs.iter().all(|proof| proof.failure.is_none()), "the service breaks the contract");
    Ok(())
}

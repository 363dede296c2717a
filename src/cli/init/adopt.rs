//! Turns a client's servers into backends.

use std::{collections::BTreeMap, fmt::Write, path::Path};

use anyhow::{Context, ensure};
use futures::future::join_all;
use serde_json::{Map, Value, json};

use super::{
    client_file::{self, Entry, Word},
    variables::{Variables, unused, with_plain_references},
};
use crate::{cli::printable, config::Config, gateway::Upstream};

const ID_BYTES_MAX: usize = 40;

pub struct Adopted {
    /// The value of the config's `backends`.
    pub yaml: String,
    /// As the client's file names them.
    pub names: Vec<String>,
    pub variables: Variables,
}

/// Starts each server once, to ask which of its tools only read.
pub async fn adopt(client_file: &Path, config: &Path) -> anyhow::Result<Adopted> {
    let mut servers: Vec<(String, String, Entry)> = Vec::new();
    for (name, entry) in client_file::read(client_file)? {
        if let Some(why) = entry.why_left_out(&name) {
            eprintln!(
                "Left out {}, which is not gated: {why}.",
                printable(&json!(name).to_string())
            );
            continue;
        }
        let mut id = name.replace(|it: char| !it.is_ascii_alphanumeric() && it != '_', "-");
        id.truncate(ID_BYTES_MAX);
        let id = unused(id, |id| id.is_empty() || servers.iter().any(|(other, ..)| other == id));
        servers.push((id, name, entry));
    }
    ensure!(!servers.is_empty(), "{} lists no server that can be gated", client_file.display());
    eprintln!("Asking {} server(s) for their tools.", servers.len());
    let reads = join_all(servers.iter().map(|(id, _, entry)| reads(id, entry, config))).await;

    let (mut yaml, mut variables) = (String::new(), Variables::default());
    for ((id, _, entry), reads) in servers.iter().zip(reads) {
        writeln!(yaml, "  - id: {}", json!(id))?;
        let hide = |place: Place, value: &str| match place {
            Place::Word { name, before } => variables.for_word(id, name, before, value),
            Place::Setting { kind, key } => variables.for_setting(id, kind, key, value),
        };
        for (key, value) in address(entry, hide) {
            writeln!(yaml, "    {key}: {value}")?;
        }
        let reads = reads.unwrap_or_else(|error| {
            eprintln!("{id} gets no suggested rules: {}", printable(&format!("{error:#}")));
            Vec::new()
        });
        if !reads.is_empty() {
            yaml += "    # The server says that these only read. Uncomment those that you trust.\n";
            yaml += "    # tool_rules:\n";
        }
        for tool in reads {
            writeln!(yaml, "    #   - {{match: \"{tool}\", effect: read}}")?;
        }
    }
    Ok(Adopted { yaml, names: servers.into_iter().map(|(_, name, _)| name).collect(), variables })
}

enum Place<'a> {
    Word { name: &'a str, before: &'a str },
    Setting { kind: &'a str, key: &'a str },
}

/// The keys of a backend that say how to reach it, with each value as `write` gives it.
fn address(entry: &Entry, mut write: impl FnMut(Place, &str) -> String) -> Map<String, Value> {
    let mut keys = Map::new();
    let (kind, settings) = match entry.url.as_deref().filter(|url| !url.trim().is_empty()) {
        Some(url) => {
            keys.insert("url".into(), write(Place::Word { name: "url", before: "" }, url).into());
            ("headers", &entry.headers)
        }
        None => {
            let arguments = entry.args.iter().map(|Word(word)| word);
            let (mut words, mut before) = (Vec::new(), "");
            for (position, word) in entry.command.iter().chain(arguments).enumerate() {
                words.push(write(
                    Place::Word { name: &format!("argument {position}"), before },
                    word,
                ));
                before = word;
            }
            keys.insert("command".into(), words.into());
            keys.extend(entry.cwd.iter().map(|cwd| ("cwd".into(), json!(cwd))));
            ("env", &entry.env)
        }
    };
    let written =
        settings.iter().map(|(key, it)| (key, write(Place::Setting { kind, key }, &it.0)));
    let written: BTreeMap<_, _> = written.collect();
    keys.extend((!written.is_empty()).then(|| (kind.into(), json!(written))));
    keys
}

/// The tools that claim to be reads, less any whose name a rule would take for a pattern.
async fn reads(id: &str, entry: &Entry, path: &Path) -> anyhow::Result<Vec<String>> {
    let mut settings = address(entry, |_, value| with_plain_references(value));
    settings.insert("id".into(), id.into());
    let mut config = Config::default();
    config.path = std::path::absolute(path)?;
    config.backends.push(serde_json::from_value(settings.into())?);
    let mut names = Vec::new();
    for upstream in Upstream::start_all(&config)?.values() {
        let Upstream::Backend(backend) = upstream else { continue };
        let listed = backend.mcp.refresh_tools().await;
        backend.mcp.stop().await;
        let listed = listed.map_err(|cause| anyhow::anyhow!("{cause}"));
        backend.tools.store(Some(listed.context("its tools cannot be listed")?));
        let offered = upstream.offered().into_iter().flatten();
        names.extend(offered.filter(|(_, kind)| kind.claim().is_some()).map(|(name, _)| name));
    }
    names.retain(|name| name.bytes().all(|it| it.is_ascii_alphanumeric() || b"_-.".contains(&it)));
    Ok(names)
}

//! Proves that one action of a service follows the draft contract. It makes the real call, so it
//! is for a development copy that nothing else is using.

mod snapshot;

use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use serde_json::{Map, Value};
use sqlx::PgPool;

use super::{
    description::{Action, Description},
    exchange::{Attribution, HttpAnswer, HttpRequest},
    http::HttpUpstream,
};
use snapshot::{Change, Snapshot};

const CHECKSUM_BYTES_MAX: usize = 512;
/// Long enough for a checksum that includes the time to show it.
const PAUSE_BETWEEN_DRAFTS: Duration = Duration::from_secs(1);

/// One clause of the contract, and how the service broke it, if it did.
#[derive(Debug)]
pub struct Proof {
    pub claim: String,
    pub failure: Option<String>,
}

/// Tries the clauses in order and stops after the first that fails, since the data may then have
/// moved. An error means that the check itself could not run.
pub async fn check(
    service: &HttpUpstream,
    databases: &[(String, PgPool)],
    description: &Description,
    action: &Action,
    params: &Map<String, Value>,
) -> anyhow::Result<Vec<Proof>> {
    ensure!(!databases.is_empty(), "name the service's databases, so that changes can be seen");
    for column in &description.writes {
        let database = column.split('.').next().unwrap_or_default();
        let is_given = databases.iter().any(|(name, _)| name == database);
        ensure!(is_given, "`writes` lists {column}, but the database {database} was not given");
    }
    let checked = action.check(params).map_err(|cause| anyhow!(cause))?;
    let request = |draft| action.request(&checked, draft).map_err(|cause| anyhow!(cause));
    let mut trial = Trial {
        draft: request(true)?,
        real: request(false)?,
        before: Snapshot::take(databases).await?,
        checksum_header: &action.checksum_header,
        proofs: Vec::new(),
        service,
        databases,
    };
    if let Some(checksum) = trial.drafts().await? {
        trial.real_calls(&checksum, &description.writes).await?;
    }
    Ok(trial.proofs)
}

/// The checksum in a draft's answer, or why the answer is not that of a draft that passed.
pub fn draft_checksum(answer: &HttpAnswer, header: &str) -> Result<String, String> {
    answered(answer, answer.is_success())?;
    if answer.header("x-draft") != Some("1") {
        return Err("the answer has no `X-Draft: 1`".into());
    }
    let checksum = answer.header(header).ok_or_else(|| format!("the answer has no `{header}`"))?;
    let is_printable = checksum.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    if !is_printable || !(1..=CHECKSUM_BYTES_MAX).contains(&checksum.len()) {
        return Err(format!("`{header}` is not 1 to {CHECKSUM_BYTES_MAX} printable characters"));
    }
    Ok(checksum.to_owned())
}

struct Trial<'a> {
    service: &'a HttpUpstream,
    databases: &'a [(String, PgPool)],
    checksum_header: &'a str,
    draft: HttpRequest,
    real: HttpRequest,
    before: Snapshot,
    proofs: Vec<Proof>,
}

impl Trial<'_> {
    /// The checksum, if drafts pass.
    async fn drafts(&mut self) -> anyhow::Result<Option<String>> {
        let (answer, changes) = self.send(&self.draft).await?;
        if self.record("A draft changes no table", unchanged(&changes)).is_none() {
            return Ok(None);
        }
        let claim = "A draft succeeds, with `X-Draft: 1` and a checksum";
        let Some(first) = self.record(claim, draft_checksum(&answer, self.checksum_header)) else {
            return Ok(None);
        };

        tokio::time::sleep(PAUSE_BETWEEN_DRAFTS).await;
        let (answer, changes) = self.send(&self.draft).await?;
        let stable = unchanged(&changes).and_then(|()| {
            match draft_checksum(&answer, self.checksum_header)? {
                second if second == first => Ok(first),
                second => Err(format!("it gave {first:?} and then {second:?}")),
            }
        });
        Ok(self.record("A second draft gives the same checksum", stable))
    }

    async fn real_calls(&mut self, checksum: &str, writes: &[String]) -> anyhow::Result<()> {
        let (answer, changes) = self.send(&self.real_with(&mistyped(checksum))).await?;
        let refused = unchanged(&changes).and_then(|()| answered(&answer, answer.status == 412));
        if self.record("A wrong checksum gets 412 and changes no table", refused).is_none() {
            return Ok(());
        }
        let (answer, changes) = self.send(&self.real_with(checksum)).await?;
        let applied = answered(&answer, answer.is_success()).and_then(|()| match changes[..] {
            _ if answer.header("x-draft") == Some("1") => Err("it answered `X-Draft: 1`".into()),
            [] => Err("it changed no table in the databases given".into()),
            _ => Ok(()),
        });
        if self.record("The real call applies, given the draft's checksum", applied).is_some() {
            let unlisted: Vec<_> = changes.into_iter().filter(|c| !c.is_listed(writes)).collect();
            self.record("The real call changes only what `writes` lists", unchanged(&unlisted));
        }
        Ok(())
    }

    /// The answer, and how the data now differs from what it was at the start.
    async fn send(&self, request: &HttpRequest) -> anyhow::Result<(HttpAnswer, Vec<Change>)> {
        let answer = if *request == self.draft {
            self.service.read(request).await
        } else {
            let us = || "contract-check".to_owned();
            let who = Attribution { proposal: us(), requester: us(), client: us(), onlooker: None };
            self.service.write(request, &who).await
        };
        let answer = answer.with_context(|| format!("{} {}", request.method, request.target))?;
        Ok((answer, Snapshot::take(self.databases).await?.changes_since(&self.before)))
    }

    fn real_with(&self, checksum: &str) -> HttpRequest {
        let mut request = self.real.clone();
        request.headers.push((self.checksum_header.to_owned(), checksum.to_owned()));
        request
    }

    fn record<T>(&mut self, claim: &str, outcome: Result<T, String>) -> Option<T> {
        self.proofs.push(Proof { claim: claim.into(), failure: outcome.as_ref().err().cloned() });
        outcome.ok()
    }
}

fn unchanged(changes: &[Change]) -> Result<(), String> {
    let changes: Vec<_> = changes.iter().map(Change::to_string).collect();
    if changes.is_empty() { Ok(()) } else { Err(format!("it {}", changes.join(", "))) }
}

fn answered(answer: &HttpAnswer, as_expected: bool) -> Result<(), String> {
    let excerpt: String = answer.body.chars().take(200).collect();
    if as_expected { Ok(()) } else { Err(format!("it answered {}: {excerpt:?}", answer.status)) }
}

/// Another checksum of the same shape, so that the service compares it rather than fail to read it.
fn mistyped(checksum: &str) -> String {
    let middle = checksum.len() / 2;
    let digits = checksum.match_indices(|c: char| c.is_ascii_alphanumeric());
    match digits.min_by_key(|(at, _)| at.abs_diff(middle)) {
        Some((at, digit)) => {
            let other = if digit == "1" { '2' } else { '1' };
            format!("{}{other}{}", &checksum[..at], &checksum[at + 1..])
        }
        None => "1".into(),
    }
}

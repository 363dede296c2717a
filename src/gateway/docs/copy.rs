//! The copy of each project's docs in Postgres, and their words for search.

use std::{collections::HashMap, sync::Arc};

use countersign_aggregates::Hash;
use futures::TryStreamExt;
use serde::de::IgnoredAny;
use sqlx::{AssertSqlSafe, PgConnection};

use super::{Readable, summary};
use crate::{
    gateway::{Docs, Gateway, Project},
    ledger::{Fault, Ledger, keys::Keys},
};

/// Postgres refuses a tsvector over 1 MB.
const INDEXED_CHARS_MAX: usize = 150_000;
/// One hash of each project's rows in `docs_search`.
const DIGESTS: &str = r#"(
    SELECT repository, sha256(string_agg(
        sha256(convert_to(path, 'UTF8')) || sha256(convert_to(words::text, 'UTF8')), ''::bytea
        ORDER BY path COLLATE "C")) AS digest
    FROM docs_search GROUP BY repository) AS digests"#;

#[derive(sqlx::FromRow)]
struct StoredCopy {
    repository: String,
    commit: String,
    sealed: String,
    digest: Option<Vec<u8>>,
    mac: Option<Vec<u8>>,
}

impl StoredCopy {
    fn expected_mac(&self, keys: &Keys) -> Hash {
        let sealed = Hash::of(&[self.sealed.as_bytes()]);
        keys.keyed_hash("docs copy", &(&self.repository, &self.commit, sealed, &self.digest))
    }

    fn is_genuine(&self, keys: &Keys) -> bool {
        let Self { repository, sealed, digest, mac, .. } = self;
        match mac {
            Some(mac) => *mac == self.expected_mac(keys).0,
            None if digest.is_some() => false,
            None => keys.open_ticket::<IgnoredAny>(&purpose(repository), sealed).is_some(),
        }
    }
}

impl Gateway {
    pub(in crate::gateway) async fn store_docs(
        &self,
        project: &Project,
        docs: &Docs,
    ) -> Result<(), Fault> {
        let (repository, keys) = (project.name(), self.ledger.keys());
        let held = sqlx::query_scalar(
            "SELECT EXISTS (
                 SELECT FROM docs_copies WHERE repository = $1 AND commit = $2 AND mac IS NOT NULL)",
        );
        if held.bind(repository).bind(&docs.commit).fetch_one(self.ledger.pool()).await? {
            return Ok(());
        }
        let (commit, sealed) = (docs.commit.clone(), keys.seal_ticket(&purpose(repository), docs));
        let mut transaction = self.ledger.pool().begin().await?;
        let store = sqlx::query(
            "INSERT INTO docs_copies VALUES ($1, $2, $3)
             ON CONFLICT (repository) DO UPDATE SET commit = $2, sealed = $3",
        );
        store.bind(repository).bind(&commit).bind(&sealed).execute(&mut *transaction).await?;
        let digest = index(&mut transaction, repository, docs).await?;
        let copy = StoredCopy { repository: repository.into(), commit, sealed, digest, mac: None };
        let vouch = sqlx::query("UPDATE docs_copies SET mac = $2 WHERE repository = $1");
        vouch.bind(repository).bind(copy.expected_mac(keys).0).execute(&mut *transaction).await?;
        Ok(transaction.commit().await?)
    }

    /// A search that found the index gone would otherwise say that nothing matches.
    pub(super) async fn index_where_missing(&self, readable: &Readable) -> Result<(), Fault> {
        let indexed =
            sqlx::query_scalar("SELECT repository FROM docs_copies WHERE mac IS NOT NULL");
        let indexed: Vec<String> = indexed.fetch_all(self.ledger.pool()).await?;
        for (project, docs) in readable {
            if !indexed.iter().any(|name| name == project.name()) {
                self.store_docs(project, docs).await?;
            }
        }
        Ok(())
    }

    pub(in crate::gateway) async fn stored_docs(&self, project: &Project) -> Option<Arc<Docs>> {
        // The database could hand back an older copy, in which approval was waived.
        if project.settings.trust_descriptions {
            return None;
        }
        let copy = sqlx::query_scalar("SELECT sealed FROM docs_copies WHERE repository = $1");
        let sealed: String =
            copy.bind(project.name()).fetch_optional(self.ledger.pool()).await.ok()??;
        project.parse(self.ledger.keys().open_ticket(&purpose(project.name()), &sealed)?).await.ok()
    }

    /// Fetches the docs that another replica has stored anew since `seen`.
    pub(in crate::gateway) async fn follow_other_replicas(
        &self,
        seen: &mut HashMap<String, String>,
    ) -> Result<(), Fault> {
        if self.projects().next().is_none() {
            return Ok(());
        }
        let stored = sqlx::query_as("SELECT repository, commit FROM docs_copies")
            .fetch_all(self.ledger.pool());
        let stored: HashMap<String, String> = stored.await?.into_iter().collect();
        for project in self.projects() {
            let commit = stored.get(project.name());
            let ours = project.docs.load().as_ref().map(|docs| &docs.commit) == commit;
            if commit != seen.get(project.name()) && !ours {
                project.pushed.notify_one();
            }
        }
        *seen = stored;
        Ok(())
    }
}

fn purpose(repository: &str) -> String {
    format!("docs of {repository}")
}

/// Replaces the project's rows in `docs_search`, and returns their digest if there are any.
async fn index(
    database: &mut PgConnection,
    repository: &str,
    docs: &Docs,
) -> sqlx::Result<Option<Vec<u8>>> {
    let (mut paths, mut titles, mut texts) = (Vec::new(), Vec::new(), Vec::<String>::new());
    for (path, text) in &docs.files {
        let Ok(text) = text else { continue };
        let (name, summary) = (path.replace(['/', '_', '.', '-'], " "), summary(docs, path));
        paths.push(path.as_str());
        titles.push(format!("{name} {}", summary.unwrap_or("")).replace('\0', " "));
        texts.push(text.chars().take(INDEXED_CHARS_MAX).filter(|it| *it != '\0').collect());
    }
    let clear = sqlx::query("DELETE FROM docs_search WHERE repository = $1");
    clear.bind(repository).execute(&mut *database).await?;
    let insert = sqlx::query(
        "INSERT INTO docs_search
         SELECT $1, path, setweight(to_tsvector('english', title), 'A') || to_tsvector('english', text)
         FROM unnest($2::text[], $3::text[], $4::text[]) AS page (path, title, text)",
    );
    insert.bind(repository).bind(paths).bind(titles).bind(texts).execute(&mut *database).await?;
    let digest = AssertSqlSafe(format!("SELECT digest FROM {DIGESTS} WHERE repository = $1"));
    sqlx::query_scalar(digest).bind(repository).fetch_optional(database).await
}

/// The projects whose stored docs, or their words for search, are not what a server stored.
pub async fn damaged(ledger: &Ledger) -> Result<Vec<String>, Fault> {
    let all = AssertSqlSafe(format!(
        "SELECT repository, coalesce(commit, '') AS commit, coalesce(sealed, '') AS sealed, digest, mac
         FROM docs_copies FULL JOIN {DIGESTS} USING (repository)"
    ));
    let changed = sqlx::query_as(all).fetch(ledger.pool()).try_filter_map(|copy: StoredCopy| {
        std::future::ready(Ok((!copy.is_genuine(ledger.keys())).then_some(copy.repository)))
    });
    Ok(changed.try_collect().await?)
}

/// Deletes the damaged copies and every project's index. Servers make them again.
pub async fn mend(ledger: &Ledger) -> Result<(), Fault> {
    let damaged = damaged(ledger).await?;
    let mut transaction = ledger.pool().begin().await?;
    let delete = sqlx::query("DELETE FROM docs_copies WHERE repository = ANY ($1)");
    delete.bind(damaged).execute(&mut *transaction).await?;
    drop_indexes(&mut transaction).await?;
    Ok(transaction.commit().await?)
}

/// For use in a transaction. It spares the index of a copy that is stored meanwhile.
pub async fn drop_indexes(database: &mut PgConnection) -> sqlx::Result<()> {
    let statements = "UPDATE docs_copies SET mac = NULL;
        DELETE FROM docs_search
        WHERE repository NOT IN (SELECT repository FROM docs_copies WHERE mac IS NOT NULL)";
    sqlx::raw_sql(statements).execute(database).await.map(drop)
}

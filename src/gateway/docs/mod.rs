//! What agents can learn from the projects' docs.

pub mod copy;

use std::{collections::HashMap, sync::Arc};

use countersign_aggregates::Refusal;
use serde_json::{Value, json};

use super::{Catalog, Docs, Gateway, Project, records::without_nulls};
use crate::{
    identity::Caller,
    ledger::{Error, Fault},
};

const OVERVIEW: &str = "docs/db_schema.md";
const FOUND_MAX: i64 = 10;

type Readable = Vec<(Arc<Project>, Arc<Docs>)>;

impl Gateway {
    fn readable_docs(&self, caller: &Caller) -> Result<Readable, Fault> {
        let state = &self.ledger.head()?.state;
        let allowed = self.projects().filter(|project| caller.may(&project.read_scope(), state));
        Ok(allowed
            .filter_map(|project| Some((project.clone(), project.docs.load_full()?)))
            .collect())
    }

    /// Every project's overview of its databases.
    pub fn schemas(&self, caller: &Caller) -> Result<Value, Error> {
        let overview = |(project, docs): (Arc<Project>, Arc<Docs>)| {
            let pages = docs
                .files
                .keys()
                .filter(|path| *path != OVERVIEW && Docs::api_name(path).is_none());
            json!({
                "repository": project.name(),
                "databases": project.databases.keys().collect::<Vec<_>>(),
                "path": OVERVIEW,
                "commit": docs.commit,
                "text": docs.files.get(OVERVIEW).and_then(|text| text.as_ref().ok()),
                "pages": pages.collect::<Vec<_>>(),
                "apis": docs.apis.keys().collect::<Vec<_>>(),
            })
        };
        Ok(
            json!({"projects": self.readable_docs(caller)?.into_iter().map(overview).collect::<Vec<_>>()}),
        )
    }

    pub async fn page(
        &self,
        caller: &Caller,
        repository: &str,
        path: &str,
    ) -> Result<Value, Error> {
        let found = self.readable_docs(caller)?.into_iter().find(|(it, _)| it.name() == repository);
        let (project, docs) = found.ok_or(Refusal::NotFound("repository"))?;
        // Links between pages are relative to docs/.
        let file = docs
            .files
            .get_key_value(path)
            .or_else(|| docs.files.get_key_value(&format!("docs/{path}")));
        let (path, text) = file.ok_or(Refusal::NotFound("page"))?;
        let text = text
            .as_ref()
            .map_err(|why| Refusal::Conflict(format!("{path} is unreadable: {why}")))?;
        let mut page = describe(&*self.current_catalog().await?, &project, &docs, path);
        page["text"] = text.as_str().into();
        Ok(page)
    }

    /// The APIs whose `writes` name a database, a table or a column.
    pub async fn apis_writing(&self, caller: &Caller, target: &str) -> Result<Value, Error> {
        let (catalog, target) =
            (self.current_catalog().await?, format!(".{}.", target.to_lowercase()));
        let mut apis = Vec::new();
        for (project, docs) in self.readable_docs(caller)? {
            for (api, description) in &docs.apis {
                let mut writes = description.iter().flat_map(|it| &it.writes);
                if writes.any(|column| format!(".{column}.").contains(&target)) {
                    apis.push(describe(&catalog, &project, &docs, &Docs::api_path(api)));
                }
            }
        }
        Ok(json!({"apis": apis}))
    }

    /// The pages and APIs that have any of the words, best first.
    pub async fn search(&self, caller: &Caller, words: &str) -> Result<Value, Error> {
        let readable = self.readable_docs(caller)?;
        self.index_where_missing(&readable).await?;
        let by_name: HashMap<_, _> = readable.iter().map(|it| (it.0.name(), it)).collect();
        let found: Vec<(String, String)> = sqlx::query_as(
            "SELECT repository, path
             FROM docs_search, CAST(replace(plainto_tsquery('english', $1)::text, ' & ', ' | ') AS tsquery) AS wanted
             WHERE words @@ wanted AND repository = ANY ($2)
             ORDER BY ts_rank(words, wanted, 1) DESC, repository, path LIMIT $3",
        )
        .bind(super::records::Words::new("The search", words)?.text.replace('\0', " "))
        .bind(by_name.keys().copied().collect::<Vec<_>>())
        .bind(FOUND_MAX)
        .fetch_all(self.ledger.pool())
        .await?;
        let catalog = self.current_catalog().await?;
        let results = found.iter().filter_map(|(repository, path)| {
            let (project, docs) = by_name.get(repository.as_str())?;
            docs.files.contains_key(path).then(|| describe(&catalog, project, docs, path))
        });
        Ok(json!({"results": results.collect::<Vec<_>>()}))
    }
}

fn summary<'a>(docs: &'a Docs, path: &str) -> Option<&'a str> {
    match Docs::api_name(path) {
        Some(api) => Some(&docs.apis.get(api)?.as_ref().ok()?.summary),
        None => {
            let text = docs.files.get(path)?.as_ref().ok()?.trim_start_matches('\u{feff}');
            text.split(['\n', '\r']).map(str::trim).find(|line| !line.is_empty())
        }
    }
}

/// Where a page is and what it is about. For an API, also whether each action can be called.
fn describe(catalog: &Catalog, project: &Project, docs: &Docs, path: &str) -> Value {
    let api = Docs::api_name(path);
    let description = api.and_then(|api| docs.apis.get(api));
    let parsed = description.and_then(|it| it.as_ref().ok());
    let actions = api.zip(parsed).map(|(api, description)| {
        let standing = |name: &String| match catalog
            .callable(project.name(), &Docs::action_name(api, name))
        {
            Ok(action) => {
                json!({"action": name, "effect": action.terms.effect, "mode": action.terms.mode})
            }
            Err(refusal) => json!({"action": name, "problem": refusal.to_string()}),
        };
        description.actions.keys().map(standing).collect::<Vec<_>>()
    });
    without_nulls(json!({
        "repository": project.name(),
        "path": path,
        "commit": docs.commit,
        "summary": summary(docs, path),
        "api": api,
        "writes": parsed.map(|it| &it.writes),
        "actions": actions,
        "problem": description.and_then(|it| it.as_ref().err()).map(|it| it.in_file(path)),
    }))
}

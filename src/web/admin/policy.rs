//! The policy page: modes and tool rules, a preview of a change, and the change.

use std::collections::{BTreeMap, BTreeSet};

use askama::Template;
use axum::{
    Json,
    extract::State,
    response::{IntoResponse, Response},
};
use countersign_aggregates::{
    Refusal,
    policy::{ModeSetting, Selector},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Admin, administered, field, parse_field};
use crate::{
    audit::what_if::{self, WhatIf},
    gateway::{
        Catalog, Gateway,
        governance::{ModeRow, PageChange, PagePreview, PolicyChange, rules},
        strict_json,
    },
    web::{
        Problem, Routes,
        extract::JsonBody,
        page::{Frame, PageResult, Posted, Visitor, minute, render},
        visible::{indented, show},
    },
};

pub fn routes() -> Routes {
    Routes::default()
        .get("/admin/policy", page)
        .post("/admin/policy/preview", preview_page)
        .post("/admin/policy", save_by_form)
        .get("/api/v1/admin/policy", by_api)
        .post("/api/v1/admin/policy/preview", preview)
        .post("/api/v1/admin/policy", save)
}

#[derive(Template)]
#[template(path = "admin/policy.html")]
struct PolicyPage {
    frame: Frame,
    generation: u64,
    governed: bool,
    /// By upstream, after those that are server-wide.
    sections: BTreeMap<Option<String>, Section>,
    problem: Option<String>,
}

#[derive(Default)]
struct Section {
    rows: Vec<ModeRow>,
    /// The text in its editor.
    rules: String,
}

impl PolicyPage {
    fn new(frame: Frame, catalog: &Catalog) -> Self {
        let (policy, mut sections) = (&catalog.policy, BTreeMap::<_, Section>::new());
        for (selector, row) in catalog.mode_rows() {
            let upstream = match selector {
                Selector::Class { upstream, .. } => upstream,
                Selector::Action { upstream, .. } => Some(upstream),
            };
            sections.entry(upstream).or_default().rows.push(row);
        }
        for upstream in policy.upstreams.keys().chain(policy.page_rules.keys()) {
            let section = sections.entry(Some(upstream.clone())).or_default();
            if policy.page_rules.contains_key(upstream) {
                section.rules = indented(&rules::written(policy, upstream));
            }
        }
        let governed = policy.governance.is_some();
        Self { frame, generation: catalog.generation, governed, sections, problem: None }
    }

    /// Shows the refusal above what was sent, so that nothing has to be typed again.
    fn refusing(mut self, form: ModesForm, refusal: Refusal) -> PageResult {
        if form.generation == self.generation {
            let settings = form.settings().unwrap_or_default();
            let set: BTreeMap<_, _> = settings.iter().map(|it| (&it.selector, it.mode)).collect();
            for row in self.sections.values_mut().flat_map(|section| &mut section.rows) {
                row.set = set.get(&row.selector).copied();
            }
            for (upstream, text) in form.rules_of.into_iter().zip(form.rules) {
                self.sections.entry(Some(upstream)).or_default().rules = text;
            }
        }
        self.problem = Some(refusal.to_string());
        Ok((Problem::from(refusal).status(), render(&self)?).into_response())
    }
}

async fn page(State(gateway): State<Gateway>, Visitor { actor, frame }: Visitor) -> PageResult {
    let catalog = gateway.catalog(&administered(&gateway, actor).await?).await?;
    render(&PolicyPage::new(frame, &catalog))
}

/// A setting that the floor has since overtaken is still offered, so that saving keeps it.
fn choices(row: &ModeRow) -> Vec<ModeSetting> {
    let modes: BTreeSet<_> = row.allowed.iter().chain(&row.set).collect();
    modes.into_iter().map(|&mode| ModeSetting { selector: row.selector.clone(), mode }).collect()
}

async fn by_api(State(gateway): State<Gateway>, admin: Admin) -> Result<Json<Value>, Problem> {
    let catalog = gateway.catalog(&admin.state).await?;
    let policy = &catalog.policy;
    let rules = policy.page_rules.keys().map(|id| (id, rules::written(policy, id)));
    Ok(Json(json!({
        "generation": catalog.generation,
        "settings": policy.page,
        "rules": rules.collect::<BTreeMap<_, _>>(),
        "modes": catalog.mode_rows().into_values().collect::<Vec<_>>(),
    })))
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Modes {
    generation: u64,
    settings: Vec<ModeSetting>,
    /// Replaces the page's tool rules for each upstream that it names.
    #[serde(default)]
    rules: BTreeMap<String, Vec<Value>>,
    reason: Option<String>,
}

impl Modes {
    fn into_change(self) -> (PageChange, Option<String>) {
        let Self { generation, settings, rules, reason } = self;
        (PageChange { generation, settings, rules }, reason)
    }
}

#[derive(Deserialize)]
struct ModesForm {
    generation: u64,
    #[serde(default)]
    setting: Vec<String>,
    /// The upstream of each text in `rules`.
    #[serde(default)]
    rules_of: Vec<String>,
    #[serde(default)]
    rules: Vec<String>,
    reason: Option<String>,
}

impl ModesForm {
    fn settings(&self) -> Result<Vec<ModeSetting>, Refusal> {
        self.setting.iter().filter(|it| !it.is_empty()).map(|it| parse_field(it)).collect()
    }

    fn change(&self) -> Result<PageChange, Refusal> {
        let rules = self.rules_of.iter().zip(&self.rules).map(|(upstream, text)| {
            let text = text.trim_start_matches('\u{feff}');
            let text = if text.trim().is_empty() { "[]" } else { text };
            let rules = strict_json::parse(text.as_bytes()).map_err(|error| {
                Refusal::invalid(format!(
                    "The rules of {upstream} are not a JSON list: {error:.200}."
                ))
            });
            Ok((upstream.clone(), rules?))
        });
        let rules = rules.collect::<Result<_, Refusal>>()?;
        Ok(PageChange { generation: self.generation, settings: self.settings()?, rules })
    }
}

#[derive(Template)]
#[template(path = "admin/policy_preview.html")]
struct PreviewPage {
    frame: Frame,
    generation: u64,
    needs_second_person: bool,
    preview: PagePreview,
    recorded: WhatIf,
}

async fn preview_page(
    State(gateway): State<Gateway>,
    Posted(Visitor { actor, frame }, form): Posted<ModesForm>,
) -> PageResult {
    let state = administered(&gateway, actor).await?;
    let (catalog, generation) = (gateway.catalog(&state).await?, form.generation);
    let preview = match form.change().and_then(|it| gateway.preview_page(&state, &catalog, &it)) {
        Ok(preview) => preview,
        Err(refusal) => return PolicyPage::new(frame, &catalog).refusing(form, refusal),
    };
    let policy = &catalog.policy;
    let needs_second_person =
        policy.governance.is_some() && !policy.is_only_disabled_by(&preview.candidate);
    let recorded = what_if::over_ledger(&gateway.ledger, &preview.candidate).await?;
    render(&PreviewPage { frame, generation, needs_second_person, preview, recorded })
}

async fn preview(
    State(gateway): State<Gateway>,
    admin: Admin,
    JsonBody(given): JsonBody<Modes>,
) -> Result<Json<Value>, Problem> {
    let catalog = gateway.catalog(&admin.state).await?;
    let preview = gateway.preview_page(&admin.state, &catalog, &given.into_change().0)?;
    let mut shown = json!(preview);
    shown["recorded"] = json!(what_if::over_ledger(&gateway.ledger, &preview.candidate).await?);
    Ok(Json(shown))
}

async fn save(
    State(gateway): State<Gateway>,
    admin: Admin,
    JsonBody(given): JsonBody<Modes>,
) -> Result<Response, Problem> {
    let (change, reason) = given.into_change();
    let change = PolicyChange::SetModes(change);
    Ok(gateway.change_policy(admin.actor, change, reason.as_deref()).await?.into_answer(&gateway))
}

async fn save_by_form(
    State(gateway): State<Gateway>,
    Posted(visitor, form): Posted<ModesForm>,
) -> PageResult {
    let change = PolicyChange::SetModes(form.change()?);
    let changed = gateway.change_policy(visitor.actor, change, form.reason.as_deref()).await?;
    Ok(changed.into_redirect("/admin/policy"))
}

//! The policy page: each class's and action's mode, a preview of a change, and the change.

use std::collections::{BTreeMap, BTreeSet};

use askama::Template;
use axum::{Json, extract::State, response::Response};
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
        Gateway,
        governance::{ModeRow, ModesPreview, PolicyChange},
    },
    web::{
        Problem, Routes,
        extract::JsonBody,
        page::{Frame, PageResult, Posted, Visitor, minute, render},
        visible::show,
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
    sections: BTreeMap<Option<String>, Vec<ModeRow>>,
}

async fn page(State(gateway): State<Gateway>, Visitor { actor, frame }: Visitor) -> PageResult {
    let catalog = gateway.catalog(&administered(&gateway, actor).await?).await?;
    let mut sections = BTreeMap::<_, Vec<_>>::new();
    for (selector, row) in catalog.mode_rows() {
        let upstream = match selector {
            Selector::Class { upstream, .. } => upstream,
            Selector::Action { upstream, .. } => Some(upstream),
        };
        sections.entry(upstream).or_default().push(row);
    }
    let governed = catalog.policy.governance.is_some();
    render(&PolicyPage { frame, generation: catalog.generation, governed, sections })
}

/// A setting that the floor has since overtaken is still offered, so that saving keeps it.
fn choices(row: &ModeRow) -> Vec<ModeSetting> {
    let modes: BTreeSet<_> = row.allowed.iter().chain(&row.set).collect();
    modes.into_iter().map(|&mode| ModeSetting { selector: row.selector.clone(), mode }).collect()
}

async fn by_api(State(gateway): State<Gateway>, admin: Admin) -> Result<Json<Value>, Problem> {
    let catalog = gateway.catalog(&admin.state).await?;
    Ok(Json(json!({
        "generation": catalog.generation,
        "settings": catalog.policy.page,
        "modes": catalog.mode_rows().into_values().collect::<Vec<_>>(),
    })))
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Modes {
    generation: u64,
    settings: Vec<ModeSetting>,
    reason: Option<String>,
}

#[derive(Deserialize)]
struct ModesForm {
    generation: u64,
    #[serde(default)]
    setting: Vec<String>,
    reason: Option<String>,
}

impl ModesForm {
    fn parse(self) -> Result<Modes, Refusal> {
        let set = self.setting.iter().filter(|setting| !setting.is_empty());
        let settings = set.map(|setting| parse_field(setting)).collect::<Result<_, _>>()?;
        Ok(Modes { generation: self.generation, settings, reason: self.reason })
    }
}

#[derive(Template)]
#[template(path = "admin/policy_preview.html")]
struct PreviewPage {
    frame: Frame,
    generation: u64,
    needs_second_person: bool,
    preview: ModesPreview,
    recorded: WhatIf,
}

async fn preview_page(
    State(gateway): State<Gateway>,
    Posted(Visitor { actor, frame }, form): Posted<ModesForm>,
) -> PageResult {
    let catalog = gateway.catalog(&administered(&gateway, actor).await?).await?;
    let Modes { generation, settings, .. } = form.parse()?;
    let preview = catalog.preview_modes(generation, &settings)?;
    let needs_second_person =
        catalog.policy.governance.is_some() && !catalog.policy.is_only_disabled_by(&settings);
    let recorded = what_if::over_ledger(&gateway.ledger, &preview.candidate).await?;
    render(&PreviewPage { frame, generation, needs_second_person, preview, recorded })
}

async fn preview(
    State(gateway): State<Gateway>,
    admin: Admin,
    JsonBody(given): JsonBody<Modes>,
) -> Result<Json<Value>, Problem> {
    let catalog = gateway.catalog(&admin.state).await?;
    let preview = catalog.preview_modes(given.generation, &given.settings)?;
    let recorded = what_if::over_ledger(&gateway.ledger, &preview.candidate).await?;
    let ModesPreview { settings, actions, .. } = preview;
    Ok(Json(json!({"settings": settings, "actions": actions, "recorded": recorded})))
}

async fn save(
    State(gateway): State<Gateway>,
    admin: Admin,
    JsonBody(Modes { generation, settings, reason }): JsonBody<Modes>,
) -> Result<Response, Problem> {
    let change = PolicyChange::SetModes { generation, settings };
    Ok(gateway.change_policy(admin.actor, change, reason.as_deref()).await?.into_answer(&gateway))
}

async fn save_by_form(
    State(gateway): State<Gateway>,
    Posted(visitor, form): Posted<ModesForm>,
) -> PageResult {
    let Modes { generation, settings, reason } = form.parse()?;
    let change = PolicyChange::SetModes { generation, settings };
    let changed = gateway.change_policy(visitor.actor, change, reason.as_deref()).await?;
    Ok(changed.into_redirect("/admin/policy"))
}

//! Exports, receipts and the evidence report, as files.

use askama::Template;
use axum::{
    body::Body,
    extract::State,
    http::header::{CONTENT_DISPOSITION, CONTENT_TYPE},
    response::IntoResponse,
};
use countersign_aggregates::Period;
use jiff::{civil::Date, tz::TimeZone};
use serde::Deserialize;
use tokio_util::io::ReaderStream;

use crate::{
    audit::{
        report::{SAMPLE_MAX, Scope},
        search::{Auditor, Query, ReportFormat},
    },
    gateway::Gateway,
    web::page::{Frame, InPath, PageResult, Posted, Visitor, render},
};

const USUAL_PERIOD: Period = Period::hours(30 * 24);

#[derive(Template)]
#[template(path = "audit/downloads.html")]
struct DownloadsPage {
    frame: Frame,
    key: String,
    from: Date,
    to: Date,
}

#[derive(Deserialize)]
pub struct Taking {
    #[serde(default)]
    contents: bool,
}

#[derive(Deserialize)]
pub struct ReportForm {
    from: Date,
    to: Date,
    #[serde(default)]
    sample: Option<usize>,
    #[serde(default)]
    seed: String,
    format: ReportFormat,
    #[serde(default)]
    contents: bool,
}

pub async fn page(State(gateway): State<Gateway>, visitor: Visitor) -> PageResult {
    Auditor::admit(&gateway, visitor.actor).await?;
    let to = gateway.ledger.now().timestamp().to_zoned(TimeZone::UTC).date();
    let (from, key) = (to.saturating_sub(USUAL_PERIOD.duration()), gateway.ledger.verifier_key()?);
    render(&DownloadsPage { frame: visitor.frame, key: key.to_string(), from, to })
}

pub async fn receipt(
    State(gateway): State<Gateway>,
    InPath(index): InPath<u64>,
    Posted(visitor, form): Posted<Taking>,
) -> PageResult {
    let auditor = Auditor::admit(&gateway, visitor.actor).await?;
    let receipt = auditor.receipt(&auditor.item(index).await?, form.contents).await?;
    let name = format!("{}.receipt.json", receipt.proposal);
    attachment(&name, "application/json", receipt.to_json().into())
}

pub async fn export(
    State(gateway): State<Gateway>,
    Posted(visitor, form): Posted<Taking>,
) -> PageResult {
    let file = Auditor::admit(&gateway, visitor.actor).await?.export(form.contents).await?;
    attachment("export.tar", "application/x-tar", streamed(file))
}

pub async fn report(
    State(gateway): State<Gateway>,
    Posted(visitor, form): Posted<ReportForm>,
) -> PageResult {
    let auditor = Auditor::admit(&gateway, visitor.actor).await?;
    let ReportForm { from, to, sample, seed, format, contents } = form;
    let period = Query { from: Some(from), to: Some(to), ..Query::default() }.period()?;
    let scope = Scope { from: period.start, to: period.end, sample: sample.unwrap_or(0), seed };
    let (extension, content_type) = match format {
        ReportFormat::Html => ("html", "text/html; charset=utf-8"),
        ReportFormat::Csv => ("csv", "text/csv; charset=utf-8"),
    };
    let file = auditor.report(scope, format, contents).await?;
    attachment(&format!("evidence-{from}-to-{to}.{extension}"), content_type, streamed(file))
}

fn streamed(file: std::fs::File) -> Body {
    Body::from_stream(ReaderStream::with_capacity(tokio::fs::File::from_std(file), 64 << 10))
}

fn attachment(name: &str, content_type: &str, body: Body) -> PageResult {
    let disposition = format!("attachment; filename=\"{name}\"");
    Ok(([(CONTENT_TYPE, content_type), (CONTENT_DISPOSITION, &disposition)], body).into_response())
}

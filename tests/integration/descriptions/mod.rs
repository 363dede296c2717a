//! YAML, API descriptions, their import from OpenAPI, and the docs they are read from.

mod checkout;
mod format;
mod openapi;
mod requests;
mod yaml;

use countersign::{
    config::draft_flag::DraftFlag,
    upstreams::{
        description::{Action, Description, Problem, Rules},
        exchange::HttpRequest,
    },
};
use serde_json::Value;

const FEEDS: &str = include_str!("feeds.yaml.md");

fn parse_with(text: &str, draft_flag: &DraftFlag) -> Result<Description, Problem> {
    let (databases, reserved_headers) = (&["news".into()], &["X-Api-Key".into()]);
    Description::parse(text, &Rules { databases, reserved_headers, draft_flag })
}

fn parse(text: &str) -> Result<Description, Problem> {
    parse_with(text, &DraftFlag::default())
}

/// A file whose front matter begins on line 2.
fn file(yaml: &str) -> String {
    format!("---\n{yaml}\n---\n")
}

fn build(action: &Action, params: Value, draft: bool) -> Result<HttpRequest, String> {
    action.request(&action.check(params.as_object().unwrap())?, draft)
}

fn header<'a>(request: &'a HttpRequest, name: &str) -> Option<&'a str> {
    request.headers.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
}

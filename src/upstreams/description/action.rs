//! One callable action: checks a caller's parameters and builds the request from them.

use std::sync::Arc;

use countersign_aggregates::{Hash, compact_json};
use percent_encoding::utf8_percent_encode;
use serde::Serialize;
use serde_json::{Map, Value};

use super::{
    flag,
    params::{DRAFT, Param},
    path::{self, RESERVED},
    shape, shortened,
    template::{Arguments, Field, Filled, Piece, Template, written_out},
};
use crate::{config::draft_flag::DraftFlag, upstreams::exchange::HttpRequest};

/// The longest path and query, and the longest header value.
const LINE_BYTES_MAX: usize = 16 << 10;

#[derive(Debug)]
pub struct Action {
    pub method: String,
    /// The template, as the file gives it.
    pub path: String,
    pub approve_required: bool,
    /// In lower case.
    pub checksum_header: String,
    pub verify_ttl_minutes: u32,
    pub(super) path_pieces: Vec<Piece>,
    pub(super) query: Vec<Field>,
    pub(super) headers: Vec<Field>,
    pub(super) body: Option<Body>,
    /// Where the draft flag is, if the action places it.
    pub(super) flag: Option<DraftFlag>,
    /// In the order of their names.
    pub(super) usages: Vec<Usage>,
    /// An object schema of just the parameters that this action uses.
    pub input_schema: Arc<Map<String, Value>>,
    pub(super) route: Hash,
    pub(super) definition: Hash,
}

#[derive(Debug, Serialize)]
pub(super) struct Body {
    pub template: Template,
    pub content_type: Option<String>,
    pub is_form: bool,
}

#[derive(Debug)]
pub(super) struct Usage {
    pub param: Arc<Param>,
    pub is_required: bool,
}

impl Action {
    pub fn places_draft(&self) -> bool {
        self.flag.is_some()
    }

    pub fn uses(&self, param: &str) -> bool {
        self.usages.binary_search_by(|usage| usage.param.name.as_str().cmp(param)).is_ok()
    }

    /// What an admin must accept: where the request goes and where each parameter goes in it.
    /// A moved parameter could turn a read or a dry run into a write, or slip past a rule.
    pub fn route(&self) -> Hash {
        self.route
    }

    /// The route, for the admin who is asked to accept it.
    pub fn route_json(&self) -> Value {
        let Self { method, path, query, headers, body, checksum_header, .. } = self;
        serde_json::json!({
            "method": method,
            "path": path,
            "query": query,
            "headers": headers,
            "body": body,
            "checksum_header": checksum_header,
        })
    }

    /// Everything about the action but the file's prose and summary.
    pub fn definition(&self) -> Hash {
        self.definition
    }

    /// The parameters with their defaults filled in, in the order of their names.
    pub fn check(&self, params: &Map<String, Value>) -> Result<Map<String, Value>, String> {
        if params.contains_key(DRAFT) {
            return Err("`draft` is set by the gateway; leave it out".into());
        }
        if let Some(name) = params.keys().find(|name| !self.uses(name)) {
            let known = shape::listed(self.usages.iter().map(|usage| &usage.param.name));
            let name = shortened(name, 64);
            return Err(format!("this action has no parameter `{name}`; it takes {known}"));
        }
        let mut checked = Map::with_capacity(self.usages.len());
        for Usage { param, is_required } in &self.usages {
            let name = &param.name;
            let given = params.get(name);
            match given {
                Some(value) => (param.schema.check(value))
                    .map_err(|cause| format!("parameter `{name}`: {cause}"))?,
                None if *is_required => return Err(format!("parameter `{name}` is required")),
                None => {}
            }
            if let Some(value) = given.or_else(|| param.default()) {
                checked.insert(name.clone(), value.clone());
            }
        }
        Ok(checked)
    }

    /// The draft or the real request, from what `check` returned.
    pub fn request(
        &self,
        checked: &Map<String, Value>,
        draft: bool,
    ) -> Result<HttpRequest, String> {
        if draft && !self.places_draft() {
            return Err("this action does not place `draft`, so a draft would be real".into());
        }
        let arguments = Arguments { params: checked, draft: u8::from(draft).into() };
        let target = self.target(&arguments)?;
        let mut headers = self.headers(&arguments)?;
        let body = self.body(&arguments)?.map(|(content_type, text)| {
            headers.push(("content-type".into(), content_type.into()));
            text
        });
        Ok(HttpRequest { method: self.method.clone(), target, headers, body })
    }

    fn target(&self, arguments: &Arguments) -> Result<String, String> {
        let mut target = String::with_capacity(self.path.len() + 64);
        path::fill(&self.path_pieces, arguments, &mut target)?;
        target.push('?');
        for field in &self.query {
            if let Some(value) = field.value.fill(arguments) {
                push_pairs(&mut target, &field.key, &value, LINE_BYTES_MAX)?;
            }
        }
        // The `?` of an empty query, or the last pair's `&`.
        target.pop();
        if target.len() > LINE_BYTES_MAX {
            return Err(format!("the path and query are longer than {LINE_BYTES_MAX} bytes"));
        }
        Ok(target)
    }

    fn headers(&self, arguments: &Arguments) -> Result<Vec<(String, String)>, String> {
        let mut headers = Vec::with_capacity(self.headers.len() + 1);
        for Field { key, value, .. } in &self.headers {
            let Some(value) = value.fill(arguments).filter(|value| !value.is_null()) else {
                continue;
            };
            let text = written_out(&value);
            if text.len() > LINE_BYTES_MAX || !shape::is_one_line(&text) {
                return Err(format!(
                    "the value for header `{key}` must be one line of at most {LINE_BYTES_MAX} bytes"
                ));
            }
            headers.push((key.clone(), text.into_owned()));
        }
        Ok(headers)
    }

    /// The content type and the text.
    fn body(&self, arguments: &Arguments) -> Result<Option<(&str, String)>, String> {
        let Some(body) = &self.body else { return Ok(None) };
        let Some(filled) = body.template.filled(arguments) else { return Ok(None) };
        let string = if let Filled::Value(value) = &filled { value.as_str() } else { None };
        let text = match string {
            Some(text) => text.to_owned(),
            None if body.is_form => form(&serde_json::json!(filled))?,
            None => String::from_utf8(compact_json(&filled)).map_err(|error| error.to_string())?,
        };
        if let Some(flag) = self.flag.as_ref().filter(|_| body.is_form) {
            flag::check_form(flag, &text)?;
        }
        let usual_type = if string.is_some() { "text/plain" } else { "application/json" };
        Ok(Some((body.content_type.as_deref().unwrap_or(usual_type), text)))
    }
}

fn form(value: &Value) -> Result<String, String> {
    // A long key before each item of a long list would multiply the two.
    const FORM_BYTES_MAX: usize = 16 << 20;
    let mut text = String::new();
    for (key, value) in value.as_object().ok_or("the body is a form, so it must be an object")? {
        push_pairs(&mut text, key, value, FORM_BYTES_MAX)?;
    }
    text.pop();
    Ok(text)
}

/// Appends `key=value&`: once for each item of a list, and not at all for null.
fn push_pairs(out: &mut String, key: &str, value: &Value, bytes_max: usize) -> Result<(), String> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    for item in items.iter().filter(|item| !item.is_null()) {
        out.extend(utf8_percent_encode(key, RESERVED));
        out.push('=');
        out.extend(utf8_percent_encode(&written_out(item), RESERVED));
        if out.len() > bytes_max {
            let key = shortened(key, 64);
            return Err(format!("`{key}` makes the query or form longer than {bytes_max} bytes"));
        }
        out.push('&');
    }
    Ok(())
}

//! JSON Schema checks that fetch nothing and match patterns in linear time.

use jsonschema::{PatternOptions, ValidationError, Validator, error::ValidationErrorKind};
use serde_json::Value;

const POINTER_CHARS_MAX: usize = 100;
const CAUSE_CHARS_MAX: usize = 300;

#[derive(Debug)]
pub struct Schema(Validator);

impl Schema {
    /// The draft is 2020-12, unless `$schema` names another. `format` is only an annotation.
    pub fn compile(schema: &Value) -> Result<Self, String> {
        let options = jsonschema::options()
            .offline()
            .should_validate_formats(false)
            .with_pattern_options(PatternOptions::regex());
        options.build(schema).map(Self).map_err(|error| {
            let cause = match error.kind() {
                ValidationErrorKind::Format { format } if format == "regex" => {
                    format!("{error}: patterns are RE2, with no look-around or back-references")
                }
                _ => error.to_string(),
            };
            located(&error, &cause)
        })
    }

    /// The message gives the JSON pointer and the cause, without repeating the value.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        let explain =
            |error: ValidationError| located(&error, &error.masked_with("the value").to_string());
        self.0.validate(value).map_err(explain)
    }
}

fn located(error: &ValidationError, cause: &str) -> String {
    let cause = shortened(cause, CAUSE_CHARS_MAX);
    match error.instance_path().as_str() {
        "" => cause,
        pointer => format!("at {}: {cause}", shortened(pointer, POINTER_CHARS_MAX)),
    }
}

pub(in crate::upstreams) fn shortened(text: &str, chars_max: usize) -> String {
    match text.char_indices().nth(chars_max) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

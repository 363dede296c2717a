//! Finds things in a document: operations, references, servers and credentials.

use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::{entries, items, text_of};
use crate::config::yaml::Node;

const METHODS: [&str; 9] =
    ["get", "put", "post", "delete", "patch", "head", "options", "trace", "query"];
const REFERENCE_HOPS_MAX: usize = 16;

pub struct Document {
    pub root: Value,
    pub is_swagger: bool,
}

pub struct Operation<'a> {
    pub method: String,
    pub path: &'a str,
    /// The path item, whose parameters and servers the operation inherits.
    pub item: &'a Value,
    pub source: &'a Value,
}

impl Operation<'_> {
    pub fn title(&self) -> String {
        format!("{} {}", self.method, self.path)
    }
}

struct Server {
    /// The scheme and host, or nothing where the document names none.
    origin: String,
    base_path: String,
}

impl Document {
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim_start_matches('\u{feff}');
        let root: Value = match text.trim_start().starts_with('{') {
            true => serde_json::from_str(text).map_err(|error| format!("bad JSON: {error}"))?,
            false => Node::parse(text).map_err(|error| format!("bad YAML: {error}"))?.into_value(),
        };
        // Unquoted, `2.0` is a number.
        let version = |key: &str| root[key].to_string().trim_matches('"').to_owned();
        let is_swagger = version("swagger") == "2.0";
        let openapi = version("openapi");
        if !is_swagger
            && !matches!(openapi.split('.').collect::<Vec<_>>()[..], ["3", "0" | "1", ..])
        {
            return Err("expected `swagger: \"2.0\"`, or `openapi` with 3.0 or 3.1".into());
        }
        Ok(Self { root, is_swagger })
    }

    pub fn paths(&self) -> impl Iterator<Item = (&String, &Value)> {
        entries(&self.root["paths"]).filter(|(path, _)| !path.starts_with("x-"))
    }

    pub fn operations<'a>(
        &'a self,
        path: &'a str,
        item: &'a Value,
    ) -> Result<Vec<Operation<'a>>, String> {
        let item = self.resolve(item)?;
        let methods = entries(item).filter(|(key, _)| METHODS.contains(&&*key.to_lowercase()));
        let operation = |(method, source): (&String, _)| Operation {
            method: method.to_uppercase(),
            path,
            item,
            source,
        };
        Ok(methods.map(operation).collect())
    }

    /// Follows `$ref` until it reaches something that is not a reference.
    pub fn resolve<'a>(&'a self, mut value: &'a Value) -> Result<&'a Value, String> {
        for _ in 0..REFERENCE_HOPS_MAX {
            match value["$ref"].as_str() {
                Some(reference) => value = self.target(reference)?,
                None => return Ok(value),
            }
        }
        Err("its references go round in a circle".into())
    }

    pub fn target(&self, reference: &str) -> Result<&Value, String> {
        let Some(pointer) = reference.strip_prefix('#') else {
            return Err(format!(
                "`{reference}` is in another file, which is never fetched; bundle the document first"
            ));
        };
        let found = self.root.pointer(&percent_decode_str(pointer).decode_utf8_lossy());
        found.ok_or_else(|| format!("`{reference}` points at nothing"))
    }

    /// What goes before the operation's path.
    pub fn base_path(&self, operation: &Operation) -> Result<String, String> {
        let usual = self.server();
        let own = [operation.source, operation.item].map(|owner| owner["servers"].get(0));
        match own.into_iter().flatten().next().map(Server::of) {
            None => Ok(usual.base_path),
            Some(own) if own.origin.is_empty() || own.origin == usual.origin => Ok(own.base_path),
            Some(own) => Err(format!("it is served by {}, not by the project's host", own.origin)),
        }
    }

    fn server(&self) -> Server {
        if !self.is_swagger {
            // Some documents name their server only on each path or operation.
            let items = self.paths().map(|(_, item)| item).take(1);
            let owners = items.flat_map(|item| entries(item).map(|(_, own)| own).chain([item]));
            let first = [&self.root].into_iter().chain(owners).find_map(|at| at["servers"].get(0));
            let server = Server::of(first.unwrap_or(&Value::Null));
            let is_shared = self.root["servers"].get(0).is_some();
            return if is_shared { server } else { Server { base_path: String::new(), ..server } };
        }
        let schemes = items(&self.root["schemes"]);
        let is_plain = !schemes.is_empty() && !schemes.contains(&"https".into());
        let origin = match text_of(&self.root["host"]) {
            "" => String::new(),
            host => format!("{}://{host}", if is_plain { "http" } else { "https" }),
        };
        Server::new(origin, text_of(&self.root["basePath"]))
    }

    fn security_schemes(&self) -> impl Iterator<Item = &Value> {
        let schemes = entries(&self.root["securityDefinitions"])
            .chain(entries(&self.root["components"]["securitySchemes"]));
        schemes.filter_map(|(_, scheme)| self.resolve(scheme).ok())
    }

    /// Whether a parameter of this place and name carries an API key.
    pub fn is_credential(&self, place: &str, name: &str) -> bool {
        self.security_schemes().any(|scheme| {
            scheme["in"] == place && text_of(&scheme["name"]).eq_ignore_ascii_case(name)
        })
    }

    /// What the operator has to put in the project's entry.
    pub fn notes(&self) -> Vec<String> {
        let Server { origin, base_path } = self.server();
        let mut address = "Set `api.base_url` to the service's scheme and host alone".to_owned();
        if !origin.is_empty() {
            address += &format!(" (the document names {origin})");
        }
        if !base_path.is_empty() {
            address += &format!(": the paths already begin with {base_path}");
        }
        let mut notes = vec![address + "."];
        if self.root["servers"].get(1).is_some() || self.root["servers"][0]["variables"].is_object()
        {
            notes.push("The document's first server was used, with its defaults.".into());
        }
        for scheme in self.security_schemes() {
            let (place, name) = (text_of(&scheme["in"]), text_of(&scheme["name"]));
            let note = match place {
                "query" => format!("The API key in the query's `{name}` cannot be sent."),
                "header" => format!("If you use the header `{name}`, set it in `api.headers`."),
                "cookie" => "If you use the header `Cookie`, set it in `api.headers`.".into(),
                _ if scheme["type"] == "mutualTLS" => "A client certificate cannot be sent.".into(),
                _ => "If you use the header `Authorization`, set it in `api.headers`.".into(),
            };
            if !notes.contains(&note) {
                notes.push(note);
            }
        }
        notes
    }
}

impl Server {
    fn new(origin: String, base_path: &str) -> Self {
        let segments = base_path.split('/').filter(|segment| !matches!(*segment, "" | "."));
        Self { origin, base_path: segments.flat_map(|segment| ["/", segment]).collect() }
    }

    fn of(server: &Value) -> Self {
        let mut parts = text_of(&server["url"]).split('{');
        let mut url = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let (name, rest) = part.split_once('}').unwrap_or((part, ""));
            url.extend([text_of(&server["variables"][name]["default"]), rest]);
        }
        let Some(host_at) = url.find("//").map(|at| at + 2) else {
            return Self::new(String::new(), &url);
        };
        let path_at = url[host_at..].find('/').map_or(url.len(), |at| host_at + at);
        Self::new(url[..path_at].to_owned(), &url[path_at..])
    }
}

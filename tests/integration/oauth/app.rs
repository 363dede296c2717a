//! An OAuth client made of plain requests, so that a test can get any step wrong.

use std::collections::HashMap;

use regex::Regex;
use serde_json::{Value, json};
use url::Url;

use crate::support::{Reply, agent::Agent, http, person::Person, world::World};

pub const REDIRECT: &str = "http://127.0.0.1:4000/callback";
/// The pair in RFC 7636.
const VERIFIER: &str = "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk";
const CHALLENGE: &str = "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM";

pub type Fields<'a> = &'a [(&'a str, &'a str)];

#[derive(Clone)]
pub struct App {
    pub url: String,
    pub client_id: String,
}

impl World {
    pub async fn register(&self, metadata: Value) -> Reply {
        Reply::to(http().post(format!("{}/oauth/register", self.url)).json(&metadata)).await
    }

    pub async fn app(&self, name: &str) -> App {
        let client = self.register(json!({"client_name": name, "redirect_uris": [REDIRECT]})).await;
        App { url: self.url.clone(), client_id: client.ok()["client_id"].as_str().unwrap().into() }
    }
}

impl App {
    pub fn authorize_path(&self, changed: Fields<'_>) -> String {
        let usual = [
            ("response_type", "code"),
            ("client_id", &*self.client_id),
            ("redirect_uri", REDIRECT),
            ("state", "a&b=c"),
            ("code_challenge", CHALLENGE),
            ("code_challenge_method", "S256"),
        ];
        let mut query = url::form_urlencoded::Serializer::new(String::new());
        format!("/oauth/authorize?{}", query.extend_pairs(merged(&usual, changed)).finish())
    }

    pub async fn ask(&self, person: &Person, changed: Fields<'_>) -> Reply {
        person.get(&self.authorize_path(changed)).await
    }

    /// A code for all that the page offers.
    pub async fn code(&self, person: &Person, changed: Fields<'_>) -> String {
        let page = self.ask(person, changed).await;
        returned(&answer(person, &page, "allow", &values(&page, "scope")).await)["code"].clone()
    }

    pub async fn redeem(&self, code: &str, changed: Fields<'_>) -> Reply {
        let usual = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("code_verifier", VERIFIER),
            ("redirect_uri", REDIRECT),
        ];
        self.token(&usual, changed).await
    }

    pub async fn refresh(&self, tokens: &Value) -> Reply {
        let refresh_token = tokens["refresh_token"].as_str().unwrap();
        self.token(&[("grant_type", "refresh_token"), ("refresh_token", refresh_token)], &[]).await
    }

    pub async fn connect(&self, person: &Person, changed: Fields<'_>) -> Value {
        self.redeem(&self.code(person, changed).await, &[]).await.ok()
    }

    pub fn agent(&self, tokens: &Value) -> Agent {
        Agent { url: self.url.clone(), token: tokens["access_token"].as_str().unwrap().into() }
    }

    async fn token(&self, usual: Fields<'_>, changed: Fields<'_>) -> Reply {
        let usual = [usual, &[("client_id", &self.client_id)]].concat();
        Reply::to(http().post(format!("{}/oauth/token", self.url)).form(&merged(&usual, changed)))
            .await
    }
}

impl Agent {
    /// The HTTP status of a harmless call.
    pub async fn standing(&self) -> u16 {
        self.reply("list_approvals", "{}").await.status
    }
}

fn merged<'a>(usual: Fields<'a>, changed: Fields<'a>) -> HashMap<&'a str, &'a str> {
    usual.iter().chain(changed).copied().collect()
}

/// The values of a page's fields of this name.
pub fn values(page: &Reply, name: &str) -> Vec<String> {
    let field = Regex::new(&format!(r#"name="{name}" value="([^"]*)""#)).unwrap();
    field.captures_iter(&page.text).map(|found| found[1].to_owned()).collect()
}

pub async fn answer(
    person: &Person,
    page: &Reply,
    decision: &str,
    scopes: &[impl AsRef<str>],
) -> Reply {
    assert_eq!(page.status, 200, "{}", page.text);
    let ticket = values(page, "ticket").remove(0);
    let mut fields = vec![("ticket", &*ticket), ("decision", decision)];
    fields.extend(scopes.iter().map(|scope| ("scope", scope.as_ref())));
    person.submit("/oauth/authorize", &fields).await
}

/// The query with which the browser is sent back to the client.
pub fn returned(reply: &Reply) -> HashMap<String, String> {
    assert_eq!(reply.status, 303, "{}", reply.text);
    let url = Url::parse(reply.headers["location"].to_str().unwrap()).unwrap();
    url.query_pairs().into_owned().collect()
}

/// The status, and OAuth's code in the body or on the page.
pub fn error(reply: &Reply) -> (u16, &str) {
    let on_page = || reply.text.split("data-code=\"").nth(1)?.split('"').next();
    (reply.status, reply.json["error"].as_str().or_else(on_page).unwrap_or(&reply.text))
}

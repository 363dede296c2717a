//! A signed-in person at the API.

use serde_json::{Value, json};

use super::{Reply, agent::id, http};

#[derive(Clone)]
pub struct Person {
    pub url: String,
    pub origin: String,
    pub cookie: String,
    pub csrf_token: String,
}

impl Person {
    pub async fn try_sign_in(url: &str, name: &str, password: &str) -> Reply {
        let request = http().post(format!("{url}/api/v1/session")).header("origin", url);
        Reply::to(request.json(&json!({"username": name, "password": password}))).await
    }

    pub async fn sign_in(url: &str, name: &str, password: &str) -> Self {
        Self::from_reply(url, Self::try_sign_in(url, name, password).await)
    }

    pub fn from_reply(url: &str, reply: Reply) -> Self {
        let cookie = reply
            .headers
            .get("set-cookie")
            .map(|it| it.to_str().unwrap().split(';').next().unwrap().to_owned());
        let csrf_token = reply.ok()["csrf_token"].as_str().unwrap().to_owned();
        Self { url: url.into(), origin: url.into(), cookie: cookie.unwrap(), csrf_token }
    }

    pub async fn get(&self, path: &str) -> Reply {
        Reply::to(http().get(format!("{}{path}", self.url)).header("cookie", &self.cookie)).await
    }

    /// With the cookie, the Origin and the CSRF token, and no body yet.
    pub fn request(&self, path: &str) -> reqwest::RequestBuilder {
        let request = http().post(format!("{}{path}", self.url)).header("cookie", &self.cookie);
        request.header("origin", &self.origin).header("x-csrf-token", &self.csrf_token)
    }

    pub async fn post(&self, path: &str, body: Value) -> Reply {
        Reply::to(self.request(path).json(&body)).await
    }

    /// Posts a page's form, with its hidden CSRF field.
    pub async fn submit(&self, path: &str, fields: &[(&str, &str)]) -> Reply {
        Reply::to(self.request(path).form(&[fields, &[("csrf_token", &self.csrf_token)]].concat()))
            .await
    }

    pub async fn detail(&self, proposal: &Value) -> Value {
        self.get(&format!("/api/v1/approvals/{}", id(proposal))).await.ok()
    }

    /// Decides on the digest that `proposal` holds.
    pub async fn decide(&self, proposal: &Value, decision: &str) -> Reply {
        let body = json!({"decision": decision, "reason": "checked", "digest": proposal["digest"]});
        self.post(&format!("/api/v1/approvals/{}", id(proposal)), body).await
    }

    /// The status that approving it led to.
    pub async fn approve(&self, proposal: &Value) -> String {
        let mut status = self.decide(proposal, "approved").await.ok()["status"].take();
        // On a loaded machine the outcome can come after the answer.
        while status == "executing" {
            status = self.detail(proposal).await["status"].take();
        }
        status.as_str().unwrap().to_owned()
    }

    pub async fn decide_group(&self, calls: &[Value], decision: &str) -> Reply {
        let chosen: Vec<_> =
            calls.iter().map(|call| json!({"id": id(call), "digest": call["digest"]})).collect();
        let path = format!("/api/v1/groups/{}", calls[0]["group_id"].as_str().unwrap());
        self.post(&path, json!({"decision": decision, "reason": "checked", "calls": chosen})).await
    }

    pub async fn investigate(&self, proposal: &Value, outcome: &str) -> Reply {
        let body = json!({"decision": "investigated", "reason": "looked at the service", "outcome": outcome});
        self.post(&format!("/api/v1/approvals/{}", id(proposal)), body).await
    }

    /// The same session, at another replica.
    pub fn at(&self, address: std::net::SocketAddr) -> Self {
        Self { url: format!("http://{address}"), ..self.clone() }
    }
}

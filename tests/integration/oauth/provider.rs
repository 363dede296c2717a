//! The real `oidc-provider`, and a Countersign that trusts it.

use serde_json::{Value, json};

use crate::{
    outside::driver::Driver,
    support::{agent::Agent, quota::Quota, world::World},
};

pub const AUDIENCE: &str = "https://countersign.example/mcp";

pub struct Company {
    pub world: World,
    pub quota: Quota,
    pub issuer: String,
    provider: Driver,
}

impl Company {
    /// `rule` is for `quota.set`.
    pub async fn start(rule: &str) -> Self {
        let provider = Driver::typescript("oidc_provider", "");
        let issuer =
            provider.ask(&json!({"do": "issuer"})).await.unwrap().as_str().unwrap().to_owned();
        let quota = Quota::start().await;
        let world = World::start(&config(&issuer, &quota, rule)).await;
        let company = Self { world, quota, issuer, provider };
        company.use_a_new_key().await;
        company
    }

    pub async fn use_a_new_key(&self) {
        let redirect_uri = format!("{}/oidc/callback", self.world.url);
        self.provider.ask(&json!({"do": "start", "redirect_uri": redirect_uri})).await.unwrap();
    }

    /// Who is at the keyboard when the provider next asks.
    pub async fn log_in_as(&self, login: Value) {
        self.provider.ask(&json!({"do": "log_in_as", "login": login})).await.unwrap();
    }

    /// From now on, ID tokens have these claims instead.
    pub async fn misstate(&self, claims: Value) {
        self.provider.ask(&json!({"do": "misstate", "claims": claims})).await.unwrap();
    }

    /// An agent of `u-1`'s with an access token of the provider's, less what `differently` says.
    pub async fn agent(&self, differently: Value) -> Agent {
        let mut command = json!({
            "do": "access_token", "sub": "u-1", "groups": ["reviewers"],
            "scope": "read:* write:*", "aud": AUDIENCE,
        });
        let fields = command.as_object_mut().unwrap();
        fields.extend(differently.as_object().unwrap().clone());
        fields.retain(|_, value| !value.is_null());
        let token = self.provider.ask(&command).await.unwrap().as_str().unwrap().to_owned();
        Agent { url: self.world.url.clone(), token }
    }
}

pub fn config(issuer: &str, quota: &Quota, rule: &str) -> String {
    format!(
        r#"
admin: {{approvals: {{step_up_acr_values: [mfa, "urn:mcphub:auth:password-totp"]}}}}
sign_in:
  oidc:
    name: Acme
    issuer: {issuer}
    client_id: countersign
    client_secret: "a secret: 100% + more"
    agent_audience: {AUDIENCE}
    groups:
      reviewers: [countersign:approve]
      readers: ["read:*"]
{}"#,
        quota.config_with_rule(rule)
    )
}

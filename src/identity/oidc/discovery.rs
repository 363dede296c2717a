//! The provider's endpoints and signing keys, read again when they are old or a key is new.

use std::sync::Arc;

use anyhow::{Context, ensure};
use arc_swap::ArcSwapOption;
use countersign_aggregates::{Period, Refusal, Time};
use jsonwebtoken::{
    AlgorithmFamily, DecodingKey, Header,
    jwk::{Jwk, PublicKeyUse},
};
use reqwest::Client;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Mutex;
use url::Url;

use super::Provider;
use crate::{config::sign_in::is_protected, identity::fetch};

/// A key that the provider withdraws stops working within this time.
const KEYS_TTL: Period = Period::minutes(10);
/// Anyone can present a token with an unknown key, so that must not set the rate of fetching.
const FETCH_PAUSE: Period = Period::seconds(10);
pub const ANSWER_BYTES_MAX: usize = 256 * 1024;

#[derive(Default)]
pub struct Discovery {
    published: ArcSwapOption<Published>,
    next_fetch: Mutex<Time>,
}

pub struct Published {
    pub http: Client,
    pub endpoints: Endpoints,
    keys: Vec<(Option<String>, DecodingKey)>,
    good_until: Time,
}

#[derive(Deserialize)]
pub struct Endpoints {
    issuer: String,
    pub authorization_endpoint: Url,
    pub token_endpoint: Url,
    jwks_uri: Url,
}

#[derive(Deserialize)]
struct KeySet {
    /// Not yet parsed, so that one key of an unknown kind does not spoil the others.
    keys: Vec<Value>,
}

impl Published {
    pub fn key_for(&self, header: &Header) -> Option<&DecodingKey> {
        let named = self.keys.iter().filter(|(id, _)| header.kid.is_none() || *id == header.kid);
        named.map(|(_, key)| key).find(|key| key.family() == header.alg.family())
    }
}

impl Provider<'_> {
    /// What the provider publishes. If that is not `enough`, it is fetched again, when it may be.
    pub(super) async fn published(
        &self,
        enough: impl Fn(&Published) -> bool,
    ) -> Result<Arc<Published>, Refusal> {
        let (Discovery { published, next_fetch }, ledger) =
            (&self.identity.oidc.discovery, &self.identity.ledger);
        let current = || published.load_full().filter(|it| ledger.now() < it.good_until);
        if let Some(known) = current().filter(|it| enough(it)) {
            return Ok(known);
        }
        let mut next_fetch = next_fetch.lock().await;
        if ledger.now() >= *next_fetch {
            match self.fetch().await {
                Ok(fetched) => published.store(Some(fetched.into())),
                Err(error) => tracing::error!("cannot read {}: {error:#}", self.settings.issuer),
            }
            *next_fetch = ledger.now() + FETCH_PAUSE;
        }
        current().ok_or_else(|| {
            Refusal::UpstreamUnavailable("the identity provider's keys cannot be read".into())
        })
    }

    async fn fetch(&self) -> anyhow::Result<Published> {
        let http = match self.identity.oidc.discovery.published.load_full() {
            Some(earlier) => earlier.http.clone(),
            None => fetch::client(self.config)?.build()?,
        };
        let issuer = &self.settings.issuer;
        let url = format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'));
        let endpoints: Endpoints =
            fetch::json(http.get(url), ANSWER_BYTES_MAX).await.context("its configuration")?;
        ensure!(endpoints.issuer == *issuer, "it calls itself {:?}", endpoints.issuer);
        let Endpoints { authorization_endpoint, token_endpoint, jwks_uri, .. } = &endpoints;
        for url in [authorization_endpoint, token_endpoint, jwks_uri] {
            ensure!(is_protected(url), "its endpoint {url} is not https");
        }
        let set: KeySet =
            fetch::json(http.get(jwks_uri.clone()), ANSWER_BYTES_MAX).await.context("its keys")?;
        let keys = set.keys.into_iter().filter_map(signing_key).collect();
        Ok(Published { http, endpoints, keys, good_until: self.identity.ledger.now() + KEYS_TTL })
    }
}

/// A published shared secret would let anyone sign.
fn signing_key(published: Value) -> Option<(Option<String>, DecodingKey)> {
    let jwk: Jwk = serde_json::from_value(published).ok()?;
    let key = DecodingKey::from_jwk(&jwk).ok()?;
    let signs = jwk.common.public_key_use.is_none_or(|it| it == PublicKeyUse::Signature);
    (signs && key.family() != AlgorithmFamily::Hmac).then_some((jwk.common.key_id, key))
}

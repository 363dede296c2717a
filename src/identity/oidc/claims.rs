//! What a token of the provider's says, once its signature, issuer, audience and times hold.

use countersign_aggregates::{Period, Refusal, Time};
use jsonwebtoken::{Algorithm, Validation};
use serde_json::{Map, Value};

use super::{Provider, refused, require};

/// How far the provider's clock and ours may differ.
pub const SKEW: Period = Period::seconds(30);

pub struct Claims {
    pub algorithm: Algorithm,
    all: Map<String, Value>,
}

impl Claims {
    pub fn has(&self, name: &str) -> bool {
        self.all.contains_key(name)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.all.get(name)?.as_str()
    }

    /// A list of texts, or one alone.
    pub fn list(&self, name: &str) -> Vec<String> {
        let items = match self.all.get(name) {
            Some(Value::Array(items)) => items.as_slice(),
            other => other.map(std::slice::from_ref).unwrap_or_default(),
        };
        items.iter().filter_map(Value::as_str).map(str::to_owned).collect()
    }

    pub fn time(&self, name: &str) -> Option<Time> {
        Some(Time(self.all.get(name)?.as_i64()?.checked_mul(1000)?))
    }

    pub fn subject(&self) -> &str {
        self.text("sub").unwrap_or_default()
    }
}

impl Provider<'_> {
    pub(super) async fn verify(&self, token: &str, audience: &str) -> Result<Claims, Refusal> {
        let header = jsonwebtoken::decode_header(token).map_err(|_| refused("it is no JWT"))?;
        let published = self.published(|it| it.key_for(&header).is_some()).await?;
        let key = published.key_for(&header).ok_or_else(|| refused("its key is unknown"))?;
        // The library checks the signature alone: its clock is not the ledger's.
        let mut signature_only = Validation::new(header.alg);
        signature_only.required_spec_claims.clear();
        (signature_only.validate_exp, signature_only.validate_aud) = (false, false);
        let decoded = jsonwebtoken::decode(token, key, &signature_only);
        let all = decoded.map_err(|_| refused("its signature is wrong"))?.claims;

        let (claims, now) = (Claims { algorithm: header.alg, all }, self.identity.ledger.now());
        require(claims.text("iss") == Some(&self.settings.issuer), "it has another issuer")?;
        require(claims.list("aud").iter().any(|it| it == audience), "it has another audience")?;
        require(!claims.subject().is_empty(), "it has no subject")?;
        require(claims.time("exp").is_some_and(|end| now < end + SKEW), "it has expired")?;
        let has_come = |name| claims.time(name).is_some_and(|time| time <= now + SKEW);
        require(has_come("iat") && (!claims.has("nbf") || has_come("nbf")), "it is not yet valid")?;
        Ok(claims)
    }
}

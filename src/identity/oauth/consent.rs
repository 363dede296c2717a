//! A client's request for access, and the person's answer to it.

use countersign_aggregates::{
    Actor, Agent, Period, Refusal, State, Time, ensure, policy::GENERAL, scopes::Scopes,
};
use serde::{Deserialize, Serialize};
use url::Url;

use super::{AuthorizationServer, Client, Failure, common_scopes, require};
use crate::ledger::Fault;

const PURPOSE: &str = "oauth consent";
const CONSENT_TTL: Period = Period::minutes(30);
const CHALLENGE_CHARS: usize = 43;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct AuthorizationRequest {
    response_type: String,
    client_id: String,
    redirect_uri: String,
    state: Option<String>,
    scope: String,
    code_challenge: String,
    code_challenge_method: String,
    resource: Option<String>,
}

pub enum Authorization {
    /// With the ticket that the person's answer must bring.
    Ask(Box<Consent>, String),
    /// The client is known, but its request is wrong.
    Refuse(ReturnAddress, Failure),
}

#[derive(Serialize, Deserialize)]
pub struct Consent {
    pub client: Client,
    pub return_to: ReturnAddress,
    pub offered: Scopes,
    pub(super) code_challenge: String,
    pub(super) actor: Actor,
    until: Time,
}

#[derive(Serialize, Deserialize)]
pub struct ReturnAddress {
    pub uri: Url,
    state: Option<String>,
    issuer: String,
}

impl ReturnAddress {
    pub fn with(&self, answer: &[(&str, &str)]) -> Url {
        let mut url = self.uri.clone();
        let state = self.state.as_ref().map(|state| ("state", state));
        url.query_pairs_mut()
            .extend_pairs(answer)
            .extend_pairs(state)
            .append_pair("iss", &self.issuer);
        url
    }
}

impl AuthorizationServer<'_> {
    pub async fn authorize(
        &self,
        actor: Actor,
        request: AuthorizationRequest,
    ) -> Result<Authorization, Failure> {
        let ledger = &self.identity.ledger;
        let (client, uri) = self.client(&request.client_id, &request.redirect_uri).await?;
        let state = &ledger.sync().await?.state;
        let known = self.known_scopes(state).await?;
        let offered = self.offer(state, actor, &client, &request.scope, &known)?;
        let checked = self.check(&request, &offered);
        let return_to = ReturnAddress { uri, state: request.state, issuer: self.config.origin() };
        if let Err(failure) = checked {
            return Ok(Authorization::Refuse(return_to, failure));
        }
        let (code_challenge, until) = (request.code_challenge, ledger.now() + CONSENT_TTL);
        let consent = Consent { client, return_to, offered, code_challenge, actor, until };
        let ticket = ledger.keys().seal_ticket(PURPOSE, &consent);
        Ok(Authorization::Ask(consent.into(), ticket))
    }

    /// What this session was asked.
    pub fn consent(&self, actor: Actor, ticket: &str) -> Result<Consent, Refusal> {
        let ledger = &self.identity.ledger;
        let consent = ledger.keys().open_ticket::<Consent>(PURPOSE, ticket);
        consent.filter(|it| it.actor == actor && ledger.now() < it.until).ok_or_else(|| {
            Refusal::invalid(
                "This request is too old, or not yours. Connect from the client again.",
            )
        })
    }

    /// Where to send the browser, with a code for these scopes.
    pub fn allow(&self, consent: &Consent, scopes: Scopes) -> Result<Url, Refusal> {
        ensure(!scopes.0.is_empty(), Refusal::invalid("Tick at least one, or choose Deny."))?;
        let offered = scopes.0.is_subset(&consent.offered.0);
        ensure(offered, Refusal::invalid("One of those scopes was not offered."))?;
        Ok(consent.return_to.with(&[("code", &self.mint_code(consent, scopes))]))
    }

    fn check(&self, request: &AuthorizationRequest, offered: &Scopes) -> Result<(), Failure> {
        let message = "response_type must be code.";
        require(request.response_type == "code", "unsupported_response_type", message)?;
        let pkce = request.code_challenge_method == "S256"
            && request.code_challenge.len() == CHALLENGE_CHARS;
        require(pkce, "invalid_request", "A code_challenge with the method S256 is required.")?;
        self.require_our_resource(request.resource.as_deref())?;
        let message = "The account has none of the scopes that the client asks for.";
        require(!offered.0.is_empty(), "invalid_scope", message)
    }

    /// What the client asks for and what it has already, or everything; never more than the person
    /// has. Wildcards are spelt out, so that each part can be unticked.
    fn offer(
        &self,
        state: &State,
        actor: Actor,
        client: &Client,
        asked: &str,
        known: &Scopes,
    ) -> Result<Scopes, Refusal> {
        let person = state.accounts.signed_in(actor)?;
        let all = self.config.admin.agent_scopes(&common_scopes(known, &person.scopes));
        let all: Scopes = all.iter().filter(|scope| !scope.ends_with(":*")).collect();
        // Clients also ask for the likes of `openid` and `offline_access`, which mean nothing here.
        let is_ours =
            |it: &&str| it.starts_with("read:") || it.starts_with("write:") || known.grants(it);
        let mut wanted: Scopes = asked.split(' ').filter(is_ours).collect();
        if wanted.0.is_empty() {
            return Ok(all);
        }
        let agent = Agent { person: person.id, client: client.id };
        let held = state.accounts.tokens(self.identity.ledger.now()).filter(|it| it.agent == agent);
        wanted.extend(held.flat_map(|token| token.scopes.iter()));
        Ok(common_scopes(&all, &wanted))
    }

    /// Every scope that an action can need, by the operator's file or the policy page.
    async fn known_scopes(&self, state: &State) -> Result<Scopes, Fault> {
        let on_page = self.identity.ledger.active_policy(state).await?.map(|it| it.page_rules);
        let backends = self.config.backends.iter().map(|it| (&it.id, &it.tool_rules));
        let projects = self.config.projects.iter().map(|it| (&it.repository, &it.tool_rules));
        let mut known = Scopes::one(&format!("write:{GENERAL}"));
        for (upstream, rules) in backends.chain(projects).chain(on_page.iter().flatten()) {
            known.extend([format!("read:{upstream}")]);
            for rule in rules {
                known.extend(rule.class.iter().map(|class| format!("write:{class}")));
                known.extend(&rule.required_scopes);
            }
        }
        Ok(known)
    }
}

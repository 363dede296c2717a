//! A history with two passkey votes, and ways to add to one.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use countersign::{
    ledger::{Entry, new_id},
    proof::passkey::{EDDSA, Expected},
};
use countersign_aggregates::{
    Actor, Hash, Id, Intent, Read,
    account::{
        AccountChange,
        step_up::{self, Assertion, Method, Passkey},
    },
    control::{self, ControlChange},
    custody::CustodyChange,
    group::Seen,
    scopes::Scopes,
};
use serde_json::{Value, json};

use crate::{
    proofs::authenticator::Authenticator,
    support::{
        agent::{Agent, id},
        person::Person,
        quota::Quota,
        world::World,
    },
};

const STRICT: &str = r#"approval: {required_approvals: 2, require_passkey: true, pending_ttl: 10m,
    approvers: [{subjects: [alice, bob, carol]}], risk_rules: [{when: "args.limit > 100", required_approvals: 3}]}"#;

/// Alice's agent proposed, Bob and Carol approved with their passkeys, and it was sent.
pub struct Scene {
    pub world: World,
    _quota: Quota,
    pub agent: Agent,
    pub proposal: Value,
}

impl Scene {
    pub async fn play() -> Self {
        let quota = Quota::start().await;
        let world = World::start(&quota.config_with_rule(&STRICT.replace('\n', ""))).await;
        let (_, agent) = world.alice().await;
        let (bob, carol) = (Voter::join(&world, "bob").await, Voter::join(&world, "carol").await);
        let proposal = agent.set_quota("work", 20).await;
        assert_eq!(bob.approve(&world, &proposal).await, "pending");
        assert_eq!(carol.approve(&world, &proposal).await, "succeeded");
        Self { world, _quota: quota, agent, proposal }
    }
}

pub fn id_of(proposal: &Value) -> Id {
    id(proposal).parse().unwrap()
}

struct Voter {
    person: Person,
    actor: Actor,
    device: Authenticator,
}

fn encode(bytes: &[u8]) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

impl Voter {
    async fn join(world: &World, name: &str) -> Self {
        let person = world.reviewer(name).await;
        let (actor, device) = (newest_session(world).await, Authenticator::new(EDDSA));
        let passkey = Passkey {
            id: "key".into(),
            algorithm: EDDSA,
            public_key: encode(&device.spki),
            origin: world.url.clone(),
            rp_id: "localhost".into(),
        };
        record(world, actor, actor.person().unwrap(), AccountChange::PasskeyEnrolled(passkey))
            .await;
        Self { person, actor, device }
    }

    async fn approve(&self, world: &World, proposal: &Value) -> String {
        let digest = proposal["digest"].as_str().unwrap().parse().unwrap();
        let binding = step_up::for_approving(&[Seen { id: id_of(proposal), digest }]);
        let (nonce, asked_at) = (Hash(rand::random()), world.gateway().ledger.now());
        let origin = world.gateway().ledger.head().unwrap().state.control.origin.clone();
        let session = self.actor.session().unwrap();
        let challenge = step_up::challenge(&origin, session, binding, nonce, asked_at);
        let expected = Expected { challenge: &challenge.0, origin: &world.url, rp_id: "localhost" };
        let signed = self.device.sign(&expected);
        let assertion = Box::new(Assertion {
            authenticator_data: encode(&signed.authenticator_data),
            client_data: encode(&signed.client_data),
            signature: encode(&signed.signature),
        });
        let method = Method::Passkey { id: "key".into(), nonce, asked_at, assertion };
        let stepped_up = AccountChange::SteppedUp { binding, method };
        record(world, self.actor, self.actor.person().unwrap(), stepped_up).await;
        self.person.approve(proposal).await
    }
}

pub async fn record(world: &World, actor: Actor, stream: Id, intent: impl Into<Intent>) {
    world.gateway().ledger.record(Entry::new(actor, stream, intent)).await.unwrap();
}

pub async fn newest_session(world: &World) -> Actor {
    let events = world.events().await;
    let signed_in = events.iter().rfind(|event| event.change.name() == "signed_in").unwrap();
    let session = json!(signed_in.change)["account"]["signed_in"]["session"].take();
    Actor::Person { person: signed_in.stream, session: serde_json::from_value(session).unwrap() }
}

/// Logs reads by the newest agent, to fill tiles.
pub async fn pad(world: &World, reads: usize) {
    pad_with(world, reads, "padding").await;
}

pub async fn pad_with(world: &World, reads: usize, project: &str) {
    let ledger = &world.gateway().ledger;
    let head = ledger.sync().await.unwrap();
    let actor = head.state.accounts.tokens(ledger.now()).last().unwrap().actor();
    let scopes = Scopes::one("read:acme/quota");
    let read = Read { upstream: "acme/quota".into(), action: "quota.get".into(), scopes };
    let entry = |_| {
        let contents = ledger.seal(&json!({"arguments": {"project": project}})).unwrap();
        Entry::new(actor, new_id(), read.clone()).with(contents)
    };
    let decisions = ledger.record_all((0..reads).map(entry).collect()).await.unwrap();
    assert!(decisions.iter().all(Result::is_ok));
}

pub async fn erase_stream(world: &World, stream: Id) {
    let events = world.events().await.into_iter().filter(|event| event.stream == stream);
    let erased = Entry::new(Actor::Operator, stream, CustodyChange::Erased { call: None });
    let erased = erased.destroying(events.map(|event| event.index).collect());
    world.gateway().ledger.record(erased).await.unwrap();
}

pub async fn rotate_key(world: &World) {
    let key = world.gateway().ledger.keys().add_signing_key().unwrap();
    let rotated =
        Entry::new(Actor::Operator, control::STREAM, ControlChange::SigningKeyRotated { key });
    world.gateway().ledger.record(rotated).await.unwrap();
}

pub async fn read_quota(agent: &Agent, project: &str) -> Value {
    let params = json!({"project": project});
    let read = json!({"repository": "acme/quota", "api": "quota", "action": "get", "params": params, "why": "to see"});
    agent.call("prepare_call", read).await
}

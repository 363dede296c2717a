//! An authenticator app and a passkey, used through the API.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64URL};
use countersign::proof::passkey::{ES256, Expected};
use countersign_aggregates::Period;
use serde_json::{Value, json};
use totp_rs::Totp;

use crate::{
    proofs::authenticator::{Authenticator, Signed},
    support::{
        Reply,
        agent::id,
        person::Person,
        world::{PASSWORD, World},
    },
};

pub struct App(pub Totp);

impl App {
    /// The code of `steps` steps after the present one.
    pub fn code(&self, world: &World, steps: i64) -> String {
        let seconds = world.clock.now().timestamp().as_second() + 30 * steps;
        self.0.generate(seconds as u64).to_string()
    }

    /// Moves the clock to a code that has not been used.
    pub fn proof(&self, world: &World) -> Value {
        world.advance(Period::seconds(30));
        json!({"method": "password_and_totp", "password": PASSWORD, "code": self.code(world, 0)})
    }
}

pub struct Passkey {
    pub id: String,
    pub device: Authenticator,
    user_handle: Value,
    origin: String,
}

impl Passkey {
    /// The body that enrols it.
    pub fn enrolment(&self) -> Value {
        let (algorithm, key) = (self.device.algorithm, BASE64URL.encode(&self.device.spki));
        json!({"name": "Laptop", "id": self.id, "algorithm": algorithm, "public_key": key, "password": PASSWORD})
    }

    pub fn answer(&self, challenge: &Value) -> Value {
        self.answer_by(challenge, |expected| self.device.sign(expected))
    }

    pub fn answer_by(&self, challenge: &Value, sign: impl Fn(&Expected) -> Signed) -> Value {
        let options = &challenge["options"];
        let signed = sign(&Expected {
            challenge: &BASE64URL.decode(options["challenge"].as_str().unwrap()).unwrap(),
            origin: &self.origin,
            rp_id: options["rpId"].as_str().unwrap(),
        });
        let assertion = json!({
            "authenticator_data": BASE64URL.encode(signed.authenticator_data),
            "client_data": BASE64URL.encode(signed.client_data),
            "signature": BASE64URL.encode(signed.signature),
        });
        json!({"ticket": challenge["ticket"], "id": self.id, "user_handle": self.user_handle, "assertion": assertion})
    }

    /// The proof for what a step-up route offered.
    pub fn proof(&self, offer: Reply) -> Value {
        json!({"method": "passkey", "passkey": self.answer(&offer.ok()["passkey"])})
    }
}

impl Person {
    pub async fn enrol_app(&self, world: &World) -> App {
        let (app, enrolled) = self.try_to_enrol_app(world, PASSWORD).await;
        enrolled.ok();
        app
    }

    pub async fn try_to_enrol_app(&self, world: &World, password: &str) -> (App, Reply) {
        let setup = self.post("/api/v1/account/totp/setup", json!({})).await.ok();
        let app = App(Totp::from_url(setup["uri"].as_str().unwrap()).unwrap());
        let body =
            json!({"ticket": setup["ticket"], "code": app.code(world, 0), "password": password});
        (app, self.post("/api/v1/account/totp", body).await)
    }

    /// A passkey that the server has not been told of.
    pub async fn make_passkey(&self) -> Passkey {
        let options = self.post("/api/v1/account/passkeys/options", json!({})).await.ok();
        Passkey {
            id: BASE64URL.encode(rand::random::<[u8; 16]>()),
            device: Authenticator::new(ES256),
            user_handle: options["user"]["id"].clone(),
            origin: self.origin.clone(),
        }
    }

    pub async fn enrol_passkey(&self) -> Passkey {
        let passkey = self.make_passkey().await;
        self.post("/api/v1/account/passkeys", passkey.enrolment()).await.ok();
        passkey
    }

    pub async fn step_up(&self, proposal: &Value, mut proof: Value) -> Reply {
        proof["digest"] = proposal["digest"].clone();
        self.post(&format!("/api/v1/approvals/{}/verify", id(proposal)), proof).await
    }

    pub async fn step_up_for_group(&self, calls: &[Value], mut proof: Value) -> Reply {
        proof["calls"] =
            calls.iter().map(|it| json!({"id": id(it), "digest": it["digest"]})).collect();
        let group = calls[0]["group_id"].as_str().unwrap();
        self.post(&format!("/api/v1/groups/{group}/verify"), proof).await
    }

    pub async fn step_up_for_factors(&self, proof: Value) -> Reply {
        self.post("/api/v1/account/verify", proof).await
    }
}

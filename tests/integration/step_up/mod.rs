//! Second factors, and proving presence for one decision.

mod browser;
pub mod devices;
mod enrolment;
mod passkeys;
mod provider;
mod totp;

use serde_json::Value;

use crate::support::{agent::Agent, person::Person, quota::Quota, world::World};

const STEP_UP: &str = "approval: {require_step_up: true}";
const PASSKEY: &str = "approval: {require_passkey: true}";

/// The reviewer `alice`, and a proposal of her agent's under the rule.
struct Scene {
    quota: Quota,
    world: World,
    alice: Person,
    agent: Agent,
    proposal: Value,
}

impl Scene {
    async fn start(rule: &str) -> Self {
        let quota = Quota::start().await;
        let world = World::start(&quota.config_with_rule(rule)).await;
        let (alice, agent) = world.alice().await;
        let proposal = agent.set_quota("work", 20).await;
        Self { quota, world, alice, agent, proposal }
    }
}

//! The rules on their own, with no ledger around them.

mod decisions;
mod properties;

use crate::{
    Actor, Command, Event, Hash, Id, Intent, Launch, Mode, Period, RULES_VERSION, Refusal,
    Requirement, Run, Services, State, StepUpLevel, Time,
    account::{AccountChange, SignInMethod, TokenSecrets},
    control::{self, ControlChange, Settings, Source},
    group::{Call, Proposal},
    scopes::{self, Scopes},
};

const PEOPLE: u128 = 4;
const CONTENT: Option<Hash> = Some(Hash([7; 32]));

fn id(number: u128) -> Id {
    Id::from_u128(number)
}

/// Person `number`, from 1, in one of their two sessions.
fn person(number: u128, session: u128) -> Actor {
    Actor::Person { person: id(number), session: id(100 * (session + 1) + number) }
}

fn agent(number: u128) -> Actor {
    Actor::Agent { person: id(number), client: id(400), token: id(500 + number) }
}

fn reviewer_scopes() -> Scopes {
    Scopes::one(scopes::APPROVE).with_agent_defaults()
}

fn proposal(number: u128, quorum: u32) -> Proposal {
    Proposal {
        id: id(1000 + number),
        upstream: "service".into(),
        action: "write".into(),
        generation: 1,
        definition: Hash::default(),
        request: Hash::of(&[&number.to_be_bytes()]),
        requirement: Requirement {
            mode: Mode::Approve,
            run: Run::OnResume,
            quorum,
            requester_scopes: Scopes::one("write:general"),
            reviewer_scopes: Scopes::one(scopes::APPROVE),
            eligible: None,
            one_from_each: Vec::new(),
            different_reviewer: false,
            step_up: StepUpLevel::None,
            pending_ttl: Period::minutes(30),
            execution_ttl: Period::minutes(5),
        },
        has_draft: false,
        claim: None,
        group_name: None,
        operation: None,
        repeats: None,
    }
}

fn start(call: &Call, then: Vec<Id>) -> Intent {
    Intent::Start(Launch {
        call: call.seen(),
        attempt: call.id(),
        fingerprint: call.fingerprint(),
        definition: call.proposal.definition,
        generation: 1,
        then,
        timeout: Period::seconds(30),
    })
}

fn command(actor: Actor, stream: Id, intent: impl Into<Intent>) -> Command {
    Command { content: CONTENT, ..Command::new(actor, stream, intent) }
}

/// A history, with a clock that is moved by hand.
#[derive(Default)]
struct Log {
    state: State,
    events: Vec<Event>,
    now: Time,
}

impl Log {
    /// Every person reviews, is signed in twice and has an agent.
    fn with_people() -> Self {
        let (mut log, none) = (Self::default(), Hash::default());
        let opened = ControlChange::LedgerOpened {
            origin: "test".into(),
            key: none,
            lookup: none,
            rules: RULES_VERSION,
        };
        let settings = Settings {
            admin_scopes: Scopes::one(scopes::ADMIN),
            active_per_requester: 20,
            governed: false,
        };
        for change in [
            opened,
            ControlChange::GenerationStarted { number: 1, source: Source::File(none), settings },
        ] {
            log.run(command(Actor::Operator, control::STREAM, change)).unwrap();
        }
        for number in 1..=PEOPLE {
            let added = AccountChange::AccountAdded {
                subject: id(number),
                scopes: reviewer_scopes(),
                outside: false,
            };
            log.run(command(Actor::Operator, id(number), added)).unwrap();
            for session in [0, 1].map(|session| person(number, session).session().unwrap()) {
                let signed_in = AccountChange::SignedIn {
                    session,
                    secret: none,
                    expires_at: Time::NEVER,
                    method: SignInMethod::Password,
                };
                log.run(command(Actor::System, id(number), signed_in)).unwrap();
            }
            let secrets =
                TokenSecrets { access: none, access_until: None, refresh: None, until: None };
            let scopes = Scopes::one("write:*");
            let issued = AccountChange::TokenIssued {
                token: id(500 + number),
                client: id(400),
                scopes,
                secrets,
                code: None,
            };
            log.run(command(Actor::Operator, id(number), issued)).unwrap();
        }
        log
    }

    fn services(&self) -> Services {
        Services { now: self.now, assertions: |_, _, _| Err("there are no passkeys here".into()) }
    }

    fn run(&mut self, command: Command) -> Result<Event, Refusal> {
        let event = self.state.decide(command, self.now, self.services().assertions)?;
        self.state.apply(&event);
        self.events.push(event.clone());
        Ok(event)
    }

    fn propose(&mut self, by: Actor, proposal: Proposal) -> Result<Event, Refusal> {
        self.run(command(by, proposal.id, Intent::Propose(proposal.into())))
    }

    fn call(&self, id: Id) -> Option<Call> {
        self.state.groups.of_call(id)?.call(id).ok().cloned()
    }
}

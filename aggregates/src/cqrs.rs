//! [`State`] as a cqrs-es aggregate. Quotas, duplicates and a voter's standing span streams, so
//! the whole state is the one consistency boundary.

use cqrs_es::{Aggregate, DomainEvent, event_sink::EventSink};

use crate::{
    Command, Event, RULES_VERSION, Refusal, State, Time, account::step_up::AssertionCheck,
};

/// What a decision takes from outside.
#[derive(Clone, Copy)]
pub struct Services {
    pub now: Time,
    pub assertions: AssertionCheck,
}

impl Aggregate for State {
    const TYPE: &'static str = "ledger";
    type Command = Command;
    type Event = Event;
    type Error = Refusal;
    type Services = Services;

    async fn handle(
        &mut self,
        command: Command,
        services: &Services,
        sink: &EventSink<Self>,
    ) -> Result<(), Refusal> {
        let event = self.decide(command, services.now, services.assertions)?;
        sink.write(event, self).await;
        Ok(())
    }

    fn apply(&mut self, event: Event) {
        State::apply(self, &event);
    }
}

impl DomainEvent for Event {
    fn event_type(&self) -> String {
        self.change.name().into()
    }

    fn event_version(&self) -> String {
        RULES_VERSION.to_string()
    }
}

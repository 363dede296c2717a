//! The line that names a call, in a list or above its evidence.

use countersign_aggregates::group::Call;

use super::{fields::IDENTIFYING, visible::Text};
use crate::gateway::records::{RequestRecord, plain};

const RESOURCE_CHARS_MAX: usize = 80;

pub struct Heading {
    pub title: Text,
    pub upstream: Text,
    pub action: Text,
    pub environment: Option<Text>,
    pub resources: Vec<Text>,
    pub requester: Text,
    /// None where a person proposed it, or its name was erased.
    pub client: Option<Text>,
}

impl Heading {
    pub fn new(call: &Call, request: Option<&RequestRecord>, requester: String) -> Self {
        let named = request.iter().flat_map(|it| &it.resources).map(|(name, it)| (&**name, it));
        // Where no rule names the resources, one argument still tells similar calls apart.
        let arguments = request.filter(|it| it.resources.is_empty()).map(|it| &it.arguments);
        let likely = IDENTIFYING.into_iter().find_map(|name| Some((name, arguments?.get(name)?)));
        let resources = named.chain(likely).map(|(pointer, value)| {
            let text = format!("{} {}", pointer.trim_start_matches('/'), plain(value));
            match text.char_indices().nth(RESOURCE_CHARS_MAX) {
                Some((cut, _)) => format!("{}… (cut short)", &text[..cut]).into(),
                None => text.into(),
            }
        });
        Self {
            title: request.and_then(|it| it.label.as_ref()).unwrap_or(&call.proposal.action).into(),
            upstream: (&call.proposal.upstream).into(),
            action: (&call.proposal.action).into(),
            environment: request.and_then(|it| it.environment.as_ref()).map(Text::from),
            resources: resources.collect(),
            requester: requester.into(),
            client: call.proposed_by.agent().and(request).map(|it| (&it.client).into()),
        }
    }
}

//! The prompts and resources that the operator publishes, and whose each one is.

use std::sync::Arc;

use countersign_aggregates::{Read, Refusal, ensure, policy::Pattern};
use futures::future::join_all;
use percent_encoding::percent_decode_str;
use rmcp::model::{Prompt, Resource, ResourceTemplate};
use serde_json::json;

use super::read_scope;
use crate::{
    gateway::{Backend, Gateway, records::ReadRecord},
    identity::Caller,
    ledger::Error,
    upstreams::mcp::Listed,
};

const URI_BYTES_MAX: usize = 4096;

impl Backend {
    pub fn publishes_prompts(&self) -> bool {
        !self.settings.published_prompts.is_empty()
    }

    pub fn publishes_resources(&self) -> bool {
        !self.settings.published_resources.is_empty()
    }
}

impl Gateway {
    /// The first backend that publishes a prompt under this name, and its own name for it.
    pub fn prompt_source(&self, name: &str) -> Result<(&Arc<Backend>, String), Refusal> {
        let found = self.backends().find_map(|backend| {
            let own = name.strip_prefix(&backend.prefix())?;
            matches(&backend.settings.published_prompts, own).then(|| (backend, own.to_owned()))
        });
        found.ok_or(Refusal::NotFound("prompt"))
    }

    /// The first backend that publishes this URI, however it decodes. URIs keep their spelling,
    /// since results and prompts link to them.
    pub fn resource_source(&self, uri: &str) -> Result<&Arc<Backend>, Refusal> {
        let limit = URI_BYTES_MAX;
        ensure(uri.len() <= limit, Refusal::TooLarge { what: "The URI", limit })?;
        let decoded = percent_decode_str(uri).decode_utf8_lossy().replace('\\', "/");
        let climbs = decoded.split(['/', '?', '#']).any(|segment| segment.trim() == "..");
        let plain = !climbs && !decoded.contains(char::is_control);
        let found = self.backends().find(|backend| {
            let patterns = &backend.settings.published_resources;
            plain && matches(patterns, uri) && matches(patterns, &decoded)
        });
        found.ok_or(Refusal::NotFound("resource"))
    }

    pub async fn prompts(&self, caller: &Caller) -> Result<Vec<Prompt>, Error> {
        self.gather(caller, Backend::publishes_prompts, |backend, prompt: &mut Prompt| {
            prompt.name.insert_str(0, &backend.prefix());
            self.prompt_source(&prompt.name).map(|(source, _)| source)
        })
        .await
    }

    pub async fn resources(&self, caller: &Caller) -> Result<Vec<Resource>, Error> {
        let source = |_: &Backend, it: &mut Resource| self.resource_source(&it.uri);
        self.gather(caller, Backend::publishes_resources, source).await
    }

    pub async fn resource_templates(
        &self,
        caller: &Caller,
    ) -> Result<Vec<ResourceTemplate>, Error> {
        let source =
            |_: &Backend, it: &mut ResourceTemplate| self.resource_source(&it.uri_template);
        self.gather(caller, Backend::publishes_resources, source).await
    }

    /// Each item that a request would find at the backend which listed it. A backend that is
    /// down adds none.
    async fn gather<'a, T: Listed>(
        &'a self,
        caller: &Caller,
        publishes: fn(&Backend) -> bool,
        source: impl Fn(&Backend, &mut T) -> Result<&'a Arc<Backend>, Refusal>,
    ) -> Result<Vec<T>, Error> {
        let state = &self.ledger.sync().await?.state;
        let (mut asked, mut all) = (Vec::new(), Vec::new());
        for backend in self.backends() {
            if publishes(backend) && caller.may(&read_scope(&backend.settings.id), state) {
                let record = ReadRecord { arguments: json!({}), ..Default::default() };
                match self.log_relayed(caller, backend, T::METHOD, record).await {
                    Err(Error::Refused(Refusal::GenerationDiffers(_))) => {}
                    logged => asked.push(logged.map(|()| backend)?),
                }
            }
        }
        let lists: Vec<_> = asked.iter().map(|backend| backend.mcp.list::<T>()).collect();
        for (backend, listed) in asked.iter().zip(join_all(lists).await) {
            let mut items = listed.unwrap_or_else(|cause| {
                tracing::warn!("{}: {} failed: {cause}", backend.settings.id, T::METHOD);
                Vec::new()
            });
            items.retain_mut(|item| source(backend, item).is_ok_and(|it| Arc::ptr_eq(it, backend)));
            all.extend(items);
        }
        Ok(all)
    }

    /// Checks and logs a request that is no tool call. Its method stands for the action.
    pub(super) async fn log_relayed(
        &self,
        caller: &Caller,
        backend: &Backend,
        method: &str,
        mut record: ReadRecord,
    ) -> Result<(), Error> {
        let id = &backend.settings.id;
        ensure(self.has_active_address(id).await?, Refusal::GenerationDiffers(id.clone()))?;
        record.client = Some(self.identity.client_name(caller.token()).await?);
        let read = Read { upstream: id.clone(), action: method.into(), scopes: read_scope(id) };
        self.record_read(caller.actor(), read, &record).await
    }
}

fn matches(patterns: &[Pattern], text: &str) -> bool {
    patterns.iter().any(|pattern| pattern.matches(text))
}

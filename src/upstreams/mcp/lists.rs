//! Reads every page of an upstream's tools, prompts, resources or resource templates.

use rmcp::{
    Peer, RoleClient, ServiceError,
    model::{PaginatedRequestParams, Prompt, Resource, ResourceTemplate, ServerCapabilities, Tool},
};
use serde::{Serialize, de::DeserializeOwned};
use tokio::time::timeout;

use super::connection::Connection;
use crate::upstreams::exchange::ANSWER_BYTES_MAX;

/// Its items, and the cursor of the next one.
type Page<T> = Result<(Vec<T>, Option<String>), ServiceError>;

pub trait Listed: Serialize + DeserializeOwned + Send {
    const METHOD: &str;

    fn is_offered(by: &ServerCapabilities) -> bool;

    fn page(
        peer: &Peer<RoleClient>,
        cursor: Option<String>,
    ) -> impl Future<Output = Page<Self>> + Send;
}

macro_rules! listed {
    ($item:ty, $method:literal, $capability:ident, $list:ident, $items:ident) => {
        impl Listed for $item {
            const METHOD: &str = $method;

            fn is_offered(by: &ServerCapabilities) -> bool {
                by.$capability.is_some()
            }

            async fn page(peer: &Peer<RoleClient>, cursor: Option<String>) -> Page<Self> {
                let params = PaginatedRequestParams::default().with_cursor(cursor);
                peer.$list(Some(params)).await.map(|page| (page.$items, page.next_cursor))
            }
        }
    };
}

listed!(Tool, "tools/list", tools, list_tools, tools);
listed!(Prompt, "prompts/list", prompts, list_prompts, prompts);
listed!(Resource, "resources/list", resources, list_resources, resources);
listed!(
    ResourceTemplate,
    "resources/templates/list",
    resources,
    list_resource_templates,
    resource_templates
);

impl Connection {
    pub async fn list<T: Listed>(&self) -> Result<Vec<T>, String> {
        if self.peer.peer_info().is_some_and(|server| !T::is_offered(&server.capabilities)) {
            return Ok(Vec::new());
        }
        let limit = self.endpoint.timeout;
        let listed = timeout(limit, self.every_page()).await;
        let listed = listed.unwrap_or(Err(ServiceError::Timeout { timeout: limit }));
        let items = listed.map_err(|error| self.diagnose(&error))?;
        let redacted = self.endpoint.secrets.redact_typed(items);
        redacted.map_err(|_| format!("the answer to {} could not be redacted", T::METHOD))
    }

    /// rmcp's `list_all_*` bound the number of pages, but not their total size.
    async fn every_page<T: Listed>(&self) -> Result<Vec<T>, ServiceError> {
        let (mut all, mut cursor, mut bytes) = (Vec::new(), None, 0);
        while bytes <= ANSWER_BYTES_MAX {
            let (items, next) = T::page(&self.peer, cursor).await?;
            cursor = next.filter(|cursor| !cursor.is_empty());
            if cursor.is_none() {
                all.extend(items);
                return Ok(all);
            }
            bytes += serde_json::to_vec(&items).map_or(0, |json| json.len());
            all.extend(items);
        }
        Err(ServiceError::ResponseTooLarge { max_line_length: ANSWER_BYTES_MAX })
    }
}

//! The methods of the protocol, each handed to what serves it.
#![expect(deprecated, reason = "older clients still subscribe, and set a log level")]

use std::sync::Arc;

use futures::FutureExt;
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::*,
    service::{RequestContext, SubscriptionContext},
};

use super::{client::Client, mailbox::Mailbox, session::Session, streams, tasks, tools};
use crate::{
    gateway::{self, Gateway},
    upstreams::mcp::{Change, Round},
};

const INSTRUCTIONS: &str = "\
Reads run at once. A write does not: it becomes a proposal, and its answer says so.
Give the person the approval_url, and never say that the change is made before `applied` is yes.
Then follow `next`: approval_status waits for the decision, and resume_approval sends an approved write.
For confirmation_required, show the summary and call confirm_action only if the person agrees.
If an outcome is unknown, do not repeat the call. list_approvals finds your proposals again.";

type Context = RequestContext<RoleServer>;
type Page = Option<PaginatedRequestParams>;
type Reply<T> = Result<T, ErrorData>;

#[derive(Clone)]
pub struct Handler {
    pub gateway: Gateway,
    pub mailbox: Arc<Mailbox>,
}

/// It depends on the caller's token, and each read of it is to be logged.
macro_rules! uncached {
    ($result:expr) => {
        $result.with_ttl_ms(0).with_cache_scope(CacheScope::Private)
    };
}

impl Handler {
    pub fn publishes_resources(&self) -> bool {
        self.gateway.backends().any(|backend| backend.publishes_resources())
    }

    fn publishes_prompts(&self) -> bool {
        self.gateway.backends().any(|backend| backend.publishes_prompts())
    }

    /// For a method that exists only if something is published.
    fn client_if<M: ConstString>(&self, offered: bool, context: Context) -> Reply<Client> {
        if offered { Client::new(self, context) } else { Err(ErrorData::method_not_found::<M>()) }
    }
}

fn wrong_kind() -> ErrorData {
    ErrorData::internal_error("The upstream's answer does not fit the request.", None)
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let mut offered = ServerCapabilities::builder()
            .enable_tools()
            .enable_tool_list_changed()
            .enable_prompts()
            .enable_prompts_list_changed()
            .enable_resources()
            .enable_resources_list_changed()
            .enable_resources_subscribe()
            .enable_completions()
            .enable_logging()
            .enable_tasks()
            .build();
        let (prompts, resources) = (self.publishes_prompts(), self.publishes_resources());
        offered.prompts.take_if(|_| !prompts);
        offered.resources.take_if(|_| !resources);
        offered.completions.take_if(|_| !prompts && !resources);
        ServerConfig::new(offered)
            .with_server_info(Implementation::new("countersign", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn initialize(
        &self,
        request: InitializeRequestParams,
        context: Context,
    ) -> Reply<InitializeResult> {
        let result = self.negotiate_initialize(&request)?;
        Client::new(self, context)?
            .exchange
            .opens
            .get_or_init(|| Session::new(&request.capabilities));
        Ok(result)
    }

    async fn set_level(&self, _: SetLevelRequestParams, _: Context) -> Reply<()> {
        Ok(())
    }

    /// For rmcp to check `Mcp-Param-*` headers against. The endpoint has built the catalog.
    fn get_tool(&self, name: &str) -> Option<Tool> {
        if gateway::own_tools().contains(&name) {
            return None;
        }
        let catalog = self.gateway.current_catalog().now_or_never()?.ok()?;
        catalog.tools.get(name).map(|action| tools::listed(name, action))
    }

    async fn list_tools(&self, _: Page, context: Context) -> Reply<ListToolsResult> {
        let client = Client::new(self, context)?;
        let tools = tools::list(&client).await.map_err(|it| client.protocol_error(it))?;
        Ok(uncached!(ListToolsResult::with_all_items(tools)))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: Context,
    ) -> Reply<CallToolResponse> {
        match tools::call(&Client::new(self, context)?, request).await? {
            ServerResult::CallToolResult(result) => Ok(result.into()),
            ServerResult::InputRequiredResult(asked) => Ok(asked.into()),
            ServerResult::CreateTaskResult(task) => Ok(task.into()),
            _ => Err(wrong_kind()),
        }
    }

    async fn get_task(&self, request: GetTaskParams, context: Context) -> Reply<GetTaskResult> {
        let client = Client::new(self, context)?;
        Box::pin(tasks::get(&client, &request.task_id))
            .await
            .map_err(|it| client.protocol_error(it))
    }

    async fn update_task(&self, request: UpdateTaskParams, context: Context) -> Reply<()> {
        let client = Client::new(self, context)?;
        tasks::update(&client, &request.task_id).await.map_err(|it| client.protocol_error(it))
    }

    async fn cancel_task(&self, request: CancelTaskParams, context: Context) -> Reply<()> {
        let client = Client::new(self, context)?;
        tasks::cancel(&client, &request.task_id).await.map_err(|it| client.protocol_error(it))
    }

    async fn list_prompts(&self, _: Page, context: Context) -> Reply<ListPromptsResult> {
        let client =
            self.client_if::<ListPromptsRequestMethod>(self.publishes_prompts(), context)?;
        let prompts = self.gateway.prompts(client.caller()).await;
        let prompts = prompts.map_err(|it| client.protocol_error(it))?;
        Ok(uncached!(ListPromptsResult::with_all_items(prompts)))
    }

    async fn get_prompt(
        &self,
        request: GetPromptRequestParams,
        context: Context,
    ) -> Reply<GetPromptResponse> {
        let client =
            &self.client_if::<GetPromptRequestMethod>(self.publishes_prompts(), context)?;
        let (name, arguments) = (&request.name, &request.arguments);
        let round = Round { responses: request.input_responses, state: request.request_state };
        let relayed = client.relay(round, |round, onlooker| async move {
            let (caller, arguments) = (client.caller(), arguments.clone());
            Ok(self.gateway.relay_prompt(caller, name, arguments, round, &onlooker).await??)
        });
        match relayed.await.map_err(|it| client.protocol_error(it))? {
            ServerResult::GetPromptResult(result) => Ok(result.into()),
            ServerResult::InputRequiredResult(asked) => Ok(asked.into()),
            _ => Err(wrong_kind()),
        }
    }

    async fn list_resources(&self, _: Page, context: Context) -> Reply<ListResourcesResult> {
        let client =
            self.client_if::<ListResourcesRequestMethod>(self.publishes_resources(), context)?;
        let resources = self.gateway.resources(client.caller()).await;
        let resources = resources.map_err(|it| client.protocol_error(it))?;
        Ok(uncached!(ListResourcesResult::with_all_items(resources)))
    }

    async fn list_resource_templates(
        &self,
        _: Page,
        context: Context,
    ) -> Reply<ListResourceTemplatesResult> {
        let offered = self.publishes_resources();
        let client = self.client_if::<ListResourceTemplatesRequestMethod>(offered, context)?;
        let templates = self.gateway.resource_templates(client.caller()).await;
        let templates = templates.map_err(|it| client.protocol_error(it))?;
        Ok(uncached!(ListResourceTemplatesResult::with_all_items(templates)))
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        context: Context,
    ) -> Reply<ReadResourceResponse> {
        let client =
            &self.client_if::<ReadResourceRequestMethod>(self.publishes_resources(), context)?;
        let uri = &request.uri;
        let round = Round { responses: request.input_responses, state: request.request_state };
        let relayed = client.relay(round, |round, onlooker| async move {
            Ok(self.gateway.relay_resource(client.caller(), uri, round, &onlooker).await??)
        });
        match relayed.await.map_err(|it| client.protocol_error(it)) {
            Ok(ServerResult::ReadResourceResult(result)) => Ok(uncached!(result).into()),
            Ok(ServerResult::InputRequiredResult(asked)) => Ok(asked.into()),
            Ok(_) => Err(wrong_kind()),
            Err(mut error) => {
                if let Some(serde_json::Value::Object(data)) = &mut error.data {
                    data.insert("uri".into(), uri.as_str().into());
                }
                Err(error)
            }
        }
    }

    async fn complete(
        &self,
        request: CompleteRequestParams,
        context: Context,
    ) -> Reply<CompleteResult> {
        let offered = self.publishes_prompts() || self.publishes_resources();
        let client = self.client_if::<CompleteRequestMethod>(offered, context)?;
        let answered = self.gateway.relay_completion(client.caller(), request).await;
        match answered.map_err(|it| client.protocol_error(it))? {
            Ok(ServerResult::CompleteResult(result)) => Ok(result),
            Ok(_) => Err(wrong_kind()),
            Err(error) if error.code == ErrorCode::METHOD_NOT_FOUND => {
                Ok(CompleteResult::default())
            }
            Err(error) => Err(error),
        }
    }

    async fn subscribe(&self, request: SubscribeRequestParams, context: Context) -> Reply<()> {
        let client =
            self.client_if::<SubscribeRequestMethod>(self.publishes_resources(), context)?;
        let done = streams::set_subscription(&client, request.uri, true).await;
        done.map_err(|it| client.protocol_error(it))
    }

    async fn unsubscribe(&self, request: UnsubscribeRequestParams, context: Context) -> Reply<()> {
        let client =
            self.client_if::<UnsubscribeRequestMethod>(self.publishes_resources(), context)?;
        let done = streams::set_subscription(&client, request.uri, false).await;
        done.map_err(|it| client.protocol_error(it))
    }

    fn accepted_subscription_filter(
        &self,
        requested: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        let mut accepted = requested.clone();
        if let Some(uris) = &mut accepted.resource_subscriptions {
            uris.retain(|uri| self.gateway.resource_source(uri).is_ok());
        }
        Some(accepted)
    }

    async fn listen(&self, subscription: SubscriptionContext) -> Reply<()> {
        let client = Client::new(self, subscription.request_context().clone())?;
        let (gateway, caller, sink) = (&self.gateway, client.caller(), subscription.sink());
        let mut follower = gateway.follow(caller).await.map_err(|it| client.protocol_error(it))?;
        for uri in subscription.accepted().resource_subscriptions.iter().flatten() {
            gateway.log_subscription(caller, uri).await.map_err(|it| client.protocol_error(it))?;
            follower.watch(uri).map_err(|it| client.protocol_error(it))?;
        }
        let ended = &subscription.request_context().ct;
        while let Some(change) = ended.run_until_cancelled(follower.next()).await.flatten() {
            // The sink refuses the kinds that the client did not ask for.
            drop(match change {
                Change::Tools => sink.notify_tool_list_changed().await,
                Change::Prompts => sink.notify_prompt_list_changed().await,
                Change::Resources => sink.notify_resource_list_changed().await,
                Change::Resource(uri) => sink.notify_resource_updated(uri).await,
            });
        }
        Ok(())
    }
}

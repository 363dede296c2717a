//! Each outside program starts, and its wrapper reports failure as well as success.

use std::sync::Arc;

use axum::{Router, http::StatusCode, response::Html, routing::get};
use countersign::proof::passkey::{self, Assertion, Expected, PasskeyError, PublicKey};
use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ListToolsResult,
        PaginatedRequestParams, ServerCapabilities, ServerConfig,
    },
    service::RequestContext,
    transport::{
        StreamableHttpServerConfig, StreamableHttpService, TokioChildProcess,
        streamable_http_server::session::never::NeverSessionManager,
    },
};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::{
    browser::Browser,
    mcp_client::{McpClient, Sdk},
    servers::{Gitea, WebDav, filesystem_command},
};

const PAGE: &str = r#"<!doctype html><html lang="en"><title>Form</title><link rel="icon" href="data:,">
<main><h1>Form</h1><form><label>Name <input name="name"></label>
<label><input type="checkbox" name="sure"> Sure</label>
<label>Size <select name="size"><option>S<option>L</select></label><button>Send</button></form>
<noscript><p>No scripts</p></noscript><script>document.querySelector("h1").append(" ready")</script>
</main></html>"#;

const ENROL: &str = "navigator.credentials.create({publicKey: {
    rp: {name: 'Test'}, user: {id: new Uint8Array(1), name: 'a', displayName: 'a'},
    challenge: new Uint8Array(16), pubKeyCredParams: [{type: 'public-key', alg: ALGORITHM}],
    authenticatorSelection: {residentKey: 'required'},
}}).then(({response}) => [...new Uint8Array(response.getPublicKey())])";

const ASSERT: &str = "navigator.credentials.get({publicKey: {challenge: new Uint8Array(16)}})
    .then(({response: r}) => [r.authenticatorData, r.clientDataJSON, r.signature])
    .then((parts) => parts.map((part) => [...new Uint8Array(part)]))";

/// Returns its arguments, whether or not they fit its `outputSchema`.
struct Echo;

impl ServerHandler for Echo {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let output = json!({"type": "object", "required": ["text"]});
        let tool =
            json!({"name": "echo", "inputSchema": {"type": "object"}, "outputSchema": output});
        Ok(ListToolsResult::with_all_items(vec![serde_json::from_value(tool).unwrap()]))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        Ok(CallToolResult::structured(request.arguments.into()).into())
    }
}

async fn serve(router: Router) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(axum::serve(listener, router).into_future());
    port
}

async fn serve_page() -> String {
    let port = serve(Router::new().route("/", get(Html(PAGE)))).await;
    format!("http://localhost:{port}")
}

fn http() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap()
}

#[tokio::test]
async fn the_official_clients_send_their_token_and_validate_results() {
    let config = StreamableHttpServerConfig::default().with_legacy_session_mode(false);
    let mcp =
        StreamableHttpService::new(|| Ok(Echo), Arc::new(NeverSessionManager::default()), config);
    let guard = axum::middleware::map_request(|request: axum::extract::Request| async {
        let is_known = request.headers()["authorization"] == "Bearer right";
        is_known.then_some(request).ok_or(StatusCode::UNAUTHORIZED)
    });
    let port = serve(Router::new().nest_service("/mcp", mcp).layer(guard)).await;
    let url = format!("http://127.0.0.1:{port}/mcp");
    for sdk in Sdk::ALL {
        assert!(McpClient::try_connect(sdk, &url, "wrong").await.is_err(), "{sdk:?}");
        let client = McpClient::connect(sdk, &url, "right").await;
        let revision = if sdk == Sdk::TypeScript2025 { "2025-11-25" } else { "2026-07-28" };
        assert_eq!(client.revision, revision);
        assert_eq!(client.list_tools().await[0]["name"], "echo");
        let fitting = json!({"text": "a\0é\u{2028}"});
        assert_eq!(client.call("echo", fitting.clone()).await["structuredContent"], fitting);
        let results = client.call_in_parallel(20, "echo", fitting).await;
        assert_eq!(results.into_iter().map(Result::unwrap).count(), 20);
        let refusal = client.try_call("echo", json!({"other": 1})).await.unwrap_err();
        assert!(refusal.contains("required"), "{sdk:?}: {refusal}");
    }
}

#[tokio::test]
async fn chromium_fills_a_form_and_reports_faults() {
    let (url, browser) = (serve_page().await, Browser::launch());
    let page = browser.page().await;
    assert_eq!(page.goto(&url).await, 200);
    page.wait_for_text("Form ready").await;
    page.fill("[name=name]", "Ada").await;
    page.check("[name=sure]", true).await;
    page.select("[name=size]", "L").await;
    page.click("role=button[name='Send']").await;
    assert_eq!(page.url().await, format!("{url}/?name=Ada&sure=on&size=L"));
    page.press("[name=name]", "Enter").await;
    assert_eq!(page.url().await, format!("{url}/?name=&size=S"));
    assert_eq!(page.attribute("html", "lang").await.unwrap(), "en");
    assert_eq!(page.count("option").await, 2);

    page.set_viewport(360, 640).await;
    page.set_colour_scheme("dark").await;
    let seen = page.evaluate("[innerWidth, matchMedia('(prefers-color-scheme: dark)').matches]");
    assert_eq!(seen.await, json!([360, true]));
    let folder = tempfile::tempdir().unwrap();
    page.screenshot(&folder.path().join("page.png")).await;
    assert!(std::fs::read(folder.path().join("page.png")).unwrap().starts_with(b"\x89PNG"));

    assert_eq!(page.accessibility_violations().await, [""; 0]);
    assert_eq!(page.console_errors().await, [""; 0]);
    page.evaluate("document.title = ''; document.cookie = 'mine=1'; console.error('oops')").await;
    assert!(page.accessibility_violations().await[0].starts_with("document-title"));
    assert!(page.console_errors().await[0].starts_with("oops"));

    let other = browser.page_without_javascript().await;
    other.goto(&url).await;
    assert_eq!(other.text("h1").await, "Form");
    assert_eq!(other.evaluate("document.cookie").await, "");
}

#[tokio::test]
async fn chromiums_passkeys_pass_our_check_only_when_the_person_was_verified() {
    let (origin, browser) = (serve_page().await, Browser::launch());
    let expected = Expected { challenge: &[0; 16], origin: &origin, rp_id: "localhost" };
    for algorithm in [passkey::ES256, passkey::EDDSA, passkey::RS256] {
        let page = browser.page().await;
        page.goto(&origin).await;
        page.add_authenticator().await;
        let spki = page.evaluate(&ENROL.replace("ALGORITHM", &algorithm.to_string())).await;
        let spki: Vec<u8> = serde_json::from_value(spki).unwrap();
        for (verified, outcome) in [(true, Ok(())), (false, Err(PasskeyError::UserNotVerified))] {
            page.set_user_verified(verified).await;
            let parts: [Vec<u8>; 3] = serde_json::from_value(page.evaluate(ASSERT).await).unwrap();
            let [authenticator_data, client_data, signature] = &parts;
            let assertion = Assertion { authenticator_data, client_data, signature };
            let key = PublicKey { algorithm, spki: &spki };
            assert_eq!(passkey::verify(&key, &assertion, &expected), outcome, "{algorithm}");
        }
    }
}

#[tokio::test]
async fn the_filesystem_server_offers_edit_file() {
    let root = tempfile::tempdir().unwrap();
    let words = filesystem_command(root.path());
    let mut command = tokio::process::Command::new(&words[0]);
    command.args(&words[1..]);
    let (child, _) =
        TokioChildProcess::builder(command).stderr(std::process::Stdio::null()).spawn().unwrap();
    let client = ().serve(child).await.unwrap();
    assert!(client.list_all_tools().await.unwrap().iter().any(|tool| tool.name == "edit_file"));
    client.cancel().await.unwrap();
}

#[tokio::test]
async fn webdav_takes_a_write_and_refuses_a_stale_one() {
    let dav = WebDav::start().await;
    let put = |text| http().put(format!("{}/note.txt", dav.url)).body(text);
    assert_eq!(put("first").send().await.unwrap().status(), 201);
    assert_eq!(put("second").header("if-match", "\"old\"").send().await.unwrap().status(), 412);
    assert_eq!(std::fs::read_to_string(dav.root.join("note.txt")).unwrap(), "first");
}

#[tokio::test]
async fn giteas_token_can_create_a_repository() {
    let Some(gitea) = Gitea::start().await else { return };
    let create = http().post(format!("{}/api/v1/user/repos", gitea.url));
    let create = create.header("authorization", format!("token {}", gitea.token));
    let answer = create.json(&json!({"name": "notes", "auto_init": true})).send().await.unwrap();
    let repository: Value = answer.json().await.unwrap();
    assert_eq!(repository["full_name"], format!("{}/notes", Gitea::USER), "{repository}");
}

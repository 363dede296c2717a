//! Clients whose id is the URL of their metadata document.

use countersign::identity::oauth::is_public;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;

use super::app::{App, REDIRECT, error};
use crate::{
    outside::driver::Driver,
    support::world::{World, run},
};

/// An HTTPS server on this machine, with a certificate of its own.
struct Site {
    server: Driver,
    port: Value,
    folder: TempDir,
}

impl Site {
    async fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let arguments = "req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 \
            -subj /CN=site -keyout key.pem -out cert.pem -addext basicConstraints=CA:FALSE \
            -addext subjectAltName=DNS:localhost,IP:127.0.0.1";
        run(Command::new("openssl").args(arguments.split(' ')).current_dir(&folder), "").await.ok();
        let server = Driver::typescript("oauth_documents", folder.path());
        Self { port: server.ask(&json!({"do": "port"})).await.unwrap(), server, folder }
    }

    async fn world(&self, hosts: &str) -> World {
        let ca_file = format!("{}/cert.pem", self.folder.path().display());
        World::start(&format!("sign_in: {{ca_file: {ca_file}, private_client_hosts: [{hosts}]}}"))
            .await
    }

    fn app(&self, world: &World, host: &str, path: &str) -> App {
        App { url: world.url.clone(), client_id: format!("https://{host}:{}{path}", self.port) }
    }

    async fn publish(&self, path: &str, answer: Value) {
        self.server.ask(&json!({"do": "publish", "path": path, "answer": answer})).await.unwrap();
    }
}

fn document(app: &App) -> Value {
    json!({"body": {"client_id": app.client_id, "client_name": "Editor", "redirect_uris": [REDIRECT]}})
}

#[tokio::test]
async fn a_document_stands_in_for_registration_if_it_is_sound() {
    let site = Site::start().await;
    let world = site.world("localhost").await;
    let (alice, app) = (world.reviewer("alice").await, site.app(&world, "localhost", "/app.json"));
    site.publish("/app.json", document(&app)).await;

    assert_eq!(app.agent(&app.connect(&alice, &[]).await).standing().await, 200);
    assert!(alice.get("/clients").await.text.contains(&format!("Editor ({})", app.client_id)));
    let unlisted = app.ask(&alice, &[("redirect_uri", "https://other.example/")]).await;
    assert_eq!(error(&unlisted), (400, "invalid_request"));

    for (path, answer, cause) in [
        ("/copy.json", document(&app), "another client_id"),
        ("/moved.json", json!({"location": "/app.json"}), "302"),
        ("/large.json", json!({"body": {"padding": "a".repeat(20_000)}}), "larger than"),
        ("/a/../app.json", document(&app), "dot segment"),
    ] {
        site.publish(path, answer).await;
        let page = site.app(&world, "localhost", path).ask(&alice, &[]).await;
        assert_eq!(error(&page), (400, "invalid_client"));
        assert!(page.text.contains(cause), "{}", page.text);
    }
}

#[tokio::test]
async fn a_private_host_is_not_contacted_unless_the_operator_names_it() {
    let site = Site::start().await;
    let world = site.world("").await;
    let alice = world.reviewer("alice").await;
    for host in ["localhost", "127.0.0.1"] {
        let app = site.app(&world, host, "/app.json");
        site.publish("/app.json", document(&app)).await;
        let page = app.ask(&alice, &[]).await;
        assert_eq!(error(&page), (400, "invalid_client"));
        assert!(page.text.contains("its host is private"), "{}", page.text);
    }
    assert_eq!(site.server.ask(&json!({"do": "connections"})).await.unwrap(), 0);
}

#[test]
fn only_addresses_on_the_internet_are_public() {
    let private = "0.0.0.0 10.255.255.255 100.64.0.1 127.0.0.1 169.254.1.1 172.16.0.0 172.31.255.255 \
        192.168.0.1 198.19.0.1 224.0.0.1 255.255.255.255 :: ::1 ::ffff:10.0.0.1 64:ff9b::a00:1 \
        2001::1 2001:db8::1 2002:a00:1::1 fc00::1 fe80::1 ff02::1";
    let public = "9.255.255.255 11.0.0.0 100.128.0.0 172.15.255.255 172.32.0.0 223.255.255.255 \
        2001:200::1 2a00::1";
    for (addresses, expected) in [(private, false), (public, true)] {
        for address in addresses.split(' ') {
            assert_eq!(is_public(address.parse().unwrap()), expected, "{address}");
        }
    }
}

//! Mail, through Mailpit.

use std::{io::Write, net::SocketAddr, process::Stdio};

use axum::http::StatusCode;
use serde_json::Value;
use tempfile::TempDir;
use tokio::process::{Child, Command};

use super::ADMIN;
use crate::{
    faults::fleet::Replica,
    outside::tools,
    support::{
        Reply,
        agent::id,
        eventually, http,
        quota::{Quota, Request},
        world::{World, free_address, run},
    },
};

/// It has mailboxes at example.com only.
struct Mailpit {
    smtp: SocketAddr,
    api: String,
    _running: (Child, TempDir),
}

impl Mailpit {
    /// Nothing, with a notice, where it is not installed. In CI that is a failure.
    async fn start(options: &[String]) -> Option<Self> {
        let program = tools().join("mailpit/bin/mailpit");
        if !program.exists() && std::env::var_os("CI").is_none() {
            std::io::stderr().write_all(b"skipped: Mailpit is not installed\n").unwrap();
            return None;
        }
        let (smtp, web, dir) = (free_address(), free_address(), TempDir::new().unwrap());
        let mut command = Command::new(program);
        command.args([format!("--smtp={smtp}"), format!("--listen={web}")]);
        command.args(["--disable-version-check", "--smtp-disable-rdns", "--database=mail.db"]);
        command.arg(r"--smtp-allowed-recipients=@example\.com$").args(options).current_dir(&dir);
        let child = command.stdout(Stdio::null()).kill_on_drop(true).spawn().unwrap();
        for address in [smtp, web] {
            let listens = async || tokio::net::TcpStream::connect(address).await.is_ok();
            eventually("Mailpit listens", listens).await;
        }
        Some(Self { smtp, api: format!("http://{web}/api/v1"), _running: (child, dir) })
    }

    async fn get(&self, path: &str) -> Value {
        Reply::to(http().get(format!("{}/{path}", self.api))).await.ok()
    }
}

#[tokio::test]
async fn mail_reaches_a_real_server_for_those_who_can_act() {
    let Some(mailpit) = Mailpit::start(&[]).await else { return };
    let quota = Quota::start().await;
    let names = ["alice", "bob", "carol", "root", "stranger"];
    let addresses = names.map(|name| format!("{name}: {name}@example.com")).join(", ");
    let email = format!(
        "{{smtp_url: 'smtp://{}', from: 'Countersign <gate@example.com>', \
         addresses: {{{addresses}, abe: abe@gone.example}}}}",
        mailpit.smtp
    );
    let rule =
        "approval: {require_different_reviewer: true, approvers: [{subjects: [abe, alice, bob]}]}";
    let settings = format!("admin: {{approvals: {{notifications: {{email: {email}}}}}}}\n");
    let world = World::start(&(settings + &quota.config_with_rule(rule))).await;
    let ((_, agent), admin) = (world.alice().await, world.person("root", ADMIN).await);
    let [_, bob, _] =
        [world.reviewer("abe").await, world.reviewer("bob").await, world.reviewer("carol").await];

    let proposal = agent.set_quota("moonshot", 20).await;
    quota.misbehave(Request::is_write, async |_| StatusCode::BAD_GATEWAY);
    assert_eq!(bob.approve(&proposal).await, "unknown");
    quota.misbehave(Request::is_draft, async |_| "done, for real");
    let ignored = agent.set_quota("moonshot", 21).await;
    admin.await_standing("pending", 0).await;

    let mut mails = Vec::new();
    for listed in mailpit.get("messages").await["messages"].as_array().unwrap() {
        let mail = mailpit.get(&format!("message/{}", listed["ID"].as_str().unwrap())).await;
        let [to, subject, text] = [&mail["To"][0]["Address"], &mail["Subject"], &mail["Text"]]
            .map(|it| it.as_str().unwrap());
        let links = match to.starts_with("root") {
            true => vec!["admin".to_owned()],
            false => [&proposal, &ignored].map(|it| format!("groups/{}", id(it))).into(),
        };
        assert!(links.iter().any(|link| text.contains(&format!("{}/{link}", world.url))), "{text}");
        assert!(!text.contains("moonshot") && !text.contains("asked for"), "{text}");
        mails.push(format!("{to} {subject}"));
    }
    mails.sort();
    assert_eq!(
        mails,
        [
            "alice@example.com Outcome unknown: quota.set on acme/quota",
            "alice@example.com Outcome unknown: quota.set on acme/quota",
            "bob@example.com Outcome unknown: quota.set on acme/quota",
            "bob@example.com Outcome unknown: quota.set on acme/quota",
            "bob@example.com Review needed: quota.set on acme/quota",
            "root@example.com Suspended: writes to acme/quota",
        ]
    );
}

#[tokio::test]
async fn a_password_goes_over_tls_only_to_a_server_whose_certificate_is_trusted() {
    let dir = TempDir::new().unwrap();
    let new = "req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256";
    for arguments in [
        "-subj /CN=ca -keyout ca.key -out ca.pem",
        "-subj /CN=other -keyout other.key -out other.pem",
        "-subj /CN=mail -keyout mail.key -out mail.pem -CA ca.pem -CAkey ca.key \
         -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    ] {
        let mut openssl = Command::new("openssl");
        openssl.current_dir(&dir).args(new.split(' ')).args(arguments.split(' '));
        run(&mut openssl, "").await.ok();
    }
    std::fs::write(dir.path().join("passwords"), "gate:p@ssword\n").unwrap();
    let files = [("tls-cert", "mail.pem"), ("tls-key", "mail.key"), ("auth-file", "passwords")];
    let files = files.map(|(it, name)| format!("--smtp-{it}={}", dir.path().join(name).display()));

    for (scheme, query, mode) in [("smtps", "", "tls"), ("smtp", "?tls=required", "starttls")] {
        let options = [&files[..], &[format!("--smtp-require-{mode}")]].concat();
        let Some(mailpit) = Mailpit::start(&options).await else { return };
        let email = format!(
            "{{smtp_url: '{scheme}://gate:p%40ssword@{}{query}', from: gate@example.com, \
             addresses: {{alice: alice@example.com}}}}",
            mailpit.smtp
        );
        let settings = format!("admin: {{approvals: {{notifications: {{email: {email}}}}}}}\n");
        let quota = Quota::start().await;
        let world = World::new(&(settings + &quota.config(""))).await;
        let mut server = Replica::new(world.command(&["serve"]), world.address);
        server.command.env("SSL_CERT_FILE", dir.path().join("other.pem"));
        server.start().await;
        let ((_, agent), admin) = (world.alice().await, world.person("root", ADMIN).await);
        agent.set_quota("work", 1).await;
        eventually("it fails", async || admin.standing().await["last_error"].is_string()).await;
        let error = admin.standing().await["last_error"].to_string();
        assert!(error.contains("certificate") && !error.contains("word"), "{error}");
        assert_eq!(mailpit.get("messages").await["total"], 0);

        server.terminate().await;
        server.command.env("SSL_CERT_FILE", dir.path().join("ca.pem"));
        server.start().await;
        admin.await_standing("pending", 0).await;
        assert_eq!(mailpit.get("messages").await["total"], 1, "{mode}");
    }
}

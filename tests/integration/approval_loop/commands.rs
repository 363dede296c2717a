//! The commands that set a ledger up, as an operator types them.

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::json;

use crate::support::{
    Reply,
    agent::Agent,
    eventually, http,
    person::Person,
    world::{Output, PASSWORD, World, binary, free_address, run},
};

#[tokio::test]
async fn from_an_empty_folder_to_a_running_server_on_a_private_cluster() {
    let dir = tempfile::tempdir().unwrap();
    let command = |arguments: &[&str]| {
        let mut command = binary();
        command
            .current_dir(&dir)
            .env("HOME", dir.path())
            .env_remove("XDG_DATA_HOME")
            .args(arguments);
        command
    };
    let cli = async |arguments: &[&str], input| run(&mut command(arguments), input).await;
    assert!(cli(&["serve"], "").await.refused().contains("countersign init"));

    let key = cli(&["init"], "")
        .await
        .ok()
        .lines()
        .find(|line| line.starts_with("countersign/"))
        .unwrap()
        .to_owned();
    assert!(cli(&["init"], "").await.ok().contains("nothing was changed"));
    assert_eq!(cli(&["key"], "").await.ok(), key);
    assert!(cli(&["check"], "").await.ok().contains("is valid"));
    let add = ["user", "add", "alice", "--scopes", "countersign:approve", "--password-stdin"];
    cli(&add, "a password for a test\r\n").await.ok();

    let config = dir.path().join("countersign.yaml");
    let address = free_address();
    let url = format!("http://localhost:{}", address.port());
    fs::write(&config, fs::read_to_string(&config).unwrap().replace("http://localhost:7410", &url))
        .unwrap();
    let mut server = command(&["serve", "--listen", &address.to_string()])
        .env("COUNTERSIGN_LOG", "error")
        .spawn()
        .unwrap();
    let ready = || Reply::try_to(http().get(format!("{url}/readyz")));
    eventually("it is ready", async || ready().await.is_ok_and(|it| it.status == 200)).await;
    let token = cli(
        &["token", "create", "--user", "alice", "--client", "test", "--config", "countersign.yaml"],
        "",
    )
    .await
    .ok();
    assert_eq!(
        Agent { url: url.clone(), token }.call("list_approvals", json!({})).await["approvals"],
        json!([])
    );
    assert_eq!(
        Person::sign_in(&url, "alice", PASSWORD).await.get("/api/v1/approvals").await.status,
        200
    );

    let pid = rustix::process::Pid::from_raw(server.id().unwrap() as i32).unwrap();
    rustix::process::kill_process(pid, rustix::process::Signal::TERM).unwrap();
    assert!(server.wait().await.unwrap().success());
    let names: Vec<_> = walkdir::WalkDir::new(&dir).into_iter().flatten().collect();
    assert!(names.iter().any(|it| it.file_name() == "PG_VERSION"));
    assert!(names.iter().all(|it| it.file_name() != "postmaster.pid"));
    let keys: Vec<_> =
        names.iter().filter(|it| it.path().extension().is_some_and(|it| it == "key")).collect();
    assert_eq!(keys.len(), 3);
    assert!(keys.iter().all(|key| key.metadata().unwrap().permissions().mode() & 0o077 == 0));
}

#[tokio::test]
async fn accounts_and_tokens_are_refused_with_their_cause() {
    let world = World::new("").await;
    let add = async |name, scopes, password| {
        run(
            &mut world.command(&["user", "add", name, "--scopes", scopes, "--password-stdin"]),
            password,
        )
        .await
    };
    let token = async |more: &[&str]| {
        world.cli(&[&["token", "create", "--client", "c"], more].concat()).await
    };
    add("alice", "countersign:approve,read:files", PASSWORD).await.ok();

    assert!(add("alice", "", PASSWORD).await.refused().contains("taken"));
    assert!(add("bob", "", "too short").await.refused().contains("12 characters"));
    assert!(add("bob", "countersign:aprove", PASSWORD).await.refused().contains("not a scope"));
    assert!(token(&["--user", "bob"]).await.refused().contains("no such account"));
    assert!(token(&["--user", "alice", "--scopes", "write:*"]).await.refused().contains("write:*"));
    assert!(
        token(&["--user", "alice", "--scopes", "countersign:approve"])
            .await
            .refused()
            .contains("an agent cannot")
    );
    assert_eq!(token(&[]).await.code, 2);
    assert_eq!(token(&["--user", "alice"]).await.ok().lines().count(), 1);
    assert_eq!(world.count("account_added").await, 1);
}

async fn check(yaml: &str) -> Output {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("countersign.yaml"), yaml).unwrap();
    run(binary().current_dir(&dir).arg("check"), "").await
}

#[tokio::test]
async fn check_names_the_file_the_line_and_the_cause() {
    let backend = "backends:\n  - id: files\n    command: [\"true\"]\n";
    let rule = |keys: &str| format!("{backend}    tool_rules:\n      - match: x\n        {keys}\n");
    for (yaml, line, cause) in [
        ("listen: 127.0.0.1:1\ndatabse_url: x\n".to_owned(), 2, "databse_url"),
        ("admin:\n  approvals:\n    pending_ttl: 25h\n".into(), 3, "between 1m and 24h"),
        ("admin:\n  approvals:\n    execution_ttl: 5\n".into(), 3, "duration"),
        ("public_url: https://example.com/approvals\n".into(), 1, "scheme and a host"),
        ("policy:\n  classes:\n    high_impact: confirm\n".into(), 3, "high_impact"),
        (format!("{backend}  - id: files\n    url: http://localhost\n"), 4, "taken"),
        (rule("efect: read"), 6, "efect"),
        (rule("approval: {required_approvals: 0}"), 6, "nonzero"),
        (rule("approval: {resource_arguments: [project]}"), 6, "write /project"),
        (rule("approval: {preview_tool: p}"), 6, "go together"),
        (
            rule("approval: {risk_rules: [{when: args.a, mode: confirm, require_passkey: true}]}"),
            6,
            "no reviewer",
        ),
        (rule("approval: {one_from_each: [dba]}"), 6, "`dba`"),
        (rule("approval: {risk_rules: [{when: \"args.amount >\"}]}"), 6, "Syntax error"),
        (
            rule("approval: {risk_rules: [{when: \"amount > 5\"}]}"),
            6,
            "neither `args` nor `caller`",
        ),
    ] {
        let said = check(&yaml).await.refused();
        assert!(
            said.contains(&format!("countersign.yaml:{line}: ")) && said.contains(cause),
            "{yaml}{said}"
        );
    }
    assert!(
        check("database_url: ${NO_SUCH_VARIABLE}").await.refused().contains("NO_SUCH_VARIABLE")
    );
    assert!(check(backend).await.ok().contains("warning: files: its tools cannot be listed"));
}

#[tokio::test]
async fn serve_refuses_to_put_its_keys_or_config_within_a_backends_reach() {
    let world = World::new("").await;
    for (argument, exposed) in [(".", "config"), ("data", "keys"), ("--root=data/keys/..", "keys")]
    {
        world.write_config(&format!("backends: [{{id: files, command: [cat, \"{argument}\"]}}]"));
        let said = world.cli(&["serve"]).await.refused();
        assert!(said.contains(&format!("holds Countersign's {exposed}")), "{said}");
    }
    assert_eq!(world.count("generation_started").await, 0);
}

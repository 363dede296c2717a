//! `init --from`.

use std::fs;

use serde_json::json;

use super::{Running, countersign_in};
use crate::{
    outside::servers::filesystem_command,
    support::{
        agent::Agent,
        person::Person,
        world::{PASSWORD, binary, free_address, run},
    },
};

#[tokio::test]
async fn a_clients_file_leads_to_a_first_approval() {
    let (dir, notes) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let words = filesystem_command(notes.path());
    let server = json!({"command": words[0], "args": words[1..], "env": {"KEY": "hush-hush-1"}});
    fs::write(dir.path().join("mcp.json"), json!({"mcpServers": {"files": server}}).to_string())
        .unwrap();

    let said = countersign_in(&dir, &["init", "--from", "mcp.json"]).await.ok();

    assert!(said.contains("FILES_KEY") && said.contains("gateway:\n  \"files\"\n"), "{said}");
    assert!(said.contains(r#""url":"http://localhost:7410/mcp""#), "{said}");
    let path = dir.path().join("countersign.yaml");
    let (config, port) = (fs::read_to_string(&path).unwrap(), free_address().port().to_string());
    assert!(!config.contains("write_file") && config.contains("#   - {match: \"list_directory\""));
    let confirmed = config
        .replace("# tool_rules", "tool_rules")
        .replace("#   - {match: \"read_text_file\"", "  - {match: \"read_text_file\"");
    fs::write(&path, confirmed.replace("7410", &port)).unwrap();
    let command = |line: &str| {
        let mut command = binary();
        command.current_dir(&dir).env("HOME", dir.path()).env_remove("XDG_DATA_HOME");
        command.env("FILES_KEY", "hush-hush-1").args(line.split(' '));
        command
    };
    let mut server = Running::start(&mut command("serve")).await;
    let add = "user add alice --scopes countersign:approve --password-stdin";
    run(&mut command(add), PASSWORD).await.ok();
    let token = run(&mut command("token create --user alice --client laptop"), "").await.ok();
    let agent = Agent { url: format!("http://localhost:{port}"), token };
    let file = notes.path().join("list.txt");
    let proposal = agent.call("files_write_file", json!({"path": file, "content": "tea"})).await;
    assert!(!file.exists());
    Person::sign_in(&agent.url, "alice", PASSWORD).await.approve(&proposal).await;
    agent.about("resume_approval", &proposal).await;
    assert_eq!(agent.call("files_read_text_file", json!({"path": file})).await["content"], "tea");
    let unconfirmed = agent.call("files_list_directory", json!({"path": notes.path()})).await;
    assert_eq!(unconfirmed["code"], "approval_pending");
    server.stop().await;
}

#[tokio::test]
async fn secrets_stay_out_of_the_config_and_of_what_is_printed() {
    let dir = tempfile::tempdir().unwrap();
    let closed = format!("http://{}/mcp", free_address());
    let arguments =
        "--api-key hush-hush-1 --token=hush-hush-2 postgres://me:hush-hush-3@db/x plain";
    let servers = json!({
        "my db": {
            "command": "true",
            "args": arguments.split(' ').collect::<Vec<_>>(),
            "env": {"DSN": "hush-hush-4", "PORT": 5432, "KEPT": "${env:MINE}"},
        },
        "my/db": {"command": "true", "env": {"DSN": "${OTHER:-hush-hush-5}"}},
        "wiki": {"url": format!("{closed}?k=hush-hush-6"), "headers": {"X-Who": "hush-hush-7"}},
        "old": {"type": "sse", "url": closed},
        "idle": {"command": "true", "disabled": true},
    });
    let text = format!("\u{feff}{:#}", json!({"theme": "dark", "mcpServers": servers}));
    fs::write(dir.path().join("mcp.json"), text.replace('\n', "\r\n")).unwrap();

    let said = countersign_in(&dir, &["init", "--from", "mcp.json"]).await;

    let config = fs::read_to_string(dir.path().join("countersign.yaml")).unwrap();
    assert!(!format!("{config}{said:?}").contains("hush"), "{config}{said:?}");
    for part in ["${MY_DB_DSN}", "${MY_DB_2_DSN}", "${MINE}", "${WIKI_X_WHO}", "\"plain\""] {
        assert!(config.contains(part), "{part}: {config}");
    }
    assert!(said.stderr.contains("Left out \"old\"") && said.stderr.contains("Left out \"idle\""));
    assert!(said.ok().contains("  \"my db\", \"my/db\", \"wiki\"\n"));
    let again = countersign_in(&dir, &["init", "--from", "mcp.json"]).await.refused();
    assert!(again.contains("never overwritten"), "{again}");
}

#[tokio::test]
async fn a_file_that_cannot_be_used_leaves_nothing_behind() {
    let dir = tempfile::tempdir().unwrap();
    for (text, cause) in [
        ("{\n\"mcpServers\": {,}}", "line 2"),
        ("{}", "missing field `mcpServers`"),
        (r#"{"mcpServers": {"a": {}}}"#, "either a command or a url"),
        (r#"{"mcpServers": {"a": {}, "a": {}}}"#, "\"a\""),
    ] {
        fs::write(dir.path().join("mcp.json"), text).unwrap();
        let said = countersign_in(&dir, &["init", "--from", "mcp.json"]).await.refused();
        assert!(said.contains("mcp.json") && said.contains(cause), "{said}");
        assert_eq!(fs::read_dir(&dir).unwrap().count(), 1);
    }
}

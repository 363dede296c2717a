//! The manual's blocks of commands, run by a shell.

use std::{fs, path::Path};

use serde_json::json;
use tokio::process::Command;

use super::{Page, with_every_option};
use crate::{
    outside::servers::filesystem_command,
    support::{
        agent::{Agent, id},
        eventually,
        person::Person,
        quota::Quota,
        world::{PASSWORD, World, run},
    },
};

/// The binary is installed already, nobody is there to type, and tests start their own servers.
const PRELUDE: &str = r#"
cargo() { :; }
countersign() {
  case "$1 ${2:-}" in
    "user add") "$BINARY" "$@" --password-stdin <<<"$PASSWORD" ;;
    "serve "*) ;;
    *) "$BINARY" "$@" ;;
  esac
}
"#;

/// What the script prints, with `dir` as its folder and its home. Every command must succeed.
async fn shell(dir: impl AsRef<Path>, script: &str) -> String {
    let mut bash = Command::new("bash");
    bash.args(["-euc", &format!("{PRELUDE}{script}")]).current_dir(&dir);
    bash.env("HOME", dir.as_ref()).env_remove("XDG_DATA_HOME").env("no_proxy", "localhost");
    bash.env("BINARY", env!("CARGO_BIN_EXE_countersign")).env("PASSWORD", PASSWORD);
    let output = run(bash.env("TOKIO_WORKER_THREADS", "2"), "").await;
    assert_eq!(output.code, 0, "{script}{}{}", output.stdout, output.stderr);
    output.stdout
}

/// The first block of commands on the page that holds these words.
fn block(page: &str, words: &str) -> String {
    let mut blocks = Page::read(page).blocks("sh").into_iter();
    blocks.find(|it| it.contains(words)).unwrap_or_else(|| panic!("{page} lacks `{words}`"))
}

/// Puts our own values in place of the example's, each of which must be there.
fn filled(script: String, values: &[(&str, &str)]) -> String {
    values.iter().fold(script, |script, (example, ours)| {
        assert!(script.contains(example), "{script} lacks `{example}`");
        script.replace(example, ours)
    })
}

/// A server that has sent one write, and that proposal's id.
async fn after_one_write(quota: &Quota) -> (World, String) {
    let world = World::start(&quota.config("")).await;
    let (alice, agent) = world.alice().await;
    let proposal = agent.set_quota("work", 20).await;
    assert_eq!(alice.approve(&proposal).await, "succeeded");
    (world, id(&proposal).to_owned())
}

#[tokio::test]
async fn the_tour_works_as_written() {
    let (mut world, tour) = (World::new("").await, "docs/tour.md");
    let file = world.dir.path().join("notes/list.txt");
    fs::create_dir(file.parent().unwrap()).unwrap();
    fs::write(&file, "tea\n").unwrap();
    // The installed copy of the same server, so that nothing is downloaded.
    let installed = json!(filesystem_command(Path::new("notes"))).to_string();
    let npx = r#"[npx, -y, "@modelcontextprotocol/server-filesystem", notes]"#;
    let config = Page::read(tour).blocks("yaml").remove(0);
    world.write_config(&filled(config, &[("data_dir: data\n", ""), (npx, &installed)]));

    let said = shell(&world.dir, &block(tour, "countersign init")).await;
    world.serve_as_process().await;
    let agent = Agent { url: world.url.clone(), token: said.lines().last().unwrap().into() };
    let is_listed = async || agent.tools().await[0]["name"] == "files_edit_file";
    eventually("the tools are listed", is_listed).await;
    let edit = json!({"path": file, "edits": [{"oldText": "tea", "newText": "coffee"}]});
    let proposal = agent.call("files_edit_file", edit).await;
    Person::sign_in(&world.url, "alice", PASSWORD).await.approve(&proposal).await;
    agent.about("resume_approval", &proposal).await;

    assert_eq!(fs::read_to_string(&file).unwrap(), "coffee\n");
    let said = shell(&world.dir, &block(tour, "countersign verify")).await;
    assert!(said.contains("succeeded"), "{said}");
}

#[tokio::test]
async fn the_readme_sets_up_an_empty_folder() {
    let dir = tempfile::tempdir().unwrap();

    let said =
        shell(&dir, &(block("README.md", "countersign init") + "countersign user list")).await;

    assert!(said.lines().last().unwrap().contains("countersign:approve"), "{said}");
}

#[tokio::test]
async fn an_operator_installs_it_and_gates_a_clients_servers() {
    let (dir, notes) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let (words, page) = (filesystem_command(notes.path()), "docs/operators.md");
    let servers = json!({"mcpServers": {"files": {"command": words[0], "args": words[1..]}}});
    fs::write(dir.path().join(".mcp.json"), servers.to_string()).unwrap();

    shell(&dir, &block(page, "countersign completions")).await;
    let said = shell(&dir, &block(page, "init --from")).await;
    assert!(said.lines().last().unwrap().starts_with("cs_token_"), "{said}");
    let said = shell(&dir, &block(page, "check --call")).await;
    assert!(said.contains("Approvals  1"), "{said}");
}

#[tokio::test]
async fn an_operator_stops_erases_rotates_backs_up_and_recovers() {
    let quota = Quota::start().await;
    let (mut world, proposal) = after_one_write(&quota).await;
    let storage = |words| block("docs/storage.md", words);
    let on_ours = |script| filled(script, &[("--proposal ID", &format!("--proposal {proposal}"))]);
    shell(&world.dir, &block("docs/accounts.md", "user add ada")).await;
    world.agent("ada", "assistant").await;
    world.stop().await;

    for script in [
        filled(block("docs/administration.md", "stop --all"), &[("acme/news", "acme/quota")]),
        on_ours(storage("hold place")),
        on_ours(storage("countersign erase")),
        // Without `--now`, it waits 15 minutes for servers that may be running.
        filled(storage("rotate master-key"), &[("destroy-old-keys", "destroy-old-keys --now")]),
        storage("countersign backup"),
        storage("countersign restore"),
    ] {
        shell(&world.dir, &script).await;
    }

    world.serve().await;
    let agent = world.agent("alice", "assistant").await;
    assert_eq!(agent.set_quota("work", 30).await["code"], "writes_stopped");
    assert_eq!(world.count("erased").await, 1);
    world.verify().await;
}

#[tokio::test]
async fn an_auditor_runs_every_command_of_the_guide_and_keeps_a_mirror() {
    let quota = Quota::start().await;
    let (world, proposal) = after_one_write(&quota).await;
    let stricter = quota.config_with_rule("approval: {required_approvals: 2}");
    fs::write(world.dir.path().join("candidate.yaml"), stricter).unwrap();
    let key = "\"$(cat ledger.key)\"";
    let guide = with_every_option(&Page::read("docs/auditors.md").blocks("sh").concat());
    let ours = [
        ("DIR", "audit"),
        ("KEY", key),
        ("CHECKPOINT_FILE", "kept-*.checkpoint"),
        ("--proposal ID", &format!("--proposal {proposal}")),
        ("--at 4711", "--at 3"),
    ];

    let said = shell(&world.dir, &filled(guide, &ours)).await;

    let saved = |name| fs::read_to_string(world.dir.path().join(name)).unwrap();
    assert!(said.contains("each of the 1 executions") && said.contains(&proposal), "{said}");
    assert!(saved("report.html").contains("Q1 audit") && saved("writes.csv").contains("approvers"));

    world.add_account("olga", &["countersign:audit"]).await;
    let mirror = block("docs/mirrors.md", "token create") + &block("docs/mirrors.md", " follow ");
    let ours = [
        ("/srv/mirror", "mirror --once"),
        ("https://approve.example.com", &world.url),
        ("\"$KEY\"", key),
    ];
    shell(&world.dir, &format!("{}countersign verify mirror --key {key}", filled(mirror, &ours)))
        .await;
}

#[tokio::test]
async fn a_programmer_signs_in_with_curl() {
    let world = World::start("").await;
    world.add_account("alice", &[]).await;
    let ours = [("http://localhost:7410", world.url.as_str()), ("…", PASSWORD)];

    let said = shell(&world.dir, &filled(block("docs/api.md", "curl"), &ours)).await;

    assert!(said.contains("csrf_token"), "{said}");
}

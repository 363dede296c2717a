//! The manual says what the product does.

use std::{fs, path::Path};

use countersign::config::Config;
use countersign_aggregates::Refusal;
use regex::Regex;
use serde_json::json;
use strum::VariantNames;

use crate::{
    outside::servers::filesystem_command,
    support::{
        agent::Agent,
        eventually,
        person::Person,
        world::{PASSWORD, World, run},
    },
};

fn read(page: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(page)).unwrap()
}

fn blocks(page: &str, language: &str) -> Vec<String> {
    let fenced = Regex::new(&format!("(?s)```{language}\n(.*?)```")).unwrap();
    fenced.captures_iter(&read(page)).map(|block| block[1].to_owned()).collect()
}

#[test]
fn every_refusal_has_its_entry() {
    let page = read("docs/refusals.md");
    let missing: Vec<_> =
        Refusal::VARIANTS.iter().filter(|code| !page.contains(&format!("| `{code}` |"))).collect();
    assert!(missing.is_empty(), "{missing:?}");
}

#[test]
fn every_link_between_pages_leads_to_a_file() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let docs = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let link = Regex::new(r"\]\(([^):#]+)[)#]").unwrap();
    for page in docs
        .chain([root.join("README.md")])
        .filter(|it| it.extension().is_some_and(|it| it == "md"))
    {
        for found in link.captures_iter(&fs::read_to_string(&page).unwrap()) {
            assert!(page.with_file_name(&found[1]).exists(), "{}: {}", page.display(), &found[1]);
        }
    }
}

#[test]
fn the_reference_pages_configs_load() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for page in ["docs/configuration.md", "docs/policy.md"] {
        fs::write(&file, &blocks(page, "yaml")[0]).unwrap();
        assert!(!Config::load(file.path()).unwrap().backends.is_empty(), "{page}");
    }
}

#[tokio::test]
async fn the_tour_works_as_written() {
    let mut world = World::new("").await;
    let file = world.dir.path().join("notes/list.txt");
    fs::create_dir(file.parent().unwrap()).unwrap();
    fs::write(&file, "tea\n").unwrap();
    // The installed copy of the same server, so that nothing is downloaded.
    let installed = json!(filesystem_command(Path::new("notes"))).to_string();
    let config = blocks("docs/tour.md", "yaml")[0].replace("data_dir: data\n", "");
    world.write_config(&Regex::new(r"\[npx.*\]").unwrap().replace(&config, installed));
    let (binary, dir) = (env!("CARGO_BIN_EXE_countersign"), world.dir.path().to_owned());
    let shell = async |line: &str| {
        let line = line
            .replace("user add", "user add --password-stdin")
            .replace("countersign ", &format!("'{binary}' "));
        run(tokio::process::Command::new("sh").args(["-c", &line]).current_dir(&dir), PASSWORD)
            .await
            .ok()
    };
    let [set_up, prove] = &blocks("docs/tour.md", "sh")[..] else { panic!("the tour has changed") };

    let mut token = String::new();
    for line in set_up.lines().take_while(|line| *line != "countersign serve") {
        token = shell(line).await;
    }
    world.serve_as_process().await;
    let agent = Agent { url: world.url.clone(), token };
    eventually("the tools are listed", async || {
        agent.tools().await[0]["name"] == "files_edit_file"
    })
    .await;
    let edit = json!({"path": file, "edits": [{"oldText": "tea", "newText": "coffee"}]});
    let proposal = agent.call("files_edit_file", edit).await;
    Person::sign_in(&world.url, "alice", PASSWORD).await.approve(&proposal).await;
    agent.about("resume_approval", &proposal).await;

    assert_eq!(fs::read_to_string(&file).unwrap(), "coffee\n");
    let mut said = String::new();
    for line in prove.lines() {
        said = shell(line).await;
    }
    assert!(said.contains("succeeded"), "{said}");
}

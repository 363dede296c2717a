//! The commands for those who own a service.

use std::fs;

use serde_json::json;

use super::news_config;
use crate::{
    news_service::{News, TOKEN},
    outside::servers::Gitea,
    support::{Reply, data::outside_file, http, world::World},
};

#[tokio::test]
async fn check_finds_a_broken_description_and_a_column_that_does_not_exist() {
    let (news, checkout) = (News::start().await, tempfile::tempdir().unwrap());
    let world =
        World::new(&(news_config(&news, checkout.path()) + "    tool_rules: [{match: nothing}]"))
            .await;
    assert!(
        world
            .cli(&["check"])
            .await
            .ok()
            .contains("warning: acme/news: the rule for `nothing` matches nothing")
    );

    let api = checkout.path().join("docs/api");
    let misspelt = fs::read_to_string(api.join("resources.yaml.md"))
        .unwrap()
        .replace("resources.url", "resources.uri");
    fs::write(api.join("resources.yaml.md"), misspelt).unwrap();
    fs::write(api.join("broken.yaml.md"), "---\nmethod: POST\npath: /x\nheader: {}\n---\n")
        .unwrap();

    fs::write(checkout.path().join("docs/wide.md"), b"\xff\xfe#\0").unwrap();

    let said = world.cli(&["check"]).await.refused();
    assert!(said.contains("docs/wide.md: "), "{said}");
    assert!(
        said.contains("docs/api/resources.yaml.md:5: `writes` names news.resources.uri"),
        "{said}"
    );
    assert!(said.contains("docs/api/broken.yaml.md:4: ") && said.contains("header"), "{said}");
}

#[tokio::test]
async fn the_contract_check_passes_a_sound_service_and_fails_an_incomplete_writes_list() {
    let (news, checkout) = (News::start().await, tempfile::tempdir().unwrap());
    let production = news_config(&news, checkout.path())
        .replace(&news.base_url, "http://127.0.0.1:1")
        .replace(TOKEN, "never-sent");
    let world = World::new(&production).await;
    let (database, header) =
        (format!("news={}", news.installed.owner_url), format!("Authorization: Bearer {TOKEN}"));
    let contract = async |params: &str| {
        let target = ["--base-url", &news.base_url, "--database", &database, "--header", &header];
        let call = [
            "contract",
            "--repository",
            "acme/news",
            "--api",
            "resources",
            "--action",
            "update",
            "--params",
            params,
        ];
        world.cli(&[&call[..], &target].concat()).await
    };

    assert!(
        contract(r#"{"id": 29, "name": "Renamed"}"#)
            .await
            .ok()
            .lines()
            .filter(|it| it.starts_with("ok"))
            .count()
            >= 4
    );
    let description = checkout.path().join("docs/api/resources.yaml.md");
    fs::write(
        &description,
        fs::read_to_string(&description).unwrap().replace("  - news.resources.name\n", ""),
    )
    .unwrap();
    let said = contract(r#"{"id": 29, "name": "Again"}"#).await.refused();
    assert!(said.contains("FAILED") && said.contains("news.resources.name"), "{said}");
}

#[tokio::test]
async fn an_imported_write_runs_on_a_real_gitea_once_the_file_allows_it() {
    let Some(document) = outside_file("openapi/gitea-swagger-2.0.json") else { return };
    let Some(gitea) = Gitea::start().await else { return };
    let config = |rules: &str| {
        let api = format!(
            "{{base_url: \"{}\", headers: {{Authorization: token {}}}}}",
            gitea.url, gitea.token
        );
        format!(
            "projects: [{{repository: gitea, docs: checkout, api: {api}, published_tools: [create_current_user_repo], tool_rules: [{rules}]}}]"
        )
    };
    let mut world = World::new(&config("")).await;
    let import = ["import", document.to_str().unwrap(), "--out", "checkout"];
    let said = world.cli(&import).await.ok();
    assert!(said.contains("skipped POST") && said.contains("of 467 operations"), "{said}");
    let edited = world.dir.path().join("checkout/docs/api/get_version.yaml.md");
    fs::write(&edited, fs::read_to_string(&edited).unwrap() + "Our own advice.").unwrap();
    assert!(world.cli(&import).await.refused().contains("--force"));
    world.serve().await;
    let (alice, agent) = world.alice().await;
    let call = json!({"repository": "gitea", "api": "create_current_user_repo", "params": {"body": {"name": "made"}}, "why": "x"});
    let settled = async || {
        crate::support::eventually("the docs are read", async || {
            agent.call("prepare_call", &call).await["code"] != "upstream_unavailable"
        })
        .await;
        agent.call("prepare_call", &call).await
    };
    let exists = async || {
        Reply::to(
            http()
                .get(format!("{}/api/v1/repos/{}/made", gitea.url, Gitea::USER))
                .bearer_auth(&gitea.token),
        )
        .await
        .status
    };
    assert_eq!(settled().await["code"], "action_unavailable");

    world.restart_with(&config("{match: '*', approval: {allow_no_draft: true}}")).await;
    let proposal = settled().await;
    assert_eq!((&proposal["code"], exists().await), (&json!("approval_pending"), 404));
    assert_eq!((alice.approve(&proposal).await, exists().await), ("succeeded".into(), 200));
}

//! Configs, descriptions and docs, as people save them.

use std::fs;

use serde_json::json;

use crate::support::{
    quota::{DESCRIPTION, Quota, set_call},
    world::World,
};

const WORDS: &str = "Квота 配额 café 👩‍🔬";

type Saving = fn(&str) -> String;

const SAVINGS: [(&str, Saving); 4] = [
    ("clean", |text| text.into()),
    ("windows", |text| format!("\u{feff}{}", text.replace('\n', "\r\n"))),
    ("mac", |text| text.replace('\n', "\r")),
    ("ragged", |text| text.replace('\n', "  \n").replacen('\n', "\r\n", 3).trim_end().into()),
];

#[tokio::test]
async fn a_config_is_the_same_generation_however_it_is_saved() {
    let quota = Quota::start().await;
    let rules = |first: &str, second: &str| {
        let rule = |name, approval| format!("\n- {{match: quota.{name}, approval: {approval}}}");
        quota.config(&format!("tool_rules:{}{}", rule("set", first), rule("get", second)))
    };
    let approval = format!("{{action: {WORDS}, required_approvals: 2}}");
    let world = World::new(&rules(&approval, &approval)).await;
    world.cli(&["apply"]).await.ok();
    world.write_config(&rules(&format!("&strict {approval}"), "{<<: *strict}"));
    let anchored = fs::read_to_string(&world.config).unwrap();
    for (name, save) in SAVINGS {
        fs::write(&world.config, save(&anchored)).unwrap();
        world.cli(&["apply"]).await.ok();
        assert_eq!(world.count("generation_started").await, 1, "{name}");
    }
}

#[tokio::test]
async fn a_description_makes_the_same_request_however_it_is_saved() {
    let quota = Quota::start().await;
    let text = DESCRIPTION
        .replace("note: {$param: note}", &format!("note: {WORDS}"))
        .replace("  note: {}\n", "")
        .replacen("path: /quota", "path: &path /quota", 1)
        .replace("path: /quota/{$project}", "path: *path");
    for (name, save) in SAVINGS {
        quota.describe(name, &save(&format!("{text}\n{WORDS}\n")));
    }
    let utf16 = [0xfeff].into_iter().chain(text.encode_utf16()).flat_map(u16::to_le_bytes);
    fs::write(quota.docs.path().join("docs/api/wide.yaml.md"), utf16.collect::<Vec<_>>()).unwrap();
    let world = World::start(&quota.config("")).await;
    let (alice, agent) = world.alice().await;
    for (name, _) in SAVINGS {
        let mut call = set_call(json!({"project": "café", "limit": 3}));
        call["api"] = name.into();
        assert_eq!(alice.approve(&agent.call("prepare_call", call).await).await, "succeeded");
        let sent = quota.writes().pop().unwrap();
        assert_eq!(sent.uri, "/quota/caf%C3%A9?draft=0", "{name}");
        assert_eq!(sent.body, json!({"limit": 3, "note": WORDS}).to_string(), "{name}");
    }
    let found = agent.call("search_docs", json!({"words": "配额"})).await;
    assert_eq!(found["results"].as_array().unwrap().len(), SAVINGS.len(), "{found}");
    let checked = world.cli(&["check"]).await.refused();
    assert!(checked.contains("wide.yaml.md") && checked.contains("save it as UTF-8"), "{checked}");
}

#[tokio::test]
async fn a_page_of_docs_is_found_and_summarised_the_same_however_it_is_saved() {
    let quota = Quota::start().await;
    for (name, save) in SAVINGS {
        let page = save(&format!("# {WORDS}\n\nZebras are counted here.\n"));
        fs::write(quota.docs.path().join(format!("docs/{name}.md")), page).unwrap();
    }
    let world = World::start(&quota.config("")).await;
    let found = world.alice().await.1.call("search_docs", json!({"words": "zebra"})).await;
    let summaries = found["results"].as_array().unwrap().iter().map(|it| it["summary"].clone());
    assert_eq!(Vec::from_iter(summaries), vec![json!(format!("# {WORDS}")); SAVINGS.len()]);
}

#[tokio::test]
async fn a_config_that_only_looks_right_is_refused_with_the_cause() {
    let (quota, world) = (Quota::start().await, World::new("").await);
    let with_headers = |headers| quota.config("").replace("timeout: 20s", headers);
    for (yaml, cause) in [
        ("admin:\u{a0}{}\nlimits: {}".into(), ":4 has a no-break"),
        ("limits: {active_per_requester: \"20\"}".into(), ":4: expected a whole number"),
        ("projects: acme/quota".into(), ":4: expected a list"),
        ("limits: 20".into(), ":4: expected `key: value`"),
        (with_headers("headers: {Authorization: Bearer\u{a0}abc}"), "only printable ASCII"),
    ] {
        let yaml: String = yaml;
        world.write_config(&yaml);
        let said = world.cli(&["check"]).await.refused().replace("(line ", ":");
        assert!(said.contains(cause), "{yaml}: {said}");
    }
}

//! Every config, description and command line that the manual or `--help` shows is accepted.

use std::fs;

use clap::error::ErrorKind;
use countersign::{
    config::{Config, draft_flag::DraftFlag, yaml::Node},
    proof::note::CosignerKey,
    upstreams::description::{Description, Rules},
};
use ed25519_dalek::SigningKey;
use serde_json::Value;

use super::{Page, found, with_every_option};
use crate::support::world::{binary, run};

const KEY: &str = include_str!("../../fixtures/format-1/key");
const ID: &str = "01a2d618-1135-77ea-bfd0-3800ec674e66";

fn merge(config: &mut Value, more: &Value) {
    match more.as_object() {
        Some(keys) => keys.iter().for_each(|(key, value)| merge(&mut config[key], value)),
        None => *config = more.clone(),
    }
}

#[test]
fn every_config_loads_and_fits_the_published_schema() {
    let schema = serde_json::from_str(&Page::read("docs/countersign.schema.json").text).unwrap();
    let validator = jsonschema::validator_for(&schema).unwrap();
    let (file, mut loaded) = (tempfile::NamedTempFile::new().unwrap(), 0);
    let witness = CosignerKey::new("witness", SigningKey::from_bytes(&[1; 32]).verifying_key());
    for page in Page::all() {
        // An example adds to those before it on its page.
        let mut config = Value::Null;
        for yaml in page.blocks("yaml") {
            let yaml = yaml.replace("witness.example.com+a1b2c3d4+BC…", &witness.to_string());
            merge(&mut config, &Node::parse(&yaml).expect(&yaml).into_value());
            fs::write(&file, config.to_string()).unwrap();
            Config::load(file.path()).expect(&yaml);
            validator.validate(&config).expect(&yaml);
            loaded += 1;
        }
    }
    assert!(loaded > 10);
}

#[test]
fn every_description_loads_and_all_json_is_well_formed() {
    let all = |language| Vec::from_iter(Page::all().iter().flat_map(|it| it.blocks(language)));
    let (descriptions, json) = (all("markdown"), all("json"));
    let (databases, draft_flag) = (&["news".into()], &DraftFlag::default());
    let rules = Rules { databases, reserved_headers: &[], draft_flag };

    assert!(!descriptions.is_empty() && !json.is_empty());
    for text in descriptions {
        assert!(!Description::parse(&text, &rules).expect(&text).actions.is_empty());
    }
    for text in json {
        let values = serde_json::Deserializer::from_str(&text).into_iter::<Value>();
        values.for_each(|value| drop(value.expect(&text)));
    }
}

/// Parses what follows `countersign`, as far as a redirection or a comment.
fn parse(arguments: &str) -> Result<(), clap::Error> {
    let words = found(r#"("[^"]*"|'[^']*'|[^\s)]+|\))"#, &with_every_option(arguments));
    let words = words.iter().take_while(|word| ![">", "|", "#", ")"].contains(&word.as_str()));
    let words = words.map(|word| match word.trim_matches(['"', '\'']) {
        "KEY" | "$KEY" | "$(countersign key)" | "$(cat ledger.key)" => KEY.trim(),
        "ID" | "$ID" => ID,
        "URL" => "http://localhost:7410/mcp",
        word => word,
    });
    let program = countersign::cli::program();
    program.try_get_matches_from(["countersign"].into_iter().chain(words)).map(drop)
}

#[test]
fn every_command_in_a_block_parses() {
    let scripts = Page::all().iter().flat_map(|page| page.blocks("sh")).collect::<String>();
    let command = r"(?m)(?:^|\$\(|^sudo -u \w+ |^docker run .* )countersign ([^\n]+)";
    let commands = found(command, &scripts.replace("\\\n", ""));

    assert!(commands.len() > 40);
    for arguments in commands {
        parse(&arguments).unwrap_or_else(|error| panic!("countersign {arguments}\n{error}"));
    }
}

#[test]
fn every_command_in_a_sentence_has_only_options_that_exist() {
    let program = countersign::cli::program();
    let names = Vec::from_iter(program.get_subcommands().map(|it| it.get_name())).join("|");
    let command = format!("`(countersign [^`]+|(?:{names}) [^`]+)`");
    let commands = found(&command, &Page::all().iter().map(Page::prose).collect::<String>());
    // A sentence can leave out what a command needs.
    let partial = [
        ErrorKind::MissingRequiredArgument,
        ErrorKind::MissingSubcommand,
        ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand,
        ErrorKind::DisplayHelp,
    ];

    assert!(commands.len() > 20);
    for command in commands {
        let Err(error) = parse(command.trim_start_matches("countersign ")) else { continue };
        let lacks_a_value = error.to_string().contains("a value is required");
        assert!(partial.contains(&error.kind()) || lacks_a_value, "{command}\n{error}");
    }
}

#[tokio::test]
async fn every_commands_help_has_examples_that_parse() {
    for command in countersign::cli::program().get_subcommands() {
        let help = run(binary().args([command.get_name(), "--help"]), "").await.ok();
        let examples = help.split_once("Examples:\n").map_or("", |(_, lines)| lines);
        let examples = found(r"(?m)^ *countersign (.*)", examples);
        assert!(!examples.is_empty(), "{} has no example", command.get_name());
        for arguments in examples {
            parse(&arguments).unwrap_or_else(|error| panic!("countersign {arguments}\n{error}"));
        }
    }
}

//! What the manual points to exists, and its reference tables are whole.

use std::path::Path;

use countersign_aggregates::Refusal;
use strum::VariantNames;

use super::{Page, ROOT, found};
use crate::support::{quota::Quota, world::World};

/// Each match of the pattern, on any page, that is not sound.
fn broken(pattern: &str, is_sound: impl Fn(&Page, &str) -> bool) -> Vec<String> {
    let pages = Page::all();
    let matches = pages.iter().flat_map(|page| {
        found(pattern, &page.prose()).into_iter().map(move |reference| (page, reference))
    });
    let matches: Vec<_> = matches.collect();
    assert!(!matches.is_empty(), "nothing matches {pattern}");
    let broken = matches.iter().filter(|(page, reference)| !is_sound(page, reference));
    broken.map(|(page, reference)| format!("{}: {reference}", page.path.display())).collect()
}

/// As GitHub makes them from the headings.
fn anchors(page: &Page) -> Vec<String> {
    let is_kept = |it: char| it.is_alphanumeric() || "-_ ".contains(it);
    let headings = found(r"(?m)^#+ (.*)", &page.prose()).into_iter();
    headings.map(|it| it.to_lowercase().replace(|it| !is_kept(it), "").replace(' ', "-")).collect()
}

#[test]
fn every_relative_link_leads_to_its_file_and_heading() {
    let leads_somewhere = |page: &Page, link: &str| match link.split_once('#') {
        None => page.path.with_file_name(link).exists(),
        Some(("", anchor)) => anchors(page).contains(&anchor.into()),
        Some((file, anchor)) => {
            let file = page.path.with_file_name(file);
            file.exists() && anchors(&Page::read(file)).contains(&anchor.into())
        }
    };
    assert_eq!(broken(r"\]\(([^):]+)\)", leads_somewhere), [""; 0]);
}

#[test]
fn every_source_file_and_script_that_is_named_exists() {
    let named = r"`((?:src|tests|scripts|deploy|\.ci)/[\w./-]+|\w+/[\w/]+\.(?:rs|sql))[` ]";
    let exists = |_: &Page, path: &str| {
        ["", "src"].iter().any(|it| Path::new(ROOT).join(it).join(path).exists())
    };
    assert_eq!(broken(named, exists), [""; 0]);
}

#[test]
fn every_api_route_that_is_named_exists() {
    let routes = countersign::web::routes().listed;
    let exists = |_: &Page, named: &str| {
        routes.iter().any(|(method, path)| format!("{method} {path}") == named)
    };
    assert_eq!(broken(r"`((?:GET|POST) /api/[^`?]+)", exists), [""; 0]);
}

fn without_a_row<'a>(page: &str, names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let text = Page::read(page).text;
    names.filter(|name| !text.contains(&format!("| `{name}` |"))).collect()
}

#[test]
fn every_refusal_has_its_entry() {
    assert_eq!(without_a_row("docs/refusals.md", Refusal::VARIANTS.iter().copied()), [""; 0]);
}

#[tokio::test]
async fn every_tool_of_our_own_has_its_entry() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let tools = world.alice().await.1.tools().await;

    let names = tools.iter().map(|tool| tool["name"].as_str().unwrap());
    assert!(names.clone().any(|name| name == "prepare_call"));
    assert_eq!(without_a_row("docs/agents.md", names), [""; 0]);
}

//! `countersign check --call`: what the file asks of one call, and which of its lines say so.

use std::{borrow::Cow, collections::BTreeSet};

use anyhow::{Context, anyhow};
use countersign_aggregates::{
    Id, Mode, Requirement, Run, StepUpLevel,
    policy::{Caller, DraftMethod, Policy},
    scopes::Scopes,
};
use serde_json::Value;

use crate::{
    cli::say,
    config::{Config, line_of, yaml::Node},
    gateway::{Action, Catalog, strict_json},
};

#[derive(clap::Args)]
pub struct Args {
    /// Say which rules apply to this tool, or UPSTREAM:ACTION. It is not called
    #[arg(long, value_name = "TOOL")]
    pub call: Option<String>,
    /// The call's arguments
    #[arg(long, value_name = "JSON", default_value = "{}", requires = "call")]
    arguments: String,
    /// The caller's name, for rules that read it
    #[arg(long, value_name = "NAME", requires = "call")]
    user: Option<String>,
    /// The caller's client, for rules that read it
    #[arg(long, value_name = "NAME", requires = "call")]
    client: Option<String>,
    /// The caller's scopes [default: those that the call needs]
    #[arg(long, value_name = "A,B", value_delimiter = ',', requires = "call")]
    scopes: Option<Vec<String>>,
}

pub fn explain(config: &Config, catalog: &Catalog, tool: &str, given: &Args) -> anyhow::Result<()> {
    let action = match tool.split_once(':') {
        Some((upstream, name)) => catalog.get(upstream, name),
        None => catalog.tools.get(tool),
    };
    let action = action.with_context(|| format!("`{tool}` does not exist, or is not published"))?;
    let terms = &action.terms;
    let arguments = strict_json::parse(given.arguments.as_bytes())
        .map_err(|error| anyhow!("--arguments is not a JSON object: {error}"))?;
    let arguments = action.checked(Cow::Owned(arguments)).context("the call would be refused")?;
    let scopes = given.scopes.as_ref().map_or(terms.scopes.clone(), |it| it.iter().collect());
    let caller = Caller {
        name: given.user.as_deref().unwrap_or_default(),
        client: given.client.as_deref().unwrap_or_default(),
        scopes: &scopes,
    };
    say(format_args!("\n{} of {} is a {}.", action.name, action.upstream, terms.effect))?;
    say_rules(config, &catalog.policy, action, &arguments, &caller)?;

    let weigh = || {
        Scopes::require(&[&scopes], &terms.scopes)?;
        if action.is_read() {
            return terms.permit(&arguments).map(|()| None);
        }
        terms.operation_id(&arguments)?;
        terms.requirement(&arguments, &caller).map(Some)
    };
    match weigh().context("the call would be refused")? {
        Some(requirement) => say_requirement(&catalog.policy, action, &requirement)?,
        None => say(format_args!("It goes through at once, for a caller with {}.", terms.scopes))?,
    }
    say("This is what the file says. What was set on the policy page is not counted.")
}

fn say_rules(
    config: &Config,
    policy: &Policy,
    action: &Action,
    arguments: &Value,
    caller: &Caller,
) -> anyhow::Result<()> {
    let (id, root) = (&action.upstream, Node::parse(&std::fs::read_to_string(&config.path)?)?);
    let backend = config.backends.iter().position(|it| it.id == *id);
    let project = config.projects.iter().position(|it| it.repository == *id).unwrap_or_default();
    let at = backend.map_or(format!("projects/{project}"), |it| format!("backends/{it}"));
    let cite =
        |path: &str, what: &str| say(format_args!("  line {}: {what}", line_of(&root, path)));
    let upstream = policy.upstreams.get(id).context("its upstream is not in the file")?;

    let rules = upstream.tool_rules.iter().enumerate();
    let rules: Vec<_> = rules.filter(|(_, rule)| rule.pattern.matches_name(&action.name)).collect();
    for (position, rule) in &rules {
        let at = format!("{at}/tool_rules/{position}");
        cite(&at, &format!("the rule for `{}` matches its name", rule.pattern.as_str()))?;
        for (position, risk) in rule.approval.iter().flat_map(|it| &it.risk_rules).enumerate() {
            let verdict = match risk.applies(arguments, caller) {
                true => "this risk rule applies: the call meets its conditions, or may",
                false => "this risk rule does not apply",
            };
            cite(&format!("{at}/approval/risk_rules/{position}"), verdict)?;
        }
    }
    for class in &action.terms.classes {
        let local = upstream.classes.get(class).map(|mode| (&*at, mode));
        if let Some((at, mode)) = local.or(policy.classes.get(class).map(|mode| ("policy", mode))) {
            cite(&format!("{at}/classes/{class}"), &format!("its class, {class}, is `{mode}`"))?;
        }
    }
    match (action.kind.claim(), upstream.trusted) {
        (Some(_), true) => say("  The upstream says that it needs no review, and is trusted.")?,
        (Some(_), false) => {
            say("  The upstream says that it needs no review, but is not trusted.")?
        }
        (None, _) => {}
    }
    if rules.is_empty() && !action.is_read() {
        say("  No rule matches its name, and whatever is unclassified is a write.")?;
    }
    Ok(())
}

fn say_requirement(policy: &Policy, action: &Action, it: &Requirement) -> anyhow::Result<()> {
    let names = |people: &BTreeSet<Id>| {
        let named = policy.subjects.iter().filter(|(_, subject)| people.contains(subject));
        named.map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(", ")
    };
    let draft = match &action.terms.draft {
        Some(DraftMethod::Preview { tool, .. }) => format!("a preview by {tool}"),
        Some(DraftMethod::ReadBefore(read)) => format!("a read by {}", read.tool),
        Some(DraftMethod::DryRun(_)) => "a dry run".into(),
        None if action.has_draft() => "the draft contract".into(),
        None => "none".into(),
    };
    let mut rows = vec![
        ("Mode", it.mode.to_string()),
        ("Scopes", it.requester_scopes.to_string()),
        ("Draft", draft),
    ];
    if it.mode == Mode::Approve {
        let anyone = format!("anyone with {}", it.reviewer_scopes);
        let barred = if it.bars_requester() { ", but not the requester" } else { "" };
        let step_up = match it.step_up {
            StepUpLevel::None => "none",
            StepUpLevel::Any => "any kind",
            StepUpLevel::Passkey => "a passkey",
        };
        let sent =
            if it.run == Run::OnResume { "when the agent resumes it" } else { "on approval" };
        rows.push(("Approvals", format!("{} within {}", it.votes_needed(), it.pending_ttl)));
        rows.push(("Reviewers", it.eligible.as_ref().map_or(anyone, names) + barred));
        rows.extend(it.one_from_each.iter().map(|group| ("One from", names(group))));
        rows.push(("Step-up", step_up.into()));
        rows.push(("Sent", format!("{sent}, within {}", it.execution_ttl)));
    }
    rows.iter().try_for_each(|(label, value)| say(format_args!("{label:10} {value}")))
}

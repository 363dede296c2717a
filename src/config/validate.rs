//! What is wrong with a file whose every key is known and well typed.

use std::collections::{BTreeMap, BTreeSet};

use countersign_aggregates::{
    Mode, Period,
    control::OWN_UPSTREAM,
    policy::{Approval, Effect, HIGH_IMPACT, ResourceRule, ToolRule},
    scopes::Scopes,
};

use super::{
    Backend, Config, Project,
    yaml::{Kind, Node, YamlError},
};

pub const TIMEOUT_MAX: Period = Period::minutes(10);

/// A path of keys and list positions joined by `/`, and what is wrong there.
type Check = Result<(), (String, String)>;
type Groups = BTreeMap<String, Vec<String>>;

fn require(holds: bool, at: impl Into<String>, message: impl Into<String>) -> Check {
    if holds { Ok(()) } else { Err((at.into(), message.into())) }
}

pub fn all(config: &Config, text: &str) -> Result<(), YamlError> {
    check(config).map_err(|(path, message)| {
        let line = Node::parse(text).ok().map(|root| line_of(&root, &path));
        YamlError { line, message }
    })
}

/// The line of a path of keys and positions joined by `/`, or of as much of it as is there.
pub fn line_of(node: &Node, path: &str) -> u64 {
    let (step, rest) = path.split_once('/').unwrap_or((path, ""));
    let next = match &node.kind {
        Kind::Map(entries) => entries.iter().find(|(key, _)| key == step).map(|(_, node)| node),
        Kind::List(items) => step.parse().ok().and_then(|position: usize| items.get(position)),
        Kind::Scalar(_) => None,
    };
    next.map_or(node.line, |next| line_of(next, rest))
}

fn check(config: &Config) -> Check {
    let bare = config.public_url.as_ref().is_none_or(|url| {
        ["http", "https"].contains(&url.scheme()) && url.as_str() == config.origin() + "/"
    });
    require(
        bare,
        "public_url",
        "public_url is a scheme and a host, such as https://approve.example.com",
    )?;
    let approvals = &config.admin.approvals;
    for (at, scopes) in [
        ("admin", &config.admin.required_scopes),
        ("admin/approvals", &approvals.required_scopes),
        ("admin/approvals/policy_changes", &approvals.policy_changes.required_scopes),
    ] {
        let at = format!("{at}/required_scopes");
        require(!scopes.0.is_empty(), &at, "required_scopes is empty, which would admit everyone")?;
        check_scopes(scopes, &at)?;
    }
    let retained = Period::hours(24)..=Period::hours(365 * 24);
    let retention_fits = approvals.retention.is_none_or(|period| retained.contains(&period));
    require(retention_fits, "admin/approvals/retention", "retention is between 1 and 365 days")?;
    check_classes(&config.policy.classes, "policy")?;

    let mut ids = BTreeSet::from([OWN_UPSTREAM]);
    for (position, backend) in config.backends.iter().enumerate() {
        let at = format!("backends/{position}");
        require(ids.insert(&backend.id), &at, format!("the id `{}` is taken", backend.id))?;
        check_backend(backend, &at)?;
        check_rules(&approvals.groups, &backend.tool_rules, &at)?;
    }
    let mut databases = BTreeSet::new();
    for (position, project) in config.projects.iter().enumerate() {
        let at = format!("projects/{position}");
        let name = &project.repository;
        require(ids.insert(name), &at, format!("the name `{name}` is taken"))?;
        for name in project.databases.keys() {
            let message = format!("another project has a database named `{name}`");
            require(databases.insert(name), format!("{at}/databases/{name}"), message)?;
        }
        check_project(project, &at)?;
        check_rules(&approvals.groups, &project.tool_rules, &at)?;
    }
    Ok(())
}

fn is_name(name: &str, punctuation: &[u8]) -> bool {
    (1..=100).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || punctuation.contains(&byte))
}

fn check_scopes(scopes: &Scopes, at: &str) -> Check {
    scopes.validate().map_err(|refusal| (at.to_owned(), refusal.to_string()))
}

fn check_timeout(timeout: Period, at: String) -> Check {
    require(
        (Period(1)..=TIMEOUT_MAX).contains(&timeout),
        at,
        "timeout is above zero and at most 10m",
    )
}

fn check_classes(classes: &BTreeMap<String, Mode>, at: &str) -> Check {
    let reviewed = classes.get(HIGH_IMPACT).is_none_or(|mode| *mode >= Mode::Approve);
    require(reviewed, format!("{at}/classes/{HIGH_IMPACT}"), "high_impact is `approve` or `off`")
}

fn check_backend(backend: &Backend, at: &str) -> Check {
    require(
        is_name(&backend.id, b"_-"),
        format!("{at}/id"),
        "an id is letters, digits, `_` and `-`",
    )?;
    match (&backend.command, &backend.url) {
        (Some(command), None) => {
            require(!command.is_empty(), format!("{at}/command"), "command is empty")?;
            let fits = backend.headers.is_empty() && backend.ca_file.is_none();
            require(fits, at, "headers and ca_file go with url, not with command")?;
        }
        (None, Some(_)) => {
            let fits = backend.env.is_empty() && backend.cwd.is_none();
            require(fits, at, "env and cwd go with command, not with url")?;
        }
        _ => require(false, at, "give a backend either command or url")?,
    }
    check_timeout(backend.timeout, format!("{at}/timeout"))?;
    check_classes(&backend.classes, at)
}

fn check_project(project: &Project, at: &str) -> Check {
    let message = "a repository is letters, digits, `_`, `-`, `.` and `/`";
    require(is_name(&project.repository, b"_-./"), format!("{at}/repository"), message)?;
    require(project.poll >= Period::seconds(1), format!("{at}/poll"), "poll is at least 1s")?;
    check_timeout(project.queries.timeout, format!("{at}/queries/timeout"))?;
    project
        .api
        .iter()
        .try_for_each(|api| check_timeout(api.timeout, format!("{at}/api/timeout")))?;
    check_classes(&project.classes, at)
}

/// What is wrong with a rule from elsewhere than the file, given the file's groups of reviewers.
pub fn check_rule(groups: &Groups, rule: &ToolRule) -> Result<(), String> {
    check_rules(groups, std::slice::from_ref(rule), "").map_err(|(_, message)| message)
}

fn check_rules(groups: &Groups, rules: &[ToolRule], at: &str) -> Check {
    for (position, rule) in rules.iter().enumerate() {
        let at = format!("{at}/tool_rules/{position}");
        let both = rule.effect == Some(Effect::Read) && rule.makes_a_write();
        require(!both, &at, "a read has no approval, class or mode (other than `off`)")?;
        let named = rule.class.as_ref().is_none_or(|class| is_name(class, b"_-"));
        require(named, format!("{at}/class"), "a class is letters, digits, `_` and `-`")?;
        let waived = rule.class.as_deref() == Some(HIGH_IMPACT)
            && rule.mode.is_some_and(|it| it < Mode::Approve);
        require(!waived, format!("{at}/mode"), "high_impact is `approve` or `off`")?;
        check_scopes(&rule.required_scopes.iter().collect(), &format!("{at}/required_scopes"))?;
        check_resources(&rule.resource_rules, &format!("{at}/resource_rules"))?;
        for group in rule.groups() {
            let members = groups.get(group);
            let message = format!("admin.approvals.groups has no members for `{group}`");
            require(members.is_some_and(|it| !it.is_empty()), format!("{at}/approval"), message)?;
        }
        rule.approval.iter().try_for_each(|it| check_approval(it, &format!("{at}/approval")))?;
    }
    Ok(())
}

fn check_approval(approval: &Approval, at: &str) -> Check {
    approval.draft_method().map_err(|message| (at.to_owned(), message))?;
    let refusal = approval.stale_status.is_none_or(|status| (400..500).contains(&status));
    require(refusal, format!("{at}/stale_status"), "stale_status is a 4xx status")?;
    let anyone = approval.approvers.as_ref().is_none_or(|grants| !grants.is_empty());
    require(
        anyone,
        format!("{at}/approvers"),
        "approvers is empty; leave it out to allow every reviewer",
    )?;
    for (position, grant) in approval.approvers.iter().flatten().enumerate() {
        let at = format!("{at}/approvers/{position}");
        require(
            grant.subjects.len() + grant.groups.len() > 0,
            &at,
            "a grant needs subjects or groups",
        )?;
        check_resources(&grant.resources, &format!("{at}/resources"))?;
    }
    for (position, risk) in approval.risk_rules.iter().enumerate() {
        let at = format!("{at}/risk_rules/{position}");
        require(
            risk.when.is_some() || !risk.resources.is_empty(),
            &at,
            "a risk rule needs resources or when",
        )?;
        require(
            risk.mode != Some(Mode::Open),
            format!("{at}/mode"),
            "a risk rule can only tighten",
        )?;
        let reviews = risk.required_approvals.is_some()
            || risk.require_different_reviewer
            || risk.require_step_up
            || risk.require_passkey
            || !risk.one_from_each.is_empty();
        require(
            risk.mode != Some(Mode::Confirm) || !reviews,
            format!("{at}/mode"),
            "`confirm` involves no reviewer, so it cannot ask for a quorum or a step-up",
        )?;
        check_resources(&risk.resources, &format!("{at}/resources"))?;
    }
    Ok(())
}

fn check_resources(rules: &[ResourceRule], at: &str) -> Check {
    rules.iter().enumerate().try_for_each(|(position, rule)| {
        let any = rule.allowed_values.len() + rule.allowed_paths.len() > 0;
        require(any, format!("{at}/{position}"), "give allowed_values or allowed_paths")
    })
}

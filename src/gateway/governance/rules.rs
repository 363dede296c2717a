//! The tool rules that an administrator writes as JSON.

use countersign_aggregates::{
    Refusal, compact_json, ensure,
    policy::{Policy, ToolRule},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    config,
    gateway::{Catalog, catalog::Offered},
};

/// For each upstream.
const RULES_BYTES_MAX: usize = 32 << 10;
/// Any of them may be a pattern to compile, and each action that they match keeps a copy.
const VALUES_MAX: usize = 1000;

#[derive(Serialize)]
pub struct RulesChange {
    pub upstream: String,
    pub before: Value,
    pub after: Value,
    /// Those offered now whose terms would change.
    pub actions: Vec<String>,
}

/// The page's rules for an upstream, without the keys that say nothing.
pub fn written(policy: &Policy, upstream: &str) -> Value {
    fn prune(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(prune),
            Value::Object(fields) => {
                fields.retain(|_, it| ![Value::Null, false.into(), json!([])].contains(it));
                fields.values_mut().for_each(prune);
            }
            _ => {}
        }
    }
    let mut rules = json!(policy.page_rules.get(upstream).map_or(&[][..], Vec::as_slice));
    prune(&mut rules);
    rules
}

pub(super) fn parse(upstream: &str, written: &[Value]) -> Result<Vec<ToolRule>, Refusal> {
    let too_large = Refusal::TooLarge { what: "An upstream's rules", limit: RULES_BYTES_MAX };
    ensure(compact_json(&written).len() <= RULES_BYTES_MAX, too_large)?;
    let too_many = format!("The rules of {upstream} have more than {VALUES_MAX} values.");
    ensure(written.iter().map(count).sum::<usize>() <= VALUES_MAX, Refusal::invalid(too_many))?;
    let numbered = written.iter().enumerate();
    numbered.map(|(at, rule)| parse_one(rule).map_err(|why| flaw(upstream, at, &why))).collect()
}

fn count(value: &Value) -> usize {
    1 + match value {
        Value::Array(items) => items.iter().map(count).sum(),
        Value::Object(fields) => fields.values().map(count).sum(),
        _ => 0,
    }
}

fn parse_one(written: &Value) -> Result<ToolRule, String> {
    // A condition is compiled as it is read, and a deep one overflows the stack. So it is looked
    // for first, and so is a list, which serde would also take for a struct.
    let risks = written["approval"]["risk_rules"].as_array().into_iter().flatten();
    for part in [written, &written["approval"]].into_iter().chain(risks) {
        if part.is_array() {
            return Err("it has a list where an object belongs".into());
        }
        if part["when"].is_string() {
            return Err(only_for_the_file("when"));
        }
    }
    let rule = ToolRule::deserialize(written).map_err(|error| format!("{error:.300}"))?;
    rule.key_only_for_the_file().map_or(Ok(rule), |key| Err(only_for_the_file(key)))
}

fn only_for_the_file(key: &str) -> String {
    match key {
        "mode" => "set its mode in the table of modes".into(),
        key => format!("only the operator's file can set `{key}`"),
    }
}

fn flaw(upstream: &str, position: usize, why: &str) -> Refusal {
    Refusal::invalid(format!("Rule {} of {upstream}: {why}.", position + 1))
}

/// How the upstream's rules differ between two catalogs, unless the new ones cannot take effect.
pub(super) fn compare(
    upstream: &str,
    before: &Catalog,
    after: &Catalog,
    offered: &Offered,
) -> Result<RulesChange, Refusal> {
    let policy = &after.policy;
    for (position, rule) in policy.page_rules.get(upstream).into_iter().flatten().enumerate() {
        config::check_rule(&policy.groups, rule).map_err(|why| flaw(upstream, position, &why))?;
    }
    let mut actions = Vec::new();
    for (name, kind) in offered {
        if let Ok(terms) = policy.terms(upstream, name, kind.claim())
            && terms.is_read_below_floor()
        {
            let what = format!("{name} of {upstream}, as a read,");
            return Err(Refusal::BelowFloor(what, terms.floor.max(policy.floor)));
        }
        let definition = |it: &Catalog| it.get(upstream, name).map(|action| action.definition);
        let key = (upstream.to_owned(), name.clone());
        if let Some(why) = after.problems.get(&key).filter(|_| !before.problems.contains_key(&key))
        {
            return Err(Refusal::invalid(format!(
                "{name} of {upstream} could not be called: {why}."
            )));
        }
        actions.extend((definition(before) != definition(after)).then(|| name.clone()));
    }
    let [before, after] = [before, after].map(|it| written(&it.policy, upstream));
    Ok(RulesChange { upstream: upstream.into(), before, after, actions })
}

//! A CEL expression over a call's arguments and its caller.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use cel::{
    Context, Env, IdedExpr, Program, RuntimeOptions,
    common::ast::{Expr, operators},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};

use super::{Caller, resource::differ_only_by_case};

const ITERATIONS_MAX: u64 = 100_000;
/// A double holds any decimal of this many digits without changing its order among others.
const EXACT_DIGITS: usize = 15;

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    env.set_options(RuntimeOptions::default().with_max_iterations(ITERATIONS_MAX));
    env.into()
});

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Condition {
    source: String,
    program: Arc<Program>,
}

impl TryFrom<String> for Condition {
    type Error = String;

    fn try_from(source: String) -> Result<Self, String> {
        let program = ENV.compile(&source).map_err(|error| error.to_string())?;
        if !["args", "caller"].iter().any(|name| program.references().has_variable(name)) {
            return Err(format!("`{source}` reads neither `args` nor `caller`"));
        }
        Ok(Self { source, program: program.into() })
    }
}

impl From<Condition> for String {
    fn from(condition: Condition) -> Self {
        condition.source
    }
}

impl Condition {
    /// True unless it is plainly false, so a missing or mistyped argument tightens.
    pub(super) fn may_hold(&self, arguments: &Value, caller: &Caller) -> bool {
        let scopes: Vec<_> = caller.scopes.iter().collect();
        let caller = HashMap::<_, cel::Value>::from([
            ("name", caller.name.into()),
            ("client", caller.client.into()),
            ("scopes", scopes.into()),
        ]);
        let mut context = Context::with_env(ENV.clone());
        context.add_variable_from_value("args", to_cel(arguments));
        context.add_variable_from_value("caller", caller);
        self.program.execute(&context) != Ok(cel::Value::Bool(false))
            || compares_unlike_things(self.program.expression(), &context)
    }

    /// A key, at any depth, that differs only by case from a field that this selects.
    pub(super) fn look_alike<'a>(&self, value: &'a Value) -> Option<&'a String> {
        match value {
            Value::Array(items) => items.iter().find_map(|item| self.look_alike(item)),
            Value::Object(object) => object.iter().find_map(|(key, item)| {
                let alike = self.fields().any(|field| differ_only_by_case(key, field));
                alike.then_some(key).or_else(|| self.look_alike(item))
            }),
            _ => None,
        }
    }

    /// The names after a dot, and the quoted ones after a bracket or before `in`.
    fn fields(&self) -> impl Iterator<Item = &str> {
        let ends_a_name = |it: char| !it.is_alphanumeric() && it != '_';
        let dotted =
            self.source.split('.').skip(1).filter_map(move |it| it.split(ends_a_name).next());
        let indexed = self.source.split('[').skip(1).filter_map(|it| it.split(['"', '\'']).nth(1));
        let tested = self
            .source
            .split(" in ")
            .filter_map(|it| it.trim_end().strip_suffix(['"', '\''])?.rsplit(['"', '\'']).next());
        dotted.chain(indexed).chain(tested)
    }
}

/// To CEL, `"true" == true` is plainly false. To a lenient upstream the two are the same.
fn compares_unlike_things(expression: &IdedExpr, context: &Context) -> bool {
    use cel::Value::{Float, Int, List, Null, UInt};
    let Expr::Call(call) = &expression.expr else { return false };
    let unlike = |one: &cel::Value, other: &cel::Value| match (one, other) {
        (Int(_) | UInt(_) | Float(_), Int(_) | UInt(_) | Float(_)) | (_, Null) => false,
        _ => std::mem::discriminant(one) != std::mem::discriminant(other),
    };
    let sides =
        || call.args.iter().map(|side| context.resolve(side)).collect::<Result<Vec<_>, _>>();
    let here = match call.func_name.as_str() {
        operators::EQUALS | operators::NOT_EQUALS => {
            matches!(sides().as_deref(), Ok([one, other]) if unlike(one, other))
        }
        operators::IN => {
            matches!(sides().as_deref(), Ok([one, List(all)]) if all.iter().any(|it| unlike(one, it)))
        }
        _ => false,
    };
    here || call.args.iter().any(|inner| compares_unlike_things(inner, context))
}

fn to_cel(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => cel::Value::Bool(*flag),
        Value::Number(number) => number_to_cel(number),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(to_cel).collect::<Vec<_>>().into(),
        Value::Object(object) => {
            let entries = object.iter().map(|(key, item)| (key.clone(), to_cel(item)));
            entries.collect::<HashMap<_, _>>().into()
        }
    }
}

/// A number that CEL cannot hold becomes null, which no ordering accepts.
fn number_to_cel(number: &Number) -> cel::Value {
    let mantissa = number.as_str().split(['e', 'E']).next().unwrap_or_default();
    let digits = mantissa.trim_matches(['-', '0', '.']).bytes().filter(u8::is_ascii_digit).count();
    let double =
        number.as_f64().filter(|it| digits <= EXACT_DIGITS && (digits == 0 || it.is_normal()));
    let whole = number.as_i64().map(cel::Value::Int).or(number.as_u64().map(cel::Value::UInt));
    whole.or(double.map(cel::Value::Float)).unwrap_or(cel::Value::Null)
}

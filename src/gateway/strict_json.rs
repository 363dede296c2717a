//! Refuses JSON that two parsers could read in two ways.

use std::{borrow::Cow, collections::HashSet, fmt};

use serde::{
    Deserialize,
    de::{self, DeserializeOwned, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor},
};

/// The most that a request to `/mcp` or the API may hold.
pub const BODY_BYTES_MAX: usize = 1 << 20;
/// Well under what any later parser of the same value accepts.
const NESTING_MAX: usize = 64;
/// serde_json takes an object with such a key for one of its own values.
const RESERVED: &str = "$serde_json::private::";

/// The error names the cause, the line and the column.
pub fn check(json: &[u8]) -> serde_json::Result<()> {
    Strict { depth: 0 }.deserialize(&mut serde_json::Deserializer::from_slice(json))
}

pub fn parse<T: DeserializeOwned>(json: &[u8]) -> serde_json::Result<T> {
    check(json)?;
    serde_json::from_slice(json)
}

#[derive(Clone, Copy)]
struct Strict {
    depth: usize,
}

#[derive(Deserialize)]
#[serde(transparent)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

impl Strict {
    fn deeper<E: de::Error>(self) -> Result<Self, E> {
        let inner = Self { depth: self.depth + 1 };
        (self.depth < NESTING_MAX)
            .then_some(inner)
            .ok_or_else(|| E::custom("nesting deeper than 64"))
    }
}

impl<'de> DeserializeSeed<'de> for Strict {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! accept {
    ($($method:ident($($value:ty)?)),*) => {$(
        fn $method<E>(self $(, _: $value)?) -> Result<(), E> {
            Ok(())
        }
    )*};
}

impl<'de> Visitor<'de> for Strict {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    accept!(
        visit_unit(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let inner = self.deeper()?;
        while items.next_element_seed(inner)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let mut seen = HashSet::new();
        while let Some(Key(key)) = entries.next_key()? {
            if key.starts_with(RESERVED) {
                entries.next_value_seed(ParsersOwn)?;
                continue;
            }
            if let Some(key) = seen.replace(key) {
                return Err(de::Error::custom(format!("duplicate key {key:.100?}")));
            }
            entries.next_value_seed(self.deeper()?)?;
        }
        Ok(())
    }
}

/// An exact number reaches a visitor as a reserved key with an owned string, which text from the
/// input never is.
struct ParsersOwn;

impl<'de> DeserializeSeed<'de> for ParsersOwn {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl Visitor<'_> for ParsersOwn {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "no key that begins with {RESERVED}")
    }

    accept!(visit_string(String));

    fn visit_str<E: de::Error>(self, _: &str) -> Result<(), E> {
        Err(E::custom(format!("a key that begins with {RESERVED}")))
    }
}

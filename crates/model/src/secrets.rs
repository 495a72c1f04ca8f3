//! Secrets: variables whose values can be written and never read back.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::{Detail, Error, quoted};
use crate::{EnvChanges, EnvVars};

/// Bytes. Hiding a shorter text would garble a log, and show what that text is.
const MIN_HIDDEN: usize = 4;

/// Secrets with their values. It cannot be serialized, and `Debug` shows only the names.
#[derive(Clone, Debug, Default)]
pub struct Secrets(EnvVars);

impl Secrets {
    /// Those of `env` that have these names.
    pub fn among(env: &EnvVars, names: &BTreeSet<String>) -> Self {
        Self(env.filtered(|name| names.contains(name)))
    }

    pub fn only(&self, names: &BTreeSet<String>) -> Self {
        Self::among(&self.0, names)
    }

    pub fn as_map(&self) -> &BTreeMap<String, String> {
        self.0.as_map()
    }

    /// Each line of each value, since logs come a line at a time. The longest is first, since it may contain another.
    pub fn hidden_texts(&self) -> Vec<&str> {
        let lines = self.as_map().values().flat_map(|value| value.lines()).map(str::trim);
        let mut texts: Vec<_> = lines.filter(|line| line.len() >= MIN_HIDDEN).collect();
        texts.sort_by_key(|text| Reverse(text.len()));
        texts
    }

    /// The text with `***` for each value.
    pub fn hide(&self, text: &str) -> String {
        self.hidden_texts().into_iter().fold(text.into(), |text: String, hidden| text.replace(hidden, "***"))
    }

    pub fn hide_in(&self, mut error: Error) -> Error {
        error.message = self.hide(&error.message);
        if let Some(Detail::Log(log)) = &mut error.detail {
            *log = self.hide(log);
        }
        error
    }
}

/// A request's `secrets`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, try_from = "Value")]
pub enum SecretChanges {
    Merge(EnvChanges),
    /// The names that a read gave, sent back.
    Unchanged(BTreeSet<String>),
}

impl TryFrom<BTreeMap<String, Option<String>>> for SecretChanges {
    type Error = Error;

    fn try_from(secrets: BTreeMap<String, Option<String>>) -> Result<Self, Error> {
        // The error for a bad name quotes it, and here the value would be in it.
        if secrets.keys().any(|name| name.contains('=')) {
            return Err(Error::invalid(r#"a secret's name has "="; send {"NAME": "value"}"#));
        }
        Ok(Self::Merge(EnvChanges::try_from(secrets)?.merging()))
    }
}

/// Serde's own errors would quote a value.
impl TryFrom<Value> for SecretChanges {
    type Error = Error;

    fn try_from(sent: Value) -> Result<Self, Error> {
        let Value::Object(fields) = sent else {
            let expected = r#"expected an object, such as {"NAME": "value"}"#;
            return serde_json::from_value(sent).map(Self::Unchanged).map_err(|_| Error::invalid(expected));
        };
        let secrets = serde_json::from_value::<BTreeMap<String, Option<String>>>(Value::Object(fields));
        secrets.map_err(|_| Error::invalid("each value must be a string, or null to remove the secret"))?.try_into()
    }
}

impl SecretChanges {
    /// Whether the function has a secret afterwards, whatever it had before.
    pub fn sets_any(&self) -> bool {
        match self {
            Self::Merge(changes) => changes.sets_any(),
            Self::Unchanged(names) => !names.is_empty(),
        }
    }

    pub fn apply(&self, current: Secrets) -> Result<Secrets, Error> {
        match self {
            Self::Merge(changes) => changes.apply(current.0).map(Secrets),
            Self::Unchanged(names) if names.iter().eq(current.as_map().keys()) => Ok(current),
            Self::Unchanged(_) => Err(Error::invalid(
                r#"secrets is a list of names that differs from the function's; set one with {"NAME": "value"}, and remove one with {"NAME": null}"#,
            )),
        }
    }
}

impl EnvVars {
    /// What a process gets. Fails if a name is in both, or if together they are over the limit.
    pub fn with_secrets(&self, secrets: &Secrets) -> Result<Self, Error> {
        let mut all = self.as_map().clone();
        if let Some(name) = secrets.as_map().keys().find(|name| all.contains_key(*name)) {
            return Err(Error::invalid(format!(
                "{} cannot be both a variable and a secret; remove one of them, which the same request may do",
                quoted(name)
            )));
        }
        all.extend(secrets.as_map().clone());
        all.try_into()
    }
}

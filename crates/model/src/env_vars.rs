//! A function's environment variables.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use crate::error::{Error, quoted, size};
use crate::name::is_identifier;

const MAX_BYTES: usize = 64 * 1024;

/// The values may be secrets, so `Debug` shows only the names.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(try_from = "BTreeMap<String, String>")]
pub struct EnvVars(BTreeMap<String, String>);

impl EnvVars {
    pub fn as_map(&self) -> &BTreeMap<String, String> {
        &self.0
    }

    pub fn filtered(&self, keep: impl Fn(&str) -> bool) -> Self {
        Self(self.0.iter().filter(|(name, _)| keep(name)).map(|(name, value)| (name.clone(), value.clone())).collect())
    }
}

impl TryFrom<BTreeMap<String, String>> for EnvVars {
    type Error = Error;

    fn try_from(vars: BTreeMap<String, String>) -> Result<Self, Error> {
        for (name, value) in &vars {
            if !is_identifier(name) {
                return Err(Error::invalid(format!(
                    "the variable name {} must be letters, digits and \"_\", with no digit first",
                    quoted(name)
                )));
            }
            if value.contains('\0') {
                return Err(Error::invalid(format!("the value of {} has a NUL character", quoted(name))));
            }
        }
        if vars.iter().map(|(name, value)| name.len() + value.len() + 2).sum::<usize>() > MAX_BYTES {
            let limit = size(MAX_BYTES as u64);
            return Err(Error::invalid(format!("the variables and secrets are over {limit} in all")));
        }
        Ok(Self(vars))
    }
}

impl fmt::Debug for EnvVars {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

/// The variables that a request sets, and as `null` those that it removes. As parsed, they replace all others.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "BTreeMap<String, Option<String>>", into = "BTreeMap<String, Option<String>>")]
pub struct EnvChanges {
    set: EnvVars,
    removed: Vec<String>,
    keeps_others: bool,
}

impl TryFrom<BTreeMap<String, Option<String>>> for EnvChanges {
    type Error = Error;

    fn try_from(vars: BTreeMap<String, Option<String>>) -> Result<Self, Error> {
        let removed = vars.iter().filter(|(_, value)| value.is_none()).map(|(name, _)| name.clone()).collect();
        let set: BTreeMap<_, _> = vars.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
        Ok(Self { set: set.try_into()?, removed, keeps_others: false })
    }
}

impl From<EnvChanges> for BTreeMap<String, Option<String>> {
    fn from(EnvChanges { set, removed, .. }: EnvChanges) -> Self {
        let set = set.0.into_iter().map(|(name, value)| (name, Some(value)));
        set.chain(removed.into_iter().map(|name| (name, None))).collect()
    }
}

impl EnvChanges {
    /// The same changes, keeping the variables that they do not name.
    pub fn merging(self) -> Self {
        Self { keeps_others: true, ..self }
    }

    pub fn sets_any(&self) -> bool {
        !self.set.0.is_empty()
    }

    /// Fails if the result is over the limit.
    pub fn apply(&self, current: EnvVars) -> Result<EnvVars, Error> {
        let mut vars = if self.keeps_others { current.0 } else { BTreeMap::new() };
        for name in &self.removed {
            vars.remove(name);
        }
        vars.extend(self.set.0.clone());
        vars.try_into()
    }
}

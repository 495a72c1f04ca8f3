//! A function's environment variables.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use crate::error::{Error, quoted, size};

const MAX_BYTES: usize = 64 * 1024;

/// The values may be secrets, so `Debug` shows only the names.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(try_from = "BTreeMap<String, String>")]
pub struct EnvVars(pub(crate) BTreeMap<String, String>);

impl TryFrom<BTreeMap<String, String>> for EnvVars {
    type Error = Error;

    fn try_from(vars: BTreeMap<String, String>) -> Result<Self, Error> {
        for (name, value) in &vars {
            if !super::is_identifier(name) {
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
            return Err(Error::invalid(format!("the variables are over {} in all", size(MAX_BYTES as u64))));
        }
        Ok(Self(vars))
    }
}

impl fmt::Debug for EnvVars {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

//! A function's variables, as they are returned.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::EnvVars;

/// Each value is `null` for a key without the scope `deploy`.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Variables(BTreeMap<String, Option<String>>);

impl Variables {
    pub fn new(variables: &EnvVars, with_values: bool) -> Self {
        Self(
            variables.as_map().iter().map(|(name, value)| (name.clone(), with_values.then(|| value.clone()))).collect(),
        )
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// `None` if they were withheld.
    pub fn values(&self) -> Option<BTreeMap<String, String>> {
        self.0.iter().map(|(name, value)| Some((name.clone(), value.clone()?))).collect()
    }
}

//! The body of a request that changes a function and its route.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::{Value, json};

use crate::model::{EnvChanges, FunctionChanges};

/// What is `None` stays as it is.
#[derive(Clone, Default, PartialEq, Serialize)]
pub struct Changes {
    #[serde(flatten)]
    pub function: FunctionChanges,
    pub route: Option<String>,
    pub methods: Option<Vec<String>>,
}

impl Changes {
    pub fn to_json(&self) -> Value {
        let Value::Object(mut fields) = json!(self) else { unreachable!("a struct is an object") };
        fields.retain(|_, value| !value.is_null());
        fields.into()
    }
}

/// `None` if no variable changes. A variable whose value is `None` is removed.
pub fn env_changes(variables: BTreeMap<String, Option<String>>) -> Result<Option<EnvChanges>> {
    (!variables.is_empty()).then(|| EnvChanges::try_from(variables)).transpose().context("env_vars")
}

//! The body of a request that changes a function and its route.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::{Value, json};

use crate::model::{EnvChanges, FunctionChanges, SecretChanges};
use crate::wire::FunctionDetail;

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

    /// The settings and variables that change, by name alone, since values may be secrets.
    pub fn names(&self) -> Vec<String> {
        let body = self.to_json();
        let variables = body["env_vars"].as_object().into_iter().flatten().map(|(name, _)| format!("variable {name}"));
        let settings = body.as_object().into_iter().flatten().map(|(field, _)| field.clone());
        settings.filter(|field| field != "env_vars").chain(variables).collect()
    }
}

/// `None` if no variable changes. A variable whose value is `None` is removed.
pub fn env_changes(variables: BTreeMap<String, Option<String>>) -> Result<Option<EnvChanges>> {
    (!variables.is_empty()).then(|| EnvChanges::try_from(variables)).transpose().context("env_vars")
}

/// The same for secrets.
pub fn secret_changes(secrets: BTreeMap<String, Option<String>>) -> Result<Option<SecretChanges>> {
    (!secrets.is_empty()).then(|| SecretChanges::try_from(secrets)).transpose().context("secrets")
}

/// What turns the variables that are `present` into those that are `wanted`.
pub fn variable_changes(
    wanted: &BTreeMap<String, String>,
    present: &BTreeMap<String, String>,
) -> Result<Option<EnvChanges>> {
    let differing = wanted.keys().chain(present.keys()).filter(|name| wanted.get(*name) != present.get(*name));
    env_changes(differing.map(|name| (name.clone(), wanted.get(name).cloned())).collect())
}

pub fn variables_of(function: &FunctionDetail) -> Result<BTreeMap<String, String>> {
    function.env_vars.values().context("the values of its variables are shown only to a key with the scope deploy")
}

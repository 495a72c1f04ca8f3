//! What calls a function: a route or a schedule.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Extra, Status};

/// A route. Fission's routes are global: nothing ties one to its namespace.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "fission.io", version = "v1", kind = "HTTPTrigger", namespaced)]
#[kube(status = "Status", derive = "Default", derive = "PartialEq")]
#[serde(default)]
pub struct HTTPTriggerSpec {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub host: String,
    /// A whole path. Written even when empty, because Fission's validation rules read it unguarded.
    pub relativeurl: String,
    /// A path and all below it; wins over `relativeurl`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prefix: Option<String>,
    #[serde(deserialize_with = "crate::shared::null_as_empty", skip_serializing_if = "Vec::is_empty")]
    pub methods: Vec<String>,
    /// The older form of `methods`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub method: String,
    pub functionref: FunctionRef,
    #[serde(flatten)]
    pub extra: Extra,
}

/// A schedule.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "fission.io", version = "v1", kind = "TimeTrigger", namespaced)]
#[kube(status = "Status", derive = "Default", derive = "PartialEq")]
#[serde(default)]
pub struct TimeTriggerSpec {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub cron: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub method: String,
    /// Appended to the function's path unchecked.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub subpath: String,
    pub functionref: FunctionRef,
    #[serde(flatten)]
    pub extra: Extra,
}

/// A function in the trigger's namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct FunctionRef {
    #[serde(rename = "type", skip_serializing_if = "String::is_empty")]
    pub kind: String,
    pub name: String,
    #[serde(flatten)]
    pub extra: Extra,
}

impl FunctionRef {
    pub fn named(name: &str) -> Self {
        Self { kind: "name".into(), name: name.into(), extra: Extra::new() }
    }
}

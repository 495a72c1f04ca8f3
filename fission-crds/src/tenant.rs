//! A namespace that Fission serves.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Extra, Status};

/// Served once its `Ready` condition is true.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "fission.io", version = "v1", kind = "FissionTenant")]
#[kube(status = "Status", derive = "Default", derive = "PartialEq")]
#[serde(default)]
pub struct FissionTenantSpec {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    #[serde(flatten)]
    pub extra: Extra,
}

//! The images and the pod pool of one language.

use k8s_openapi::api::core::v1::ResourceRequirements;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Extra, Status};

/// A language's runtime, and its builder if it has one.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "fission.io", version = "v1", kind = "Environment", namespaced)]
#[kube(status = "Status", derive = "Default", derive = "PartialEq")]
#[serde(default)]
pub struct EnvironmentSpec {
    /// Below 3, `poolsize` is ignored.
    pub version: i32,
    pub runtime: Runtime,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub builder: Option<Builder>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub poolsize: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<ResourceRequirements>,
    /// Seconds; absent, pods die at once.
    #[serde(rename = "terminationGracePeriod", skip_serializing_if = "Option::is_none")]
    pub termination_grace_period: Option<i64>,
    #[serde(flatten)]
    pub extra: Extra,
}

/// The container that runs functions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Runtime {
    pub image: String,
    #[serde(flatten)]
    pub extra: Extra,
}

/// The container that turns a source archive into a deployment archive.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Builder {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub image: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub command: String,
    #[serde(flatten)]
    pub extra: Extra,
}

//! A Package, an Environment and how to call them.

use k8s_openapi::api::core::v1::ResourceRequirements;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Extra, Reference, Status};

/// Any change to it restarts the function's pods.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "fission.io", version = "v1", kind = "Function", namespaced)]
#[kube(status = "Status", derive = "Default", derive = "PartialEq")]
#[serde(default)]
pub struct FunctionSpec {
    pub environment: Reference,
    pub package: FunctionPackage,
    /// Each appears as files under `/secrets/<namespace>/<name>/`.
    #[serde(deserialize_with = "crate::shared::null_as_empty", skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<Reference>,
    /// Has no effect under the `poolmgr` executor.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<ResourceRequirements>,
    #[serde(rename = "InvokeStrategy")]
    pub invoke_strategy: InvokeStrategy,
    /// Seconds.
    #[serde(rename = "functionTimeout", skip_serializing_if = "Option::is_none")]
    pub function_timeout: Option<u32>,
    /// The most pods that the function may take.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub concurrency: Option<u32>,
    #[serde(rename = "requestsPerPod", skip_serializing_if = "Option::is_none")]
    pub requests_per_pod: Option<u32>,
    /// From v1.27. With it, the router holds a pod's slot until the answer has ended, and ignores `functionTimeout`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub streaming: Option<Streaming>,
    #[serde(flatten)]
    pub extra: Extra,
}

/// The router's limits for a function that streams.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Streaming {
    /// It also bounds the wait for a pod.
    #[serde(rename = "idleTimeoutSeconds", skip_serializing_if = "Option::is_none")]
    pub idle_timeout_seconds: Option<u32>,
    #[serde(flatten)]
    pub extra: Extra,
}

/// The code, and the entrypoint within it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct FunctionPackage {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub packageref: Option<PackageRef>,
    #[serde(rename = "functionName", skip_serializing_if = "String::is_empty")]
    pub function_name: String,
    #[serde(flatten)]
    pub extra: Extra,
}

/// A Package; a new `resourceversion` only serves to restart the pods.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PackageRef {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub resourceversion: String,
}

/// How pods are found for calls.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct InvokeStrategy {
    #[serde(rename = "StrategyType", skip_serializing_if = "String::is_empty")]
    pub strategy_type: String,
    #[serde(rename = "ExecutionStrategy")]
    pub execution_strategy: ExecutionStrategy,
    #[serde(flatten)]
    pub extra: Extra,
}

/// The executor and its bounds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ExecutionStrategy {
    /// `poolmgr`, `newdeploy` or `container`.
    #[serde(rename = "ExecutorType", skip_serializing_if = "String::is_empty")]
    pub executor_type: String,
    #[serde(rename = "MinScale", skip_serializing_if = "Option::is_none")]
    pub min_scale: Option<u32>,
    #[serde(rename = "MaxScale", skip_serializing_if = "Option::is_none")]
    pub max_scale: Option<u32>,
    #[serde(rename = "SpecializationTimeout", skip_serializing_if = "Option::is_none")]
    pub specialization_timeout: Option<u32>,
    #[serde(flatten)]
    pub extra: Extra,
}

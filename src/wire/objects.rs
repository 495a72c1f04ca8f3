//! The main fields of the Kubernetes objects that the console API returns whole. They serve the OpenAPI document alone.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::Serialize;
use utoipa::ToSchema;

/// Fission's `Function`. It has more fields than these.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct FunctionObject {
    api_version: String,
    kind: String,
    metadata: ObjectMeta,
    spec: FunctionSpec,
}

/// Fission's `TimeTrigger`. It has more fields than these.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct TimeTriggerObject {
    api_version: String,
    kind: String,
    metadata: ObjectMeta,
    spec: TimeTriggerSpec,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct ObjectMeta {
    name: String,
    namespace: String,
    uid: Option<String>,
    resource_version: Option<String>,
    creation_timestamp: Option<DateTime<Utc>>,
    labels: Option<BTreeMap<String, String>>,
    annotations: Option<BTreeMap<String, String>>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct FunctionSpec {
    environment: ObjectReference,
    package: FunctionPackage,
    /// Seconds.
    function_timeout: Option<u32>,
    concurrency: Option<u32>,
    requests_per_pod: Option<u32>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct FunctionPackage {
    packageref: Option<ObjectReference>,
    /// The entrypoint.
    function_name: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct TimeTriggerSpec {
    cron: Option<String>,
    method: Option<String>,
    subpath: Option<String>,
    functionref: ObjectReference,
}

#[derive(Serialize, ToSchema)]
struct ObjectReference {
    name: Option<String>,
    namespace: Option<String>,
}

//! A function's code.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Extra, Reference};

/// The most bytes that Fission accepts in [`Archive::literal`], once decoded.
pub const LITERAL_LIMIT: u64 = 256 * 1024;

/// Code as it runs (`deployment`) and, where a build lies between, as it was written (`source`).
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "fission.io", version = "v1", kind = "Package", namespaced)]
#[kube(status = "PackageStatus", derive = "Default", derive = "PartialEq")]
#[serde(default)]
pub struct PackageSpec {
    pub environment: Reference,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Archive>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deployment: Option<Archive>,
    #[serde(flatten)]
    pub extra: Extra,
}

/// A zip or a single file, inline or in a storage service.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Archive {
    /// `literal` or `url`.
    #[serde(rename = "type", skip_serializing_if = "String::is_empty")]
    pub kind: String,
    /// Base64.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub literal: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub url: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checksum: Option<Checksum>,
    #[serde(flatten)]
    pub extra: Extra,
}

impl Archive {
    /// Fission writes an absent archive as one with no content.
    pub fn is_empty(&self) -> bool {
        self.literal.is_empty() && self.url.is_empty()
    }
}

/// Verified by Fission for `url` archives.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Checksum {
    #[serde(rename = "type", skip_serializing_if = "String::is_empty")]
    pub kind: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub sum: String,
}

/// How far the build has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PackageStatus {
    /// `pending`, `running`, `succeeded`, `failed`, or `none` when there is nothing to build.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub buildstatus: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub buildlog: String,
    #[serde(flatten)]
    pub extra: Extra,
}

//! A version of a function's code.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::{HandlerStyle, Packaging};
use crate::records::VersionStatus;

/// On an image's archive: the digest of its manifest.
pub const IMAGE_DIGEST: &str = "docker-content-digest";

#[derive(Serialize, Deserialize, ToSchema)]
pub struct VersionModel {
    pub version: String,
    pub status: VersionStatus,
    pub active: bool,
    pub entrypoint: String,
    #[serde(default)]
    #[schema(required)]
    pub handler_style: HandlerStyle,
    #[serde(default)]
    #[schema(required)]
    pub packaging: Packaging,
    /// By digest, once a version of the packaging `image` has one.
    pub image: Option<String>,
    /// Of the stored tar.gz, as is `size`.
    pub sha256: String,
    pub size: u64,
    pub build_log: String,
    pub created_at: DateTime<Utc>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct RunningBuild {
    pub running: bool,
    /// The last 64 KB of what it has printed.
    pub log: String,
    /// How many bytes of UTF-8 came before those.
    pub offset: u64,
}

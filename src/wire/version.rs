//! A version of a function's code.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::{HandlerStyle, Packaging};
use crate::records::VersionStatus;
use crate::translate::FunctionView;

/// On an image's archive: the digest of its manifest.
pub const IMAGE_DIGEST: &str = "docker-content-digest";

#[derive(Serialize, Deserialize, ToSchema)]
pub struct VersionModel {
    pub version: String,
    pub status: VersionStatus,
    pub active: bool,
    /// Whether it runs beside the active version.
    #[serde(default)]
    #[schema(required)]
    pub candidate: bool,
    /// What its deploy said of it; else empty.
    #[serde(default)]
    #[schema(required)]
    pub message: String,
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

/// The version that runs beside the active one.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct CandidateModel {
    pub version: String,
    /// Its share of the route's calls.
    pub percent: u32,
}

impl CandidateModel {
    pub fn of(function: &FunctionView) -> Option<Self> {
        function.candidate.as_ref().map(|it| Self { version: it.version.to_string(), percent: it.percent })
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct RunningBuild {
    pub running: bool,
    /// The last 64 KB of what it has printed.
    pub log: String,
    /// How many bytes of UTF-8 came before those.
    pub offset: u64,
}

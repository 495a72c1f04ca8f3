//! A version of a function's code.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::HandlerStyle;
use crate::records::VersionStatus;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct VersionModel {
    pub version: String,
    pub status: VersionStatus,
    pub active: bool,
    pub entrypoint: String,
    #[serde(default)]
    #[schema(required)]
    pub handler_style: HandlerStyle,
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

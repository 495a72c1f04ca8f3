//! One version of a function, as it is stored.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::error::{Code, Error, Result};
use crate::model::{FIRST_BUILD_FORMAT, HandlerStyle, Packaging, SourceType};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum VersionStatus {
    Building,
    Ready,
    Failed,
}

impl VersionStatus {
    /// An image is made after the rest has been stored.
    pub(super) fn once_built(packaging: Packaging) -> Self {
        if packaging == Packaging::Image { Self::Building } else { Self::Ready }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Version {
    pub number: u32,
    pub status: VersionStatus,
    pub entrypoint: String,
    /// Release 0.1.0 stored none.
    #[serde(default)]
    pub handler_style: Option<HandlerStyle>,
    /// Whether its Node entrypoint was read as a named export when the version was made.
    #[serde(default)]
    pub named_export: bool,
    pub source_type: SourceType,
    pub archive_filename: String,
    /// What its deploy said of it.
    #[serde(default)]
    pub message: String,
    /// Of the stored tar.gz, as is `size`.
    pub sha256: String,
    pub size: u64,
    pub build_log: String,
    pub source_key: String,
    #[serde(default)]
    pub layout: Layout,
    /// Of the user's files alone. The first layout has none.
    #[serde(default)]
    pub source_digest: Option<String>,
    #[serde(default)]
    pub packaging: Packaging,
    /// By digest. One of the packaging `image` is not ready without it.
    #[serde(default)]
    pub image: Option<String>,
    /// By digest: the runtime image on which one that has no `image` was given as an archive.
    #[serde(default)]
    pub base_image: Option<String>,
    pub created_at: DateTime<Utc>,
    #[serde(default)]
    pub built_for: BuiltFor,
    pub(super) built_key: Option<String>,
    #[serde(default)]
    pub layer: Option<Layer>,
}

/// What a version's tar.gz holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Layout {
    /// Only the user's files, as in format 1.
    #[default]
    Files,
    /// A build context.
    Context,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layer {
    pub digest: String,
    /// Once it is unpacked.
    pub disk_size: u64,
    pub(super) path: String,
}

/// What a ready version's output needs in order to run, and when another version can have the same.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BuiltFor {
    pub format: u32,
    /// The interpreter's version, such as `3.11`, if its dependencies run on no other.
    #[serde(default)]
    pub interpreter: Option<String>,
    /// The key of the build's plan, with what it was installed for. Empty if it is not known.
    #[serde(default)]
    pub plan: String,
}

impl Default for BuiltFor {
    fn default() -> Self {
        Self { format: FIRST_BUILD_FORMAT, interpreter: None, plan: String::new() }
    }
}

impl Version {
    /// Whether a build made anything of it.
    pub fn has_build(&self) -> bool {
        self.built_key.is_some() || self.layer.is_some()
    }

    pub fn check_ready(&self) -> Result<()> {
        let why = match self.status {
            VersionStatus::Ready => return Ok(()),
            VersionStatus::Building => "is still building",
            VersionStatus::Failed => "failed to build or to load, so it cannot run",
        };
        Err(Error::new(Code::NotReady, format!("version {} {why}", self.number)))
    }

    /// Unlike its number, which is given again after a refused change, this is never another version's.
    pub fn tag(&self) -> String {
        let written_at = self.source_key.rsplit('/').next().unwrap_or_default().trim_end_matches(".tar.gz");
        format!("{}-{written_at}", self.number)
    }

    pub(super) fn layer_path(&self) -> &str {
        self.layer.as_ref().map_or("", |layer| &layer.path)
    }

    pub(super) fn missing(&self) -> Error {
        Error::not_found("the code of version", &self.number.to_string())
    }
}

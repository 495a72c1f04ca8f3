//! A function's code, as a request gives it and once its entrypoint has been found.

use tokio::task::spawn_blocking;

use super::limits;
use crate::code::Bundle;
use crate::code::entrypoint::{self, Entry};
use crate::engine::Built;
use crate::error::Result;
use crate::model::{Language, SourceType};
use crate::records::{NewVersion, Version};

/// Code as a user gives it.
#[derive(Clone)]
pub enum SubmittedCode {
    Text(String),
    Files { bundle: Bundle, source_type: SourceType, filename: String },
}

/// Code whose entrypoint has been found.
#[derive(Clone)]
pub(super) struct LocatedCode {
    pub language: Language,
    pub entrypoint: String,
    pub entry: Entry,
    pub files: Bundle,
    pub source_type: SourceType,
    pub filename: String,
}

impl LocatedCode {
    pub async fn new(language: Language, entrypoint: String, code: SubmittedCode) -> Result<Self> {
        spawn_blocking(move || {
            let ((files, entry), source_type, filename) = match code {
                SubmittedCode::Text(text) => {
                    limits::check_code(&text)?;
                    (entrypoint::single_file(language, &entrypoint, &text)?, SourceType::Code, String::new())
                }
                SubmittedCode::Files { bundle, source_type, filename } => {
                    (entrypoint::locate(language, &entrypoint, bundle)?, source_type, filename)
                }
            };
            Ok(Self { language, entrypoint, entry, files, source_type, filename })
        })
        .await?
    }

    /// The code that a version was made of, given that version's files.
    pub async fn of_version(language: Language, version: &Version, bundle: Bundle) -> Result<Self> {
        let (entrypoint, source_type) = (version.entrypoint.clone(), version.source_type);
        let (filename, named_export) = (version.archive_filename.clone(), version.named_export);
        spawn_blocking(move || {
            let (files, entry) = entrypoint::locate_stored(language, &entrypoint, bundle)?;
            let entry = Entry { named_export, ..entry };
            Ok(Self { language, entrypoint, entry, files, source_type, filename })
        })
        .await?
    }

    pub fn to_version(&self, built: Option<&Built>, active: Option<u32>) -> NewVersion {
        NewVersion {
            entrypoint: self.entrypoint.clone(),
            named_export: self.entry.named_export,
            source_type: self.source_type,
            archive_filename: self.filename.clone(),
            source: self.files.clone(),
            built: built.map(|built| built.output.clone()),
            build_log: built.map(|built| built.log.clone()).unwrap_or_default(),
            active_version: active.unwrap_or_default(),
        }
    }
}

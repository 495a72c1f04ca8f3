//! The folder that `export` writes and `import` reads. `docs/cli.md` describes it as a stored format.
//!
//! ```text
//! export.json                     Manifest
//! functions/NAME/function.json    SavedFunction
//! functions/NAME/files/…          the active version's source
//! ```

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::client::schedules::ScheduleSettings;
use crate::code::text::without_bom;
use crate::model::{FunctionSettings, Language, SourceType};
use crate::wire::Dialect;

/// Raised when an older `import` would misread the folder.
pub const FORMAT: u32 = 1;
pub const MANIFEST: &str = "export.json";
pub const FUNCTIONS: &str = "functions";
pub const SETTINGS: &str = "function.json";
pub const FILES: &str = "files";

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    pub exported_at: DateTime<Utc>,
}

struct Saved;

impl Dialect for Saved {
    const RENAMES: &[(&str, Option<&str>)] = &[("public_route", Some("public"))];
}

#[derive(Serialize, Deserialize)]
pub struct SavedFunction {
    /// Where it came from, which says what part of its route is the tenant's prefix.
    pub namespace: String,
    pub language: Language,
    /// As `/v1` spells it.
    pub runtime: String,
    #[serde(flatten, with = "Saved")]
    pub settings: FunctionSettings,
    /// `None` if it has no code yet.
    pub source_type: Option<SourceType>,
    pub env_vars: BTreeMap<String, String>,
    /// Names alone.
    #[serde(default)]
    pub secrets: Vec<String>,
    pub route: Option<SavedRoute>,
    /// The triggers that open `/invoke/{id}`, and whether each is enabled.
    pub http_triggers: BTreeMap<String, bool>,
    pub schedules: BTreeMap<String, ScheduleSettings>,
}

#[derive(Serialize, Deserialize)]
pub struct SavedRoute {
    pub path: String,
    pub methods: Vec<String>,
    pub enabled: bool,
}

/// Also one that was cut short, and so has no manifest.
pub fn is_export(folder: &Path) -> bool {
    read_json::<Manifest>(&folder.join(MANIFEST)).is_ok() || holds_functions(&folder.join(FUNCTIONS))
}

/// Whether this is an export, or a part of one that has a function's settings.
pub fn holds_saved_settings(folder: &Path) -> bool {
    is_export(folder) || holds_functions(folder) || is_saved_function(folder)
}

fn holds_functions(folder: &Path) -> bool {
    fs::read_dir(folder).into_iter().flatten().flatten().any(|entry| is_saved_function(&entry.path()))
}

fn is_saved_function(folder: &Path) -> bool {
    read_json::<SavedFunction>(&folder.join(SETTINGS)).is_ok()
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let read = || anyhow::Ok(serde_json::from_slice(without_bom(&fs::read(path)?))?);
    read().with_context(|| format!("cannot read {}", path.display()))
}

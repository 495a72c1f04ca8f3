//! `export` and `import`, and the folder that lies between them. `docs/cli.md` describes it as a stored format.
//!
//! ```text
//! export.json                     Manifest
//! functions/NAME/function.json    SavedFunction
//! functions/NAME/files/…          the active version's source
//! ```

mod export;
mod import;
mod plan;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

pub use export::Export;
pub use import::Import;

use crate::auth::prefix_of;
use crate::cli::output::{self, Format};
use crate::model::{HandlerStyle, Language, SourceType};

/// Raised when an older `import` would misread the folder.
const FORMAT: u32 = 1;
const MANIFEST: &str = "export.json";
const FUNCTIONS: &str = "functions";
const SETTINGS: &str = "function.json";
const FILES: &str = "files";

#[derive(Serialize, Deserialize)]
struct Manifest {
    format: u32,
    exported_at: DateTime<Utc>,
}

#[derive(Serialize, Deserialize)]
struct SavedFunction {
    /// Where it came from, which says what part of its route is the tenant's prefix.
    namespace: String,
    language: Language,
    /// As `/v1` spells it.
    runtime: String,
    description: String,
    /// Exports of 0.1.0 have none.
    #[serde(default)]
    project: String,
    entrypoint: String,
    handler_style: HandlerStyle,
    /// `None` if it has no code yet.
    source_type: Option<SourceType>,
    timeout: u32,
    memory_mb: u32,
    /// The API's `public_route`.
    public: bool,
    expires_at: Option<DateTime<Utc>>,
    env_vars: BTreeMap<String, String>,
    route: Option<SavedRoute>,
    /// The triggers that open `/invoke/{id}`, and whether each is enabled.
    http_triggers: BTreeMap<String, bool>,
    schedules: BTreeMap<String, SavedSchedule>,
}

#[derive(Serialize, Deserialize)]
struct SavedRoute {
    path: String,
    methods: Vec<String>,
    enabled: bool,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct SavedSchedule {
    cron: String,
    method: String,
    subpath: String,
    enabled: bool,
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

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let read = || anyhow::Ok(serde_json::from_str(fs::read_to_string(path)?.trim_start_matches('\u{feff}'))?);
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// One function's failure does not stop the others, so each has its outcome.
#[derive(Default, Serialize)]
struct Outcomes {
    done: Vec<String>,
    skipped: Vec<String>,
    /// The server has these as they were exported.
    unchanged: Vec<String>,
    /// These are left alone. Each has the names of what differs.
    differing: BTreeMap<String, Vec<String>>,
    failed: BTreeMap<String, String>,
}

impl Outcomes {
    fn record(&mut self, name: &str, outcome: Result<()>) {
        match outcome {
            Ok(()) => self.done.push(name.into()),
            Err(error) => {
                self.failed.insert(name.into(), format!("{error:#}"));
                output::report(&error.context(name.to_owned()));
            }
        }
    }

    fn conclude(&self, format: Format, verb: &str, place: &str) -> Result<()> {
        format.show(self, |_| {
            output::print(format!("{verb} {} {place}", output::count(self.done.len(), "function")));
            if !self.unchanged.is_empty() {
                output::print(format!("There already: {}", self.unchanged.join(", ")));
            }
            for (name, differences) in &self.differing {
                output::print(format!("Left alone: {name}, which differs in {}", differences.join(", ")));
            }
        });
        ensure!(
            self.failed.is_empty(),
            "{} failed, and the rest are done",
            output::count(self.failed.len(), "function")
        );
        ensure!(
            self.differing.is_empty(),
            "not imported, since the server has something else: {}. To replace that, give --overwrite",
            self.differing.keys().map(String::as_str).collect::<Vec<_>>().join(", ")
        );
        Ok(())
    }
}

/// The route as the tenant of this namespace has it: a leading `/<old prefix>` becomes its own.
fn rehome(route: &str, old: &str, namespace: &str) -> String {
    let rest = prefix_of(old).and_then(|prefix| route.strip_prefix('/')?.strip_prefix(prefix));
    match (rest, prefix_of(namespace)) {
        (Some(rest), Some(prefix)) if rest.is_empty() || rest.starts_with('/') => format!("/{prefix}{rest}"),
        _ => route.into(),
    }
}

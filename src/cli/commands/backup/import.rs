//! `import`. Running it again changes nothing, so a failed one can be repeated.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use chrono::Utc;
use reqwest::Method;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::export::describe;
use super::outcomes::Outcomes;
use super::plan::Plan;
use crate::cli::client::publish::{Contents, Deployable, Publisher};
use crate::cli::client::{Api, Changes, Snapshot, function_path, schedules};
use crate::cli::commands::settings::CheckFlag;
use crate::cli::export_format::{FILES, FORMAT, FUNCTIONS, MANIFEST, SETTINGS, SavedFunction, read_json};
use crate::cli::files;
use crate::cli::output::{self, Format};
use crate::code::{Bundle, entrypoint::Entry};
use crate::lint;
use crate::model::{FunctionChanges, Language, SourceType};
use crate::wire::{FunctionDetail, Timer};

#[derive(clap::Args)]
pub struct Import {
    /// What `export` wrote
    folder: PathBuf,
    /// Replace the code, settings and variables of functions that differ from the export
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    check: CheckFlag,
}

enum Restored {
    Done,
    Unchanged,
    /// The names of what differs.
    Differs(Vec<String>),
}

impl Import {
    pub async fn run(self, api: &Api, format: Format) -> Result<()> {
        let functions = self.read()?;
        let timers = api.timers().await?;
        let mut outcomes = Outcomes::default();
        for (name, function) in &functions {
            if function.settings.expires_at.is_some_and(|end| end <= Utc::now()) {
                output::warn(format!("{name} is skipped: its TTL has ended. To keep it, set its expires_at to null"));
                outcomes.skipped.push(name.clone());
                continue;
            }
            match self.restore(api, name, function, &timers).await {
                Ok(Restored::Unchanged) => outcomes.unchanged.push(name.clone()),
                Ok(Restored::Differs(differences)) => drop(outcomes.differing.insert(name.clone(), differences)),
                outcome => outcomes.record(name, outcome.map(drop)),
            }
            // One that cannot be read has failed above.
            if !function.secrets.is_empty()
                && let Ok(deployed) = api.get::<FunctionDetail>(&function_path(name, "")).await
            {
                let missing = function.secrets.iter().filter(|secret| !deployed.secrets.contains(secret));
                missing
                    .for_each(|secret| outcomes.missing_secrets.entry(name.clone()).or_default().push(secret.clone()));
            }
        }
        outcomes.report(format, "Imported", &format!("to {}", api.server))
    }

    /// All the settings, before anything is changed.
    fn read(&self) -> Result<Vec<(String, SavedFunction)>> {
        let (shown, path) = (self.folder.display(), self.folder.join(MANIFEST));
        ensure!(path.is_file(), "{shown} is not a finished export: it has no {MANIFEST}. For code alone, use `deploy`");
        let format = read_json::<Value>(&path)?["format"].clone();
        ensure!(format == FORMAT, "{shown} has format {format}, and this program reads {FORMAT}; use a newer one");

        let mut functions = Vec::new();
        // Git and some archivers drop an empty folder.
        let folder = self.folder.join(FUNCTIONS);
        for entry in folder.exists().then(|| fs::read_dir(&folder)).transpose()?.into_iter().flatten() {
            let path = entry?.path();
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            if path.is_dir() && !name.starts_with('.') {
                functions.push((name, read_json(&path.join(SETTINGS))?));
            }
        }
        functions.sort_by(|(a, _), (b, _)| a.cmp(b));
        Ok(functions)
    }

    async fn restore(&self, api: &Api, name: &str, saved: &SavedFunction, timers: &[Timer]) -> Result<Restored> {
        let progress = output::spinner(&format!("Importing {name}"));
        let publisher = Publisher { api, name, progress: &progress };
        let folder = self.folder.join(FUNCTIONS).join(name).join(FILES);
        let files = saved.source_type.map(|_| read_files(&folder)).transpose()?;
        let files = files.as_ref();
        let Some(deployed) = Snapshot::find(api, name).await? else {
            let fill = async {
                let blank = Snapshot::read(api, name).await?;
                let plan = compare(api, saved, files, &blank.function, timers).await?;
                apply(&publisher, &blank, saved, files, plan).await
            };
            return publisher.create_empty_then(&saved.runtime, fill).await.map(|()| Restored::Done);
        };
        if deployed.function.language != Some(saved.language) {
            ensure!(!self.overwrite, "the server's function of this name is not {}; delete it first", saved.language);
            return Ok(Restored::Differs(vec!["language".into()]));
        }
        let mut plan = compare(api, saved, files, &deployed.function, timers).await?;
        match plan.differences() {
            differences if differences.is_empty() => Ok(Restored::Unchanged),
            differences if !self.overwrite => Ok(Restored::Differs(differences)),
            _ => {
                plan.changes.function.check = self.check.field();
                apply(&publisher, &deployed, saved, files, plan).await.map(|()| Restored::Done)
            }
        }
    }
}

fn read_files(folder: &Path) -> Result<Bundle> {
    ensure!(folder.is_dir(), "its code is missing from {}", folder.display());
    let packed = Bundle::from_dir(folder, &folder.to_string_lossy(), &files::LIMITS);
    let packed = packed.with_context(|| format!("cannot read {}", folder.display()))?;
    anyhow::ensure!(
        packed.dropped_links.is_empty(),
        "{} has links that lead out of it: {}",
        folder.display(),
        packed.dropped_links.join(", ")
    );
    Ok(packed.files)
}

async fn compare(
    api: &Api,
    saved: &SavedFunction,
    files: Option<&Bundle>,
    deployed: &FunctionDetail,
    timers: &[Timer],
) -> Result<Plan> {
    let files_differ = match files {
        Some(files) => deployed.package.is_empty() || !files.has_same_files(&api.source(deployed).await?)?,
        None => false,
    };
    Plan::new(saved, &describe(api, deployed, timers).await?, files_differ)
}

async fn apply(
    publisher: &Publisher<'_>,
    deployed: &Snapshot,
    saved: &SavedFunction,
    files: Option<&Bundle>,
    mut plan: Plan,
) -> Result<()> {
    let Publisher { api, name, .. } = *publisher;
    // Last, so that nothing answers in public before its route is disabled or its code is in place.
    let make_public = plan.changes.function.public_route.take_if(|public| *public);
    match files.filter(|_| plan.code) {
        Some(files) => {
            check_export(saved, files).await?;
            plan.changes.function.project = Some(saved.settings.project.clone());
            publisher.update(deployed, &deployable(saved, files)?, &plan.changes).await?;
        }
        None => publisher.update_settings(deployed, &plan.changes).await?,
    }
    restore_http_triggers(api, name, saved, &plan).await?;
    for schedule in &plan.schedules {
        schedules::set(api, schedule, name, &saved.schedules[schedule]).await?;
    }
    if make_public.is_some() {
        let function = FunctionChanges { public_route: make_public, ..FunctionChanges::default() };
        api.change(name, &Changes { function, ..Changes::default() }).await?;
    }
    Ok(())
}

/// A version of release 0.1.0 runs its default export under any name, and the same code deployed again would not.
async fn check_export(saved: &SavedFunction, files: &Bundle) -> Result<()> {
    if saved.language == Language::Nodejs
        && !saved.settings.handler_style.is_app()
        && let Some(Entry { file, symbol, .. }) =
            lint::missing_beside_default(files.clone(), &saved.settings.entrypoint).await?
    {
        bail!(
            "{file} does not export {symbol}. To run its default export, set entrypoint to {file:?} in its {SETTINGS}"
        );
    }
    Ok(())
}

fn deployable(saved: &SavedFunction, files: &Bundle) -> Result<Deployable> {
    let text = match files.names() {
        [only] if saved.source_type == Some(SourceType::Code) => String::from_utf8(files.read(only)?).ok(),
        _ => None,
    };
    let source = text.map_or_else(|| Contents::Files(files.clone()), Contents::Text);
    Ok(Deployable { language: saved.language, entrypoint: saved.settings.entrypoint.clone(), source })
}

async fn restore_http_triggers(api: &Api, name: &str, saved: &SavedFunction, plan: &Plan) -> Result<()> {
    let function: FunctionDetail = api.get(&function_path(name, "")).await?;
    let present = api.http_triggers(name).await?;
    let own_route =
        present.iter().find(|trigger| trigger.url.as_ref() == Some(&function.url)).map(|trigger| &trigger.name);
    let others = plan.http_triggers.iter().map(|trigger| (trigger, saved.http_triggers[trigger]));
    for (trigger, enabled) in own_route.zip(plan.route_enabled).into_iter().chain(others) {
        let _: IgnoredAny = if present.iter().any(|deployed| deployed.name == *trigger) {
            api.write(Method::PATCH, &format!("/v1/triggers/{trigger}"), &json!({"enabled": enabled})).await?
        } else {
            let fields = json!({"name": trigger, "type": "http", "function": name, "enabled": enabled});
            api.write(Method::POST, "/v1/triggers", &fields).await?
        };
    }
    Ok(())
}

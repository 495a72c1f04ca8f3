//! `export`.

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use chrono::{SubsecRound, Utc};
use serde::Serialize;

use super::outcomes::Outcomes;
use crate::cli::client::{Api, v1_function_path, variables_of};
use crate::cli::export_format::{FILES, FORMAT, FUNCTIONS, MANIFEST, Manifest, SETTINGS, SavedFunction, SavedRoute};
use crate::cli::output::{self, Format};
use crate::model::ObjectName;
use crate::wire::{FunctionDetail, FunctionModel, Timer};

#[derive(clap::Args)]
pub struct Export {
    /// A new or empty folder. Only you can read it, since environment variables may be secrets
    folder: PathBuf,
}

impl Export {
    pub async fn run(self, api: &Api, format: Format) -> Result<()> {
        let shown = self.folder.display();
        let is_free = !self.folder.exists() || fs::read_dir(&self.folder).is_ok_and(|mut all| all.next().is_none());
        ensure!(is_free, "{shown} is not an empty folder; choose a new one, so that no earlier export is lost");
        let (functions, timers) = tokio::try_join!(api.functions(), api.timers())?;
        // Before anything is written, for a key that may not see them.
        for function in &functions {
            variables_of(function).with_context(|| function.name.clone())?;
        }

        let prepare = || {
            fs::create_dir_all(&self.folder)?;
            fs::set_permissions(&self.folder, Permissions::from_mode(0o700))?;
            fs::create_dir(self.folder.join(FUNCTIONS))
        };
        prepare().with_context(|| format!("cannot write {shown}"))?;
        let mut outcomes = Outcomes::default();
        for function in &functions {
            let progress = output::spinner(&format!("Exporting {}", function.name));
            let outcome = self.save(api, function, &timers).await;
            progress.finish_and_clear();
            outcomes.record(&function.name, outcome);
        }
        // Last, so that `import` refuses an export that was cut short.
        let manifest = Manifest { format: FORMAT, exported_at: Utc::now().trunc_subsecs(0) };
        write_private(&self.folder.join(MANIFEST), &manifest)?;
        if functions.iter().any(|function| function.env_vars.names().next().is_some()) {
            output::note("The export holds the values of environment variables: keep it private.");
        }
        if functions.iter().any(|function| !function.secrets.is_empty()) {
            output::note("Of secrets it holds only the names: keep their values elsewhere.");
        }
        outcomes.report(format, "Exported", &format!("to {shown}"))
    }

    async fn save(&self, api: &Api, function: &FunctionDetail, timers: &[Timer]) -> Result<()> {
        // It becomes a path here, whatever the server allows.
        let name: ObjectName = function.name.parse()?;
        let saved = describe(api, function, timers).await?;
        let files = if saved.source_type.is_some() { Some(api.source(function).await?) } else { None };

        let folder = self.folder.join(FUNCTIONS).join(name.as_str());
        let write = || {
            fs::create_dir(&folder)?;
            if let Some(files) = &files {
                files.unpack(&folder.join(FILES)).ok().context("the disk is full or refuses a file's name")?;
            }
            write_private(&folder.join(SETTINGS), &saved)
        };
        let written = write().with_context(|| format!("cannot write {}", folder.display()));
        written.inspect_err(|_| drop(fs::remove_dir_all(&folder)))
    }
}

pub(super) async fn describe(api: &Api, function: &FunctionDetail, timers: &[Timer]) -> Result<SavedFunction> {
    let language = function.language.context("its Environment is for no language that this service runs")?;
    let model: FunctionModel = api.get(&v1_function_path(&function.name, "")).await?;
    let triggers = api.http_triggers(&function.name).await?;
    let schedules = timers.iter().filter(|timer| timer.function == function.name);
    Ok(SavedFunction {
        namespace: function.namespace.clone(),
        language,
        runtime: model.runtime,
        settings: function.settings.clone(),
        source_type: (!function.package.is_empty()).then_some(function.source_type),
        env_vars: variables_of(function)?,
        secrets: function.secrets.clone(),
        route: (!function.route.is_empty()).then(|| SavedRoute {
            path: function.route.clone(),
            methods: function.methods.clone(),
            enabled: triggers.iter().any(|trigger| trigger.url.as_ref() == Some(&function.url) && trigger.enabled),
        }),
        http_triggers: triggers
            .into_iter()
            .filter(|trigger| {
                trigger.url.as_ref().is_some_and(|url| url.ends_with(&format!("/invoke/{}", function.id)))
            })
            .map(|trigger| (trigger.name, trigger.enabled))
            .collect(),
        schedules: schedules.map(|timer| (timer.name.clone(), timer.into())).collect(),
    })
}

fn write_private(path: &Path, value: &impl Serialize) -> Result<()> {
    let file = File::options().write(true).create_new(true).mode(0o600).open(path);
    let written = file.and_then(|mut file| file.write_all(format!("{}\n", output::pretty_json(value)).as_bytes()));
    written.with_context(|| format!("cannot write {}", path.display()))
}

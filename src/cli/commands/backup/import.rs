//! `import`. Running it again changes nothing but the version numbers, so a failed one can be repeated.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use chrono::Utc;
use reqwest::Method;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{FILES, FORMAT, FUNCTIONS, MANIFEST, Outcomes, SETTINGS, SavedFunction, read_json, rehome};
use crate::cli::client::publish::{Changes, Publisher, Release, Source};
use crate::cli::client::{Api, function_path};
use crate::cli::commands::schedule;
use crate::cli::files;
use crate::cli::output::{self, Format};
use crate::code::Bundle;
use crate::http::console::function_model::FunctionDetail;
use crate::model::SourceType;

#[derive(clap::Args)]
pub struct Import {
    /// What `export` wrote. A function of the same name is updated, and others are left alone
    folder: PathBuf,
}

impl Import {
    pub async fn run(self, api: &Api, format: Format) -> Result<()> {
        let functions = self.read()?;
        // A server that cannot be used is one error, not one for each function.
        api.get::<IgnoredAny>("/console/api/quota").await?;
        let mut outcomes = Outcomes::default();
        for (name, function) in &functions {
            if function.expires_at.is_some_and(|end| end <= Utc::now()) {
                output::warn(format!("{name} is skipped: its TTL has ended. To keep it, set its expires_at to null"));
                outcomes.skipped.push(name.clone());
                continue;
            }
            let outcome = restore(api, name, function, &self.folder.join(FUNCTIONS).join(name).join(FILES)).await;
            outcomes.record(name, outcome);
        }
        outcomes.conclude(format, "Imported", &format!("to {}", api.server))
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
}

async fn restore(api: &Api, name: &str, saved: &SavedFunction, files: &Path) -> Result<()> {
    let progress = output::spinner(&format!("Importing {name}"));
    let publisher = Publisher { api, name, progress: &progress };
    let release = saved.source_type.map(|source_type| release(saved, source_type, files)).transpose()?;
    let fill = async {
        let there: FunctionDetail = api.get(&function_path(name, "")).await?;
        let changes = changes(saved, &there.namespace);
        match &release {
            Some(release) => publisher.update(release, &changes).await?,
            None => {
                let mut fields = changes.to_json();
                fields["entrypoint"] = saved.entrypoint.as_str().into();
                api.write::<IgnoredAny>(Method::PATCH, &function_path(name, ""), &fields).await?;
            }
        }
        restore_triggers(api, name, saved).await
    };
    match api.find::<FunctionDetail>(&function_path(name, "")).await? {
        None => publisher.declare_then(&saved.runtime, fill).await,
        Some(there) => {
            let language = saved.language;
            ensure!(
                there.language == Some(language),
                "the server's function of this name is not {language}; delete it first"
            );
            fill.await
        }
    }
}

fn release(saved: &SavedFunction, source_type: SourceType, folder: &Path) -> Result<Release> {
    ensure!(folder.is_dir(), "its code is missing from {}", folder.display());
    let files =
        Bundle::from_dir(folder, &files::LIMITS).with_context(|| format!("cannot read {}", folder.display()))?;
    let text = match files.names() {
        [only] if source_type == SourceType::Code => String::from_utf8(files.read(only)?).ok(),
        _ => None,
    };
    let source = text.map_or(Source::Files(files), Source::Text);
    Ok(Release { language: saved.language, entrypoint: saved.entrypoint.clone(), source })
}

fn changes(saved: &SavedFunction, namespace: &str) -> Changes {
    // The API takes a TTL in whole minutes, and no date.
    let minutes_left = saved.expires_at.map(|end| ((end - Utc::now()).num_seconds().max(1) + 59) / 60);
    Changes {
        description: Some(saved.description.clone()),
        project: Some(saved.project.clone()),
        handler_style: Some(saved.handler_style),
        route: saved.route.as_ref().map(|route| rehome(&route.path, &saved.namespace, namespace)),
        methods: saved.route.as_ref().map(|route| route.methods.clone()),
        public: Some(saved.public),
        timeout: Some(saved.timeout),
        memory_mb: Some(saved.memory_mb),
        ttl: Some(minutes_left.map(|minutes| format!("{minutes}m")).unwrap_or_default()),
        env_vars: Some(saved.env_vars.clone()),
    }
}

async fn restore_triggers(api: &Api, name: &str, saved: &SavedFunction) -> Result<()> {
    let function: FunctionDetail = api.get(&function_path(name, "")).await?;
    let present = api.http_triggers(name).await?;
    let own_route =
        present.iter().find(|trigger| trigger.url.as_ref() == Some(&function.url)).map(|trigger| &trigger.name);
    let route = own_route.zip(saved.route.as_ref().map(|route| &route.enabled));
    for (trigger, &enabled) in route.into_iter().chain(&saved.http_triggers) {
        let fields = json!({"name": trigger, "type": "http", "function": name, "enabled": enabled});
        let _: IgnoredAny = match present.iter().find(|there| there.name == *trigger) {
            Some(there) if there.enabled == enabled => continue,
            Some(_) => {
                api.write(Method::PATCH, &format!("/v1/triggers/{trigger}"), &json!({"enabled": enabled})).await?
            }
            None => api.write(Method::POST, "/v1/triggers", &fields).await?,
        };
    }
    for (schedule, settings) in &saved.schedules {
        let mut fields = json!(settings);
        fields["functionName"] = name.into();
        schedule::set(api, schedule, fields).await?;
    }
    Ok(())
}

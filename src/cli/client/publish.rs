//! Makes a function on the server match some code and settings, for `deploy` and `import`.
//!
//! The console API does it in one request, so it takes whatever fits. Larger code goes through `/v1`, where a version is
//! built first, and then activated together with the settings.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, bail};
use futures_util::TryStreamExt;
use indicatif::{HumanBytes, ProgressBar};
use reqwest::multipart::{Form, Part};
use reqwest::{Body, Method, RequestBuilder};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::error::{build_failure, has_code};
use super::{Api, Changes, Snapshot, env_changes, function_path, secret_changes, v1_function_path};
use crate::cli::output;
use crate::code::Bundle;
use crate::error::Code;
use crate::model::{DEFAULT_TIMEOUT, FunctionChanges, HandlerStyle, Language, SecretChanges};
use crate::records::VersionStatus;
use crate::wire::{RunningBuild, VersionModel};

/// The console API's limit on an archive, unless its operator has changed it.
const SMALL_ARCHIVE: u64 = 100 << 10;
const BUILD_POLL: Duration = Duration::from_millis(250);
const LOG_POLL: Duration = Duration::from_millis(500);

pub enum Contents {
    /// One file's text, which the web console can then edit.
    Text(String),
    Files(Bundle),
}

pub struct Deployable {
    pub language: Language,
    pub entrypoint: String,
    pub source: Contents,
}

pub struct Publisher<'a> {
    pub api: &'a Api,
    pub name: &'a str,
    pub progress: &'a ProgressBar,
}

impl Publisher<'_> {
    /// Creates or updates it, and prints what its build prints.
    pub async fn publish(&self, deployed: Option<&Snapshot>, deployable: &Deployable, changes: &Changes) -> Result<()> {
        match deployed {
            Some(deployed) => self.showing_build_log(self.update(deployed, deployable, changes)).await,
            None => self.showing_build_log(self.create(deployable, changes)).await,
        }
    }

    async fn create(&self, deployable: &Deployable, changes: &Changes) -> Result<()> {
        let mut fields = changes.to_json();
        fields["name"] = self.name.into();
        fields["language"] = deployable.language.as_str().into();
        let request = || self.with_code(self.api.request(Method::POST, "/console/api/functions"), deployable, &fields);
        if self.send_in_one_request(deployable, self.api.fetch(request)).await? {
            return Ok(());
        }
        let fill = async { self.send_in_steps(&Snapshot::read(self.api, self.name).await?, deployable, changes).await };
        self.create_empty_then(deployable.language.as_str(), fill).await
    }

    pub async fn update(&self, deployed: &Snapshot, deployable: &Deployable, changes: &Changes) -> Result<()> {
        // A PATCH can set code and single variables at once, but it takes blank or unchanged text for no deploy.
        if matches!(&deployable.source, Contents::Text(code) if code.is_empty() || *code == deployed.function.code) {
            // A PUT would replace all the variables. They go first, since the code may need them to load.
            let (mut settings, mut with_code) = (changes.clone(), Changes::default());
            let FunctionChanges { handler_style, packaging, concurrency, check, reinstall, message, .. } =
                &mut settings.function;
            (with_code.function.handler_style, with_code.function.reinstall) = (handler_style.take(), reinstall.take());
            (with_code.function.concurrency, with_code.function.check) = (concurrency.take(), check.take());
            (with_code.function.packaging, with_code.function.message) = (packaging.take(), message.take());
            with_code.function.candidate_percent = settings.function.candidate_percent.take();
            self.update_settings(deployed, &settings).await?;
            let put = || self.api.request(Method::PUT, &function_path(self.name, "/code"));
            let request = || self.with_code(put(), deployable, &with_code.to_json());
            return deployed.change::<IgnoredAny>(self.api, request).await.map(drop);
        }
        let request = || self.with_code(self.patch(), deployable, &changes.to_json());
        if self.send_in_one_request(deployable, deployed.change(self.api, request)).await? {
            return Ok(());
        }
        self.send_in_steps(deployed, deployable, changes).await
    }

    pub async fn update_settings(&self, deployed: &Snapshot, changes: &Changes) -> Result<()> {
        if *changes != Changes::default() {
            deployed.change::<IgnoredAny>(self.api, || self.patch().json(&changes.to_json())).await?;
        }
        Ok(())
    }

    /// Prints what the function's build prints, until `publish` has ended.
    async fn showing_build_log(&self, publish: impl Future<Output = Result<()>>) -> Result<()> {
        let follow = async {
            let (path, mut shown) = (v1_function_path(self.name, "/build"), 0);
            loop {
                tokio::time::sleep(LOG_POLL).await;
                // The deploy's own request reports whatever is wrong.
                let Ok(RunningBuild { log, offset, .. }) = self.api.get(&path).await else { continue };
                let unseen = log.get(u64::saturating_sub(shown, offset) as usize..).unwrap_or_default();
                if !unseen.is_empty() {
                    self.progress.suspend(|| output::note(unseen.trim_end()));
                    shown = offset + log.len() as u64;
                }
            }
        };
        tokio::select! {
            published = publish => published,
            never = follow => never,
        }
    }

    /// Creates the function with no code and no route, and deletes it if `fill` fails.
    pub async fn create_empty_then(&self, runtime: &str, fill: impl Future<Output = Result<()>>) -> Result<()> {
        let fields = json!({
            "name": self.name,
            "runtime": runtime,
            // The console API's defaults, so that the size of the code makes no difference.
            "timeout_sec": DEFAULT_TIMEOUT,
            "handler_style": HandlerStyle::default(),
        });
        self.api.write::<IgnoredAny>(Method::POST, "/v1/functions", &fields).await?;
        let filled = fill.await;
        // If someone else has deployed to it meanwhile, it is theirs.
        if filled.as_ref().is_err_and(|error| !has_code(Code::PreconditionFailed, error)) {
            self.api.call::<IgnoredAny>(Method::DELETE, &function_path(self.name, "")).await.ok();
        }
        filled
    }

    /// Awaits `send`, unless the code is too large for the console API: then false.
    async fn send_in_one_request(
        &self,
        deployable: &Deployable,
        send: impl Future<Output = Result<IgnoredAny>>,
    ) -> Result<bool> {
        self.progress.set_message(format!("Deploying {}", self.name));
        let Contents::Files(files) = &deployable.source else { return send.await.map(|_| true) };
        if unpacked_size(files).max(files.blob().size()) > SMALL_ARCHIVE {
            return Ok(false);
        }
        match send.await {
            Err(error) if has_code(Code::TooLarge, &error) => Ok(false),
            other => other.map(|_| true),
        }
    }

    async fn send_in_steps(&self, deployed: &Snapshot, deployable: &Deployable, changes: &Changes) -> Result<()> {
        let Contents::Files(files) = &deployable.source else { unreachable!("text always goes in one request") };
        let versions = v1_function_path(self.name, "/versions");
        let (mut settings, mut of_version) = (changes.clone(), Changes::default());
        of_version.function.entrypoint = Some(deployable.entrypoint.clone());
        of_version.function.handler_style = settings.function.handler_style.take();
        of_version.function.packaging = settings.function.packaging.take();
        of_version.function.reinstall = settings.function.reinstall.take();
        of_version.function.message = settings.function.message.take();
        self.update_settings(deployed, &new_secrets(changes)?).await?;
        let form = || self.form(&of_version.to_json(), "code", files);
        let mut version: VersionModel =
            deployed.change(self.api, || self.api.request(Method::POST, &versions).multipart(form())).await?;
        let path = format!("{versions}/{}", version.version);
        while version.status == VersionStatus::Building {
            tokio::time::sleep(BUILD_POLL).await;
            version = self.api.get(&path).await?;
        }
        if version.status == VersionStatus::Failed {
            bail!(build_failure(&version.build_log));
        }
        let mut fields = settings.to_json();
        fields["activate"] = version.version.into();
        deployed.change::<IgnoredAny>(self.api, || self.patch().json(&fields)).await.map(drop)
    }

    fn patch(&self) -> RequestBuilder {
        self.api.request(Method::PATCH, &function_path(self.name, ""))
    }

    fn with_code(&self, request: RequestBuilder, deployable: &Deployable, fields: &Value) -> RequestBuilder {
        let mut fields = fields.clone();
        fields["entrypoint"] = deployable.entrypoint.as_str().into();
        match &deployable.source {
            Contents::Text(code) => {
                fields["code"] = code.as_str().into();
                request.json(&fields)
            }
            Contents::Files(files) => request.multipart(self.form(&fields, "archive", files)),
        }
    }

    fn form(&self, fields: &Value, zip_field: &'static str, files: &Bundle) -> Form {
        let texts = fields.as_object().into_iter().flatten();
        let form = texts.fold(Form::new(), |form, (name, value)| {
            form.text(name.clone(), value.as_str().map_or_else(|| value.to_string(), Into::into))
        });
        let (progress, name, size) = (self.progress.clone(), self.name.to_owned(), files.blob().size());
        let mut sent = 0;
        let chunks = files.blob().stream().inspect_ok(move |chunk| {
            sent += chunk.len() as u64;
            progress.set_message(if sent < size {
                format!("Uploading {name}: {} of {}", HumanBytes(sent), HumanBytes(size))
            } else {
                format!("Building {name}")
            });
        });
        let zip = Part::stream_with_length(Body::wrap_stream(chunks), size).file_name(format!("{}.zip", self.name));
        form.part(zip_field, zip)
    }
}

/// The secrets that `changes` set, which a build may need. Each replaces any variable of its name.
fn new_secrets(changes: &Changes) -> Result<Changes> {
    let Some(SecretChanges::Merge(all)) = changes.function.secrets.clone() else { return Ok(Changes::default()) };
    let mut secrets = BTreeMap::from(all);
    secrets.retain(|_, value| value.is_some());
    let env_vars = env_changes(secrets.keys().map(|name| (name.clone(), None)).collect())?;
    let function = FunctionChanges { env_vars, secrets: secret_changes(secrets)?, ..FunctionChanges::default() };
    Ok(Changes { function, ..Changes::default() })
}

fn unpacked_size(files: &Bundle) -> u64 {
    files.names().iter().filter_map(|name| files.size_of(name)).sum()
}

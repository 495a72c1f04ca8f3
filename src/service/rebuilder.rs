//! Building or packing an outdated version again in the background, and giving the result to the function that runs it.

use std::{sync::Arc, time::Duration};

use chrono::Utc;

use super::builds::Builds;
use super::catalog::{Catalog, Part};
use super::catalog_writer::CatalogWriter;
use super::functions::Functions;
use super::load_check::LoadCheck;
use super::packages::{Packages, Server};
use super::project_builder::ProjectBuilder;
use super::retries::doubling_delay;
use super::submitted_code::{Calling, LocatedCode, Open, SubmittedCode};
use super::version_history::no_such_version;
use crate::auth::Tenant;
use crate::error::{Code, Error, Result};
use crate::model::{BUILD_FORMAT, Language};
use crate::records::{Built, RebuildFailure, RebuildPayload, Records, Task};
use crate::translate::{FunctionView, PackagedVersion};

/// Some code may never build again. A call or a rollback has it tried sooner.
const MAX_RETRY_DELAY: Duration = Duration::from_secs(3600);

pub(super) struct Rebuilder {
    writer: Arc<CatalogWriter>,
    functions: Arc<Functions>,
    packages: Arc<Packages>,
    builder: Arc<ProjectBuilder>,
    builds: Arc<Builds>,
    load_check: Arc<LoadCheck>,
    records: Records,
}

impl Rebuilder {
    pub fn new(
        writer: Arc<CatalogWriter>,
        functions: Arc<Functions>,
        packages: Arc<Packages>,
        builder: Arc<ProjectBuilder>,
        builds: Arc<Builds>,
        load_check: Arc<LoadCheck>,
        records: Records,
    ) -> Self {
        Self { writer, functions, packages, builder, builds, load_check, records }
    }

    /// One attempt at the task. It goes on from where an earlier one stopped.
    pub async fn run(&self, tenant: &Tenant, task: &Task<RebuildPayload>) -> Result<()> {
        let function = match self.functions.get(tenant, &task.function.to_string()).await {
            Err(error) if error.code == Code::NotFound => return self.records.finish_rebuild(tenant, task).await,
            function => function?,
        };
        let Err(Error { message: cause, .. }) = self.rebuild(tenant, task, &function).await else {
            return self.records.finish_rebuild(tenant, task).await;
        };
        let RebuildPayload { version, ref failure } = task.payload;
        tracing::warn!(namespace = tenant.namespace(), function = function.name, version, cause, "a rebuild failed");
        let count = failure.as_ref().map_or(1, |earlier| earlier.count + 1);
        let payload = RebuildPayload { version, failure: Some(RebuildFailure { cause, at: Utc::now(), count }) };
        self.records.postpone(task, &payload, doubling_delay(count, MAX_RETRY_DELAY)).await
    }

    async fn rebuild(&self, tenant: &Tenant, task: &Task<RebuildPayload>, function: &FunctionView) -> Result<()> {
        let (number, Some(language)) = (task.payload.version, function.language) else { return Ok(()) };
        let version = self.records.version(tenant, function.id, number).await?;
        if let Some(version) = version.as_ref().filter(|version| self.builder.needs_rebuild(function, version)) {
            let code = LocatedCode::of_version(language, version, self.records.source_of(version).await?).await?;
            let old =
                self.records.built_of(version).await?.generated.filter(|_| version.built_for.format < BUILD_FORMAT);
            let secrets = self.functions.secrets(tenant, function).await?;
            let built = self.builder.rebuild(tenant, function.into(), &code, &secrets, old).await?;
            self.records.replace_build(tenant, task, &built).await?;
        }
        let runs_old_output = |function: &FunctionView| {
            function.sides().any(|side| side.version == Some(number) && self.builder.runs_old_build(side))
        };
        if !runs_old_output(function) {
            return Ok(());
        }
        let packaged = match version {
            Some(_) => self.builds.package_version(tenant, function, number).await?,
            None if function.is_candidate(number) => return Err(no_such_version(number)),
            None => {
                let packaged = self.rebuild_package(tenant, function, language).await?;
                PackagedVersion { image: function.image().map(Into::into), ..packaged }
            }
        };
        let packaged = &PackagedVersion { version: number, ..packaged };
        let config = self.functions.config(tenant, function).await?;
        self.load_check.load_replacement(&self.writer.translator(tenant), function, config, packaged).await?;
        let plan = |catalog: Catalog| async move {
            let now = catalog.function(&function.id.to_string()).ok();
            let Some(now) = now.filter(|now| runs_old_output(now)) else { return Ok((Vec::new(), ())) };
            let config = self.functions.config(tenant, now).await?.ok_or_else(Error::no_config)?;
            Ok((self.writer.translator(tenant).replace_build(now, &catalog.routes, config, packaged.clone())?, ()))
        };
        self.writer.change(tenant, &[Part::Function(function.name.clone())], None, plan).await
    }

    /// For a function that is older than the records, as after a move to another database.
    async fn rebuild_package(
        &self,
        tenant: &Tenant,
        function: &FunctionView,
        language: Language,
    ) -> Result<PackagedVersion> {
        let (bundle, source_type) = self.functions.files(tenant, function).await?;
        let source = SubmittedCode::Files { bundle, source_type, filename: function.archive_filename.clone() };
        let (entrypoint, style) = (function.settings.entrypoint.clone(), function.settings.handler_style);
        let code = LocatedCode::new(
            Calling { language, entrypoint, style, packaging: function.settings.packaging, open: Open::Nothing },
            source,
        )
        .await?;
        let old = match function.is_outdated {
            true => {
                Some(self.packages.deployment(tenant, function).await?.filtered(|name| !code.files.contains(name))?)
            }
            false => None,
        };
        let secrets = self.functions.secrets(tenant, function).await?;
        let built = match old {
            Some(installed) if installed.names().is_empty() => Built::default(),
            old => self.builder.rebuild(tenant, function.into(), &code, &secrets, old).await?,
        };
        self.packages.package(tenant, Server::of(function), &code, &built).await
    }
}

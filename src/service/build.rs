//! From the code in a request to a version that is ready to run.

use tokio::task::spawn_blocking;
use uuid::Uuid;

use super::locks::Work;
use super::{Service, dependencies, limits};
use crate::auth::Tenant;
use crate::code::Bundle;
use crate::code::entrypoint::{self, Entry};
use crate::engine::{Build, Built};
use crate::error::Result;
use crate::metrics::METRICS;
use crate::model::{Language, SourceType};
use crate::records::{Hold, NewVersion, Version};
use crate::translate::{FunctionView, PackagedVersion};

/// Code as a user gives it.
#[derive(Clone)]
pub enum Source {
    Code(String),
    Files { bundle: Bundle, source_type: SourceType, filename: String },
}

/// Code whose entrypoint has been found.
#[derive(Clone)]
pub struct Upload {
    pub language: Language,
    pub entrypoint: String,
    pub entry: Entry,
    pub files: Bundle,
    pub source_type: SourceType,
    pub filename: String,
}

impl Upload {
    pub(super) async fn arrange(language: Language, entrypoint: String, source: Source) -> Result<Self> {
        spawn_blocking(move || {
            let ((files, entry), source_type, filename) = match source {
                Source::Code(code) => {
                    limits::check_code(&code)?;
                    (entrypoint::single_file(language, &entrypoint, &code)?, SourceType::Code, String::new())
                }
                Source::Files { bundle, source_type, filename } => {
                    (entrypoint::locate(language, &entrypoint, bundle)?, source_type, filename)
                }
            };
            Ok(Self { language, entrypoint, entry, files, source_type, filename })
        })
        .await?
    }

    /// The upload that a version was made of, given that version's files.
    pub(super) async fn of_version(language: Language, version: &Version, bundle: Bundle) -> Result<Self> {
        let (entrypoint, source_type) = (version.entrypoint.clone(), version.source_type);
        let (filename, named_export) = (version.archive_filename.clone(), version.named_export);
        spawn_blocking(move || {
            let (files, entry) = entrypoint::locate_stored(language, &entrypoint, bundle)?;
            let entry = Entry { named_export, ..entry };
            Ok(Self { language, entrypoint, entry, files, source_type, filename })
        })
        .await?
    }

    pub(super) fn to_version(&self, built: Option<&Built>, active: Option<u32>) -> NewVersion {
        NewVersion {
            entrypoint: self.entrypoint.clone(),
            named_export: self.entry.named_export,
            source_type: self.source_type,
            archive_filename: self.filename.clone(),
            source: self.files.clone(),
            built: built.map(|built| built.output.clone()),
            build_log: built.map(|built| built.log.clone()).unwrap_or_default(),
            follows: active.unwrap_or_default(),
        }
    }
}

impl Service {
    /// Builds the upload and stores it as the function's next version.
    pub(super) async fn store_built(
        &self,
        tenant: &Tenant,
        id: Uuid,
        name: &str,
        active: Option<u32>,
        upload: &Upload,
    ) -> Result<(Hold, PackagedVersion)> {
        let built = self.build(tenant, upload).await?;
        let release = self.package(tenant, upload, built.as_ref().map(|built| built.output.clone())).await?;
        let new = upload.to_version(built.as_ref(), active);
        self.make_room(tenant, [&new.source].into_iter().chain(&new.built).map(|files| files.blob().size()).sum())
            .await?;
        let hold = self.records.add_version(tenant, id, name, new).await?;
        let version = hold.number;
        Ok((hold, PackagedVersion { version, ..release }))
    }

    /// Packages a version that is ready. Nothing is built.
    pub(super) async fn release_of(
        &self,
        tenant: &Tenant,
        function: &FunctionView,
        number: u32,
    ) -> Result<PackagedVersion> {
        let version = self.version(tenant, function, number).await?;
        let (files, built) = self.records.files_of(&version).await?;
        let upload = Upload::of_version(self.language_of(tenant, function).await?, &version, files).await?;
        Ok(PackagedVersion { version: number, ..self.package(tenant, &upload, built).await? })
    }

    /// `None` if the files run as they are.
    pub(super) async fn build(&self, tenant: &Tenant, upload: &Upload) -> Result<Option<Built>> {
        let Upload { language, files, .. } = upload.clone();
        if language == Language::Go {
            let _place = self.locks.join_builds(tenant, self.limits.max_waiting_builds)?;
            return self.run_build(tenant, upload, files).await.map(Some);
        }
        let runtime = self.engine.builder.runtime_version(language)?;
        let Some(install) = spawn_blocking(move || dependencies::wanted(language, &runtime, &files)).await?? else {
            return Ok(None);
        };
        let _place = self.locks.join_builds(tenant, self.limits.max_waiting_builds)?;
        // Two deploys of one manifest take turns, so that the second finds the first one's result.
        let _turn = self.locks.take(tenant, Work::Installing).await;
        if let Some(output) = self.records.installed(tenant, &install.key).await? {
            return Ok(Some(Built {
                output,
                log: "The dependencies are unchanged, so the earlier install is reused.\n".into(),
            }));
        }
        let built = self.run_build(tenant, upload, install.input).await?;
        // If this fails, the next deploy installs again.
        self.records.keep_installed(tenant, &install.key, &built.output).await.ok();
        Ok(Some(built))
    }

    async fn run_build(&self, tenant: &Tenant, upload: &Upload, input: Bundle) -> Result<Built> {
        let built = self
            .engine
            .builder
            .build(tenant, Build { language: upload.language, input, symbol: upload.entry.symbol.clone() })
            .await;
        METRICS
            .builds
            .get_or_create(&[("language", upload.language.as_str()), ("outcome", super::outcome(&built))])
            .inc();
        built
    }
}

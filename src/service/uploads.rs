//! Uploads, which are answered once they are stored and built afterwards. Meanwhile the old version serves.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use tokio::sync::OwnedMutexGuard;
use uuid::Uuid;

use super::background::{backoff, check_interruptions, is_passing};
use super::locks::Work;
use super::{Catalog, Service, Source, Upload};
use crate::auth::Tenant;
use crate::error::{Code, Detail, Error, Result};
use crate::records::{BuildWork, Task, Version, VersionStatus};
use crate::translate::{FunctionChanges, FunctionView, Release};

/// With [`backoff`], an outage of about five minutes.
const MAX_SETBACKS: u32 = 10;

/// `building` and `failed` speak of the latest upload; an active version serves all the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum FunctionStatus {
    Pending,
    Building,
    Active,
    Failed,
}

impl FunctionStatus {
    /// `awaited` is the latest upload that was to become active. It counts until a newer version is.
    pub fn of(function: &FunctionView, awaited: Option<&Version>) -> Self {
        match awaited.filter(|upload| Some(upload.number) >= function.version).map(|upload| upload.status) {
            Some(VersionStatus::Building) => Self::Building,
            Some(VersionStatus::Failed) => Self::Failed,
            _ if function.package.is_some() => Self::Active,
            _ => Self::Pending,
        }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Building => "building",
            Self::Active => "active",
            Self::Failed => "failed",
        }
    }
}

impl Service {
    /// The catalog, and by function id the upload that decides its [`FunctionStatus`].
    pub async fn catalog_with_uploads(&self, tenant: &Tenant) -> Result<(Catalog, HashMap<Uuid, Version>)> {
        // In this order, an upload that is seen to be ready is also seen to be active.
        let awaited = self.records.awaited_versions(tenant).await?;
        Ok((self.catalog(tenant).await?, awaited))
    }

    /// The same for one function.
    pub async fn function_with_upload(&self, tenant: &Tenant, key: &str) -> Result<(FunctionView, Option<Version>)> {
        let mut awaited = self.records.awaited_versions(tenant).await?;
        let function = self.function(tenant, key).await?;
        let upload = awaited.remove(&function.id);
        Ok((function, upload))
    }

    /// Reading an upload, or repacking stored source, takes disk and CPU, so a tenant does one at a time.
    pub async fn upload_turn(&self, tenant: &Tenant) -> OwnedMutexGuard<()> {
        self.locks.take(tenant, Work::Uploading).await
    }

    /// Code that lacks its entrypoint is refused here, and makes no version.
    pub async fn upload(
        &self,
        tenant: &Tenant,
        function: &FunctionView,
        source: Source,
        entrypoint: Option<String>,
        activate: bool,
    ) -> Result<Version> {
        let changes = FunctionChanges { entrypoint, ..FunctionChanges::default() };
        self.limits.check_changes(&changes)?;
        let upload = self.arrange_for(tenant, function, &changes, source).await?;
        self.make_room(tenant, upload.files.blob().size()).await?;
        let (new, max_waiting) = (upload.to_version(None, function.version), self.limits.max_waiting_builds);
        self.records.queue_version(tenant, function, new, upload.language, activate, max_waiting).await
    }

    /// A version is `ready` only once it is active too, if it is to be, so that whoever waits for that can call it.
    pub(super) async fn run_upload(&self, tenant: &Tenant, task: &Task<BuildWork>) -> Result<()> {
        let work = &task.work;
        let Some(mut version) = self.records.version(tenant, task.function, work.version).await? else {
            return self.records.drop_task(task).await;
        };
        version.status = match self.build_and_activate(tenant, task, &mut version).await {
            Ok(()) => VersionStatus::Ready,
            Err(error) if (is_passing(&error) || error.code == Code::Conflict) && work.setbacks < MAX_SETBACKS => {
                let work = BuildWork { setbacks: work.setbacks + 1, ..work.clone() };
                return self.records.postpone(task, &work, backoff(work.setbacks)).await;
            }
            Err(error) => {
                match error.detail {
                    Some(Detail::Log(log)) => version.build_log = log,
                    _ => version.build_log.push_str(&error.message),
                }
                VersionStatus::Failed
            }
        };
        // First, because ending the task ends this future.
        if let Ok(function) = self.function(tenant, &task.function.to_string()).await {
            self.records.prune_versions(tenant, task.function, function.version.unwrap_or_default()).await.ok();
        }
        self.records.finish_build(tenant, task, &version).await
    }

    async fn build_and_activate(&self, tenant: &Tenant, task: &Task<BuildWork>, version: &mut Version) -> Result<()> {
        check_interruptions(task)?;
        // An earlier try may have got as far as building.
        let (files, mut output) = self.records.files_of(version).await?;
        let upload = Upload::of_version(task.work.language, version, files).await?;
        if output.is_none()
            && let Some(built) = self.build(tenant, &upload).await?
        {
            version.build_log = built.log;
            self.make_room(tenant, built.output.blob().size()).await?;
            self.records.attach_build(tenant, task, version, &built.output).await?;
            output = Some(built.output);
        }
        if !task.work.activate {
            return Ok(());
        }
        let release = &Release { version: version.number, ..self.package(tenant, &upload, output).await? };
        let plan = |catalog: Catalog| async move {
            let function = catalog.function(&task.function.to_string())?;
            let is_awaited = self.records.awaited_versions(tenant).await?.contains_key(&function.id);
            if !is_awaited || function.version >= Some(release.version) {
                return Ok((Vec::new(), ()));
            }
            if function.language.is_some_and(|language| language != release.language) {
                return Err(Error::invalid(
                    "the function's runtime was changed during the build; upload its code again",
                ));
            }
            let (config, changes) =
                (self.config(tenant, function.revision.as_deref()).await?, FunctionChanges::default());
            Ok((
                self.translator(tenant).update_function(
                    function,
                    &catalog.routes,
                    config,
                    &changes,
                    Some(release.clone()),
                )?,
                (),
            ))
        };
        self.change(tenant, None, plan).await
    }
}

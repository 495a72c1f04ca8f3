//! Uploads, which are answered once they are stored and built afterwards. Meanwhile the old version serves.
//!
//! An upload takes its place among the function's changes when the Function lists it as accepted.

use serde::{Deserialize, Serialize};
use tokio::sync::OwnedMutexGuard;

use super::background::{backoff, check_interruptions, is_transient};
use super::locks::Work;
use super::{Edit, Intent, Precondition, Service, Source, Upload};
use crate::auth::Tenant;
use crate::error::{Code, Detail, Result};
use crate::records::{BuildWork, Hold, Task, Version, VersionStatus};
use crate::translate::FunctionView;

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
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Building => "building",
            Self::Active => "active",
            Self::Failed => "failed",
        }
    }
}

/// A function's uploads that were accepted and have not become active, in their order.
#[derive(Clone, Default)]
pub struct Uploads(Vec<Version>);

impl Uploads {
    pub fn latest(&self) -> Option<&Version> {
        self.0.last()
    }

    /// The one that will be active once all are built.
    pub fn pending(&self) -> Option<&Version> {
        self.unfailed().next_back()
    }

    pub fn status(&self, function: &FunctionView) -> FunctionStatus {
        match self.latest().map(|upload| upload.status) {
            Some(VersionStatus::Failed) => FunctionStatus::Failed,
            Some(_) => FunctionStatus::Building,
            None if function.package.is_some() => FunctionStatus::Active,
            None => FunctionStatus::Pending,
        }
    }

    pub(super) fn unfailed(&self) -> impl DoubleEndedIterator<Item = &Version> {
        self.0.iter().filter(|upload| upload.status != VersionStatus::Failed)
    }
}

impl Service {
    pub async fn uploads(&self, tenant: &Tenant, function: &FunctionView) -> Result<Uploads> {
        let mut uploads = Vec::new();
        for number in &function.uploads {
            uploads.extend(self.records.version(tenant, function.id, *number).await?);
        }
        Ok(Uploads(uploads))
    }

    /// Reading an upload, or repacking stored source, takes disk and CPU, so a tenant does one at a time.
    pub async fn upload_turn(&self, tenant: &Tenant) -> OwnedMutexGuard<()> {
        self.locks.take(tenant, Work::Uploading).await
    }

    /// Stores a version that is to be built but not activated. The function does not change.
    pub async fn stage_version(
        &self,
        tenant: &Tenant,
        key: &str,
        source: Source,
        edit: &Edit,
        precondition: &Precondition,
    ) -> Result<Version> {
        let catalog = self.catalog(tenant).await?;
        let function = catalog.function(key)?;
        precondition.check(&catalog, function)?;
        self.limits.check_changes(&edit.changes)?;
        let (language, entrypoint) = self.entry_for(tenant, function, edit).await?;
        let upload = Upload::arrange(language, entrypoint, source).await?;
        self.make_room(tenant, upload.files.blob().size()).await?;
        let (new, max_waiting) = (upload.to_version(None, function.version), self.limits.max_waiting_builds);
        self.records.queue_version(tenant, function, new, language, max_waiting).await
    }

    pub(super) async fn queue_to_activate(
        &self,
        tenant: &Tenant,
        function: &FunctionView,
        upload: &Upload,
    ) -> Result<Hold> {
        self.make_room(tenant, upload.files.blob().size()).await?;
        let (new, max_waiting) = (upload.to_version(None, function.version), self.limits.max_waiting_builds);
        self.records.queue_to_activate(tenant, function, new, upload.language, max_waiting).await
    }

    pub(super) async fn run_upload(&self, tenant: &Tenant, task: &Task<BuildWork>) -> Result<()> {
        let (work, id) = (&task.work, task.function.to_string());
        let stored = self.records.stored_versions(tenant, Some(task.function)).await?;
        let Some(stored) = stored.into_iter().find(|stored| stored.version.number == work.version) else {
            return self.records.drop_task(task).await;
        };
        let mut version = stored.version;
        // Its request has stored it, and is about to write that to the Function.
        if stored.is_held
            && version.status == VersionStatus::Building
            && self.function(tenant, &id).await.is_ok_and(|function| !function.uploads.contains(&work.version))
        {
            return self.records.postpone(task, work, backoff(1)).await;
        }
        match self.build_and_activate(tenant, task, &mut version).await {
            Ok(()) => {}
            Err(error) if (is_transient(&error) || error.code == Code::Conflict) && work.setbacks < MAX_SETBACKS => {
                let work = BuildWork { setbacks: work.setbacks + 1, ..work.clone() };
                return self.records.postpone(task, &work, backoff(work.setbacks)).await;
            }
            Err(error) => {
                match error.detail {
                    Some(Detail::Log(log)) => version.build_log = log,
                    _ => version.build_log.push_str(&error.message),
                }
                version.status = VersionStatus::Failed;
            }
        }
        // First, because ending the task ends this future.
        if let Ok(function) = self.function(tenant, &id).await {
            // The store may have taken an activation whose answer was lost.
            if function.version == Some(version.number) {
                version.status = VersionStatus::Ready;
            }
            self.prune_versions(tenant, &function).await.ok();
        }
        self.records.finish_build(tenant, task, &version).await
    }

    async fn build_and_activate(&self, tenant: &Tenant, task: &Task<BuildWork>, version: &mut Version) -> Result<()> {
        check_interruptions(task)?;
        let BuildWork { language, activate, .. } = task.work;
        // An earlier try may have got as far as building.
        if version.status == VersionStatus::Building {
            let upload = Upload::of_version(language, version, self.records.source_of(version).await?).await?;
            let built = self.build(tenant, &upload).await?;
            if let Some(built) = &built {
                version.build_log.clone_from(&built.log);
                self.make_room(tenant, built.output.blob().size()).await?;
            }
            self.records.mark_built(tenant, task, version, built.as_ref().map(|built| &built.output)).await?;
        }
        if activate {
            let (id, intent) = (task.function.to_string(), Intent::FinishUpload(version.number, language));
            self.update_function(tenant, &id, Edit::default(), intent, &Precondition::Any).await?;
        }
        Ok(())
    }
}

//! Building a queued upload in the background, and activating it.

use std::sync::Arc;

use super::builds::Builds;
use super::details::Precondition;
use super::edit::Edit;
use super::functions::Functions;
use super::retries::{check_interruptions, is_transient, retry_delay};
use super::update::{Intent, Updater};
use super::versions::Versions;
use crate::auth::Tenant;
use crate::error::{Code, Detail, Result};
use crate::records::{BuildPayload, Records, Task, Version, VersionStatus};

/// With [`retry_delay`], an outage of about five minutes.
const MAX_TRANSIENT_FAILURES: u32 = 10;

pub(super) struct UploadBuilder {
    functions: Arc<Functions>,
    versions: Arc<Versions>,
    builds: Arc<Builds>,
    updater: Arc<Updater>,
    records: Records,
}

impl UploadBuilder {
    pub fn new(
        functions: Arc<Functions>,
        versions: Arc<Versions>,
        builds: Arc<Builds>,
        updater: Arc<Updater>,
        records: Records,
    ) -> Self {
        Self { functions, versions, builds, updater, records }
    }

    /// One attempt at the task.
    pub async fn run(&self, tenant: &Tenant, task: &Task<BuildPayload>) -> Result<()> {
        let (payload, id) = (&task.payload, task.function.to_string());
        let stored = self.records.stored_versions(tenant, Some(task.function)).await?;
        let Some(stored) = stored.into_iter().find(|stored| stored.version.number == payload.version) else {
            return self.records.delete_task(task).await;
        };
        let mut version = stored.version;
        // Its request has stored it, and is about to write that to the Function.
        if stored.is_held
            && version.status == VersionStatus::Building
            && self.functions.get(tenant, &id).await.is_ok_and(|function| !function.uploads.contains(&payload.version))
        {
            return self.records.postpone(task, payload, retry_delay(1)).await;
        }
        match self.build_and_activate(tenant, task, &mut version).await {
            Ok(()) => {}
            Err(error)
                if (is_transient(&error) || error.code == Code::Conflict)
                    && payload.transient_failures < MAX_TRANSIENT_FAILURES =>
            {
                let payload = BuildPayload { transient_failures: payload.transient_failures + 1, ..payload.clone() };
                return self.records.postpone(task, &payload, retry_delay(payload.transient_failures)).await;
            }
            Err(error) => {
                match error.detail {
                    Some(Detail::Log(trace)) if error.code == Code::LoadFailed => {
                        version.build_log.push_str(&format!("{trace}\n{}", error.message));
                    }
                    // An image's log begins with that of its dependencies.
                    Some(Detail::Log(log)) if log.starts_with(version.build_log.trim()) => version.build_log = log,
                    Some(Detail::Log(log)) => version.build_log.push_str(&log),
                    _ => version.build_log.push_str(&error.message),
                }
                version.status = VersionStatus::Failed;
            }
        }
        // Before `finish_build`, which ends the lease and so cancels this future.
        if let Ok(function) = self.functions.get(tenant, &id).await {
            // The store may have taken an activation whose answer was lost.
            if function.version == Some(version.number) {
                version.status = VersionStatus::Ready;
            }
            self.versions.prune(tenant, &function).await.ok();
        }
        self.records.finish_build(tenant, task, &version).await
    }

    async fn build_and_activate(
        &self,
        tenant: &Tenant,
        task: &Task<BuildPayload>,
        version: &mut Version,
    ) -> Result<()> {
        check_interruptions(task)?;
        let BuildPayload { language, activate, skip_check, .. } = task.payload;
        // An earlier try may have got as far as building.
        if version.status == VersionStatus::Building {
            let function = self.functions.get(tenant, &task.function.to_string()).await?;
            let secrets = self.functions.secrets(tenant, &function).await?;
            self.builds.build_queued(tenant, task, &function, &secrets, version).await?;
        }
        if activate {
            let (id, intent) = (task.function.to_string(), Intent::FinishUpload(version.number, language));
            self.updater.update(tenant, &id, Edit::checked(!skip_check), intent, &Precondition::Any).await?;
        }
        Ok(())
    }
}

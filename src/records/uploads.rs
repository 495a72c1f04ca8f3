//! Versions that are stored first and built afterwards.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::built::{self, Built};
use super::tasks::{self, Task, TaskPayload};
use super::version::{Version, VersionStatus};
use super::versions::{self, NewVersion};
use super::{holds::Hold, store::Records};
use crate::auth::{self, Tenant};
use crate::error::{Code, Detail, Error, Result};
use crate::model::{FunctionChanges, Language};
use crate::origin::Origin;
use crate::sql::{Transaction, args, from_json};
use crate::translate::FunctionView;

/// `limit` is for each tenant.
pub fn too_many_builds(limit: u32) -> Error {
    let message = format!("too many builds are waiting: the queue holds {limit}");
    Error::new(Code::QueueFull, message).with(Detail::RetryAfter(5))
}

#[derive(Clone, Serialize, Deserialize)]
pub struct BuildPayload {
    pub version: u32,
    pub language: Language,
    pub activate: bool,
    /// Activate it without loading it first.
    #[serde(default)]
    pub skip_check: bool,
    /// Use no earlier version's dependencies.
    #[serde(default)]
    pub reinstall: bool,
    /// How often the platform, not the code, made it fail.
    #[serde(rename = "setbacks")]
    pub transient_failures: u32,
    /// The upload's, so that its activation is audited as its sender's.
    #[serde(default)]
    pub origin: Origin,
}

impl BuildPayload {
    /// For a version that has no number yet.
    pub fn new(language: Language, changes: &FunctionChanges) -> Self {
        let (skip_check, reinstall) = (changes.check == Some(false), changes.reinstall == Some(true));
        Self {
            version: 0,
            language,
            activate: false,
            skip_check,
            reinstall,
            transient_failures: 0,
            origin: Origin::current(),
        }
    }
}

impl TaskPayload for BuildPayload {
    const KIND: &'static str = "build";

    fn origin(&self) -> Origin {
        Origin { is_queued: true, ..self.origin.clone() }
    }
}

impl Records {
    /// Stores a version that is building, with the task that will build it.
    pub async fn queue_version(
        &self,
        tenant: &Tenant,
        function: &FunctionView,
        new: NewVersion,
        payload: BuildPayload,
        max_waiting: u32,
    ) -> Result<Version> {
        let (version, mut transaction) = self.insert_upload(tenant, function, new, max_waiting).await?;
        let payload = BuildPayload { version: version.number, ..payload };
        tasks::add(&mut transaction, tenant, Uuid::now_v7(), function.id, &payload).await?;
        self.commit_tasks(transaction).await?;
        Ok(version)
    }

    /// The same, for a task that also activates it. That task waits while the upload is held and not yet accepted.
    pub async fn queue_to_activate(
        &self,
        tenant: &Tenant,
        function: &FunctionView,
        new: NewVersion,
        payload: BuildPayload,
        max_waiting: u32,
    ) -> Result<Hold> {
        let (version, mut transaction) = self.insert_upload(tenant, function, new, max_waiting).await?;
        let (task, payload) = (Uuid::now_v7(), BuildPayload { version: version.number, activate: true, ..payload });
        tasks::add(&mut transaction, tenant, task, function.id, &payload).await?;
        let hold = self.hold(&mut transaction, tenant, function.id, version.number).await?;
        transaction.commit().await?;
        Ok(Hold { task: Some(task), ..hold.ok_or_else(|| version.missing())? })
    }

    async fn insert_upload(
        &self,
        tenant: &Tenant,
        function: &FunctionView,
        new: NewVersion,
        max_waiting: u32,
    ) -> Result<(Version, Transaction)> {
        let sql = "SELECT COUNT(*) FROM tasks WHERE kind = $1 AND namespace = $2";
        if self.0.database.number(sql, args![BuildPayload::KIND, tenant]).await? >= max_waiting.into() {
            return Err(too_many_builds(max_waiting));
        }
        self.insert_version(tenant, function.id, &function.name, new, VersionStatus::Building).await
    }

    /// Gives the version what was built from it. Its task goes on.
    pub async fn mark_built(
        &self,
        tenant: &Tenant,
        task: &Task<BuildPayload>,
        version: &mut Version,
        built: &Built,
    ) -> Result<()> {
        let written = built.files(tenant);
        if !written.files.is_empty() {
            self.write_files(tenant, &written.files).await?;
        }
        let Some(mut transaction) = self.begin_as_holder(tenant, task).await? else {
            self.discard_files(tenant, &written.files).await?;
            return Err(Error::new(Code::Conflict, "the build was cancelled"));
        };
        let (built_for, build_log) = (built.built_for.clone(), built.log.clone());
        // A migration may have changed it since the task read it.
        let stored = versions::read_again(&mut transaction, tenant, task.function, version).await?;
        let status = VersionStatus::once_built(version.packaging);
        let mut ready = Version { status, built_for, build_log, ..stored.ok_or_else(|| version.missing())? };
        written.give_to(&mut transaction, &mut ready).await?;
        versions::save(&mut transaction, tenant, task.function, &ready).await?;
        built::release(&mut transaction, tenant, version).await?;
        transaction.commit().await?;
        *version = ready;
        Ok(())
    }

    /// Stores the version's log and its status, now ready or failed, and ends its task.
    pub async fn finish_build(&self, tenant: &Tenant, task: &Task<BuildPayload>, version: &Version) -> Result<()> {
        let Some(mut transaction) = self.begin_as_holder(tenant, task).await? else { return Ok(()) };
        // A rebuild may have replaced its output meanwhile.
        if let Some(stored) = versions::read(&mut transaction, tenant, task.function, version.number).await? {
            let finished = Version { status: version.status, build_log: version.build_log.clone(), ..stored };
            versions::save(&mut transaction, tenant, task.function, &finished).await?;
        }
        tasks::delete(&mut transaction, task.id).await?;
        self.commit_tasks(transaction).await
    }

    /// The route prefix, function and number of each building or failed upload that format 1 recorded as awaited.
    pub async fn awaited_uploads(&self) -> Result<Vec<(String, Uuid, u32)>> {
        let sql = "SELECT f.namespace, f.id, v.data FROM functions f JOIN versions v
                   ON v.namespace = f.namespace AND v.function_id = f.id AND v.number = f.awaited_version";
        let mut unfinished = Vec::new();
        for (namespace, id, data) in self.0.database.all::<(String, String, String)>(sql, args![]).await? {
            let version: Version = from_json((data,))?;
            if let Some(prefix) = auth::prefix_of(&namespace).filter(|_| version.status != VersionStatus::Ready) {
                unfinished.push((prefix.into(), id.parse().map_err(Error::internal)?, version.number));
            }
        }
        Ok(unfinished)
    }

    pub async fn clear_awaited_uploads(&self) -> Result<()> {
        let sql = "UPDATE functions SET awaited_version = NULL WHERE awaited_version IS NOT NULL";
        self.0.database.execute(sql, args![]).await.map(drop)
    }
}

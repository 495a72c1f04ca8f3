//! Versions that are stored first and built afterwards.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::tasks::{self, Task, Work};
use super::versions::built_file;
use super::{NewVersion, Records, Version, VersionStatus, files};
use crate::auth::Tenant;
use crate::code::Bundle;
use crate::error::{Code, Detail, Error, Result};
use crate::model::Language;
use crate::sql::{Transaction, args, from_json, to_json};
use crate::translate::FunctionView;

/// `limit` is for each tenant.
pub fn too_many_builds(limit: u32) -> Error {
    let message = format!("too many builds are waiting: the queue holds {limit}");
    Error::new(Code::QueueFull, message).with(Detail::RetryAfter(5))
}

#[derive(Clone, Serialize, Deserialize)]
pub struct BuildWork {
    pub version: u32,
    pub language: Language,
    pub activate: bool,
    /// How often the platform, not the code, made it fail.
    pub setbacks: u32,
}

impl Work for BuildWork {
    const KIND: &'static str = "build";
}

impl Records {
    /// Stores a version that is building, with the task that will build it.
    pub async fn queue_version(
        &self,
        tenant: &Tenant,
        function: &FunctionView,
        new: NewVersion,
        language: Language,
        activate: bool,
        max_waiting: u32,
    ) -> Result<Version> {
        let id = function.id;
        let sql = "SELECT COUNT(*) FROM tasks WHERE kind = $1 AND namespace = $2";
        if self.0.database.number(sql, args![BuildWork::KIND, tenant]).await? >= max_waiting.into() {
            return Err(too_many_builds(max_waiting));
        }
        let (version, mut transaction) =
            self.insert_version(tenant, id, &function.name, new, VersionStatus::Building).await?;
        let work = BuildWork { version: version.number, language, activate, setbacks: 0 };
        tasks::add(&mut transaction, tenant, Uuid::now_v7(), id, &work).await?;
        if activate {
            let sql = "UPDATE functions SET awaited_version = $3 WHERE namespace = $1 AND id = $2";
            transaction.execute(sql, args![tenant, id, version.number]).await?;
        }
        self.commit_tasks(transaction).await?;
        Ok(version)
    }

    /// Adds what was built to a version that is still building.
    pub async fn attach_build(
        &self,
        tenant: &Tenant,
        task: &Task<BuildWork>,
        version: &mut Version,
        built: &Bundle,
    ) -> Result<()> {
        let written = [built_file(tenant, built)];
        self.write_files(tenant, &written).await?;
        let Some(mut transaction) = self.begin_as_holder(tenant, task).await? else {
            self.abandon(tenant, &written).await?;
            return Err(Error::new(Code::Conflict, "the build was cancelled"));
        };
        files::keep(&mut transaction, &written).await?;
        version.built_key = Some(written[0].path.clone());
        save(&mut transaction, tenant, task.function, version).await?;
        transaction.commit().await
    }

    /// Stores the version, now ready or failed, and ends its task.
    pub async fn finish_build(&self, tenant: &Tenant, task: &Task<BuildWork>, version: &Version) -> Result<()> {
        let Some(mut transaction) = self.begin_as_holder(tenant, task).await? else { return Ok(()) };
        save(&mut transaction, tenant, task.function, version).await?;
        tasks::end(&mut transaction, task.id).await?;
        self.commit_tasks(transaction).await
    }

    /// By function: the latest upload that was to become active, however it went.
    pub async fn awaited_versions(&self, tenant: &Tenant) -> Result<HashMap<Uuid, Version>> {
        let sql = "SELECT f.id, v.data FROM functions f JOIN versions v
                   ON v.namespace = f.namespace AND v.function_id = f.id AND v.number = f.awaited_version
                   WHERE f.namespace = $1";
        let rows: Vec<(String, String)> = self.0.database.all(sql, args![tenant]).await?;
        rows.into_iter().map(|(id, data)| Ok((id.parse().map_err(Error::internal)?, from_json((data,))?))).collect()
    }

    /// The user has chosen a version: no earlier upload is to replace it, and one that failed is no longer news.
    pub async fn await_no_version(&self, tenant: &Tenant, id: Uuid) -> Result<()> {
        let sql = "UPDATE functions SET awaited_version = NULL WHERE namespace = $1 AND id = $2";
        self.0.database.execute(sql, args![tenant, id]).await.map(drop)
    }
}

async fn save(transaction: &mut Transaction, tenant: &Tenant, id: Uuid, version: &Version) -> Result<()> {
    let sql = "UPDATE versions SET data = $4 WHERE namespace = $1 AND function_id = $2 AND number = $3";
    transaction.execute(sql, args![tenant, id, version.number, to_json(version)?]).await.map(drop)
}

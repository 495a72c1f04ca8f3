//! Tasks that build a version again, because its output has an old format or is for another interpreter.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::built::{self, Built};
use super::files;
use super::store::Records;
use super::tasks::{self, Task, TaskPayload};
use super::{version::Version, versions};
use crate::auth::Tenant;
use crate::error::{Code, Error, Result};
use crate::sql::{args, from_json, to_json};

#[derive(Clone, Serialize, Deserialize)]
pub struct RebuildPayload {
    pub version: u32,
    /// The latest attempt's, if there has been one.
    pub failure: Option<RebuildFailure>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct RebuildFailure {
    pub cause: String,
    pub at: DateTime<Utc>,
    /// How many attempts have failed.
    pub count: u32,
}

impl TaskPayload for RebuildPayload {
    const KIND: &'static str = "rebuild";
}

/// A rebuild's place in the queue. It is stored as a `due_at` that has long passed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    /// A call or a rollback is waiting for it.
    Awaited,
    Active,
    Inactive,
}

impl Records {
    /// Queues the version's rebuild, or moves it ahead. One that is running is left alone.
    pub async fn queue_rebuild(&self, tenant: &Tenant, function: Uuid, version: u32, urgency: Urgency) -> Result<()> {
        let (id, due_at) = (task_id(function, version), urgency as u32);
        // Those who wait ask again and again, so check without the lock first.
        let sql = "SELECT COUNT(*) FROM tasks WHERE id = $1 AND (holder <> '' OR due_at <= $2)";
        if self.0.database.number(sql, args![id, due_at]).await? > 0 {
            return Ok(());
        }
        let data = to_json(&RebuildPayload { version, failure: None })?;
        let sql = "INSERT INTO tasks (id, kind, namespace, prefix, function_id, due_at, data)
                   VALUES ($1, $2, $3, $4, $5, $6, $7)
                   ON CONFLICT (id) DO UPDATE SET due_at = $6 WHERE tasks.holder = '' AND tasks.due_at > $6";
        let mut transaction = self.0.database.begin(tenant.namespace()).await?;
        transaction
            .execute(sql, args![id, RebuildPayload::KIND, tenant, tenant.prefix(), function, due_at, data])
            .await?;
        self.commit_tasks(transaction).await
    }

    pub async fn rebuild_failure(&self, function: Uuid, version: u32) -> Result<Option<RebuildFailure>> {
        let sql = "SELECT data FROM tasks WHERE id = $1";
        let row = self.0.database.first(sql, args![task_id(function, version)]).await?;
        Ok(row.map(from_json::<RebuildPayload>).transpose()?.and_then(|payload| payload.failure))
    }

    /// The tenant's that have not succeeded yet, each with its function's id.
    pub async fn rebuilds(&self, tenant: &Tenant) -> Result<Vec<(Uuid, RebuildPayload)>> {
        let sql = "SELECT function_id, data FROM tasks WHERE kind = $1 AND namespace = $2";
        let rows = self.0.database.all::<(String, String)>(sql, args![RebuildPayload::KIND, tenant]).await?;
        rows.into_iter().map(|(id, data)| Ok((id.parse().map_err(Error::internal)?, from_json((data,))?))).collect()
    }

    /// Over all tenants: how many have not succeeded yet, and how many of those have failed.
    pub async fn count_rebuilds(&self) -> Result<(u64, u64)> {
        let sql =
            r#"SELECT COUNT(*), COUNT(CASE WHEN data LIKE '%"failure":{%' THEN 1 END) FROM tasks WHERE kind = $1"#;
        let (all, failed): (i64, i64) =
            self.0.database.first(sql, args![RebuildPayload::KIND]).await?.unwrap_or_default();
        Ok((all as u64, failed as u64))
    }

    /// Puts `built` in the place of the version's output. A full quota does not refuse it, since the old output goes.
    pub async fn replace_build(&self, tenant: &Tenant, task: &Task<RebuildPayload>, built: &Built) -> Result<()> {
        let mut written = built.files(tenant);
        written.files.iter_mut().for_each(|file| file.charged = false);
        self.write_files(tenant, &written.files).await?;
        let replace = async {
            let cancelled = || Error::new(Code::Conflict, "the rebuild was cancelled");
            let mut transaction = self.begin_as_holder(tenant, task).await?.ok_or_else(cancelled)?;
            let old = versions::read(&mut transaction, tenant, task.function, task.payload.version).await?;
            let old = old.ok_or_else(cancelled)?;
            let mut new = Version { built_for: built.built_for.clone(), base_image: None, ..old.clone() };
            written.give_to(&mut transaction, &mut new).await?;
            for file in &written.files {
                files::charge(&mut transaction, file).await?;
            }
            versions::save(&mut transaction, tenant, task.function, &new).await?;
            built::release(&mut transaction, tenant, &old).await?;
            Ok(transaction)
        };
        match replace.await {
            Ok(transaction) => self.commit_discards(transaction).await,
            Err(error) => self.discard_files(tenant, &written.files).await.and(Err(error)),
        }
    }

    pub async fn finish_rebuild(&self, tenant: &Tenant, task: &Task<RebuildPayload>) -> Result<()> {
        let Some(mut transaction) = self.begin_as_holder(tenant, task).await? else { return Ok(()) };
        tasks::delete(&mut transaction, task.id).await?;
        self.commit_tasks(transaction).await
    }
}

/// The same for each request, so that a version has one task at most.
fn task_id(function: Uuid, version: u32) -> Uuid {
    Uuid::from_u128(function.as_u128() ^ u128::from(version))
}

//! Jobs. One that has not finished also has a task, of the same id.

use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;
use uuid::Uuid;

use super::store::{Records, Usage};
use super::tasks::{self, Task, TaskPayload};
use super::{functions::register_function, page::Page};
use crate::auth::Tenant;
use crate::error::{Error, Result, quoted};
use crate::origin::Origin;
use crate::sql::{Transaction, args, from_json, to_json};
use crate::trace::TraceContext;

/// A list leaves out a result that is larger, so that a page's size is bounded.
const MAX_LISTED_RESULT: usize = 64 << 10;

/// A query on `ranked`: the jobs of the tenant `$1`, where `kept` marks each function's last `$2` failed ones.
macro_rules! with_ranked {
    ($query:literal) => {
        concat!(
            "WITH ranked AS (
                 SELECT id, finished, size, CASE WHEN failed = 1
                     AND ROW_NUMBER() OVER (PARTITION BY function_id, failed ORDER BY id DESC) <= $2
                     THEN 1 ELSE 0 END AS kept
                 FROM jobs WHERE namespace = $1) ",
            $query
        )
    };
}

const COUNT: &str = with_ranked!("SELECT COUNT(*) FROM ranked WHERE kept = 0");

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub enum Phase {
    #[default]
    Pending,
    Running,
    Succeeded,
    Failed,
}

/// One background run of a function.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Job {
    pub id: Uuid,
    pub name: String,
    pub function: String,
    pub phase: Phase,
    /// How many more attempts may follow a first one that fails.
    pub retries: u32,
    pub attempts: u32,
    /// The body of the last answer: as it was sent if it is JSON, else its text.
    #[schema(value_type = Value)]
    pub result: Option<Box<RawValue>>,
    /// The exact body, when it is not UTF-8.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result_base64: Option<String>,
    /// Whether `result` is incomplete. A list leaves out one of over 64 KB: read the job for it.
    pub result_truncated: bool,
    /// Why the last attempt failed, or why the job is waiting.
    pub error: Option<String>,
    /// The last attempt's entry in the function's history.
    pub invocation_id: Option<Uuid>,
    pub created_at: DateTime<Utc>,
    pub started_at: Option<DateTime<Utc>>,
    pub finished_at: Option<DateTime<Utc>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct JobPayload {
    /// JSON text.
    pub event: String,
    /// Attempts that ran to their end and failed. One that a crash cut short is not among them.
    pub failures: u32,
    /// That of the request which made the job.
    #[serde(default)]
    pub trace: TraceContext,
}

impl TaskPayload for JobPayload {
    const KIND: &'static str = "job";
    const WAITS_AFTER_RESTORE: bool = true;

    fn origin(&self) -> Origin {
        Origin { trace: self.trace.clone(), ..Origin::default() }
    }
}

impl Records {
    pub async fn add_job(&self, tenant: &Tenant, function: Uuid, job: &Job, event: String) -> Result<()> {
        let mut transaction = self.0.database.begin(tenant.namespace()).await?;
        if !register_function(&mut transaction, tenant, function).await? {
            return Err(Error::not_found("function", &job.function));
        }
        // Another job's id is taken too, or that id would stop meaning that job.
        let sql = "SELECT COUNT(*) FROM jobs WHERE namespace = $1 AND id = $2";
        let is_an_id = transaction.number(sql, args![tenant, &*job.name]).await? > 0;
        let sql = "INSERT INTO jobs (namespace, name, id, function_id, finished, data) VALUES ($1, $2, $3, $4, 0, $5)
                   ON CONFLICT DO NOTHING";
        if is_an_id || transaction.execute(sql, args![tenant, &*job.name, job.id, function, to_json(job)?]).await? == 0
        {
            return Err(Error::already_exists("job", &job.name));
        }
        if !self.trim_to_count(&mut transaction, tenant).await? {
            return Err(Error::quota("jobs", self.max_jobs(tenant)));
        }
        let payload = JobPayload { event, failures: 0, trace: Origin::current().trace };
        tasks::add(&mut transaction, tenant, job.id, function, &payload).await?;
        self.commit_tasks(transaction).await
    }

    /// How many jobs the tenant has, and may have.
    pub async fn job_usage(&self, tenant: &Tenant) -> Result<Usage> {
        let settings = &self.0.settings;
        let used = self.0.database.number(COUNT, args![tenant, settings.failures_kept]).await?;
        Ok(Usage { used, limit: self.max_jobs(tenant) })
    }

    /// By name, or else by id.
    pub async fn job(&self, tenant: &Tenant, key: &str) -> Result<Job> {
        let sql = "SELECT CASE WHEN whole = '' THEN data ELSE whole END FROM jobs
                   WHERE namespace = $1 AND (name = $2 OR id = $2) ORDER BY name = $2 DESC";
        from_json(self.0.database.first(sql, args![tenant, key]).await?.ok_or_else(|| Error::not_found("job", key))?)
    }

    /// Newest first, without large results. A page ends before a job's name or id.
    pub async fn jobs(&self, tenant: &Tenant, page: Page) -> Result<Vec<Job>> {
        let before = match page.before.as_deref().map(|key| (key, key.parse())) {
            None => Uuid::max(),
            Some((_, Ok(id))) => id,
            Some((name, Err(_))) => {
                let sql = "SELECT data FROM jobs WHERE namespace = $1 AND name = $2";
                let unknown = || Error::invalid(format!("before must be a job's name or id, not {}", quoted(name)));
                from_json::<Job>(self.0.database.first(sql, args![tenant, name]).await?.ok_or_else(unknown)?)?.id
            }
        };
        let sql = "SELECT data FROM jobs WHERE namespace = $1 AND id < $2 ORDER BY id DESC LIMIT $3";
        self.0.database.all(sql, args![tenant, before, page.limit]).await?.into_iter().map(from_json).collect()
    }

    /// Also cancels it: the server that runs it loses the lease.
    pub async fn delete_job(&self, tenant: &Tenant, id: Uuid) -> Result<()> {
        let mut transaction = self.0.database.begin(tenant.namespace()).await?;
        transaction.execute("DELETE FROM jobs WHERE id = $1", args![id]).await?;
        tasks::delete(&mut transaction, id).await?;
        self.commit_tasks(transaction).await?;
        self.0.task_cancelled.notify_waiters();
        Ok(())
    }

    /// Stores the job's progress, and ends its task if it has finished. False if the task is no longer ours.
    pub async fn save_job(&self, tenant: &Tenant, task: &Task<JobPayload>, job: &Job) -> Result<bool> {
        let Some(mut transaction) = self.begin_as_holder(tenant, task).await? else { return Ok(false) };
        save(&mut transaction, job).await?;
        if job.finished_at.is_some() {
            tasks::delete(&mut transaction, task.id).await?;
            self.trim_to_size(&mut transaction, tenant, job.id).await?;
        }
        self.commit_tasks(transaction).await.map(|()| true)
    }

    /// Stores the job, and releases its task, to be taken again after `delay`.
    pub async fn retry_job(
        &self,
        tenant: &Tenant,
        task: &Task<JobPayload>,
        job: &Job,
        payload: &JobPayload,
        delay: Duration,
    ) -> Result<()> {
        let Some(mut transaction) = self.begin_as_holder(tenant, task).await? else { return Ok(()) };
        save(&mut transaction, job).await?;
        tasks::release(&mut transaction, task, payload, Utc::now() + delay).await?;
        self.commit_tasks(transaction).await
    }

    /// Deletes the oldest finished jobs that are over the quota. False if too few have finished.
    async fn trim_to_count(&self, transaction: &mut Transaction, tenant: &Tenant) -> Result<bool> {
        let settings = &self.0.settings;
        let count = transaction.number(COUNT, args![tenant, settings.failures_kept]).await?;
        let surplus = count.saturating_sub(self.max_jobs(tenant));
        let sql = with_ranked!(
            "DELETE FROM jobs WHERE id IN (SELECT id FROM ranked WHERE finished = 1 AND kept = 0 ORDER BY id LIMIT $3)"
        );
        Ok(surplus == 0 || transaction.execute(sql, args![tenant, settings.failures_kept, surplus]).await? == surplus)
    }

    /// Deletes the oldest finished jobs that are over the byte quota: kept failures last, and `latest` never.
    async fn trim_to_size(&self, transaction: &mut Transaction, tenant: &Tenant, latest: Uuid) -> Result<()> {
        let sql = with_ranked!(
            "DELETE FROM jobs WHERE id <> $3 AND id IN (
                 SELECT id FROM (
                     SELECT id, SUM(size) OVER (ORDER BY id = $3 DESC, kept DESC, id DESC) AS running_size
                     FROM ranked WHERE finished = 1) AS sizes
                 WHERE running_size > $4)"
        );
        let settings = &self.0.settings;
        transaction
            .execute(sql, args![tenant, settings.failures_kept, latest, settings.quota_job_bytes])
            .await
            .map(drop)
    }
}

async fn save(transaction: &mut Transaction, job: &Job) -> Result<()> {
    let (mut data, mut whole) = (to_json(job)?, String::new());
    if job.result.as_ref().is_some_and(|result| result.get().len() > MAX_LISTED_RESULT) {
        let listed = Job { result: None, result_base64: None, result_truncated: true, ..job.clone() };
        whole = std::mem::replace(&mut data, to_json(&listed)?);
    }
    let (failed, size) = (job.phase == Phase::Failed, (data.len() + whole.len()) as u64);
    let sql = "UPDATE jobs SET finished = $2, failed = $3, size = $4, data = $5, whole = $6 WHERE id = $1";
    transaction.execute(sql, args![job.id, job.finished_at.is_some(), failed, size, data, whole]).await.map(drop)
}

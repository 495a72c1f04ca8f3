//! Jobs. One that has not finished also has a task, of the same id.

use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use super::tasks::{self, Task, Work};
use super::{Page, Records, functions::enrol};
use crate::auth::Tenant;
use crate::error::{Error, Result, quoted};
use crate::sql::{Transaction, args, from_json, to_json};

const COUNT: &str = "SELECT COUNT(*) FROM jobs WHERE namespace = $1";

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
    /// The body of the last answer: parsed if it is JSON, else its text.
    pub result: serde_json::Value,
    /// Whether `result` is only the start of that text: 64 KB, by default.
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
pub struct JobWork {
    /// JSON text.
    pub event: String,
    /// Attempts that ran to their end and failed. One that a crash cut short is not among them.
    pub failures: u32,
}

impl Work for JobWork {
    const KIND: &'static str = "job";
}

impl Records {
    pub async fn add_job(&self, tenant: &Tenant, function: Uuid, job: &Job, event: String) -> Result<()> {
        let mut transaction = self.0.database.begin(tenant.namespace()).await?;
        if !enrol(&mut transaction, tenant, function).await? {
            return Err(Error::not_found("function", &job.function));
        }
        // Another job's id is taken too, or that id would stop meaning that job.
        let sql = "SELECT COUNT(*) FROM jobs WHERE namespace = $1 AND id = $2";
        let is_an_id = transaction.number(sql, args![tenant, &*job.name]).await? > 0;
        let sql = "INSERT INTO jobs VALUES ($1, $2, $3, $4, 0, $5) ON CONFLICT DO NOTHING";
        if is_an_id || transaction.execute(sql, args![tenant, &*job.name, job.id, function, to_json(job)?]).await? == 0
        {
            return Err(Error::already_exists("job", &job.name));
        }
        let limit = self.0.settings.quota_jobs;
        let count = transaction.number(COUNT, args![tenant]).await?;
        let surplus = count.saturating_sub(limit);
        let sql = "DELETE FROM jobs WHERE id IN (
                       SELECT id FROM jobs WHERE namespace = $1 AND finished = 1 ORDER BY id LIMIT $2)";
        if transaction.execute(sql, args![tenant, surplus]).await? < surplus {
            return Err(Error::quota("jobs", limit));
        }
        tasks::add(&mut transaction, tenant, job.id, function, &JobWork { event, failures: 0 }).await?;
        self.commit_tasks(transaction).await
    }

    /// How many jobs the tenant has, and may have.
    pub async fn job_usage(&self, tenant: &Tenant) -> Result<(u64, u64)> {
        Ok((self.0.database.number(COUNT, args![tenant]).await?, self.0.settings.quota_jobs))
    }

    /// By name, or else by id.
    pub async fn job(&self, tenant: &Tenant, key: &str) -> Result<Job> {
        let sql = "SELECT data FROM jobs WHERE namespace = $1 AND (name = $2 OR id = $2) ORDER BY name = $2 DESC";
        from_json(self.0.database.first(sql, args![tenant, key]).await?.ok_or_else(|| Error::not_found("job", key))?)
    }

    /// Newest first. A page ends before a job's name or id.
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

    /// Also cancels it: whoever holds its task loses the lease.
    pub async fn delete_job(&self, tenant: &Tenant, key: &str) -> Result<()> {
        let job = self.job(tenant, key).await?;
        let mut transaction = self.0.database.begin(tenant.namespace()).await?;
        transaction.execute("DELETE FROM jobs WHERE id = $1", args![job.id]).await?;
        tasks::end(&mut transaction, job.id).await?;
        self.commit_tasks(transaction).await?;
        self.0.task_cancelled.notify_waiters();
        Ok(())
    }

    /// Stores the job's progress, and ends its task if it has finished. False if the task is no longer ours.
    pub async fn save_job(&self, tenant: &Tenant, task: &Task<JobWork>, job: &Job) -> Result<bool> {
        let Some(mut transaction) = self.begin_as_holder(tenant, task).await? else { return Ok(false) };
        save(&mut transaction, job).await?;
        if job.finished_at.is_some() {
            tasks::end(&mut transaction, task.id).await?;
        }
        self.commit_tasks(transaction).await.map(|()| true)
    }

    /// Stores the job, and gives its task back to be taken again after a pause.
    pub async fn retry_job(
        &self,
        tenant: &Tenant,
        task: &Task<JobWork>,
        job: &Job,
        work: &JobWork,
        pause: Duration,
    ) -> Result<()> {
        let Some(mut transaction) = self.begin_as_holder(tenant, task).await? else { return Ok(()) };
        save(&mut transaction, job).await?;
        tasks::release(&mut transaction, task, work, Utc::now() + pause).await?;
        self.commit_tasks(transaction).await
    }
}

async fn save(transaction: &mut Transaction, job: &Job) -> Result<()> {
    let sql = "UPDATE jobs SET finished = $2, data = $3 WHERE id = $1";
    transaction.execute(sql, args![job.id, job.finished_at.is_some(), to_json(job)?]).await.map(drop)
}

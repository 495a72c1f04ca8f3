//! Storing jobs. One that has not finished is *waiting*: it also has a task of the same id, and counts in its function's
//! row. Nothing that accepts, starts or finishes a job reads the other waiting ones.

use std::time::Duration;

use chrono::Utc;
use serde_json::value::RawValue;
use sqlx::AssertSqlSafe;
use uuid::Uuid;

use super::job::{Attempt, Job, JobPayload, Phase};
use super::store::{Records, Usage};
use super::tasks::{self, Task};
use super::{functions::register_function, page::Page};
use crate::auth::Tenant;
use crate::error::{Code, Error, Result, quoted, size};
use crate::model::Quota;
use crate::origin::Origin;
use crate::sql::{Transaction, args, from_json, to_json};

/// A list leaves out an event or a result that is larger, so that a page's size is bounded.
const MAX_LISTED: usize = 64 << 10;
/// More than one run can have. A job that is run again keeps its earlier ones too.
const ATTEMPTS_KEPT: usize = 20;
const LOG_NOT_KEPT: &str = "[this log was not kept: waiting jobs are over their size quota]";

/// A query on `ranked`: the finished jobs of the tenant `$1`, where `kept` marks each function's last `$2` failed ones.
macro_rules! with_ranked {
    ($query:literal) => {
        concat!(
            "WITH ranked AS (
                 SELECT id, finished_at, size, CASE WHEN failed = 1
                     AND ROW_NUMBER() OVER (PARTITION BY function_id, failed ORDER BY finished_at DESC, id DESC) <= $2
                     THEN 1 ELSE 0 END AS kept
                 FROM jobs WHERE namespace = $1 AND finished = 1) ",
            $query
        )
    };
}

/// The number of a tenant's waiting jobs, and the size of their events and logs.
pub(super) const WAITING: &str =
    "SELECT CAST(COALESCE(SUM(waiting_jobs), 0) AS BIGINT), CAST(COALESCE(SUM(waiting_bytes), 0) AS BIGINT)
                       FROM functions WHERE namespace = $1 AND deleted_at IS NULL AND waiting_jobs > 0";
const WHOLE_BY_ID: &str =
    "SELECT CASE WHEN whole = '' THEN data ELSE whole END, function_id FROM jobs WHERE namespace = $1 AND id = $2";

impl Records {
    pub async fn add_job(&self, tenant: &Tenant, function: Uuid, job: &Job) -> Result<()> {
        let mut transaction = self.0.database.begin(tenant.namespace()).await?;
        if !register_function(&mut transaction, tenant, function).await? {
            return Err(Error::not_found("function", &job.function));
        }
        insert(&mut transaction, tenant, function, job).await?;
        self.check_waiting(&mut transaction, tenant).await?;
        self.commit_tasks(transaction).await
    }

    /// Queues a failed job again, with all its retries.
    pub async fn restart_job(&self, tenant: &Tenant, id: Uuid) -> Result<Job> {
        let mut transaction = self.0.database.begin(tenant.namespace()).await?;
        let row: Option<(String, String)> = transaction.first(WHOLE_BY_ID, args![tenant, id]).await?;
        let (data, function) = row.ok_or_else(|| Error::not_found("job", &id.to_string()))?;
        let job: Job = from_json((data,))?;
        let refusal = |why: &str| Error::new(Code::Conflict, format!("the job {} {why}", quoted(&job.name)));
        if job.phase != Phase::Failed {
            return Err(refusal(&format!("is {:?}, and only a failed one can be retried", job.phase)));
        }
        if job.event.is_none() {
            return Err(refusal("failed before events were kept; start a new one"));
        }
        let job = job.restarted();
        let logs = logs_with(&mut transaction, id, None).await?;
        transaction.execute("DELETE FROM jobs WHERE id = $1", args![id]).await?;
        insert(&mut transaction, tenant, function.parse().map_err(Error::internal)?, &job).await?;
        save_waiting_logs(&mut transaction, &job, logs).await?;
        self.check_waiting(&mut transaction, tenant).await?;
        self.commit_tasks(transaction).await.map(|()| job)
    }

    /// Of the finished jobs that are kept.
    pub async fn job_usage(&self, tenant: &Tenant) -> Result<Usage> {
        let sql = with_ranked!("SELECT COUNT(*) FROM ranked WHERE kept = 0");
        let used = self.0.database.number(sql, args![tenant, self.0.settings.failures_kept]).await?;
        Ok(Usage { used, limit: self.max_jobs(tenant) })
    }

    pub async fn waiting_job_usage(&self, tenant: &Tenant) -> Result<Usage> {
        let (used, _): (i64, i64) = self.0.database.first(WAITING, args![tenant]).await?.unwrap_or_default();
        Ok(Usage { used: used.max(0) as u64, limit: self.max_waiting_jobs(tenant) })
    }

    /// By name, or else by id.
    pub async fn job(&self, tenant: &Tenant, key: &str) -> Result<Job> {
        let sql = "SELECT CASE WHEN whole = '' THEN data ELSE whole END FROM jobs WHERE namespace = $1 AND name = $2";
        let found = match (self.0.database.first(sql, args![tenant, key]).await?, key.parse()) {
            (Some(row), _) => Some(from_json(row)?),
            (None, Ok(id)) => self.job_by_id(tenant, id).await?,
            (None, Err(_)) => None,
        };
        found.ok_or_else(|| Error::not_found("job", key))
    }

    pub async fn job_by_id(&self, tenant: &Tenant, id: Uuid) -> Result<Option<Job>> {
        let row: Option<(String, String)> = self.0.database.first(WHOLE_BY_ID, args![tenant, id]).await?;
        row.map(|(data, _)| from_json((data,))).transpose()
    }

    /// Oldest first.
    pub async fn job_attempts(&self, tenant: &Tenant, id: Uuid) -> Result<Vec<Attempt>> {
        let sql = "SELECT attempt_logs FROM jobs WHERE namespace = $1 AND id = $2";
        let row = self.0.database.first(sql, args![tenant, id]).await?;
        from_json(row.ok_or_else(|| Error::not_found("job", &id.to_string()))?)
    }

    /// Newest first, without large events and results. A page ends before a job's name or id.
    pub async fn jobs(
        &self,
        tenant: &Tenant,
        phase: Option<Phase>,
        function: Option<Uuid>,
        page: Page,
    ) -> Result<Vec<Job>> {
        let before = match page.before.as_deref().map(|key| (key, key.parse())) {
            None => Uuid::max(),
            Some((_, Ok(id))) => id,
            Some((name, Err(_))) => {
                let sql = "SELECT data FROM jobs WHERE namespace = $1 AND name = $2";
                let unknown = || Error::invalid(format!("before must be a job's name or id, not {}", quoted(name)));
                from_json::<Job>(self.0.database.first(sql, args![tenant, name]).await?.ok_or_else(unknown)?)?.id
            }
        };
        let in_phase = match phase {
            None => "TRUE",
            Some(Phase::Pending) => "finished = 0 AND running = 0",
            Some(Phase::Running) => "finished = 0 AND running = 1",
            Some(Phase::Succeeded) => "finished = 1 AND failed = 0",
            Some(Phase::Failed) => "finished = 1 AND failed = 1",
        };
        let sql = format!(
            "SELECT data FROM jobs WHERE namespace = $1 AND id < $2 AND {in_phase} AND ($3 = '' OR function_id = $3)
             ORDER BY id DESC LIMIT $4"
        );
        let values = args![tenant, before, function.map(|id| id.to_string()).unwrap_or_default(), page.limit];
        self.0.database.all(AssertSqlSafe(sql), values).await?.into_iter().map(from_json).collect()
    }

    /// Also cancels it: the server that runs it loses the lease.
    pub async fn delete_job(&self, tenant: &Tenant, id: Uuid) -> Result<()> {
        let mut transaction = self.0.database.begin(tenant.namespace()).await?;
        count_waiting(&mut transaction, id, -1).await?;
        transaction.execute("DELETE FROM jobs WHERE id = $1", args![id]).await?;
        tasks::delete(&mut transaction, id).await?;
        self.commit_tasks(transaction).await?;
        self.0.task_cancelled.notify_waiters();
        Ok(())
    }

    /// Stores the progress of a job that has not finished. False if the task is no longer ours.
    pub async fn save_job(&self, tenant: &Tenant, task: &Task<JobPayload>, job: &Job) -> Result<bool> {
        let Some(mut transaction) = self.begin_as_holder(tenant, task).await? else { return Ok(false) };
        save_progress(&mut transaction, job).await?;
        transaction.commit().await.map(|()| true)
    }

    /// Stores the job, and releases its task, to be taken again after `delay`.
    pub async fn postpone_job(
        &self,
        tenant: &Tenant,
        task: &Task<JobPayload>,
        job: &Job,
        attempt: Option<Attempt>,
        payload: &JobPayload,
        delay: Duration,
    ) -> Result<()> {
        let Some(mut transaction) = self.begin_as_holder(tenant, task).await? else { return Ok(()) };
        save_progress(&mut transaction, job).await?;
        if let Some(mut attempt) = attempt {
            let (_, bytes): (i64, i64) = transaction.first(WAITING, args![tenant]).await?.unwrap_or_default();
            if bytes.max(0) as u64 + attempt.logs.len() as u64 > self.0.settings.quota_job_bytes {
                attempt.logs = LOG_NOT_KEPT.into();
            }
            let logs = logs_with(&mut transaction, job.id, Some(attempt)).await?;
            save_waiting_logs(&mut transaction, job, logs).await?;
        }
        tasks::release(&mut transaction, task, payload, Utc::now() + delay).await?;
        self.commit_tasks(transaction).await
    }

    /// Stores the outcome, and ends the task. `next`, a job with its function's id, is queued in the same transaction.
    /// It takes the finished one's place, so no quota refuses it.
    pub async fn finish_job(
        &self,
        tenant: &Tenant,
        task: &Task<JobPayload>,
        job: &Job,
        attempt: Option<Attempt>,
        next: Option<(Uuid, Job)>,
    ) -> Result<()> {
        let Some(mut transaction) = self.begin_as_holder(tenant, task).await? else { return Ok(()) };
        count_waiting(&mut transaction, job.id, -1).await?;
        let (data, whole) = columns(job)?;
        let logs = logs_with(&mut transaction, job.id, attempt).await?;
        let (failed, size) = (job.phase == Phase::Failed, (data.len() + whole.len() + logs.len()) as u64);
        let sql = "UPDATE jobs SET finished = 1, running = 0, failed = $2, finished_at = $3, size = $4, data = $5,
                   whole = $6, attempt_logs = $7 WHERE id = $1";
        transaction.execute(sql, args![job.id, failed, Utc::now(), size, data, whole, logs]).await?;
        tasks::delete(&mut transaction, task.id).await?;
        self.trim_to_count(&mut transaction, tenant).await?;
        self.trim_to_size(&mut transaction, tenant, job.id).await?;
        if let Some((function, next)) = next
            && register_function(&mut transaction, tenant, function).await?
        {
            insert(&mut transaction, tenant, function, &next).await?;
        }
        self.commit_tasks(transaction).await
    }

    fn max_jobs(&self, tenant: &Tenant) -> u64 {
        self.0.profiles.own_limit(tenant, Quota::Jobs).unwrap_or(self.0.settings.quota_jobs)
    }

    fn max_waiting_jobs(&self, tenant: &Tenant) -> u64 {
        self.0.profiles.own_limit(tenant, Quota::WaitingJobs).unwrap_or(self.0.settings.quota_waiting_jobs)
    }

    /// Fails if the job that was just inserted is over a quota.
    async fn check_waiting(&self, transaction: &mut Transaction, tenant: &Tenant) -> Result<()> {
        let (count, bytes): (i64, i64) = transaction.first(WAITING, args![tenant]).await?.unwrap_or_default();
        let (max_count, max_bytes) = (self.max_waiting_jobs(tenant), self.0.settings.quota_job_bytes);
        // Nobody could read the outcome of a job that is not kept.
        if self.max_jobs(tenant) == 0 {
            Err(Quota::Jobs.exceeded(0))
        } else if count.max(0) as u64 > max_count {
            Err(Quota::WaitingJobs.exceeded(max_count))
        } else if bytes.max(0) as u64 > max_bytes {
            Err(Error::quota("on the size of waiting jobs' events", size(max_bytes)))
        } else {
            Ok(())
        }
    }

    /// Deletes the jobs that finished first, down to the quota.
    async fn trim_to_count(&self, transaction: &mut Transaction, tenant: &Tenant) -> Result<()> {
        let sql = with_ranked!(
            "DELETE FROM jobs WHERE id IN (
                 SELECT id FROM (
                     SELECT id, ROW_NUMBER() OVER (ORDER BY finished_at DESC, id DESC) AS place
                     FROM ranked WHERE kept = 0) AS places
                 WHERE place > $3)"
        );
        transaction.execute(sql, args![tenant, self.0.settings.failures_kept, self.max_jobs(tenant)]).await.map(drop)
    }

    /// The same for the byte quota: kept failures go last, and `latest` never.
    async fn trim_to_size(&self, transaction: &mut Transaction, tenant: &Tenant, latest: Uuid) -> Result<()> {
        let sql = with_ranked!(
            "DELETE FROM jobs WHERE id <> $3 AND id IN (
                 SELECT id FROM (
                     SELECT id, SUM(size) OVER (ORDER BY id = $3 DESC, kept DESC, finished_at DESC, id DESC) AS running_size
                     FROM ranked) AS sizes
                 WHERE running_size > $4)"
        );
        let settings = &self.0.settings;
        transaction
            .execute(sql, args![tenant, settings.failures_kept, latest, settings.quota_job_bytes])
            .await
            .map(drop)
    }
}

/// Stores a waiting job with its task. Until it finishes, its `size` is that of its event and its attempts' logs.
async fn insert(transaction: &mut Transaction, tenant: &Tenant, function: Uuid, job: &Job) -> Result<()> {
    // Another job's id is taken too, or that id would stop meaning that job.
    let sql = "SELECT COUNT(*) FROM jobs WHERE namespace = $1 AND id = $2";
    let is_an_id = transaction.number(sql, args![tenant, &*job.name]).await? > 0;
    let (event, (data, whole)) = (to_json(&job.event)?, columns(job)?);
    let sql = "INSERT INTO jobs (namespace, name, id, function_id, finished, size, data, whole)
               VALUES ($1, $2, $3, $4, 0, $5, $6, $7) ON CONFLICT DO NOTHING";
    let values = args![tenant, &*job.name, job.id, function, event.len() as u64, data, whole];
    if is_an_id || transaction.execute(sql, values).await? == 0 {
        return Err(Error::already_exists("job", &job.name));
    }
    count_waiting(transaction, job.id, 1).await?;
    // A time in the past must not put it ahead of other tenants' jobs.
    let due_at = job.run_at.unwrap_or_default().max(Utc::now());
    let payload = JobPayload { event, failures: 0, trace: Origin::current().trace };
    tasks::add_due_at(transaction, tenant, job.id, function, &payload, due_at).await
}

/// Adds the job to its function's counts, or with -1 takes it out. One that has finished is not in them.
async fn count_waiting(transaction: &mut Transaction, id: Uuid, change: i64) -> Result<()> {
    let sql = "UPDATE functions SET waiting_jobs = waiting_jobs + $2, waiting_bytes = waiting_bytes + $2 * jobs.size
               FROM jobs WHERE jobs.id = $1 AND jobs.finished = 0
               AND functions.namespace = jobs.namespace AND functions.id = jobs.function_id";
    transaction.execute(sql, args![id, change]).await.map(drop)
}

/// The job's `attempt_logs`, with `latest` added.
async fn logs_with(transaction: &mut Transaction, id: Uuid, latest: Option<Attempt>) -> Result<String> {
    let row = transaction.first("SELECT attempt_logs FROM jobs WHERE id = $1", args![id]).await?;
    let mut attempts: Vec<Attempt> = row.map(from_json).transpose()?.unwrap_or_default();
    attempts.extend(latest);
    attempts.drain(..attempts.len().saturating_sub(ATTEMPTS_KEPT));
    to_json(&attempts)
}

async fn save_waiting_logs(transaction: &mut Transaction, job: &Job, logs: String) -> Result<()> {
    let size = (to_json(&job.event)?.len() + logs.len()) as u64;
    count_waiting(transaction, job.id, -1).await?;
    transaction
        .execute("UPDATE jobs SET size = $2, attempt_logs = $3 WHERE id = $1", args![job.id, size, logs])
        .await?;
    count_waiting(transaction, job.id, 1).await
}

/// A failed attempt's large result is dropped, since no quota counts it and thousands may wait for their retries.
async fn save_progress(transaction: &mut Transaction, job: &Job) -> Result<()> {
    let (data, whole) = columns(&without_large_result(job))?;
    let sql = "UPDATE jobs SET running = $2, data = $3, whole = $4 WHERE id = $1";
    transaction.execute(sql, args![job.id, job.phase == Phase::Running, data, whole]).await.map(drop)
}

/// `data`, the job as a list shows it, and `whole`, which is empty unless that leaves something out.
fn columns(job: &Job) -> Result<(String, String)> {
    if !is_large(&job.event) && !is_large(&job.result) {
        return Ok((to_json(job)?, String::new()));
    }
    let mut listed = without_large_result(job);
    listed.event.take_if(|_| is_large(&job.event));
    Ok((to_json(&listed)?, to_json(job)?))
}

fn without_large_result(job: &Job) -> Job {
    match is_large(&job.result) {
        true => Job { result: None, result_base64: None, result_truncated: true, ..job.clone() },
        false => job.clone(),
    }
}

fn is_large(value: &Option<Box<RawValue>>) -> bool {
    value.as_ref().is_some_and(|value| value.get().len() > MAX_LISTED)
}

//! Jobs: calls that are stored, run in the background at least once, and retried if they fail.

use chrono::{SubsecRound, Utc};
use serde_json::Value;
use uuid::Uuid;

use super::background::{backoff, check_interruptions, is_passing};
use super::{Called, Freshness, FunctionStatus, Service};
use crate::auth::Tenant;
use crate::engine::{Call, Response};
use crate::error::{Code, Error, Result};
use crate::model::ObjectName;
use crate::records::{Job, JobWork, Phase, Source, Task, VersionStatus};

const MAX_RETRIES: u32 = 10;

impl Service {
    /// `event` is JSON text.
    pub async fn create_job(
        &self,
        tenant: &Tenant,
        name: Option<ObjectName>,
        function: &str,
        event: String,
        retries: u32,
    ) -> Result<Job> {
        if retries > MAX_RETRIES {
            return Err(Error::invalid(format!("retries must be from 0 to {MAX_RETRIES}, not {retries}")));
        }
        if event.len() as u64 > self.limits.max_job_event {
            return Err(Error::too_large("a job's event", self.limits.max_job_event));
        }
        let (function, awaited) = self.function_with_upload(tenant, function).await?;
        if function.package.is_none() && FunctionStatus::of(&function, awaited.as_ref()) != FunctionStatus::Building {
            return Err(Error::no_code(&function.name));
        }
        let name = name.unwrap_or_else(|| ObjectName::random(&function.name)).to_string();
        let created_at = Utc::now().trunc_subsecs(3);
        let job = Job { id: Uuid::now_v7(), name, function: function.name, retries, created_at, ..Job::default() };
        self.records.add_job(tenant, function.id, &job, event).await?;
        Ok(job)
    }

    /// One attempt.
    pub(super) async fn run_job(&self, tenant: &Tenant, task: &Task<JobWork>) -> Result<()> {
        // A shutdown waits until the outcome is stored, not only for the call.
        let _running = self.running_calls.token();
        let waiting = self.records.job(tenant, &task.id.to_string()).await?;
        if let Err(error) = check_interruptions(task) {
            return self.finish_job(tenant, task, Job { error: Some(error.message), ..waiting }).await;
        }
        // A job that follows an upload is meant for that code.
        if waiting.attempts == 0 && self.is_building(tenant, task.function).await? {
            return self.records.postpone(task, &task.work, backoff(1)).await;
        }
        let started_at = waiting.started_at.or(Some(Utc::now().trunc_subsecs(3)));
        let mut job = Job { phase: Phase::Running, attempts: waiting.attempts + 1, started_at, ..waiting.clone() };
        if !self.records.save_job(tenant, task, &job).await? {
            return Ok(());
        }

        let response = self.call_for_job(tenant, task, &job).await.and_then(|called| {
            job.invocation_id = Some(called.id);
            called.response
        });
        let kept = |response| result_of(response, self.limits.max_job_result as usize);
        (job.result, job.result_truncated) = response.as_ref().map(kept).unwrap_or_default();
        job.error = match response {
            Ok(Response { status: ..400, .. }) => None,
            Ok(Response { status, .. }) => Some(format!("the function answered with the status {status}")),
            Err(error) if is_passing(&error) || error.code == Code::QuotaExceeded => {
                let job = Job { phase: Phase::Pending, error: Some(error.message), ..waiting };
                return self.records.retry_job(tenant, task, &job, &task.work, backoff(3)).await;
            }
            Err(error) => Some(error.message),
        };
        if job.error.is_none() || task.work.failures >= job.retries {
            return self.finish_job(tenant, task, job).await;
        }
        let work = JobWork { failures: task.work.failures + 1, ..task.work.clone() };
        self.records.retry_job(tenant, task, &Job { phase: Phase::Pending, ..job }, &work, backoff(work.failures)).await
    }

    async fn call_for_job(&self, tenant: &Tenant, task: &Task<JobWork>, job: &Job) -> Result<Called> {
        let function = self.callable_by_id(tenant, task.function, Freshness::Current).await?;
        let function = function.ok_or_else(|| Error::not_found("function", &job.function))?;
        let headers = vec![
            ("content-type".into(), "application/json".into()),
            ("x-job-id".into(), job.id.to_string()),
            ("x-job-attempt".into(), job.attempts.to_string()),
        ];
        let call = Call {
            method: "POST".into(),
            path: "/".into(),
            headers,
            body: task.work.event.clone().into(),
            ..Call::default()
        };
        self.call(&function, call, Source::Job.into()).await
    }

    async fn finish_job(&self, tenant: &Tenant, task: &Task<JobWork>, job: Job) -> Result<()> {
        let phase = if job.error.is_none() { Phase::Succeeded } else { Phase::Failed };
        let job = Job { phase, finished_at: Some(Utc::now().trunc_subsecs(3)), ..job };
        self.records.save_job(tenant, task, &job).await.map(drop)
    }

    pub(super) async fn is_building(&self, tenant: &Tenant, function: Uuid) -> Result<bool> {
        let awaited = self.records.awaited_versions(tenant).await?;
        Ok(awaited.get(&function).is_some_and(|version| version.status == VersionStatus::Building))
    }
}

/// The body, and whether it was cut.
fn result_of(response: &Response, limit: usize) -> (Value, bool) {
    let kept = &response.body[..response.body.len().min(limit)];
    let is_cut = kept.len() < response.body.len();
    let says_json =
        |(name, value): &(String, String)| name.eq_ignore_ascii_case("content-type") && value.contains("json");
    // Parsed inside brackets, to be sure that it can be read back from the level at which a job nests it.
    let nested = || serde_json::from_slice::<[[Value; 1]; 1]>(&[b"[[", kept, b"]]"].concat()).ok();
    let parsed = (!is_cut && response.headers.iter().any(says_json)).then(nested).flatten();
    (parsed.map_or_else(|| String::from_utf8_lossy(kept).into(), |[[value]]| value), is_cut)
}

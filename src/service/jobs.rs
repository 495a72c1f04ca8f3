//! Jobs: calls that are stored, run in the background at least once, and retried if they fail.

use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use chrono::{SubsecRound, Utc};
use serde_json::value::{RawValue, to_raw_value};
use uuid::Uuid;

use super::background::{backoff, check_interruptions, is_transient};
use super::{Callable, Called, Freshness, Service};
use crate::auth::Tenant;
use crate::engine::{Call, Response};
use crate::error::{Code, Error, Result, quoted};
use crate::model::ObjectName;
use crate::records::{CallSource, Job, JobWork, Phase, Task};

const MAX_RETRIES: u32 = 10;
/// Parsers commonly stop at 128 levels, and a list of jobs adds two.
const MAX_RESULT_DEPTH: usize = 125;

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
        let function = self.function(tenant, function).await?;
        if function.package.is_none() && self.uploads(tenant, &function).await?.pending().is_none() {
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
        let Some(waiting) = self.job_of(tenant, task).await? else { return Ok(()) };
        // A job that follows an upload is meant for that code.
        if waiting.attempts == 0 && self.is_building(tenant, task.function).await? {
            return self.records.postpone(task, &task.work, backoff(1)).await;
        }
        let function = self.callable_by_id(tenant, task.function, Freshness::Current).await;
        let function = function.and_then(|found| found.ok_or_else(|| Error::not_found("function", &waiting.function)));
        if let Err(error) = check_interruptions(task) {
            let entry = function
                .map(|found| self.record_failure(&found, CallSource::Job.into(), error.clone(), Duration::ZERO));
            let job = Job { error: Some(error.message), invocation_id: entry.ok().map(|entry| entry.id), ..waiting };
            return self.finish_job(tenant, task, job).await;
        }
        let started_at = waiting.started_at.or(Some(Utc::now().trunc_subsecs(3)));
        let mut job = Job { phase: Phase::Running, attempts: waiting.attempts + 1, started_at, ..waiting.clone() };
        if !self.records.save_job(tenant, task, &job).await? {
            return Ok(());
        }

        (job.result, job.result_base64, job.result_truncated) = Default::default();
        let called = match function {
            Ok(function) => self.attempt(&function, task, &job).await,
            Err(error) => Err(error),
        };
        match called {
            Ok(None) => return Ok(()),
            Err(error) | Ok(Some(Called { response: Err(error), .. })) if only_delays(&error) => {
                let job = Job { phase: Phase::Pending, error: Some(error.message), ..waiting };
                return self.records.retry_job(tenant, task, &job, &task.work, backoff(3)).await;
            }
            Err(error) => job.error = Some(error.message),
            Ok(Some(called)) => {
                (job.invocation_id, job.error) = (Some(called.id), called.failure(CallSource::Job));
                if let Ok(Response { headers, body, .. }) = &called.response {
                    job.result = Some(result_of(headers, body)?);
                    job.result_base64 = str::from_utf8(body).is_err().then(|| BASE64_STANDARD.encode(body));
                }
            }
        }
        if job.error.is_none() || task.work.failures >= job.retries {
            return self.finish_job(tenant, task, job).await;
        }
        let work = JobWork { failures: task.work.failures + 1, ..task.work.clone() };
        self.records.retry_job(tenant, task, &Job { phase: Phase::Pending, ..job }, &work, backoff(work.failures)).await
    }

    /// `None` if it has been deleted.
    async fn job_of(&self, tenant: &Tenant, task: &Task<JobWork>) -> Result<Option<Job>> {
        match self.records.job(tenant, &task.id.to_string()).await {
            Err(error) if error.code == Code::NotFound => Ok(None),
            found => found.map(Some),
        }
    }

    /// Calls the function, and leaves an entry in its history. `None` if the task stopped being ours meanwhile.
    async fn attempt(&self, function: &Arc<Callable>, task: &Task<JobWork>, job: &Job) -> Result<Option<Called>> {
        let (origin, started) = (CallSource::Job.into(), Instant::now());
        match self.records.while_holding(task, self.call_for_job(function, task, job)).await {
            Some(Err(error)) if !only_delays(&error) => {
                Ok(Some(self.record_failure(function, origin, error, Duration::ZERO)))
            }
            Some(called) => called.map(Some),
            None => {
                let (ran_for, name) = (started.elapsed(), quoted(&job.name));
                let error = match self.job_of(&function.tenant, task).await {
                    Ok(None) => Error::new(Code::Cancelled, format!("the job {name} was cancelled while it ran")),
                    _ => Error::new(Code::Unreachable, format!("the server lost its lease on the job {name}")),
                };
                self.record_failure(function, origin, error, ran_for);
                Ok(None)
            }
        }
    }

    async fn call_for_job(&self, function: &Arc<Callable>, task: &Task<JobWork>, job: &Job) -> Result<Called> {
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
        self.call(function, call, CallSource::Job.into()).await
    }

    async fn finish_job(&self, tenant: &Tenant, task: &Task<JobWork>, job: Job) -> Result<()> {
        let phase = if job.error.is_none() { Phase::Succeeded } else { Phase::Failed };
        let job = Job { phase, finished_at: Some(Utc::now().trunc_subsecs(3)), ..job };
        self.records.save_job(tenant, task, &job).await.map(drop)
    }

    async fn is_building(&self, tenant: &Tenant, function: Uuid) -> Result<bool> {
        match self.function(tenant, &function.to_string()).await {
            Err(error) if error.code == Code::NotFound => Ok(false),
            function => Ok(self.uploads(tenant, &function?).await?.pending().is_some()),
        }
    }
}

/// Whether the job waits and is tried again, without using up a retry.
fn only_delays(error: &Error) -> bool {
    is_transient(error) || error.code == Code::QuotaExceeded
}

/// JSON is kept as its text, since parsing would round long numbers. Any other body becomes a string.
fn result_of(headers: &[(String, String)], body: &[u8]) -> Result<Box<RawValue>> {
    let says_json =
        headers.iter().any(|(name, value)| name.eq_ignore_ascii_case("content-type") && value.contains("json"));
    let json = (says_json && depth(body) <= MAX_RESULT_DEPTH).then(|| serde_json::from_slice(body).ok()).flatten();
    json.map_or_else(|| to_raw_value(&String::from_utf8_lossy(body)).map_err(Error::internal), Ok)
}

/// How deeply a JSON text nests.
fn depth(text: &[u8]) -> usize {
    let (mut level, mut deepest, mut in_string, mut bytes) = (0_usize, 0, false, text.iter());
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => _ = bytes.next(),
            b'[' | b'{' if !in_string => level += 1,
            b']' | b'}' if !in_string => level = level.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(level);
    }
    deepest
}

//! Jobs: calls that are stored, run in the background at least once, and retried if they fail.

use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use chrono::{SubsecRound, Utc};
use serde_json::value::{RawValue, to_raw_value};
use uuid::Uuid;

use super::answer::CallResult;
use super::audit::Audit;
use super::calls::Calls;
use super::functions::Functions;
use super::limits::ServiceLimits;
use super::retries::{check_interruptions, is_transient, retry_delay};
use super::route_cache::{Callable, Freshness, RouteCache};
use crate::auth::Tenant;
use crate::engine::{Call, HeaderMap, HeaderValue, Response};
use crate::error::{Code, Error, Result, quoted};
use crate::model::ObjectName;
use crate::records::{Action, CallSource, Change, Job, JobPayload, Page, Phase, Records, Subject, Task};
use crate::supervisor::as_text;

const MAX_RETRIES: u32 = 10;
/// Parsers commonly stop at 128 levels, and a list of jobs adds two.
const MAX_RESULT_DEPTH: usize = 125;

pub struct Jobs {
    functions: Arc<Functions>,
    route_cache: Arc<RouteCache>,
    calls: Arc<Calls>,
    audit: Arc<Audit>,
    records: Records,
    limits: Arc<ServiceLimits>,
}

impl Jobs {
    pub(super) fn new(
        functions: Arc<Functions>,
        route_cache: Arc<RouteCache>,
        calls: Arc<Calls>,
        audit: Arc<Audit>,
        records: Records,
        limits: Arc<ServiceLimits>,
    ) -> Arc<Self> {
        Arc::new(Self { functions, route_cache, calls, audit, records, limits })
    }

    /// `event` is JSON text.
    pub async fn create(
        &self,
        tenant: &Tenant,
        name: Option<ObjectName>,
        function: &str,
        event: String,
        retries: u32,
    ) -> Result<Job> {
        self.audit.check_allowed(tenant)?;
        if retries > MAX_RETRIES {
            return Err(Error::invalid(format!("retries must be from 0 to {MAX_RETRIES}, not {retries}")));
        }
        if event.len() as u64 > self.limits.max_job_event {
            return Err(Error::too_large("a job's event", self.limits.max_job_event));
        }
        let function = self.functions.get(tenant, function).await?;
        if function.package.is_none() && self.functions.uploads(tenant, &function).await?.pending().is_none() {
            return Err(Error::no_code(&function.name));
        }
        let name = name.unwrap_or_else(|| ObjectName::random(&function.name)).to_string();
        let created_at = Utc::now().trunc_subsecs(3);
        let job = Job { id: Uuid::now_v7(), name, function: function.name, retries, created_at, ..Job::default() };
        self.records.add_job(tenant, function.id, &job, event).await?;
        Ok(job)
    }

    /// Newest first, without large results.
    pub async fn list(&self, tenant: &Tenant, page: Page) -> Result<Vec<Job>> {
        self.records.jobs(tenant, page).await
    }

    /// By name, or else by id.
    pub async fn get(&self, tenant: &Tenant, key: &str) -> Result<Job> {
        self.records.job(tenant, key).await
    }

    /// Also cancels it.
    pub async fn delete(&self, tenant: &Tenant, key: &str) -> Result<()> {
        let job = self.records.job(tenant, key).await?;
        let change = Change::new(Action::Delete, Subject::Job, &job.name);
        self.audit.enter(tenant, vec![change], self.records.delete_job(tenant, job.id)).await
    }

    /// One attempt at the task.
    pub(super) async fn run(&self, tenant: &Tenant, task: &Task<JobPayload>) -> Result<()> {
        // A shutdown waits until the outcome is stored, not only for the call.
        let _running = self.calls.delay_shutdown();
        let Some(waiting) = self.job_of(tenant, task).await? else { return Ok(()) };
        // A job that follows an upload is meant for that code.
        if waiting.attempts == 0 && self.is_building(tenant, task.function).await? {
            return self.records.postpone(task, &task.payload, retry_delay(1)).await;
        }
        let function = self.route_cache.function_by_id(tenant, task.function, Freshness::Current).await;
        let function = function.and_then(|found| found.ok_or_else(|| Error::not_found("function", &waiting.function)));
        if let Err(error) = check_interruptions(task) {
            let recorded = function
                .map(|found| self.calls.record_failure(&found, CallSource::Job.into(), error.clone(), Duration::ZERO));
            let job = Job { error: Some(error.message), invocation_id: recorded.ok().map(|call| call.id), ..waiting };
            return self.finish(tenant, task, job).await;
        }
        let started_at = waiting.started_at.or(Some(Utc::now().trunc_subsecs(3)));
        let mut job = Job { phase: Phase::Running, attempts: waiting.attempts + 1, started_at, ..waiting.clone() };
        if !self.records.save_job(tenant, task, &job).await? {
            return Ok(());
        }

        (job.result, job.result_base64, job.result_truncated) = Default::default();
        let outcome = match function {
            Ok(function) => self.attempt(&function, task, &job).await,
            Err(error) => Err(error),
        };
        match outcome {
            Ok(None) => return Ok(()),
            Err(error) | Ok(Some(CallResult { response: Err(error), .. })) if is_platform_delay(&error) => {
                let job = Job { phase: Phase::Pending, error: Some(error.message), ..waiting };
                return self.records.retry_job(tenant, task, &job, &task.payload, retry_delay(3)).await;
            }
            Err(error) => job.error = Some(error.message),
            Ok(Some(result)) => {
                (job.invocation_id, job.error) = (Some(result.id), result.failure(CallSource::Job));
                if let Ok(Response { headers, body, .. }) = &result.response {
                    job.result = Some(result_of(headers, body)?);
                    job.result_base64 = str::from_utf8(body).is_err().then(|| BASE64_STANDARD.encode(body));
                }
            }
        }
        if job.error.is_none() || task.payload.failures >= job.retries {
            return self.finish(tenant, task, job).await;
        }
        let payload = JobPayload { failures: task.payload.failures + 1, ..task.payload.clone() };
        self.records
            .retry_job(tenant, task, &Job { phase: Phase::Pending, ..job }, &payload, retry_delay(payload.failures))
            .await
    }

    /// `None` if it has been deleted.
    async fn job_of(&self, tenant: &Tenant, task: &Task<JobPayload>) -> Result<Option<Job>> {
        match self.records.job(tenant, &task.id.to_string()).await {
            Err(error) if error.code == Code::NotFound => Ok(None),
            found => found.map(Some),
        }
    }

    /// Calls the function, and records that in its history. `None` if the lease was lost meanwhile.
    async fn attempt(
        &self,
        function: &Arc<Callable>,
        task: &Task<JobPayload>,
        job: &Job,
    ) -> Result<Option<CallResult>> {
        let (origin, started) = (CallSource::Job.into(), Instant::now());
        match self.records.with_lease(task, self.call_for_job(function, task, job)).await {
            Some(Err(error)) if !is_platform_delay(&error) => {
                Ok(Some(self.calls.record_failure(function, origin, error, Duration::ZERO)))
            }
            Some(outcome) => outcome.map(Some),
            None => {
                let (ran_for, name) = (started.elapsed(), quoted(&job.name));
                let error = match self.job_of(&function.tenant, task).await {
                    Ok(None) => Error::new(Code::Cancelled, format!("the job {name} was cancelled while it ran")),
                    _ => Error::new(Code::Unreachable, format!("the server lost its lease on the job {name}")),
                };
                self.calls.record_failure(function, origin, error, ran_for);
                Ok(None)
            }
        }
    }

    async fn call_for_job(&self, function: &Arc<Callable>, task: &Task<JobPayload>, job: &Job) -> Result<CallResult> {
        let mut headers = HeaderMap::new();
        headers.insert("content-type", HeaderValue::from_static("application/json"));
        headers.insert("x-job-id", job.id.to_string().try_into().map_err(Error::internal)?);
        headers.insert("x-job-attempt", job.attempts.into());
        let call = Call {
            method: "POST".into(),
            path: "/".into(),
            headers,
            body: task.payload.event.clone().into(),
            is_direct: true,
            ..Call::default()
        };
        self.calls.call(function, call, CallSource::Job.into()).await
    }

    async fn finish(&self, tenant: &Tenant, task: &Task<JobPayload>, job: Job) -> Result<()> {
        let phase = if job.error.is_none() { Phase::Succeeded } else { Phase::Failed };
        let job = Job { phase, finished_at: Some(Utc::now().trunc_subsecs(3)), ..job };
        self.records.save_job(tenant, task, &job).await.map(drop)
    }

    async fn is_building(&self, tenant: &Tenant, function: Uuid) -> Result<bool> {
        match self.functions.get(tenant, &function.to_string()).await {
            Err(error) if error.code == Code::NotFound => Ok(false),
            function => Ok(self.functions.uploads(tenant, &function?).await?.pending().is_some()),
        }
    }
}

/// Whether the job waits and is tried again, without using up a retry.
fn is_platform_delay(error: &Error) -> bool {
    is_transient(error) || error.code == Code::QuotaExceeded
}

/// JSON is kept as its text, since parsing would round long numbers. Any other body becomes a string.
fn result_of(headers: &HeaderMap, body: &[u8]) -> Result<Box<RawValue>> {
    let says_json = as_text(headers).any(|(name, value)| name == "content-type" && value.contains("json"));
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

//! Jobs: calls that are stored, run in the background at least once, and retried if they fail.

use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use chrono::{DateTime, SubsecRound, TimeDelta, Utc};
use serde_json::value::{RawValue, to_raw_value};
use uuid::Uuid;

use super::answer::CallResult;
use super::audit::Audit;
use super::callable::Callable;
use super::calls::Calls;
use super::functions::Functions;
use super::limits::ServiceLimits;
use super::on_failure::OnFailure;
use super::retries::{check_interruptions, check_retries, is_transient, retry_delay};
use super::route_cache::{Freshness, RouteCache};
use super::running::with_trace;
use crate::auth::Tenant;
use crate::engine::{Call, HeaderMap, HeaderValue, Response};
use crate::error::{Code, Error, Result, quoted};
use crate::model::json::{MAX_DEPTH, Shape};
use crate::model::{Cause, ObjectName};
use crate::records::{Action, Attempt, CallSource, Change, Job, JobPayload, Page, Phase, Records, Subject, Task};
use crate::supervisor::as_text;

const MAX_DELAY: TimeDelta = TimeDelta::days(366);

/// What a request asks for.
pub struct NewJob {
    pub name: Option<ObjectName>,
    /// A name or an id.
    pub function: String,
    /// JSON text.
    pub event: String,
    pub retries: u32,
    pub run_at: Option<DateTime<Utc>>,
}

pub struct Jobs {
    functions: Arc<Functions>,
    route_cache: Arc<RouteCache>,
    calls: Arc<Calls>,
    on_failure: Arc<OnFailure>,
    audit: Arc<Audit>,
    records: Records,
    limits: Arc<ServiceLimits>,
}

impl Jobs {
    pub(super) fn new(
        functions: Arc<Functions>,
        route_cache: Arc<RouteCache>,
        calls: Arc<Calls>,
        on_failure: Arc<OnFailure>,
        audit: Arc<Audit>,
        records: Records,
        limits: Arc<ServiceLimits>,
    ) -> Arc<Self> {
        Arc::new(Self { functions, route_cache, calls, on_failure, audit, records, limits })
    }

    pub async fn create(&self, tenant: &Tenant, new: NewJob) -> Result<Job> {
        let NewJob { name, function, event, retries, run_at } = new;
        self.audit.check_allowed(tenant)?;
        check_retries(retries)?;
        if run_at.is_some_and(|time| time > Utc::now() + MAX_DELAY) {
            return Err(Error::invalid(format!("a job can wait for {} days at most", MAX_DELAY.num_days())));
        }
        if event.len() as u64 > self.limits.max_job_event {
            return Err(Error::too_large("a job's event", self.limits.max_job_event));
        }
        let function = self.functions.get_permitted(tenant, &function).await?;
        if function.package.is_none() && self.functions.uploads(tenant, &function).await?.pending().is_none() {
            return Err(Error::no_code(&function.name));
        }
        let run_at = run_at.map(|time| time.trunc_subsecs(3));
        let job = Job { retries, run_at, ..Job::new(name, &function.name, raw(event)?) };
        self.records.add_job(tenant, function.id, &job).await?;
        Ok(job)
    }

    /// Newest first, without large events and results. `function` is a name or an id.
    pub async fn list(
        &self,
        tenant: &Tenant,
        phase: Option<Phase>,
        function: Option<&str>,
        page: Page,
    ) -> Result<Vec<Job>> {
        let function = match function {
            Some(key) => Some(self.functions.get(tenant, key).await?.id),
            None => None,
        };
        self.records.jobs(tenant, phase, function, page).await
    }

    /// By name, or else by id.
    pub async fn get(&self, tenant: &Tenant, key: &str) -> Result<Job> {
        self.records.job(tenant, key).await
    }

    /// Oldest first.
    pub async fn attempts(&self, tenant: &Tenant, key: &str) -> Result<Vec<Attempt>> {
        self.records.job_attempts(tenant, self.get(tenant, key).await?.id).await
    }

    /// Runs a failed job again.
    pub async fn retry(&self, tenant: &Tenant, key: &str) -> Result<Job> {
        let job = self.records.job(tenant, key).await?;
        let change = Change { fields: vec!["phase".into()], ..Change::new(Action::Update, Subject::Job, &job.name) };
        self.audit.enter(tenant, vec![change], self.records.restart_job(tenant, job.id)).await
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
        let Some(stored) = self.records.job_by_id(tenant, task.id).await? else { return Ok(()) };
        // An earlier release kept the event in the task alone.
        let waiting = Job { event: Some(raw(task.payload.event.clone())?), ..stored };
        // A job that follows an upload is meant for that code.
        if waiting.started_at.is_none() && self.is_building(tenant, task.function).await? {
            return self.records.postpone(task, &task.payload, retry_delay(1)).await;
        }
        let function = self.route_cache.function_by_id(tenant, task.function, Freshness::Current).await;
        let function = function.and_then(|found| found.ok_or_else(|| Error::not_found("function", &waiting.function)));
        if let Err(error) = check_interruptions(task) {
            let recorded = (function.as_ref())
                .map(|found| self.calls.record_failure(found, CallSource::Job.into(), error.clone(), Duration::ZERO));
            let job = Job { error: Some(error.message), invocation_id: recorded.ok().map(|call| call.id), ..waiting };
            return Box::pin(self.finish(tenant, task, function.ok(), job, None)).await;
        }
        let started_at = waiting.started_at.or(Some(Utc::now().trunc_subsecs(3)));
        let mut job = Job { phase: Phase::Running, attempts: waiting.attempts + 1, started_at, ..waiting.clone() };
        if !self.records.save_job(tenant, task, &job).await? {
            return Ok(());
        }

        (job.result, job.result_base64, job.result_truncated, job.result_note) = Default::default();
        let outcome = match &function {
            Ok(function) => self.attempt(function, task, &job).await,
            Err(error) => Err(error.clone()),
        };
        let mut attempt = None;
        match outcome {
            Ok(None) => return Ok(()),
            Err(error) | Ok(Some(CallResult { response: Err(error), .. })) if is_platform_delay(&error) => {
                let job = Job { phase: Phase::Pending, error: Some(error.message), ..waiting };
                return self.records.postpone_job(tenant, task, &job, None, &task.payload, retry_delay(3)).await;
            }
            Err(error) => job.error = Some(error.message),
            Ok(Some(result)) => {
                (job.invocation_id, job.error) = (Some(result.id), result.failure(CallSource::Job));
                attempt = Some(attempt_of(job.attempts, &result));
                if let Ok(Response { headers, body, .. }) = &result.response {
                    let (kept, note) = result_of(headers, body)?;
                    (job.result, job.result_note) = (Some(kept), note);
                    job.result_base64 = str::from_utf8(body).is_err().then(|| BASE64_STANDARD.encode(body));
                }
            }
        }
        if job.error.is_none() || task.payload.failures >= job.retries {
            return Box::pin(self.finish(tenant, task, function.ok(), job, attempt)).await;
        }
        let payload = JobPayload { failures: task.payload.failures + 1, ..task.payload.clone() };
        let job = Job { phase: Phase::Pending, ..job };
        self.records.postpone_job(tenant, task, &job, attempt, &payload, retry_delay(payload.failures)).await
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
                let error = match self.records.job_by_id(&function.tenant, task.id).await {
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

    async fn finish(
        &self,
        tenant: &Tenant,
        task: &Task<JobPayload>,
        function: Option<Arc<Callable>>,
        job: Job,
        attempt: Option<Attempt>,
    ) -> Result<()> {
        let phase = if job.error.is_none() { Phase::Succeeded } else { Phase::Failed };
        let job = Job { phase, finished_at: Some(Utc::now().trunc_subsecs(3)), ..job };
        let report = match function {
            Some(function) => self.on_failure.after_job(&function, &job).await?,
            None => None,
        };
        self.records.finish_job(tenant, task, &job, attempt, report).await
    }

    async fn is_building(&self, tenant: &Tenant, function: Uuid) -> Result<bool> {
        match self.functions.get(tenant, &function.to_string()).await {
            Err(error) if error.code == Code::NotFound => Ok(false),
            function => Ok(self.functions.uploads(tenant, &function?).await?.pending().is_some()),
        }
    }
}

/// For a call that has just ended.
fn attempt_of(attempt: u32, result: &CallResult) -> Attempt {
    let error = result.failure(CallSource::Job);
    Attempt {
        attempt,
        invocation_id: result.id,
        started_at: (Utc::now() - result.duration).trunc_subsecs(3),
        duration_ms: result.duration.as_micros() as f64 / 1000.0,
        status: result.response.as_ref().map_or_else(|error| error.code.status(), |response| response.status),
        cause: Cause::of(error.as_deref()),
        error,
        logs: with_trace(&result.logs, result.response.as_ref().err()),
    }
}

fn raw(json: String) -> Result<Box<RawValue>> {
    RawValue::from_string(json).map_err(Error::internal)
}

/// Whether the job waits and is tried again, without using up a retry.
fn is_platform_delay(error: &Error) -> bool {
    is_transient(error) || error.code == Code::QuotaExceeded
}

/// JSON is kept as its text, since parsing would round long numbers. Any other body becomes a string, with a note if it was meant as JSON.
fn result_of(headers: &HeaderMap, body: &[u8]) -> Result<(Box<RawValue>, Option<String>)> {
    let says_json = as_text(headers).any(|(name, value)| name == "content-type" && value.contains("json"));
    let note = if !says_json || body.is_empty() {
        None
    } else if Shape::of(body).depth > MAX_DEPTH {
        Some(format!("the result nests JSON more than {MAX_DEPTH} levels deep, so it is kept as a string"))
    } else {
        match serde_json::from_slice(body) {
            Ok(json) => return Ok((json, None)),
            Err(error) => Some(format!("the result is not valid JSON, so it is kept as a string: {error}")),
        }
    };
    Ok((to_raw_value(&String::from_utf8_lossy(body)).map_err(Error::internal)?, note))
}

//! Calls: waiting for a permit, running the function, and its history.

use std::iter;
use std::sync::{Arc, atomic::Ordering::Relaxed};
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBuilder};
use chrono::{DateTime, Utc};
use tokio::sync::SemaphorePermit;
use tokio_util::task::{TaskTracker, task_tracker::TaskTrackerToken};
use uuid::Uuid;

use super::limits::ServiceLimits;
use super::route_cache::{CallQueue, Callable, Freshness, RouteCache};
use crate::auth::Tenant;
use crate::engine::{Call, Invoker, Outcome, Response, Run};
use crate::error::{Code, Detail, Error, Result};
use crate::metrics::METRICS;
use crate::records::{CallRecord, CallSource, Invocation, Page, Records};
use crate::translate::FunctionView;

/// How long a call is retried while the function's old workers refuse it as stale.
const STALE_TIMEOUT: Duration = Duration::from_secs(60);
const STALE_BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(20))
    .with_max_delay(Duration::from_millis(500))
    .without_max_times();

pub struct Calls {
    invoker: Arc<dyn Invoker>,
    route_cache: Arc<RouteCache>,
    records: Records,
    limits: Arc<ServiceLimits>,
    running: TaskTracker,
}

/// What asked for a call.
#[derive(Clone, Copy)]
pub struct CallOrigin {
    pub source: CallSource,
    pub trigger: Option<Uuid>,
}

impl CallOrigin {
    fn label(self) -> &'static str {
        match self.source {
            CallSource::Invoke => "invoke",
            CallSource::Http => "http",
            CallSource::Cron => "cron",
            CallSource::Job => "job",
            CallSource::Worker => "worker",
        }
    }
}

impl From<CallSource> for CallOrigin {
    fn from(source: CallSource) -> Self {
        Self { source, trigger: None }
    }
}

/// A call that got its permits, and so is in history.
pub struct CallResult {
    pub id: Uuid,
    pub duration: Duration,
    pub logs: String,
    /// The function's own failure is `FunctionError`, with its trace as the detail.
    pub response: Result<Response>,
}

impl CallResult {
    /// Why it failed, if it did.
    pub(super) fn failure(&self, source: CallSource) -> Option<String> {
        match &self.response {
            Ok(Response { status, .. }) => {
                source.has_failed(*status, None).then(|| format!("the function answered with the status {status}"))
            }
            Err(error) => Some(error.message.clone()),
        }
    }
}

impl Calls {
    pub(super) fn new(
        invoker: Arc<dyn Invoker>,
        route_cache: Arc<RouteCache>,
        records: Records,
        limits: Arc<ServiceLimits>,
    ) -> Arc<Self> {
        Arc::new(Self { invoker, route_cache, records, limits, running: TaskTracker::new() })
    }

    /// Fills in the call's id and response limit.
    pub async fn call(&self, function: &Arc<Callable>, mut call: Call, origin: CallOrigin) -> Result<CallResult> {
        let _running = self.delay_shutdown();
        if self.is_draining() {
            return Err(Error::new(Code::Draining, "the server is shutting down").with(Detail::RetryAfter(1)));
        }
        let _permits = self.acquire_permits(function).await?;
        (call.id, call.max_response_bytes) = (Uuid::now_v7(), self.limits.max_body);
        let (started_at, started) = (Utc::now(), Instant::now());
        let (function, run) = self.run_current(function.clone(), &call).await?;
        let duration = started.elapsed();

        let (response, logs, cold_start) = match run {
            Ok(Run { outcome, logs, cold }) => (response(outcome, &function), logs, cold),
            Err(error) => (Err(error), String::new(), false),
        };
        let result = CallResult { id: call.id, duration, logs, response };
        self.record(&function, &result, origin, started_at, cold_start);
        Ok(result)
    }

    /// Without logs. The call that ended last comes first.
    pub async fn invocations(&self, tenant: &Tenant, function: &FunctionView, page: Page) -> Result<Vec<Invocation>> {
        self.records.invocations(tenant, function.id, page).await
    }

    /// The same with logs. With `after`, the next ones that ended after that call.
    pub async fn logs(
        &self,
        tenant: &Tenant,
        function: &FunctionView,
        page: Page,
        after: Option<Uuid>,
    ) -> Result<Vec<Invocation>> {
        self.records.logs(tenant, function.id, page, after).await
    }

    pub async fn invocation(&self, tenant: &Tenant, function: &FunctionView, id: Uuid) -> Result<Option<Invocation>> {
        self.records.invocation(tenant, function.id, id).await
    }

    /// Refuses new calls, and waits for those that have begun.
    pub async fn drain(&self) {
        self.running.close();
        self.running.wait().await;
    }

    /// Writes the history that is still in memory.
    pub async fn flush_history(&self) {
        self.records.flush().await;
    }

    pub(super) fn is_draining(&self) -> bool {
        self.running.is_closed()
    }

    /// [`Self::drain`] waits until this is dropped.
    pub(super) fn delay_shutdown(&self) -> TaskTrackerToken {
        self.running.token()
    }

    /// Records a background call that did not start or was cut off.
    pub(super) fn record_failure(
        &self,
        function: &Callable,
        origin: CallOrigin,
        error: Error,
        ran_for: Duration,
    ) -> CallResult {
        let result = CallResult { id: Uuid::now_v7(), duration: ran_for, logs: String::new(), response: Err(error) };
        self.record(function, &result, origin, Utc::now() - ran_for, false);
        result
    }

    pub(super) fn record(
        &self,
        function: &Callable,
        result: &CallResult,
        origin: CallOrigin,
        started_at: DateTime<Utc>,
        cold_start: bool,
    ) {
        let mut logs = result.logs.clone();
        let failure = result.failure(origin.source);
        let (status, error, outcome) = match &result.response {
            Ok(response) if failure.is_none() => (response.status, None, "answered"),
            // A job's record has the job's own error, since a 4xx does not look like a failure.
            Ok(response) => (response.status, failure.filter(|_| origin.source == CallSource::Job), "error_status"),
            Err(error) => {
                if let Some(Detail::Log(trace)) = &error.detail {
                    logs.extend([if logs.is_empty() || logs.ends_with('\n') { "" } else { "\n" }, trace]);
                }
                (error.code.status(), failure, error.code.as_str())
            }
        };
        METRICS
            .calls
            .get_or_create(&[("source", origin.label()), ("outcome", outcome)])
            .observe(result.duration.as_secs_f64());
        if let Some(language) = function.target.as_ref().and_then(|target| target.language).filter(|_| cold_start) {
            METRICS.cold_starts.get_or_create(&[("language", language.as_str())]).inc();
        }
        self.records.record(CallRecord {
            id: result.id,
            tenant: function.tenant.clone(),
            function: function.id,
            started_at,
            duration: result.duration,
            status,
            source: origin.source,
            version: function.version,
            cold_start,
            error,
            logs,
            trigger: origin.trigger,
        });
    }

    /// Runs the function as it is now: a deploy may have replaced it while the call waited.
    async fn run_current(&self, mut function: Arc<Callable>, call: &Call) -> Result<(Arc<Callable>, Result<Run>)> {
        // The first retry is immediate.
        let mut delays = iter::once(None).chain(STALE_BACKOFF.build().map(Some));
        let started = Instant::now();
        loop {
            let Some(target) = &function.target else {
                return Err(Error::no_code(&function.name));
            };
            let run = self.invoker.call(&function.tenant, target, call).await;
            if !matches!(run, Ok(Run { outcome: Outcome::Stale, .. })) || started.elapsed() > STALE_TIMEOUT {
                return Ok((function, run));
            }
            if let Some(delay) = delays.next().flatten() {
                tokio::time::sleep(delay).await;
            }
            let current = self.route_cache.function_by_id(&function.tenant, function.id, Freshness::Current).await?;
            function = current.ok_or_else(|| Error::not_found("function", &function.name))?;
        }
    }

    /// The function's permit comes first, so that its waiting calls hold none of the tenant's.
    async fn acquire_permits<'a>(&self, function: &'a Callable) -> Result<[SemaphorePermit<'a>; 2]> {
        if let (Ok(own), Ok(tenants)) = (function.permits.try_acquire(), function.queue.permits.try_acquire()) {
            return Ok([own, tenants]);
        }
        let full = |why: String| Error::new(Code::QueueFull, why).with(Detail::RetryAfter(1));
        let Some(_slot) = QueueSlot::take(&function.queue, self.limits.max_queue) else {
            return Err(full(format!("too many calls are waiting: the queue holds {}", self.limits.max_queue)));
        };
        let permits =
            async { Some([function.permits.acquire().await.ok()?, function.queue.permits.acquire().await.ok()?]) };
        let wait = self.limits.max_queue_wait;
        let permits = tokio::time::timeout(wait, permits).await.ok().flatten();
        permits.ok_or_else(|| full(format!("the call found no free worker in {}", humantime::format_duration(wait))))
    }
}

pub(super) fn response(outcome: Outcome, function: &Callable) -> Result<Response> {
    match outcome {
        Outcome::Answered(response) => Ok(response),
        Outcome::Failed(failure) => {
            Err(Error::new(Code::FunctionError, failure.message).with(Detail::Log(failure.trace)))
        }
        Outcome::TimedOut => {
            let seconds = function.target.as_ref().map_or(0, |target| target.timeout.as_secs());
            Err(Error::new(Code::Timeout, format!("the function timed out: its timeout is {seconds} s")))
        }
        Outcome::Stale => {
            Err(Error::new(Code::Unreachable, "the function's current code did not start; try again shortly"))
        }
    }
}

/// Counts one waiting call in a tenant's queue, until it is dropped.
struct QueueSlot<'a>(&'a CallQueue);

impl<'a> QueueSlot<'a> {
    fn take(queue: &'a CallQueue, limit: usize) -> Option<Self> {
        METRICS.queued_calls.inc();
        let (ahead, slot) = (queue.waiting.fetch_add(1, Relaxed), Self(queue));
        (ahead < limit).then_some(slot)
    }
}

impl Drop for QueueSlot<'_> {
    fn drop(&mut self) {
        self.0.waiting.fetch_sub(1, Relaxed);
        METRICS.queued_calls.dec();
    }
}

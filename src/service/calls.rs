//! One call: its turn in the queue, its run and its entry in history.

use std::sync::{Arc, atomic::Ordering::Relaxed};
use std::time::{Duration, Instant};

use chrono::Utc;
use tokio::sync::SemaphorePermit;
use uuid::Uuid;

use super::directory::Queue;
use super::{Callable, Freshness, Service};
use crate::auth::Tenant;
use crate::engine::{Call, Outcome, Response, Run};
use crate::error::{Code, Detail, Error, Result};
use crate::metrics::METRICS;
use crate::records::{CallSource, Entry};
use crate::translate::TimerView;

/// How long a replaced function's old pods may go on turning calls away.
const STALE_PATIENCE: Duration = Duration::from_secs(60);

/// What asked for a call.
#[derive(Clone, Copy)]
pub struct Origin {
    pub source: CallSource,
    pub trigger: Option<Uuid>,
}

impl Origin {
    fn label(self) -> &'static str {
        match self.source {
            CallSource::Invoke => "invoke",
            CallSource::Http => "http",
            CallSource::Cron => "cron",
            CallSource::Job => "job",
        }
    }
}

impl From<CallSource> for Origin {
    fn from(source: CallSource) -> Self {
        Self { source, trigger: None }
    }
}

/// A call that got its turn, and so has an entry in history.
pub struct Called {
    pub id: Uuid,
    pub duration: Duration,
    pub logs: String,
    /// The function's own failure is `FunctionError`, with its trace as the detail.
    pub response: Result<Response>,
}

impl Called {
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

impl Service {
    /// Fills in the call's id and response limit.
    pub async fn call(&self, function: &Arc<Callable>, mut call: Call, origin: Origin) -> Result<Called> {
        let _running = self.running_calls.token();
        if self.running_calls.is_closed() {
            return Err(Error::new(Code::Draining, "the server is shutting down").with(Detail::RetryAfter(1)));
        }
        let _turn = self.take_turn(function).await?;
        (call.id, call.max_response_bytes) = (Uuid::now_v7(), self.limits.max_body);
        let (started_at, started) = (Utc::now(), Instant::now());
        let (function, run) = self.run_current(function.clone(), &call).await?;
        let duration = started.elapsed();

        let (response, logs, cold_start) = match run {
            Ok(Run { outcome, logs, cold }) => (response(outcome, &function), logs, cold),
            Err(error) => (Err(error), String::new(), false),
        };
        let called = Called { id: call.id, duration, logs, response };
        self.record(&function, &called, origin, started_at, cold_start);
        Ok(called)
    }

    /// Calls a time trigger's function as its schedule would.
    pub async fn run_timer(&self, tenant: &Tenant, timer: &TimerView) -> Result<Called> {
        let subpath = timer.subpath.parse::<crate::model::Subpath>().unwrap_or_default().rooted();
        let (path, query) = subpath.split_once('?').unwrap_or((&subpath, ""));
        let call = Call {
            method: timer.method.clone(),
            path: percent_encoding::utf8_percent_encode(path, percent_encoding::CONTROLS).to_string(),
            query: query.into(),
            headers: vec![("x-fission-timer-name".into(), timer.name.clone())],
            ..Call::default()
        };
        self.call(
            &self.callable(tenant, &timer.function).await?,
            call,
            Origin { source: CallSource::Cron, trigger: Some(timer.id) },
        )
        .await
    }

    /// An entry for a call that nobody waits for, and that did not start or was cut off.
    pub(super) fn record_failure(
        &self,
        function: &Callable,
        origin: Origin,
        error: Error,
        ran_for: Duration,
    ) -> Called {
        let called = Called { id: Uuid::now_v7(), duration: ran_for, logs: String::new(), response: Err(error) };
        self.record(function, &called, origin, Utc::now() - ran_for, false);
        called
    }

    pub(super) fn record(
        &self,
        function: &Callable,
        called: &Called,
        origin: Origin,
        started_at: chrono::DateTime<Utc>,
        cold_start: bool,
    ) {
        let mut logs = called.logs.clone();
        let failure = called.failure(origin.source);
        let (status, error, outcome) = match &called.response {
            Ok(response) if failure.is_none() => (response.status, None, "answered"),
            // A job's entry has the job's own error, since a 4xx does not look like a failure.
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
            .observe(called.duration.as_secs_f64());
        if let Some(language) = function.target.as_ref().and_then(|target| target.language).filter(|_| cold_start) {
            METRICS.cold_starts.get_or_create(&[("language", language.as_str())]).inc();
        }
        self.records.record(Entry {
            id: called.id,
            tenant: function.tenant.clone(),
            function: function.id,
            started_at,
            duration: called.duration,
            status,
            source: origin.source,
            version: function.version,
            cold_start,
            error,
            logs,
            trigger: origin.trigger,
        });
    }

    /// Runs the function as it is now: a deploy may have overtaken the call while it waited.
    async fn run_current(&self, mut function: Arc<Callable>, call: &Call) -> Result<(Arc<Callable>, Result<Run>)> {
        let mut pause = Duration::ZERO;
        let started = Instant::now();
        loop {
            let Some(target) = &function.target else {
                return Err(Error::no_code(&function.name));
            };
            let run = self.engine.invoker.call(&function.tenant, target, call).await;
            if !matches!(run, Ok(Run { outcome: Outcome::Stale, .. })) || started.elapsed() > STALE_PATIENCE {
                return Ok((function, run));
            }
            if !pause.is_zero() {
                tokio::time::sleep(pause).await;
            }
            pause = (pause * 2).clamp(Duration::from_millis(20), Duration::from_millis(500));
            let current = self.callable_by_id(&function.tenant, function.id, Freshness::Current).await?;
            function = current.ok_or_else(|| Error::not_found("function", &function.name))?;
        }
    }

    /// The function's turn comes first, so that its waiting calls hold none of the tenant's.
    async fn take_turn<'a>(&self, function: &'a Callable) -> Result<[SemaphorePermit<'a>; 2]> {
        if let (Ok(own), Ok(tenants)) = (function.turns.try_acquire(), function.queue.turns.try_acquire()) {
            return Ok([own, tenants]);
        }
        let full = |why: String| Error::new(Code::QueueFull, why).with(Detail::RetryAfter(1));
        let Some(_place) = Place::take(&function.queue, self.limits.max_queue) else {
            return Err(full(format!("too many calls are waiting: the queue holds {}", self.limits.max_queue)));
        };
        let turns = async { Some([function.turns.acquire().await.ok()?, function.queue.turns.acquire().await.ok()?]) };
        let wait = self.limits.max_queue_wait;
        let turns = tokio::time::timeout(wait, turns).await.ok().flatten();
        turns.ok_or_else(|| full(format!("the call found no free worker in {}", humantime::format_duration(wait))))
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

/// A place in a tenant's queue.
struct Place<'a>(&'a Queue);

impl<'a> Place<'a> {
    fn take(queue: &'a Queue, limit: usize) -> Option<Self> {
        METRICS.queued_calls.inc();
        let (ahead, place) = (queue.waiting.fetch_add(1, Relaxed), Self(queue));
        (ahead < limit).then_some(place)
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.0.waiting.fetch_sub(1, Relaxed);
        METRICS.queued_calls.dec();
    }
}

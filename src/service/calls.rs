//! Calls: running a function as it is now, and reading its history.

use std::iter;
use std::sync::Arc;
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBuilder};
use chrono::{DateTime, Utc};
use moka::policy::EvictionPolicy;
use tokio_util::sync::CancellationToken;
use tokio_util::task::{TaskTracker, task_tracker::TaskTrackerToken};
use uuid::Uuid;

use super::answer::{Answer, CallResult};
use super::call_span::CallSpan;
use super::callable::Callable;
use super::limits::ServiceLimits;
use super::rebuilds::Rebuilds;
use super::route_cache::{Freshness, RouteCache};
use super::running::{CallOrigin, Outcome, RunningCalls};
use crate::auth::{Profiles, Tenant};
use crate::engine::{Busy, Call, Invoker, LateOutput, Target};
use crate::error::{Code, Error, Result};
use crate::origin::Origin;
use crate::records::{
    self, CallLink, Consumer, Counts, HistoryFilter, Invocation, LogChanges, MAX_LOG_CHANGES, Page, Records,
};
use crate::translate::FunctionView;

/// How long a call is retried while the function's old workers refuse it as stale.
const STALE_TIMEOUT: Duration = Duration::from_secs(60);
const STALE_BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(20))
    .with_max_delay(Duration::from_millis(500))
    .without_max_times();
/// How many calls may wait for each other, below the one that no function made.
const MAX_DEPTH: usize = 8;
const REPORTS_KEPT: u64 = 10_000;
/// An agent that gets no answer sends its report again.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Calls {
    invoker: Arc<dyn Invoker>,
    route_cache: Arc<RouteCache>,
    rebuilds: Arc<Rebuilds>,
    profiles: Arc<Profiles>,
    records: Records,
    limits: Arc<ServiceLimits>,
    running: Arc<RunningCalls>,
    /// By function and call.
    reported: moka::sync::Cache<(Uuid, Uuid), ()>,
    tracker: TaskTracker,
    draining: CancellationToken,
}

impl Calls {
    pub(super) fn new(
        invoker: Arc<dyn Invoker>,
        route_cache: Arc<RouteCache>,
        rebuilds: Arc<Rebuilds>,
        profiles: Arc<Profiles>,
        records: Records,
        limits: Arc<ServiceLimits>,
    ) -> Arc<Self> {
        let (running, (tracker, draining)) = (RunningCalls::new(records.clone()), Default::default());
        let reported =
            moka::sync::Cache::builder().max_capacity(REPORTS_KEPT).eviction_policy(EvictionPolicy::lru()).build();
        Arc::new(Self {
            invoker,
            route_cache,
            rebuilds,
            profiles,
            records,
            limits,
            running,
            reported,
            tracker,
            draining,
        })
    }

    /// Returns with the response's head. After an `Err` nothing has run, and history has nothing.
    ///
    /// Fills in the call's id, which is its request's if it has one, and its response limit.
    pub async fn open(&self, function: &Arc<Callable>, mut call: Call, origin: CallOrigin) -> Result<Answer> {
        let token = self.delay_shutdown();
        call.callers = Origin::read(|origin| Some(origin.caller.as_ref()?.chain.clone())).unwrap_or_default();
        // A running call may need others in order to end.
        if self.is_draining() && call.callers.is_empty() {
            return Err(Error::draining());
        }
        if call.callers.len() > MAX_DEPTH {
            let message = format!("calls between functions are nested more than {MAX_DEPTH} deep; start a job instead");
            return Err(Error::new(Code::Forbidden, message));
        }
        self.profiles.check_active(&function.tenant)?;
        call.id = Origin::read(|origin| origin.request_id).unwrap_or_else(Uuid::now_v7);
        call.max_response_bytes = self.limits.max_body;
        call.set_id_header();
        let span = CallSpan::start(function, &mut call, origin.source);
        let mut function = match self.rebuilds.runnable(function, &call, || self.is_draining()).await? {
            Ok(function) => function,
            Err(failure) => {
                let running = self.running.add(call.id, function.clone(), origin, call.progress, span, token);
                return Ok(Answer::new(running, Err(failure), 0));
            }
        };
        // A deploy may replace the function while the call waits. The first retry is immediate.
        let mut first_stale = None;
        let mut delays = iter::once(None).chain(STALE_BACKOFF.build().map(Some));
        loop {
            let target = function.target.as_ref().ok_or_else(|| Error::no_code(&function.name))?;
            let progress = call.progress.clone();
            let running = self.running.add(call.id, function.clone(), origin, progress, span.clone(), token.clone());
            let outcome = self.invoker.call(&function.tenant, target, &mut call).await.transpose();
            // A suspension ends workers, and that is then the cause.
            let outcome = match outcome {
                Some(Ok(response)) => Some(Ok(response)),
                other => self.profiles.check_active(&function.tenant).err().map(Err).or(other),
            };
            match outcome {
                Some(Err(refusal)) if call.progress.lock().started.is_none() => return Err(refusal),
                Some(response) => return Ok(Answer::new(running, response, self.limits.max_body)),
                None if first_stale.get_or_insert_with(Instant::now).elapsed() > STALE_TIMEOUT => {
                    let error =
                        Error::new(Code::Unreachable, "the function's current code did not start; try again shortly");
                    return Ok(Answer::new(running, Err(error), 0));
                }
                None => call.progress.lock().started = None,
            }
            drop(running);
            if let Some(delay) = delays.next().flatten() {
                tokio::time::sleep(delay).await;
            }
            function = self.route_cache.read_again(&function, Freshness::Current).await?;
        }
    }

    /// Whether a call may start before its body is whole.
    pub fn takes_uploads(&self) -> bool {
        self.invoker.takes_uploads()
    }

    /// As [`Self::open`], with all of the answer.
    pub(super) async fn call(&self, function: &Arc<Callable>, call: Call, origin: CallOrigin) -> Result<CallResult> {
        Ok(self.open(function, call, origin).await?.collect(async |_| ()).await)
    }

    /// Without logs. Running calls come first, and then the call that ended last.
    pub async fn invocations(
        &self,
        tenant: &Tenant,
        function: &FunctionView,
        filter: HistoryFilter,
        page: Page,
    ) -> Result<Vec<Invocation>> {
        let running = self.running_on(tenant, function, filter, &page, false);
        Ok(with_running(running, self.records.invocations(tenant, function.id, filter, page).await?))
    }

    /// The same with logs, and with the workers' own output. With `after`, the next ones that ended after that call.
    pub async fn logs(
        &self,
        tenant: &Tenant,
        function: &FunctionView,
        filter: HistoryFilter,
        page: Page,
        after: Option<Uuid>,
    ) -> Result<Vec<Invocation>> {
        let running = if after.is_none() { self.running_on(tenant, function, filter, &page, true) } else { Vec::new() };
        Ok(with_running(running, self.records.logs(tenant, function.id, filter, page, after).await?))
    }

    pub async fn invocation(&self, tenant: &Tenant, function: &FunctionView, id: Uuid) -> Result<Option<Invocation>> {
        let found = match self.running.get(tenant, function.id, id) {
            None => self.records.invocation(tenant, function.id, id).await?,
            running => running,
        };
        let Some(mut call) = found else { return Ok(None) };
        for (function, id) in self.records.callees(tenant, id).await? {
            let function = self.route_cache.function_by_id(tenant, function, Freshness::Cached).await?;
            call.callees.extend(function.map(|it| CallLink { function: it.name.clone(), invocation_id: Some(id) }));
        }
        Ok(Some(call))
    }

    /// Running calls, and the entries that have ended or were amended since then.
    pub async fn log_changes(
        &self,
        tenant: &Tenant,
        function: &FunctionView,
        filter: HistoryFilter,
        since: Option<DateTime<Utc>>,
    ) -> Result<LogChanges> {
        let (time, mut entries) = (Utc::now(), self.running.changes(tenant, function.id, filter, MAX_LOG_CHANGES));
        let ended = self.records.log_changes(tenant, function.id, filter, since).await?;
        entries.retain(|call| !ended.iter().any(|other| other.id == call.id));
        entries.extend(ended);
        Ok(LogChanges { time, entries, complete_since: self.records.log_complete_since(tenant, function.id).await? })
    }

    /// Those of `ids` that run here or are in history, with their logs.
    pub async fn log_entries(&self, tenant: &Tenant, function: &FunctionView, ids: &[Uuid]) -> Result<Vec<Invocation>> {
        let running = ids.iter().filter_map(|id| self.running.get(tenant, function.id, *id)).collect();
        Ok(with_running(running, self.records.log_entries(tenant, function.id, ids).await?))
    }

    /// Only the first page has them.
    fn running_on(
        &self,
        tenant: &Tenant,
        function: &FunctionView,
        filter: HistoryFilter,
        page: &Page,
        with_logs: bool,
    ) -> Vec<Invocation> {
        let limit = if page.before.is_none() { page.limit as usize } else { 0 };
        self.running.list(tenant, function.id, filter, limit, with_logs)
    }

    /// Refuses new calls, and waits for those that have begun and for their background work.
    pub async fn drain(&self) {
        self.tracker.close();
        self.draining.cancel();
        self.tracker.wait().await;
        self.invoker.drain().await;
    }

    /// Writes the history and usage that are still in memory.
    pub async fn flush(&self) {
        self.records.flush().await;
    }

    pub(super) fn is_draining(&self) -> bool {
        self.tracker.is_closed()
    }

    /// Fails as soon as the server drains.
    pub(super) async fn sleep(&self, time: Duration) -> Result<()> {
        self.draining.run_until_cancelled(tokio::time::sleep(time)).await.ok_or_else(Error::draining)
    }

    /// [`Self::drain`] waits until this is dropped.
    pub(super) fn delay_shutdown(&self) -> TaskTrackerToken {
        self.tracker.token()
    }

    /// Records a background call that did not start or was cut off. What had started has been counted already.
    pub(super) fn record_failure(
        &self,
        function: &Callable,
        origin: CallOrigin,
        error: Error,
        duration: Duration,
    ) -> CallResult {
        let (id, started_at) = (Uuid::now_v7(), Utc::now() - duration);
        let outcome = Outcome {
            id,
            origin,
            caller: None,
            started_at,
            duration,
            status: None,
            error: Some(&error),
            logs: "",
            cold_start: false,
            bytes_sent: 0,
        };
        self.running.record_uncounted(function, outcome);
        CallResult { id, duration, logs: String::new(), response: Err(error) }
    }

    pub(super) fn record(&self, function: &Callable, outcome: Outcome) {
        self.running.record(function, outcome);
    }

    /// Whether an agent has reported this scheduled call before, to any replica. It is taken as reported from now on.
    pub(super) async fn is_repeated_report(&self, function: &Callable, id: Uuid) -> bool {
        if !self.reported.entry((function.id, id)).or_insert(()).is_fresh() {
            return true;
        }
        let found = tokio::time::timeout(LOOKUP_TIMEOUT, self.records.invocation(&function.tenant, function.id, id));
        matches!(found.await, Ok(Ok(Some(_))))
    }

    pub(super) fn record_busy(&self, tenant: &Tenant, target: &Target, busy: Busy) {
        let Target { id, function: name, memory_mb, .. } = target;
        let (meter, consumer) = (self.records.meter(), Consumer { tenant, id: *id, name });
        match busy {
            Busy::For(time) => meter.add(consumer, Counts::busy(*memory_mb, time.as_micros() as u64)),
            Busy::Shared(time) => meter.add_shared(consumer, *memory_mb, time),
        }
    }

    /// False while the tenant is suspended, and after a restore.
    pub(super) fn may_run_schedules(&self, tenant: &Tenant) -> bool {
        self.profiles.check_active(tenant).is_ok() && !self.records.is_paused()
    }

    pub(super) fn record_late(&self, tenant: &Tenant, target: &Target, LateOutput { call, logs, error }: LateOutput) {
        let (tenant, function, version) = (tenant.clone(), target.id, target.version);
        self.records.amend(records::LateOutput { tenant, function, version, call, logs, error });
    }
}

/// A call that ended between the two reads is in both.
fn with_running(mut running: Vec<Invocation>, ended: Vec<Invocation>) -> Vec<Invocation> {
    running.retain(|call| !ended.iter().any(|other| other.id == call.id));
    running.extend(ended);
    running
}

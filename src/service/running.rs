//! The calls that run on this replica, and their way into history, usage, the log and the metrics.

use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};
use std::time::Duration;

use chrono::{DateTime, Utc};
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio_util::task::task_tracker::TaskTrackerToken;
use uuid::Uuid;

use super::call_span::CallSpan;
use super::callable::Callable;
use crate::auth::Tenant;
use crate::error::{Code, Error};
use crate::metrics::METRICS;
use crate::model::Cause;
use crate::origin::Origin;
use crate::records::{
    CallLink, CallRecord, CallSource, Consumer, Counts, HistoryFilter, Invocation, LogChange, Records,
};
use crate::supervisor::Progress;

/// What asked for a call.
#[derive(Clone, Copy)]
pub struct CallOrigin {
    pub source: CallSource,
    pub trigger: Option<Uuid>,
}

impl From<CallSource> for CallOrigin {
    fn from(source: CallSource) -> Self {
        Self { source, trigger: None }
    }
}

/// How a call went.
pub(super) struct Outcome<'a> {
    pub id: Uuid,
    pub origin: CallOrigin,
    pub caller: Option<CallLink>,
    pub started_at: DateTime<Utc>,
    pub duration: Duration,
    /// `None` if there was no response.
    pub status: Option<u16>,
    pub error: Option<&'a Error>,
    pub logs: &'a str,
    pub cold_start: bool,
    /// Of the answer's body.
    pub bytes_sent: u64,
}

/// What history was told of a call.
#[derive(Default)]
pub(super) struct Ended {
    pub duration: Duration,
    pub logs: String,
}

pub(super) struct RunningCalls {
    records: Records,
    by_id: Mutex<HashMap<Uuid, Arc<Entry>>>,
}

struct Entry {
    id: Uuid,
    function: Arc<Callable>,
    origin: CallOrigin,
    caller: Option<CallLink>,
    progress: Arc<Progress>,
    /// 0 until the response has a head.
    status: AtomicU16,
}

/// Listed until it ends. Dropping one that has its response records it, since its caller has left.
pub(super) struct RunningCall {
    calls: Arc<RunningCalls>,
    entry: Arc<Entry>,
    has_ended: bool,
    /// Of the answer's body, so far.
    pub bytes_sent: u64,
    span: Option<Arc<CallSpan>>,
    _delays_shutdown: TaskTrackerToken,
}

impl RunningCalls {
    pub fn new(records: Records) -> Arc<Self> {
        Arc::new(Self { records, by_id: Mutex::default() })
    }

    pub fn add(
        self: &Arc<Self>,
        id: Uuid,
        function: Arc<Callable>,
        origin: CallOrigin,
        progress: Arc<Progress>,
        span: Option<Arc<CallSpan>>,
        token: TaskTrackerToken,
    ) -> RunningCall {
        let caller = Origin::read(|origin| origin.caller.clone())
            .map(|caller| CallLink { function: caller.name.clone(), invocation_id: caller.call });
        let entry = Arc::new(Entry { id, function, origin, caller, progress, status: 0.into() });
        self.by_id.lock().insert(id, entry.clone());
        RunningCall { calls: self.clone(), entry, has_ended: false, bytes_sent: 0, span, _delays_shutdown: token }
    }

    /// Up to `limit` of a function's calls that have left the queue, the newest first.
    pub fn list(
        &self,
        tenant: &Tenant,
        function: Uuid,
        filter: HistoryFilter,
        limit: usize,
        with_logs: bool,
    ) -> Vec<Invocation> {
        let entries = self.newest_first(tenant, function, filter);
        entries.iter().filter_map(|entry| entry.to_invocation(with_logs)).take(limit).collect()
    }

    /// The same calls, for a client that follows the logs.
    pub fn changes(&self, tenant: &Tenant, function: Uuid, filter: HistoryFilter, limit: usize) -> Vec<LogChange> {
        let change = |entry: &Arc<Entry>| {
            let report = entry.progress.lock();
            let lines = report.started.filter(|_| !report.is_recorded).map(|_| report.log.lines())?;
            Some(LogChange { id: entry.id, running: true, revision: format!("{lines} lines") })
        };
        self.newest_first(tenant, function, filter).iter().filter_map(change).take(limit).collect()
    }

    fn newest_first(&self, tenant: &Tenant, function: Uuid, filter: HistoryFilter) -> Vec<Arc<Entry>> {
        let is_wanted = |entry: &&Arc<Entry>| {
            entry.is_of(tenant, function) && filter.takes_running(entry.origin.source, entry.function.version)
        };
        let mut entries: Vec<_> = self.by_id.lock().values().filter(is_wanted).cloned().collect();
        entries.sort_unstable_by_key(|entry| std::cmp::Reverse(entry.id));
        entries
    }

    pub fn get(&self, tenant: &Tenant, function: Uuid, id: Uuid) -> Option<Invocation> {
        let entry = self.by_id.lock().get(&id).cloned();
        entry.filter(|entry| entry.is_of(tenant, function))?.to_invocation(true)
    }

    /// Enters it in history, and counts it as usage.
    pub fn record(&self, function: &Callable, outcome: Outcome) {
        let Outcome { origin: CallOrigin { source, .. }, duration, bytes_sent, .. } = outcome;
        let is_sent_out = matches!(source, CallSource::Http | CallSource::Invoke) && outcome.caller.is_none();
        let has_failed = self.record_uncounted(function, outcome);
        self.count(function, duration, has_failed, if is_sent_out { bytes_sent } else { 0 });
    }

    fn count(&self, function: &Callable, duration: Duration, has_failed: bool, bytes_sent: u64) {
        // One that took no time did not run, as a missed tick.
        if !duration.is_zero() {
            let (failures, call_micros) = (has_failed.into(), duration.as_micros() as u64);
            let consumer = Consumer { tenant: &function.tenant, id: function.id, name: &function.name };
            self.records
                .meter()
                .add(consumer, Counts { calls: 1, failures, call_micros, bytes_sent, ..Counts::default() });
        }
    }

    /// Returns whether it has failed.
    pub fn record_uncounted(&self, function: &Callable, outcome: Outcome) -> bool {
        let Outcome { id, origin: CallOrigin { source, trigger }, started_at, duration, cold_start, .. } = outcome;
        let logs = with_trace(outcome.logs, outcome.error);
        let status = outcome.status.or(outcome.error.map(|error| error.code.status())).unwrap_or_default();
        let (error, label) = match outcome.error {
            Some(error) => (Some(error.message.clone()), error.code.as_str()),
            None if !source.has_failed(status, None) => (None, "answered"),
            // A job's record has the job's own error, since a 4xx does not look like a failure.
            None => ((source == CallSource::Job).then(|| error_status(status)), "error_status"),
        };
        METRICS.calls.get_or_create(&[("source", source.into()), ("outcome", label)]).observe(duration.as_secs_f64());
        if let Some(language) = function.target.as_ref().and_then(|target| target.language).filter(|_| cold_start) {
            METRICS.cold_starts.get_or_create(&[("language", language.as_str())]).inc();
        }
        let has_failed = source.has_failed(status, error.as_deref());
        if has_failed {
            // The function's own failure quotes its output, which the log never has.
            let cause = outcome.error.filter(|error| error.code != Code::FunctionError).map(|error| &*error.message);
            let (namespace, source) = (function.tenant.namespace(), <&str>::from(source));
            tracing::info!(request_id = %id, namespace, function = function.name, source, status, outcome = label, cause, "a call failed");
        }
        let (tenant, version, function) = (function.tenant.clone(), function.version, function.id);
        self.records.record(CallRecord {
            id,
            tenant,
            function,
            started_at,
            duration,
            status,
            source,
            version,
            cold_start,
            error,
            logs,
            trigger,
            caller: outcome.caller,
        });
        has_failed
    }
}

impl Entry {
    fn is_of(&self, tenant: &Tenant, function: Uuid) -> bool {
        self.function.id == function && self.function.tenant == *tenant
    }

    fn to_invocation(&self, with_logs: bool) -> Option<Invocation> {
        let report = self.progress.lock();
        let duration = report.started.filter(|_| !report.is_recorded)?.elapsed();
        Some(Invocation {
            status: self.status.load(Relaxed),
            cold_start: report.cold,
            logs: with_logs.then(|| report.log.text()),
            caller: self.caller.clone(),
            ..Invocation::running(self.id, Utc::now() - duration, self.origin.source, self.function.version)
        })
    }
}

impl RunningCall {
    pub fn id(&self) -> Uuid {
        self.entry.id
    }

    pub fn set_status(&self, status: u16) {
        self.entry.status.store(status, Relaxed);
    }

    /// Records it, the first time.
    pub fn end(&mut self, error: Option<&Error>) -> Ended {
        if std::mem::replace(&mut self.has_ended, true) {
            return Ended::default();
        }
        let Entry { id, function, origin, caller, progress, status } = &*self.entry;
        // Locked until it is recorded, so that each line is either in the record or sent after it.
        let mut report = progress.lock();
        let (duration, logs) = (report.started.map_or(Duration::ZERO, |start| start.elapsed()), report.log.text());
        let outcome = Outcome {
            id: *id,
            origin: *origin,
            caller: caller.clone(),
            started_at: Utc::now() - duration,
            duration,
            // The caller of a route has had the head of a stream that then failed. The others get the failure.
            status: Some(status.load(Relaxed))
                .filter(|_| error.is_none() || origin.source == CallSource::Http)
                .filter(|status| *status != 0),
            error: error.or(report.error.as_ref()),
            logs: &logs,
            cold_start: report.cold,
            bytes_sent: self.bytes_sent,
        };
        if let Some(span) = self.span.take() {
            let status = outcome.status.filter(|status| origin.source.has_failed(*status, None));
            span.describe(
                &report,
                outcome.error.map(|error| error.code.as_str().into()).or(status.map(|it| it.to_string())),
            );
        }
        self.calls.record(function, outcome);
        (report.is_recorded, report.log) = (true, Default::default());
        Ended { duration, logs }
    }
}

impl Drop for RunningCall {
    fn drop(&mut self) {
        if self.entry.status.load(Relaxed) != 0 {
            self.end(None);
        } else if !self.has_ended {
            // It was cut off, as a cancelled job is. It counts if it had left the queue.
            let ran_for = self.entry.progress.lock().started.map(|start| start.elapsed());
            self.calls.count(&self.entry.function, ran_for.unwrap_or_default(), true, 0);
        }
        self.calls.by_id.lock().remove(&self.entry.id);
    }
}

/// What a call printed, and then its error's trace.
pub(super) fn with_trace(logs: &str, error: Option<&Error>) -> String {
    let trace = error.map_or("", Error::log);
    let is_in_line = !trace.is_empty() && !logs.is_empty() && !logs.ends_with('\n');
    [logs, if is_in_line { "\n" } else { "" }, trace].concat()
}

pub(super) fn error_status(status: u16) -> String {
    format!("{} {status}", Cause::ErrorStatus)
}

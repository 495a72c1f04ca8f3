//! Calls that wait in memory to be written to the history.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use uuid::Uuid;

use super::call_record::CallRecord;
use crate::auth::Tenant;
use crate::metrics::METRICS;

/// Counted for each record on top of its text, so that the byte limits also bound the number of records.
const RECORD_OVERHEAD: usize = 512;
const TOTAL_LIMIT: usize = 32 << 20;
/// So that one busy tenant cannot fill the backlog.
const TENANT_LIMIT: usize = TOTAL_LIMIT / 4;
/// How long a busy function's records may wait.
const MAX_DELAY: Duration = Duration::from_secs(3);

pub struct Backlog {
    calls_kept: usize,
    failures_kept: usize,
    tenants: HashMap<Tenant, Batch>,
    bytes: usize,
    pub write_has_failed: bool,
}

/// One tenant's records.
#[derive(Default)]
pub struct Batch {
    pub functions: HashMap<Uuid, FunctionCalls>,
    /// Each trigger's latest call. The quota on schedules bounds them, so they are not in `bytes`.
    pub last_runs: HashMap<Uuid, CallRecord>,
    /// When its first record came.
    since: Option<Instant>,
    bytes: usize,
}

/// One function's records, oldest first.
#[derive(Default)]
pub struct FunctionCalls {
    recent: VecDeque<CallRecord>,
    older_failures: VecDeque<CallRecord>,
}

impl FunctionCalls {
    pub fn iter(&self) -> impl Iterator<Item = &CallRecord> {
        self.older_failures.iter().chain(&self.recent)
    }

    /// Drops a failure only when no success is left.
    fn drop_oldest(&mut self) -> Option<CallRecord> {
        self.recent.remove(self.recent.iter().position(|record| !record.failed()).unwrap_or(0))
    }
}

impl Backlog {
    pub fn new(calls_kept: u32, failures_kept: u32) -> Self {
        let (calls_kept, failures_kept) = (calls_kept as usize, failures_kept as usize);
        Self { calls_kept, failures_kept, tenants: HashMap::default(), bytes: 0, write_has_failed: false }
    }

    pub fn push(&mut self, record: CallRecord) {
        let batch = self.tenants.entry(record.tenant.clone()).or_default();
        batch.since.get_or_insert_with(Instant::now);
        let others = self.bytes - batch.bytes;
        if let Some(trigger) = record.trigger {
            batch.last_runs.insert(trigger, record.clone());
        }
        let calls = batch.functions.entry(record.function).or_default();
        batch.bytes += size_of_record(&record);
        calls.recent.push_back(record);

        // What retention would delete at once is not worth writing, and is no loss.
        if calls.recent.len() > self.calls_kept
            && let Some(old) = calls.recent.pop_front()
        {
            let superseded = if old.failed() {
                calls.older_failures.push_back(old);
                let surplus = calls.older_failures.len() > self.failures_kept;
                calls.older_failures.pop_front_if(|_| surplus)
            } else {
                Some(old)
            };
            batch.bytes -= superseded.as_ref().map_or(0, size_of_record);
        }

        while batch.bytes > TENANT_LIMIT.min(TOTAL_LIMIT.saturating_sub(others))
            && let Some(lost) = calls.drop_oldest()
        {
            batch.bytes -= size_of_record(&lost);
            METRICS.history_dropped.inc();
        }
        self.bytes = others + batch.bytes;
    }

    pub fn tenants(&self) -> Vec<Tenant> {
        self.tenants.keys().cloned().collect()
    }

    /// Writing a record costs more than its call did. So a tenant is left out for a while if one of its functions is
    /// called so often that most of its records will be evicted meanwhile, and there is room to wait.
    pub fn due_tenants(&self, now: Instant) -> Vec<Tenant> {
        let may_wait = |batch: &Batch| {
            let waited =
                batch.since.map_or(1.0, |since| now.saturating_duration_since(since).div_duration_f64(MAX_DELAY));
            let busy = (2.0 * waited).min(1.0) * self.calls_kept as f64;
            let has_room = batch.bytes < TENANT_LIMIT / 4 && self.bytes < TOTAL_LIMIT / 4;
            waited < 1.0 && has_room && batch.functions.values().any(|calls| calls.recent.len() as f64 >= busy)
        };
        self.tenants.iter().filter(|(_, batch)| !may_wait(batch)).map(|(tenant, _)| tenant.clone()).collect()
    }

    pub fn take(&mut self, tenant: &Tenant) -> Option<Batch> {
        self.tenants.remove(tenant).inspect(|batch| self.bytes -= batch.bytes)
    }

    /// Puts back a batch that could not be written, ahead of the records that came since.
    pub fn put_back(&mut self, tenant: &Tenant, batch: Batch) {
        let newer = self.take(tenant);
        self.bytes += batch.bytes;
        self.write_has_failed = true;
        self.tenants.insert(tenant.clone(), batch);
        for calls in newer.into_iter().flat_map(|newer| newer.functions.into_values()) {
            calls.older_failures.into_iter().chain(calls.recent).for_each(|record| self.push(record));
        }
    }
}

fn size_of_record(record: &CallRecord) -> usize {
    RECORD_OVERHEAD + record.logs.len() + record.error.as_ref().map_or(0, String::len)
}

#[cfg(test)]
mod tests {
    use super::super::tests::call;
    use super::*;

    #[test]
    fn a_noisy_tenant_loses_its_oldest_successes_and_no_one_elses() {
        let (noisy, quiet, function) = (Tenant::demo("noisy-one"), Tenant::demo("quiet-one"), Uuid::new_v4());
        let mut backlog = Backlog::new(1000, 100);
        let dropped_before = METRICS.history_dropped.get();
        backlog.push(call(&quiet, function, 200));
        backlog.push(call(&noisy, function, 500));
        for status in 200..220 {
            backlog.push(CallRecord { logs: "x".repeat(1 << 20), ..call(&noisy, function, status) });
        }
        let kept: Vec<_> = backlog.take(&noisy).unwrap().functions[&function].iter().map(|call| call.status).collect();
        assert_eq!(kept, [500].into_iter().chain(213..220).collect::<Vec<_>>());
        // Other tests count too.
        assert!(METRICS.history_dropped.get() - dropped_before >= 13);
        assert_eq!(backlog.bytes, RECORD_OVERHEAD);
    }

    #[test]
    fn only_a_busy_tenant_with_room_waits_and_not_for_long() {
        let [busy, loud, quiet] = ["busy-one", "loud-one", "quiet-one"].map(Tenant::demo);
        let (mut backlog, function) = (Backlog::new(1000, 100), Uuid::new_v4());
        for _ in 0..1000 {
            backlog.push(call(&busy, function, 200));
            backlog.push(CallRecord { logs: "x".repeat(2048), ..call(&loud, function, 200) });
        }
        backlog.push(call(&quiet, function, 200));
        let since = backlog.tenants[&quiet].since.unwrap();
        backlog.tenants.values_mut().for_each(|batch| batch.since = Some(since));
        let due = backlog.due_tenants(since + MAX_DELAY / 15);
        assert_eq!([busy, loud, quiet].map(|tenant| due.contains(&tenant)), [false, true, true]);
        assert_eq!(backlog.due_tenants(since + MAX_DELAY).len(), 3);
    }

    #[test]
    fn a_batch_that_was_put_back_stays_ahead_of_newer_entries() {
        let (tenant, function) = (Tenant::demo("someone"), Uuid::new_v4());
        let mut backlog = Backlog::new(2, 1);
        [500, 201].into_iter().for_each(|status| backlog.push(call(&tenant, function, status)));
        let batch = backlog.take(&tenant).unwrap();
        [202, 203].into_iter().for_each(|status| backlog.push(call(&tenant, function, status)));
        backlog.put_back(&tenant, batch);
        let kept: Vec<_> = backlog.take(&tenant).unwrap().functions[&function].iter().map(|call| call.status).collect();
        assert_eq!((kept, backlog.bytes), (vec![500, 202, 203], 0));
    }
}

//! Calls that wait in memory to be written to the history.

use std::collections::VecDeque;

use foldhash::HashMap;
use uuid::Uuid;

use super::Entry;
use crate::auth::Tenant;
use crate::metrics::METRICS;

/// An entry weighs its text and this much more, so the limits bound the count too.
const ENTRY_WEIGHT: usize = 512;
const TOTAL_LIMIT: usize = 32 << 20;
/// So that one tenant's noise leaves room for the others' calls.
const TENANT_LIMIT: usize = TOTAL_LIMIT / 4;

pub struct Backlog {
    calls_kept: usize,
    failures_kept: usize,
    tenants: HashMap<Tenant, Batch>,
    weight: usize,
    /// Whether a write has failed, or some function is called so often that its entries push each other out.
    pub is_congested: bool,
}

/// One tenant's entries.
#[derive(Default)]
pub struct Batch {
    pub functions: HashMap<Uuid, Calls>,
    /// Each trigger's latest call, without its text.
    pub last_runs: HashMap<Uuid, Entry>,
    weight: usize,
}

/// One function's entries, oldest first.
#[derive(Default)]
pub struct Calls {
    recent: VecDeque<Entry>,
    older_failures: VecDeque<Entry>,
}

impl Calls {
    pub fn iter(&self) -> impl Iterator<Item = &Entry> {
        self.older_failures.iter().chain(&self.recent)
    }

    /// Failures go last.
    fn drop_oldest(&mut self) -> Option<Entry> {
        self.recent.remove(self.recent.iter().position(|entry| !entry.failed()).unwrap_or(0))
    }
}

impl Backlog {
    pub fn new(calls_kept: u32, failures_kept: u32) -> Self {
        let (calls_kept, failures_kept) = (calls_kept as usize, failures_kept as usize);
        Self { calls_kept, failures_kept, tenants: HashMap::default(), weight: 0, is_congested: false }
    }

    pub fn push(&mut self, entry: Entry) {
        let batch = self.tenants.entry(entry.tenant.clone()).or_default();
        let others = self.weight - batch.weight;
        if let Some(trigger) = entry.trigger {
            let outline = Entry { tenant: entry.tenant.clone(), error: None, logs: String::new(), ..entry };
            batch.last_runs.insert(trigger, outline);
        }
        let calls = batch.functions.entry(entry.function).or_default();
        batch.weight += weight(&entry);
        calls.recent.push_back(entry);

        // What retention would delete at once is not worth writing, and is no loss.
        if calls.recent.len() > self.calls_kept
            && let Some(old) = calls.recent.pop_front()
        {
            self.is_congested = true;
            let superseded = if old.failed() {
                calls.older_failures.push_back(old);
                let surplus = calls.older_failures.len() > self.failures_kept;
                calls.older_failures.pop_front_if(|_| surplus)
            } else {
                Some(old)
            };
            batch.weight -= superseded.as_ref().map_or(0, weight);
        }

        while batch.weight > TENANT_LIMIT.min(TOTAL_LIMIT.saturating_sub(others))
            && let Some(lost) = calls.drop_oldest()
        {
            batch.weight -= weight(&lost);
            METRICS.history_dropped.inc();
        }
        self.weight = others + batch.weight;
    }

    pub fn tenants(&self) -> Vec<Tenant> {
        self.tenants.keys().cloned().collect()
    }

    pub fn take(&mut self, tenant: &Tenant) -> Option<Batch> {
        self.tenants.remove(tenant).inspect(|batch| self.weight -= batch.weight)
    }

    /// Returns a batch that could not be written to its place, ahead of what came since.
    pub fn put_back(&mut self, tenant: &Tenant, batch: Batch) {
        let newer = self.take(tenant);
        self.weight += batch.weight;
        self.is_congested = true;
        self.tenants.insert(tenant.clone(), batch);
        for calls in newer.into_iter().flat_map(|newer| newer.functions.into_values()) {
            calls.older_failures.into_iter().chain(calls.recent).for_each(|entry| self.push(entry));
        }
    }
}

fn weight(entry: &Entry) -> usize {
    ENTRY_WEIGHT + entry.logs.len() + entry.error.as_ref().map_or(0, String::len)
}

#[cfg(test)]
mod tests {
    use super::super::tests::entry;
    use super::*;

    #[test]
    fn a_noisy_tenant_loses_its_oldest_successes_and_no_one_elses() {
        let (noisy, quiet, function) = (Tenant::demo("noisy-one"), Tenant::demo("quiet-one"), Uuid::new_v4());
        let mut backlog = Backlog::new(1000, 100);
        let dropped_before = METRICS.history_dropped.get();
        backlog.push(entry(&quiet, function, 200));
        backlog.push(entry(&noisy, function, 500));
        for status in 200..220 {
            backlog.push(Entry { logs: "x".repeat(1 << 20), ..entry(&noisy, function, status) });
        }
        let kept: Vec<_> = backlog.take(&noisy).unwrap().functions[&function].iter().map(|call| call.status).collect();
        assert_eq!(kept, [500].into_iter().chain(213..220).collect::<Vec<_>>());
        assert_eq!(METRICS.history_dropped.get() - dropped_before, 13);
        assert_eq!(backlog.weight, ENTRY_WEIGHT);
    }

    #[test]
    fn a_batch_that_was_put_back_stays_ahead_of_newer_entries() {
        let (tenant, function) = (Tenant::demo("someone"), Uuid::new_v4());
        let mut backlog = Backlog::new(2, 1);
        [500, 201].into_iter().for_each(|status| backlog.push(entry(&tenant, function, status)));
        let batch = backlog.take(&tenant).unwrap();
        [202, 203].into_iter().for_each(|status| backlog.push(entry(&tenant, function, status)));
        backlog.put_back(&tenant, batch);
        let kept: Vec<_> = backlog.take(&tenant).unwrap().functions[&function].iter().map(|call| call.status).collect();
        assert_eq!((kept, backlog.weight), (vec![500, 202, 203], 0));
    }
}

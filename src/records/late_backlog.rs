//! Output that no running call took. It gathers in memory, apart from the calls, so that it never evicts one.

use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use foldhash::HashMap;
use uuid::Uuid;

use super::output::Output;
use crate::auth::Tenant;
use crate::metrics::METRICS;

/// How often a tenant's output is written.
const GATHER_FOR: Duration = Duration::from_secs(1);
/// Output can overtake the record of its call, so the newest waits for the next write.
const MIN_AGE: Duration = Duration::from_millis(200);
/// Counted for each entry on top of its text, so that the byte limits also bound the number of entries.
const ENTRY_OVERHEAD: usize = 256;
const TOTAL_LIMIT: usize = 16 << 20;
const TENANT_LIMIT: usize = TOTAL_LIMIT / 4;

/// What a worker printed or raised after a call's end, or outside any call.
pub struct LateOutput {
    pub tenant: Tenant,
    pub function: Uuid,
    pub version: Option<u32>,
    /// As the function claims it.
    pub call: Option<Uuid>,
    pub logs: String,
    pub error: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Origin {
    pub function: Uuid,
    pub version: Option<u32>,
    pub call: Option<Uuid>,
}

/// All the output of one origin since the last write.
pub struct Gathered {
    pub origin: Origin,
    pub started_at: DateTime<Utc>,
    pub output: Output,
    started: Instant,
}

#[derive(Default)]
pub struct LateBacklog {
    tenants: HashMap<Tenant, Gathering>,
    bytes: usize,
    /// Set for a shutdown's flush, which waits for nothing.
    pub is_closing: bool,
}

struct Gathering {
    entries: HashMap<Origin, Gathered>,
    since: Instant,
    bytes: usize,
}

impl LateBacklog {
    pub fn push(&mut self, late: LateOutput) {
        let LateOutput { tenant, function, version, call, logs, error } = late;
        if !logs.is_empty() || error.is_some() {
            let (origin, output) = (Origin { function, version, call }, Output::new(&logs, error));
            self.add(tenant, Gathered { origin, started_at: Utc::now(), output, started: Instant::now() });
        }
    }

    /// Those whose output is due to be written.
    pub fn tenants(&self) -> impl Iterator<Item = Tenant> {
        self.tenants.iter().filter(|(_, gathering)| self.is_due(gathering)).map(|(tenant, _)| tenant.clone())
    }

    /// What is due, oldest first.
    pub fn take_due(&mut self, tenant: &Tenant) -> Vec<Gathered> {
        if !self.tenants.get(tenant).is_some_and(|gathering| self.is_due(gathering)) {
            return Vec::new();
        }
        let mut due = self.take(tenant);
        due.sort_by_key(|entry| entry.started);
        if !self.is_closing {
            let newest = due.split_off(due.partition_point(|entry| entry.started.elapsed() >= MIN_AGE));
            newest.into_iter().for_each(|entry| self.add(tenant.clone(), entry));
        }
        due
    }

    pub fn take(&mut self, tenant: &Tenant) -> Vec<Gathered> {
        let Some(gathering) = self.tenants.remove(tenant) else { return Vec::new() };
        self.bytes -= gathering.bytes;
        gathering.entries.into_values().collect()
    }

    /// Puts back what could not be written, ahead of the output that came since.
    pub fn put_back(&mut self, tenant: &Tenant, entries: Vec<Gathered>) {
        let newer = self.take(tenant);
        entries.into_iter().chain(newer).for_each(|entry| self.add(tenant.clone(), entry));
    }

    fn is_due(&self, gathering: &Gathering) -> bool {
        self.is_closing || gathering.since.elapsed() >= GATHER_FOR
    }

    fn add(&mut self, tenant: Tenant, later: Gathered) {
        if self.bytes >= TOTAL_LIMIT || self.tenants.get(&tenant).is_some_and(|own| own.bytes >= TENANT_LIMIT) {
            METRICS.history_dropped.inc();
            return;
        }
        let start = || Gathering { entries: HashMap::default(), since: Instant::now(), bytes: 0 };
        let gathering = self.tenants.entry(tenant).or_insert_with(start);
        let others = self.bytes - gathering.bytes;
        let entry = gathering.entries.entry(later.origin).or_insert_with(|| {
            gathering.bytes += ENTRY_OVERHEAD;
            Gathered { output: Output::default(), ..later }
        });
        gathering.bytes -= entry.output.size();
        entry.output.append(&later.output);
        gathering.bytes += entry.output.size();
        self.bytes = others + gathering.bytes;
    }
}

#[cfg(test)]
mod tests {
    use super::super::tests::late;
    use super::*;

    #[test]
    fn output_that_was_put_back_stays_ahead_of_newer_output() {
        let (tenant, function) = (Tenant::demo("someone"), Uuid::new_v4());
        let mut backlog = LateBacklog { is_closing: true, ..LateBacklog::default() };
        backlog.push(late(&tenant, function, None, "one "));
        let taken = backlog.take_due(&tenant);
        backlog.push(late(&tenant, function, None, "two"));
        backlog.put_back(&tenant, taken);
        let logs: Vec<_> = backlog.take_due(&tenant).into_iter().map(|entry| entry.output.log.text()).collect();
        assert_eq!((logs, backlog.bytes), (vec!["one two".to_owned()], 0));
    }

    #[test]
    fn a_noisy_tenant_fills_only_its_own_share() {
        let (noisy, quiet, function) = (Tenant::demo("noisy-one"), Tenant::demo("quiet-one"), Uuid::new_v4());
        let mut backlog = LateBacklog::default();
        for _ in 0..400 {
            backlog.push(late(&noisy, function, Some(Uuid::new_v4()), &"x".repeat(60_000)));
        }
        assert!((TENANT_LIMIT..TENANT_LIMIT + 61_000).contains(&backlog.bytes));
        backlog.push(late(&quiet, function, None, "heard"));
        assert_eq!(backlog.take(&quiet)[0].output.log.text(), "heard");
    }
}

//! Enforces memory limits on jobs that have no cgroup. An rlimit applies to one process and misses shared memory, so
//! a thread adds up each job's processes four times a second, and kills a job that is over its limit.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use parking_lot::Mutex;

use crate::process_group::kill_group;
use crate::process_table::{descendants, proportional_memory};

const INTERVAL: Duration = Duration::from_millis(250);

/// The jobs, by the id of their first process. A job is removed before that id can be reused.
#[derive(Default)]
pub struct MemoryMonitor(Mutex<HashMap<u32, MonitoredJob>>);

struct MonitoredJob {
    limit: u64,
    killed: bool,
}

impl MemoryMonitor {
    pub fn start() -> io::Result<Arc<Self>> {
        let monitor = Arc::new(Self::default());
        let (weak, mut unrelated) = (Arc::downgrade(&monitor), HashSet::new());
        thread::Builder::new().name("memory-monitor".into()).spawn(move || {
            while weak.upgrade().map(|monitor| monitor.enforce_limits(&mut unrelated)).is_some() {
                thread::sleep(INTERVAL);
            }
        })?;
        Ok(monitor)
    }

    pub fn add(&self, job: u32, limit: u64) {
        self.0.lock().insert(job, MonitoredJob { limit, killed: false });
    }

    pub fn remove(&self, job: u32) {
        self.0.lock().remove(&job);
    }

    pub fn has_killed(&self, job: u32) -> bool {
        self.0.lock().get(&job).is_some_and(|job| job.killed)
    }

    fn enforce_limits(&self, unrelated: &mut HashSet<u32>) {
        let limits: HashMap<u32, u64> = self.0.lock().iter().map(|(id, job)| (*id, job.limit)).collect();
        if limits.is_empty() {
            return unrelated.clear();
        }
        let processes = descendants(unrelated);
        let mut members: HashMap<u32, Vec<u32>> = HashMap::new();
        for &process in processes.keys() {
            let ancestors = std::iter::successors(Some(process), |id| Some(processes.get(id)?.parent));
            if let Some(job) = ancestors.take(processes.len()).find(|id| limits.contains_key(id)) {
                members.entry(job).or_default().push(process);
            }
        }
        for (job, members) in members {
            // RSS is cheap to read but counts shared pages and mapped files, so PSS confirms an overrun.
            let rss = |id: &u32| processes[id].resident;
            let pss = |id: &u32| proportional_memory(*id).unwrap_or_else(|| rss(id));
            let is_over = members.iter().map(rss).sum::<u64>() > limits[&job]
                && members.iter().map(pss).sum::<u64>() > limits[&job];
            if is_over && let Some(monitored) = self.0.lock().get_mut(&job) {
                monitored.killed = true;
                kill_group(job);
            }
        }
    }
}

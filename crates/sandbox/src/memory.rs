//! Enforces memory limits on jobs that have no cgroup. An rlimit applies to one process and misses shared memory, so
//! a thread adds up each job's processes four times a second, and kills a job that is over its limit.
//!
//! Shared pages that a process has dropped (`MADV_DONTNEED`) stay in memory and count for no process. So the shared
//! memory that a job has reserved is bounded too, as the rlimit bounds what is private.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use parking_lot::Mutex;

use crate::job::ProcessLimits;
use crate::process_group::kill_group;
use crate::process_table::{SharedMemory, descendants, proportional_memory, shared_memory};

const INTERVAL: Duration = Duration::from_millis(250);

/// The jobs, by the id of their first process. A job is removed before that id can be reused.
#[derive(Default)]
pub struct MemoryMonitor(Mutex<HashMap<u32, MonitoredJob>>);

struct MonitoredJob {
    limits: ProcessLimits,
    killed: bool,
}

/// What the thread keeps from one round to the next.
#[derive(Default)]
struct Known {
    unrelated: HashSet<u32>,
    /// By process, with its page faults when it was read: without another, it has filled no page.
    shared: HashMap<u32, (u64, SharedMemory)>,
}

impl MemoryMonitor {
    pub fn start() -> io::Result<Arc<Self>> {
        let monitor = Arc::new(Self::default());
        let (weak, mut known) = (Arc::downgrade(&monitor), Known::default());
        thread::Builder::new().name("memory-monitor".into()).spawn(move || {
            while weak.upgrade().map(|monitor| monitor.enforce_limits(&mut known)).is_some() {
                thread::sleep(INTERVAL);
            }
        })?;
        Ok(monitor)
    }

    pub fn add(&self, job: u32, limits: ProcessLimits) {
        self.0.lock().insert(job, MonitoredJob { limits, killed: false });
    }

    pub fn remove(&self, job: u32) {
        self.0.lock().remove(&job);
    }

    pub fn has_killed(&self, job: u32) -> bool {
        self.0.lock().get(&job).is_some_and(|job| job.killed)
    }

    fn enforce_limits(&self, known: &mut Known) {
        let limits: HashMap<u32, _> = self.0.lock().iter().map(|(id, job)| (*id, job.limits)).collect();
        if limits.is_empty() {
            *known = Known::default();
            return;
        }
        let processes = descendants(&mut known.unrelated);
        known.shared.retain(|id, _| processes.contains_key(id));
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
            let ProcessLimits { memory, headroom, shared_headroom, .. } = limits[&job];
            let reserved = known.reserved(members.iter().map(|id| (*id, processes[id].faults)));
            let is_over = reserved > memory + headroom + shared_headroom
                || (members.iter().map(rss).sum::<u64>() > memory && members.iter().map(pss).sum::<u64>() > memory);
            if is_over && let Some(monitored) = self.0.lock().get_mut(&job) {
                monitored.killed = true;
                kill_group(job);
            }
        }
    }
}

impl Known {
    /// The bytes of shared memory that these processes, each with its page faults, have reserved between them.
    fn reserved(&mut self, processes: impl Iterator<Item = (u32, u64)>) -> u64 {
        let mut all = SharedMemory::new();
        for (id, faults) in processes {
            let (read_at, shared) = self.shared.entry(id).or_default();
            if std::mem::replace(read_at, faults) != faults {
                // Unmapping a part frees none of it.
                let largest = |(inode, size): (u64, u64)| (inode, size.max(shared.get(&inode).copied().unwrap_or(0)));
                *shared = shared_memory(id).into_iter().map(largest).collect();
            }
            for (inode, size) in shared {
                let largest = all.entry(*inode).or_default();
                *largest = (*size).max(*largest);
            }
        }
        all.values().sum()
    }
}

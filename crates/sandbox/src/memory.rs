//! The watch on memory, for jobs that have no cgroup. A resource limit binds each process alone and misses shared
//! memory, so a few times a second we add up what each job's processes hold, and kill a job that is over.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io, thread};

use parking_lot::Mutex;

use super::process::kill_group;

const INTERVAL: Duration = Duration::from_millis(250);

/// The jobs, by the id of their first process. One stays here only while that id cannot be reused.
#[derive(Default)]
pub struct Watch(Mutex<HashMap<u32, Watched>>);

struct Watched {
    limit: u64,
    killed: bool,
}

struct Seen {
    parent: u32,
    resident: u64,
}

impl Watch {
    pub fn start() -> io::Result<Arc<Self>> {
        let watch = Arc::new(Self::default());
        let (weak, mut strangers) = (Arc::downgrade(&watch), HashSet::new());
        thread::Builder::new().name("memory-watch".into()).spawn(move || {
            while weak.upgrade().map(|watch| watch.look(&mut strangers)).is_some() {
                thread::sleep(INTERVAL);
            }
        })?;
        Ok(watch)
    }

    pub fn add(&self, job: u32, limit: u64) {
        self.0.lock().insert(job, Watched { limit, killed: false });
    }

    pub fn remove(&self, job: u32) {
        self.0.lock().remove(&job);
    }

    pub fn has_killed(&self, job: u32) -> bool {
        self.0.lock().get(&job).is_some_and(|watched| watched.killed)
    }

    fn look(&self, strangers: &mut HashSet<u32>) {
        let limits: HashMap<u32, u64> = self.0.lock().iter().map(|(job, watched)| (*job, watched.limit)).collect();
        if limits.is_empty() {
            return strangers.clear();
        }
        let processes = our_processes(strangers);
        let mut members: HashMap<u32, Vec<u32>> = HashMap::new();
        for &process in processes.keys() {
            let line = std::iter::successors(Some(process), |id| Some(processes.get(id)?.parent));
            if let Some(job) = line.take(processes.len()).find(|id| limits.contains_key(id)) {
                members.entry(job).or_default().push(process);
            }
        }
        for (job, members) in members {
            // The quick figure counts shared pages many times, and the interpreter's files; the true one is slow.
            let quick = |id: &u32| processes[id].resident;
            let is_over = members.iter().map(quick).sum::<u64>() > limits[&job]
                && members.iter().map(|id| own_memory(*id).unwrap_or_else(|| quick(id))).sum::<u64>() > limits[&job];
            if is_over && let Some(watched) = self.0.lock().get_mut(&job) {
                watched.killed = true;
                kill_group(job);
            }
        }
    }
}

/// The processes that may descend from the server. Those that do not are remembered, and not read again.
fn our_processes(strangers: &mut HashSet<u32>) -> HashMap<u32, Seen> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let ids = entries.filter_map(|entry| entry.file_name().to_str()?.parse::<u32>().ok());
    let (known, server, mut ours) = (std::mem::take(strangers), std::process::id(), HashMap::new());
    for id in ids.filter(|id| *id != server) {
        if known.contains(&id) {
            strangers.insert(id);
        } else if let Some(seen) = read_stat(id) {
            if seen.parent == 0 || known.contains(&seen.parent) || strangers.contains(&seen.parent) {
                strangers.insert(id);
            } else {
                ours.insert(id, seen);
            }
        }
    }
    ours
}

fn read_stat(process: u32) -> Option<Seen> {
    let stat = fs::read(format!("/proc/{process}/stat")).ok()?;
    // The name before these fields is the process's own choice: any bytes, brackets among them.
    let fields = std::str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
    let mut fields = fields.split_whitespace();
    let (parent, pages) = (fields.nth(1)?.parse().ok()?, fields.nth(19)?.parse::<u64>().ok()?);
    Some(Seen { parent, resident: pages * rustix::param::page_size() as u64 })
}

/// A process's share of the memory that no file backs; nothing, if it has ended meanwhile.
fn own_memory(process: u32) -> Option<u64> {
    let rollup = match fs::read_to_string(format!("/proc/{process}/smaps_rollup")) {
        Err(error) if error.kind() != io::ErrorKind::PermissionDenied => return Some(0),
        other => other.ok()?,
    };
    let kilobytes =
        |name| rollup.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse::<u64>().ok());
    Some((kilobytes("Pss_Anon:")? + kilobytes("Pss_Shmem:")? + kilobytes("SwapPss:")?) * 1024)
}

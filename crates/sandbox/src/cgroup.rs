//! A cgroup for each job: hard limits on its memory and processes, and a share of the processor.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::job::ProcessLimits;

const PREFIX: &str = "job-";
/// Of a job at a low priority, beside the usual 100. Nice values count only within one cgroup.
const LOW_WEIGHT: u32 = 5;

/// Where one cgroup is.
#[derive(Clone)]
pub enum Location {
    V2(PathBuf),
    /// Each controller has a tree of its own. The jail's rlimit bounds processes.
    V1 {
        memory: PathBuf,
        cpu: Option<PathBuf>,
    },
}

impl Location {
    fn folders(&self) -> impl Iterator<Item = &PathBuf> {
        match self {
            Self::V2(folder) => std::iter::once(folder).chain(&None),
            Self::V1 { memory, cpu } => std::iter::once(memory).chain(cpu),
        }
    }

    fn child(&self, name: &str) -> Self {
        match self {
            Self::V2(folder) => Self::V2(folder.join(name)),
            Self::V1 { memory, cpu } => {
                Self::V1 { memory: memory.join(name), cpu: cpu.as_ref().map(|cpu| cpu.join(name)) }
            }
        }
    }

    fn create(&self) -> io::Result<()> {
        self.folders().try_for_each(fs::create_dir_all)
    }

    fn pass_controllers_on(&self) -> io::Result<()> {
        if let Self::V2(folder) = self {
            set(folder, "cgroup.subtree_control", "+memory +pids")?;
            // It may not be delegated.
            let _ = set(folder, "cgroup.subtree_control", "+cpu");
        }
        Ok(())
    }
}

/// The parent of the jobs' cgroups.
pub struct Cgroups(Location);

impl Cgroups {
    pub fn open(root: Location) -> io::Result<Self> {
        root.pass_controllers_on()?;
        for folder in root.folders() {
            for entry in fs::read_dir(folder)?.flatten() {
                if entry.file_name().to_string_lossy().starts_with(PREFIX) {
                    // Left by an earlier server. The kernel refuses to remove one that is in use.
                    let _ = fs::remove_dir(entry.path());
                }
            }
        }
        Ok(Self(root))
    }

    /// Divides this process's own cgroup between it and its jobs, since one that holds a process cannot pass
    /// controllers on.
    pub fn divide(own: &Location) -> io::Result<Self> {
        let (server, workers) = (own.child("server"), own.child("workers"));
        server.create()?;
        server.folders().try_for_each(|folder| set(folder, "cgroup.procs", "0"))?;
        own.pass_controllers_on()?;
        workers.create()?;
        Self::open(workers)
    }

    pub fn make(&self, limits: ProcessLimits) -> io::Result<Cgroup> {
        let cgroup = Cgroup(self.0.child(&format!("{PREFIX}{}", uuid::Uuid::new_v4().simple())));
        cgroup.0.create()?;
        let bytes = limits.memory.to_string();
        // The files for swap are absent on a kernel that does not account for it.
        match &cgroup.0 {
            Location::V2(folder) => {
                set(folder, "memory.max", &bytes)?;
                set(folder, "memory.oom.group", "1")?;
                set(folder, "pids.max", &limits.processes.to_string())?;
                let _ = set(folder, "memory.swap.max", "0");
            }
            Location::V1 { memory, .. } => {
                set(memory, "memory.limit_in_bytes", &bytes)?;
                let _ = set(memory, "memory.memsw.limit_in_bytes", &bytes);
            }
        }
        Ok(cgroup)
    }
}

/// Dropping it blocks until its processes have left.
pub struct Cgroup(Location);

impl Cgroup {
    /// A process joins by writing `0` to each.
    pub fn procs_files(&self) -> io::Result<Vec<File>> {
        self.0.folders().map(|folder| File::options().write(true).open(folder.join("cgroup.procs"))).collect()
    }

    /// Does nothing without the processor's controller.
    pub fn set_low_priority(&self, low: bool) {
        let weight = if low { LOW_WEIGHT } else { 100 };
        let _ = match &self.0 {
            Location::V2(folder) => set(folder, "cpu.weight", &weight.to_string()),
            Location::V1 { cpu: Some(cpu), .. } => set(cpu, "cpu.shares", &(weight * 1024 / 100).to_string()),
            Location::V1 { cpu: None, .. } => Ok(()),
        };
    }

    pub fn ran_out_of_memory(&self) -> bool {
        let events = match &self.0 {
            Location::V2(folder) => folder.join("memory.events"),
            Location::V1 { memory, .. } => memory.join("memory.oom_control"),
        };
        let events = fs::read_to_string(events).unwrap_or_default();
        events.lines().any(|line| line.strip_prefix("oom_kill ").is_some_and(|count| count != "0"))
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        for folder in self.0.folders() {
            for _ in 0..200 {
                match fs::remove_dir(folder) {
                    Err(error) if error.kind() == io::ErrorKind::ResourceBusy => {
                        std::thread::sleep(Duration::from_millis(5))
                    }
                    _ => break,
                }
            }
        }
    }
}

/// Makes no file, so that an ordinary folder is never mistaken for a cgroup.
fn set(cgroup: &Path, file: &str, value: &str) -> io::Result<()> {
    io::Write::write_all(&mut File::options().write(true).open(cgroup.join(file))?, value.as_bytes())
}

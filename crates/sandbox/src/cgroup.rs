//! Hard limits on a job, under a delegated cgroup.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::job::ProcessLimits;

const PREFIX: &str = "job-";

pub struct Cgroups(PathBuf);

impl Cgroups {
    pub fn open(root: &Path) -> io::Result<Self> {
        set(root, "cgroup.subtree_control", "+memory +pids")?;
        for entry in fs::read_dir(root)?.flatten() {
            if entry.file_name().to_string_lossy().starts_with(PREFIX) {
                // Left by an earlier server. The kernel refuses to remove one that is in use.
                let _ = fs::remove_dir(entry.path());
            }
        }
        Ok(Self(root.into()))
    }

    pub fn make(&self, limits: ProcessLimits) -> io::Result<Cgroup> {
        let path = self.0.join(format!("{PREFIX}{}", uuid::Uuid::new_v4().simple()));
        fs::create_dir(&path)?;
        let cgroup = Cgroup(path);
        set(&cgroup.0, "memory.max", &limits.memory.to_string())?;
        set(&cgroup.0, "memory.oom.group", "1")?;
        set(&cgroup.0, "pids.max", &limits.processes.to_string())?;
        // Absent on a kernel that does not account for swap.
        let _ = set(&cgroup.0, "memory.swap.max", "0");
        Ok(cgroup)
    }
}

/// Dropping it blocks until its processes have left.
pub struct Cgroup(PathBuf);

impl Cgroup {
    /// A process joins by writing `0` here.
    pub fn procs_file(&self) -> io::Result<File> {
        File::options().write(true).open(self.0.join("cgroup.procs"))
    }

    pub fn ran_out_of_memory(&self) -> bool {
        let events = fs::read_to_string(self.0.join("memory.events")).unwrap_or_default();
        events.lines().any(|line| line.strip_prefix("oom_kill ").is_some_and(|count| count != "0"))
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        for _ in 0..200 {
            match fs::remove_dir(&self.0) {
                Err(error) if error.kind() == io::ErrorKind::ResourceBusy => {
                    std::thread::sleep(Duration::from_millis(5))
                }
                _ => return,
            }
        }
    }
}

/// Makes no file, so that an ordinary folder is never mistaken for a cgroup.
fn set(cgroup: &Path, file: &str, value: &str) -> io::Result<()> {
    io::Write::write_all(&mut File::options().write(true).open(cgroup.join(file))?, value.as_bytes())
}

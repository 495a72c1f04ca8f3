//! A running job.

use std::io;
use std::process::Child;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use rustix::process::{Pid, WaitId, WaitIdOptions, geteuid, setpriority_pgrp, setpriority_process, waitid};
use tokio::task::JoinSet;

use crate::background::PROCESS_REAPER;
use crate::cgroup::Cgroup;
use crate::folders::Folder;
use crate::job::ProcessLimits;
use crate::memory::MemoryMonitor;
use crate::process_group::{LOW_PRIORITY, kill_group};

const AUTOGROUP_INTERVAL: Duration = Duration::from_millis(110);
/// Whether we may undo a higher nice value. Root in a container often may not, so a thread of ours tries.
static CAN_RAISE_PRIORITY: LazyLock<bool> = LazyLock::new(|| {
    let attempt = || setpriority_process(None, 1).and_then(|()| setpriority_process(None, 0)).is_ok();
    // Only Linux keeps the value for each thread.
    if cfg!(target_os = "linux") { std::thread::spawn(attempt).join().unwrap_or(false) } else { geteuid().is_root() }
});

/// Dropping it kills the job. Only then is its first process reaped, so its id cannot be reused meanwhile.
pub struct Process {
    id: u32,
    /// The job's first process, and its helpers.
    children: Vec<Child>,
    /// The tasks that forward its connections to this machine's loopback.
    forwarded_ports: JoinSet<()>,
    folders: Vec<Arc<Folder>>,
    cgroup: Option<Cgroup>,
    monitor: Arc<MemoryMonitor>,
}

impl Process {
    pub(crate) fn new(
        child: Child,
        folders: Vec<Arc<Folder>>,
        cgroup: Option<Cgroup>,
        monitor: &Arc<MemoryMonitor>,
        limits: ProcessLimits,
    ) -> Self {
        if cgroup.is_none() {
            monitor.add(child.id(), limits);
        }
        Self {
            id: child.id(),
            children: vec![child],
            forwarded_ports: JoinSet::new(),
            folders,
            cgroup,
            monitor: monitor.clone(),
        }
    }

    pub(crate) fn id(&self) -> u32 {
        self.id
    }

    pub(crate) fn attach(&mut self, helper: Child, forwarded_ports: JoinSet<()>) {
        self.children.push(helper);
        self.forwarded_ports = forwarded_ports;
    }

    /// The exit status, if it has exited, as a shell reports it: a signal is 128 plus its number.
    pub fn status(&self) -> Option<i32> {
        self.peek(WaitIdOptions::NOHANG).ok()?
    }

    pub(crate) fn wait(&self) -> io::Result<i32> {
        self.peek(WaitIdOptions::empty())?.ok_or_else(|| io::Error::other("the process has no exit status"))
    }

    fn peek(&self, options: WaitIdOptions) -> io::Result<Option<i32>> {
        let first = WaitId::Pid(Pid::from_child(&self.children[0]));
        let ended = waitid(first, options | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT)?;
        Ok(ended.and_then(|ended| ended.exit_status().or_else(|| Some(128 + ended.terminating_signal()?))))
    }

    /// Uses only the means that can be undone. Nothing depends on this, so a failure is ignored.
    pub fn set_low_priority(&self, low: bool) {
        if let Some(cgroup) = &self.cgroup {
            cgroup.set_low_priority(low);
        }
        let niceness = if low { LOW_PRIORITY } else { 0 };
        if *CAN_RAISE_PRIORITY {
            let _ = setpriority_pgrp(Some(Pid::from_child(&self.children[0])), niceness);
        }
        // Some kernels share the processor between sessions first, and each job is one. They let a plain user change
        // that only ten times a second, so a second try may be needed.
        let path = format!("/proc/{}/autogroup", self.id);
        let write = move || std::fs::write(&path, niceness.to_string());
        if write().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock) && !low {
            PROCESS_REAPER.submit(move || {
                std::thread::sleep(AUTOGROUP_INTERVAL);
                let _ = write();
            });
        }
    }

    pub fn kill(&self) {
        self.children.iter().for_each(|child| kill_group(child.id()));
    }

    pub fn was_killed_for_memory(&self) -> bool {
        self.cgroup.as_ref().map_or_else(|| self.monitor.has_killed(self.id), Cgroup::ran_out_of_memory)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.monitor.remove(self.id);
        self.kill();
        let children = std::mem::take(&mut self.children);
        let resources = (self.cgroup.take(), std::mem::take(&mut self.folders));
        PROCESS_REAPER.submit(move || {
            for mut child in children {
                let _ = child.wait();
            }
            drop(resources);
        });
    }
}

//! A running job.

use std::io;
use std::process::Child;
use std::sync::Arc;

use rustix::process::{Pid, WaitId, WaitIdOptions, setpriority_pgrp, waitid};
use tokio::task::JoinSet;

use crate::background::PROCESS_REAPER;
use crate::cgroup::Cgroup;
use crate::folders::Folder;
use crate::memory::MemoryMonitor;
use crate::process_group::{LOW_PRIORITY, kill_group};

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
        memory: u64,
    ) -> Self {
        if cgroup.is_none() {
            monitor.add(child.id(), memory);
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

    /// Irreversible: only root could raise it again. Nothing depends on this, so a failure is ignored.
    pub fn lower_priority(&self) {
        let _ = setpriority_pgrp(Some(Pid::from_child(&self.children[0])), LOW_PRIORITY);
        // Some kernels share the processor between sessions first, and each job is one.
        let _ = std::fs::write(format!("/proc/{}/autogroup", self.id), LOW_PRIORITY.to_string());
    }

    pub fn was_killed_for_memory(&self) -> bool {
        self.cgroup.as_ref().map_or_else(|| self.monitor.has_killed(self.id), Cgroup::ran_out_of_memory)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.monitor.remove(self.id);
        let children = std::mem::take(&mut self.children);
        children.iter().for_each(|child| kill_group(child.id()));
        let resources = (self.cgroup.take(), std::mem::take(&mut self.folders));
        PROCESS_REAPER.submit(move || {
            for mut child in children {
                let _ = child.wait();
            }
            drop(resources);
        });
    }
}

//! A running job.

use std::io;
use std::process::Child;
use std::sync::Arc;

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, setpriority_pgrp, waitid};
use tokio::task::JoinSet;

use super::{cgroup::Cgroup, memory::Watch};
use crate::{background::UNDERTAKER, folders::Folder};

/// As a nice value: about a tenth of the usual share of a busy processor.
pub(super) const LOW_PRIORITY: i32 = 10;

/// Dropping it kills the job. Only then is its first process collected, so its id is never someone else's.
pub struct Process {
    id: u32,
    /// The job's first process, and its helpers.
    children: Vec<Child>,
    /// The tasks that forward its connections to this machine's loopback.
    forwarded_ports: JoinSet<()>,
    folders: Vec<Arc<Folder>>,
    cgroup: Option<Cgroup>,
    watch: Arc<Watch>,
}

impl Process {
    pub(super) fn new(
        child: Child,
        folders: Vec<Arc<Folder>>,
        cgroup: Option<Cgroup>,
        watch: &Arc<Watch>,
        memory: u64,
    ) -> Self {
        if cgroup.is_none() {
            watch.add(child.id(), memory);
        }
        Self {
            id: child.id(),
            children: vec![child],
            forwarded_ports: JoinSet::new(),
            folders,
            cgroup,
            watch: watch.clone(),
        }
    }

    pub(super) fn id(&self) -> u32 {
        self.id
    }

    pub(super) fn attach(&mut self, helper: Child, forwarded_ports: JoinSet<()>) {
        self.children.push(helper);
        self.forwarded_ports = forwarded_ports;
    }

    /// How it ended, if it has, as a shell tells it: a signal is 128 plus its number.
    pub fn status(&self) -> Option<i32> {
        self.peek(WaitIdOptions::NOHANG).ok()?
    }

    pub(super) fn wait(&self) -> io::Result<i32> {
        self.peek(WaitIdOptions::empty())?.ok_or_else(|| io::Error::other("the process has no exit status"))
    }

    fn peek(&self, options: WaitIdOptions) -> io::Result<Option<i32>> {
        let first = WaitId::Pid(Pid::from_child(&self.children[0]));
        let ended = waitid(first, options | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT)?;
        Ok(ended.and_then(|ended| ended.exit_status().or_else(|| Some(128 + ended.terminating_signal()?))))
    }

    /// For good: only root could raise it again. Nothing depends on this, so a failure is ignored.
    pub fn lower_priority(&self) {
        let _ = setpriority_pgrp(Some(Pid::from_child(&self.children[0])), LOW_PRIORITY);
        // Some kernels share the processor between sessions first, and each job is one.
        let _ = std::fs::write(format!("/proc/{}/autogroup", self.id), LOW_PRIORITY.to_string());
    }

    pub fn was_killed_for_memory(&self) -> bool {
        self.cgroup.as_ref().map_or_else(|| self.watch.has_killed(self.id), Cgroup::ran_out_of_memory)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.watch.remove(self.id);
        let children = std::mem::take(&mut self.children);
        children.iter().for_each(|child| kill_group(child.id()));
        let belongings = (self.cgroup.take(), std::mem::take(&mut self.folders));
        UNDERTAKER.add(move || {
            for mut child in children {
                let _ = child.wait();
            }
            drop(belongings);
        });
    }
}

/// A sandbox's first process is in this group, and the kernel kills all the others when that one dies.
pub(super) fn kill_group(leader: u32) {
    if let Some(leader) = Pid::from_raw(leader as i32) {
        // It fails only if the group has ended already.
        let _ = kill_process_group(leader, Signal::KILL);
    }
}

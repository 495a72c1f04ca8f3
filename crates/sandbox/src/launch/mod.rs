//! What a new process does to itself between `fork` and `exec`. All of the project's `unsafe` is in this folder.
//!
//! The child of a threaded server may only make system calls: a lock or an allocation could hang it. So [`Launch`]
//! prepares every value beforehand.

#![allow(unsafe_code)]

#[cfg(target_os = "linux")]
mod linux;

use std::ffi::{CStr, CString};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::{ffi::OsStrExt, process::CommandExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use rustix::io::{FdFlags, fcntl_dupfd_cloexec, fcntl_setfd};
use rustix::process::{self, Resource, Rlimit};

use super::cgroup::Cgroup;
use super::job::{Job, Role};
use super::process::LOW_PRIORITY;
use crate::background::SPAWNER;

/// Covered, in the child's own view, by the files that its new user could not otherwise reach. Any folder would do
/// that everyone may enter and that holds nothing for a sandbox.
const STAGE: &CStr = c"/sys";
/// Each thread's stack is this large, and counts as memory.
const WORKER_STACK: u64 = 2 << 20;

#[derive(Default)]
pub struct Launch {
    cgroup: Option<OwnedFd>,
    limits: Vec<(Resource, u64)>,
    niceness: i32,
    user: Option<u32>,
    staged: Vec<Staged>,
    network: Option<OwnNetwork>,
    joined: Option<JoinedNetwork>,
    passed: Vec<OwnedFd>,
    third: Option<OwnedFd>,
}

struct Staged {
    source: CString,
    target: CString,
    is_folder: bool,
}

struct OwnNetwork {
    /// The user and group maps, for a server that needs a user namespace to own a network.
    maps: Option<[String; 2]>,
}

/// A job's network, which a helper enters with the right to administer it.
struct JoinedNetwork {
    /// The user namespace that owns it, unless that is the server's own.
    owner: Option<File>,
    network: File,
    /// Where the helper sends TCP sockets that it makes there, and how many.
    sender: OwnedFd,
    sockets: usize,
}

impl Launch {
    pub fn limit(&mut self, job: &Job, cgroup: Option<&Cgroup>) -> io::Result<()> {
        self.limits = match job.role {
            Role::Worker(_) => vec![(Resource::Nofile, 1024), (Resource::Stack, WORKER_STACK)],
            Role::Build => vec![(Resource::Nofile, 8192)],
        };
        self.limits.push((Resource::Core, 0));
        self.niceness = if matches!(job.role, Role::Build) { LOW_PRIORITY } else { 0 };
        match cgroup {
            Some(cgroup) => self.cgroup = Some(cgroup.entrance()?.into()),
            // Other systems refuse this limit, or do not apply it.
            None if !cfg!(target_os = "linux") => {}
            None => self.limits.push((Resource::Data, job.limits.memory + job.limits.headroom)),
        }
        Ok(())
    }

    pub fn become_user(&mut self, user: Option<u32>) {
        self.user = user;
    }

    /// A path by which the new process can open `path`, though that may lie under a folder for root alone.
    pub fn reachable(&mut self, path: &Path) -> io::Result<PathBuf> {
        if self.user.is_none() {
            return Ok(path.into());
        }
        let target = format!("{}/{}", STAGE.to_string_lossy(), self.staged.len());
        let (source, is_folder) = (CString::new(path.as_os_str().as_bytes())?, path.is_dir());
        self.staged.push(Staged { source, target: CString::new(&*target)?, is_folder });
        Ok(target.into())
    }

    /// An empty network. The sandbox is made inside it, and so cannot change it.
    pub fn own_network(&mut self) {
        let (user, group) = (process::geteuid(), process::getegid());
        let maps = (!user.is_root()).then(|| [user.as_raw(), group.as_raw()].map(|id| format!("{id} {id} 1")));
        self.network = Some(OwnNetwork { maps });
    }

    /// The network that [`Launch::own_network`] gave to `job`.
    pub fn join_network(&mut self, job: u32, sender: OwnedFd, sockets: usize) -> io::Result<()> {
        let namespace = |kind: &str| File::open(format!("/proc/{job}/ns/{kind}"));
        let owner = (!process::geteuid().is_root()).then(|| namespace("user")).transpose()?;
        self.joined = Some(JoinedNetwork { owner, network: namespace("net")?, sender, sockets });
        Ok(())
    }

    /// Returns the number that the new process knows it by.
    pub fn pass(&mut self, descriptor: OwnedFd) -> io::Result<String> {
        let descriptor = fcntl_dupfd_cloexec(descriptor, 4)?;
        let number = descriptor.as_raw_fd().to_string();
        self.passed.push(descriptor);
        Ok(number)
    }

    pub fn pass_as_third(&mut self, descriptor: OwnedFd) -> io::Result<()> {
        self.third = Some(fcntl_dupfd_cloexec(descriptor, 4)?);
        Ok(())
    }

    /// The child leads a session and a process group of its own, and is killed when the server dies.
    pub fn spawn(self, mut command: Command) -> io::Result<Child> {
        let server = process::getpid();
        // SAFETY: the closure makes system calls only, on values that it owns; it neither locks nor allocates.
        unsafe {
            command.pre_exec(move || {
                self.prepare()?;
                if process::getppid() == Some(server) { Ok(()) } else { Err(io::ErrorKind::BrokenPipe.into()) }
            });
        }
        SPAWNER.wait_for(move || command.spawn())
    }

    fn prepare(&self) -> io::Result<()> {
        process::setsid()?;
        if let Some(cgroup) = &self.cgroup {
            rustix::io::write(cgroup, b"0")?;
        }
        // Only a wish: the server may run at a lower priority already.
        let _ = process::setpriority_process(None, self.niceness);
        #[cfg(target_os = "linux")]
        self.confine()?;
        self.keep_descriptors()?;
        for &(resource, wanted) in &self.limits {
            let limit = Some(process::getrlimit(resource).maximum.map_or(wanted, |most| most.min(wanted)));
            process::setrlimit(resource, Rlimit { current: limit, maximum: limit })?;
        }
        Ok(())
    }

    fn keep_descriptors(&self) -> io::Result<()> {
        for descriptor in &self.passed {
            fcntl_setfd(descriptor, FdFlags::empty())?;
        }
        if let Some(descriptor) = &self.third {
            // SAFETY: what was descriptor 3 is not used again before `exec`.
            check(unsafe { libc::dup2(descriptor.as_raw_fd(), 3) })?;
        }
        Ok(())
    }
}

fn check(result: libc::c_int) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

//! The values that a launch needs, prepared before `fork`.

use std::ffi::{CStr, CString};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::io::fcntl_dupfd_cloexec;
use rustix::process::{self, Resource};

use crate::cgroup::Cgroup;
use crate::job::{Job, Role};
use crate::process_group::LOW_PRIORITY;

/// Where the child bind-mounts, in its own namespace, the files that its new user could not otherwise reach. It can be
/// any folder that everyone may enter and that no sandbox needs.
pub(super) const STAGING_DIR: &CStr = c"/sys";
/// Each thread's stack is this large, and counts as memory.
const WORKER_STACK: u64 = 2 << 20;
/// Above a worker's two sockets.
const FIRST_FREE_FD: i32 = 5;

#[derive(Default)]
pub struct Launch {
    pub(super) cgroups: Vec<File>,
    pub(super) limits: Vec<(Resource, u64)>,
    pub(super) niceness: i32,
    pub(super) ignores_sigterm: bool,
    pub(super) user: Option<u32>,
    pub(super) staged: Vec<StagedMount>,
    pub(super) network: Option<OwnNetwork>,
    pub(super) joined: Option<JoinedNetwork>,
    pub(super) passed: Vec<OwnedFd>,
    /// These become descriptors 3, 4 and so on.
    pub(super) numbered: Vec<OwnedFd>,
}

pub(super) struct StagedMount {
    pub(super) source: CString,
    pub(super) target: CString,
    pub(super) is_folder: bool,
}

pub(super) struct OwnNetwork {
    /// The user and group maps, for a server that needs a user namespace to own a network.
    pub(super) maps: Option<[String; 2]>,
}

/// A job's network, which a helper enters with the right to administer it.
pub(super) struct JoinedNetwork {
    /// The user namespace that owns it, unless that is the server's own.
    pub(super) owner: Option<File>,
    pub(super) network: File,
    /// Where the helper sends TCP sockets that it makes there, and how many.
    pub(super) sender: OwnedFd,
    pub(super) sockets: usize,
}

impl Launch {
    pub fn limit(&mut self, job: &Job, cgroup: Option<&Cgroup>) -> io::Result<()> {
        self.limits = vec![(Resource::Nofile, 8192), (Resource::Core, 0)];
        self.limits.extend(matches!(job.role, Role::Worker(_)).then_some((Resource::Stack, WORKER_STACK)));
        self.ignores_sigterm = matches!(job.role, Role::Worker(_));
        self.niceness = if matches!(job.role, Role::Build) { LOW_PRIORITY } else { 0 };
        match cgroup {
            Some(cgroup) => {
                cgroup.set_low_priority(self.niceness != 0);
                self.cgroups = cgroup.procs_files()?;
            }
            // Other systems refuse this limit, or do not apply it.
            None if !cfg!(target_os = "linux") => {}
            None => self.limits.push((Resource::Data, job.limits.memory + job.limits.headroom)),
        }
        Ok(())
    }

    pub fn ignore_sigterm(&mut self) {
        self.ignores_sigterm = true;
    }

    pub fn set_user(&mut self, user: Option<u32>) {
        self.user = user;
    }

    /// A path by which the new process can open `path`, though that may lie under a folder for root alone.
    pub fn stage_path(&mut self, path: &Path) -> io::Result<PathBuf> {
        if self.user.is_none() {
            return Ok(path.into());
        }
        let target = format!("{}/{}", STAGING_DIR.to_string_lossy(), self.staged.len());
        let (source, is_folder) = (CString::new(path.as_os_str().as_bytes())?, path.is_dir());
        self.staged.push(StagedMount { source, target: CString::new(&*target)?, is_folder });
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

    /// Returns its number in the new process.
    pub fn pass(&mut self, descriptor: OwnedFd) -> io::Result<String> {
        let descriptor = fcntl_dupfd_cloexec(descriptor, FIRST_FREE_FD)?;
        let number = descriptor.as_raw_fd().to_string();
        self.passed.push(descriptor);
        Ok(number)
    }

    pub fn pass_from_fd3(&mut self, descriptors: [OwnedFd; 2]) -> io::Result<()> {
        for descriptor in descriptors {
            self.numbered.push(fcntl_dupfd_cloexec(descriptor, FIRST_FREE_FD)?);
        }
        Ok(())
    }
}

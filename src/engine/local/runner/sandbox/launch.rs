//! What a new process does to itself between `fork` and `exec`. All of the project's `unsafe` is here.
//!
//! The child of a threaded server may only make system calls: a lock or an allocation could hang it. So [`Launch`]
//! prepares every value beforehand.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::io;
use std::net::Ipv4Addr;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::{ffi::OsStrExt, process::CommandExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::ptr::null;

use rustix::fs::{Mode, OFlags};
use rustix::io::{FdFlags, fcntl_dupfd_cloexec, fcntl_setfd};
use rustix::net::{AddressFamily, SocketFlags, SocketType};
use rustix::process::{self, Resource, Rlimit, Signal};

use super::cgroup::Cgroup;
use super::job::{Job, Role};
use super::network::Subnet;
use crate::engine::local::runner::chores::SPAWNER;

/// Covered, in the child's own view, by the files that its new user could not otherwise reach. Any folder would do
/// that everyone may enter and that holds nothing for a sandbox.
const STAGE: &CStr = c"/sys";
/// Each thread's stack is this large, and counts as memory.
const WORKER_STACK: u64 = 2 << 20;
const BUILD_NICENESS: i32 = 10;

#[derive(Default)]
pub struct Launch {
    cgroup: Option<OwnedFd>,
    limits: Vec<(Resource, u64)>,
    niceness: i32,
    user: Option<u32>,
    staged: Vec<Staged>,
    network: Option<OwnNetwork>,
    passed: Vec<OwnedFd>,
    third: Option<OwnedFd>,
}

struct Staged {
    source: CString,
    target: CString,
    is_folder: bool,
}

struct OwnNetwork {
    unreachable: Vec<Subnet>,
    /// The user and group maps, for a server that needs a user namespace to own a network.
    maps: Option<[String; 2]>,
}

impl Launch {
    pub fn limit(&mut self, job: &Job, cgroup: Option<&Cgroup>) -> io::Result<()> {
        self.limits = match job.role {
            Role::Worker(_) => vec![(Resource::Nofile, 1024), (Resource::Stack, WORKER_STACK)],
            Role::Build => vec![(Resource::Nofile, 8192)],
        };
        self.limits.push((Resource::Core, 0));
        self.niceness = if matches!(job.role, Role::Build) { BUILD_NICENESS } else { 0 };
        match cgroup {
            Some(cgroup) => self.cgroup = Some(cgroup.entrance()?.into()),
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

    /// An empty network with no route to these. The sandbox is made inside it, and so cannot change it.
    pub fn own_network(&mut self, unreachable: &[Subnet]) {
        let (user, group) = (process::geteuid(), process::getegid());
        let maps = (!user.is_root()).then(|| [user.as_raw(), group.as_raw()].map(|id| format!("{id} {id} 1")));
        self.network = Some(OwnNetwork { unreachable: unreachable.to_vec(), maps });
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
                // Last, because a change of user clears it.
                process::set_parent_process_death_signal(Some(Signal::KILL))?;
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
        // Both are wishes: when memory or time runs short on the machine, let it be a job that goes without.
        let _ = write_file(c"/proc/self/oom_score_adj", b"1000");
        let _ = process::nice(self.niceness);

        if let Some(network) = &self.network {
            network.enter()?;
        }
        if let Some(user) = self.user {
            self.stage()?;
            // SAFETY: no pointer is read, since the list of groups is empty.
            check(unsafe { libc::setgroups(0, null()) | libc::setgid(user) | libc::setuid(user) })?;
        }
        self.keep_descriptors()?;
        for &(resource, wanted) in &self.limits {
            let limit = Some(process::getrlimit(resource).maximum.map_or(wanted, |most| most.min(wanted)));
            process::setrlimit(resource, Rlimit { current: limit, maximum: limit })?;
        }
        Ok(())
    }

    fn stage(&self) -> io::Result<()> {
        unshare(libc::CLONE_NEWNS)?;
        // First, so that the host sees none of what follows.
        mount(c"none", c"/", c"", libc::MS_REC | libc::MS_SLAVE)?;
        mount(c"tmpfs", STAGE, c"tmpfs", 0)?;
        for Staged { source, target, is_folder } in &self.staged {
            if *is_folder {
                rustix::fs::mkdir(&**target, Mode::RWXU)?;
            } else {
                rustix::fs::open(&**target, OFlags::CREATE | OFlags::WRONLY, Mode::RUSR)?;
            }
            mount(source, target, c"", libc::MS_BIND | libc::MS_REC)?;
        }
        Ok(())
    }

    fn keep_descriptors(&self) -> io::Result<()> {
        // Whatever started the server may have left it some that are not close-on-exec. Needs Linux 5.11.
        // SAFETY: this only sets a flag on descriptors.
        unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) };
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

impl OwnNetwork {
    fn enter(&self) -> io::Result<()> {
        if let Some([users, groups]) = &self.maps {
            unshare(libc::CLONE_NEWUSER)?;
            write_file(c"/proc/self/setgroups", b"deny")?;
            write_file(c"/proc/self/uid_map", users.as_bytes())?;
            write_file(c"/proc/self/gid_map", groups.as_bytes())?;
        }
        unshare(libc::CLONE_NEWNET)?;
        let socket = rustix::net::socket_with(AddressFamily::INET, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?;
        for subnet in &self.unreachable {
            // SAFETY: the structure is numbers and a pointer, which may be null.
            let mut route: libc::rtentry = unsafe { std::mem::zeroed() };
            (route.rt_dst, route.rt_genmask) = (socket_address(subnet.first()), socket_address(subnet.mask()));
            route.rt_flags = libc::RTF_UP | libc::RTF_REJECT;
            // SAFETY: this request reads one `rtentry`.
            check(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCADDRT as _, &raw const route) })?;
        }
        Ok(())
    }
}

fn socket_address(address: Ipv4Addr) -> libc::sockaddr {
    let mut sa_data = [0; 14];
    // After the port's two bytes.
    sa_data[2..6].copy_from_slice(&address.octets().map(|byte| byte as libc::c_char));
    libc::sockaddr { sa_family: libc::AF_INET as libc::sa_family_t, sa_data }
}

fn unshare(namespace: libc::c_int) -> io::Result<()> {
    // SAFETY: it takes no pointer, and the table of descriptors is not among what we unshare.
    check(unsafe { libc::unshare(namespace) })
}

fn mount(source: &CStr, target: &CStr, kind: &CStr, flags: libc::c_ulong) -> io::Result<()> {
    // SAFETY: the strings end in NUL, and the options may be null.
    check(unsafe { libc::mount(source.as_ptr(), target.as_ptr(), kind.as_ptr(), flags, null()) })
}

fn write_file(path: &CStr, contents: &[u8]) -> io::Result<()> {
    rustix::io::write(rustix::fs::open(path, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?, contents)?;
    Ok(())
}

fn check(result: libc::c_int) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

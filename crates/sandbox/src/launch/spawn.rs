//! Starts the process, with the steps that every system has.

use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{self, Rlimit};

use super::errno::check;
use super::plan::Launch;
use crate::background::SPAWNER;

impl Launch {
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
        SPAWNER.run(move || command.spawn())
    }

    fn prepare(&self) -> io::Result<()> {
        process::setsid()?;
        for cgroup in &self.cgroups {
            rustix::io::write(cgroup, b"0")?;
        }
        // Best effort: the server may run at a lower priority already.
        let _ = process::setpriority_process(None, self.niceness);
        if self.ignores_sigterm {
            // systemd sends it to the whole tree, and running calls must finish. The server ends its jobs itself.
            // SAFETY: no handler is installed.
            unsafe { libc::signal(libc::SIGTERM, libc::SIG_IGN) };
        }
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
        for (number, descriptor) in (3..).zip(&self.numbered) {
            // SAFETY: what had that number is not used again before `exec`.
            check(unsafe { libc::dup2(descriptor.as_raw_fd(), number) })?;
        }
        Ok(())
    }
}

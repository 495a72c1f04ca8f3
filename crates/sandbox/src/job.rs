//! What to run, what it may see and how much it may use.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fission_console_model::Egress;

use crate::folders::Folder;

pub enum Role {
    /// With the sockets that become its descriptors 3 and 4.
    Worker([OwnedFd; 2]),
    /// Runs at a low priority. When it has ended, so has everything that it started.
    Build,
}

#[derive(Clone, Copy)]
pub struct ProcessLimits {
    /// Bytes in use, over all its processes.
    pub memory: u64,
    /// Bytes that a process may reserve beyond those, for thread stacks and heaps that it never fills.
    pub headroom: u64,
    /// Further bytes that it may reserve, as shared memory alone.
    pub shared_headroom: u64,
    /// Threads count too.
    pub processes: u64,
}

pub(crate) struct Mount {
    pub outside: PathBuf,
    pub inside: PathBuf,
    pub writable: bool,
}

pub struct Job {
    pub(crate) args: Vec<OsString>,
    pub(crate) env: BTreeMap<OsString, OsString>,
    pub(crate) mounts: Vec<Mount>,
    /// Kept until the process is gone.
    pub(crate) folders: Vec<Arc<Folder>>,
    /// What it may reach on an isolated network, beside what all jobs may.
    pub(crate) allowed: Vec<Egress>,
    pub(crate) role: Role,
    pub(crate) limits: ProcessLimits,
    pub(crate) inherits_stdin: bool,
    jailed: bool,
}

impl Job {
    pub(crate) fn new(role: Role, limits: ProcessLimits, jailed: bool) -> Self {
        let (args, env, mounts, folders, allowed) = Default::default();
        let mut job = Self { args, env, mounts, folders, allowed, role, limits, inherits_stdin: false, jailed };
        job.env("PATH", "/usr/local/bin:/usr/bin:/bin")
            .env("LANG", "C.UTF-8")
            .env("HOME", "/tmp")
            .env("TMPDIR", "/tmp");
        job
    }

    /// The first argument is the program.
    pub fn args(&mut self, args: impl IntoIterator<Item = impl Into<OsString>>) -> &mut Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    pub fn env(&mut self, name: &str, value: impl Into<OsString>) -> &mut Self {
        self.env.insert(name.into(), value.into());
        self
    }

    pub fn envs(&mut self, variables: impl IntoIterator<Item = (String, String)>) -> &mut Self {
        self.env.extend(variables.into_iter().map(|(name, value)| (name.into(), value.into())));
        self
    }

    pub fn allow(&mut self, entries: impl IntoIterator<Item = Egress>) -> &mut Self {
        self.allowed.extend(entries);
        self
    }

    /// Lets it read our standard input, for a debugger. Otherwise it has none.
    pub fn inherit_stdin(&mut self) -> &mut Self {
        self.inherits_stdin = true;
        self
    }

    /// Puts a folder first in `PATH`.
    pub fn prepend_path(&mut self, folder: &Path) -> &mut Self {
        let mut path = folder.as_os_str().to_owned();
        path.extend([":".as_ref(), self.env[&OsString::from("PATH")].as_os_str()]);
        self.env("PATH", path)
    }

    /// Mounts the paths that exist, read-only and at the same location.
    pub fn expose(&mut self, paths: impl IntoIterator<Item = PathBuf>) -> &mut Self {
        let paths = paths.into_iter().filter(|path| path.exists());
        self.mounts.extend(paths.map(|path| Mount { outside: path.clone(), inside: path, writable: false }));
        self
    }

    /// Mounts a folder read-only, and returns its path for the job: `inside`, if there is a sandbox.
    pub fn mount(&mut self, outside: &Path, inside: &str) -> String {
        self.add(outside, inside, false)
    }

    /// Has the folder last as long as the process.
    pub fn keep(&mut self, folder: &Arc<Folder>) -> &mut Self {
        self.folders.push(folder.clone());
        self
    }

    /// As [`Job::mount`], and the folder lasts as long as the process.
    pub fn mount_folder(&mut self, folder: &Arc<Folder>, inside: &str) -> String {
        self.keep(folder).add(folder.path(), inside, false)
    }

    pub fn mount_folder_writable(&mut self, folder: &Arc<Folder>, inside: &str) -> String {
        self.keep(folder).add(folder.path(), inside, true)
    }

    fn add(&mut self, outside: &Path, inside: &str, writable: bool) -> String {
        self.mounts.push(Mount { outside: outside.into(), inside: inside.into(), writable });
        if self.jailed { inside.into() } else { outside.to_string_lossy().into() }
    }
}

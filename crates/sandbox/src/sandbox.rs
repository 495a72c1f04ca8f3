//! Spawning jobs, under whichever isolation has been turned on.

use std::io::{self, PipeReader, Read};
use std::os::unix::fs::{fchown, lchown};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;

use anyhow::{Result, ensure};

use crate::cgroup::{Cgroups, Location};
use crate::firewall::Firewall;
use crate::folders::{self, Folders};
use crate::jail::{Jail, JailOptions};
use crate::job::{Job, ProcessLimits, Role};
use crate::launch::Launch;
use crate::memory::MemoryMonitor;
use crate::network::Network;
use crate::process::Process;

/// The user of a root server's jobs. In a user namespace alone they would still be root to the kernel.
const NOBODY: u32 = 65534;

/// Starts with no isolation. Each `enable_` method adds a kind, and runs a job to prove that it works here.
pub struct Sandbox {
    jail: Option<Jail>,
    network: Network,
    firewall: Firewall,
    cgroups: Option<Cgroups>,
    monitor: Arc<MemoryMonitor>,
    folders: Folders,
}

impl Sandbox {
    pub fn new(folders: &Folders) -> io::Result<Self> {
        Ok(Self {
            jail: None,
            network: Network::Host,
            firewall: Firewall::default(),
            cgroups: None,
            monitor: MemoryMonitor::start()?,
            folders: folders.clone(),
        })
    }

    /// After a failure, jobs still run without a jail.
    pub fn enable_jail(&mut self, options: JailOptions) -> Result<()> {
        self.jail = Some(Jail::new(options, &self.folders)?);
        self.probe("true").inspect_err(|_| self.jail = None)
    }

    /// Needs the jail. The firewall applies to [`Network::Isolated`].
    pub fn enable_network(&mut self, network: Network, firewall: Firewall) -> Result<()> {
        ensure!(self.is_jailed(), "a network of its own needs a jail");
        (self.network, self.firewall) = (network, firewall);
        self.probe(if network == Network::Isolated { "grep -q tap0 /proc/net/route" } else { "true" })
    }

    /// Gives each job a cgroup under `root`.
    pub fn enable_cgroups(&mut self, root: &Path) -> Result<()> {
        self.cgroups = Some(Cgroups::open(Location::V2(root.into()))?);
        self.probe("true")
    }

    /// The same under this process's own cgroup, if it may divide that. It must have no child process yet.
    pub fn enable_own_cgroups(&mut self) -> Result<()> {
        #[cfg(target_os = "linux")]
        if let Some(own) = crate::own_cgroup::find() {
            self.cgroups = Some(Cgroups::divide(&own)?);
            self.probe("true").inspect_err(|_| self.cgroups = None)?;
        }
        Ok(())
    }

    fn probe(&self, script: &str) -> Result<()> {
        let limits = ProcessLimits { memory: 64 << 20, headroom: 0, shared_headroom: 0, processes: 16 };
        let mut job = self.job(Role::Build, limits);
        job.args(["/bin/sh", "-c", script]);
        let (process, mut output) = self.spawn(job)?;
        let mut text = String::new();
        output.read_to_string(&mut text)?;
        let status = process.wait()?;
        ensure!(status == 0, "{}", text.lines().next().map_or(format!("exit status {status}"), Into::into));
        Ok(())
    }

    pub fn is_jailed(&self) -> bool {
        self.jail.is_some()
    }

    pub fn has_cgroups(&self) -> bool {
        self.cgroups.is_some()
    }

    pub fn network(&self) -> Network {
        self.network
    }

    pub fn job(&self, role: Role, limits: ProcessLimits) -> Job {
        Job::new(role, limits, self.is_jailed())
    }

    /// The host's user that jobs run as, if it is not the server's own.
    fn user(&self) -> Option<u32> {
        (self.is_jailed() && rustix::process::geteuid().is_root()).then_some(NOBODY)
    }

    /// Makes the jobs' user the owner of a folder and its contents.
    pub fn chown_for_jobs(&self, folder: &Path) -> io::Result<()> {
        match self.user() {
            Some(user) => folders::walk(folder, |path, _| lchown(path, Some(user), Some(user))),
            None => Ok(()),
        }
    }

    /// Returns the process, and the pipe that it prints to. Blocks for a few milliseconds.
    pub fn spawn(&self, mut job: Job) -> io::Result<(Process, PipeReader)> {
        let (output, writer) = io::pipe()?;
        let cgroup = self.cgroups.as_ref().map(|cgroups| cgroups.make(job.limits)).transpose()?;
        // Otherwise the job could not open `/dev/stdout`.
        fchown(&writer, self.user(), None)?;
        let mut launch = Launch::default();
        launch.set_user(self.user());
        launch.limit(&job, cgroup.as_ref())?;

        let (mut command, uplink) = match &self.jail {
            Some(jail) => jail.command(&job, self.network, &mut launch)?,
            None => (self.unjailed_command(&mut job)?, None),
        };
        let input = if job.inherits_stdin { Stdio::inherit() } else { Stdio::null() };
        command.env_clear().envs(&job.env).stdin(input).stdout(writer.try_clone()?).stderr(writer);
        if let Role::Worker(sockets) = job.role {
            launch.pass_from_fd3(sockets)?;
        }

        let mut process = Process::new(launch.spawn(command)?, job.folders, cgroup, &self.monitor, job.limits);
        if let Some(uplink) = uplink {
            uplink.connect(
                &mut process,
                [job.allowed, self.firewall.allowed.clone()].concat(),
                &self.firewall.denied,
            )?;
        }
        Ok((process, output))
    }

    fn unjailed_command(&self, job: &mut Job) -> io::Result<Command> {
        let scratch = self.folders.make()?;
        let mut command = Command::new(&job.args[0]);
        command.args(&job.args[1..]).current_dir(scratch.path());
        for name in ["HOME", "TMPDIR"] {
            job.env.entry(name.into()).and_modify(|value| {
                if value == "/tmp" {
                    *value = scratch.path().into();
                }
            });
        }
        job.folders.push(scratch);
        Ok(command)
    }
}

//! Starts untrusted programs. `docs/sandbox.md` says what is promised.
//!
//! A [`Job`] says what to run and what it may see. [`launch`] prepares the new process and gives up root, bubblewrap
//! builds the jail, and the [`Process`] that comes back takes its whole tree with it when dropped.

mod cgroup;
mod firewall;
mod jail;
mod job;
mod launch;
mod loopback;
mod memory;
mod network;
mod process;
#[cfg(target_os = "linux")]
mod seccomp;

use std::io::{self, PipeReader, Read};
use std::os::unix::fs::{fchown, lchown};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use ipnet::IpNet;

pub use job::{Job, ProcessLimits, Role};
pub use process::Process;

use super::folders::{self, Folders};
use super::settings::{FunctionNetwork, RunnerSettings, SandboxMode};
use crate::engine::Check;
use crate::model::Egress;
use cgroup::Cgroups;
use jail::Jail;
use launch::Launch;
use memory::Watch;

const SANDBOX_ADVICE: &str = "It needs Linux, bubblewrap 0.8 or later and prlimit (apt install bubblewrap util-linux), \
    and the right to make user namespaces. On Ubuntu, give bwrap an AppArmor profile that allows userns; in a container, \
    lift its seccomp, AppArmor and /proc restrictions";
const UNSAFE_ADVICE: &str = "If you trust every user with this machine, pass --sandbox off";
const CGROUP_ADVICE: &str = "must be a cgroup v2 folder with no process in it, delegated to this user with the memory \
    and pids controllers";
const NETWORK_ADVICE: &str = "It needs the sandbox, slirp4netns and nft (apt install slirp4netns nftables) and \
    access to /dev/net/tun. The other choices are --function-network none, and --function-network host, where functions \
    can reach this machine's ports and your private network";

/// Whom a root server's jobs run as. In a user namespace alone they would still be root to the kernel.
const NOBODY: u32 = 65534;

/// What the server's other settings ask of the sandbox.
#[derive(Default)]
pub struct Policy {
    /// Only this machine can reach the server.
    pub private: bool,
    /// Its users are then not all one person, even if it is private.
    pub checks_jwts: bool,
    pub egress: Vec<Egress>,
}

impl Policy {
    fn network(&self, settings: &RunnerSettings) -> Result<FunctionNetwork> {
        let (allows, denies) = (!self.egress.is_empty(), !settings.function_network_deny.is_empty());
        let isolates = !self.private || self.checks_jwts || allows || denies;
        let default = if isolates { FunctionNetwork::Isolated } else { FunctionNetwork::Host };
        let network = settings.function_network.unwrap_or(default);
        ensure!(!allows || network == FunctionNetwork::Isolated, "--function-egress needs --function-network isolated");
        ensure!(
            !denies || network != FunctionNetwork::Host,
            "--function-network-deny needs --function-network isolated"
        );
        firewall::check(&self.egress, &settings.function_network_deny)?;
        Ok(network)
    }
}

pub struct Sandbox {
    jail: Option<Jail>,
    /// Why there is no jail, although the operator did not turn it off.
    fault: Option<String>,
    network: FunctionNetwork,
    allowed: Vec<Egress>,
    denied: Vec<IpNet>,
    cgroups: Option<Cgroups>,
    watch: Arc<Watch>,
    folders: Folders,
}

impl Sandbox {
    /// Tries the sandbox and the network that the settings ask for. `hidden` stays out of every sandbox.
    pub fn open(settings: &RunnerSettings, policy: &Policy, hidden: &Path, folders: &Folders) -> Result<Self> {
        for path in &settings.sandbox_paths {
            ensure!(
                path.is_absolute() && path.exists(),
                "--sandbox-paths: {} is not the full path of anything",
                path.display()
            );
        }
        let network = policy.network(settings)?;
        let mut sandbox = Self {
            jail: None,
            fault: None,
            network: FunctionNetwork::Host,
            allowed: policy.egress.clone(),
            denied: settings.function_network_deny.clone(),
            cgroups: None,
            watch: Watch::start()?,
            folders: folders.clone(),
        };

        if settings.sandbox != SandboxMode::Off {
            let tried = Jail::new(settings, hidden, folders).and_then(|jail| {
                sandbox.jail = Some(jail);
                sandbox.try_out("true")
            });
            if let Err(cause) = tried {
                let fault = format!("the sandbox does not work here ({cause:#}). {SANDBOX_ADVICE}");
                if settings.sandbox == SandboxMode::Required || !policy.private {
                    bail!("{fault}. {UNSAFE_ADVICE} --function-network host");
                }
                (sandbox.jail, sandbox.fault) = (None, Some(format!("{fault}. {UNSAFE_ADVICE}")));
            }
        }
        if network != FunctionNetwork::Host {
            sandbox.network = network;
            ensure!(
                sandbox.jail.is_some(),
                "without a sandbox, functions share this machine's network: say so with --function-network host{}",
                sandbox.fault.as_ref().map_or(String::new(), |fault| format!(". Or mend it: {fault}"))
            );
            let script = if network == FunctionNetwork::Isolated { "grep -q tap0 /proc/net/route" } else { "true" };
            sandbox.try_out(script).map_err(|cause| {
                anyhow!("functions cannot get a network of their own ({cause:#}). {NETWORK_ADVICE}")
            })?;
        }
        if let Some(root) = &settings.cgroup {
            let advice = || format!("--cgroup {} {CGROUP_ADVICE}", root.display());
            sandbox.cgroups = Some(Cgroups::open(root).with_context(advice)?);
            sandbox.try_out("true").with_context(advice)?;
        }
        Ok(sandbox)
    }

    fn try_out(&self, script: &str) -> Result<()> {
        let limits = ProcessLimits { memory: 64 << 20, headroom: 0, processes: 16 };
        let mut job = self.job(Role::Build, limits);
        job.args(["/bin/sh", "-c", script]);
        let (process, mut output) = self.spawn(job)?;
        let mut printed = String::new();
        output.read_to_string(&mut printed)?;
        let status = process.wait()?;
        ensure!(status == 0, "{}", printed.lines().next().map_or(format!("exit status {status}"), Into::into));
        Ok(())
    }

    pub fn is_on(&self) -> bool {
        self.jail.is_some()
    }

    /// What is wrong and how to mend it, if functions run without a sandbox that the operator did not turn off.
    pub fn fault(&self) -> Option<&str> {
        self.fault.as_deref()
    }

    pub fn is_isolated(&self) -> bool {
        self.network == FunctionNetwork::Isolated
    }

    pub fn job(&self, role: Role, limits: ProcessLimits) -> Job {
        Job::new(role, limits, self.is_on())
    }

    /// The host's user that jobs run as, if it is not the server's own.
    fn user(&self) -> Option<u32> {
        (self.is_on() && rustix::process::geteuid().is_root()).then_some(NOBODY)
    }

    /// Lets a job write all that is in a folder of ours.
    pub fn hand_over(&self, folder: &Path) -> io::Result<()> {
        match self.user() {
            Some(user) => folders::walk(folder, |path, _| lchown(path, Some(user), Some(user))),
            None => Ok(()),
        }
    }

    /// Returns the process, and the pipe that it prints to. Blocks for a few milliseconds.
    pub fn spawn(&self, mut job: Job) -> io::Result<(Process, PipeReader)> {
        let (output, printer) = io::pipe()?;
        let cgroup = self.cgroups.as_ref().map(|cgroups| cgroups.make(job.limits)).transpose()?;
        // Or the job could not open `/dev/stdout`.
        fchown(&printer, self.user(), None)?;
        let mut launch = Launch::default();
        launch.become_user(self.user());
        launch.limit(&job, cgroup.as_ref())?;

        let (mut command, uplink) = match &self.jail {
            Some(jail) => jail.command(&job, self.network, &mut launch)?,
            None => (self.bare_command(&mut job)?, None),
        };
        command.env_clear().envs(&job.env).stdin(Stdio::null()).stdout(printer.try_clone()?).stderr(printer);
        if let Role::Worker(socket) = job.role {
            launch.pass_as_third(socket)?;
        }

        let mut process = Process::new(launch.spawn(command)?, job.folders, cgroup, &self.watch, job.limits.memory);
        if let Some(uplink) = uplink {
            uplink.connect(&mut process, [job.allowed, self.allowed.clone()].concat(), &self.denied)?;
        }
        Ok((process, output))
    }

    fn bare_command(&self, job: &mut Job) -> io::Result<Command> {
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

    pub fn checks(&self) -> [Check; 2] {
        let sandbox = match (&self.jail, &self.cgroups) {
            (None, _) => "off: functions have all the rights of the server",
            (Some(_), None) => "bubblewrap, with resource limits and a watch on memory",
            (Some(_), Some(_)) => "bubblewrap, with cgroups",
        };
        let network = match self.network {
            FunctionNetwork::Host => "host: functions can reach this machine's ports",
            FunctionNetwork::Isolated => {
                "isolated: functions can reach public addresses, and those in --function-egress"
            }
            FunctionNetwork::None => "none",
        };
        let sandbox =
            self.fault().map_or(Ok(sandbox), |fault| Err(format!("only one login is served, because {fault}")));
        [Check::new("sandbox", sandbox), Check { name: "network".into(), ok: true, detail: network.into() }]
    }
}

//! Turns the operator's settings into a [`Sandbox`], and says how to fix what does not work on this machine.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use ipnet::IpNet;

use super::settings::{FunctionNetwork, RunnerSettings, SandboxMode};
use crate::model::Egress;
use crate::sandbox::{Firewall, JailOptions, Network, Sandbox, folders::Folders};
use crate::status::Check;

const SANDBOX_ADVICE: &str = "It needs Linux, bubblewrap 0.8 or later and prlimit (apt install bubblewrap util-linux), \
    and the right to make user namespaces. On Ubuntu, give bwrap an AppArmor profile that allows userns; in a container, \
    lift its seccomp, AppArmor and /proc restrictions";
const UNSAFE_ADVICE: &str = "If you trust every user with this machine, pass --sandbox off";
const CGROUP_ADVICE: &str = "must be a cgroup v2 folder with no process in it, delegated to this user with the memory \
    and pids controllers";
const NETWORK_ADVICE: &str = "It needs the sandbox, slirp4netns and nft (apt install slirp4netns nftables) and \
    access to /dev/net/tun. The other choices are --function-network none, and --function-network host, where functions \
    can reach this machine's ports and your private network";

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
        check_ranges(&self.egress, &settings.function_network_deny)?;
        Ok(network)
    }
}

fn check_ranges(allowed: &[Egress], denied: &[IpNet]) -> Result<()> {
    for range in allowed.iter().map(|entry| &entry.range).chain(denied) {
        ensure!(range.addr().is_ipv4(), "{range} is an IPv6 range, and the isolated network has only IPv4");
    }
    for entry in allowed.iter().filter(|entry| entry.range.addr().is_loopback()) {
        ensure!(
            entry.is_one_address() && entry.port.is_some(),
            "--function-egress {}: on loopback, name one address and its port, such as 127.0.0.1:5432",
            entry.range
        );
    }
    Ok(())
}

/// Tries the sandbox and the network that the settings ask for. `hidden` stays out of every sandbox.
///
/// The text says why there is no jail and how to fix that, unless the operator turned it off.
pub fn open(
    settings: &RunnerSettings,
    policy: &Policy,
    hidden: &Path,
    folders: &Folders,
) -> Result<(Sandbox, Option<String>)> {
    for path in &settings.sandbox_paths {
        ensure!(
            path.is_absolute() && path.exists(),
            "--sandbox-paths: {} is not the full path of anything",
            path.display()
        );
    }
    let network = match policy.network(settings)? {
        FunctionNetwork::Host => Network::Host,
        FunctionNetwork::Isolated => Network::Isolated,
        FunctionNetwork::None => Network::None,
    };
    let (mut sandbox, mut jail_fault) = (Sandbox::new(folders)?, None);

    match &settings.cgroup {
        Some(root) if root == Path::new("off") => {}
        Some(root) => {
            sandbox.enable_cgroups(root).with_context(|| format!("--cgroup {} {CGROUP_ADVICE}", root.display()))?;
        }
        None => {
            if let Err(error) = sandbox.enable_own_cgroups() {
                tracing::warn!(%error, "cannot divide the server's cgroup, so it watches its workers' memory itself");
            }
        }
    }
    if settings.sandbox != SandboxMode::Off {
        let options = JailOptions {
            name: "function",
            read_only_paths: settings.sandbox_paths.clone(),
            hidden: hidden.into(),
            tmp_size: settings.worker_tmp,
        };
        if let Err(cause) = sandbox.enable_jail(options) {
            let fault = format!("the sandbox does not work here ({cause:#}). {SANDBOX_ADVICE}");
            if settings.sandbox == SandboxMode::Required || !policy.private {
                bail!("{fault}. {UNSAFE_ADVICE} --function-network host");
            }
            jail_fault = Some(format!("{fault}. {UNSAFE_ADVICE}"));
        }
    }
    if network != Network::Host {
        ensure!(
            sandbox.is_jailed(),
            "without a sandbox, functions share this machine's network: say so with --function-network host{}",
            jail_fault.as_ref().map_or(String::new(), |fault| format!(". Or fix it: {fault}"))
        );
        let firewall = Firewall { allowed: policy.egress.clone(), denied: settings.function_network_deny.clone() };
        sandbox
            .enable_network(network, firewall)
            .map_err(|cause| anyhow!("functions cannot get a network of their own ({cause:#}). {NETWORK_ADVICE}"))?;
    }
    Ok((sandbox, jail_fault))
}

pub fn checks(sandbox: &Sandbox, fault: Option<&str>) -> [Check; 2] {
    let jail = match (sandbox.is_jailed(), sandbox.has_cgroups()) {
        (false, _) => "off: functions have all the rights of the server",
        (true, false) => "bubblewrap, with resource limits and a watch on memory",
        (true, true) => "bubblewrap, with cgroups",
    };
    let network = match sandbox.network() {
        Network::Host => "host: functions can reach this machine's ports",
        Network::Isolated => "isolated: functions can reach public addresses, and those in --function-egress",
        Network::None => "none",
    };
    let jail = fault.map_or(Ok(jail), |fault| Err(format!("only one login is served, because {fault}")));
    [Check::new("sandbox", jail), Check { name: "network".into(), ok: true, detail: network.into() }]
}

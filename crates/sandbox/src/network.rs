//! The isolated network. Each job has its own, which gets its [`firewall`] and is then connected to the outside by
//! slirp4netns. The job runs in a user namespace below the one that owns this network, and so cannot change it.

use std::io::{self, PipeWriter, Write};
use std::net::SocketAddr;
use std::os::unix::net::UnixDatagram;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use fission_console_model::Egress;
use ipnet::IpNet;

use crate::firewall::{self, NAME_SERVER, SLIRP_RANGE};
use crate::launch::Launch;
use crate::loopback;
use crate::process::Process;

/// What a job can connect to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Network {
    /// Whatever this machine can, its own ports too.
    Host,
    /// What the firewall allows.
    Isolated,
    None,
}

/// The `resolv.conf` of an isolated job.
pub fn resolver() -> String {
    let host = std::fs::read_to_string("/etc/resolv.conf").unwrap_or_default();
    let kept = host.lines().filter(|line| line.starts_with("search") || line.starts_with("options"));
    kept.fold(format!("nameserver {NAME_SERVER}\n"), |text, line| text + line + "\n")
}

/// The pending connection of a job to the outside. The job does not start until it is made.
pub struct Uplink {
    connected: PipeWriter,
}

impl Uplink {
    pub fn new(connected: PipeWriter) -> Self {
        Self { connected }
    }

    pub fn connect(self, process: &mut Process, allowed: Vec<Egress>, denied: &[IpNet]) -> io::Result<()> {
        let slirp = program("slirp4netns")?;
        let (local, routed): (Vec<_>, Vec<_>) = allowed.into_iter().partition(|entry| entry.range.addr().is_loopback());
        let mut local: Vec<_> =
            local.iter().filter_map(|entry| Some(SocketAddr::new(entry.range.addr(), entry.port?))).collect();
        local.sort_unstable();
        local.dedup();

        // One helper enters the job's network, and both makes these sockets there and loads the rules.
        let (sockets, sender) = UnixDatagram::pair()?;
        let mut launch = Launch::default();
        launch.join_network(process.id(), sender.into(), local.len())?;
        load_rules(launch, &firewall::rules(&routed, denied)?)?;
        let ports = loopback::forward(&local, &sockets)?;
        let helper = self.start_slirp(slirp, process.id())?;
        process.attach(helper, ports);
        Ok(())
    }

    fn start_slirp(self, program: PathBuf, process: u32) -> io::Result<Child> {
        let (mut launch, mut command) = (Launch::default(), Command::new(program));
        launch.ignore_sigterm();
        command.args([
            "--configure",
            "--mtu=65520",
            "--cidr",
            SLIRP_RANGE,
            "--disable-host-loopback",
            "--enable-seccomp",
        ]);
        if rustix::process::geteuid().is_root() {
            // It reads the job's packets, so it drops its privileges. Only root has any to drop.
            command.arg("--enable-sandbox");
        }
        command.args(["--ready-fd", &launch.pass(self.connected.into())?]);
        // It ends when its standard input closes, which is when the server does.
        command.args(["--exit-fd=0", &process.to_string(), "tap0"]);
        command.env_clear().stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        launch.spawn(command)
    }
}

fn load_rules(launch: Launch, rules: &str) -> io::Result<()> {
    let mut command = Command::new(program("nft")?);
    command.args(["-f", "-"]).env_clear().stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
    let mut nft = launch.spawn(command)?;
    let written = nft.stdin.take().map(|mut input| input.write_all(rules.as_bytes()));
    let output = nft.wait_with_output()?;
    if !output.status.success() {
        let stderr = String::from_utf8_lossy(&output.stderr);
        return Err(io::Error::other(format!("nft failed: {}", stderr.lines().next().unwrap_or_default())));
    }
    written.unwrap_or(Ok(()))
}

/// A plain user's `PATH` often lacks the folders of the administrator's programs.
fn program(name: &str) -> io::Result<PathBuf> {
    let found = which::which(name).or_else(|_| which::which_in(name, Some("/usr/sbin:/sbin"), "/"));
    found.map_err(|_| io::Error::other(format!("{name} is not in PATH")))
}

//! The isolated network. Each job has its own, which slirp4netns connects to the outside, and in which this machine's
//! addresses have no route.

use std::collections::BTreeSet;
use std::io::{self, PipeWriter};
use std::net::Ipv4Addr;
use std::process::{Child, Command, Stdio};
use std::str::FromStr;

use super::launch::Launch;

/// Where slirp4netns passes queries on to this machine's resolver.
const NAME_SERVER: &str = "10.0.2.3";
const LINK_LOCAL: Subnet = Subnet { first: Ipv4Addr::new(169, 254, 0, 0), bits: 16 };
const MULTICAST: Subnet = Subnet { first: Ipv4Addr::new(224, 0, 0, 0), bits: 4 };

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Subnet {
    first: Ipv4Addr,
    bits: u32,
}

impl Subnet {
    pub(super) fn first(self) -> Ipv4Addr {
        self.first
    }

    pub(super) fn mask(self) -> Ipv4Addr {
        (u32::MAX << (32 - self.bits)).into()
    }
}

impl FromStr for Subnet {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (address, bits) = text.trim().split_once('/').unwrap_or((text.trim(), "32"));
        let (Ok(first), Ok(bits @ 1..=32)) = (address.parse(), bits.parse()) else {
            return Err("expected an IPv4 address or range, such as 10.0.0.0/8");
        };
        Ok(Self { first: first & Self { first, bits }.mask(), bits })
    }
}

/// Read anew for each job, since addresses come and go.
pub fn unreachable(denied: &[Subnet]) -> io::Result<Vec<Subnet>> {
    let mut subnets = own_addresses(&std::fs::read_to_string("/proc/net/fib_trie")?);
    subnets.extend([LINK_LOCAL, MULTICAST].iter().chain(denied));
    Ok(subnets.into_iter().collect())
}

/// All that the kernel delivers to this machine, but for loopback: a job has its own.
fn own_addresses(trie: &str) -> BTreeSet<Subnet> {
    let (mut address, mut own) = ("", BTreeSet::new());
    for line in trie.lines() {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["|--", leaf] => address = leaf,
            [bits, _, "LOCAL" | "BROADCAST", ..] => own.extend(format!("{address}{bits}").parse::<Subnet>()),
            _ => {}
        }
    }
    own.retain(|subnet| !subnet.first.is_loopback());
    own
}

/// The `resolv.conf` of an isolated job.
pub fn resolver() -> String {
    let ours = std::fs::read_to_string("/etc/resolv.conf").unwrap_or_default();
    let kept = ours.lines().filter(|line| line.starts_with("search") || line.starts_with("options"));
    kept.fold(format!("nameserver {NAME_SERVER}\n"), |text, line| text + line + "\n")
}

/// A connection yet to be made. The job waits for it.
pub struct Uplink {
    connected: PipeWriter,
}

impl Uplink {
    pub fn new(connected: PipeWriter) -> Self {
        Self { connected }
    }

    pub fn connect(self, process: u32) -> io::Result<Child> {
        let mut launch = Launch::default();
        let mut command =
            Command::new(which::which("slirp4netns").map_err(|_| io::Error::other("slirp4netns is not in PATH"))?);
        command.args(["--configure", "--mtu=65520", "--disable-host-loopback", "--enable-seccomp"]);
        if rustix::process::geteuid().is_root() {
            // It reads the job's packets, so it gives up what it can. Only root has anything to give up.
            command.arg("--enable-sandbox");
        }
        command.args(["--ready-fd", &launch.pass(self.connected.into())?]);
        // It ends when its standard input closes, which is when the server does.
        command.args(["--exit-fd=0", &process.to_string(), "tap0"]);
        command.env_clear().stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        launch.spawn(command)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_machine_s_own_addresses_are_those_that_it_delivers_locally() {
        let trie = "Main:\n  +-- 0.0.0.0/0 3 0 5\n     |-- 0.0.0.0\n        /0 universe UNICAST\n\
            |-- 127.0.0.0\n /8 host LOCAL\n |-- 192.0.2.0\n /24 link UNICAST\n |-- 192.0.2.7\n /32 host LOCAL\n\
            |-- 192.0.2.255\n /32 link BROADCAST\n |-- 198.51.100.0\n /25 link UNICAST\n /24 host LOCAL\n\
            Local:\n |-- 192.0.2.7\n /32 host LOCAL\n";
        let expected = ["192.0.2.7", "192.0.2.255", "198.51.100.0/24"].map(|text| text.parse().unwrap());
        assert_eq!(own_addresses(trie), expected.into());
    }

    #[test]
    fn a_range_is_read_from_any_of_its_addresses() {
        let subnet: Subnet = " 10.1.2.3/9".parse().unwrap();
        assert_eq!((subnet.first(), subnet.mask()), ([10, 0, 0, 0].into(), [255, 128, 0, 0].into()));
        assert!(["", "10/8", "10.0.0.0/33", "0.0.0.0/0", "::1"].iter().all(|text| text.parse::<Subnet>().is_err()));
    }
}

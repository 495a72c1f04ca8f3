//! What an isolated job may reach, as nftables rules for its network.

use std::collections::BTreeSet;
use std::io;

use fission_console_model::{Egress, PRIVATE_V4};
use ipnet::{IpNet, Ipv4Net};

/// Reserved for uses within one host. The default of slirp4netns would hide a part of the operator's 10.0.0.0/8.
pub const SLIRP_RANGE: &str = "192.0.0.0/24";
/// Where slirp4netns passes queries on to this machine's resolver.
pub const NAME_SERVER: &str = "192.0.0.3";

/// Aliases of this machine, cloud metadata services, multicast and broadcast. Allowing a range does not open these.
const RESTRICTED: [&str; 5] = ["0.0.0.0/8", "127.0.0.0/8", SLIRP_RANGE, "169.254.0.0/16", "224.0.0.0/3"];

/// Changes to the default, under which an isolated job reaches only the public addresses of other machines.
/// IPv4 only. An allowed loopback entry must be one address with a port.
#[derive(Default)]
pub struct Firewall {
    pub allowed: Vec<Egress>,
    pub denied: Vec<IpNet>,
}

/// The first rule that matches decides. This machine's addresses are read again for each job, since they change.
pub fn rules(allowed: &[Egress], denied: &[IpNet]) -> io::Result<String> {
    let accept = |entry: &Egress| match entry.port {
        Some(port) => format!("ip daddr {} meta l4proto {{ tcp, udp }} th dport {port} accept\n", entry.range),
        None => format!("ip daddr {} accept\n", entry.range),
    };
    let refuse = |range: &dyn std::fmt::Display| format!("ip daddr {range} goto refuse\n");
    let own = own_addresses(&std::fs::read_to_string("/proc/net/fib_trie")?);

    let mut rules =
        format!("oifname lo accept\nip daddr {NAME_SERVER} meta l4proto {{ tcp, udp }} th dport 53 accept\n");
    rules.extend(allowed.iter().filter(|entry| entry.is_one_address()).map(accept));
    rules.extend(RESTRICTED.iter().map(|range| refuse(range)));
    rules.extend(own.iter().map(|range| refuse(range)));
    rules.extend(denied.iter().map(|range| refuse(range)));
    rules.extend(allowed.iter().filter(|entry| !entry.is_one_address()).map(accept));
    rules.extend(PRIVATE_V4.iter().map(|range| refuse(range)));
    Ok(format!(
        "table ip sandbox {{
            chain refuse {{
                meta l4proto tcp reject with tcp reset
                drop
            }}
            chain output {{
                type filter hook output priority 0
                {rules}
            }}
        }}\n"
    ))
}

/// This machine's addresses in `/proc/net/fib_trie`, which procfs does not parse.
/// Loopback is left out: a job has its own.
fn own_addresses(trie: &str) -> BTreeSet<Ipv4Net> {
    let (mut address, mut own) = ("", BTreeSet::new());
    for line in trie.lines() {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["|--", leaf] => address = leaf,
            [bits, _, "LOCAL" | "BROADCAST", ..] => own.extend(format!("{address}{bits}").parse::<Ipv4Net>()),
            _ => {}
        }
    }
    own.retain(|range| !range.addr().is_loopback());
    own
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
        let expected = ["192.0.2.7/32", "192.0.2.255/32", "198.51.100.0/24"].map(|text| text.parse().unwrap());
        assert_eq!(own_addresses(trie), expected.into());
    }
}

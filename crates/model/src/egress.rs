//! The private addresses that functions cannot reach, and the operator's exceptions.

use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;

use ipnet::IpNet;

pub const PRIVATE_V4: [&str; 5] = ["10.0.0.0/8", "100.64.0.0/10", "169.254.0.0/16", "172.16.0.0/12", "192.168.0.0/16"];
pub const PRIVATE_V6: [&str; 2] = ["fc00::/7", "fe80::/10"];

/// An address or range that may be reached, on one port or on all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Egress {
    pub range: IpNet,
    pub port: Option<u16>,
}

impl Egress {
    pub fn is_one_address(self) -> bool {
        self.range.prefix_len() == self.range.max_prefix_len()
    }
}

impl From<SocketAddr> for Egress {
    fn from(address: SocketAddr) -> Self {
        Self { range: address.ip().into(), port: Some(address.port()) }
    }
}

impl FromStr for Egress {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let with_port = || {
            let (range, port) = text.rsplit_once(':')?;
            let port = port.parse().ok().filter(|port| *port != 0)?;
            Some(Self { range: parse_range(range.trim_matches(['[', ']'])).ok()?, port: Some(port) })
        };
        (parse_range(text).ok().map(|range| Self { range, port: None }).or_else(with_port))
            .ok_or("expected an address or a range, with or without a port, such as 10.1.2.3:5432 or 10.1.2.0/24")
    }
}

/// A single address is a range of one.
pub fn parse_range(text: &str) -> Result<IpNet, &'static str> {
    let range = text.trim().parse::<IpNet>().or_else(|_| text.trim().parse::<IpAddr>().map(IpNet::from));
    range.map(|range| range.trunc()).map_err(|_| "expected an address or a range, such as 10.0.0.0/8")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_is_an_address_or_a_range_with_or_without_a_port() {
        for (text, range, port) in [
            (" 10.1.2.3", "10.1.2.3/32", None),
            ("10.1.2.3/9", "10.0.0.0/9", None),
            ("10.1.2.0/24:5432", "10.1.2.0/24", Some(5432)),
            ("fd00::1:80", "fd00::1:80/128", None),
            ("[fd00::1]:80", "fd00::1/128", Some(80)),
        ] {
            assert_eq!(text.parse(), Ok(Egress { range: range.parse().unwrap(), port }), "{text}");
        }
        for text in ["", "10/8", "10.0.0.0/33", "10.1.2.3:0", "10.1.2.3:65536", "db.internal:5432"] {
            assert!(text.parse::<Egress>().is_err(), "{text}");
        }
    }
}

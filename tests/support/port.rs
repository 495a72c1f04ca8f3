//! Ports for programs that cannot choose their own, or must find theirs again after a restart.

use std::net::{TcpListener, UdpSocket};
use std::ops::Range;

/// Below those that Linux and macOS hand out, so that no `:0` listener and no outgoing connection takes one.
const PORTS: Range<u16> = 20_000..32_000;

/// A loopback port that is the caller's until the run ends.
pub fn free_port() -> u16 {
    loop {
        let address = ("127.0.0.1", rand::random_range(PORTS));
        // The UDP port of the same number is the claim, which other test runs on this machine also see.
        if let Ok(claim) = UdpSocket::bind(address)
            && TcpListener::bind(address).is_ok()
        {
            std::mem::forget(claim);
            return address.1;
        }
    }
}

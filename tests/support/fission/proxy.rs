//! A TCP proxy that a test can stop and start, to simulate an outage.

use std::net::SocketAddr;

use tokio::net::{TcpSocket, TcpStream};
use tokio::task::{JoinHandle, JoinSet};

use crate::support::free_port;

pub struct TcpProxy {
    pub address: SocketAddr,
    target: SocketAddr,
    relay: JoinHandle<()>,
}

impl TcpProxy {
    pub fn to(target: SocketAddr) -> Self {
        let address = ([127, 0, 0, 1], free_port()).into();
        Self { address, target, relay: relay(address, target) }
    }

    /// Drops its connections, and refuses new ones.
    pub async fn stop(&mut self) {
        self.relay.abort();
        (&mut self.relay).await.unwrap_err();
    }

    pub fn start(&mut self) {
        self.relay = relay(self.address, self.target);
    }
}

fn relay(address: SocketAddr, target: SocketAddr) -> JoinHandle<()> {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind(address).unwrap();
    let listener = socket.listen(128).unwrap();
    tokio::spawn(async move {
        let mut connections = JoinSet::new();
        while let Ok((mut near, _)) = listener.accept().await {
            connections.spawn(async move {
                tokio::io::copy_bidirectional(&mut near, &mut TcpStream::connect(target).await?).await
            });
        }
    })
}

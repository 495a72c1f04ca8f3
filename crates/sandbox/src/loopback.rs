//! The allowed ports of this machine's loopback. A job has a loopback of its own, so we listen there and forward.

use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::os::{fd::OwnedFd, unix::net::UnixDatagram};

use rustix::net::{self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::connections;

const BACKLOG: i32 = 128;

/// Until the result is dropped. `sockets` has one for each address, made in the job's network.
pub fn forward(addresses: &[SocketAddr], sockets: &UnixDatagram) -> io::Result<JoinSet<()>> {
    let mut ports = JoinSet::new();
    for &address in addresses {
        let socket = receive(sockets)?;
        // The job's loopback is not up yet.
        #[cfg(target_os = "linux")]
        net::sockopt::set_ip_freebind(&socket, true)?;
        net::bind(&socket, &address)?;
        net::listen(&socket, BACKLOG)?;
        let listener = std::net::TcpListener::from(socket);
        listener.set_nonblocking(true)?;
        ports.spawn(connections::serve(TcpListener::from_std(listener)?, move |mut job| async move {
            let mut service = TcpStream::connect(address).await?;
            service.set_nodelay(true)?;
            tokio::io::copy_bidirectional(&mut job, &mut service).await
        }));
    }
    Ok(ports)
}

fn receive(sockets: &UnixDatagram) -> io::Result<OwnedFd> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    #[cfg(target_os = "linux")]
    let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
    #[cfg(not(target_os = "linux"))]
    let flags = RecvFlags::DONTWAIT;
    net::recvmsg(sockets, &mut [IoSliceMut::new(&mut [0])], &mut control, flags)?;
    let socket = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    socket.ok_or_else(|| io::Error::other("no socket came from the job's network"))
}

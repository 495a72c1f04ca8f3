//! Connections to a worker, and those that are kept for its next calls.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use bytes::BytesMut;
use parking_lot::Mutex;
use rustix::net::{RecvFlags, Shutdown};
use tokio::net::unix::pipe::Receiver;
use tokio::runtime::{self, Handle};

use crate::socket_file::SocketFile;

const READ_SIZE: usize = 64 * 1024;

/// A socket as a pipe's end, which is registered for reading alone: one that was also registered for writing would
/// wake us at each of the worker's reads.
pub struct Socket(Receiver);

impl Socket {
    /// Wakes whoever reads it, and tells the worker.
    pub fn close(&self) {
        let _ = rustix::net::shutdown(&self.0, Shutdown::Both);
    }
}

pub struct Connection {
    socket: Arc<Socket>,
    /// The runtime that listens to it.
    home: runtime::Id,
}

impl Connection {
    fn register(socket: OwnedFd) -> io::Result<Self> {
        Ok(Self { socket: Arc::new(Socket(Receiver::from_owned_fd_unchecked(socket)?)), home: Handle::current().id() })
    }

    pub fn socket(&self) -> &Arc<Socket> {
        &self.socket
    }

    /// The same connection, for a task that waits until it can write.
    pub fn duplicate(&self) -> io::Result<tokio::net::UnixStream> {
        tokio::net::UnixStream::from_std(self.socket.0.as_fd().try_clone_to_owned()?.into())
    }

    /// As much as fits, without waiting.
    pub fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        Ok(rustix::io::write(&self.socket.0, bytes)?)
    }

    /// Appends what arrives next; false at the end. An idle connection holds no buffer.
    pub async fn read(&self, input: &mut BytesMut) -> io::Result<bool> {
        let (socket, before) = (&self.socket.0, input.len());
        while input.len() == before {
            poll_fn(|context| socket.poll_read_ready(context)).await?;
            let read = socket.try_io(|| {
                let mut buffer = [MaybeUninit::uninit(); READ_SIZE];
                let (read, _) = rustix::io::read(socket, &mut buffer)?;
                input.extend_from_slice(read);
                // A short read has emptied the socket, and saying so saves the read that would find that out.
                if (1..READ_SIZE).contains(&read.len()) { Err(ErrorKind::WouldBlock.into()) } else { Ok(()) }
            });
            match read {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                ended_or_full => return ended_or_full.map(|()| input.len() > before),
            }
        }
        Ok(true)
    }

    /// False if the worker has closed it, or has sent bytes that would be taken for the next call's answer.
    fn is_quiet(&self) -> bool {
        let peek = || Ok(rustix::net::recv(&self.socket.0, &mut [0; 1], RecvFlags::PEEK)?);
        self.socket.0.try_io(peek).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }

    /// Otherwise the other thread would have to wake this one for each answer.
    fn move_here(self) -> io::Result<Self> {
        Self::register(match Arc::try_unwrap(self.socket) {
            Ok(socket) => socket.0.into_nonblocking_fd()?,
            Err(shared) => shared.0.as_fd().try_clone_to_owned()?,
        })
    }
}

pub struct Connections {
    address: SocketFile,
    idle: Mutex<Vec<Connection>>,
}

impl Connections {
    pub fn new(address: SocketFile) -> Self {
        Self { address, idle: Mutex::default() }
    }

    /// An idle one before a new one, so that a worker never has more connections than calls.
    pub async fn take(&self) -> io::Result<Connection> {
        let here = Handle::current().id();
        while let Some(connection) = self.take_idle(here) {
            match connection {
                connection if !connection.is_quiet() => {}
                connection if connection.home == here => return Ok(connection),
                connection => return connection.move_here(),
            }
        }
        Connection::register(self.connect().await?.into_std()?.into())
    }

    pub async fn connect(&self) -> io::Result<tokio::net::UnixStream> {
        tokio::net::UnixStream::connect(&self.address.0).await
    }

    pub fn close_idle(&self) {
        self.idle.lock().clear();
    }

    fn take_idle(&self, here: runtime::Id) -> Option<Connection> {
        let mut idle = self.idle.lock();
        let index = idle.iter().rposition(|connection| connection.home == here).or(idle.len().checked_sub(1))?;
        Some(idle.swap_remove(index))
    }
}

/// A connection whose exchange ended cleanly. It becomes idle when this is dropped.
pub struct Reusable(Arc<Connections>, Option<Connection>);

impl Reusable {
    pub fn new(connections: &Arc<Connections>, connection: Connection) -> Self {
        Self(connections.clone(), Some(connection))
    }
}

impl Drop for Reusable {
    fn drop(&mut self) {
        self.0.idle.lock().extend(self.1.take());
    }
}

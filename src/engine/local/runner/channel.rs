//! Our end of a worker's socket.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use bytes::Bytes;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe::{Receiver, Sender};

use super::output;
use crate::engine::frame::{self, BadFrame};

pub enum Fault {
    /// The worker ended before it had read all that we sent.
    Unread,
    /// The worker ended.
    Closed,
    Bad(BadFrame),
    /// Not the worker's doing.
    Ours(io::Error),
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset => Self::Unread,
            _ => Self::Ours(error),
        }
    }
}

pub struct Channel(Receiver);

impl Channel {
    /// With the worker's end, which stays blocking.
    pub fn pair() -> io::Result<(Self, OwnedFd)> {
        let (ours, theirs) = UnixStream::pair()?;
        Ok((Self(output::listen(ours.into())?), theirs.into()))
    }

    pub fn move_here(&mut self) -> io::Result<()> {
        output::move_here(&mut self.0)
    }

    /// Nearly always one system call, with no waiting.
    pub async fn send(&mut self, head: &[u8], body: &[u8]) -> Result<(), Fault> {
        let sent = match rustix::io::writev(&self.0, &[io::IoSlice::new(head), io::IoSlice::new(body)]) {
            Err(rustix::io::Errno::AGAIN) => 0,
            other => other.map_err(io::Error::from)?,
        };
        if sent < head.len() + body.len() {
            let mut sender = Sender::from_owned_fd_unchecked(self.0.as_fd().try_clone_to_owned()?)?;
            sender.write_all(&head[sent.min(head.len())..]).await?;
            sender.write_all(&body[sent.saturating_sub(head.len())..]).await?;
        }
        Ok(())
    }

    /// One frame, and whatever the worker wrongly sent with it.
    pub async fn receive(&mut self, max_body: u64) -> Result<Bytes, Fault> {
        let mut received = Vec::with_capacity(1024);
        loop {
            if self.0.read_buf(&mut received).await? == 0 {
                return Err(Fault::Closed);
            }
            match frame::length(&received, max_body).map_err(Fault::Bad)? {
                Some(length) if length <= received.len() => return Ok(received.into()),
                Some(length) => received.reserve_exact(length - received.len()),
                None => {}
            }
        }
    }
}

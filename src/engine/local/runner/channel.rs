//! Our end of a worker's socket.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Instant;

use bytes::{Bytes, BytesMut};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::time::timeout_at;

use super::output;
use crate::engine::frame::{self, BadFrame};

const READ_SIZE: usize = 2048;

pub enum ChannelError {
    /// The worker ended before it had read all that we sent.
    Unread,
    /// The worker ended.
    Closed,
    Bad(BadFrame),
    /// Not caused by the worker.
    Io(io::Error),
}

impl From<io::Error> for ChannelError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset => Self::Unread,
            _ => Self::Io(error),
        }
    }
}

pub struct Channel {
    socket: Receiver,
    /// Read, and not yet taken as a frame.
    received: BytesMut,
}

impl Channel {
    /// With the worker's end, which stays blocking.
    pub fn pair() -> io::Result<(Self, OwnedFd)> {
        let (ours, theirs) = UnixStream::pair()?;
        Ok((Self { socket: output::listen(ours.into())?, received: BytesMut::new() }, theirs.into()))
    }

    pub fn register_with_current_runtime(&mut self) -> io::Result<()> {
        output::register_with_current_runtime(&mut self.socket)
    }

    /// Nearly always one system call, with no waiting.
    pub async fn send(&mut self, head: &[u8], body: &[u8]) -> Result<(), ChannelError> {
        let sent = match rustix::io::writev(&self.socket, &[io::IoSlice::new(head), io::IoSlice::new(body)]) {
            Err(rustix::io::Errno::AGAIN) => 0,
            other => other.map_err(io::Error::from)?,
        };
        if sent < head.len() + body.len() {
            let mut sender = Sender::from_owned_fd_unchecked(self.socket.as_fd().try_clone_to_owned()?)?;
            sender.write_all(&head[sent.min(head.len())..]).await?;
            sender.write_all(&body[sent.saturating_sub(head.len())..]).await?;
        }
        Ok(())
    }

    pub async fn receive(&mut self, max_body: u64) -> Result<Bytes, ChannelError> {
        loop {
            let have = self.received.len();
            match frame::length(&self.received, max_body).map_err(ChannelError::Bad)? {
                // With the buffer, so that an idle worker keeps none.
                Some(length) if length == have => return Ok(std::mem::take(&mut self.received).freeze()),
                Some(length) if length < have => return Ok(self.received.split_to(length).freeze()),
                length => self.received.reserve(length.map_or(READ_SIZE, |length| length - have)),
            }
            if self.socket.read_buf(&mut self.received).await? == 0 {
                return Err(ChannelError::Closed);
            }
        }
    }

    /// Whether something came after the last frame.
    pub fn has_more(&self) -> bool {
        !self.received.is_empty()
    }

    /// Waits for the first byte of a frame, or for the end. True if at that time there is still neither.
    pub async fn is_silent_until(&mut self, time: Instant) -> Result<bool, ChannelError> {
        if self.has_more() {
            return Ok(false);
        }
        self.received.reserve(READ_SIZE);
        match timeout_at(time.into(), self.socket.read_buf(&mut self.received)).await {
            Ok(read) => Ok(read.map(|_| false)?),
            // The kernel is asked, since the runtime may not have polled it yet.
            Err(_) => Ok(rustix::io::ioctl_fionread(&self.socket) == Ok(0)),
        }
    }
}

//! What a job prints, kept within bounds however much that is.

use std::io::{self, PipeReader};
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;

use crate::engine::Run;

const CHUNK: usize = 64 * 1024;
/// A job can enlarge its pipe to a megabyte.
const CHUNKS_IN_A_PIPE: usize = 16;
/// Between reads of what will be thrown away, so that endless printing costs the server little.
const THROTTLE: Duration = Duration::from_millis(1);

/// Which end of a long output matters.
#[derive(Clone, Copy)]
pub enum Keep {
    Start,
    End,
}

pub struct Output {
    pipe: Receiver,
    keep: Keep,
    printed: Vec<u8>,
}

impl Output {
    pub fn new(pipe: PipeReader, keep: Keep) -> io::Result<Self> {
        Ok(Self { pipe: listen(pipe.into())?, keep, printed: Vec::new() })
    }

    pub fn move_here(&mut self) -> io::Result<()> {
        move_here(&mut self.pipe)
    }

    /// Reads for as long as it is polled, so that the job never blocks on a full pipe.
    pub async fn follow(&mut self) -> std::convert::Infallible {
        while self.pipe.readable().await.is_ok() {
            self.printed.reserve(if self.printed.is_empty() { 1024 } else { CHUNK });
            if !matches!(self.pipe.read_buf(&mut self.printed).await, Ok(1..)) {
                break;
            }
            if self.trim() {
                tokio::time::sleep(THROTTLE).await;
            }
        }
        std::future::pending().await
    }

    /// All that was printed since the last time: a little over [`Run::LOG_LIMIT`] bytes, if there was more.
    pub fn take(&mut self) -> Vec<u8> {
        let mut chunk = [std::mem::MaybeUninit::uninit(); CHUNK];
        for _ in 0..CHUNKS_IN_A_PIPE {
            match rustix::io::read(&self.pipe, &mut chunk) {
                Ok((read, _)) if !read.is_empty() => self.printed.extend_from_slice(read),
                _ => break,
            }
            self.trim();
        }
        std::mem::take(&mut self.printed)
    }

    /// Whether there was too much.
    fn trim(&mut self) -> bool {
        let excess = self.printed.len().saturating_sub(Run::LOG_LIMIT + size_of::<char>());
        match self.keep {
            Keep::Start => self.printed.truncate(self.printed.len() - excess),
            Keep::End => drop(self.printed.drain(..excess)),
        }
        excess > 0
    }
}

/// Registers a pipe or a socket with this thread's runtime, for reading alone: a socket that was also registered for
/// writing would wake us each time the other side reads.
pub fn listen(descriptor: OwnedFd) -> io::Result<Receiver> {
    rustix::io::ioctl_fionbio(&descriptor, true)?;
    Receiver::from_owned_fd_unchecked(descriptor)
}

/// Has this thread's runtime listen instead of another, which would have to wake this one for every message.
pub fn move_here(receiver: &mut Receiver) -> io::Result<()> {
    *receiver = Receiver::from_owned_fd_unchecked(receiver.as_fd().try_clone_to_owned()?)?;
    Ok(())
}

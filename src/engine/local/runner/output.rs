//! The pipe that a job prints into.

use std::io::{self, PipeReader};
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use tokio::net::unix::pipe::Receiver;

use super::log_buffer::{Keep, LogBuffer};

const CHUNK: usize = 16 * 1024;
/// A job can enlarge its pipe to a megabyte.
const CHUNKS_IN_A_PIPE: usize = 64;
/// Between reads of what will be thrown away, so that endless printing costs the server little.
const THROTTLE: Duration = Duration::from_millis(1);

pub struct Output {
    pipe: Receiver,
    buffer: LogBuffer,
}

impl Output {
    pub fn new(pipe: PipeReader, keep: Keep) -> io::Result<Self> {
        Ok(Self { pipe: listen(pipe.into())?, buffer: LogBuffer::new(keep) })
    }

    pub fn register_with_current_runtime(&mut self) -> io::Result<()> {
        register_with_current_runtime(&mut self.pipe)
    }

    /// Reads for as long as it is polled, so that the job never blocks on a full pipe.
    pub async fn read_forever(&mut self) -> std::convert::Infallible {
        while self.pipe.readable().await.is_ok() {
            match self.pipe.try_io(|| read_chunk(&self.pipe, &mut self.buffer)) {
                Ok(Chunk::End) => break,
                Ok(Chunk::Truncated) => tokio::time::sleep(THROTTLE).await,
                Err(error) if error.kind() != io::ErrorKind::WouldBlock => break,
                _ => {}
            }
        }
        std::future::pending().await
    }

    /// What comes next is the output of this many calls, with a separator between each two.
    pub fn expect_calls(&mut self, count: usize) {
        self.buffer.expect_separators(count - 1);
    }

    /// Moves on to the next of those calls. False if it has not begun.
    pub fn next_call(&mut self) -> bool {
        self.read_available();
        self.buffer.advance()
    }

    /// All that the call printed: a little over the limit, if there was more.
    pub fn take(&mut self) -> Vec<u8> {
        self.read_available();
        self.buffer.take()
    }

    fn read_available(&mut self) {
        for _ in 0..CHUNKS_IN_A_PIPE {
            if self.buffer.has_finished_part()
                || matches!(read_chunk(&self.pipe, &mut self.buffer), Ok(Chunk::End) | Err(_))
            {
                break;
            }
        }
    }
}

enum Chunk {
    Kept,
    Truncated,
    End,
}

fn read_chunk(pipe: &Receiver, buffer: &mut LogBuffer) -> io::Result<Chunk> {
    Ok(match rustix::io::read(pipe, &mut [std::mem::MaybeUninit::uninit(); CHUNK])?.0 {
        [] => Chunk::End,
        read if buffer.add(read) => Chunk::Kept,
        _ => Chunk::Truncated,
    })
}

/// Registers a pipe or a socket with this thread's runtime, for reading alone: a socket that was also registered for
/// writing would wake us each time the other side reads.
pub fn listen(descriptor: OwnedFd) -> io::Result<Receiver> {
    rustix::io::ioctl_fionbio(&descriptor, true)?;
    Receiver::from_owned_fd_unchecked(descriptor)
}

/// Has this thread's runtime listen instead of another, which would have to wake this one for every message.
pub fn register_with_current_runtime(receiver: &mut Receiver) -> io::Result<()> {
    *receiver = Receiver::from_owned_fd_unchecked(receiver.as_fd().try_clone_to_owned()?)?;
    Ok(())
}

//! The end of what a build prints, where compilers and installers put the cause.

use std::io::{self, PipeReader};
use std::time::Duration;

use tokio::net::unix::pipe::Receiver;

use crate::supervisor::Log;

const CHUNK: usize = 16 * 1024;
/// A job can enlarge its pipe to a megabyte.
const CHUNKS_IN_A_PIPE: usize = 64;
/// Between reads, so that endless printing costs the server little.
const THROTTLE: Duration = Duration::from_millis(1);

pub struct Output {
    pipe: Receiver,
    tail: Vec<u8>,
}

impl Output {
    pub fn new(pipe: PipeReader) -> io::Result<Self> {
        Ok(Self { pipe: Receiver::from_owned_fd(pipe.into())?, tail: Vec::new() })
    }

    /// Reads for as long as it is polled, so that the job never blocks on a full pipe.
    pub async fn read_forever(&mut self) -> std::convert::Infallible {
        while self.pipe.readable().await.is_ok() {
            match self.pipe.try_io(|| read_chunk(&self.pipe, &mut self.tail)) {
                Ok(1..) => tokio::time::sleep(THROTTLE).await,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                _ => break,
            }
        }
        std::future::pending().await
    }

    pub fn take(mut self) -> Vec<u8> {
        (0..CHUNKS_IN_A_PIPE).all(|_| matches!(read_chunk(&self.pipe, &mut self.tail), Ok(1..)));
        self.tail
    }
}

fn read_chunk(pipe: &Receiver, tail: &mut Vec<u8>) -> io::Result<usize> {
    let mut chunk = [0; CHUNK];
    let count = rustix::io::read(pipe, &mut chunk)?;
    tail.extend_from_slice(&chunk[..count]);
    tail.drain(..tail.len().saturating_sub(Log::LIMIT));
    Ok(count)
}

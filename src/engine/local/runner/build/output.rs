//! Reads a build's pipe into its log.

use std::io::{self, PipeReader};
use std::time::Duration;

use tokio::net::unix::pipe::Receiver;

use crate::engine::BuildLog;

const CHUNK: usize = 16 * 1024;
/// A job can enlarge its pipe to a megabyte.
const CHUNKS_IN_A_PIPE: usize = 64;
/// Between reads, so that endless printing costs the server little.
const THROTTLE: Duration = Duration::from_millis(1);

pub struct Output {
    pipe: Receiver,
    log: BuildLog,
}

impl Output {
    pub fn new(pipe: PipeReader, log: BuildLog) -> io::Result<Self> {
        Ok(Self { pipe: Receiver::from_owned_fd(pipe.into())?, log })
    }

    /// Reads for as long as it is polled, so that the job never blocks on a full pipe.
    pub async fn read_forever(&self) -> std::convert::Infallible {
        while self.pipe.readable().await.is_ok() {
            match self.pipe.try_io(|| read_chunk(&self.pipe, &self.log)) {
                Ok(1..) => tokio::time::sleep(THROTTLE).await,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                _ => break,
            }
        }
        std::future::pending().await
    }

    pub fn read_rest(self) {
        (0..CHUNKS_IN_A_PIPE).all(|_| matches!(read_chunk(&self.pipe, &self.log), Ok(1..)));
    }
}

fn read_chunk(pipe: &Receiver, log: &BuildLog) -> io::Result<usize> {
    let mut chunk = [0; CHUNK];
    let count = rustix::io::read(pipe, &mut chunk)?;
    log.push(&chunk[..count]);
    Ok(count)
}

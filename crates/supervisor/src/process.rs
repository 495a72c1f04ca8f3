//! A worker's process, which someone else starts, and the sockets that it inherits.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Weak;
use std::time::Duration;

use fission_console_model::Cause::{OutOfMemory, ProcessEnded};
use fission_console_model::error::Error;
use tokio::sync::watch;
use uuid::Uuid;

use crate::calls::Calls;
use crate::progress::failure;

const BACKLOG: i32 = 4096;

pub trait Process: Send + Sync {
    /// The exit status, if it has exited, as a shell reports it: a signal is 128 plus its number.
    fn status(&self) -> Option<i32>;

    fn was_killed_for_memory(&self) -> bool;

    /// Best effort.
    fn set_low_priority(&self, low: bool);

    /// With all that it started.
    fn kill(&self);
}

impl dyn Process {
    /// Waits up to two seconds for the exit status: its sockets close a moment before it is seen to end.
    pub(crate) async fn wait_briefly(&self) -> Option<i32> {
        self.wait_briefly_unless(|| false).await
    }

    pub(crate) async fn wait_briefly_unless(&self, is_needless: impl Fn() -> bool) -> Option<i32> {
        for pause in (0..11).map(|step| Duration::from_millis(1 << step)) {
            if self.status().is_some() || is_needless() {
                break;
            }
            tokio::time::sleep(pause).await;
        }
        self.status()
    }

    /// Why its calls fail.
    pub(crate) fn exit_error(&self, memory_mb: u32) -> Error {
        let message = match self.status() {
            _ if self.was_killed_for_memory() => format!("{OutOfMemory}: its limit is {memory_mb} MB"),
            Some(status @ 129..=159) => format!(
                "{ProcessEnded} crashed with signal {}, perhaps out of memory: its limit is {memory_mb} MB",
                status - 128
            ),
            Some(status) => format!("{ProcessEnded} exited with status {status} before it answered"),
            None => "the function closed its connection before its answer was complete".into(),
        };
        failure(&message, "")
    }
}

/// What a new worker's process must be given.
pub struct Inherited {
    /// Descriptor 3.
    pub listener: OwnedFd,
    /// Descriptor 4.
    pub control: OwnedFd,
    /// The variable `CONSOLE_MARK`.
    pub mark: String,
}

/// Our side of those.
pub struct Sockets {
    pub(crate) address: SocketFile,
    pub(crate) control: UnixStream,
    pub(crate) mark: String,
    /// For its function's socket, which closes when this is dropped.
    pub(crate) calls: watch::Sender<Weak<Calls>>,
}

impl Sockets {
    /// Listens in `folder`, whose path must be short, and which no one else may be able to enter.
    pub fn new(folder: &Path) -> io::Result<(Self, Inherited)> {
        let random = || format!("{:016x}", Uuid::new_v4().as_u64_pair().1);
        let (address, mark) = (SocketFile(folder.join(random())), random());
        let listener = address.listen()?;
        let (control, theirs) = UnixStream::pair()?;
        let inherited = Inherited { listener: listener.into(), control: theirs.into(), mark: mark.clone() };
        Ok((Self { address, control, mark, calls: watch::Sender::default() }, inherited))
    }
}

/// Removed when dropped.
pub(crate) struct SocketFile(pub PathBuf);

impl SocketFile {
    pub fn listen(&self) -> io::Result<UnixListener> {
        let listener = UnixListener::bind(&self.0)?;
        rustix::net::listen(&listener, BACKLOG)?;
        Ok(listener)
    }
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.0);
    }
}

//! The sockets that a worker inherits.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Weak;

use tokio::sync::watch;
use uuid::Uuid;

use crate::calls::Calls;
use crate::socket_file::SocketFile;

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

//! A Unix socket's path.

use std::io;
use std::os::unix::net::UnixListener;
use std::path::PathBuf;

const BACKLOG: i32 = 4096;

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

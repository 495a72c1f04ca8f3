//! The socket on which a worker's code reaches the server. Each worker has its own, so a connection shows whose it is.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::socket_file::SocketFile;
use crate::sockets::Sockets;
use crate::worker_calls::WorkerCalls;

/// Has the socket's path, as the worker sees it.
pub const SOCKET_VARIABLE: &str = "CONSOLE_SOCKET";
/// Of one worker. Further ones wait to be accepted.
const MAX_CONNECTIONS: usize = 256;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

pub struct FunctionSocket {
    listener: UnixListener,
    file: SocketFile,
    calls: WorkerCalls,
}

pub struct FunctionConnection {
    /// Non-blocking, and in no runtime yet.
    pub stream: UnixStream,
    pub calls: WorkerCalls,
    /// To be held until the connection ends.
    pub permit: OwnedSemaphorePermit,
}

impl Sockets {
    /// Listens in the same folder.
    pub fn function_socket(&self) -> io::Result<FunctionSocket> {
        let file = SocketFile(self.address.0.with_extension("api"));
        let listener = file.listen()?;
        // A sandbox may have another user. The folder keeps everyone else out.
        std::fs::set_permissions(&file.0, Permissions::from_mode(0o666))?;
        listener.set_nonblocking(true)?;
        Ok(FunctionSocket { listener, file, calls: WorkerCalls(self.calls.subscribe()) })
    }
}

impl FunctionSocket {
    /// In its folder.
    pub fn name(&self) -> &std::ffi::OsStr {
        self.file.0.file_name().unwrap_or_default()
    }

    /// Accepts connections until the worker is dropped. Call it before the load, since code may connect as it loads.
    pub fn serve(self, take: impl Fn(FunctionConnection) + Send + Sync + 'static) -> io::Result<()> {
        self.serve_within(|| async {}, move |connection, ()| take(connection))
    }

    /// The same, but each connection first waits for `admit`, and no other is accepted meanwhile.
    pub fn serve_within<Admission: Future<Output: Send> + Send>(
        self,
        admit: impl Fn() -> Admission + Send + Sync + 'static,
        take: impl Fn(FunctionConnection, Admission::Output) + Send + Sync + 'static,
    ) -> io::Result<()> {
        let Self { listener, file, calls } = self;
        let (listener, mut worker) = (tokio::net::UnixListener::from_std(listener)?, calls.0.clone());
        let accepting = async move {
            let permits = Arc::new(Semaphore::new(MAX_CONNECTIONS));
            while let Ok(permit) = permits.clone().acquire_owned().await {
                match listener.accept().await.and_then(|(stream, _)| stream.into_std()) {
                    Ok(stream) => {
                        let admitted = admit().await;
                        take(FunctionConnection { stream, calls: calls.clone(), permit }, admitted);
                    }
                    Err(_) => tokio::time::sleep(PAUSE_AFTER_FAILURE).await,
                }
            }
        };
        tokio::spawn(async move {
            tokio::select! { () = accepting => {}, () = async { while worker.changed().await.is_ok() {} } => {} }
            drop(file);
        });
        Ok(())
    }
}

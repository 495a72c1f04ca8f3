//! Serves a port that untrusted code connects to, with a cap on open connections.

use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

/// Further ones wait to be accepted.
const MAX_CONNECTIONS: usize = 64;
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// Until this future is dropped, which also ends the open connections.
pub async fn serve<F>(listener: TcpListener, handle: impl Fn(TcpStream) -> F)
where
    F: Future<Output: Send> + Send + 'static,
{
    let mut open = JoinSet::new();
    loop {
        while open.try_join_next().is_some() {}
        if open.len() >= MAX_CONNECTIONS {
            open.join_next().await;
        }
        match listener.accept().await {
            Ok((stream, _)) => {
                stream.set_nodelay(true).ok();
                let handling = handle(stream);
                open.spawn(async move { drop(handling.await) });
            }
            // Such as for lack of descriptors.
            Err(_) => tokio::time::sleep(ACCEPT_RETRY).await,
        }
    }
}

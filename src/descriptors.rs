//! Shares out the process's limit on open files, so that connections cannot leave a worker without any.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rustix::process::{Resource, getrlimit};

use crate::status::Check;

/// For databases, stored files, builds, lint and the server's own clients.
const OWN: usize = 128;
/// Its output, its sockets and its network.
pub const PER_WORKER: usize = 8;
/// Itself, and its call's connection to a worker or to the router.
const PER_CONNECTION: usize = 2;
const SOCKET_CONNECTIONS: usize = 4096;

fn limit() -> usize {
    getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize)
}

/// How many the engine may have of what takes `each` descriptors. It gets half of them at most.
pub fn for_engine(wanted: usize, each: usize) -> usize {
    wanted.min(limit().saturating_sub(OWN) / 2 / each).max(1)
}

/// How many connections the local engine serves on functions' sockets. They get a quarter of the descriptors at most.
pub fn socket_connections() -> usize {
    SOCKET_CONNECTIONS.min(limit().saturating_sub(OWN) / 4 / PER_CONNECTION).max(1)
}

/// How many of those, or of the report port's, one tenant's functions may have.
pub fn tenant_share(connections: usize) -> usize {
    connections.div_ceil(4)
}

/// How many descriptors the local engine may need. One connection of each worker may be waiting to be served.
pub fn of_local_engine(workers: usize) -> usize {
    workers * (PER_WORKER + 1) + socket_connections() * PER_CONNECTION
}

/// Those of the server's main port.
pub struct Connections {
    pub max: usize,
    is_lowered: bool,
    open: AtomicUsize,
}

/// Counts until it is dropped.
pub struct OpenConnection(Arc<Connections>);

impl Connections {
    /// `reserved` descriptors are the engine's.
    pub fn new(wanted: usize, reserved: usize) -> Arc<Self> {
        let max = wanted.min(limit().saturating_sub(OWN + reserved) / PER_CONNECTION).max(1);
        Arc::new(Self { max, is_lowered: max < wanted, open: 0.into() })
    }

    pub fn add(self: &Arc<Self>) -> OpenConnection {
        self.open.fetch_add(1, Relaxed);
        OpenConnection(self.clone())
    }

    /// Fails before the last is taken, while `/status` can still be reached.
    pub fn check(&self) -> Check {
        let bound = match self.is_lowered {
            true => format!("{}, which the limit of {} open files allows (ulimit -n)", self.max, limit()),
            false => format!("{} (--max-connections)", self.max),
        };
        let found = match self.open.load(Relaxed) * 10 > self.max * 9 {
            true => Err(format!("nearly all are in use, and further ones wait: at most {bound}")),
            false => Ok(format!("at most {bound}")),
        };
        Check::new("connections", found)
    }
}

impl Drop for OpenConnection {
    fn drop(&mut self) {
        self.0.open.fetch_sub(1, Relaxed);
    }
}

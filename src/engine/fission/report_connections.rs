//! The connections to the report port: how many each sender may have, and which function's each has shown itself to be.

use std::cell::{Cell, OnceCell};
use std::collections::HashMap;
use std::hash::Hash;
use std::net::IpAddr;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::descriptors;
use crate::engine::FunctionIdentity;
use crate::error::{Code, Error, Result};

/// A pod sends one report at a time, and must not be able to use up the others' connections.
const PER_ADDRESS: usize = 8;
/// Those that carry the requests of functions' sockets, and no longer count against their address.
const PER_TENANT: usize = 1024;

pub struct Connections {
    /// How many the port takes.
    capacity: usize,
    by_address: Mutex<HashMap<IpAddr, Arc<()>>>,
    by_namespace: Mutex<HashMap<String, Arc<()>>>,
}

pub struct Connection {
    permit: Cell<Arc<()>>,
    function: OnceCell<FunctionIdentity>,
}

impl Connections {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, by_address: Mutex::default(), by_namespace: Mutex::default() }
    }

    /// `None` at the limit.
    pub fn admit(&self, address: IpAddr) -> Option<Connection> {
        Some(Connection { permit: permit(&self.by_address, address, PER_ADDRESS)?.into(), function: OnceCell::new() })
    }

    /// Takes the connection's further requests as that function's.
    pub fn assign(&self, connection: &Connection, function: FunctionIdentity) -> Result<()> {
        // These stay open, so a part of the port is kept for ticks and output.
        let assigned: usize = self.by_namespace.lock().values().map(|permits| Arc::strong_count(permits) - 1).sum();
        if assigned >= self.capacity - self.capacity / 4 {
            return Err(Error::new(Code::QueueFull, "the server has all the connections that it takes for sockets"));
        }
        let limit = PER_TENANT.min(descriptors::tenant_share(self.capacity));
        let full = || Error::new(Code::QueueFull, format!("a tenant's pods may have {limit} connections at most"));
        let namespace = function.tenant.namespace().to_owned();
        connection.permit.set(permit(&self.by_namespace, namespace, limit).ok_or_else(full)?);
        connection.function.get_or_init(|| function);
        Ok(())
    }
}

impl Connection {
    pub fn function(&self) -> Option<FunctionIdentity> {
        self.function.get().cloned()
    }
}

/// Counts as one of the holder's connections while it is held.
fn permit<K: Hash + Eq>(open: &Mutex<HashMap<K, Arc<()>>>, holder: K, limit: usize) -> Option<Arc<()>> {
    let mut open = open.lock();
    open.retain(|_, permits| Arc::strong_count(permits) > 1);
    let permits = open.entry(holder).or_default();
    (Arc::strong_count(permits) <= limit).then(|| permits.clone())
}

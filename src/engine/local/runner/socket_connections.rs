//! How many connections to functions' sockets may be open, and how many of them may stay open after a request.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::descriptors;

pub struct SocketConnections {
    all: Limit,
    per_tenant: usize,
    by_namespace: Mutex<HashMap<String, Weak<TenantShare>>>,
}

pub struct TenantShare {
    own: Limit,
    all: Limit,
}

#[derive(Clone)]
struct Limit {
    open: Arc<Semaphore>,
    /// Half as many, so that idle connections never keep a new one waiting.
    kept: Arc<Semaphore>,
}

/// Counts as a connection until it is dropped.
pub struct Admitted {
    _share: Arc<TenantShare>,
    _open: [Option<OwnedSemaphorePermit>; 2],
    kept: Option<(OwnedSemaphorePermit, OwnedSemaphorePermit)>,
}

impl SocketConnections {
    pub fn new(capacity: usize) -> Self {
        Self {
            all: Limit::new(capacity),
            per_tenant: descriptors::tenant_share(capacity),
            by_namespace: Mutex::default(),
        }
    }

    pub fn share_of(&self, namespace: &str) -> Arc<TenantShare> {
        let mut shares = self.by_namespace.lock();
        shares.retain(|_, share| share.strong_count() > 0);
        shares.get(namespace).and_then(Weak::upgrade).unwrap_or_else(|| {
            let share = Arc::new(TenantShare { own: Limit::new(self.per_tenant), all: self.all.clone() });
            shares.insert(namespace.into(), Arc::downgrade(&share));
            share
        })
    }
}

impl TenantShare {
    /// Waits for the tenant's own limit first, so that its backlog holds nothing that others need.
    pub async fn admit(self: Arc<Self>) -> Admitted {
        let own = self.own.open.clone().acquire_owned().await.ok();
        let shared = self.all.open.clone().acquire_owned().await.ok();
        let keep = |limit: &Limit| limit.kept.clone().try_acquire_owned().ok();
        let kept = keep(&self.own).and_then(|own| Some((own, keep(&self.all)?)));
        Admitted { _share: self, _open: [own, shared], kept }
    }
}

impl Limit {
    fn new(open: usize) -> Self {
        Self { open: Arc::new(Semaphore::new(open)), kept: Arc::new(Semaphore::new(open / 2)) }
    }
}

impl Admitted {
    /// Whether it may stay open after its first request.
    pub fn is_kept(&self) -> bool {
        self.kept.is_some()
    }
}

//! Each tenant's locks and build permits on this replica.

use std::sync::{Arc, Weak};

use foldhash::HashMap;
use tokio::sync::{Mutex, OwnedMutexGuard, OwnedSemaphorePermit, Semaphore};

use crate::auth::Tenant;
use crate::error::Result;
use crate::records::too_many_builds;

pub(super) struct TenantLocks {
    by_namespace: parking_lot::Mutex<HashMap<String, Locks>>,
    max_builds: u32,
}

/// What a tenant does one at a time.
#[derive(Clone, Copy)]
pub(super) enum LockKind {
    Change,
    Build,
    Upload,
    Package,
}

struct Locks {
    by_kind: [Arc<Mutex<()>>; 4],
    /// By function, while one runs or waits.
    rollbacks: HashMap<String, Weak<Mutex<()>>>,
    build_permits: Arc<Semaphore>,
}

impl TenantLocks {
    pub fn new(max_builds: u32) -> Arc<Self> {
        Arc::new(Self { by_namespace: Default::default(), max_builds })
    }

    pub async fn lock(&self, tenant: &Tenant, kind: LockKind) -> OwnedMutexGuard<()> {
        self.of(tenant, |locks| locks.by_kind[kind as usize].clone()).lock_owned().await
    }

    pub async fn lock_rollbacks(&self, tenant: &Tenant, function: &str) -> OwnedMutexGuard<()> {
        let lock = self.of(tenant, |locks| {
            locks.rollbacks.retain(|_, lock| lock.strong_count() > 0);
            let lock = locks.rollbacks.get(function).and_then(Weak::upgrade).unwrap_or_default();
            locks.rollbacks.insert(function.into(), Arc::downgrade(&lock));
            lock
        });
        lock.lock_owned().await
    }

    /// Bounds the tenant's builds that run or wait, since each holds its files meanwhile.
    pub fn build_permit(&self, tenant: &Tenant) -> Result<OwnedSemaphorePermit> {
        let permits = self.of(tenant, |locks| locks.build_permits.clone());
        permits.try_acquire_owned().map_err(|_| too_many_builds(self.max_builds))
    }

    pub fn remove(&self, namespace: &str) {
        self.by_namespace.lock().remove(namespace);
    }

    fn of<T>(&self, tenant: &Tenant, read: impl FnOnce(&mut Locks) -> T) -> T {
        let new = || Locks {
            by_kind: Default::default(),
            rollbacks: HashMap::default(),
            build_permits: Arc::new(Semaphore::new(self.max_builds as usize)),
        };
        read(self.by_namespace.lock().entry(tenant.namespace().into()).or_insert_with(new))
    }
}

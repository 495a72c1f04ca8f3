//! The work that one tenant does one piece at a time on this replica.

use std::sync::Arc;

use foldhash::HashMap;
use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::auth::Tenant;
use crate::error::Result;
use crate::records::too_many_builds;

/// By namespace.
#[derive(Default)]
pub struct Locks(parking_lot::Mutex<HashMap<String, TenantLocks>>);

#[derive(Clone, Copy)]
pub enum Work {
    Changing,
    Installing,
    Uploading,
}

#[derive(Default)]
struct TenantLocks {
    by_work: [Arc<Mutex<()>>; 3],
    /// Each build that runs or waits holds a clone.
    builds: Arc<()>,
}

impl Locks {
    pub async fn take(&self, tenant: &Tenant, work: Work) -> OwnedMutexGuard<()> {
        self.of(tenant, |locks| locks.by_work[work as usize].clone()).lock_owned().await
    }

    /// A place among the tenant's builds, each of which holds its files while it waits.
    pub fn join_builds(&self, tenant: &Tenant, limit: u32) -> Result<Arc<()>> {
        let has_room = |locks: &TenantLocks| Arc::strong_count(&locks.builds) <= limit as usize;
        self.of(tenant, |locks| has_room(locks).then(|| locks.builds.clone())).ok_or_else(|| too_many_builds(limit))
    }

    pub fn remove(&self, namespace: &str) {
        self.0.lock().remove(namespace);
    }

    fn of<T>(&self, tenant: &Tenant, read: impl FnOnce(&TenantLocks) -> T) -> T {
        read(self.0.lock().entry(tenant.namespace().into()).or_default())
    }
}

//! Calls that wait for a pod. Each running call takes one.

use std::sync::{Arc, Weak};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::engine::QueueLimits;
use crate::error::Result;
use crate::metrics::METRICS;

pub struct CallQueue {
    limits: QueueLimits,
    functions: Semaphores,
    tenants: Semaphores,
    places: Semaphores,
}

impl CallQueue {
    pub fn new(limits: QueueLimits, per_function: usize, per_tenant: usize) -> Self {
        let [functions, tenants, places] = [per_function, per_tenant, limits.length].map(Semaphores::new);
        Self { limits, functions, tenants, places }
    }

    /// The function's permit comes first, so that its waiting calls hold none of the tenant's.
    pub async fn admit(&self, namespace: &str, function: &str) -> Result<[OwnedSemaphorePermit; 2]> {
        let (own, tenants) = (self.functions.of(&[namespace, function].join("/")), self.tenants.of(namespace));
        if let (Ok(own), Ok(tenants)) = (own.clone().try_acquire_owned(), tenants.clone().try_acquire_owned()) {
            return Ok([own, tenants]);
        }
        let _place = Place::new(self.places.of(namespace).try_acquire_owned().map_err(|_| self.limits.full())?);
        let permits = async { Some([own.acquire_owned().await.ok()?, tenants.acquire_owned().await.ok()?]) };
        tokio::time::timeout(self.limits.wait, permits).await.ok().flatten().ok_or_else(|| self.limits.timed_out())
    }
}

/// One for each key, for as long as a call holds or awaits it.
struct Semaphores {
    permits: usize,
    by_key: Mutex<HashMap<String, Weak<Semaphore>>>,
}

impl Semaphores {
    fn new(permits: usize) -> Self {
        Self { permits: permits.min(Semaphore::MAX_PERMITS), by_key: Mutex::default() }
    }

    fn of(&self, key: &str) -> Arc<Semaphore> {
        let mut by_key = self.by_key.lock();
        by_key.get(key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let semaphore = Arc::new(Semaphore::new(self.permits));
            by_key.retain(|_, other| other.strong_count() > 0);
            by_key.insert(key.into(), Arc::downgrade(&semaphore));
            semaphore
        })
    }
}

/// Counts one waiting call until it is dropped.
struct Place {
    _permit: OwnedSemaphorePermit,
}

impl Place {
    fn new(permit: OwnedSemaphorePermit) -> Self {
        METRICS.queued_calls.inc();
        Self { _permit: permit }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        METRICS.queued_calls.dec();
    }
}

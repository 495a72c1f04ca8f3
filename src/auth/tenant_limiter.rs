//! Limits the number of tenants and the rate of new ones. It keeps every tenant's route prefix in memory, which also
//! tells a tenant's token from a webhook's secret.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicBool, Ordering::Acquire, Ordering::Release},
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter, clock::Clock};
use parking_lot::RwLock;
use tokio::sync::{Mutex, MutexGuard};

use super::AuthSettings;
use super::store::TenantStore;
use crate::error::{Code, Detail, Error, Result};

const LISTING_TTL: Duration = Duration::from_secs(5);
const RETRY_DELAY: Duration = Duration::from_secs(1);

pub struct TenantLimiter {
    store: Arc<dyn TenantStore>,
    max_tenants: usize,
    creation_rate: DefaultDirectRateLimiter,
    prefixes: RwLock<HashMap<String, Entry>>,
    is_loaded: AtomicBool,
    listing: Mutex<Listing>,
}

/// Counts a tenant that is being created, which the store may not list yet.
pub struct TenantReservation {
    _held: Arc<()>,
}

struct Entry {
    /// Its [`TenantReservation`], while that is held.
    reservation: Weak<()>,
    inserted_at: Instant,
}

/// The last listing of the store.
struct Listing {
    /// Callers that waited for a failed one share its error.
    result: Result<()>,
    expires_at: Instant,
}

impl TenantLimiter {
    pub fn new(settings: &AuthSettings, store: Arc<dyn TenantStore>) -> Self {
        Self {
            store,
            max_tenants: settings.max_tenants,
            creation_rate: RateLimiter::direct(Quota::per_minute(settings.new_tenants_per_minute)),
            prefixes: RwLock::default(),
            is_loaded: false.into(),
            listing: Mutex::new(Listing { result: Ok(()), expires_at: Instant::now() }),
        }
    }

    /// Reads the store, unless that has been done once.
    pub async fn load(&self) -> Result<()> {
        if self.is_loaded.load(Acquire) { Ok(()) } else { Box::pin(self.refresh()).await.map(drop) }
    }

    /// Does no I/O. After [`Self::load`] it misses no tenant, and may still have one that was removed.
    pub fn contains(&self, prefix: &str) -> bool {
        self.prefixes.read().contains_key(prefix)
    }

    pub fn insert(&self, prefix: &str) {
        let mut prefixes = self.prefixes.write();
        let reservation = prefixes.remove(prefix).map(|entry| entry.reservation).unwrap_or_default();
        prefixes.insert(prefix.to_owned(), Entry { reservation, inserted_at: Instant::now() });
    }

    pub async fn contains_after_refresh(&self, prefix: &str) -> Result<bool> {
        let _listing = self.refresh().await?;
        Ok(self.contains(prefix))
    }

    /// Fails if one more tenant would exceed either limit.
    pub async fn reserve(&self, prefix: &str) -> Result<TenantReservation> {
        let _listing = self.refresh().await?;
        let mut prefixes = self.prefixes.write();
        if prefixes.len() >= self.max_tenants && !prefixes.contains_key(prefix) {
            let limit = self.max_tenants;
            let message = format!("this server takes no new tenants: its limit is {limit} (--max-tenants)");
            return Err(Error::new(Code::QuotaExceeded, message));
        }
        self.creation_rate.check().map_err(|denied| {
            let seconds = denied.wait_time_from(self.creation_rate.clock().now()).as_secs() + 1;
            Error::new(Code::RateLimited, "too many new tenants (--new-tenants-per-minute); try again shortly")
                .with(Detail::RetryAfter(seconds))
        })?;
        let held = Arc::new(());
        prefixes.insert(prefix.to_owned(), Entry { reservation: Arc::downgrade(&held), inserted_at: Instant::now() });
        Ok(TenantReservation { _held: held })
    }

    async fn refresh(&self) -> Result<MutexGuard<'_, Listing>> {
        let mut listing = self.listing.lock().await;
        let started = Instant::now();
        if started >= listing.expires_at {
            listing.result = self.store.list().await.map(|records| {
                let mut prefixes = self.prefixes.write();
                // A tenant that was created during the listing may be missing from it.
                prefixes.retain(|_, entry| entry.reservation.strong_count() > 0 || entry.inserted_at >= started);
                for record in records {
                    let entry = Entry { reservation: Weak::new(), inserted_at: started };
                    prefixes.entry(record.tenant().prefix().to_owned()).or_insert(entry);
                }
                self.is_loaded.store(true, Release);
            });
            listing.expires_at = Instant::now() + if listing.result.is_ok() { LISTING_TTL } else { RETRY_DELAY };
        }
        listing.result.clone().map(|()| listing)
    }
}

//! The route prefixes of all tenants, in memory: what caps their number and their rate, and tells their tokens from
//! a webhook's.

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

const LIST_LIFETIME: Duration = Duration::from_secs(5);
const RETRY_PAUSE: Duration = Duration::from_secs(1);

pub struct Roster {
    store: Arc<dyn TenantStore>,
    max_tenants: usize,
    newcomers: DefaultDirectRateLimiter,
    prefixes: RwLock<HashMap<String, Entry>>,
    is_loaded: AtomicBool,
    reading: Mutex<Reading>,
}

/// Counts a tenant that is being made, which the store may not list yet.
pub struct Seat {
    _held: Arc<()>,
}

struct Entry {
    /// Its [`Seat`], while that is held.
    seat: Weak<()>,
    noted_at: Instant,
}

/// The last reading of the store's list.
struct Reading {
    /// Those who waited for a failed one share its error.
    outcome: Result<()>,
    good_until: Instant,
}

impl Roster {
    pub fn new(settings: &AuthSettings, store: Arc<dyn TenantStore>) -> Self {
        Self {
            store,
            max_tenants: settings.max_tenants,
            newcomers: RateLimiter::direct(Quota::per_minute(settings.new_tenants_per_minute)),
            prefixes: RwLock::default(),
            is_loaded: false.into(),
            reading: Mutex::new(Reading { outcome: Ok(()), good_until: Instant::now() }),
        }
    }

    /// Reads the store, unless that has been done once.
    pub async fn load(&self) -> Result<()> {
        if self.is_loaded.load(Acquire) { Ok(()) } else { Box::pin(self.refresh()).await.map(drop) }
    }

    /// From memory. After [`Self::load`] it misses no tenant, and may still have one that was removed.
    pub fn remembers(&self, prefix: &str) -> bool {
        self.prefixes.read().contains_key(prefix)
    }

    pub fn note(&self, prefix: &str) {
        let mut prefixes = self.prefixes.write();
        let seat = prefixes.remove(prefix).map(|entry| entry.seat).unwrap_or_default();
        prefixes.insert(prefix.to_owned(), Entry { seat, noted_at: Instant::now() });
    }

    pub async fn has(&self, prefix: &str) -> Result<bool> {
        let _reading = self.refresh().await?;
        Ok(self.remembers(prefix))
    }

    /// Room for one more tenant, or the refusal.
    pub async fn seat(&self, prefix: &str) -> Result<Seat> {
        let _reading = self.refresh().await?;
        let mut prefixes = self.prefixes.write();
        if prefixes.len() >= self.max_tenants && !prefixes.contains_key(prefix) {
            let limit = self.max_tenants;
            let message = format!("this server takes no new tenants: its limit is {limit} (--max-tenants)");
            return Err(Error::new(Code::QuotaExceeded, message));
        }
        self.newcomers.check().map_err(|refusal| {
            let seconds = refusal.wait_time_from(self.newcomers.clock().now()).as_secs() + 1;
            Error::new(Code::RateLimited, "too many new tenants (--new-tenants-per-minute); try again shortly")
                .with(Detail::RetryAfter(seconds))
        })?;
        let held = Arc::new(());
        prefixes.insert(prefix.to_owned(), Entry { seat: Arc::downgrade(&held), noted_at: Instant::now() });
        Ok(Seat { _held: held })
    }

    async fn refresh(&self) -> Result<MutexGuard<'_, Reading>> {
        let mut reading = self.reading.lock().await;
        let started = Instant::now();
        if started >= reading.good_until {
            reading.outcome = self.store.list().await.map(|records| {
                let mut prefixes = self.prefixes.write();
                // A tenant that was made during the reading may be missing from it.
                prefixes.retain(|_, entry| entry.seat.strong_count() > 0 || entry.noted_at >= started);
                for record in records {
                    let entry = Entry { seat: Weak::new(), noted_at: started };
                    prefixes.entry(record.tenant().prefix().to_owned()).or_insert(entry);
                }
                self.is_loaded.store(true, Release);
            });
            reading.good_until = Instant::now() + if reading.outcome.is_ok() { LIST_LIFETIME } else { RETRY_PAUSE };
        }
        reading.outcome.clone().map(|()| reading)
    }
}

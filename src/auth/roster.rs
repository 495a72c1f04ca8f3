//! The route prefixes of all tenants, a few seconds old at most: what caps their number and their rate.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter, clock::Clock};
use tokio::sync::{Mutex, MutexGuard};

use super::AuthSettings;
use crate::engine::Engine;
use crate::error::{Code, Detail, Error, Result};

const LIST_LIFETIME: Duration = Duration::from_secs(5);
const RETRY_PAUSE: Duration = Duration::from_secs(1);

pub struct Roster {
    engine: Arc<dyn Engine>,
    max_tenants: usize,
    newcomers: DefaultDirectRateLimiter,
    list: Mutex<List>,
}

/// Counts a tenant that is being made, which the store may not list yet.
pub struct Seat {
    _held: Arc<()>,
}

struct List {
    /// Each with its [`Seat`], while that is held.
    prefixes: HashMap<String, Weak<()>>,
    /// How the last reading went. Those who waited for a failed one share its error.
    outcome: Result<()>,
    good_until: Instant,
}

impl Roster {
    pub fn new(settings: &AuthSettings, engine: Arc<dyn Engine>) -> Self {
        Self {
            engine,
            max_tenants: settings.max_tenants,
            newcomers: RateLimiter::direct(Quota::per_minute(settings.new_tenants_per_minute)),
            list: Mutex::new(List { prefixes: HashMap::new(), outcome: Ok(()), good_until: Instant::now() }),
        }
    }

    pub async fn has(&self, prefix: &str) -> Result<bool> {
        Ok(self.current().await?.prefixes.contains_key(prefix))
    }

    /// Room for one more tenant, or the refusal.
    pub async fn seat(&self, prefix: &str) -> Result<Seat> {
        let mut list = self.current().await?;
        if list.prefixes.len() >= self.max_tenants && !list.prefixes.contains_key(prefix) {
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
        list.prefixes.insert(prefix.to_owned(), Arc::downgrade(&held));
        Ok(Seat { _held: held })
    }

    async fn current(&self) -> Result<MutexGuard<'_, List>> {
        let mut list = self.list.lock().await;
        if Instant::now() >= list.good_until {
            list.prefixes.retain(|_, seat| seat.strong_count() > 0);
            list.outcome = self.engine.tenants().await.map(|records| {
                for record in records {
                    list.prefixes.entry(record.tenant().prefix().to_owned()).or_default();
                }
            });
            list.good_until = Instant::now() + if list.outcome.is_ok() { LIST_LIFETIME } else { RETRY_PAUSE };
        }
        list.outcome.clone().map(|()| list)
    }
}

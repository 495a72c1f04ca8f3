//! Caches tenants, and holds the rules of namespace ownership for both engines.
//!
//! The key is the route prefix, which has one owner. So a single comparison refuses another kind of
//! identity, another full hash, and another namespace that starts with the same digits.

use std::{
    num::NonZeroU32,
    sync::Arc,
    time::{Duration, Instant},
};

use foldhash::quality::RandomState;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use moka::policy::EvictionPolicy;
use parking_lot::Mutex;

use super::store::TenantStore;
use super::tenant_limiter::TenantLimiter;
use super::{AuthSettings, Stand, Tenant, TenantRecord, tenant};
use crate::error::{Error, Result};

/// How often a tenant in use is admitted again, which updates `last_seen` and repairs its namespace.
const REFRESH_INTERVAL: Duration = Duration::from_secs(180);
/// Anyone can invent prefixes and logins. Past this rate, only known prefixes are looked up.
const MISS_LOOKUPS_PER_SECOND: NonZeroU32 = NonZeroU32::new(50).unwrap();

pub struct TenantCache {
    store: Arc<dyn TenantStore>,
    /// Entries do not expire, so that calls go on while the store is down.
    entries: moka::sync::Cache<String, Arc<Entry>, RandomState>,
    /// Stores nothing: it makes parallel first requests share one admission.
    admissions: moka::future::Cache<String, Result<Arc<Entry>>>,
    miss_lookups: DefaultDirectRateLimiter,
    limiter: TenantLimiter,
    refresh_interval: Duration,
    /// The stand of a tenant that has none recorded: the highest that is configured.
    default_stand: Stand,
    allow_lower_stands: bool,
}

struct Entry {
    record: TenantRecord,
    /// False if it was only looked up: its namespace may be half-made, or have an old quota.
    admitted: bool,
    refreshed_at: Mutex<Instant>,
}

impl TenantCache {
    pub fn new(
        settings: &AuthSettings,
        default_stand: Stand,
        idle_limit: Option<Duration>,
        store: Arc<dyn TenantStore>,
    ) -> Self {
        Self {
            entries: moka::sync::Cache::builder()
                .max_capacity(settings.tenant_cache_size)
                .eviction_policy(EvictionPolicy::lru())
                .build_with_hasher(RandomState::default()),
            admissions: moka::future::Cache::builder().time_to_live(Duration::ZERO).build(),
            miss_lookups: RateLimiter::direct(Quota::per_second(MISS_LOOKUPS_PER_SECOND)),
            limiter: TenantLimiter::new(settings, store.clone()),
            // Well within the limit, or a tenant in use could be deleted as idle.
            refresh_interval: idle_limit.map_or(REFRESH_INTERVAL, |limit| REFRESH_INTERVAL.min(limit / 4)),
            default_stand,
            allow_lower_stands: settings.allow_lower_stands,
            store,
        }
    }

    /// The tenant of an authenticated identity, created if nobody owns its prefix. `stand` is a JWT's.
    pub async fn resolve(self: &Arc<Self>, claimant: Tenant, stand: Option<Stand>) -> Result<Tenant> {
        self.limiter.load().await?;
        let entry = match self.cached(claimant.prefix()) {
            Some(entry) if entry.admitted || *entry.tenant() != claimant => entry,
            _ => {
                Box::pin(self.admissions.get_with_by_ref(claimant.prefix(), self.find_or_admit(&claimant, stand)))
                    .await?
            }
        };
        if *entry.tenant() != claimant {
            return Err(Error::unauthorized("this token's namespace or route prefix belongs to another identity"));
        }
        if let Some(stand) = stand.filter(|stand| entry.record.stand != Some(*stand)) {
            Box::pin(self.check_stand(&entry.record, stand)).await?;
        }
        Ok(entry.tenant().clone())
    }

    pub async fn by_prefix(self: &Arc<Self>, prefix: &str) -> Result<Option<Tenant>> {
        Ok(self.entry_of(prefix).await?.map(|entry| entry.tenant().clone()))
    }

    /// Reads a tenant again, for what another replica may just have added to its profile.
    pub async fn reread(&self, tenant: &Tenant) -> Result<()> {
        if self.miss_lookups.check().is_ok() {
            self.find(tenant.prefix()).await?;
        }
        Ok(())
    }

    /// The lowest stand whose tokens may enter this tenant, which need not exist.
    pub async fn lowest_stand(self: &Arc<Self>, tenant: &Tenant) -> Result<Stand> {
        let entry = self.entry_of(tenant.prefix()).await?.filter(|entry| entry.tenant() == tenant);
        Ok(entry.filter(|_| !self.allow_lower_stands).map_or(Stand::Test, |entry| self.stand_of(&entry.record)))
    }

    /// Does no I/O. All prefixes are loaded by the time that any tenant has been returned.
    pub fn contains(&self, tenant: &Tenant) -> bool {
        self.limiter.contains(tenant.prefix())
    }

    /// Another replica may have made this tenant, or let a higher stand into it.
    pub fn update(&self, record: TenantRecord) {
        if record.stand.is_some() {
            self.insert(record, false);
        } else {
            self.limiter.insert(record.tenant().prefix());
        }
    }

    pub fn evict(&self, namespace: &str) {
        if let Some(prefix) = tenant::prefix_of(namespace) {
            self.entries.invalidate(prefix);
        }
    }

    fn stand_of(&self, record: &TenantRecord) -> Stand {
        record.stand.unwrap_or(self.default_stand)
    }

    /// For a stand other than the recorded one: a higher one takes the tenant, and a lower one is refused.
    async fn check_stand(&self, record: &TenantRecord, stand: Stand) -> Result<()> {
        let mut owning = self.stand_of(record);
        if stand >= owning {
            match self.store.raise_stand(record.tenant(), stand).await {
                Ok(raised) => owning = self.stand_of(&self.insert(raised, false).record),
                // It is theirs without the record too, and a full disk must not lock them out.
                Err(_) if stand == owning => {}
                Err(error) => return Err(error),
            }
        }
        if stand >= owning || self.allow_lower_stands { Ok(()) } else { Err(owning.lower_stand_error()) }
    }

    async fn entry_of(self: &Arc<Self>, prefix: &str) -> Result<Option<Arc<Entry>>> {
        if !tenant::is_prefix(prefix) {
            return Ok(None);
        }
        self.limiter.load().await?;
        match self.cached(prefix) {
            Some(entry) => Ok(Some(entry)),
            None => self.look_up(prefix).await,
        }
    }

    /// Returns whoever owns the claimant's prefix afterwards.
    async fn find_or_admit(&self, claimant: &Tenant, stand: Option<Stand>) -> Result<Arc<Entry>> {
        let prefix = claimant.prefix();
        let (entry, _reservation) = match self.look_up(prefix).await? {
            Some(entry) => (Some(entry), None),
            None => {
                let reservation = self.limiter.reserve(prefix).await?;
                // The first lookup may have been answered by the limiter, which lags behind other replicas.
                (self.find(prefix).await?, Some(reservation))
            }
        };
        match entry {
            Some(other) if other.tenant() != claimant => Ok(other),
            _ => self.admit(claimant, stand).await,
        }
    }

    async fn admit(&self, claimant: &Tenant, stand: Option<Stand>) -> Result<Arc<Entry>> {
        let record = self.store.admit(claimant, stand).await?;
        let admitted = record.tenant() == claimant;
        Ok(self.insert(record, admitted))
    }

    async fn look_up(&self, prefix: &str) -> Result<Option<Arc<Entry>>> {
        if self.miss_lookups.check().is_err() && !self.limiter.contains_after_refresh(prefix).await? {
            return Ok(None);
        }
        self.find(prefix).await
    }

    async fn find(&self, prefix: &str) -> Result<Option<Arc<Entry>>> {
        Ok(self.store.find(prefix).await?.map(|record| self.insert(record, false)))
    }

    /// Reads of one tenant arrive in any order, so an older one never lowers its stand.
    fn insert(&self, record: TenantRecord, admitted: bool) -> Arc<Entry> {
        let prefix = record.tenant().prefix().to_owned();
        self.limiter.insert(&prefix);
        let mut entry = Entry { record, admitted, refreshed_at: Mutex::new(Instant::now()) };
        let stored = self.entries.entry(prefix).and_upsert_with(|known| {
            if let Some(known) = known.map(moka::Entry::into_value).filter(|known| known.is_same_as(&entry)) {
                entry.record.stand = entry.record.stand.max(known.record.stand);
                if !admitted {
                    entry.admitted = known.admitted;
                    entry.refreshed_at = Mutex::new(*known.refreshed_at.lock());
                }
            }
            Arc::new(entry)
        });
        stored.into_value()
    }

    /// Does not wait for I/O: a refresh that is due runs in the background.
    fn cached(self: &Arc<Self>, prefix: &str) -> Option<Arc<Entry>> {
        let entry = self.entries.get(prefix)?;
        if entry.claim_refresh(self.refresh_interval) {
            let (cache, tenant) = (self.clone(), entry.tenant().clone());
            tokio::spawn(async move {
                if let Err(error) = cache.refresh(&tenant).await {
                    tracing::debug!(namespace = tenant.namespace(), %error, "a tenant's last_seen was not updated");
                }
            });
        }
        Some(entry)
    }

    /// Never brings back a tenant that has been removed.
    async fn refresh(&self, tenant: &Tenant) -> Result<()> {
        match self.store.find(tenant.prefix()).await? {
            Some(record) if record.tenant() == tenant => drop(self.admit(tenant, record.stand).await?),
            _ => self.entries.invalidate(tenant.prefix()),
        }
        Ok(())
    }
}

impl Entry {
    fn tenant(&self) -> &Tenant {
        self.record.tenant()
    }

    /// False for a tenant that was removed and made again.
    fn is_same_as(&self, other: &Self) -> bool {
        self.tenant() == other.tenant() && self.record.created_at == other.record.created_at
    }

    fn claim_refresh(&self, interval: Duration) -> bool {
        let mut refreshed_at = self.refreshed_at.lock();
        let due = refreshed_at.elapsed() >= interval;
        if due {
            *refreshed_at = Instant::now();
        }
        due
    }
}
